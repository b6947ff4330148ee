"""Selecting and ordering the rows of a candidate pool for an annotator."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from annotate.candidates import STEP_S, CandidatePool
from annotate.store import LabelStore, Span
from emotion_core.faces.detections import Floats, Indices
from emotion_core.results.labels import SAME_TIME_S

Order = Literal["uncertain", "rare", "time", "sample", "grid"]
_MIN_RARE_CLASS_SCORE = 0.1
_TRACK_STRIDE_S = 1e5  # offsets each track, so that all fit on one time axis
_GOLDEN_RATIO = 0.618  # spreads the faces of one frame over the random order


@dataclass(frozen=True)
class SamplingOptions:
    annotator: str
    order: Order = "uncertain"
    person: str = ""  # empty for everybody
    skip_duplicates: bool = True
    seed: int = 0


def rank_rows(
    store: LabelStore, pool: CandidatePool, options: SamplingOptions, excluded_ids: Sequence[str]
) -> Indices:
    """The rows that the annotator has not answered, in `options.order`."""
    spans = store.list_spans(pool.source, pool.task, options.annotator)
    if options.order == "sample":
        # The sample repeats what other queues took, or it would lack exactly the hard items.
        # It omits only the first frame of a run, where a new answer would replace the run.
        spans = [
            span if span.how == "sample" else span._replace(end=span.start)
            for span in spans
            if span.how == "sample" or (pool.task == "frame" and span.end > span.start)
        ]
    for item in map(store.get_item, excluded_ids):
        spans.append(Span(item.id, item.time, *item.centre, item.time, item.time))
    rows = _filter_rows(pool, options, _mask_covered_rows(pool, spans))
    if options.order == "time" or not len(rows):
        return rows
    if options.order == "sample":
        return rows[_generate_sort_keys(pool, options.seed)[rows].argsort(kind="stable")]
    scores = pool.scores[rows]
    if options.order == "grid":
        people = np.zeros_like(rows)
        if pool.analysis:
            people = pool.analysis.identities.person_of_track[pool.tracks[rows]]
        return rows[np.lexsort((-scores.max(1), people, scores.argmax(1)))]
    if options.order == "rare":
        label_counts: Counter[str] = Counter()
        for _, label, count in store.count_answers(task=pool.task):
            label_counts[label] += count
        rows = rows[_rank_by_rarity(scores, [label_counts[label] for label in pool.labels])]
    else:
        rows = rows[rank_by_uncertainty(scores)]
    return rows[np.argsort(~pool.measurable[rows], kind="stable")]


def rank_by_uncertainty(scores: Floats) -> Indices:
    """Row indices, by ascending margin between the two highest scores."""
    sorted_scores = np.sort(scores, 1)
    return np.argsort(sorted_scores[:, -1] - sorted_scores[:, -2], kind="stable")


def _rank_by_rarity(scores: Floats, label_counts: list[int]) -> Indices:
    """Row indices, by the label count that a plausible class of the row would reach with it."""
    ranks = (-scores).argsort(0).argsort(0)
    counts = np.where(scores > _MIN_RARE_CLASS_SCORE, ranks + label_counts, np.inf)
    return counts.min(1).argsort(kind="stable")


def _mask_covered_rows(pool: CandidatePool, spans: Sequence[Span]) -> NDArray[np.bool_]:
    """True for each row that lies in one of `spans` on the same track."""
    if pool.analysis is None:
        ids = {span.item_id for span in spans}
        return np.array([item.id in ids for item in pool.build_items(range(len(pool)))], bool)
    points = [(span.time, span.x, span.y) for span in spans]
    tracks = np.array(pool.analysis.reader.find_tracks(points), float)  # NaN for None
    times = np.array([(span.time, span.start, span.end) for span in spans]).reshape(-1, 3)
    times = times + _TRACK_STRIDE_S * tracks[:, None]
    item_times, starts, ends = times[~np.isnan(tracks)].T
    row_starts, row_apexes, _ = (pool.spans + _TRACK_STRIDE_S * pool.tracks[:, None]).T
    is_same_item = _mask_within_intervals(row_starts, item_times, item_times)
    return is_same_item | _mask_within_intervals(row_apexes, starts, ends)


def _mask_within_intervals(times: NDArray, starts: NDArray, ends: NDArray) -> NDArray[np.bool_]:
    started_counts = np.searchsorted(np.sort(starts), times + SAME_TIME_S)
    return started_counts > np.searchsorted(np.sort(ends), times - SAME_TIME_S)


def _filter_rows(
    pool: CandidatePool, options: SamplingOptions, is_covered: NDArray[np.bool_]
) -> Indices:
    mask = ~is_covered
    if options.order in ("sample", "grid"):
        mask &= pool.measurable
    # Near-duplicates depend on the model's scores, and the random sample must not.
    if options.skip_duplicates and options.order != "sample":
        groups = pool.duplicate_groups
        mask &= groups == np.arange(len(pool))
        mask &= ~np.isin(groups, groups[is_covered])
    if pool.analysis:
        identities = pool.analysis.identities
        people = [identities.find_person(options.person)] if options.person else identities.people
        tracks = [track for person in people if not person.hidden for track in person.tracks]
        mask &= np.isin(pool.tracks, tracks)
    return np.flatnonzero(mask)


def _generate_sort_keys(pool: CandidatePool, seed: int) -> NDArray[np.float64]:
    """A random key per row that depends only on its time and its index from the left."""
    steps = ((pool.spans[:, 0] + 1e-4) // STEP_S).astype(int) if pool.analysis else pool.tracks
    indices_in_step = np.arange(len(steps)) - np.searchsorted(steps, steps)
    step_keys = np.random.default_rng(seed).random(steps.max() + 1)
    return (step_keys[steps] + _GOLDEN_RATIO * indices_in_step) % 1
