"""The face network's training data on the device, and its losses."""

from collections.abc import Mapping

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, logsigmoid, smooth_l1_loss

from emotion_core.expression.config import EXPRESSIONS
from emotion_core.faces import attribute_config as columns
from emotion_core.faces.attribute_network import FaceNet
from emotion_core.inference.device import enable_autocast
from emotion_core.training.datasets import face_targets
from emotion_core.training.datasets.face_patches import LANDMARKS, PatchTable
from emotion_core.training.recipes.face.augmentation import Augmenter, Batch, degrade_crops
from emotion_core.training.recipes.face.metrics import score_outputs

# Each source's share of the samples drawn.
SOURCE_SHARES = {
    "fer2013": 0.35,
    "lfw": 0.22,
    "acted_speech": 0.08,
    "grid": 0.015,
    "pose": 0.07,
    "flickr8k": 0.2,
    "surroundings": 0.015,
    "rotated": 0.05,
}
_MIN_ACTION_UNIT_HEIGHT = 32  # pixels; the teacher's labels on smaller faces are noise
# FER2013's crops cut off the head's outline, which the teacher's pose depends on.
_POSE_WEIGHTS = {"pose": 2.0, "fer2013": 0.4}
_BLEND_PROBABILITY = 0.4


class TrainingNetwork(nn.Module):
    """A face network with heads for landmarks and expression, which only supervise its trunk."""

    def __init__(self, network: FaceNet) -> None:
        super().__init__()
        self.network = network
        self.auxiliary_head = nn.Linear(
            network.head.in_features, len(EXPRESSIONS) + 2 * len(LANDMARKS)
        )
        with torch.no_grad():  # start near each target's usual value
            for parameter in (*network.head.parameters(), *self.auxiliary_head.parameters()):
                parameter.mul_(0.1)
            network.head.bias[columns.AXES_COLUMNS] = torch.tensor([0, 0, 1, 0, 1, 0])
            network.head.bias[columns.ACTION_UNIT_COLUMNS] = -2.5

    def forward(self, crops: Tensor) -> Batch:
        with enable_autocast(crops.device):
            features = self.network.extract_features(crops)
        features = features.float()  # bfloat16 is too coarse for the regression heads
        output, auxiliary = self.network.head(features), self.auxiliary_head(features)
        return {
            "output": output,
            "axes": output[:, columns.AXES_COLUMNS].reshape(-1, 2, 3),
            "gaze": output[:, columns.GAZE_COLUMNS],
            "action_units": output[:, columns.ACTION_UNIT_COLUMNS].sigmoid(),
            "expression": auxiliary[:, : len(EXPRESSIONS)],
            "landmarks": auxiliary[:, len(EXPRESSIONS) :].reshape(-1, len(LANDMARKS), 2),
        }


class FaceData:
    """All training patches and targets, on `device`."""

    def __init__(
        self,
        tables: Mapping[str, PatchTable],
        action_units: tuple[str, ...],
        device: torch.device,
        sprite_count: int,
    ) -> None:
        calibration = face_targets.fit_pose_calibration(tables["pose"])
        parts = [
            _build_targets(name, tables[name], action_units, calibration) for name in SOURCE_SHARES
        ]
        merged = {key: np.concatenate([part[key] for part in parts]) for key in parts[0]}
        weights = merged.pop("weight").astype(np.float64)
        self.probabilities = weights / weights.sum()
        self.tensors = {key: torch.from_numpy(value).to(device) for key, value in merged.items()}
        textures = self.tensors["image"][self.tensors["is_face"] == 0]
        self.augmenter = Augmenter(textures, sprite_count, np.random.default_rng(0))
        self.action_units, self.device = action_units, device


def _build_targets(
    source: str, table: PatchTable, names: tuple[str, ...], calibration: NDArray[np.float32]
) -> dict[str, NDArray]:
    is_face = face_targets.compute_is_face(table)
    action_units = face_targets.compute_action_units(table, names)
    gaze, axes = (
        face_targets.compute_gaze(table),
        face_targets.compute_crop_axes(table, calibration),
    )
    is_small = table["face_height"] < _MIN_ACTION_UNIT_HEIGHT
    action_units[is_small] = gaze[is_small] = np.nan
    # Turned heads and closed eyes are rare outside the few people who pose or speak.
    is_rare = (axes[:, 0, 2] < 0.75) | (action_units[:, names.index("AU45")] > 0.5)
    weight = np.isfinite(is_face) * (1 + 1.5 * is_rare * (source != "pose"))
    if source == "flickr8k":  # the detector's confident mistakes matter most
        weight *= np.where(is_face == 0, 1 + 4 * table["confidence"] ** 2, 1.5)
    count = len(is_face)
    return {
        "image": table["image"],
        "is_face": is_face,
        "orientation": face_targets.compute_orientation(table),
        "axes": axes.astype(np.float32),
        "gaze": gaze,
        "action_units": action_units,
        "landmarks": table["landmarks"][..., :2],
        "expression": table["expression"],
        # Web photos hold real hands over faces, mislabelled detections and tilted heads.
        "is_noisy": np.full(count, source in ("fer2013", "flickr8k")),
        "pose_weight": np.full(count, _POSE_WEIGHTS.get(source, 1), np.float32),
        "warp": np.full(count, 0.03 if source == "pose" else 0, np.float32),
        "weight": weight / weight.sum() * SOURCE_SHARES[source],
    }


class FaceTask:
    """Learns the labels, and with an `assistant`, also its outputs on the undegraded crops."""

    selection_metrics: tuple[str, ...] = ()  # the last epoch is kept

    def __init__(
        self,
        data: FaceData,
        validation: Mapping[str, PatchTable],
        epoch_size: int,
        assistant: TrainingNetwork | None = None,
    ) -> None:
        self.data, self.validation, self.epoch_size, self.assistant = (
            data,
            validation,
            epoch_size,
            assistant,
        )
        self.fingerprint = f"{len(data.probabilities)} {epoch_size} {data.action_units}"

    def sample_epoch_order(self, rng: np.random.Generator) -> NDArray[np.int64]:
        return rng.choice(len(self.data.probabilities), self.epoch_size, p=self.data.probabilities)

    def compute_loss(
        self, model: nn.Module, batch: NDArray[np.int64], rng: np.random.Generator
    ) -> Tensor:
        rows = torch.from_numpy(batch).to(self.data.device, non_blocking=True)
        with torch.no_grad():
            targets = self.data.augmenter.augment_batch(
                {k: v[rows] for k, v in self.data.tensors.items()}
            )
            is_upright = (targets["is_face"] == 1) & (targets["orientation"] == 0)
            targets |= {
                "is_upright": is_upright,
                "is_visible": is_upright & (targets["occluded"] == 0),
            }
            if self.assistant:
                targets = _distill_targets(self.assistant, targets)
            crops = degrade_crops(targets["crop"])[:, 0]
        return _compute_loss(model(crops), targets)

    def compute_validation_metrics(self, model: nn.Module) -> dict[str, float]:
        def predict_outputs(crops: NDArray[np.uint8]) -> NDArray[np.float32]:
            chunks = torch.from_numpy(crops).to(self.data.device).split(256)
            return torch.cat([model(chunk)["output"] for chunk in chunks]).cpu().numpy()

        return score_outputs(predict_outputs, self.data.action_units, self.validation)


def _distill_targets(assistant: TrainingNetwork, targets: Batch) -> Batch:
    """Average the labels with the assistant's outputs, and blend some faces into new ones.

    A blend of two faces has no label, so there the assistant's outputs are the whole target.
    """
    crop, is_visible = targets["crop"], targets["is_visible"]
    draws = torch.rand(2, len(crop), device=crop.device)
    is_blended = is_visible & is_visible.roll(1) & (draws[0] < _BLEND_PROBABILITY)
    crop = torch.lerp(crop, crop.roll(1, 0), (is_blended * draws[1] / 2)[:, None, None, None])
    outputs = assistant(crop[:, 0])
    outputs["expression"] = outputs["expression"].softmax(1)
    distilled = {"crop": crop, "is_blended": is_blended}
    for key in ("axes", "gaze", "action_units", "landmarks", "expression"):
        label, output = targets[key], outputs[key]
        is_unlabelled = label.isnan() | is_blended.view(-1, *[1] * (label.ndim - 1))
        distilled[key] = torch.where(is_unlabelled, output, (label + output) / 2)
    return targets | distilled


def _compute_loss(outputs: Batch, targets: Batch) -> Tensor:
    def compute_regression_loss(
        output: Tensor, target: Tensor, weight: Tensor, beta: float
    ) -> Tensor:
        errors = smooth_l1_loss(output, target.nan_to_num(), reduction="none", beta=beta)
        return ((errors * target.isfinite()).flatten(1).mean(1) * weight).mean()

    def compute_class_loss(log_likelihood: Tensor, weight: Tensor, is_noisy: Tensor) -> Tensor:
        """Generalised cross-entropy (Zhang and Sabuncu 2018) bounds a wrong label's gradient."""
        bounded = (1 - (0.5 * log_likelihood).exp()) / 0.5
        return (torch.where(is_noisy, bounded, -log_likelihood) * weight).mean()

    def compute_log_likelihood(column: int, target: Tensor) -> Tensor:
        return logsigmoid(output[:, column] * (2 * target.nan_to_num() - 1))

    output, is_face, occluded = outputs["output"], targets["is_face"], targets["occluded"]
    is_upright, is_visible, is_noisy = (
        targets["is_upright"],
        targets["is_visible"],
        targets["is_noisy"],
    )
    is_single = ~targets.get("is_blended", torch.zeros_like(is_noisy))
    orientation = cross_entropy(
        output[:, columns.ORIENTATION_COLUMNS], targets["orientation"], reduction="none"
    )
    # The square root spreads the small values, where speech and brief movements lie.
    units, expected_units = ((batch["action_units"] + 0.02).sqrt() for batch in (outputs, targets))
    expression = -(outputs["expression"].log_softmax(1) * targets["expression"].nan_to_num()).sum(1)
    return (
        30 * compute_regression_loss(units, expected_units, is_visible, 0.05)
        + 2 * compute_regression_loss(outputs["gaze"], targets["gaze"], is_visible, 0.05)
        + 6
        * compute_regression_loss(
            outputs["axes"], targets["axes"], is_upright * targets["pose_weight"], 0.05
        )
        + 10 * compute_regression_loss(outputs["landmarks"], targets["landmarks"], is_visible, 0.01)
        + 0.15 * (expression * is_visible).mean()
        + compute_class_loss(
            compute_log_likelihood(columns.FACE_COLUMN, is_face), is_single, is_noisy
        )
        + compute_class_loss(
            compute_log_likelihood(columns.OCCLUDED_COLUMN, occluded),
            is_upright & occluded.isfinite() & is_single,
            is_noisy & (occluded == 0),
        )
        + 0.5 * compute_class_loss(-orientation, is_face == 1, is_noisy)
    )
