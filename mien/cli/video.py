"""`mien video`."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from emotion_core.errors import MienError
from emotion_core.media.timestamps import parse_time
from mien.cli.console import print_message, process_each
from mien.cli.expression import Model

_CORES_PER_CLIP = 2


def video(
    clips: Annotated[list[Path], Argument(metavar="CLIP...", help="Video files.")],
    out: Annotated[Path, Option(help="Each clip gets a directory in here, named after it.")],
    start: Annotated[str, Option(help="Seconds, m:ss or h:mm:ss.")] = "0",
    end: Annotated[str | None, Option(help="Seconds, m:ss or h:mm:ss.")] = None,
    ignore: Annotated[
        list[str] | None,
        Option(metavar="X,Y,W,H", help="Leave out faces in this region, in pixels. Repeatable."),
    ] = None,
    segments: Annotated[
        Path | None,
        Option(
            help="CSV or xlsx with name, start, end and optionally video. Saved for later runs."
        ),
    ] = None,
    table_format: Annotated[
        Literal["csv", "parquet"], Option("--format", help="The tables' file format.")
    ] = "csv",
    overlay: Annotated[bool, Option("--overlay", help="Also write overlay.mp4.")] = False,
    search_every_frame: Annotated[
        bool, Option("--search-every-frame", help="Slower: do not follow faces between searches.")
    ] = False,
    events: Annotated[bool, Option(help="Look for brief movements, for events.csv.")] = True,
    least_strength: Annotated[
        float | None, Option(help="Of the events to list: lower finds more. [default: 1]")
    ] = None,
    jobs: Annotated[
        int | None, Option(min=1, help="Clips at a time. [default: one for every two cores]")
    ] = None,
    model: Model = None,
    micro_model: Annotated[
        str | None,
        Option(help="An HTNet directory or Hub repo id. [default: adopted, else shipped]"),
    ] = None,
) -> None:
    """Write each person's expression timeline. A rerun resumes, and skips finished clips."""
    from emotion_core import Settings, Workspace, read_segments
    from emotion_core.inference.parallel import get_core_count
    from emotion_core.pipeline.request import AnalysisRequest
    from emotion_core.pipeline.runner import load_models
    from emotion_core.results.events import validate_strength
    from emotion_core.storage.active_models import get_active_model
    from mien.cli.clips import ExportOptions, get_messages, open_process_pool, process_clip

    regions = tuple(_parse_region(text) for text in ignore or ())
    time_range = parse_time(start), parse_time(end) if end else None
    settings, workspace = (
        Settings(*time_range, regions, search_every_frame, events),
        Workspace.default(),
    )
    sheet = read_segments(segments) if segments else None
    options = ExportOptions(out, sheet, validate_strength(least_strength), table_format, overlay)
    models = (
        model or get_active_model(workspace, "expression"),
        micro_model or get_active_model(workspace, "micro"),
    )
    load_models(*models, None).describe_models()  # a bad model fails once, before any clip
    requests = {clip: AnalysisRequest(clip, settings, workspace, None, *models) for clip in clips}

    def print_messages(clip: Path, messages: list[str]) -> None:
        for message in messages:
            print_message(f"{clip}: {message}")

    process_count = min(len(requests), jobs or get_core_count() // _CORES_PER_CLIP)
    if process_count <= 1:
        process_each(requests, lambda c: print_messages(c, process_clip(requests[c], options)))
        return
    print_message(f"Analysing {len(requests)} clips, {process_count} at a time.")
    with open_process_pool(process_count) as executor:
        futures = {c: executor.submit(process_clip, requests[c], options, True) for c in requests}
        process_each(futures, lambda clip: print_messages(clip, get_messages(futures[clip])))


def _parse_region(text: str) -> tuple[float, float, float, float]:
    try:
        x, y, width, height = map(float, text.split(","))
    except ValueError as error:
        raise MienError(f"--ignore {text}: write four numbers, X,Y,WIDTH,HEIGHT") from error
    return x, y, width, height
