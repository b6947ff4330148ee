"""Response times of the Video tab on a two-hour analysis."""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

from benchmarks.people import compose_debate
from benchmarks.speed.context import BenchmarkContext
from benchmarks.speed.reporting import format_seconds, measure_seconds, print_header, print_row
from benchmarks.speed.videos import TIMELINE_DATA
from emotion_core import Engine, Workspace
from emotion_core.storage.analysis_store import DATA_DIRECTORY, AnalysisStore
from emotion_core.storage.tables import Records, write_table
from tests.support.footage import write_video

_SOURCE_SECONDS, _TOTAL_SECONDS = 60, 7200
_TIME_COLUMNS = ("time", "start", "end", "onset", "apex", "offset")
_PART_TEXT = "document.querySelector('#mien-video [data-part={}]').textContent"


def measure_timeline(context: BenchmarkContext) -> None:
    """Analyse one minute of a composed debate, and repeat its tables."""
    directory = context.create_directory()
    workspace = Workspace(directory / "workspace")
    frames = compose_debate(context.data_directory / "videos", _SOURCE_SECONDS, 2, [])
    clip = write_video(directory / "debate.mp4", frames, "ultrafast")
    source = Engine().analyse_video(clip, workspace=workspace).reader.store
    repeat_count = round(_TOTAL_SECONDS / source.state.video["duration"])
    store = repeat_analysis(source, workspace.derive_analysis_directory(repeat_count), repeat_count)
    print_header(f"Two hours, {store.state.counts['detections']:,} faces", "Browser")
    with context.open_page(directory) as page:

        def print_latency(name: str, action: Callable[[], object], condition: str) -> None:
            seconds = measure_seconds(action) + measure_seconds(page.wait_for_function, condition)
            print_row(name, format_seconds(seconds))

        page.get_by_role("tab", name="Video").click()
        entry = page.locator(".entry", has_text=re.compile(r"mp4\d:\d\d:\d\d")).get_by_text("Open")
        entry.hover()
        edges = f"{TIMELINE_DATA}?.[0].x"
        print_latency("Open", entry.click, edges)
        print_latency("Zoom in", page.get_by_text("Zoom in").click, f"{edges}.at(-1) < 3000")
        print_latency("Show all", page.get_by_text("Show all").click, f"{edges}.at(-1) > 7000")
        print_latency(
            "Seek, with boxes",
            page.locator("#mien-video .nsewdrag").first.click,
            f"/frame \\d{{5}}/.test({_PART_TEXT.format('position')})",
        )
        page.get_by_label("Name of Person 1").fill("Ada")
        print_latency(
            "Rename",
            lambda: page.keyboard.press("Enter"),
            f"{_PART_TEXT.format('timeline')}.includes('Ada')",
        )


def repeat_analysis(source: AnalysisStore, directory: Path, repeat_count: int) -> AnalysisStore:
    """Write to `directory` the analysis of `repeat_count` concatenated copies of the video."""
    state, duration = source.state, source.state.video["duration"]
    video = state.video | {"duration": duration * repeat_count}
    store = AnalysisStore(directory / DATA_DIRECTORY, replace(state, video=video))
    offsets = dict.fromkeys(_TIME_COLUMNS, duration) | {
        "index": state.counts["frames"],
        "row": state.counts["frames"],
        "shot": source.get_table("frames").read()["shot"].max() + 1,
        "track": state.counts["tracks"],
    }

    def iter_copies(records: Records) -> Iterator[Records]:
        for index in range(repeat_count):
            shifted = records.copy()
            for column in offsets.keys() & set(records.dtype.names or ()):
                shifted[column] += index * offsets[column]
            yield shifted

    for name, file_name in state.files.items():
        table, path = source.get_table(name), store.data_directory / file_name
        write_table(path, table.schema, iter_copies(table.read()), table.attributes)
    store.commit()
    return store
