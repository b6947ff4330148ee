"""Grouping answers into cases."""

import pytest

from emotion_core.results.consensus import group_into_cases
from tests.support.labelled import make_label


@pytest.mark.parametrize(
    ("second_event", "expected_count"),
    [
        ({"time": 1.1, "end": 1.5, "by": "B"}, 1),
        ({"time": 1.35, "end": 1.7, "by": "B"}, 2),  # too little overlap
        ({"time": 1.1, "end": 1.5, "by": "B", "x": 400}, 2),  # another face
        ({"time": 1.1, "end": 1.5, "by": "A"}, 2),  # the same annotator
    ],
)
def test_events_match_by_overlap(second_event, expected_count):
    first = make_label(1.0, by="A", task="event", end=1.4)
    assert (
        len(group_into_cases([first, make_label(task="event", **second_event)])) == expected_count
    )


def test_run_absorbs_one_other_annotators_frames():
    frames = [make_label(t, name, "B") for t, name in [(1, "sad"), (2, "happy"), (3, "happy")]]
    [case] = group_into_cases([make_label(1, "happy", "A", end=4), *frames])
    assert case.votes == {"A": "happy", "B": "happy"}


@pytest.mark.parametrize("run_start", [0.5, 1])
def test_run_keeps_frames_of_two_other_annotators_separate(run_start):
    frames = [make_label(time, "sad", by) for time in (1, 2, 3) for by in "AB"]
    cases = group_into_cases([*frames, make_label(run_start, "happy", "C", end=4)])
    assert [case.item.time for case in cases if case.final.answer.label == "sad"] == [1, 2, 3]


def test_three_similar_runs_are_one_case():
    runs = [make_label(1 + index / 5, by=by, end=4) for index, by in enumerate("ABC")]
    assert [len(case.votes) for case in group_into_cases(runs)] == [3]
