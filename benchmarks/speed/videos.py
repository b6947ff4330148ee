"""Video analysis through the command line, Python and the browser."""

import shutil
from functools import partial
from pathlib import Path

from playwright.sync_api import Page

from benchmarks.speed.context import BenchmarkContext
from benchmarks.speed.reporting import format_seconds, measure_seconds, print_header, print_row
from emotion_core import Engine, Workspace
from tests.support.pages import find_button, open_tab

_CASES = (  # seconds, height, face count
    (5, 720, 1),
    (120, 720, 1),
    (10, 360, 1),
    (10, 1080, 1),
    (10, 2160, 1),
    (10, 720, 4),
    (10, 720, 20),
)
_COLUMNS = ("Command line", "Python", "Browser")
TIMELINE_DATA = "document.querySelector('#mien-video .js-plotly-plot')?.data"


def measure_interfaces(context: BenchmarkContext) -> None:
    clips, engine = [context.get_clip(*case) for case in _CASES], Engine()
    engine.describe_models()  # loads them
    print_header("Clip", *_COLUMNS, "Browser / command line")
    with context.open_page() as page:
        for (seconds, height, face_count), clip in zip(_CASES, clips, strict=True):
            command = context.run_video_command(clip).seconds
            python = _measure_python(engine, clip, context.create_directory())
            browser = _measure_browser(page, clip)
            print_row(
                f"{seconds} s, {height}p, {face_count} face{'s' * (face_count > 1)}",
                *map(format_seconds, (command, python, browser)),
                f"{browser / command:.2f}",
            )


def measure_long_videos(context: BenchmarkContext) -> None:
    print_header("720p, one face", *_COLUMNS, "Command's peak memory")
    for minutes in (12, 120):
        clip = context.get_clip(60 * minutes)
        command = context.run_video_command(clip)
        python = _measure_python(Engine(), clip, context.create_directory())
        with context.open_page() as page:
            browser = _measure_browser(page, clip)
        durations = map(format_seconds, (command.seconds, python, browser))
        print_row(f"{minutes} minutes", *durations, f"{command.peak_mb:,.0f} MB")


def measure_batches(context: BenchmarkContext) -> None:
    directory = context.create_directory()
    clips = [shutil.copy(context.get_clip(5), directory / f"{index}.mp4") for index in range(20)]
    print_header("20 clips of 5 s", "Command line")
    for job_count in (1, 2):
        usage = context.run_video_command(*clips, "--jobs", job_count)
        print_row(f"`--jobs {job_count}`", format_seconds(usage.seconds))


def _measure_python(engine: Engine, clip: Path, directory: Path) -> float:
    workspace = Workspace(directory / "workspace")
    return measure_seconds(
        lambda: engine.analyse_video(clip, workspace=workspace).export(directory / "export")
    )


def _measure_browser(page: Page, clip: Path) -> float:
    """Measure from the click on Analyse until the timeline is drawn."""
    open_tab(page, page.url.partition("?")[0])
    page.get_by_label("Choose a video").set_input_files(clip)
    button = find_button(page, "Analyse")
    button.hover()
    wait_for_timeline = partial(page.wait_for_function, TIMELINE_DATA, polling=50)
    return measure_seconds(button.click) + measure_seconds(wait_for_timeline)
