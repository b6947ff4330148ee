"""Assigning rows to the train, validation and test splits.

In order of priority: a group stays in one split, a row keeps its previous split, no split is
empty, and each class follows the split ratios.
"""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np
from numpy.typing import NDArray

from emotion_core.errors import MienError

TRAIN, TEST, VALIDATION, LEFT_OUT = "train", "test", "validation", "left_out"
MAX_CLASSES = 200
_UNASSIGNED = -1
_SWAP_CANDIDATES = 100  # groups of each split that one round tries in pairs
_MAX_ROUNDS, _RESTART_COUNT = 200, 8
# Costs in train, test and validation.
_MISSING_CLASS_COSTS = np.array([6.0, 2.0, 2.0])
_EMPTY_SPLIT_COSTS = np.array([4e9, 2e9, 1e9])

Indices = NDArray[np.int64]


@dataclass(frozen=True)
class SplitRatios:
    test: float = 0.2
    validation: float = 0.0
    seed: int = 0

    def __post_init__(self) -> None:
        if not (self.test > 0 and self.validation >= 0 and self.test + self.validation < 1):
            raise MienError(
                "the test share must be above 0%, and with the validation share below 100%;"
                f" got {100 * self.test:g}% and {100 * self.validation:g}%"
            )

    @property
    def by_split(self) -> dict[str, float]:
        ratios = {TRAIN: 1 - self.test - self.validation, TEST: self.test}
        return ratios | ({VALIDATION: self.validation} if self.validation else {})

    @property
    def key(self) -> str:
        return f"{self.test:g} {self.validation:g} {self.seed}"


def assign_splits(
    classes: Sequence[str],
    groups: Sequence[Hashable],
    ratios: SplitRatios,
    previous_splits: Sequence[str | None] = (),
    tasks: Sequence[str] | None = None,
    shuffle: bool = True,
) -> list[str]:
    """Return each row's split.

    `previous_splits` is None for a new row. Each value of `tasks` gets rows in every split, if it
    has enough groups. Without `shuffle`, groups of equal size are assigned in order of appearance,
    so that appending single rows does not move earlier ones.
    """
    if not len(classes):
        return []
    if len(set(classes)) > MAX_CLASSES:
        raise MienError(
            f"{len(set(classes))} different labels exceed the limit of {MAX_CLASSES};"
            " is this the right column?"
        )
    names, targets = list(ratios.by_split), np.array(list(ratios.by_split.values()))
    group_indices = _encode_values(groups)
    class_counts = _count_by_group(group_indices, _encode_values(classes))
    task_counts = _count_by_group(group_indices, _encode_values(tasks or [""] * len(classes)))
    votes = np.zeros((len(class_counts), len(names)))
    for group, split in zip(group_indices, previous_splits, strict=False):
        if split in names:
            votes[group, names.index(split)] += 1
    splits = np.where(votes.any(1), votes.argmax(1), _UNASSIGNED)  # a merged group: the majority's
    new_groups = np.flatnonzero(splits == _UNASSIGNED)

    tiebreakers = _generate_tiebreakers(ratios.seed, groups)
    order = np.lexsort((tiebreakers[:, -1] * shuffle, -class_counts.sum(1)))
    _assign_greedily(class_counts, splits, targets, tiebreakers, order)
    has_empty_split = not _sum_by_split(task_counts, splits, len(names)).all()
    if len(class_counts) < len(classes) or has_empty_split:
        # The search can stop in a local minimum, so it also starts from random assignments.
        restart_count = _RESTART_COUNT if len(new_groups) < 5 * _SWAP_CANDIDATES else 0
        starts = np.tile(splits, (1 + restart_count, 1))
        rng = np.random.default_rng(ratios.seed)
        starts[1:, new_groups] = rng.choice(len(names), (restart_count, len(new_groups)), p=targets)
        movable = order[np.isin(order, new_groups)]
        costs = [_optimize_splits(class_counts, task_counts, s, movable, targets) for s in starts]
        splits = starts[np.argmin(costs)]
    return [names[split] for split in splits[group_indices]]


def summarize_balance(
    classes: Sequence[str], groups: Sequence[Hashable], splits: Sequence[str], ratios: SplitRatios
) -> dict[str, Any]:
    """Row counts by class and split, with a note for each class that a split lacks."""
    counts, names = Counter(zip(classes, splits, strict=True)), list(ratios.by_split)
    groups_by_class: dict[str, set[Hashable]] = defaultdict(set)
    for name, group in zip(classes, groups, strict=True):
        groups_by_class[name].add(group)
    table = {
        name: {split: counts[name, split] for split in names} for name in sorted(groups_by_class)
    }
    rare_classes = [name for name, row in table.items() if not all(row.values())]
    notes = []
    for name in rare_classes:
        group_count = len(groups_by_class[name])
        notes.append(
            f"Too rare to split: {name}, with {sum(table[name].values())} in"
            f" {'one group' if group_count == 1 else f'{group_count} groups'}"
            f" and none in {' or '.join(split for split in names if not table[name][split])}."
        )
    totals = {split: sum(row[split] for row in table.values()) for split in names}
    test_ratio = totals[TEST] / max(1, sum(totals.values()))
    if totals[TRAIN] and abs(test_ratio - ratios.test) > 0.05:
        notes.append(
            f"The test part is {test_ratio:.0%}, not {ratios.test:.0%}: groups stay whole, items"
            " keep their side, and rare classes need one each."
        )
    return {
        "classes": table,
        "totals": totals,
        "groups": len(set(groups)),
        "too_rare": rare_classes,
        "notes": notes,
    }


def format_count_notes(counts: Mapping[str, int]) -> list[str]:
    return [f"{description}: {count}." for description, count in counts.items() if count]


def _encode_values(values: Sequence[Hashable]) -> Indices:
    """Number the distinct values in order of appearance."""
    codes: dict[Hashable, int] = {}
    return np.array([codes.setdefault(value, len(codes)) for value in values], np.int64)


def _count_by_group(group_indices: Indices, value_indices: Indices) -> NDArray[np.float32]:
    counts = np.zeros((group_indices.max() + 1, value_indices.max() + 1), np.float32)
    np.add.at(counts, (group_indices, value_indices), 1)
    return counts


def _generate_tiebreakers(seed: int, groups: Sequence[Hashable]) -> NDArray[np.float64]:
    """(group count, 32) values in [0, 0.9], each row a hash of the seed and that group alone."""
    keys = (f"{seed} {group}".encode(errors="replace") for group in dict.fromkeys(groups))
    digests = b"".join(hashlib.sha256(key).digest() for key in keys)
    return np.frombuffer(digests, np.uint8).reshape(-1, 32) * (0.9 / 255)


def _sum_by_split(counts: NDArray, splits: Indices, split_count: int) -> NDArray[np.float64]:
    return np.array([counts[splits == split].sum(0) for split in range(split_count)], float)


def _assign_greedily(
    class_counts: NDArray, splits: Indices, targets: NDArray, tiebreakers: NDArray, order: Indices
) -> None:
    """Assign each new group, in `order`, to the split with the largest deficit of its classes."""
    totals = _sum_by_split(class_counts, splits, len(targets))
    missing_class_bonus = 1e6 * np.arange(len(targets), 0, -1)
    for group in order[splits[order] == _UNASSIGNED]:
        counts = class_counts[group]
        deficits = targets[:, None] * (totals.sum(0) + counts) - totals
        scores = deficits @ counts / counts.sum() + tiebreakers[group, : len(targets)]
        splits[group] = (scores + missing_class_bonus * (totals @ counts == 0)).argmax()
        totals[splits[group]] += counts


def _optimize_splits(
    class_counts: NDArray, task_counts: NDArray, splits: Indices, movable: Indices, targets: NDArray
) -> float:
    """Move and swap the `movable` groups in `splits`, in place. Returns the remaining cost."""
    counts = np.c_[class_counts, task_counts]
    expected = targets[:, None] * counts.sum(0)
    is_class = np.arange(counts.shape[1]) < class_counts.shape[1]
    zero_costs = np.where(is_class, _MISSING_CLASS_COSTS[:, None], _EMPTY_SPLIT_COSTS[:, None])

    def compute_cost(split: int, totals: NDArray) -> NDArray:
        deviations = (totals - expected[split]) ** 2 / (expected[split] + 1)
        return (deviations + zero_costs[split] * (totals == 0)).sum(-1)

    def list_candidates(split: int, round_index: int) -> tuple[Indices, NDArray]:
        """Groups that can leave `split`, and their counts after a zero row for moving none."""
        groups = np.roll(movable[splits[movable] == split], round_index * _SWAP_CANDIDATES)
        groups = groups[:_SWAP_CANDIDATES]
        return groups, np.vstack([np.zeros(counts.shape[1]), counts[groups]])

    totals = _sum_by_split(counts, splits, len(targets))
    for round_index in range(_MAX_ROUNDS):
        has_improved = False
        for a, b in combinations(range(len(targets)), 2):
            groups_a, counts_a = list_candidates(a, round_index)
            groups_b, counts_b = list_candidates(b, round_index)
            changes = counts_b[None] - counts_a[:, None]
            costs = compute_cost(a, totals[a] + changes) + compute_cost(b, totals[b] - changes)
            i, j = np.unravel_index(costs.argmin(), costs.shape)
            if costs[i, j] < costs[0, 0] - 0.01:
                if i:
                    splits[groups_a[i - 1]] = b
                if j:
                    splits[groups_b[j - 1]] = a
                totals[a] += changes[i, j]
                totals[b] -= changes[i, j]
                has_improved = True
        if not has_improved:
            break
    return float(sum(compute_cost(split, row) for split, row in enumerate(totals)))
