"""Cohen's kappa and Krippendorff's alpha."""

import numpy as np
import pytest

from annotate.agreement import compute_alpha, compute_kappa, measure_agreement
from annotate.splits import SplitScheme, split_labels
from tests.support.labelled import make_label, store_labels


def test_kappa_matches_a_worked_example():
    pairs = [("y", "y")] * 20 + [("y", "n")] * 5 + [("n", "y")] * 10 + [("n", "n")] * 15
    assert compute_kappa(pairs) == pytest.approx((0.7 - 0.5) / (1 - 0.5))


def test_alpha_matches_krippendorffs_example_with_missing_values():
    coders = ["12332141 2   ", "12332241 25 3", " 3332342 251 ", "12332441 251 "]
    columns = zip(*coders, strict=True)
    units = [{str(i): value for i, value in enumerate(unit) if value != " "} for unit in columns]
    assert compute_alpha(units) == pytest.approx(0.743, abs=5e-4)


def test_single_class_has_full_agreement_and_no_coefficient(workspace):
    origins = {0: "queue", 1: "sample"}
    store_labels(workspace, [make_label(t, by=by, how=origins[t]) for t in origins for by in "AB"])
    scores = measure_agreement(workspace)["frame"]
    expected_pair = {"annotators": ["A", "B"], "items": 2, "agreed": 1, "kappa": None}
    assert scores["all"]["alpha"] is None and "undefined" in scores["all"]["note"]
    assert scores["all"]["pairs"] == [expected_pair]
    assert scores["random_sample"]["items"] == 1


def test_settlement_does_not_change_agreement(workspace):
    labels = {"A": "sad", "B": "fear"}
    store_labels(workspace, [make_label(t, labels[by], by) for t in (1, 2) for by in labels])
    before = measure_agreement(workspace)["frame"]
    store_labels(workspace, [make_label(1, "fear", "A", how="settled")])
    after = measure_agreement(workspace)["frame"]
    assert (before["disputed"], after["disputed"], after["settled"]) == (2, 1, 1)
    assert after["all"] == before["all"]


def test_run_counts_once(workspace):
    frames = [make_label(t, name, "B") for t, name in [(1, "sad"), (2, "happy"), (3, "happy")]]
    store_labels(workspace, [make_label(1, "happy", "A", end=4), *frames])
    [pair] = measure_agreement(workspace)["frame"]["all"]["pairs"]
    assert (pair["items"], pair["agreed"]) == (1, 1)


@pytest.mark.parametrize("seed", range(4))
def test_third_annotators_run_changes_neither_kappa_nor_split_of_two_others(workspace, seed):
    def measure_workspace():
        scores = measure_agreement(workspace)["frame"]
        result = split_labels(workspace, SplitScheme())
        splits = dict(zip(result.labels, result.splits, strict=True))
        return scores["random_sample"], scores["all"]["pairs"][0], splits

    rng = np.random.default_rng(seed)
    names = rng.choice(["happy", "sad"], (20, 2), p=[0.7, 0.3]).tolist()
    for index, by in enumerate("AB"):
        store_labels(
            workspace, [make_label(2 * t, names[t][index], by, how="sample") for t in range(20)]
        )
    blind, pair, splits = measure_workspace()
    start = int(rng.integers(30))
    store_labels(workspace, [make_label(start, "fear", "C", end=start + 8, at="2026-04-01")])
    new_blind, new_pair, new_splits = measure_workspace()
    assert blind["items"] == 20 and (new_blind, new_pair) == (blind, pair)
    assert splits.items() <= new_splits.items()
