"""Converting an analysis from format 1, headerless binary records, to Parquet tables.

The record layouts and rules here are frozen at release 0.1.0, so that no figure changes.
"""

from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike

from emotion_core.errors import MienError
from emotion_core.storage import schemas
from emotion_core.storage.tables import Records, build_records, write_table

_CHUNK_BYTES = 2**22
_CATEGORIES = ("negative", "positive", "surprise")
_EMOTIONS = ("happiness", "disgust", "repression", "surprise", "fear", "sadness")
_FACE_TABLES = ["detections", "face_tracks", "expressions", "attributes"]
_LAYOUTS = {
    "frames": "index:i8 time:f8 shot:i4 faces:i4",
    "faces": "row:i4 track:i4 xywh:(4,)f4 landmarks:(5,2)f4 confidence:f4 scores:({labels},)f4",
    "looks": "track:i4 jpeg_offset:i8 jpeg_size:i4 quality:f4 look:(2640,)f2",
    "portraits": "byte:u1",
    "tracks": "start:f8 end:f8 seconds:f8 prominence:f8 group:i4",
    "events": "track:i4 onset:f8 apex:f8 offset:f8 region:u1 strength:f4 speaking:? head_turn:f4"
    " face_height:f4 category_scores:(3,)f4 emotion_scores:(6,)f4 category:i1 emotion:i1 score:f4"
    " flow:(28,28,3)u1",
    "spans": "track:i4 start:f8 end:f8 speaking:?",
}
_Columns = Mapping[str, ArrayLike]


def migrate_analysis(
    source: Path, target: Path, counts: Mapping[str, int], label_count: int
) -> tuple[dict[str, str], list[str]]:
    """Write the tables into `target`. Returns their file names, and the per-face tables."""

    def read_records(name: str, start: int, count: int) -> Records:
        path, dtype = source / f"{name}.bin", _parse_layout(name, label_count)
        if not path.is_file() or path.stat().st_size < (start + count) * dtype.itemsize:
            raise MienError(f"{path}: missing or damaged; analyse the video again")
        return np.fromfile(path, dtype, count, offset=start * dtype.itemsize)

    def iter_records(name: str) -> Iterator[Records]:
        total, step = counts.get(name, 0), _CHUNK_BYTES // _parse_layout(name, label_count).itemsize
        return (read_records(name, i, min(step, total - i)) for i in range(0, total, step))

    def read_thumbnails(looks: Records) -> _Columns:
        ranges = looks[["jpeg_offset", "jpeg_size"]].tolist()
        jpegs = [read_records("portraits", *byte_range).tobytes() for byte_range in ranges]
        return _to_columns(looks) | {"jpeg": np.array(jpegs, object)}

    class_schema = schemas.build_movement_class_schema(_CATEGORIES, _EMOTIONS)
    attribute_schema = pa.schema([schemas.HEAD_TURN, schemas.UNMEASURABLE_REASON])
    conversions: dict[str, tuple[str, pa.Schema, Callable[[Records], _Columns]]] = {
        "frames": ("frames", schemas.FRAMES, _to_columns),
        "detections": ("faces", schemas.DETECTIONS, _to_columns),
        "face_tracks": ("faces", schemas.FACE_TRACKS, _to_columns),
        "expressions": ("faces", schemas.build_expression_schema(label_count), _to_columns),
        "attributes": ("faces", attribute_schema, _derive_attributes),
        "thumbnails": ("looks", schemas.THUMBNAILS, read_thumbnails),
        "tracks": ("tracks", schemas.TRACKS, _to_columns),
        "movements": ("events", schemas.MOVEMENTS, _to_columns),
        "movement_classes": ("events", class_schema, _to_columns),
        "spotted_spans": ("spans", schemas.SPOTTED_SPANS, _to_columns),
    }
    files = {table: f"{table}-format1.parquet" for table in conversions}
    for table, (name, schema, convert) in conversions.items():
        chunks = (build_records(schema, convert(records)) for records in iter_records(name))
        write_table(target / files[table], schema, chunks)
    files["screening"] = "screening-format1.parquet"  # empty: no track is excluded
    write_table(target / files["screening"], schemas.SCREENING, [])
    return files, list(_FACE_TABLES)


def _parse_layout(name: str, label_count: int) -> np.dtype:
    fields = _LAYOUTS[name].format(labels=label_count).split()
    return np.dtype([tuple(field.split(":")) for field in fields]).newbyteorder("<")


def _to_columns(records: Records) -> dict[str, ArrayLike]:
    return {name: records[name] for name in records.dtype.names or ()}


def _derive_attributes(faces: Records) -> _Columns:
    """Format 1 derived the head turn and measurability from the detections on every read."""
    points = faces["landmarks"][..., 0] + 1j * faces["landmarks"][..., 1]
    eyes, mouth = points[:, :2].mean(1), points[:, 3:].mean(1)
    rotation = np.exp(-1j * np.angle(mouth - eyes) + 0.5j * np.pi)
    nose_offset = ((points[:, 2] - (eyes + mouth) / 2) * rotation).real
    eye_distance = ((points[:, 1] - points[:, 0]) * rotation).real
    head_turn = np.degrees(np.arctan2(2 * nose_offset, eye_distance)).astype(np.float32)
    conditions = {
        "small": faces["xywh"][:, 3] < 24,
        "turned": np.abs(head_turn) > 65,
        "occluded": faces["confidence"] < 0.78,
    }
    codes = [schemas.UNMEASURABLE_REASONS.index(reason) for reason in conditions]
    return {"head_turn": head_turn, "unmeasurable_reason": np.select([*conditions.values()], codes)}
