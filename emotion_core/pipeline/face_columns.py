"""Running the face stages on a batch, for videos, photos and cameras alike."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from emotion_core.faces.attribute_quality import MIN_FACE_PROBABILITY
from emotion_core.pipeline.batch import FrameBatch, Observation
from emotion_core.pipeline.stage import FaceStage
from emotion_core.storage.schemas import ColumnInfo
from emotion_core.storage.tables import Records, build_records


def run_face_stages(stages: Iterable[FaceStage], batch: FrameBatch) -> dict[str, Records]:
    """Add each stage's columns to `batch.columns`, and return its rows by table name."""
    tables = {}
    for stage in stages:
        columns = stage.compute_columns(batch) if len(batch.faces) else None
        tables[stage.name] = build_records(stage.get_schema(), columns)
        batch.add_columns(tables[stage.name])
    return tables


def drop_non_faces(observation: Observation) -> Observation:
    """For single images. In a video, `ScreeningStage` decides per track instead."""
    return observation.select_faces(observation.columns["face_probability"] >= MIN_FACE_PROBABILITY)


def iter_json_values(
    fields: Sequence[pa.Field], faces: Mapping[str, np.ndarray] | Records
) -> Iterator[dict[str, Any]]:
    """Each face's values for `fields`, nested by group. What was not measured is None."""
    columns = [(field.name, ColumnInfo.from_field(field)) for field in fields]
    for row in zip(*(faces[name].tolist() for name, _ in columns), strict=True):
        values: dict[str, Any] = {}
        for (name, info), value in zip(columns, row, strict=True):
            if info.categories:
                value = info.categories[value] or None
            elif math.isnan(value):
                value = None
            elif info.decimals is not None:
                value = round(value, info.decimals or None)
            (values.setdefault(info.group, {}) if info.group else values)[name] = value
        yield values
