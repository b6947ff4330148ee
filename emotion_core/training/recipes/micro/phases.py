"""The three training phases: synthetic pretraining, three classes, and transfer to six."""

import copy
import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from sklearn.linear_model import LogisticRegression
from torch import Tensor

from emotion_core.errors import MienError
from emotion_core.inference.device import resolve_device
from emotion_core.micro.crop import CROPS
from emotion_core.micro.linear import LogisticRegressionHead, extract_linear_features
from emotion_core.micro.network import HTNet
from emotion_core.training.datasets.flow_set import FlowSet
from emotion_core.training.recipes.micro.settings import Recipe, TransferSettings
from emotion_core.training.recipes.micro.synthetic import generate_synthetic_batch
from emotion_core.training.recipes.micro.task import EpochObserver, FlowTask, SyntheticTask
from emotion_core.training.tracking import prefix_metrics
from emotion_core.training.trainer import History, Schedule, TrainingProgress, fit_model

_EARLY_STOPPING_EPOCHS = 10
_VALIDATION_FRACTION = 0.2
_PRETRAIN_BATCH_SIZE, _PRETRAIN_EPOCH_STEPS = 128, 200
_LINEAR_SYNTHETIC_COUNT = 440  # about the size of the MEGC 2019 composite
_LINEAR_L2_PENALTY = 0.06
_REFERENCE_DIM = 48  # learning rates are tuned for this width, and scaled down for wider ones


@dataclass(frozen=True)
class SubjectSplit:
    """Subject-disjoint training and validation sets."""

    train: FlowSet
    validation: FlowSet | None

    @classmethod
    def from_samples(cls, samples: FlowSet, recipe: Recipe) -> "SubjectSplit":
        if not recipe.validate:
            return cls(samples, None)
        # Stratify by the presence of six-class labels, so that both phases can be validated.
        labelled = np.unique(samples.filter_emotion_labelled().subjects)
        rng = np.random.default_rng(recipe.seed)
        held_out = [
            rng.permutation(group)[: math.ceil(len(group) * _VALIDATION_FRACTION)]
            for group in (labelled, np.setdiff1d(samples.subjects, labelled))
            if len(group) > 1
        ]
        if not held_out:
            raise MienError(
                f"validation needs more training subjects, got {len(set(samples.subjects))}"
            )
        is_validation = np.isin(samples.subjects, np.concatenate(held_out))
        return cls(samples.select_rows(~is_validation), samples.select_rows(is_validation))

    def filter_emotion_labelled(self) -> "SubjectSplit":
        return SubjectSplit(
            self.train.filter_emotion_labelled(),
            self.validation and self.validation.filter_emotion_labelled(),
        )


def pretrain_network(
    recipe: Recipe, checkpoint: Path | None = None, on_progress: TrainingProgress | None = None
) -> HTNet:
    """Train on synthetic maps only, so that every fold can share the result."""
    torch.manual_seed(recipe.seed)
    network = HTNet(recipe.network).to(resolve_device())
    if recipe.pretrain_steps:
        epochs = math.ceil(recipe.pretrain_steps / _PRETRAIN_EPOCH_STEPS)
        epoch_size = recipe.pretrain_steps // epochs * _PRETRAIN_BATCH_SIZE
        task = SyntheticTask(f"{recipe.network}:{epoch_size}", epoch_size)
        schedule = Schedule(
            epochs, _PRETRAIN_BATCH_SIZE, _scale_learning_rate(3e-3, recipe), seed=recipe.seed
        )
        with prefix_metrics("pretraining"):
            fit_model(network, task, schedule, checkpoint, on_progress)
    return network


def fit_categories(
    pretrained: HTNet, split: SubjectSplit, recipe: Recipe, observer: EpochObserver | None = None
) -> tuple[HTNet, History]:
    network = copy.deepcopy(pretrained)
    if recipe.linear:
        torch.manual_seed(recipe.seed)
        synthetic = generate_synthetic_batch(_LINEAR_SYNTHETIC_COUNT, CROPS[recipe.network.crop])
        fit_linear_head(
            network.linear,
            torch.cat([split.train.get_inputs(recipe.network.crop), synthetic.maps]),
            torch.cat([torch.from_numpy(split.train.category), synthetic.category]),
        )
    task = FlowTask("category", split.train, split.validation, recipe.network.crop, observer)
    schedule = Schedule(
        recipe.epochs,
        64,
        _scale_learning_rate(1e-3, recipe),
        patience=_EARLY_STOPPING_EPOCHS,
        seed=recipe.seed,
    )
    with prefix_metrics("category"):
        history = fit_model(network, task, schedule)
    network.emotion_top.load_state_dict(network.category_top.state_dict())
    return network, history


def fit_linear_head(head: LogisticRegressionHead, maps: Tensor, categories: Tensor) -> None:
    """Minimise the class-balanced mean cross-entropy plus an L2 penalty."""
    regression = LogisticRegression(
        alpha=2 * _LINEAR_L2_PENALTY * len(maps), fit_intercept=False, class_weight="balanced"
    ).fit(extract_linear_features(maps).numpy(), categories.numpy())
    head.weight.copy_(torch.from_numpy(regression.coef_.T))
    head.share.fill_(0.5)


def fit_emotions(
    category_network: HTNet,
    split: SubjectSplit,
    recipe: Recipe,
    settings: TransferSettings,
    observer: EpochObserver | None = None,
) -> tuple[HTNet, History]:
    """Train only the emotion branch of a copy, with plain Adam."""
    network = copy.deepcopy(category_network)
    network.emotion_top.dropout.p = settings.dropout
    split = split.filter_emotion_labelled()
    task = FlowTask("emotion", split.train, split.validation, recipe.network.crop, observer)
    schedule = Schedule(
        recipe.transfer_epochs,
        settings.batch_size,
        settings.learning_rate,
        weight_decay=0.0,
        warmup=0.0,
        cosine=False,
        patience=_EARLY_STOPPING_EPOCHS,
        seed=recipe.seed,
    )
    network.requires_grad_(False).emotion_top.requires_grad_(True)
    with prefix_metrics("emotion"):
        history = fit_model(network, task, schedule)
    return network.requires_grad_(True), history


def _scale_learning_rate(learning_rate: float, recipe: Recipe) -> float:
    return learning_rate * min(1, _REFERENCE_DIM / recipe.network.dim)
