"""Training tasks for HTNet's three phases."""

from collections.abc import Callable
from typing import cast

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy

from emotion_core.inference.device import enable_autocast
from emotion_core.micro.crop import CROPS
from emotion_core.micro.labels import UNKNOWN
from emotion_core.micro.network import HTNet
from emotion_core.micro.views import score_inputs
from emotion_core.training.datasets.flow_set import FlowSet
from emotion_core.training.metrics import sample_balanced_order
from emotion_core.training.recipes.micro.augmentation import augment_maps
from emotion_core.training.recipes.micro.batch import Batch, concatenate_batches
from emotion_core.training.recipes.micro.scoring import (
    Target,
    compute_confusion,
    get_predicted_classes,
)
from emotion_core.training.recipes.micro.synthetic import generate_synthetic_batch

_SYNTHETIC_FRACTION = 0.25  # added to each real batch, against forgetting the pretraining
_BALANCE_STRENGTH = {"category": 0.5, "emotion": 1.0}
_EMOTION_WEIGHT, _UNITS_WEIGHT = 0.5, 3.0

# Called after each epoch. It returns nothing, so it cannot influence the training.
EpochObserver = Callable[[Target, HTNet], None]


class SyntheticTask:
    """Pretraining on maps that are generated for every step."""

    selection_metrics: tuple[str, ...] = ()

    def __init__(self, fingerprint: str, epoch_size: int) -> None:
        self.fingerprint, self.epoch_size = fingerprint, epoch_size

    def sample_epoch_order(self, rng: np.random.Generator) -> NDArray[np.int64]:
        return np.arange(self.epoch_size)

    def compute_loss(
        self, model: nn.Module, batch: NDArray[np.int64], rng: np.random.Generator
    ) -> Tensor:
        network = cast(HTNet, model)
        return _compute_category_loss(
            network, generate_synthetic_batch(len(batch), CROPS[network.config.crop])
        )

    def compute_validation_metrics(self, model: nn.Module) -> dict[str, float]:
        return {}


class FlowTask:
    """Training on real maps. Without `validation`, the last epoch is kept."""

    def __init__(
        self,
        target: Target,
        train: FlowSet,
        validation: FlowSet | None,
        crop: str,
        observer: EpochObserver | None = None,
    ) -> None:
        self.target, self.validation, self.crop, self.observer = target, validation, crop, observer
        self.fingerprint = f"{target}:{train.fingerprint}"
        self.selection_metrics: tuple[str, ...] = ("uf1", "uar") if validation else ()
        self.classes = getattr(train, target)
        self.views = train.stack_view_inputs(crop)
        # Emotion labels are withheld until the transfer phase.
        emotion = train.emotion if target == "emotion" else np.full(len(train), UNKNOWN)
        self.targets = [
            torch.from_numpy(target) for target in (train.category, emotion, train.units)
        ]

    def sample_epoch_order(self, rng: np.random.Generator) -> NDArray[np.int64]:
        return sample_balanced_order(self.classes, _BALANCE_STRENGTH[self.target], rng)

    def compute_loss(
        self, model: nn.Module, batch: NDArray[np.int64], rng: np.random.Generator
    ) -> Tensor:
        rows, view = map(torch.from_numpy, (batch, rng.integers(len(self.views), size=len(batch))))
        real = Batch(
            augment_maps(self.views[view, rows]), *(target[rows] for target in self.targets)
        )
        synthetic = generate_synthetic_batch(
            1 + int(len(batch) * _SYNTHETIC_FRACTION), CROPS[self.crop]
        )
        compute_loss = (
            _compute_category_loss if self.target == "category" else _compute_emotion_loss
        )
        return compute_loss(cast(HTNet, model), concatenate_batches([real, synthetic]))

    def compute_validation_metrics(self, model: nn.Module) -> dict[str, float]:
        network = cast(HTNet, model)
        if self.observer:
            self.observer(self.target, network)
        if not self.validation:
            return {}
        predicted = get_predicted_classes(
            score_inputs(network, self.validation.get_inputs(self.crop)), self.target
        )
        confusion = compute_confusion(getattr(self.validation, self.target), predicted, self.target)
        return {"uf1": confusion.mean_f1, "uar": confusion.mean_recall}


def _compute_category_loss(network: HTNet, batch: Batch) -> Tensor:
    device = next(network.parameters()).device
    batch = batch.to(device)
    with enable_autocast(device):
        logits = network.category_top(network.extract_features(batch.maps))
    has_units = batch.units[:, 0] != UNKNOWN
    return (
        _compute_cross_entropy(logits.category, batch.category)
        + _EMOTION_WEIGHT * _compute_cross_entropy(logits.emotion, batch.emotion)
        + _UNITS_WEIGHT
        * binary_cross_entropy_with_logits(logits.units[has_units], batch.units[has_units])
    )


def _compute_emotion_loss(network: HTNet, batch: Batch) -> Tensor:
    device = next(network.parameters()).device
    batch = batch.to(device)
    with enable_autocast(device):
        logits = network.emotion_top(network.extract_features(batch.maps))
    return _compute_cross_entropy(logits.emotion, batch.emotion)


def _compute_cross_entropy(logits: Tensor, truth: Tensor) -> Tensor:
    """The mean over the labelled samples, or 0 if there are none."""
    total = cross_entropy(logits, truth, ignore_index=UNKNOWN, label_smoothing=0.1, reduction="sum")
    return total / (truth != UNKNOWN).sum().clamp_min(1)
