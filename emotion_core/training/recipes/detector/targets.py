"""Dense training targets: the teacher's output on a clean mosaic, corrected and rotated."""

from dataclasses import dataclass
from functools import cache

import torch
from torch import Tensor
from torch.nn import functional

from emotion_core.faces.detector_config import STRIDES, compute_anchors
from emotion_core.training.datasets.detector_tiles import FACE_CONSENSUS
from emotion_core.training.recipes.detector.mosaics import Mosaics

_MATCH_IOU = 0.25
_MIN_LABELLED_SIZE = 12  # tile pixels; preparation may have missed a smaller face
# A verified face's confidence is raised by up to _BOOST within _BOOST_RADIUS of _BOOST_CENTRE.
_BOOST, _BOOST_CENTRE, _BOOST_RADIUS = 0.2, 0.52, 0.3
_FACE_WEIGHT, _ANIMAL_WEIGHT = 2.0, 6.0  # of the confidence loss; other cells have 1
_BACKGROUND_REGRESSION_WEIGHT = 0.002  # keeps the features close to the teacher's everywhere
_REGRESSION_WEIGHT = 4.0


@dataclass(frozen=True)
class Targets:
    confidence: Tensor  # (batch, cells)
    weight: Tensor  # (batch, cells), of the confidence loss
    points: Tensor  # (batch, cells, 6, 2): the box centre and five landmarks, in pixels
    size: Tensor  # (batch, cells, 2): the box's width and height in pixels


@cache
def _get_anchors(size: int, device: torch.device) -> tuple[Tensor, Tensor]:
    """Each cell's (column, row) and its stride, shaped (cells, 2) and (cells, 1)."""
    anchors = torch.from_numpy(compute_anchors(size, size)).to(device)
    return anchors[:, :2], anchors[:, 2:]


def decode_output(output: Tensor, size: int) -> tuple[Tensor, Tensor, Tensor]:
    """The network's output -> the logarithm of the squared confidence, points and box sizes."""
    cell, stride = _get_anchors(size, output.device)
    values = output.float().transpose(1, 2)
    offsets = torch.cat([values[..., 2:4], values[..., 6:]], 2).unflatten(2, (6, 2))
    return (
        functional.logsigmoid(values[..., :2]).sum(2),
        (offsets + cell[:, None]) * stride[:, None],
        values[..., 4:6].clamp(-4, 6).exp() * stride,
    )


def build_targets(teacher_output: Tensor, mosaics: Mosaics) -> Targets:
    """The teacher's detections, with those that match no labelled face set to background."""
    size, grid_size = mosaics.images.shape[2], mosaics.grid_size
    log_score, points, box_size = decode_output(teacher_output, size)
    cell, stride = _get_anchors(size, teacher_output.device)
    column, row = ((cell + 0.5) * stride * grid_size / size).long().unbind(1)
    crop = row * grid_size + column

    labels, centre, half = mosaics.boxes[:, crop], points[:, :, :1], box_size[:, :, None] / 2
    start, end = labels[..., :2], labels[..., 2:]
    sides = (torch.minimum(end, centre + half) - torch.maximum(start, centre - half)).clamp_min(0)
    intersection = sides.prod(3)
    iou = intersection / ((end - start).prod(3) + 4 * half.prod(3) - intersection)
    consensus = (mosaics.consensus[:, crop] * (iou > _MATCH_IOU)).amax(2)

    confidence = (log_score / 2).exp()
    is_labelled = box_size[..., 1] >= _MIN_LABELLED_SIZE * mosaics.zoom[:, crop]
    is_negative = (consensus == 0) & (is_labelled | mosaics.is_animal[:, crop])
    boost = _BOOST * (1 - (confidence - _BOOST_CENTRE).abs() / _BOOST_RADIUS).clamp_min(0)
    is_face = consensus >= FACE_CONSENSUS
    other_weight = torch.where(mosaics.is_animal[:, crop], _ANIMAL_WEIGHT, 1.0)
    return Targets(
        torch.where(is_negative, 0, confidence + boost * is_face),
        torch.where(is_face, _FACE_WEIGHT, other_weight),
        points,
        box_size,
    )


def rotate_batch(images: Tensor, targets: Targets, angle: Tensor) -> tuple[Tensor, Targets]:
    """Rotate each image and its targets clockwise about the centre, by `angle` in radians."""
    size = images.shape[2]
    cos, sin = angle.cos(), angle.sin()
    # For row vectors: `p @ rotation` rotates p, and `p @ rotation.mT` is the inverse.
    rotation = torch.stack([cos, sin, -sin, cos], 1).view(-1, 2, 2)

    def resample_map(maps: Tensor, mode: str) -> Tensor:
        side = maps.shape[2]
        axis = (2 * torch.arange(side, device=maps.device) + 1) / side - 1
        x, y = axis[:, None], axis[:, None, None]
        grid = x * rotation[:, None, None, :, 0] + y * rotation[:, None, None, :, 1]
        return functional.grid_sample(maps, grid, mode, align_corners=False)

    x, y = (targets.points - size / 2).split(1, 3)
    points = x * rotation[:, None, None, 0] + y * rotation[:, None, None, 1] + size / 2
    # The bounding box of the rotated ellipse that the box encloses.
    box_size = torch.hypot(
        targets.size * cos[:, None, None], targets.size.flip(2) * sin[:, None, None]
    )
    columns = [
        targets.confidence[..., None],
        targets.weight[..., None],
        points.flatten(2),
        box_size,
    ]
    sides = [size // stride for stride in STRIDES]
    levels = torch.cat(columns, 2).mT.split([side**2 for side in sides], 2)
    maps = [
        resample_map(level.unflatten(2, (side, side)), "nearest").flatten(2)
        for level, side in zip(levels, sides, strict=True)
    ]
    # Cells that come from outside the image get a weight of 0.
    values = torch.cat(maps, 2).mT
    rotated = Targets(
        values[..., 0], values[..., 1], values[..., 2:14].unflatten(2, (6, 2)), values[..., 14:]
    )
    return resample_map(images, "bilinear"), rotated


def compute_loss(output: Tensor, targets: Targets, size: int) -> Tensor:
    """Cross-entropy of the squared confidence, and L1 errors relative to the face's size."""
    log_score, points, box_size = decode_output(output, size)
    score = targets.confidence**2
    log_complement = torch.log(-torch.expm1(log_score.clamp_max(-1e-6)))
    cross_entropy = -(score * log_score + (1 - score) * log_complement)

    target_size = targets.size.clamp_min(4)
    point_error = (points - targets.points).abs().mean((2, 3)) / target_size.mean(2)
    size_error = (box_size / target_size).log().abs().mean(2)
    regression_weight = (score + _BACKGROUND_REGRESSION_WEIGHT) * (targets.weight > 0)
    regression = _REGRESSION_WEIGHT * regression_weight * (4 * point_error + size_error)
    return (targets.weight * cross_entropy + regression).sum() / score.sum().clamp_min(10)
