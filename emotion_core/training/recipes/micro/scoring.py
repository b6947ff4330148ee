"""Pooled scores, as defined by the Micro-Expression Grand Challenge."""

from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from emotion_core.micro.labels import CATEGORIES, EMOTIONS, UNKNOWN
from emotion_core.micro.scores import MicroScores
from emotion_core.storage.files import write_json
from emotion_core.training.datasets.flow_set import FlowSet
from emotion_core.training.metrics import Confusion, compute_bootstrap_interval
from emotion_core.training.recipes.micro.result_cache import FORMAT_VERSION
from emotion_core.training.report import write_csv, write_report

SCORE_FILES = ("scores.json", "predictions.csv")
Target = Literal["category", "emotion"]
LABELS: dict[Target, tuple[str, ...]] = {"category": CATEGORIES, "emotion": EMOTIONS}


def get_predicted_classes(scores: MicroScores, target: Target) -> NDArray[np.int64]:
    return scores.category_index if target == "category" else scores.emotion_index


def compute_confusion(
    truth: NDArray[np.int64], predicted: NDArray[np.int64], target: Target
) -> Confusion:
    """Count only the samples that have a label for `target`."""
    is_labelled = truth != UNKNOWN
    return Confusion.from_predictions(
        truth[is_labelled], predicted[is_labelled], len(LABELS[target])
    )


def summarize_confusion(confusion: Confusion) -> dict[str, float]:
    return {
        "samples": int(confusion.counts.sum()),
        "uf1": round(confusion.mean_f1, 4),
        "uar": round(confusion.mean_recall, 4),
        "accuracy": round(confusion.accuracy, 4),
    }


def compute_pooled_scores(samples: FlowSet, scores: MicroScores) -> dict[str, Any]:
    """Score each target that `samples` has labels for."""
    pooled: dict[str, Any] = {}
    for target, labels in LABELS.items():
        truth, predicted = getattr(samples, target), get_predicted_classes(scores, target)
        subjects = list(
            _compute_group_confusions(samples.subjects, truth, predicted, target).values()
        )
        if not subjects:
            continue
        confusion = compute_confusion(truth, predicted, target)
        datasets = _compute_group_confusions(samples.datasets, truth, predicted, target)
        pooled[target] = {
            **summarize_confusion(confusion),
            "subjects": len(subjects),
            "uf1_interval": [
                round(bound, 4)
                for bound in compute_bootstrap_interval(subjects, lambda resample: resample.mean_f1)
            ],
            "datasets": {name: summarize_confusion(part) for name, part in datasets.items()},
            "confusion": dict(zip(labels, confusion.counts.tolist(), strict=True)),
        }
    if "emotion" in pooled:
        unconstrained = compute_confusion(
            samples.emotion, scores.emotion_logits.argmax(1), "emotion"
        )
        pooled["emotion"]["uf1_if_free_to_contradict_category"] = round(unconstrained.mean_f1, 4)
    return pooled


def write_scores(
    directory: Path, samples: FlowSet, scores: MicroScores, pooled: dict[str, Any]
) -> None:
    """Write `SCORE_FILES`, and a report directory per target."""
    write_json(directory / "scores.json", {"format_version": FORMAT_VERSION, **pooled})
    emotions = ["" if index == UNKNOWN else EMOTIONS[index] for index in samples.emotion]
    columns: dict[str, Any] = {
        "file": samples.names,
        "dataset": samples.datasets,
        "subject": samples.subjects,
        "true_category": [CATEGORIES[index] for index in samples.category],
        "true_emotion": emotions,
        "category": scores.category,
        "emotion": scores.emotion,
        **dict(zip(CATEGORIES, scores.category_scores.T.round(4), strict=True)),
    }
    write_csv(directory / "predictions.csv", list(columns), zip(*columns.values(), strict=True))
    for target, labels in LABELS.items():
        if target in pooled:
            counts = np.array(list(pooled[target]["confusion"].values()))
            write_report(directory / target, pooled[target], Confusion(counts), labels)


def _compute_group_confusions(
    groups: NDArray[np.str_], truth: NDArray[np.int64], predicted: NDArray[np.int64], target: Target
) -> dict[str, Confusion]:
    return {
        str(name): compute_confusion(truth[groups == name], predicted[groups == name], target)
        for name in np.unique(groups[truth != UNKNOWN])
    }
