"""The Video tab's table of brief movements, and the close-up of one."""

from dataclasses import dataclass
from typing import Any, Literal

from emotion_core.errors import MienError
from emotion_core.media.frame import encode_jpeg, to_jpeg_url
from emotion_core.results.closeups import find_face, read_face_sequence
from emotion_core.results.context import ReportContext
from emotion_core.results.events import Event
from emotion_core.results.library import Library
from mien.server.analyses import open_analysis
from mien.server.context import RequestContext

_MAX_ROW_COUNT = 5000
_MARGIN_S = 0.12  # shown before the onset and after the offset
_IMAGE_SIZE = 256

SortColumn = Literal[
    "apex", "person", "region", "length", "strength", "category", "emotion", "score", "speaking",
    "face_height", "review",
]  # fmt: skip


@dataclass(frozen=True)
class EventFilter:
    speaking: bool | None = None
    min_face_height: float = 0

    def select_events(self, report_context: ReportContext) -> list[Event]:
        return [
            event
            for event in report_context.events
            if not report_context.identities.get_person(event.track).hidden
            and event.face_height >= self.min_face_height
            and self.speaking in (None, event.speaking)
        ]


def list_events(
    context: RequestContext,
    id: str,
    event_filter: EventFilter,
    sort_by: SortColumn,
    descending: bool,
    count: int,
) -> dict[str, Any]:
    report_context = open_analysis(context, id).get_report_context()
    rows = [_to_row(event) for event in event_filter.select_events(report_context)]
    sorted_rows = sorted(
        (r for r in rows if r[sort_by] is not None), key=lambda r: r[sort_by], reverse=descending
    )
    sorted_rows += [row for row in rows if row[sort_by] is None]
    return {"total": len(rows), "rows": sorted_rows[: min(count, _MAX_ROW_COUNT)]}


def get_event(context: RequestContext, id: str, event_id: int) -> dict[str, Any]:
    analysis = open_analysis(context, id)
    event = next((e for e in analysis.get_report_context().events if e.id == event_id), None)
    if event is None:
        raise MienError("this movement is below the current sensitivity")
    video = Library(context.workspace).open_video(analysis.state.video["digest"])
    face = find_face(analysis.reader, event.track, event.onset)
    start = min(event.onset, event.reviewed_onset or event.onset) - _MARGIN_S
    end = max(event.offset, event.reviewed_offset or event.offset) + _MARGIN_S
    images, flow = read_face_sequence(video, face, start, end, _IMAGE_SIZE), event.flow
    return _to_row(event) | {
        "flow": None if flow is None else flow[..., :2].tolist(),
        "frames": [
            {"time": time, "picture": to_jpeg_url(encode_jpeg(bgr))} for time, bgr in images
        ],
    }


def set_least_strength(context: RequestContext, id: str, strength: float | None) -> None:
    open_analysis(context, id).set_least_strength(strength)


def _to_row(event: Event) -> dict[str, Any]:
    row = {name: value for name, value in vars(event).items() if name != "reader"}
    return row | {"length": event.offset - event.onset}


ACTIONS = [list_events, get_event, set_least_strength]
