"""Fine-tuning on a few user labels, with distillation from the starting model."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, kl_div

from emotion_core.inference.model_store import ModelSource
from emotion_core.training.metrics import sample_balanced_order
from emotion_core.training.trainer import Schedule, TrainingProgress, fit_model

BATCH_SIZE = 32

_BALANCE_STRENGTH = 0.3
_LABEL_SMOOTHING = 0.05
_DISTILLATION_WEIGHT, _TEMPERATURE = 1.0, 2.0
_MASKED_LOGIT = -1e4

# Maps sample indices to the logits of a randomly augmented copy of those samples.
BatchForward = Callable[[NDArray[np.int64], np.random.Generator], Tensor]


class FineTuningTask:
    """Cross-entropy on the label, plus distillation of the non-target classes.

    Distillation preserves classes that have no labels. The last epoch is kept, so no data is
    spent on validation.
    """

    fingerprint = ""
    selection_metrics: tuple[str, ...] = ()

    def __init__(
        self, forward: BatchForward, truth: NDArray[np.int64], teacher_scores: NDArray
    ) -> None:
        self.forward, self.truth = forward, truth
        self.teacher_logits = torch.from_numpy(teacher_scores).clamp_min(1e-8).log()

    def sample_epoch_order(self, rng: np.random.Generator) -> NDArray[np.int64]:
        return sample_balanced_order(self.truth, _BALANCE_STRENGTH, rng)

    def compute_loss(
        self, model: nn.Module, batch: NDArray[np.int64], rng: np.random.Generator
    ) -> Tensor:
        logits = self.forward(batch, rng).float().cpu()
        truth, teacher_logits = torch.from_numpy(self.truth[batch]), self.teacher_logits[batch]
        is_true = truth[:, None] == torch.arange(teacher_logits.shape[1])
        student, teacher = (
            (part / _TEMPERATURE).masked_fill(is_true, _MASKED_LOGIT).log_softmax(1)
            for part in (logits[:, : teacher_logits.shape[1]], teacher_logits)
        )
        divergence = (
            kl_div(student, teacher, reduction="batchmean", log_target=True) * _TEMPERATURE**2
        )
        return (
            cross_entropy(logits, truth, label_smoothing=_LABEL_SMOOTHING)
            + _DISTILLATION_WEIGHT * divergence
        )

    def compute_validation_metrics(self, model: nn.Module) -> dict[str, float]:
        return {}


class TunableModel(ABC):
    """A classifier that can be fine-tuned, and extended with new labels."""

    source: ModelSource
    sample_budget: int  # samples to train on, summed over the epochs
    max_epochs: int
    learning_rate: float

    @property
    @abstractmethod
    def labels(self) -> tuple[str, ...]: ...

    @abstractmethod
    def predict_scores(self, images: NDArray[np.uint8]) -> NDArray[np.float32]: ...

    @abstractmethod
    def save(self, directory: Path) -> None: ...

    @abstractmethod
    def _prepare_training(
        self,
        images: NDArray[np.uint8],
        labels: tuple[str, ...],
        truth: NDArray[np.int64],
        on_progress: TrainingProgress | None,
    ) -> tuple[nn.Module, FineTuningTask]:
        """Extend the head to `labels`, and return the module to train with its task."""

    def fine_tune(
        self,
        images: NDArray[np.uint8],
        image_labels: Sequence[str],
        seed: int = 0,
        on_progress: TrainingProgress | None = None,
    ) -> None:
        """Train on `images` (face crops or flow maps). Unknown labels become new classes."""
        labels = (*self.labels, *sorted(set(image_labels) - set(self.labels)))
        truth = np.array([labels.index(label) for label in image_labels])
        module, task = self._prepare_training(images, labels, truth, on_progress)
        epochs = min(self.max_epochs, max(2, math.ceil(self.sample_budget / len(images))))
        schedule = Schedule(
            epochs, BATCH_SIZE, self.learning_rate, weight_decay=0.0, warmup=0.1, seed=seed
        )
        fit_model(module, task, schedule, on_progress=on_progress)


@torch.no_grad()
def initialize_class_rows(
    features: Tensor, truth: NDArray[np.int64], classes: range, best_logits: Tensor
) -> tuple[Tensor, Tensor]:
    """Initial head weights and biases for new `classes`, directed at their feature centroids.

    `best_logits` is each sample's highest existing logit. From a zero initialisation, a few
    hundred steps would not be enough.
    """
    weights, biases = torch.zeros(len(classes), features.shape[1]), torch.zeros(len(classes))
    for row, label in enumerate(classes):
        is_member = torch.from_numpy(truth == label)
        centre, other_centre = features[is_member].mean(0), features[~is_member].mean(0)
        weights[row] = (
            4 * (centre - other_centre) / (centre - other_centre).square().sum().clamp_min(1e-6)
        )
        biases[row] = best_logits[is_member].mean() - weights[row] @ centre
    return weights, biases
