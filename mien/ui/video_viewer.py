"""The Video tab's view of a finished analysis: player, timeline, people, segments, downloads."""

from dataclasses import asdict
from typing import Any

import numpy as np

from annotate.item_metadata import sync_item_metadata
from emotion_core.errors import Cancelled, MienError
from emotion_core.expression.palette import build_palette
from emotion_core.inference.progress import ProgressCallback
from emotion_core.media.frame import to_jpeg_url, to_preview_url
from emotion_core.media.playback import create_playback, find_playback
from emotion_core.media.timestamps import parse_time
from emotion_core.micro.spotting import DEFAULT_STRENGTH, MIN_STRENGTH
from emotion_core.results import export
from emotion_core.results.library import Library
from emotion_core.results.segments import WHOLE_SEGMENT, Segment, read_segments
from emotion_core.results.summary import compute_statistics
from emotion_core.results.timeline import build_timeline
from emotion_core.storage.archive_limits import ArchiveLimits
from emotion_core.storage.schemas import describe_signals
from mien.server.analyses import open_analysis
from mien.server.context import RequestContext
from mien.server.jobs import Job
from mien.ui.video_events import EventFilter

_MIN_BIN_COUNT, _MAX_BIN_COUNT = 10, 2000
_MAX_FRAME_RANGE_S = 10
_APPEARANCES_PER_PAGE = 60
_STILL_SIDE = 1920
_DOWNLOAD_FILES = (*export.TEXT_FILES, export.OVERLAY_FILE)
_STATISTIC_KEYS = (
    "screen_time", "measurable_time", "shares", "spotted_time", "events", "events_per_minute",
    "unmeasurable_seconds", "signal_means", "blinks", "blink_time", "blinks_per_minute",
)  # fmt: skip
# Empty rows and other worksheets count too.
_SEGMENT_SHEET_LIMITS = ArchiveLimits(max_rows=20_000, max_unpacked_mb=20)


def get_overview(context: RequestContext, id: str) -> dict[str, Any]:
    report_context = open_analysis(context, id).get_report_context()
    identities, reader = report_context.identities, report_context.identities.reader
    state = reader.state
    statistics_by_segment: dict[str, list[dict[str, Any]]] = {}
    for statistics in compute_statistics(report_context):
        row = {key: getattr(statistics, key) for key in _STATISTIC_KEYS}
        statistics_by_segment.setdefault(statistics.segment, []).append(row)
    return {
        **{key: state.video[key] for key in ("name", "digest", "width", "height", "duration")},
        "settings": state.settings,
        "detector": state.models["detector"],
        "model": state.models["expression_model"]["name"],
        "notes": state.notes,
        "strength": {
            "now": report_context.least_strength,
            "least": MIN_STRENGTH,
            "usual": DEFAULT_STRENGTH,
        },
        "extent": [reader.start, reader.end],
        "frames": len(reader.frames),
        "shots": len(reader.cuts) + 1,
        "palette": build_palette(state.labels),
        "signals": describe_signals(reader.exported_fields),
        "segments": [asdict(segment) for segment in identities.edits.segments],
        "figures": [
            {"segment": name, "whole": name == WHOLE_SEGMENT, "people": rows}
            for name, rows in statistics_by_segment.items()
        ],
        "people": [
            {
                "name": person.name,
                "hidden": person.hidden,
                "isOthers": person.is_others,
                "appearances": len(person.tracks),
                "portrait": to_jpeg_url(person.thumbnail),
            }
            for person in identities.people
        ],
    }


def get_timeline(
    context: RequestContext,
    id: str,
    start: float,
    end: float,
    bin_count: int,
    event_filter: EventFilter,
    signals: frozenset[str] = frozenset(),
) -> dict[str, Any]:
    report_context = open_analysis(context, id).get_report_context()
    bin_count = min(max(bin_count, _MIN_BIN_COUNT), _MAX_BIN_COUNT)
    events = event_filter.select_events(report_context)
    return build_timeline(report_context, start, end, bin_count, events, signals)


def list_frames(context: RequestContext, id: str, start: float, end: float) -> list[dict[str, Any]]:
    return list(open_analysis(context, id).frames(start, min(end, start + _MAX_FRAME_RANGE_S)))


def get_adjacent_time(context: RequestContext, id: str, time: float, steps: int) -> float:
    """Return the time of the frame `steps` from the one shown at `time`."""
    times = open_analysis(context, id).reader.times
    row = int(np.searchsorted(times, time, "right")) - 1
    return float(times[min(max(row + steps, 0), len(times) - 1)])


def get_still(context: RequestContext, id: str, time: float) -> str | None:
    """Return the frame shown at `time`, from the original rather than the playback copy."""
    video = Library(context.workspace).open_video(open_analysis(context, id).state.video["digest"])
    frame = next(video.frames(get_adjacent_time(context, id, time, 0), exact_index=False))
    return to_preview_url(frame, _STILL_SIDE)


def list_appearances(
    context: RequestContext, id: str, name: str, offset: int = 0
) -> list[dict[str, Any]]:
    """Return a page of one person's tracks, longest first."""
    analysis = open_analysis(context, id)
    tracks, person_tracks = analysis.reader.tracks, analysis.identities.find_person(name).tracks
    order = np.argsort(-tracks["seconds"][person_tracks], kind="stable")
    page = person_tracks[order][offset:][:_APPEARANCES_PER_PAGE]
    return [
        {
            "track": track,
            "start": float(tracks["start"][track]),
            "seconds": float(tracks["seconds"][track]),
            "portrait": to_jpeg_url(analysis.reader.read_thumbnail([track])),
        }
        for track in page.tolist()
    ]


def rename_person(context: RequestContext, id: str, name: str, to: str) -> None:
    analysis = open_analysis(context, id)
    analysis.rename(name, to)
    sync_item_metadata(analysis)


def merge_people(context: RequestContext, id: str, name: str, into: str) -> None:
    analysis = open_analysis(context, id)
    analysis.merge(name, into)
    sync_item_metadata(analysis)


def split_person(context: RequestContext, id: str, tracks: list[int], to: str | None) -> None:
    analysis = open_analysis(context, id)
    analysis.split(tracks, to)
    sync_item_metadata(analysis)


def hide_person(context: RequestContext, id: str, name: str, hidden: bool) -> None:
    open_analysis(context, id).hide(name, hidden)


def add_segment(context: RequestContext, id: str, name: str, start: str, end: str) -> list[str]:
    return open_analysis(context, id).save_segments(
        [Segment(name, parse_time(start), parse_time(end))]
    )


def remove_segment(context: RequestContext, id: str, name: str, start: float, end: float) -> None:
    open_analysis(context, id).remove_segment(Segment(name, start, end))


def import_segments(context: RequestContext, id: str, path: str) -> list[str]:
    with context.consume_upload(path) as upload:
        _SEGMENT_SHEET_LIMITS.check_table(upload)
        analysis = open_analysis(context, id)
        return analysis.save_segments(read_segments(upload, analysis.state.video["name"]))


def prepare_playback(context: RequestContext, id: str) -> dict[str, Any]:
    """Start a job whose result is the URL of a copy that browsers can play."""
    state = open_analysis(context, id).state
    digest, links = state.video["digest"], context.server.links
    directory = context.workspace.get_video_directory(digest)
    if existing_path := find_playback(directory):
        return {"state": "done", "result": links.create_url(existing_path)}

    def run_work(on_progress: ProgressCallback) -> str:
        library, duration = Library(context.workspace), state.video["duration"]
        video = library.open_video(digest)
        path = create_playback(
            video, directory, lambda t: on_progress(t, duration), not state.notes
        )
        if not library.is_analysed(digest):  # deleted meanwhile, and nothing would list the copy
            path.unlink(missing_ok=True)
            raise Cancelled("cancelled")
        return links.create_url(path)

    return context.start_job(Job(f"playback {digest}", "playback", state.video["name"], run_work))


def prepare_download(context: RequestContext, id: str, file: str) -> dict[str, Any]:
    """Start a job whose result is the URL of one of the analysis's files."""
    analysis = open_analysis(context, id)
    if file not in _DOWNLOAD_FILES:
        raise MienError(f"file must be one of {', '.join(_DOWNLOAD_FILES)}, got {file!r}")
    path = analysis.directory / "downloads" / file

    def run_work(on_progress: ProgressCallback) -> str:
        if file == export.OVERLAY_FILE:
            video = Library(context.workspace).open_video(analysis.state.video["digest"])
            path.unlink(missing_ok=True)  # only the app writes to this directory
            analysis.write_overlay(path, video, on_progress)
        else:
            export.write_file(open_analysis(context, id).get_report_context(), path)
        return context.server.links.create_url(path, download_as=file)

    lane = "overlay" if file == export.OVERLAY_FILE else "tables"
    return context.start_job(Job(f"{file} {id}", lane, file, run_work))


ACTIONS = [
    get_overview,
    get_timeline,
    list_frames,
    get_adjacent_time,
    get_still,
    list_appearances,
    rename_person,
    merge_people,
    split_person,
    hide_person,
    prepare_playback,
    prepare_download,
    add_segment,
    remove_segment,
    import_segments,
]
