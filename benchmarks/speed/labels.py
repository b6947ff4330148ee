"""Labelling and label files, with few stored labels and with many.

The stored labels are synthetic: all by one annotator on one clip, outside its real faces. That is
the slowest case for the queue and the counts.
"""

from pathlib import Path

import numpy as np

from annotate.export import export_labels
from annotate.importing import import_labels
from annotate.sheet_split import split_sheet
from annotate.splits import SplitScheme
from annotate.store import open_label_store
from annotate.stratification import SplitRatios
from benchmarks.speed.context import BenchmarkContext
from benchmarks.speed.reporting import format_seconds, measure_seconds, print_header, print_row
from emotion_core import Analysis, Engine, Workspace
from emotion_core.expression.config import EXPRESSIONS
from tests.support.labelled import make_label, store_labels

_LABEL_COUNTS = (100, 100_000)
_ANNOTATOR = "Benchmark"
_BURST_KEYS, _BURST_COUNT, _KEY_INTERVAL_MS = "12345678123456781234", 5, 60


def measure_labelling(context: BenchmarkContext) -> None:
    print_header(
        "Stored labels", "First face", "Key to next face: median, 95%, worst", "On the right item"
    )
    expected_labels = [EXPRESSIONS[int(key) - 1] for key in _BURST_KEYS * _BURST_COUNT]
    for label_count in _LABEL_COUNTS:
        directory = context.create_directory()
        workspace = Workspace(directory / "workspace")
        analysis = Engine().analyse_video(context.get_clip(120), workspace=workspace)
        _store_synthetic_labels(analysis, label_count)
        with context.open_page(directory) as page:
            page.get_by_role("tab", name="Label").click()
            page.get_by_label("Skip near-duplicates").uncheck()
            page.get_by_label("Your name").fill(_ANNOTATOR)
            seconds = measure_seconds(page.get_by_role("button", name="Start labelling").click)
            seconds += measure_seconds(page.locator("[data-part=views]").wait_for)
            page.evaluate(Path(__file__).with_name("keys.js").read_text())
            for _ in range(_BURST_COUNT):
                page.wait_for_timeout(2000)
                page.keyboard.type(_BURST_KEYS, delay=_KEY_INTERVAL_MS)
                page.wait_for_function("() => document.querySelector('[data-state=saved]')")
            item_ids, latencies_ms = page.evaluate("[seen, waits]")
        with open_label_store(workspace) as store:
            labels = {answer.item: answer.label for _, answer in store.list_labels()}
        correct_count = sum(
            labels.get(item_id) == expected
            for item_id, expected in zip(item_ids, expected_labels, strict=True)
        )
        percentiles = ", ".join(f"{ms:.0f}" for ms in np.percentile(latencies_ms, [50, 95, 100]))
        print_row(
            f"{label_count:,}",
            format_seconds(seconds),
            f"{percentiles} ms",
            f"{correct_count} of {len(item_ids)}",
        )


def _store_synthetic_labels(analysis: Analysis, label_count: int) -> None:
    digest, times = analysis.state.video["digest"], analysis.reader.times.tolist()
    with open_label_store(analysis.workspace, write=True) as store:
        for index in range(label_count):
            repeat, row = divmod(index, len(times))
            x = -200 * (repeat + 1)
            item, answer = make_label(times[row], by=_ANNOTATOR, source=digest, x=x)
            store.register_item(item)
            store.add_answer(answer._replace(label=EXPRESSIONS[index % 7]))


def measure_label_files(context: BenchmarkContext) -> None:
    print_header("`mien labels`", "Command line", "Python")
    for label_count in _LABEL_COUNTS:
        _measure_label_commands(context, label_count)


def _measure_label_commands(context: BenchmarkContext, label_count: int) -> None:
    workspace, directory = Workspace(context.create_directory()), context.create_directory()
    crops = np.random.default_rng(0).integers(256, size=(label_count, 48, 48), dtype="u1")
    labels = [make_label(index / 3, EXPRESSIONS[index % 7]) for index in range(label_count)]
    store_labels(workspace, labels, crops)

    def compare_command(python_seconds: float, *arguments: object, root: Path | None) -> None:
        usage = context.run_command("labels", *arguments, workspace=root)
        name = f"`{arguments[0]}`, {label_count:,} labels"
        print_row(name, format_seconds(usage.seconds), format_seconds(python_seconds))

    archive, sheet = directory / "export.zip", directory / "export" / "labels.csv"
    seconds = measure_seconds(export_labels, workspace, sheet.parent, SplitScheme())
    compare_command(seconds, "export", "--out", archive, root=workspace.root)
    seconds = measure_seconds(import_labels, Workspace(context.create_directory()), archive)
    compare_command(seconds, "import", archive, root=None)
    seconds = measure_seconds(split_sheet, sheet, "label", [], directory / "a", SplitRatios())
    compare_command(
        seconds, "split", sheet, "--label", "label", "--out", directory / "b", root=None
    )
