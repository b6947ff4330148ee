"""The schemas of the exported tables, which every CSV, DataFrame and reference page follows."""

from collections.abc import Sequence

import pyarrow as pa

from emotion_core.expression.palette import UNCLEAR
from emotion_core.storage import schemas
from emotion_core.storage.schemas import ColumnInfo, define_column

_TEXT, _INTEGER, _FLOAT = pa.string(), pa.int64(), pa.float64()
_PERSON = define_column("person", _TEXT, "The name: `Person 1` and so on by default, or `Others`")


def _define_flag(name: str, description: str) -> pa.Field:
    return define_column(name, _INTEGER, description, unit="1 or 0")


def _define_seconds(name: str, description: str, decimals: int = 4) -> pa.Field:
    return define_column(name, _FLOAT, description, unit="seconds", decimals=decimals)


def _define_fraction(name: str, description: str, decimals: int = 4) -> pa.Field:
    return define_column(name, _FLOAT, description, unit="0 to 1", decimals=decimals)


def to_export_field(field: pa.Field) -> pa.Field:
    """A stored column as it is exported: categories as text, and whole numbers as integers."""
    info = ColumnInfo.from_field(field)
    if info.categories:
        return field.with_type(_TEXT)
    is_float = pa.types.is_floating(field.type) and info.decimals != 0
    return field.with_type(_FLOAT if is_float else _INTEGER)


def build_frames_schema(labels: Sequence[str], exported: Sequence[pa.Field]) -> pa.Schema:
    """`exported` are the per-face values that the stages declared."""
    box = {"x": "left edge", "y": "top edge", "width": "width", "height": "height"}
    fields = [
        schemas.FRAMES.field("index").with_name("frame"),
        schemas.FRAMES.field("time"),
        to_export_field(schemas.FRAMES.field("shot")),
        _PERSON,
        *(define_column(k, _INTEGER, f"The box's {v}", unit="pixels") for k, v in box.items()),
        define_column("expression", _TEXT, "The label with the top score. Check `unclear` first."),
        *(_define_fraction(label, "A smoothed score. The labels' sum to 1.") for label in labels),
        _define_flag(UNCLEAR, "The top score leads by less than 0.15, or `measurable` is 0"),
        _define_flag("measurable", "The face is large, frontal and visible enough to judge"),
        to_export_field(schemas.TRACK),
        _define_fraction("face_confidence", "The detector's score, from 0.6", decimals=3),
        to_export_field(schemas.HEAD_TURN),
        _define_flag("speaking", "From the mouth's movement. Empty where that was not measured."),
    ]
    names = {field.name for field in fields}
    return pa.schema(fields + [to_export_field(f) for f in exported if f.name not in names])


def build_events_schema() -> pa.Schema:
    stored = {
        field.name: to_export_field(field)
        for field in (*schemas.MOVEMENTS, *schemas.build_movement_class_schema([""], [""]))
    }
    names = ["onset", "apex", "offset", "region", "strength", "category", "emotion", "score"]
    names += ["speaking", "head_turn", "face_height", "track"]
    times = ("onset", "apex", "offset")
    return pa.schema(
        [
            _PERSON,
            *(stored[name] for name in names),
            define_column("review", _TEXT, "The reviewers' label, or `rejected`"),
            *(_define_seconds(f"reviewed_{time}", f"The reviewer's {time}") for time in times),
            define_column("reviewed_action_units", _TEXT, "As the reviewer typed them"),
            define_column(
                "source",
                _TEXT,
                "`model`, or `reviewer` for an event that the model did not find. That has the"
                " reviewer's times, and none of the model's values.",
            ),
        ]
    )


def build_summary_schema(
    labels: Sequence[str], signals: Sequence[pa.Field], reviewed_labels: Sequence[str] | None
) -> pa.Schema:
    """`reviewed_labels` is None while the video has no reviews."""
    fields = [
        _PERSON,
        define_column("segment", _TEXT, "The segment's name, or `all`"),
        _define_seconds("start", "The segment's first start", decimals=3),
        _define_seconds("end", "Its last end", decimals=3),
        *_list_figure_fields(labels),
        _define_seconds("analysed_time", "The part of the segment that the analysis covers"),
        *_list_signal_fields(signals),
    ]
    if reviewed_labels is not None:
        counts = {
            f"{verdict}_{kind}s": f"{kind.capitalize()}s that reviewers {verdict}"
            for kind in ("frame", "event")
            for verdict in ("labelled", "rejected")
        }
        counts |= {f"reviewed_{label}": "Frames with this label" for label in reviewed_labels}
        fields += [define_column(name, _INTEGER, text) for name, text in counts.items()]
    return pa.schema(fields)


def build_people_schema(labels: Sequence[str], signals: Sequence[pa.Field]) -> pa.Schema:
    return pa.schema(
        [
            _PERSON,
            _define_flag("hidden", "Left out of summary.csv, the timeline and the overlay"),
            define_column("appearances", _INTEGER, "The number of tracks"),
            _define_seconds("first_seen", "The first appearance's start", decimals=3),
            _define_seconds("last_seen", "The last one's end", decimals=3),
            *_list_figure_fields(labels),
            *_list_signal_fields(signals),
        ]
    )


def _list_figure_fields(labels: Sequence[str]) -> list[pa.Field]:
    share = "A share of `measurable_time`. The labels' and `unclear` sum to 1."
    return [
        _define_seconds("screen_time", "Time on screen"),
        _define_seconds("measurable_time", "The part of it with a measurable face"),
        *(_define_fraction(label, share) for label in (*labels, UNCLEAR)),
        _define_seconds(
            "spotted_time",
            "Time in which brief movements could be looked for. For Others, summed over faces.",
        ),
        define_column("events", _INTEGER, "The model's candidates. Empty with no `spotted_time`."),
        define_column("events_per_minute", _FLOAT, "`events` over `spotted_time`", decimals=4),
    ]


def _list_signal_fields(signals: Sequence[pa.Field]) -> list[pa.Field]:
    mean = "The mean over `measurable_time`"
    return [
        *(
            define_column(
                field.name, _FLOAT, mean, unit=ColumnInfo.from_field(field).unit, decimals=4
            )
            for field in signals
        ),
        _define_seconds("blink_time", "Time in which blinks could be seen"),
        define_column("blinks", _INTEGER, "Empty with no `blink_time`"),
        define_column(
            "blinks_per_minute", _FLOAT, "`blinks` over a `blink_time` of 2 s or more", decimals=4
        ),
    ]
