"""The videos and analyses that a workspace holds."""

import shutil
import tempfile
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from emotion_core.errors import MienError
from emotion_core.media.video import Video
from emotion_core.results.analysis import Analysis
from emotion_core.storage.analysis_store import (
    DATA_DIRECTORY,
    STATE_FILE,
    AnalysisState,
    AnalysisStore,
    find_state_path,
    lock_directory,
    read_state,
)
from emotion_core.storage.files import read_versioned_json, write_atomically, write_json
from emotion_core.storage.workspace import Workspace

FORMAT_VERSION = 1
_SOURCE_FILE, _UPLOAD_FILE = "source.json", "upload"


@dataclass(frozen=True)
class Library:
    workspace: Workspace

    def add_video(self, video: Video, keep: bool = False) -> None:
        """Record a video's path. With `keep`, move the file itself into the workspace."""
        directory = self.workspace.get_video_directory(video.digest)
        if keep:
            with write_atomically(directory / _UPLOAD_FILE) as temporary_path:
                shutil.move(video.path, temporary_path)
        source = {"name": video.name, "path": None if keep else str(video.path.resolve())}
        write_json(directory / _SOURCE_FILE, {"format_version": FORMAT_VERSION, **source})

    def open_video(self, digest: str) -> Video:
        """The video with this content, from the workspace's copy or any recorded path."""
        directory = self.workspace.get_video_directory(digest)
        sources = [s.video for s in self.list_analyses().values() if s.video["digest"] == digest]
        if (directory / _SOURCE_FILE).exists():
            sources.insert(0, read_versioned_json(directory / _SOURCE_FILE, FORMAT_VERSION))
        if not sources:
            raise MienError("this video is no longer in the workspace; add it again")
        if (directory / _UPLOAD_FILE).exists():
            return Video(directory / _UPLOAD_FILE, sources[0]["name"], digest)
        for path in filter(None, (source["path"] for source in sources)):
            with suppress(MienError):
                if (video := Video(path)).digest == digest:
                    return video
        cause = "has moved or changed" if sources[0]["path"] else "was evicted by the disk quota"
        raise MienError(f"{sources[0]['name']}: the file {cause}; add it again to use it")

    def list_analyses(self) -> dict[str, AnalysisState]:
        """By id, the newest first. Damaged ones are skipped."""
        states = {}
        for directory in self.workspace.root.glob("analyses/[!.]*"):
            with suppress(MienError):
                states[directory.name] = read_state(directory)
        return dict(sorted(states.items(), key=lambda item: item[1].created, reverse=True))

    def is_analysed(self, digest: str) -> bool:
        return any(state.video["digest"] == digest for state in self.list_analyses().values())

    def list_unanalysed_videos(self) -> dict[str, str]:
        """The names of videos that were added and never analysed, by digest."""
        analysed = {state.video["digest"] for state in self.list_analyses().values()}
        return {
            path.parent.name: read_versioned_json(path, FORMAT_VERSION)["name"]
            for path in self.workspace.root.glob(f"videos/*/{_SOURCE_FILE}")
            if path.parent.name not in analysed
        }

    def import_output(self, directory: Path) -> str:
        """Copy a directory that `mien video` wrote into the workspace. Returns the analysis id."""
        analysis = Analysis(directory, self.workspace)
        state, source = analysis.state, analysis.reader.store.data_directory
        target = self.workspace.derive_analysis_directory(*state.identity)
        existing = read_state(target) if AnalysisStore.exists(target) else None
        if not (existing and existing.finished and existing.files == state.files):
            target.parent.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(prefix=".", dir=target.parent) as staging:
                copy = Path(staging, "copy")
                (copy / DATA_DIRECTORY).mkdir(parents=True)
                for name in (*state.files.values(), STATE_FILE):
                    shutil.copyfile(source / name, copy / DATA_DIRECTORY / name)
                _remove_analysis(target)
                copy.rename(target)
        analysis.import_edits()
        return target.name

    def delete_analysis(self, analysis_id: str) -> None:
        directory = self.workspace.get_analysis_directory(analysis_id)
        digest = read_state(directory).video["digest"]
        _remove_analysis(directory)
        self.delete_video(digest)

    def delete_video(self, digest: str) -> None:
        """Delete the copies of a video that no analysis uses. Its edits stay for a later one."""
        if not self.is_analysed(digest):
            source_path = self.workspace.get_video_directory(digest) / _SOURCE_FILE
            for path in (*self.list_video_copies(digest), source_path):
                path.unlink(missing_ok=True)

    def list_video_copies(self, digest: str) -> list[Path]:
        """The upload and the playback copy. A file that was opened by its path is neither."""
        directory = self.workspace.get_video_directory(digest)
        return [*directory.glob(_UPLOAD_FILE), *directory.glob("playback.*")]


def _remove_analysis(directory: Path) -> None:
    with lock_directory(directory, "this video is being analysed; cancel that first"):
        while path := find_state_path(directory):
            path.unlink()
    shutil.rmtree(directory)
