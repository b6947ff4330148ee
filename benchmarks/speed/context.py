"""The directories, clips, commands and browser pages that the sections share."""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import psutil
from playwright.sync_api import Browser, Page, expect, sync_playwright

from emotion_core.storage.files import write_atomically
from tests.support.footage import compose_face_grid, compose_single_face, repeat_video, write_video
from tests.support.serving import AppProcess

_BROWSER_TIMEOUT_MS = 3600 * 1000
_STARTUP_TIMEOUT_MS = 120_000
_MAX_COMPOSED_SECONDS = 120


class CommandUsage(NamedTuple):
    seconds: float
    peak_mb: float


@dataclass(frozen=True)
class BenchmarkContext:
    data_directory: Path
    temporary_directory: Path
    clip_directory: Path
    fer_python: str

    def create_directory(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.temporary_directory))

    def run_command(self, *arguments: object, workspace: Path | None = None) -> CommandUsage:
        """Measure a whole `mien` process, including its start-up."""
        environment = os.environ | {"MIEN_WORKSPACE": str(workspace or self.create_directory())}
        command = [sys.executable, "-m", "mien", *map(str, arguments)]
        start_time = time.perf_counter()
        process = subprocess.Popen(
            command, env=environment, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
        )
        with ThreadPoolExecutor(1) as executor:
            peak_bytes = executor.submit(_sample_peak_memory, process.pid)
            _, stderr = process.communicate()
            seconds = time.perf_counter() - start_time
        if process.returncode:
            raise SystemExit(f"mien {arguments[0]} exited with {process.returncode}: {stderr}")
        return CommandUsage(seconds, peak_bytes.result() / 2**20)

    def run_video_command(self, *arguments: object) -> CommandUsage:
        return self.run_command("video", *arguments, "--out", self.create_directory())

    @contextmanager
    def open_page(self, directory: Path | None = None) -> Iterator[Page]:
        """Serve `directory`/workspace, and yield its page once the models are loaded."""
        with AppProcess(directory or self.create_directory()) as app, open_browser() as browser:
            expect.set_options(timeout=_BROWSER_TIMEOUT_MS)
            page = browser.new_page()
            page.set_default_timeout(_BROWSER_TIMEOUT_MS)
            page.goto(app.url)
            notice = page.locator("#mien-notice")
            expect(notice).to_contain_text("Face detector", timeout=_STARTUP_TIMEOUT_MS)
            yield page

    def get_clip(self, seconds: int, height: int = 720, face_count: int = 1) -> Path:
        """Compose a clip unless it is cached. Longer clips repeat the first two minutes."""
        path = self.clip_directory / f"{seconds}s_{height}p_{face_count}.mp4"
        if path.exists():
            return path
        videos = self.data_directory / "videos"
        with write_atomically(path) as temporary_path:
            if seconds > _MAX_COMPOSED_SECONDS:
                source = self.get_clip(_MAX_COMPOSED_SECONDS, height, face_count)
                repeat_video(source, temporary_path, seconds // _MAX_COMPOSED_SECONDS)
            elif (height, face_count) == (720, 1):
                write_video(temporary_path, compose_single_face(videos, seconds))
            else:
                write_video(temporary_path, compose_face_grid(videos, seconds, height, face_count))
        return path


@contextmanager
def open_browser(flags: Sequence[str] = ()) -> Iterator[Browser]:
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=flags)


def _sample_peak_memory(pid: int) -> int:
    """Poll the resident size, because a child's `ru_maxrss` starts from its parent's size."""
    peak_bytes = 0
    with suppress(psutil.NoSuchProcess):
        process = psutil.Process(pid)
        while True:
            peak_bytes = max(peak_bytes, process.memory_info().rss)
            time.sleep(0.1)
    return peak_bytes
