"""Analysing and exporting one clip for `mien video`, in this process or in a pool."""

import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import BrokenExecutor, Executor, Future, ProcessPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from emotion_core import Analysis, MienError, Segment, Video
from emotion_core.pipeline.request import AnalysisRequest
from emotion_core.pipeline.runner import run_analysis
from emotion_core.results.export import OVERLAY_FILE, TableFormat, check_export_directory
from emotion_core.results.output_directory import choose_output_directory
from emotion_core.results.segments import fit_segments
from emotion_core.storage.outputs import check_sealed_file
from mien.cli.console import show_progress


@dataclass(frozen=True)
class ExportOptions:
    parent_directory: Path
    segments: Sequence[Segment] | None
    least_strength: float | None
    table_format: TableFormat
    writes_overlay: bool


def process_clip(
    request: AnalysisRequest, options: ExportOptions, quiet: bool = False
) -> list[str]:
    """Analyse and export one clip, and return the messages for the user."""
    sys.setswitchinterval(1e-4)  # a worker that waits the default 5 ms for the GIL idles its core
    video = Video(request.video_path)
    segments, messages = fit_segments(options.segments or (), video.name, video.measure_duration())
    directory = choose_output_directory(options.parent_directory, video)
    with show_progress(video.name, quiet) as on_progress:
        outcome = run_analysis(
            replace(request, directory=directory),
            on_progress,
            check_replaceable=lambda: check_export_directory(
                directory, video.digest, options.table_format
            ),
        )
    analysis = Analysis(directory, request.workspace)
    if segments:
        analysis.save_segments(segments, replace_sheet=True)
    has_changed = analysis.export(directory, options.table_format, options.least_strength)
    if options.writes_overlay:
        check_sealed_file(directory / OVERLAY_FILE, video.digest)
        if not (directory / OVERLAY_FILE).exists():
            with show_progress(OVERLAY_FILE, quiet) as on_progress:
                analysis.write_overlay(directory / OVERLAY_FILE, video, on_progress)
    if outcome.has_replaced:
        messages.append("replaced the earlier result, which had other settings or models")
    count = sum(not person.is_others for person in analysis.people)
    result = f"{count} {'person' if count == 1 else 'people'}"
    status = result if has_changed else "skipped, already finished"
    return [*analysis.notes, *messages, f"{status} -> {directory}"]


@contextmanager
def open_process_pool(process_count: int) -> Iterator[Executor]:
    """One clip's threads share the GIL, so it takes several processes to fill many cores."""
    context = multiprocessing.get_context("spawn")  # a fork would copy decoder and GPU state
    executor = ProcessPoolExecutor(process_count, context, initializer=_exit_with_parent)
    try:
        yield executor
    except BaseException:
        for child in multiprocessing.active_children():
            child.terminate()  # each resumes from its last checkpoint
        raise
    finally:
        executor.shutdown(cancel_futures=True)


def get_messages(future: Future[list[str]]) -> list[str]:
    try:
        return future.result()
    except BrokenExecutor as error:
        raise MienError("a worker was killed; run again to resume, with fewer --jobs") from error


def _exit_with_parent() -> None:
    """The parent handles Ctrl-C, and a worker exits when the parent does, for any reason."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)

    def wait_for_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    threading.Thread(target=wait_for_parent, daemon=True).start()
