"""Inter-annotator agreement: Cohen's kappa for each pair, and Krippendorff's alpha for all."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import combinations
from typing import Any

from annotate.store import open_label_store
from emotion_core.results.consensus import group_into_cases
from emotion_core.results.labels import TASKS, Label
from emotion_core.storage.workspace import Workspace

Votes = Mapping[str, str]  # labels by annotator

_SINGLE_CLASS_NOTE = (
    "Every answer is the same label, so chance agreement is 100%,"
    " and kappa and alpha are undefined."
)


def measure_agreement(workspace: Workspace) -> dict[str, Any]:
    """For each task, the agreement on all shared items and on the blind random sample."""
    with open_label_store(workspace) as store:
        labels_by_task = {task: store.list_labels(task=task) for task in TASKS}
    return {task: _measure_task(labels) for task, labels in labels_by_task.items()}


def compute_kappa(pairs: Sequence[tuple[str, str]]) -> float | None:
    """Cohen's kappa, or None if `pairs` holds a single label."""
    from sklearn.metrics import cohen_kappa_score

    if len({label for pair in pairs for label in pair}) < 2:
        return None
    return float(cohen_kappa_score(*zip(*pairs, strict=True)))


def compute_alpha(units: Sequence[Votes]) -> float | None:
    """Nominal alpha over the units with two or more votes, or None if they hold a single label."""
    import krippendorff

    shared_units = [list(votes.values()) for votes in units if len(votes) > 1]
    classes = sorted({label for labels in shared_units for label in labels})
    if len(classes) < 2:
        return None
    value_counts = [[labels.count(name) for name in classes] for labels in shared_units]
    return float(krippendorff.alpha(value_counts=value_counts, level_of_measurement="nominal"))


def _measure_task(labels: list[Label]) -> dict[str, Any]:
    cases = group_into_cases(labels)
    blind_labels = [label for label in labels if label.answer.how == "sample"]
    return {
        "all": _measure_labels([label for label in labels if not label.answer.settles]),
        "random_sample": _measure_labels(blind_labels),
        "labelled_by_one": sum(len(case.votes) < 2 for case in cases),
        "disputed": sum(case.is_disputed for case in cases),
        "settled": sum(bool(case.settlement) for case in cases),
    }


def _measure_labels(labels: list[Label]) -> dict[str, Any]:
    labels_by_annotator: dict[str, list[Label]] = defaultdict(list)
    for label in labels:
        labels_by_annotator[label.answer.annotator].append(label)
    pairs = []
    for first, second in combinations(sorted(labels_by_annotator), 2):
        # Matched without the other annotators' labels, which must not affect this pair's kappa.
        pair_units = _list_shared_units(labels_by_annotator[first] + labels_by_annotator[second])
        if label_pairs := [(votes[first], votes[second]) for votes in pair_units]:
            agreed_count = sum(a == b for a, b in label_pairs)
            pairs.append(
                {
                    "annotators": [first, second],
                    "items": len(label_pairs),
                    "agreed": _round_score(agreed_count / len(label_pairs)),
                    "kappa": _round_score(compute_kappa(label_pairs)),
                }
            )
    units = _list_shared_units(labels) if pairs else []
    alpha = compute_alpha(units)
    return {
        "items": len(units),
        "alpha": _round_score(alpha),
        "note": _SINGLE_CLASS_NOTE if units and alpha is None else None,
        "pairs": pairs,
    }


def _list_shared_units(labels: list[Label]) -> list[Votes]:
    units = (case.votes for case in group_into_cases(labels))
    return [votes for votes in units if len(votes) > 1]


def _round_score(value: float | None) -> float | None:
    return None if value is None else round(value, 4)
