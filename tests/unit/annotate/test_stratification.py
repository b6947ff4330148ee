"""Assigning rows to splits."""

from collections import Counter

import numpy as np
import pytest

from annotate.stratification import SplitRatios, assign_splits


def draw_classes(rng, count):
    return rng.choice(list("abcde"), count, p=[0.5, 0.25, 0.15, 0.07, 0.03]).tolist()


@pytest.mark.parametrize("seed", range(8))
def test_single_rows_are_stratified_and_stable_when_rows_are_appended(seed):
    classes, ratios = draw_classes(np.random.default_rng(seed), 300), SplitRatios(0.2, 0.1, seed)
    splits = assign_splits(classes, range(300), ratios, shuffle=False)
    counts = Counter(zip(classes, splits, strict=True))
    for name, total in Counter(classes).items():
        for split, ratio in ratios.by_split.items():
            assert abs(counts[name, split] - ratio * total) < 1.5
    assert assign_splits(classes[:170], range(170), ratios, shuffle=False) == splits[:170]
    assert (
        assign_splits(classes, range(300), SplitRatios(0.2, 0.1, seed + 1), shuffle=False) != splits
    )


@pytest.mark.parametrize("seed", range(8))
def test_groups_stay_whole_and_approximate_the_ratios(seed):
    rng = np.random.default_rng(seed)
    classes, groups = draw_classes(rng, 600), rng.zipf(1.2, 600) % 40
    splits = assign_splits(classes, groups.tolist(), SplitRatios(seed=seed))
    assert len(set(zip(groups, splits, strict=True))) == len(set(groups))
    counts = Counter(zip(classes, splits, strict=True))
    for name, total in Counter(classes).items():
        assert abs(counts[name, "test"] - 0.2 * total) <= max(2, 0.02 * total)


def test_grouping_takes_precedence_over_previous_splits():
    previous = ["train", "train", "test", "test"]
    splits = assign_splits(list("aaaa"), list("xxxy"), SplitRatios(), previous)
    assert splits == ["train", "train", "train", "test"]


@pytest.mark.parametrize("seed", range(30))
def test_task_with_several_groups_is_in_train_and_test(seed):
    rng = np.random.default_rng(seed)
    frame_count = int(rng.choice([0, 5, 200]))
    tasks = ["event"] * 9 + ["frame"] * frame_count
    classes = [f"event {n}" for n in rng.integers(20, size=9)] + draw_classes(rng, frame_count)
    event_group_count = rng.integers(2, 10)
    groups = [n % event_group_count for n in range(9)] + rng.integers(20, size=frame_count).tolist()
    splits = assign_splits(classes, groups, SplitRatios(seed=seed), tasks=tasks)
    assert set(splits[:9]) == {"train", "test"}
