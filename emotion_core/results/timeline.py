"""A timeline's data at any zoom, and the offline page that shows it."""

import html
import json
from collections.abc import Collection, Sequence
from dataclasses import asdict
from string import Template
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from emotion_core.expression.palette import build_palette
from emotion_core.results.context import ReportContext
from emotion_core.results.events import Event
from emotion_core.results.notice import LIMITATIONS_NOTICE
from emotion_core.results.reader import AnalysisReader
from emotion_core.results.web import (
    WEB_DIRECTORY,
    get_plotly_path,
    read_page_script,
    read_page_style,
)
from emotion_core.storage.schemas import describe_signals

_OFFLINE_BIN_COUNT = 6000
_EVENT_KEYS = ("id", "onset", "apex", "offset", "region", "category", "review")
_REVIEW_KEYS = ("kind", "start", "end", "label")


def build_timeline(
    context: ReportContext,
    start: float,
    end: float,
    bin_count: int,
    events: Sequence[Event],
    signals: Collection[str] = (),
) -> dict[str, Any]:
    """About `bin_count` bins from `start` to `end`, of at least one frame each.

    A person's lane has each bin's longest-lasting label and its mean scores in percent, with -1
    for a gap. Of `events`, it marks the strongest in each bin. Of the action units and angles
    named in `signals`, it has each bin's mean, or None.
    """
    identities, reader = context.identities, context.reader
    edges = _compute_bin_edges(reader, start, end, bin_count)
    fields = [field for field in reader.signal_fields if field.name in signals]
    label_seconds, sums = _sum_bins(context, edges, fields)
    measured_seconds = label_seconds[..., :-1].sum(2, keepdims=True)
    means, is_gap = sums / measured_seconds.clip(1e-9), measured_seconds[..., 0] == 0
    percentages = np.rint(100 * means[..., len(fields) :])
    percentages[is_gap] = -1
    signal_means = means[..., : len(fields)].round(2).astype(object)
    signal_means[is_gap] = None
    longest_labels = label_seconds.argmax(2)
    longest_labels[~label_seconds.any(2)] = -1
    events = sorted(events, key=lambda event: event.strength or np.inf)
    cuts = reader.cuts[(reader.cuts >= edges[0]) & (reader.cuts <= edges[-1])]
    cut_bins = np.searchsorted(edges, cuts)
    lanes = []
    for index, person in enumerate(identities.people):
        if not person.hidden:
            own_events = [event for event in events if event.person == person.name]
            reviews = context.reviews_by_person.get(person.name, [])
            lane = {
                "name": person.name,
                "readings": longest_labels[index].tolist(),
                "scores": percentages[index].T.astype(int).tolist(),
                "signals": {
                    f.name: signal_means[index, :, i].tolist() for i, f in enumerate(fields)
                },
                "events": _select_marks(own_events, "apex", edges, _EVENT_KEYS),
                "reviews": _select_marks(reviews, "start", edges, _REVIEW_KEYS),
            }
            lanes.append(lane)
    return {
        "extent": [reader.start, reader.end],
        "edges": edges.round(4).tolist(),
        "palette": build_palette(reader.state.labels),
        "noFace": (~label_seconds.any((0, 2))).astype(int).tolist(),
        "cuts": cuts[np.diff(cut_bins, prepend=-1) != 0].tolist(),
        "segments": [asdict(segment) for segment in context.segments],
        "signals": describe_signals(reader.exported_fields),
        "lanes": lanes,
    }


def render_timeline_page(context: ReportContext) -> str:
    """One HTML file that needs no network."""
    state, signals = context.reader.state, [field.name for field in context.reader.signal_fields]
    data = build_timeline(context, 0, np.inf, _OFFLINE_BIN_COUNT, context.events, signals)
    return Template((WEB_DIRECTORY / "page.html").read_text("utf-8")).substitute(
        title=html.escape(state.video["name"]),
        notes=html.escape(" ".join([*state.notes, LIMITATIONS_NOTICE])),
        style=read_page_style(),
        plotly=get_plotly_path().read_text("utf-8"),
        data=json.dumps(data, separators=(",", ":")).replace("<", "\\u003c"),
        script=read_page_script(),
    )


def _sum_bins(
    context: ReportContext, edges: NDArray[np.float64], fields: Sequence[pa.Field]
) -> tuple[np.ndarray, np.ndarray]:
    """By person and bin: seconds per label index, and time-weighted sums of fields and scores."""
    identities, label_count = context.identities, len(context.reader.state.labels)
    shape = (len(identities.people), len(edges) - 1)
    label_seconds = np.zeros((*shape, label_count + 2))
    sums = np.zeros((*shape, len(fields) + label_count))
    for chunk in context.reader.iter_chunks(edges[0], edges[-1] - 1e-7):
        person = identities.person_of_track[chunk.faces["track"]]
        best = chunk.select_best_faces(person)
        cells = (person[best], np.searchsorted(edges, chunk.times[best], "right") - 1)
        np.add.at(label_seconds, (*cells, chunk.label_indices[best]), chunk.durations[best])
        weights = (chunk.durations * chunk.measurable)[best, None]
        values = np.hstack([chunk.stack_signals(fields), chunk.scores])
        np.add.at(sums, cells, values[best] * weights)
    return label_seconds, sums


def _select_marks(
    marks: Sequence[Any], time_key: str, edges: NDArray[np.float64], keys: Sequence[str]
) -> list[dict[str, Any]]:
    """The attributes `keys` of the last mark in each bin."""
    bins = np.searchsorted(edges, [getattr(mark, time_key) for mark in marks], "right").tolist()
    last_marks = dict(zip(bins, marks, strict=True))
    visible = (mark for index, mark in last_marks.items() if 0 < index < len(edges))
    return [{key: getattr(mark, key) for key in keys} for mark in visible]


def _compute_bin_edges(
    reader: AnalysisReader, start: float, end: float, bin_count: int
) -> NDArray[np.float64]:
    """Bins start at frames, so that none is empty at a variable rate. Lost frames get their own."""
    low, high = reader.find_row_range(start, end)
    low = max(0, low - 1)
    rows = slice(low, max(high, low + 1))
    times, ends = reader.times[rows], reader.times[rows] + reader.durations[rows]
    gaps = np.flatnonzero(times[1:] - ends[:-1] > 1e-3)[:bin_count]
    starts = times[:: -(-len(times) // bin_count)]
    edges = np.concatenate([starts, ends[gaps], times[gaps + 1], ends[-1:]])
    return np.unique(edges)
