"""Items to label, and annotators' answers. Backups store both records by field position."""

import hashlib
import re
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Literal, NamedTuple, get_args

import numpy as np

from emotion_core.errors import MienError
from emotion_core.expression.config import EXPRESSIONS
from emotion_core.expression.palette import UNCLEAR, UNMEASURED
from emotion_core.faces.detections import Detections
from emotion_core.media.video import MAX_HOURS
from emotion_core.micro.labels import EMOTIONS

Task = Literal["frame", "event"]
AnswerOrigin = Literal["queue", "sample", "grid", "added", "settled"]
TASKS: tuple[Task, ...] = get_args(Task)

NOT_A_FACE, REJECTED, CLEARED = "not a face", "rejected", ""
NO_CLASS = (UNCLEAR, NOT_A_FACE, REJECTED)  # labels that are excluded from training
DEFAULT_LABELS: dict[Task, tuple[str, ...]] = {"frame": EXPRESSIONS, "event": (*EMOTIONS, "others")}
MAX_LABELS = 20  # one keyboard shortcut each
SAME_TIME_S = 5e-4
_MAX_TEXT_LENGTH = 80
_UNPRINTABLE_PATTERN = re.compile(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")


class Item(NamedTuple):
    """A face in a video frame or a photo, independent of any analysis."""

    id: str
    task: Task
    source: str  # the digest of the video or photo
    time: float
    x: float
    y: float
    width: float
    height: float
    landmarks: str  # five (x, y) points, separated by spaces
    is_photo: bool
    # Metadata from the latest analysis, updated after renames and merges.
    name: str
    person: str = ""
    shot: int = 1
    shot_start: float = 0.0

    @classmethod
    def from_face(
        cls,
        task: Task,
        source: str,
        time: float,
        xywh: Sequence[float],
        landmarks: Sequence[float],
        name: str,
        is_photo: bool = False,
    ) -> "Item":
        """Rounds to an export's precision, so that an import yields an identical item."""
        time = round(time, 6)
        x, y, width, height = (round(value, 1) + 0.0 for value in xywh)  # + 0.0 normalises -0.0
        item_id = hashlib.sha256(f"{task} {source} {time:.4f} {x} {y}".encode()).hexdigest()[:16]
        points = " ".join(f"{value:.2f}" for value in landmarks)
        return cls(item_id, task, source, time, x, y, width, height, points, is_photo, name)

    @property
    def centre(self) -> tuple[float, float]:
        return self.x + self.width / 2, self.y + self.height / 2

    @property
    def face(self) -> Detections:
        xywh = np.array([[self.x, self.y, self.width, self.height]], np.float32)
        landmarks = np.array(self.landmarks.split(), np.float32).reshape(1, 5, 2)
        return Detections(xywh, landmarks, np.ones(1, np.float32))

    def contains_point(self, x: float, y: float) -> bool:
        return self.x < x < self.x + self.width and self.y < y < self.y + self.height


class Answer(NamedTuple):
    """One annotator's label for an item."""

    item: str
    annotator: str
    label: str  # a class, one of NO_CLASS, or CLEARED to retract the previous answer
    start: float  # an event's onset, or the frame's time
    apex: float
    end: float  # an event's offset, or the last frame of a run
    at: str  # ISO 8601 timestamp, in UTC
    units: str = ""  # action units, as typed
    suggestion: str = ""  # the model's label
    suggestion_shown: bool = False
    how: AnswerOrigin = "queue"

    @property
    def settles(self) -> bool:
        return self.how == "settled"

    @property
    def span(self) -> tuple[float, float, float]:
        return self.start, self.apex, self.end

    def validate_for(self, item: Item) -> "Answer":
        """Return the answer in its stored form, or raise a MienError."""
        start, apex, end = (round(time, 6) for time in self.span)
        if item.task == "frame":
            start = apex = item.time
            end = start if abs(end - start) < SAME_TIME_S else end
        if not 0 <= start <= apex <= end <= MAX_HOURS * 3600:
            raise MienError(
                f"start, apex and end must be times in that order, got {start}, {apex} and {end}"
            )
        return self._replace(
            annotator=validate_annotator(self.annotator),
            label=validate_text(self.label, "label").lower(),
            start=start,
            apex=apex,
            end=end,
            at=_normalize_timestamp(self.at),
            units=validate_text(self.units, "action_units"),
            suggestion=validate_text(self.suggestion, "suggestion").lower(),
        )


class Label(NamedTuple):
    item: Item
    answer: Answer

    @property
    def image_name(self) -> str:
        """The key of its image in the database, and its path in an export."""
        return get_image_name(self.item, *self.answer.span)


def get_image_name(item: Item, *times: float) -> str:
    """A frame has one crop. An event has a flow map for each (onset, apex, offset) in `times`."""
    if item.task == "frame":
        return f"crops/{item.id}.png"
    return f"flow/{item.id}_{'_'.join(str(round(time * 1000)) for time in times)}.png"


def validate_annotator(name: str) -> str:
    if not (name := validate_text(name, "annotator")):
        raise MienError("the annotator's name must not be empty")
    return name


def validate_labels(labels: Sequence[str]) -> list[str]:
    """Return `labels` in lower case, without blanks and duplicates."""
    normalized = (validate_text(label, "label").lower() for label in labels)
    names = list(dict.fromkeys(filter(None, normalized)))
    if reserved := [name for name in names if name in (*NO_CLASS, UNMEASURED)]:
        raise MienError(f"the label '{reserved[0]}' is reserved; choose another")
    if not 2 <= len(names) <= MAX_LABELS:
        raise MienError(f"a label set needs 2 to {MAX_LABELS} labels, got {len(names)}")
    return names


def validate_text(text: str, field_name: str) -> str:
    """Return `text` with its whitespace collapsed."""
    text = " ".join(text.split())
    if len(text) > _MAX_TEXT_LENGTH or _UNPRINTABLE_PATTERN.search(text):
        raise MienError(
            f"{field_name} must be plain text of at most {_MAX_TEXT_LENGTH} characters,"
            f" got {text[:40]!r}"
        )
    return text


def _normalize_timestamp(text: str) -> str:
    try:
        timestamp = datetime.fromisoformat(text.upper())
        timestamp = timestamp.astimezone(UTC) if timestamp.tzinfo else timestamp
    except (ValueError, OverflowError) as error:
        raise MienError(f"'{text[:40]}' is not a date such as 2026-03-31T14:05:00Z") from error
    return timestamp.replace(tzinfo=None).isoformat(timespec="milliseconds") + "Z"
