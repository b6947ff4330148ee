"""Building an analysis's exported tables."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from emotion_core.expression.palette import UNCLEAR
from emotion_core.pipeline.measures import clip_boxes
from emotion_core.results import columns
from emotion_core.results.context import ReportContext
from emotion_core.results.reader import NOT_SPOTTED, FaceChunk
from emotion_core.results.summary import SegmentStatistics, compute_statistics
from emotion_core.results.table_formats import Chunk, ExportTable
from emotion_core.storage.schemas import ColumnInfo

Row = dict[str, Any]


def build_frames_table(context: ReportContext) -> ExportTable:
    """One row per face and frame. A frame with no face has one row, empty from `person` on."""
    reader = context.reader
    schema = columns.build_frames_schema(reader.state.labels, reader.exported_fields)

    def iter_chunks() -> Iterator[Chunk]:
        for chunk in reader.iter_chunks():
            face_counts = reader.face_counts[chunk.low : chunk.high]
            row_counts = np.maximum(face_counts, 1)
            frames = np.repeat(reader.frames[chunk.low : chunk.high], row_counts)
            has_face = np.repeat(face_counts > 0, row_counts)
            arrays = [frames[name].astype(float) for name in ("index", "time", "shot")]
            for values in _list_face_columns(context, chunk, schema.names[len(arrays) :]):
                arrays.append(
                    np.full(len(frames), None, object if values.dtype == object else float)
                )
                arrays[-1][has_face] = values
            yield arrays

    return ExportTable(schema, iter_chunks(), pads_decimals=True)


def build_events_table(context: ReportContext) -> ExportTable:
    return ExportTable.from_rows(columns.build_events_schema(), list(map(vars, context.events)))


def build_people_table(context: ReportContext) -> ExportTable:
    rows = []
    for statistics in compute_statistics(replace(context, segments=())):
        person, tracks = statistics.person, context.reader.tracks[statistics.person.tracks]
        row = {"person": person.name, "hidden": person.hidden, "appearances": len(tracks)}
        row |= {
            "first_seen": min(tracks["start"].tolist()),
            "last_seen": max(tracks["end"].tolist()),
        }
        rows.append(row | _collect_figures(context, statistics))
    return ExportTable.from_rows(
        columns.build_people_schema(context.reader.state.labels, context.reader.signal_fields), rows
    )


def build_summary_table(context: ReportContext) -> ExportTable:
    reviewed_labels = _list_reviewed_labels(context) if context.reviews_by_person else None
    schema = columns.build_summary_schema(
        context.reader.state.labels, context.reader.signal_fields, reviewed_labels
    )
    return ExportTable.from_rows(schema, list_summary_rows(context))


def list_summary_rows(context: ReportContext) -> list[Row]:
    rows, reviewed_labels = [], _list_reviewed_labels(context)
    for statistics in compute_statistics(context):
        if statistics.person.hidden:
            continue
        row = {
            "person": statistics.person.name,
            "segment": statistics.segment,
            "start": round(statistics.spans[0][0], 3),
            "end": round(max(end for _, end in statistics.spans), 3),
            **_collect_figures(context, statistics),
            "analysed_time": round(statistics.analysed_time, 4),
        }
        if context.reviews_by_person:
            counts = _count_reviews(statistics, reviewed_labels)
            row |= counts if statistics.analysed_time else dict.fromkeys(counts)
        rows.append(row)
    return rows


TABLE_BUILDERS: dict[str, Callable[[ReportContext], ExportTable]] = {
    "frames": build_frames_table,
    "events": build_events_table,
    "people": build_people_table,
    "summary": build_summary_table,
}


def _list_face_columns(
    context: ReportContext, chunk: FaceChunk, names: list[str]
) -> list[np.ndarray]:
    reader, faces = context.reader, chunk.faces
    people = np.array([person.name for person in context.identities.people], object)
    boxes = clip_boxes(faces["xywh"], reader.size_wh)
    values = {
        **dict(zip(reader.state.labels, chunk.scores.T, strict=True)),
        **dict(zip(("x", "y", "width", "height"), boxes.T, strict=True)),
        "person": people[context.identities.person_of_track[faces["track"]]],
        "expression": np.array(reader.state.labels, object)[chunk.scores.argmax(1)],
        UNCLEAR: chunk.close_call | ~chunk.measurable,
        "measurable": chunk.measurable,
        "track": faces["track"],
        "face_confidence": faces["confidence"],
        "speaking": np.where(chunk.speech == NOT_SPOTTED, np.nan, chunk.speech),
    }
    for field in reader.exported_fields:
        categories = np.array(ColumnInfo.from_field(field).categories, object)
        values[field.name] = categories[faces[field.name]] if len(categories) else faces[field.name]
    return [values[name] for name in names]


def _collect_figures(context: ReportContext, statistics: SegmentStatistics) -> Row:
    labels = [*context.reader.state.labels, UNCLEAR]
    figures: Row = {name: getattr(statistics, name) for name in ("screen_time", "measurable_time")}
    shares = statistics.shares
    figures |= dict(zip(labels, shares, strict=True)) if shares else dict.fromkeys(labels)
    figures |= {n: getattr(statistics, n) for n in ("spotted_time", "events", "events_per_minute")}
    figures |= statistics.signal_means | {"blink_time": statistics.blink_time or None}
    figures |= {name: getattr(statistics, name) for name in ("blinks", "blinks_per_minute")}
    return {name: value and round(value, 4) for name, value in figures.items()}


def _list_reviewed_labels(context: ReportContext) -> list[str]:
    people = (person.name for person in context.identities.people if not person.hidden)
    reviews = (review for name in people for review in context.reviews_by_person.get(name, ()))
    return sorted({review.label for review in reviews if review.label and review.kind == "frame"})


def _count_reviews(statistics: SegmentStatistics, labels: list[str]) -> Row:
    """Counts, not shares: what reviewers chose to label is not a random sample of the time."""
    counts, row = statistics.review_counts, {}
    for kind in ("frame", "event"):
        row[f"labelled_{kind}s"] = sum(n for (k, label), n in counts.items() if k == kind and label)
        row[f"rejected_{kind}s"] = counts[kind, None]
    return row | {f"reviewed_{label}": counts["frame", label] for label in labels}
