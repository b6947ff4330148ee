"""Classification metrics and class-balanced sampling."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class Confusion:
    """Counts by true class (rows) and predicted class. Macro averages skip empty classes."""

    counts: NDArray[np.int64]

    @classmethod
    def from_predictions(
        cls, truth: NDArray[np.integer], predicted: NDArray[np.integer], class_count: int
    ) -> "Confusion":
        from sklearn.metrics import confusion_matrix

        if not len(truth):
            return cls(np.zeros((class_count, class_count), np.int64))
        return cls(confusion_matrix(truth, predicted, labels=range(class_count)))

    @property
    def support(self) -> NDArray[np.int64]:
        return self.counts.sum(1)

    @property
    def accuracy(self) -> float:
        return float(self.counts.trace() / self.counts.sum())

    @property
    def recalls(self) -> NDArray[np.float64]:
        return self.counts.diagonal() / np.maximum(self.support, 1)

    @property
    def mean_recall(self) -> float:
        """Unweighted average recall (UAR)."""
        return float(self.recalls[self.support > 0].mean())

    @property
    def mean_f1(self) -> float:
        """Unweighted F1 (UF1)."""
        f1 = 2 * self.counts.diagonal() / np.maximum(self.support + self.counts.sum(0), 1)
        return float(f1[self.support > 0].mean())


def compute_bootstrap_interval(
    groups: Sequence[Confusion], metric: Callable[[Confusion], float], resample_count: int = 2000
) -> tuple[float, float]:
    """95% cluster-bootstrap interval of a pooled `metric`; whole groups are resampled."""
    counts = np.stack([group.counts for group in groups])
    selections = np.random.default_rng(0).integers(len(groups), size=(resample_count, len(groups)))
    low, high = np.percentile(
        [metric(Confusion(counts[selection].sum(0))) for selection in selections], [2.5, 97.5]
    )
    return float(low), float(high)


def compute_calibration_error(scores: NDArray[np.floating], truth: NDArray[np.integer]) -> float:
    """Expected calibration error of the top score, over 15 bins of equal width."""
    confidence, is_correct = scores.max(1), scores.argmax(1) == truth
    bins = np.minimum(confidence * 15, 14).astype(int)
    return float(np.abs(np.bincount(bins, confidence - is_correct)).sum() / len(truth))


def sample_balanced_order(
    classes: NDArray[np.integer], strength: float, rng: np.random.Generator
) -> NDArray[np.int64]:
    """Shuffled indices for one epoch. `strength` 0 keeps class frequencies, 1 equalises them.

    The epoch keeps its length, and no sample repeats before its class is exhausted.
    """
    present, counts = np.unique(classes, return_counts=True)
    weights = counts ** (1 - strength)
    quotas = np.maximum(1, np.rint(weights / weights.sum() * len(classes))).astype(int)
    selections = [
        np.resize(rng.permutation(np.flatnonzero(classes == label)), quota)
        for label, quota in zip(present, quotas, strict=True)
    ]
    return rng.permutation(np.concatenate(selections))
