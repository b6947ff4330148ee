"""Training the face detector: distillation from YuNet, with mined negatives and degraded views."""

import copy
import hashlib
import math
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn.utils import parametrize

from emotion_core.faces.detector_config import KIND, DetectorConfig
from emotion_core.faces.detector_network import DetectorNet
from emotion_core.inference.device import enable_autocast, resolve_device
from emotion_core.inference.model_store import save_network
from emotion_core.training.datasets.detector_tiles import TileSet
from emotion_core.training.degradations import sample_uniform
from emotion_core.training.recipes.detector.mosaics import (
    MosaicSampler,
    degrade_images,
    jitter_colours,
)
from emotion_core.training.recipes.detector.targets import build_targets, compute_loss, rotate_batch
from emotion_core.training.recipes.detector.teacher import load_teacher
from emotion_core.training.trainer import History, Schedule, TrainingProgress, fit_model

CHECKPOINT_FILE = "checkpoint.safetensors"
_RECIPE_VERSION = 1
_LEARNING_RATE = 3e-3  # relative to each filter's initial magnitude
_VALIDATION_INTERVAL = 12  # every 12th tile is held out
_TEACHER_SHARE, _OBJECTNESS_SHIFT = 0.5, 0.1  # chosen on the validation tiles
_FULL_SIZE = 384
# Image size and grid size. The 128-pixel images have the borders of the finder's close-ups.
_LAYOUTS = ((128, 1), (128, 1), (256, 1), *((384, grid) for grid in (1, 2, 3, 3, 4, 4, 6, 8)))
_MAX_TILT, _TILT_PROBABILITY = math.radians(55), 0.2


class DetectorTask:
    """A sample is 384 x 384 pixels of random mosaics, so a batch only gives their number."""

    selection_metrics: tuple[str, ...] = ()

    def __init__(
        self, tiles: TileSet, teacher: nn.Module, epoch_size: int, device: torch.device
    ) -> None:
        self._teacher, self._epoch_size, self._device = teacher, epoch_size, device
        self._sampler = MosaicSampler(tiles, device)
        is_validation = np.arange(len(tiles.kinds)) % _VALIDATION_INTERVAL == 0
        self._training_weights = self._sampler.compute_weights(~is_validation)
        self._validation_weights = self._sampler.compute_weights(is_validation)
        digest = hashlib.sha256(tiles.jpeg_bytes.tobytes() + tiles.boxes.tobytes()).hexdigest()
        self.fingerprint = f"{digest} {epoch_size} {_RECIPE_VERSION}"

    def sample_epoch_order(self, rng: np.random.Generator) -> NDArray[np.int64]:
        return np.arange(self._epoch_size)

    def compute_loss(
        self, model: nn.Module, batch: NDArray[np.int64], rng: np.random.Generator
    ) -> Tensor:
        layout = _LAYOUTS[rng.integers(len(_LAYOUTS))]
        return self._compute_loss(model, self._training_weights, len(batch), layout, rng)

    def compute_validation_metrics(self, model: nn.Module) -> dict[str, float]:
        rng, count = np.random.default_rng(0), math.ceil(self._epoch_size / 500)
        torch.manual_seed(0)  # `fit_model` seeds each epoch again
        losses = [
            self._compute_loss(model, self._validation_weights, count, layout, rng)
            for layout in _LAYOUTS
        ]
        return {"validation_loss": torch.stack(losses).mean().item()}

    def _compute_loss(
        self,
        model: nn.Module,
        weights: NDArray[np.float64],
        sample_count: int,
        layout: tuple[int, int],
        rng: np.random.Generator,
    ) -> Tensor:
        size, grid_size = layout
        with torch.no_grad():
            image_count = sample_count * _FULL_SIZE**2 // size**2
            mosaics = self._sampler.sample_mosaics(weights, image_count, size, grid_size, rng)
            images = jitter_colours(mosaics.images)
            targets = build_targets(self._run_network(self._teacher, images), mosaics)
            angle = sample_uniform(images, -_MAX_TILT, _MAX_TILT, _TILT_PROBABILITY)
            images, targets = rotate_batch(images, targets, angle)
            images = degrade_images(images)
        return compute_loss(self._run_network(model, images), targets, size)

    def _run_network(self, network: nn.Module, images: Tensor) -> Tensor:
        with enable_autocast(self._device):
            return network(images.permute(0, 2, 3, 1).contiguous())


class _FilterScale(nn.Module):
    """Stores each filter at unit magnitude, so that one learning rate suits every layer.

    The teacher's batch norm is folded into its filters, whose magnitudes differ a thousandfold.
    """

    scale: Tensor

    def __init__(self, weight: Tensor) -> None:
        super().__init__()
        magnitude = weight.detach().square().mean((1, 2, 3), keepdim=True).sqrt()
        floor = 0.2 * magnitude.mean().item() or 0.1  # a context block's projection starts at 0
        self.register_buffer("scale", magnitude.clamp_min(floor))

    def forward(self, weight: Tensor) -> Tensor:
        return weight * self.scale

    def right_inverse(self, weight: Tensor) -> Tensor:
        return weight / self.scale


@torch.no_grad()
def _calibrate_weights(student: DetectorNet, initial_weights: dict[str, Tensor]) -> None:
    """Restore the recall that a short run loses on faces unlike those in its data.

    The weights are interpolated toward the teacher's (Wortsman et al. 2022). The shift raises only
    uncertain detections, since a clear face's objectness is saturated.
    """
    for name, parameter in student.named_parameters():
        parameter.lerp_(initial_weights[name], _TEACHER_SHARE)
        if name.startswith("heads") and name.endswith("depthwise.bias"):
            parameter[1] += _OBJECTNESS_SHIFT


def train_detector(
    tiles: TileSet,
    teacher_path: Path,
    output_directory: Path,
    epochs: int,
    steps_per_epoch: int,
    batch_size: int,
    seed: int = 0,
    on_progress: TrainingProgress | None = None,
) -> History:
    """Train from the teacher's weights, then calibrate and save the last epoch's weight average."""
    device, config = resolve_device(), DetectorConfig()
    torch.manual_seed(seed)
    teacher = load_teacher(teacher_path, DetectorConfig(context_depths=(0, 0, 0))).to(device)
    student = load_teacher(teacher_path, config).to(device)
    initial_weights = copy.deepcopy(student.state_dict())
    convs = [module for module in student.modules() if isinstance(module, nn.Conv2d)]
    for conv in convs:
        parametrize.register_parametrization(conv, "weight", _FilterScale(conv.weight))

    task = DetectorTask(tiles, teacher, steps_per_epoch * batch_size, device)
    schedule = Schedule(
        epochs, batch_size, _LEARNING_RATE, weight_decay=0.0, average_epochs=0.5, seed=seed
    )
    history = fit_model(student, task, schedule, output_directory / CHECKPOINT_FILE, on_progress)
    for conv in convs:
        parametrize.remove_parametrizations(conv, "weight")
    _calibrate_weights(student, initial_weights)
    save_network(output_directory, KIND, config, student)
    return history
