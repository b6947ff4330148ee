"""Training, calibrating and saving an expression network."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors.torch import load_file
from torch.nn.functional import cross_entropy

from emotion_core.errors import MienError
from emotion_core.expression.classifier import KIND
from emotion_core.expression.network import ExpressionNet
from emotion_core.inference.device import resolve_device
from emotion_core.inference.hub import download_file
from emotion_core.inference.model_store import MODEL_FILES, save_network
from emotion_core.training.datasets.face_set import FaceSet
from emotion_core.training.datasets.fer2013 import Dataset
from emotion_core.training.output import (
    check_model_directory_unused,
    check_outputs,
    replace_outputs,
)
from emotion_core.training.recipes.expression.comparison import TRAINING_FILE, write_training_record
from emotion_core.training.recipes.expression.evaluation import compute_metrics
from emotion_core.training.recipes.expression.presets import PRESETS, Preset
from emotion_core.training.recipes.expression.task import ExpressionTask, predict_logits
from emotion_core.training.report import CURVES_FILE, REPORT_FILES, write_report
from emotion_core.training.trainer import TrainingProgress, fit_model

_IMAGENET_REPO = "timm/resnet18.a1_in1k"
_OUTPUT_NAME = "train-expression"
_OUTPUT_FILES = (*MODEL_FILES, *REPORT_FILES, CURVES_FILE, TRAINING_FILE)


def train_expression(
    data: Dataset,
    output_directory: Path,
    preset: str = "resnet",
    epochs: int | None = None,
    seed: int = 0,
    on_progress: TrainingProgress | None = None,
) -> dict[str, Any]:
    """Train on the training split, then calibrate and save the model.

    Returns the scores on the preset's test set if it has one, else on the validation set.
    """
    checkpoint = output_directory / "checkpoint.safetensors"
    check_model_directory_unused(output_directory, checkpoint)
    check_outputs(output_directory, _OUTPUT_NAME, _OUTPUT_FILES)
    recipe, labels = PRESETS[preset], data.faces.labels
    splits = split_dataset(data.get_split("train"), recipe, seed)

    schedule = replace(recipe.schedule, epochs=epochs or recipe.schedule.epochs, seed=seed)
    torch.manual_seed(seed)
    config = replace(recipe.config, labels=labels)
    network = ExpressionNet(replace(config, average_mirror=False))  # halves the cost of validation
    if recipe.from_imagenet and not checkpoint.exists():
        _initialize_from_imagenet(network)
    network.to(resolve_device(), memory_format=torch.channels_last)  # type: ignore[call-overload]
    task = ExpressionTask(splits["train"], splits["validation"], preset, recipe.task_settings)
    history = fit_model(network, task, schedule, checkpoint, on_progress)

    network.config = config
    temperature = calibrate_temperature(network, splits["validation"])
    split = "test" if "test" in splits else "validation"
    predictions = predict_logits(network, splits[split].crops).softmax(1).numpy()
    metrics, confusion = compute_metrics(splits[split], predictions)
    scores = {
        "labels": data.labelled_by,
        "parts": {name: len(faces) for name, faces in splits.items()},
        "split": split,
        "epoch": history.best_epoch,
        "temperature": temperature,
        **metrics,
    }
    with replace_outputs(output_directory, _OUTPUT_NAME) as staging:
        save_network(staging, KIND, config, network.half())  # float16 does not change the scores
        write_training_record(staging, preset, data.labelled_by, history.cpu_seconds)
        write_report(staging, scores, confusion, labels, history)
    return scores


def split_dataset(faces: FaceSet, preset: Preset, seed: int) -> dict[str, FaceSet]:
    """Return disjoint "train", "validation" and, if `preset` has one, "test" sets."""
    held_out = {}
    if preset.test_fraction:
        faces, held_out["test"] = faces.split_stratified(preset.test_fraction, seed)
    train, validation = faces.split_stratified(
        preset.validation_fraction / (1 - preset.test_fraction), seed
    )
    held_out = {
        name: subset.filter_scorable()
        for name, subset in {"validation": validation, **held_out}.items()
    }
    if any(len(np.unique(part.truth)) < 2 for part in held_out.values()):
        raise MienError(
            f"training needs at least two classes with {len(held_out) + 1} different images each"
        )
    return {"train": train, **held_out}


@torch.no_grad()
def calibrate_temperature(network: ExpressionNet, validation: FaceSet) -> float:
    """Fold the temperature that minimises the validation loss into the head, and return it."""
    logits, truth = predict_logits(network, validation.crops), torch.from_numpy(validation.truth)
    candidates = np.geomspace(0.3, 4, 200).round(3).tolist()
    temperature = min(
        candidates, key=lambda candidate: cross_entropy(logits / candidate, truth).item()
    )
    for parameter in network.head.parameters():
        parameter.div_(temperature)
    return temperature


def _initialize_from_imagenet(network: ExpressionNet) -> None:
    """Load ResNet-18's weights into the layers that `network` shares with it."""
    try:
        weights = load_file(download_file(_IMAGENET_REPO, "model.safetensors"))
    except MienError as error:
        raise MienError(f"{error}; --preset classic needs no download") from error
    renamed = {f"stages.{k}" if k.startswith("layer") else k: v for k, v in weights.items()}
    renamed["conv1.weight"] = weights["conv1.weight"].sum(1, keepdim=True)  # RGB to grey
    state = network.state_dict()
    network.load_state_dict({name: renamed.get(name, state[name]) for name in state})
