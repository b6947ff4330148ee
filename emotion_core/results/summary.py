"""Time on screen, expression shares and event rates, per person and segment."""

from collections import Counter, defaultdict
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from emotion_core.results.context import ReportContext
from emotion_core.results.identities import Person
from emotion_core.results.reader import NOT_SPOTTED, FaceChunk
from emotion_core.results.segments import WHOLE_SEGMENT
from emotion_core.storage.schemas import UNMEASURABLE_REASONS

_MIN_BLINK_TIME_S = 2.0
Spans = list[tuple[float, float]]


@dataclass(frozen=True)
class SegmentStatistics:
    """Every figure is None where nothing was measured."""

    person: Person
    segment: str
    spans: Spans
    analysed_time: float  # the part of the spans inside the analysed range
    label_seconds: NDArray[np.float64]  # for each label, then unclear, then not measurable
    unmeasurable_seconds: dict[str, float]  # by reason
    spotted_time: float | None  # in which brief movements could be looked for
    events: int | None
    review_counts: Counter[tuple[str, str | None]]  # by kind and label
    signal_means: dict[str, float | None]  # of action units and pose, over the measurable time
    blink_time: float  # in which blinks could be seen
    blink_count: int

    @property
    def blinks(self) -> int | None:
        return self.blink_count if self.blink_time else None

    @property
    def blinks_per_minute(self) -> float | None:
        is_enough = self.blink_time >= _MIN_BLINK_TIME_S
        return 60 * self.blink_count / self.blink_time if is_enough else None

    @property
    def screen_time(self) -> float | None:
        return float(self.label_seconds.sum()) if self.analysed_time else None

    @property
    def measurable_time(self) -> float | None:
        return float(self.label_seconds[:-1].sum()) if self.analysed_time else None

    @property
    def shares(self) -> list[float] | None:
        """Of the measurable time: each label, then unclear."""
        total = self.measurable_time
        return (self.label_seconds[:-1] / total).tolist() if total else None

    @property
    def events_per_minute(self) -> float | None:
        return 60 * (self.events or 0) / self.spotted_time if self.spotted_time else None


def compute_statistics(context: ReportContext) -> list[SegmentStatistics]:
    """The whole analysis first, then each segment name. Segments that share a name are pooled."""
    identities, reader = context.identities, context.reader
    spans_by_name: dict[str, Spans] = defaultdict(list)
    spans_by_name[WHOLE_SEGMENT].append((reader.start, reader.end))
    for segment in sorted(context.segments, key=lambda segment: segment.start):
        spans_by_name[segment.name].append((segment.start, segment.end))
    sums = _sum_faces(context, list(spans_by_name.values()))
    signal_names = [field.name for field in reader.signal_fields]
    apexes = defaultdict(list)
    for event in sorted(context.model_events, key=lambda event: event.apex):
        apexes[event.person].append(event.apex)
    is_migrated = not reader.state.fingerprints  # format 1 counted 0 events in no spotted time

    statistics = []
    for segment_index, (name, spans) in enumerate(spans_by_name.items()):
        analysed_time = float(reader.durations[_select_times(reader.times, spans)].sum())
        is_spotted = bool(analysed_time) and reader.state.settings["events"]
        for index, person in enumerate(identities.people):
            own = {key: values[segment_index, index] for key, values in sums.items()}
            spotted_time = float(own["spotted"][0]) if is_spotted else None
            measured = float(own["labels"][:-1].sum())
            means = [total / measured if measured else None for total in own["signals"].tolist()]
            has_count = spotted_time or (is_spotted and is_migrated)
            event_count = len(_select_times(np.array(apexes[person.name]), spans))
            reviews = context.reviews_by_person.get(person.name, [])
            review_indices = _select_times(np.array([review.start for review in reviews]), spans)
            statistics.append(
                SegmentStatistics(
                    person,
                    name,
                    spans,
                    analysed_time,
                    own["labels"],
                    dict(zip(UNMEASURABLE_REASONS[1:], own["reasons"][1:].tolist(), strict=True)),
                    spotted_time,
                    event_count if has_count else None,
                    Counter((reviews[i].kind, reviews[i].label) for i in review_indices),
                    dict(zip(signal_names, means, strict=True)),
                    blink_time=float(own["blinks"][0]),
                    blink_count=round(own["blinks"][1]),
                )
            )
    return statistics


def _sum_faces(context: ReportContext, segments: list[Spans]) -> dict[str, np.ndarray]:
    """Each of `_weigh_faces`'s arrays, summed by segment and person."""
    sums: dict[str, np.ndarray] = {}
    shape = (len(segments), len(context.identities.people))
    for chunk in context.reader.iter_chunks():
        person = context.identities.person_of_track[chunk.faces["track"]]
        selections = [_select_times(chunk.times, spans) for spans in segments]
        for key, values in _weigh_faces(context, chunk, person).items():
            total = sums.setdefault(key, np.zeros((*shape, values.shape[1])))
            for index, rows in enumerate(selections):
                if len(rows):
                    total[index] += (person[rows] == np.arange(shape[1])[:, None]) @ values[rows]
    return sums


def _weigh_faces(
    context: ReportContext, chunk: FaceChunk, person: np.ndarray
) -> dict[str, np.ndarray]:
    """Each face's contributions, as (faces, n) arrays. A person counts once per frame."""
    reader, faces = context.reader, chunk.faces
    is_best = np.zeros(len(person), bool)
    is_best[chunk.select_best_faces(person)] = True
    seconds = chunk.durations * is_best
    # Others are many people, and each of their faces can have events.
    is_others = np.array([other.is_others for other in context.identities.people], bool)[person]
    spotted = chunk.durations * (is_best | is_others) * (chunk.speech != NOT_SPOTTED)
    blink = faces["blink"] if "blinks" in reader.state.face_tables else np.full(len(faces), np.nan)
    return {
        "labels": np.eye(len(reader.state.labels) + 2)[chunk.label_indices] * seconds[:, None],
        "reasons": np.eye(len(UNMEASURABLE_REASONS))[faces["unmeasurable_reason"]]
        * seconds[:, None],
        "spotted": spotted[:, None],
        "signals": chunk.stack_signals(reader.signal_fields) * seconds[:, None],
        "blinks": np.column_stack([seconds * ~np.isnan(blink), is_best & (blink == 1)]),
    }


def _select_times(times: np.ndarray, spans: Spans) -> NDArray[np.int64]:
    """The indices of the sorted `times` that lie in any span."""
    bounds = np.searchsorted(times, spans).tolist()
    ranges = [np.arange(low, high) for low, high in bounds]
    if len(ranges) == 1:
        return ranges[0]
    indices = np.concatenate(ranges)
    return np.unique(indices)
