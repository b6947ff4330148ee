"""Splitting a workspace's labels."""

from collections import Counter
from itertools import combinations

import numpy as np
import pytest

from annotate.splits import SplitScheme, split_labels
from annotate.stratification import SplitRatios
from tests.support.labelled import make_label, store_labels


@pytest.mark.parametrize("seed", range(4))
def test_neighbours_share_a_split_and_splits_persist_as_labels_arrive(workspace, seed):
    rng = np.random.default_rng(seed)
    times = (rng.permutation(1000)[:240] / 5).tolist()
    names = rng.choice(list("abcde"), 240, p=[0.5, 0.25, 0.15, 0.07, 0.03]).tolist()
    labels = [
        make_label(time, name, end=time + (3 if index % 40 == 0 else 0))
        for index, (time, name) in enumerate(zip(times, names, strict=True))
    ]
    previous = {}
    for start in range(0, 240, 60):
        store_labels(workspace, labels[start : start + 60])
        result = split_labels(workspace, SplitScheme(ratios=SplitRatios(seed=seed)))
        pairs = zip(result.labels, result.splits, strict=True)
        splits = {label.answer: split for label, split in pairs if split != "left_out"}
        assert previous.items() <= splits.items()
        for a, b in combinations(sorted(splits, key=lambda answer: answer.start), 2):
            assert splits[a] == splits[b] or b.start - a.end > 1
        previous = splits
    assert len(previous) > 0.9 * 240
    assert 0.12 < Counter(previous.values())["test"] / len(previous) < 0.28


def test_only_a_named_person_is_one_group_across_videos(workspace):
    people = [("aa", "Ana"), ("bb", "ana"), ("aa", "Person 2"), ("bb", "Person 2")]
    labels = [make_label(t, source=s * 16, person=name) for t, (s, name) in enumerate(people)]
    store_labels(workspace, labels)
    assert split_labels(workspace, SplitScheme("person")).balance["groups"] == 3
    assert split_labels(workspace, SplitScheme("video")).balance["groups"] == 2


def test_rare_class_is_reported_and_non_classes_are_excluded(workspace):
    names = ["happy"] * 10 + ["fear", "unclear", "not a face"]
    store_labels(workspace, [make_label(20 * index, name) for index, name in enumerate(names)])
    balance = split_labels(workspace, SplitScheme()).balance
    assert balance["classes"] == {"fear": {"train": 1, "test": 0}, "happy": {"train": 8, "test": 2}}
    assert balance["too_rare"] == ["fear"]


def test_nine_events_among_many_frames_get_a_test_split(workspace):
    frames = [make_label(2 * n + 0.5, ["happy", "sad"][n % 2]) for n in range(100)]
    times = [3, 5, 7, 23, 25, 27, 43, 45, 47]
    events = [make_label(t, f"class {t}", task="event", end=t + 0.2) for t in times]
    store_labels(workspace, frames + events)
    result = split_labels(workspace, SplitScheme())
    pairs = zip(result.labels, result.splits, strict=True)
    assert Counter(s for label, s in pairs if label.item.task == "event") == {"train": 6, "test": 3}


def test_note_explains_a_task_whose_groups_were_all_saved_as_train(workspace):
    store_labels(workspace, [make_label(20 * n) for n in range(10)])
    result = split_labels(workspace, SplitScheme())
    pairs = zip(result.labels, result.splits, strict=True)
    times = [label.item.time for label, split in pairs if split == "train"]
    store_labels(workspace, [make_label(t, "fear", task="event", end=t + 0.2) for t in times])
    assert (
        "No event is in the test part"
        in split_labels(workspace, SplitScheme()).balance["notes"][-1]
    )
