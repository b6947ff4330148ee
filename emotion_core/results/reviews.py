"""Annotators' final labels for a video, in the form that `Analysis` joins to the model's output."""

from dataclasses import dataclass

from emotion_core.results.consensus import Case, group_into_cases
from emotion_core.results.label_database import LabelReader, get_database_path, open_transaction
from emotion_core.results.labels import NOT_A_FACE, REJECTED, Label, Task
from emotion_core.storage.cache import PathCache
from emotion_core.storage.workspace import Workspace


@dataclass(frozen=True)
class Review:
    """Times are in seconds, and positions in pixels."""

    kind: Task
    start: float  # the reviewer's onset, or the frame's time
    end: float  # equal to `start` for a single frame
    x: float  # the face's centre at `item_time`
    y: float
    label: str | None  # None: rejected, or not a face
    apex: float
    action_units: str  # as typed
    is_added: bool  # an event that a reviewer added, and the model did not propose
    item_time: float  # the frame's time, or the event's onset before the reviewer moved it
    face_height: float


_review_cache = PathCache[list[Review]](16)


def load_reviews(workspace: Workspace, digest: str) -> list[Review]:
    """One review per frame, run or event of the video `digest`, ordered by `start`.

    A tied disagreement yields none. Creates no file. The list is cached: do not modify it.
    """
    if not (path := get_database_path(workspace)).exists():
        return []
    with open_transaction(path) as connection:
        reader = LabelReader(connection)
        return _review_cache.get(
            workspace.root, reader.get_revision(), lambda: _read_reviews(reader, digest), digest
        )


def _read_reviews(reader: LabelReader, digest: str) -> list[Review]:
    cases = group_into_cases(reader.list_labels(digest))
    reviews = [_build_review(case, final) for case in cases if (final := case.final)]
    return sorted(reviews, key=lambda review: review.start)


def _build_review(case: Case, final: Label) -> Review:
    added_ids = {item.id for item, answer in case.labels if answer.how == "added"}
    # If one annotator added an event that another got from the model, it is the model's event.
    proposed_items = (item for item, _ in (final, *case.labels) if item.id not in added_ids)
    item, answer = next(proposed_items, final.item), final.answer
    x, y = item.centre
    return Review(
        kind=item.task,
        start=answer.start,
        end=answer.end,
        x=x,
        y=y,
        label=None if answer.label in (NOT_A_FACE, REJECTED) else answer.label,
        apex=answer.apex,
        action_units=answer.units,
        is_added=item.id in added_ids,
        item_time=item.time,
        face_height=item.height,
    )
