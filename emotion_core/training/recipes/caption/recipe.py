"""Training and evaluation of a caption model."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import torch

from emotion_core.caption.config import KIND, CaptionConfig
from emotion_core.caption.network import CaptionNet
from emotion_core.errors import MienError
from emotion_core.inference.device import resolve_device
from emotion_core.inference.model_store import MODEL_FILES, find_model, load_network, save_network
from emotion_core.storage.files import write_json
from emotion_core.training.datasets.flickr8k import CaptionedImage
from emotion_core.training.output import (
    check_model_directory_unused,
    check_outputs,
    replace_outputs,
)
from emotion_core.training.recipes.caption.features import FeatureCache, ImageProgress
from emotion_core.training.recipes.caption.scoring import compute_caption_scores, generate_captions
from emotion_core.training.recipes.caption.self_critical import SelfCriticalTask
from emotion_core.training.recipes.caption.task import BATCH_SIZE, CaptionTask
from emotion_core.training.recipes.caption.vocabulary import (
    build_vocabulary,
    load_pretrained_embeddings,
)
from emotion_core.training.report import CURVES_FILE, write_csv, write_curves
from emotion_core.training.trainer import Schedule, TrainingProgress, fit_model

SCHEDULE = Schedule(
    epochs=14, batch_size=BATCH_SIZE, learning_rate=1.5e-3, weight_decay=0.15, average_epochs=1.0
)
SELF_CRITICAL_SCHEDULE = Schedule(
    epochs=6, batch_size=BATCH_SIZE, learning_rate=3e-4, weight_decay=0.0, average_epochs=0.5
)
_VIEW_COUNT = 3
_VALIDATION_FRACTION = 1 / 15
_MIN_WORD_COUNT = 5
_MIN_IMAGE_COUNT = 10


def train_caption(
    images: Sequence[CaptionedImage],
    output_directory: Path,
    epochs: int | None = None,
    self_critical_epochs: int | None = None,
    seed: int = 0,
    on_features: ImageProgress | None = None,
    on_progress: TrainingProgress | None = None,
) -> dict[str, Any]:
    """Train and save a model. Return its scores on the validation set."""
    checkpoint = output_directory / "checkpoint.safetensors"
    check_model_directory_unused(output_directory, checkpoint)
    check_outputs(output_directory, "train-caption", (*MODEL_FILES, "scores.json", CURVES_FILE))
    if len(images) < _MIN_IMAGE_COUNT:
        raise MienError(f"training needs at least {_MIN_IMAGE_COUNT} images, got {len(images)}")
    permutation = np.random.default_rng(seed).permutation(len(images))
    is_validation = permutation < max(2, len(images) * _VALIDATION_FRACTION)
    captions = [
        words for i in np.flatnonzero(~is_validation).tolist() for words in images[i].captions
    ]
    config = CaptionConfig(words=build_vocabulary(captions, _MIN_WORD_COUNT))

    torch.manual_seed(seed)
    network = CaptionNet(config)
    if not checkpoint.exists():
        network.embedding.data = 0.5 * load_pretrained_embeddings(config.words, config.width)
    features = FeatureCache(
        [image.image for image in images], output_directory / "features", _VIEW_COUNT, on_features
    )
    task = CaptionTask(config, images, features, is_validation)
    network.typical_cell[:] = features.get_batch(task.train_indices[:500]).mean((0, 1))
    schedule = replace(SCHEDULE, epochs=epochs or SCHEDULE.epochs, seed=seed)
    history = fit_model(network.to(resolve_device()), task, schedule, checkpoint, on_progress)

    curve, best_epoch = history.epochs, history.best_epoch
    if self_critical_epochs != 0:
        self_critical_task = SelfCriticalTask(network, task, schedule, images)
        epoch_count = self_critical_epochs or SELF_CRITICAL_SCHEDULE.epochs
        second_history = fit_model(
            network,
            self_critical_task,
            replace(SELF_CRITICAL_SCHEDULE, epochs=epoch_count, seed=seed),
            output_directory / "checkpoint_self_critical.safetensors",
            on_progress,
        )
        if max(epoch["rank"] for epoch in second_history.epochs) > curve[best_epoch - 1]["rank"]:
            best_epoch = len(curve) + second_history.best_epoch
        else:
            network.load_state_dict(self_critical_task.reference_network.state_dict())
        curve = curve + second_history.epochs

    scores = {"split": "validation", "images": len(task.validation), "epoch": best_epoch}
    scores |= curve[best_epoch - 1]
    with replace_outputs(output_directory, "train-caption") as staging:
        save_network(staging, KIND, config, network.half())
        write_json(staging / "scores.json", scores)
        write_curves(staging, curve)
    return scores


def evaluate_caption(
    images: Sequence[CaptionedImage],
    model: str | Path | None = None,
    output_directory: Path | None = None,
    on_features: ImageProgress | None = None,
) -> dict[str, Any]:
    """Score a model. `output_directory` receives the scores, the captions and the features."""
    network = load_network(find_model(KIND, model), KIND, CaptionConfig, CaptionNet)
    if output_directory:
        check_outputs(output_directory, "evaluate-caption", ("evaluation.json", "captions.csv"))
    paths = [image.image for image in images]
    with TemporaryDirectory(ignore_cleanup_errors=True) as temporary_directory:
        cache_directory = (output_directory or Path(temporary_directory)) / "features"
        features = FeatureCache(paths, cache_directory, on_progress=on_features)
        captions = generate_captions(network.to(resolve_device()), features, range(len(images)))
        del features  # Windows cannot delete memory-mapped files
    scores = {"images": len(images), **compute_caption_scores(captions, images)}
    if output_directory:
        rows = [(path.name, " ".join(words)) for path, words in zip(paths, captions, strict=True)]
        with replace_outputs(output_directory, "evaluate-caption") as staging:
            write_json(staging / "evaluation.json", scores)
            write_csv(staging / "captions.csv", ["image", "caption"], rows)
    return scores
