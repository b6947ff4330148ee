"""The Live tab's rate and latency in Chromium, compared with Gradio's stock streaming path."""

import os
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
from playwright.sync_api import Browser, Page
from playwright.sync_api import TimeoutError as PlaywrightTimeout

from benchmarks.speed.context import BenchmarkContext, open_browser
from benchmarks.speed.latency_proxy import start_latency_proxy
from benchmarks.speed.reporting import print_header, print_row
from emotion_core.media.frame import Pixels
from tests.support.footage import iter_looped_frames, paste_image
from tests.support.live_camera import get_camera_flags
from tests.support.serving import AppProcess


class Scenario(NamedTuple):
    name: str
    visitor_count: int
    round_trip_s: float


_WARM_UP_S, _MEASUREMENT_S = 2, 6
_SCENARIOS = (
    Scenario("One visitor", 1, 0),
    Scenario("With 100 ms of network", 1, 0.1),
    Scenario("Four visitors", 4, 0),
)


def measure_webcam(context: BenchmarkContext) -> None:
    frames = _iter_camera_frames(context.data_directory / "videos" / "conversation_200s.mp4", 450)
    flags = get_camera_flags(context.temporary_directory / "camera.y4m", frames)
    print_header("Results a second · median ms · 95% ms", *(case.name for case in _SCENARIOS))
    with open_browser(flags) as browser:
        with AppProcess(context.create_directory()) as app:
            cells = [_run_scenario(browser, app.port, _start_mien, case) for case in _SCENARIOS]
        print_row("Mien", *cells)
        with _run_stock_server(context.create_directory()) as port:
            cells = [_run_scenario(browser, port, _start_stock, case) for case in _SCENARIOS]
        print_row("Gradio's stock stream", *cells)


def _iter_camera_frames(clip: Path, frame_count: int) -> Iterator[Pixels]:
    for image in islice(iter_looped_frames(clip), frame_count):
        canvas = np.zeros((480, 640, 3), np.uint8)
        paste_image(canvas, image, (0, 0, 640, 480), centre_x=0.5)
        yield canvas


def _start_mien(page: Page) -> None:
    page.wait_for_selector("#mien-live .capture")
    page.get_by_role("button", name="Start the camera").click()


def _start_stock(page: Page) -> None:
    page.evaluate("stampFrames()")
    page.get_by_role("button", name="Click to Access Webcam").click()
    page.get_by_text("Record", exact=True).click()


@contextmanager
def _run_stock_server(directory: Path) -> Iterator[int]:
    app = AppProcess(directory)
    command = [sys.executable, "-m", "benchmarks.speed.camera_stock", str(app.port), str(1 / 30)]
    with subprocess.Popen(command, env=os.environ | app.environment) as process:
        try:
            while process.poll() is None:
                with socket.socket() as probe:
                    if not probe.connect_ex(("127.0.0.1", app.port)):
                        break
                time.sleep(0.2)
            yield app.port
        finally:
            process.kill()


def _run_scenario(
    browser: Browser, port: int, start_camera: Callable[[Page], None], scenario: Scenario
) -> str:
    if scenario.round_trip_s:
        port = start_latency_proxy(port, scenario.round_trip_s)
    # Behind a proxy, each browser context is a visitor with its own workspace.
    headers = {"X-Forwarded-For": "127.0.0.1"}
    pages = [browser.new_page(extra_http_headers=headers) for _ in range(scenario.visitor_count)]
    for page in pages:
        page.set_default_timeout(120_000)
        page.add_init_script(path=Path(__file__).with_name("camera_probe.js"))
        page.goto(f"http://127.0.0.1:{port}/")
        page.wait_for_selector("#mien-live .capture, #camera")
    for page in pages:
        start_camera(page)
    with suppress(PlaywrightTimeout):  # reported below
        pages[-1].wait_for_function("delays.length > 0", polling=200, timeout=10_000)
    time.sleep(_WARM_UP_S)
    for page in pages:
        page.evaluate("delays.length = 0; window.startTime = performance.now()")
    time.sleep(_MEASUREMENT_S)
    samples = [page.evaluate("[delays, (performance.now() - startTime) / 1000]") for page in pages]
    for page in pages:
        page.close()
    latencies_ms = [latency for latencies, _ in samples for latency in latencies]
    if not latencies_ms:
        return "no result arrives"
    min_rate = min(len(latencies) / seconds for latencies, seconds in samples)
    median, percentile_95 = np.percentile(latencies_ms, [50, 95])
    return f"{min_rate:.1f} · {median:.0f} · {percentile_95:.0f}"
