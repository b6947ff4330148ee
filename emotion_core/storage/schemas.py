"""The Arrow schemas of an analysis's tables.

A field's metadata describes it fully, so a reader needs nothing but the Parquet file.
"""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import lru_cache

import pyarrow as pa

UNMEASURABLE_REASONS = ("", "small", "turned", "occluded", "dark", "still")
ACTION_UNIT_GROUP = "action_units"
_METADATA_KEY = b"mien"


@dataclass(frozen=True)
class ColumnInfo:
    description: str = ""
    unit: str = ""
    decimals: int | None = None  # of a float, in every export
    categories: Sequence[str] = ()  # the values are indices into these
    is_exported: bool = False  # a per-face value for frames.csv, DataFrames and image lines
    is_signal: bool = False  # continuous: the summary has its mean, and the timeline can plot it
    group: str = ""  # image lines nest the columns of a group under this key

    @classmethod
    def from_field(cls, field: pa.Field) -> "ColumnInfo":
        return _parse_column_info((field.metadata or {}).get(_METADATA_KEY, b"{}"))


@lru_cache(maxsize=256)
def _parse_column_info(text: bytes) -> ColumnInfo:
    return ColumnInfo(**json.loads(text))


def define_column(name: str, data_type: pa.DataType, description: str, **info: object) -> pa.Field:
    """`info` takes the other fields of `ColumnInfo`. NaN in a float column means not measured."""
    metadata = asdict(ColumnInfo(description, **info))  # type: ignore[arg-type]
    return pa.field(name, data_type, metadata={_METADATA_KEY: json.dumps(metadata)})


def define_tensor(value_type: pa.DataType, *shape: int) -> pa.DataType:
    for length in reversed(shape):
        value_type = pa.list_(value_type, length)
    return value_type


def list_exported_fields(schemas: Sequence[pa.Schema]) -> list[pa.Field]:
    fields = (field for schema in schemas for field in schema)
    return [field for field in fields if ColumnInfo.from_field(field).is_exported]


def describe_signals(fields: Sequence[pa.Field]) -> list[dict[str, str]]:
    """The `name`, `title` and `unit` of each signal among `fields`, for a page to label it with."""
    infos = {field.name: ColumnInfo.from_field(field) for field in fields}
    return [
        {"name": name, "title": info.description, "unit": info.unit}
        for name, info in infos.items()
        if info.is_signal
    ]


TRACK = define_column("track", pa.int32(), "One unbroken appearance of a face within a shot")
HEAD_TURN = define_column(
    "head_turn",
    pa.float32(),
    "Yaw, positive toward the picture's right",
    unit="degrees",
    decimals=0,
    is_exported=True,
)
UNMEASURABLE_REASON = define_column(
    "unmeasurable_reason",
    pa.int8(),
    "Why the face is not measurable: `small`, `turned`, `occluded`, `dark` or `still`",
    categories=UNMEASURABLE_REASONS,
    is_exported=True,
)

FRAMES = pa.schema(
    [
        define_column("index", pa.int64(), "Decoded frames, counted from 0"),
        define_column("time", pa.float64(), "From the first frame", unit="seconds", decimals=4),
        define_column("shot", pa.int32(), "Shots, counted from 0"),
    ]
)
DETECTIONS = pa.schema(
    [
        define_column("row", pa.int32(), "The row in the frames table"),
        define_column("xywh", define_tensor(pa.float32(), 4), "The box", unit="pixels"),
        define_column(
            "landmarks",
            define_tensor(pa.float32(), 5, 2),
            "Eyes, nose and mouth corners, the picture's left first",
            unit="pixels",
        ),
        define_column("confidence", pa.float32(), "The detector's score, from 0.6 to 1"),
    ]
)
FACE_TRACKS = pa.schema([TRACK])
THUMBNAILS = pa.schema(
    [
        TRACK,
        define_column("quality", pa.float32(), "Higher for a larger and more frontal face"),
        define_column("jpeg", pa.binary(), "The track's best portrait"),
    ]
)
TRACKS = pa.schema(
    [
        define_column("start", pa.float64(), "The first frame's time", unit="seconds"),
        define_column("end", pa.float64(), "The last frame's end", unit="seconds"),
        define_column("seconds", pa.float64(), "Time on screen", unit="seconds"),
        define_column("prominence", pa.float64(), "The same, discounted in crowds", unit="seconds"),
        define_column("group", pa.int32(), "The automatic person number, or -1 for Others"),
    ]
)
SCREENING = pa.schema(
    [
        TRACK,
        define_column("is_face", pa.bool_(), "False for a hand, say. Readers skip such a track."),
        define_column("is_still", pa.bool_(), "The face is a photograph on screen"),
    ]
)
MOVEMENTS = pa.schema(
    [
        TRACK,
        *(
            define_column(name, pa.float64(), description, unit="seconds", decimals=4)
            for name, description in (
                ("onset", "When the movement starts"),
                ("apex", "When it peaks"),
                ("offset", "When it ends"),
            )
        ),
        define_column(
            "region",
            pa.uint8(),
            "Where the face moved: `brow`, `nose`, `mouth` or `chin`",
            categories=("brow", "nose", "mouth", "chin"),
        ),
        define_column(
            "strength", pa.float32(), "Its size over the face's own noise level", decimals=3
        ),
        define_column("speaking", pa.bool_(), "Whether the mouth moves as in speech"),
        define_column("head_turn", pa.float32(), "Yaw at the apex", unit="degrees", decimals=0),
        define_column("face_height", pa.float32(), "At the apex", unit="pixels", decimals=0),
        define_column("flow", define_tensor(pa.uint8(), 28, 28, 3), "HTNet's input"),
    ]
)
SPOTTED_SPANS = pa.schema(
    [
        TRACK,
        define_column("start", pa.float64(), "Inclusive", unit="seconds"),
        define_column("end", pa.float64(), "Exclusive", unit="seconds"),
        MOVEMENTS.field("speaking"),
    ]
)


def build_expression_schema(label_count: int) -> pa.Schema:
    scores = define_tensor(pa.float32(), label_count)
    return pa.schema([define_column("scores", scores, "One per label, before smoothing")])


def build_movement_class_schema(categories: Sequence[str], emotions: Sequence[str]) -> pa.Schema:
    """One row for each row of the movements table."""
    scores = define_tensor(pa.float32(), len(emotions))
    return pa.schema(
        [
            define_column("category", pa.int8(), "HTNet's class", categories=categories),
            define_column("emotion", pa.int8(), "Its finer class", categories=emotions),
            define_column("score", pa.float32(), "The category's probability", decimals=3),
            define_column("emotion_scores", scores, "One probability per emotion"),
        ]
    )
