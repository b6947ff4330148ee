"""An analysis's candidate micro-expressions, joined with the reviewers' verdicts."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from emotion_core.errors import MienError
from emotion_core.micro.spotting import MIN_STRENGTH
from emotion_core.results.identities import IdentityResolver
from emotion_core.results.reader import AnalysisReader
from emotion_core.results.reviews import Review
from emotion_core.storage.schemas import ColumnInfo

_MAX_STRENGTH = 100
_TIME_TOLERANCE_S = 5e-4
TrackedReview = tuple[int, Review]


@dataclass(frozen=True)
class Event:
    """A brief facial movement. The model's values are None in one that a reviewer added."""

    id: int  # the row in the movements table; negative for an added event
    track: int
    person: str
    onset: float
    apex: float
    offset: float
    face_height: float  # pixels
    reader: AnalysisReader = field(repr=False, compare=False)
    source: str = "model"  # or "reviewer"
    region: str | None = None
    strength: float | None = None
    category: str | None = None
    emotion: str | None = None
    score: float | None = None  # of the category
    scores: dict[str, float] = field(default_factory=dict)  # by emotion
    speaking: bool | None = None
    head_turn: float | None = None  # degrees
    review: str = ""  # the reviewer's label, or "rejected"
    reviewed_onset: float | None = None
    reviewed_apex: float | None = None
    reviewed_offset: float | None = None
    reviewed_action_units: str = ""

    @property
    def flow(self) -> NDArray[np.uint8] | None:
        """HTNet's (28, 28, 3) input: rightward motion, downward motion and strain."""
        if self.id < 0:
            return None
        return self.reader.store.get_table("movements").take([self.id], ["flow"])["flow"][0]


def validate_strength(strength: float | None) -> float | None:
    if strength is not None and not MIN_STRENGTH <= strength <= _MAX_STRENGTH:
        raise MienError(
            f"the least strength must be from {MIN_STRENGTH} to {_MAX_STRENGTH}, got {strength:g}"
        )
    return strength


def read_events(
    identities: IdentityResolver, least_strength: float, reviews: Sequence[TrackedReview]
) -> list[Event]:
    """The model's events from `least_strength` up, and the reviewers' own, ordered by onset."""
    reader = identities.reader
    matched, unmatched = _match_reviews(identities, reviews)
    is_live = (reader.is_face & ~reader.is_still)[reader.movements["track"]]
    rows = np.flatnonzero(is_live & (reader.movements["strength"] >= least_strength))
    rows = rows[np.argsort(reader.movements["onset"][rows], kind="stable")]
    events = _drop_repeats(identities, _read_model_events(identities, rows, matched))
    for number, (track, review) in enumerate(unmatched, start=1):
        if review.label:
            times = review.start, review.apex, review.end
            name, height = identities.get_person(track).name, round(review.face_height)
            values = _describe_review(review)
            events.append(Event(-number, track, name, *times, height, reader, "reviewer", **values))
    return sorted(events, key=lambda event: event.onset)


def _read_model_events(
    identities: IdentityResolver, rows: np.ndarray, reviews: dict[int, Review]
) -> list[Event]:
    reader, events = identities.reader, []
    schemas = (reader.store.get_table(name).schema for name in ("movements", "movement_classes"))
    names = {f.name: ColumnInfo.from_field(f).categories for schema in schemas for f in schema}
    for row, record in zip(rows.tolist(), reader.movements[rows].tolist(), strict=True):
        values = dict(zip(reader.movements.dtype.names or (), record, strict=True))
        scores = [round(score, 3) for score in values.pop("emotion_scores").tolist()]
        values |= {key: names[key][values[key]] for key in ("region", "category", "emotion")}
        values |= {key: round(values[key], 3) for key in ("strength", "score")}
        values |= {key: round(values[key]) for key in ("head_turn", "face_height")}
        values |= _describe_review(reviews[row]) if row in reviews else {}
        values["scores"] = dict(zip(names["emotion"], scores, strict=True))
        person = identities.get_person(values["track"]).name
        events.append(Event(row, person=person, reader=reader, **values))
    return events


def _describe_review(review: Review) -> dict[str, Any]:
    if review.label is None:
        return {"review": "rejected"}
    return {
        "review": review.label,
        "reviewed_onset": review.start,
        "reviewed_apex": review.apex,
        "reviewed_offset": review.end,
        "reviewed_action_units": review.action_units,
    }


def _match_reviews(
    identities: IdentityResolver, reviews: Sequence[TrackedReview]
) -> tuple[dict[int, Review], list[TrackedReview]]:
    """Pair reviews one to one with movement rows. Also returns the reviews that have no row.

    A review belongs to the event with its item's onset. Only if there is none, as after an
    analysis with other models, may it take an overlapping event that has no review of its own.
    """
    movements, rows_by_second = identities.reader.movements, defaultdict(list)
    spans = movements[["track", "onset", "offset"]].tolist() if reviews else []
    for row, (track, onset, offset) in enumerate(spans):
        for second in range(int(onset - _TIME_TOLERANCE_S), int(offset) + 1):
            rows_by_second[track, second].append(row)
    pairs = []
    for index, (track, review) in enumerate(reviews):
        seconds = {int(review.item_time), *range(int(review.start), int(review.end) + 1)}
        rows = {row for second in seconds for row in rows_by_second.get((track, second), ())}
        for row in () if review.is_added else rows:
            _, onset, offset = spans[row]
            distance = abs(onset - review.item_time)
            if distance < _TIME_TOLERANCE_S or (review.start < offset and onset < review.end):
                pairs.append((distance, index, row))
    matched: dict[int, Review] = {}
    unmatched = dict(enumerate(reviews))
    for _, index, row in sorted(pairs):
        if index in unmatched and row not in matched:
            matched[row] = unmatched.pop(index)[1]
    return matched, list(unmatched.values())


def _drop_repeats(identities: IdentityResolver, events: list[Event]) -> list[Event]:
    """A video wall shows one movement on two tracks: keep the larger face, with any review."""
    unique: list[Event] = []
    last_indices: dict[str, int] = {}
    for event in events:
        last = unique[last_indices[event.person]] if event.person in last_indices else None
        is_repeat = last and last.track != event.track and event.onset <= last.offset
        if not last or not is_repeat or identities.get_person(event.track).is_others:
            last_indices[event.person] = len(unique)
            unique.append(event)
            continue
        larger, smaller = (event, last) if event.face_height > last.face_height else (last, event)
        review = {key: value for key, value in vars(smaller).items() if key.startswith("review")}
        unique[last_indices[event.person]] = larger if larger.review else replace(larger, **review)
    return unique
