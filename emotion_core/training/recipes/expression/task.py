"""Sampling, loss and validation for the expression network."""

import hashlib
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from emotion_core.expression.augmentation import (
    VIDEO_DISTORTIONS,
    DistortionProbabilities,
    augment_crops,
)
from emotion_core.inference.device import enable_autocast
from emotion_core.training.datasets.face_set import FaceSet
from emotion_core.training.metrics import Confusion, sample_balanced_order


@dataclass(frozen=True)
class TaskSettings:
    """Sampling, augmentation and loss settings."""

    balance: float = 0.3  # 0 keeps the class frequencies, 1 equalises them
    distortions: DistortionProbabilities = VIDEO_DISTORTIONS
    mixup_probability: float = 0.5
    label_smoothing: float = 0.0
    # compensates in the loss for the imbalance that `balance` leaves
    use_class_weights: bool = False


class ExpressionTask:
    selection_metrics: tuple[str, ...] = ("rank",)

    def __init__(
        self, train: FaceSet, validation: FaceSet, name: str, task_settings: TaskSettings
    ) -> None:
        self.train, self.validation, self.task_settings = train, validation, task_settings
        self.class_weights = (
            self._compute_class_weights() if task_settings.use_class_weights else None
        )
        digest = hashlib.sha256(train.hashes.tobytes() + train.targets.tobytes())
        self.fingerprint = f"{name}:{digest.hexdigest()}"

    def sample_epoch_order(self, rng: np.random.Generator) -> NDArray[np.int64]:
        return sample_balanced_order(self.train.targets.argmax(1), self.task_settings.balance, rng)

    def compute_loss(
        self, model: nn.Module, batch: NDArray[np.int64], rng: np.random.Generator
    ) -> Tensor:
        device = next(model.parameters()).device
        distorted = augment_crops(self.train.crops[batch], rng, self.task_settings.distortions)
        crops = torch.from_numpy(distorted).to(device).float()
        targets = torch.from_numpy(self.train.targets[batch]).to(device)
        if rng.random() < self.task_settings.mixup_probability:
            mixup_weight = rng.beta(0.4, 0.4)
            crops, targets = (x.lerp(x.roll(1, 0), mixup_weight) for x in (crops, targets))
        with enable_autocast(device):
            logits = model(crops).float()
        weights = None if self.class_weights is None else self.class_weights.to(device)
        smoothing = self.task_settings.label_smoothing
        return cross_entropy(logits, targets, weights, label_smoothing=smoothing)

    def compute_validation_metrics(self, model: nn.Module) -> dict[str, float]:
        logits = predict_logits(model, self.validation.crops)
        truth = self.validation.truth
        confusion = Confusion.from_predictions(truth, logits.argmax(1).numpy(), logits.shape[1])
        return {
            "loss": cross_entropy(logits, torch.from_numpy(self.validation.targets)).item(),
            "accuracy": confusion.accuracy,
            "mean_recall": confusion.mean_recall,
            "rank": compute_rank_score(confusion),
        }

    def _compute_class_weights(self) -> Tensor:
        """Based on a resampled epoch; raw counts would compensate for rare classes twice."""
        frequencies = self.train.targets[self.sample_epoch_order(np.random.default_rng(0))].mean(0)
        return torch.from_numpy(1 / (len(frequencies) * np.maximum(frequencies, 1e-3)))


def compute_rank_score(confusion: Confusion) -> float:
    """Weighted toward accuracy, because mean recall depends on few rare-class images."""
    return 0.85 * confusion.accuracy + 0.15 * confusion.mean_recall


@torch.no_grad()
def predict_logits(model: nn.Module, crops: NDArray[np.uint8]) -> Tensor:
    device = next(model.parameters()).device
    return torch.cat(
        [model(batch.to(device)).cpu() for batch in torch.from_numpy(crops).split(128)]
    )
