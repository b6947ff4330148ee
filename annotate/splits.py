"""Splitting a workspace's labels, so that no test item has a near-duplicate in training."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from annotate.item_metadata import sync_workspace_metadata
from annotate.people import is_user_name
from annotate.store import open_label_store
from annotate.stratification import (
    LEFT_OUT,
    TEST,
    TRAIN,
    SplitRatios,
    assign_splits,
    format_count_notes,
    summarize_balance,
)
from emotion_core.results.consensus import Case, group_into_cases
from emotion_core.results.labels import NO_CLASS, TASKS, Item, Label
from emotion_core.storage.workspace import Workspace

Grouping = Literal["time", "person", "video"]
MAX_GROUP_DURATION_S = 10.0  # a longer shot is divided into groups of this duration
MIN_GAP_S = 1.0  # between items of one shot in different splits


@dataclass(frozen=True)
class SplitScheme:
    """The database stores the items' splits separately for each `key`."""

    group_by: Grouping = "time"
    ratios: SplitRatios = field(default_factory=SplitRatios)

    @property
    def key(self) -> str:
        return f"{self.group_by} {self.ratios.key}"


@dataclass(frozen=True)
class SplitResult:
    cases: list[Case]
    labels: list[Label]  # the final labels that name a class, parallel to `splits` and `groups`
    splits: list[str]
    groups: list[str]
    balance: dict[str, Any]


def split_labels(workspace: Workspace, scheme: SplitScheme, persist: bool = True) -> SplitResult:
    """With `persist`, later calls with this `scheme` keep each item in its split."""
    sync_workspace_metadata(workspace)
    with open_label_store(workspace) as store:
        cases, saved_splits = group_into_cases(store.list_labels()), store.get_splits(scheme.key)
    labels, previous_splits, disputed_count = [], [], 0
    for case in cases:
        if not (final := case.final):
            disputed_count += 1
        elif final.answer.label not in NO_CLASS:
            labels.append(final)
            saved = (saved_splits.get(item.id) for item, _ in (final, *case.labels))
            previous_splits.append(next(filter(None, saved), None))
    classes = [get_class_name(label) for label in labels]
    groups = [_get_group_name(item, scheme.group_by) for item, _ in labels]
    tasks = [item.task for item, _ in labels]
    splits = assign_splits(classes, groups, scheme.ratios, previous_splits, tasks)
    if scheme.group_by == "time":
        splits = _exclude_neighbours(labels, splits, previous_splits)

    balance = summarize_balance(classes, groups, splits, scheme.ratios)
    moved_count = sum(
        split != LEFT_OUT and previous not in (None, split)
        for previous, split in zip(previous_splits, splits, strict=True)
    )
    balance["notes"] += format_count_notes(
        {
            f"Left out, as within {MIN_GAP_S:g} s of another side": splits.count(LEFT_OUT),
            "Left out until the annotators' disagreement is settled": disputed_count,
            "Left out as unclear, rejected or not a face": len(cases)
            - disputed_count
            - len(labels),
            "Moved to another side, to keep a group whole": moved_count,
        }
    )
    balance["notes"] += _describe_untested_tasks(tasks, groups, splits)
    new_splits = {
        item.id: split
        for (item, _), split in zip(labels, splits, strict=True)
        if split not in (LEFT_OUT, saved_splits.get(item.id))
    }
    if persist and new_splits:
        with open_label_store(workspace, write=True) as store:
            store.save_splits(scheme.key, new_splits)
    return SplitResult(cases, labels, splits, groups, balance)


def get_class_name(label: Label) -> str:
    return label.answer.label + (" (event)" if label.item.task == "event" else "")


def _get_group_name(item: Item, group_by: Grouping) -> str:
    source = f"{'photo' if item.is_photo else 'video'} {item.source[:12]}"
    if group_by == "video" or item.is_photo:
        return source
    if group_by == "person":  # a name that the user typed is the same person in every video
        person = item.person.casefold()
        return person if is_user_name(person) else f"{source} {person}"
    index = (item.time - item.shot_start) // MAX_GROUP_DURATION_S
    return f"{source} from {item.shot_start + index * MAX_GROUP_DURATION_S:.2f} s"


def _describe_untested_tasks(
    tasks: Sequence[str], groups: Sequence[str], splits: Sequence[str]
) -> list[str]:
    tested_tasks = {task for task, split in zip(tasks, splits, strict=True) if split == TEST}
    task_groups = set(zip(tasks, groups, strict=True))
    return [
        f"No {task} is in the test part, because its groups keep their earlier sides."
        " Another seed makes a new split."
        for task in TASKS
        if task not in tested_tasks and sum(name == task for name, _ in task_groups) > 1
    ]


def _exclude_neighbours(
    labels: Sequence[Label], splits: Sequence[str], previous_splits: Sequence[str | None]
) -> list[str]:
    """Set LEFT_OUT for each label within MIN_GAP_S of a label in another split."""

    def get_priority(row: int) -> tuple[bool, bool, bool]:
        """Saved splits come first, runs after frames and events, and train last."""
        item, answer = labels[row]
        is_run = item.task == "frame" and answer.end > answer.start
        return previous_splits[row] != splits[row], is_run, splits[row] == TRAIN

    result = list(splits)
    rows_by_second: dict[tuple[str, int], list[int]] = defaultdict(list)
    for row in sorted(range(len(labels)), key=get_priority):
        item, answer = labels[row]
        if any(
            splits[other] != splits[row] and _are_neighbours(labels[other], labels[row])
            for second in range(int(answer.start - MIN_GAP_S), int(answer.end + MIN_GAP_S) + 1)
            for other in rows_by_second.get((item.source, second), ())
        ):
            result[row] = LEFT_OUT
            continue
        for second in range(int(answer.start), int(answer.end) + 1):
            rows_by_second[item.source, second].append(row)
    return result


def _are_neighbours(a: Label, b: Label) -> bool:
    first, second = sorted((a, b), key=lambda label: label.answer.start)
    is_same_shot = second.item.shot_start <= first.answer.end
    return is_same_shot and second.answer.start - first.answer.end <= MIN_GAP_S
