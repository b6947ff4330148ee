"""Converting a label to a row of labels.csv, train.csv or test.csv, and back."""

import hashlib
import math
import re
from collections.abc import Sequence
from typing import Any, NamedTuple, get_args

from annotate.stratification import LEFT_OUT, TEST, TRAIN, VALIDATION
from emotion_core.errors import MienError
from emotion_core.results.labels import (
    DEFAULT_LABELS,
    NO_CLASS,
    TASKS,
    Answer,
    AnswerOrigin,
    Item,
    Label,
    validate_text,
)
from emotion_core.storage.sheets import Row, TablePath, escape_formula, read_table

# fmt: off
COLUMNS = (
    "file", "label", "task", "video", "person", "time", "start", "apex", "end", "action_units",
    "annotator", "labelled_at", "how", "suggestion", "suggestion_shown", "custom_label", "split",
    "group", "shot", "shot_start", "x", "y", "width", "height", "landmarks", "source", "source_id",
    "checksum",
)
# fmt: on
SPLIT_NAMES = (TRAIN, TEST, VALIDATION, LEFT_OUT)
_OPTIONAL_COLUMNS = ("file", "split", "group", "custom_label", "checksum")
_NUMERIC_COLUMNS = (
    "time",
    "start",
    "apex",
    "end",
    "shot",
    "shot_start",
    "x",
    "y",
    "width",
    "height",
)
_BOOLEANS = {"yes": True, "true": True, "1": True, "no": False, "false": False, "0": False}
_MAX_TABLE_MB = 200
_MAX_ABSOLUTE_VALUE = 1e6


class LabelRow(NamedTuple):
    location: str
    label: Label
    image_name: str
    split: str
    is_custom: bool  # the exporting workspace knew this label, so it is no typing error
    # Whether the user changed the row after the export; None without a checksum.
    is_answer_edited: bool | None
    is_person_edited: bool | None

    @property
    def key(self) -> tuple[str, str, bool]:
        """Identifies the current answer that this row sets."""
        answer = self.label.answer
        return answer.item, answer.annotator.casefold(), answer.settles


def format_row(label: Label, split: str, group: str) -> list[object]:
    item, answer = label
    cells: dict[str, Any] = item._asdict() | answer._asdict()
    cells |= {
        "file": label.image_name,
        "video": item.name,
        "action_units": answer.units,
        "labelled_at": answer.at,
        "suggestion_shown": "yes" if answer.suggestion_shown else "no",
        "custom_label": "no" if answer.label in (*DEFAULT_LABELS[item.task], *NO_CLASS) else "yes",
        "split": split,
        "group": group,
        "source": "photo" if item.is_photo else "video",
        "source_id": item.source,
        "checksum": "_".join(_compute_checksums(label)),
    }
    values = (cells[column] for column in COLUMNS)
    return [escape_formula(value) if isinstance(value, str) else value for value in values]


def read_label_rows(path: TablePath) -> list[LabelRow]:
    required = {column: () for column in COLUMNS if column not in _OPTIONAL_COLUMNS}
    label_rows = []
    for row in read_table(path, required, dict.fromkeys(_OPTIONAL_COLUMNS, ()), _MAX_TABLE_MB):
        try:
            label_rows.append(_parse_row(row))
        except MienError as error:
            raise MienError(f"{row.location}: {error}") from error
    return label_rows


def _compute_checksums(label: Label) -> list[str]:
    """One for the answer's editable cells, and one for the person."""
    item, answer = label
    times = " ".join(f"{time:.3f}" for time in answer.span)
    answer_text = f"{answer.annotator}\n{answer.label}\n{times}\n{answer.units}"
    texts = answer_text, " ".join(item.person.split())
    return [hashlib.sha256(text.encode()).hexdigest()[:8] for text in texts]


def _parse_row(row: Row) -> LabelRow:
    time, start, apex, end, shot, shot_start, *xywh = _parse_numbers(row)
    item = _parse_item(row, time, xywh)._replace(shot=round(shot), shot_start=shot_start)
    if not row["label"]:
        raise MienError("the label is empty")
    if item.task == "frame" and max(abs(start - time), abs(apex - time)) > 0.001:
        raise MienError(
            f"a frame's time, start and apex must be equal, got {time}, {start}, {apex}"
        )
    answer = Answer(
        item.id,
        row["annotator"],
        row["label"],
        start,
        apex,
        end,
        at=row["labelled_at"],
        units=row["action_units"],
        suggestion=row["suggestion"],
        suggestion_shown=_BOOLEANS[_parse_choice(row, "suggestion_shown", list(_BOOLEANS))],
        how=_parse_choice(row, "how", get_args(AnswerOrigin)),
    )
    label = Label(item, answer.validate_for(item))
    edited_flags: list[bool | None] = [None, None]
    if len(exported := row["checksum"].lower().split("_")) == 2:
        edited_flags = [
            old != new for old, new in zip(exported, _compute_checksums(label), strict=True)
        ]
    return LabelRow(
        row.location,
        label,
        row["file"].lower() or label.image_name,
        row["split"] and _parse_choice(row, "split", SPLIT_NAMES),
        _BOOLEANS.get(row["custom_label"].lower(), False),
        *edited_flags,
    )


def _parse_item(row: Row, time: float, xywh: Sequence[float]) -> Item:
    source = row["source_id"].lower()
    if not re.fullmatch(r"[0-9a-f]{32}", source):
        raise MienError(f"source_id is '{source[:40]}', not the 32 characters that were exported")
    landmarks = [_parse_number(text, "landmarks") for text in row["landmarks"].split()]
    if len(landmarks) != 10:
        raise MienError(f"landmarks must hold 10 numbers, got {len(landmarks)}")
    if min(xywh[2:]) < 1:
        raise MienError(f"width and height must be at least 1, got {xywh[2]} and {xywh[3]}")
    task = _parse_choice(row, "task", TASKS)
    is_photo = _parse_choice(row, "source", ("video", "photo")) == "photo"
    item = Item.from_face(task, source, time, xywh, landmarks, row["video"], is_photo)
    if row["file"] and item.id not in row["file"].lower():
        raise MienError("time, x or y were changed or rounded, so this face cannot be found again")
    return item._replace(person=validate_text(row["person"], "person"))


def _parse_choice(row: Row, column: str, choices: Sequence[str]) -> Any:
    if (value := row[column].lower()) not in choices:
        raise MienError(f"{column} is '{row[column][:40]}', not one of {', '.join(choices)}")
    return value


def _parse_numbers(row: Row) -> list[float]:
    """A number's last separator is its decimal separator, which must be the same across a row."""
    separators = {s for column in _NUMERIC_COLUMNS for s in re.findall(r"([.,])\d*$", row[column])}
    if len(separators) > 1:
        raise MienError("its numbers mix decimal points and commas; use one, with no thousands")
    return [_parse_number(row[column], column, *separators) for column in _NUMERIC_COLUMNS]


def _parse_number(text: str, column: str, decimal_separator: str = ".") -> float:
    thousands_pattern = rf"(?!\{decimal_separator})[.,\s](?=\d{{3}}\b)"
    try:
        value = float(re.sub(thousands_pattern, "", text).replace(decimal_separator, "."))
    except ValueError:
        value = math.nan
    if not abs(value) < _MAX_ABSOLUTE_VALUE:
        raise MienError(f"{column} is '{text[:40]}', not a plain number such as 1234.5")
    return value
