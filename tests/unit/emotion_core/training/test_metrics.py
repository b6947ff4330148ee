import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import f1_score, recall_score

from emotion_core.training.metrics import (
    Confusion,
    compute_bootstrap_interval,
    sample_balanced_order,
)


def test_worked_example():
    confusion = Confusion.from_predictions(
        np.array([0, 0, 0, 0, 1, 1]), np.array([0, 0, 0, 1, 1, 2]), 3
    )
    assert confusion.accuracy == pytest.approx(4 / 6)
    assert confusion.mean_recall == pytest.approx((3 / 4 + 1 / 2) / 2)
    assert confusion.mean_f1 == pytest.approx((6 / 7 + 2 / 4) / 2)


@settings(derandomize=True, max_examples=20, deadline=None)
@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 3)), min_size=1, max_size=30))
def test_macro_averages_match_scikit_learn(pairs):
    truth, predicted = np.array(pairs).T
    confusion = Confusion.from_predictions(truth, predicted, 4)
    options = {"labels": np.unique(truth), "average": "macro"}
    assert confusion.mean_f1 == pytest.approx(f1_score(truth, predicted, **options))
    assert confusion.mean_recall == pytest.approx(recall_score(truth, predicted, **options))


def test_bootstrap_resamples_groups_not_samples():
    correct, wrong = Confusion(np.array([[1, 0], [0, 1]])), Confusion(np.array([[0, 1], [1, 0]]))

    def compute_interval(groups):
        return compute_bootstrap_interval(groups, lambda pooled: pooled.accuracy)

    # The quantiles of a binomial with 100 draws at one half.
    assert compute_interval([correct, wrong] * 50) == pytest.approx((0.40, 0.60), abs=0.015)
    assert compute_interval([Confusion(correct.counts * 50), Confusion(wrong.counts * 50)]) == (
        0,
        1,
    )


@settings(derandomize=True, max_examples=30, deadline=None)
@given(st.lists(st.integers(0, 4), min_size=1, max_size=60))
def test_balance_strength_extremes(labels):
    classes, rng = np.array(labels), np.random.default_rng(0)
    assert sorted(sample_balanced_order(classes, 0, rng)) == list(range(len(classes)))
    present, counts = np.unique(classes[sample_balanced_order(classes, 1, rng)], return_counts=True)
    assert set(present) == set(labels)
    assert counts.min() == counts.max()
