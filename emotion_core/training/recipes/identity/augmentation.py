"""Augmentation for the identity recipe. Images are (batch, 3, size, size), from 0 to 255."""

import math

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import affine_grid, grid_sample, interpolate

from emotion_core.faces.identity_config import CROP_SIZE, LANDMARK_TEMPLATE, compute_alignment
from emotion_core.training import degradations
from emotion_core.training.degradations import sample_uniform
from emotion_core.training.recipes.identity.cache import MARGIN

MAX_SYNTHETIC_TURN = 70  # degrees
_SOURCE_SIZE = CROP_SIZE + 2 * MARGIN
_HEAD_CENTRE_X = 56.0


def crop_margin(images: Tensor) -> Tensor:
    return images[..., MARGIN:-MARGIN, MARGIN:-MARGIN]


def build_turn_grids() -> Tensor:
    """For each whole degree, the sampling grid that turns a generic head right and realigns it."""
    x, rows = np.arange(-400, 500, 0.5), np.arange(-32, CROP_SIZE + 32)
    columns = np.arange(-96, 160)
    depths = _compute_head_depth(x, rows[:, None])
    landmark_x, landmark_y = LANDMARK_TEMPLATE.real - _HEAD_CENTRE_X, LANDMARK_TEMPLATE.imag
    landmark_depths = _compute_head_depth(landmark_x, landmark_y)
    grids = []
    for angle in np.radians(np.arange(MAX_SYNTHETIC_TURN + 1)):
        cosine, sine = math.cos(angle), math.sin(angle)
        # The running maximum from the near side removes the self-occluded part of each row.
        projected = np.maximum.accumulate(x * cosine + depths * sine, axis=1)
        source_x = np.array([np.interp(columns, row, x) for row in projected]) + _HEAD_CENTRE_X
        source = np.dstack(np.broadcast_arrays(source_x, rows[:, None])).astype(np.float32)
        turned_x = landmark_x * cosine + landmark_depths * sine
        landmarks = np.c_[turned_x - columns[0], landmark_y - rows[0]]
        grid = cv2.warpAffine(
            source,
            compute_alignment(landmarks, CROP_SIZE, MARGIN),
            (_SOURCE_SIZE, _SOURCE_SIZE),
            flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
            borderMode=cv2.BORDER_REPLICATE,
        )
        grids.append((grid + MARGIN + 0.5) * (2 / _SOURCE_SIZE) - 1)
    return torch.tensor(np.array(grids), dtype=torch.float32)


def jitter_alignment(images: Tensor, turn_grids: Tensor, strength: Tensor) -> Tensor:
    """112-pixel crops through `turn_grids`, with landmark errors in proportion to `strength`."""
    noise = torch.randn(5, len(images), device=images.device) * strength
    scale, angle = CROP_SIZE / _SOURCE_SIZE * (0.04 * noise[0]).exp(), 0.07 * noise[1]
    cosine, sine, aspect = scale * angle.cos(), scale * angle.sin(), (0.02 * noise[4]).exp()
    entries = [cosine * aspect, -sine, 0.03 * noise[2], sine, cosine, 0.03 * noise[3]]
    size = [len(images), 3, CROP_SIZE, CROP_SIZE]
    grid = affine_grid(torch.stack(entries, 1).view(-1, 2, 3), size, align_corners=False)
    return _resample_images(
        images, _resample_images(turn_grids.permute(0, 3, 1, 2), grid).permute(0, 2, 3, 1)
    )


def degrade_randomly(images: Tensor) -> Tensor:
    """Lighting, occlusion, optics, sensor and codec degradations, in that order."""

    def sample_parameter(
        low: float, high: float, probability: float, default: float = 0.0
    ) -> Tensor:
        return sample_uniform(images, low, high, probability, default)

    shading = sample_parameter(0, 0.5, 0.3)[:, None, None, None] * _sample_smooth_noise(
        images, 1, 3
    )
    images = images * shading.exp()
    occluded = (
        _sample_smooth_noise(images, 1, 4)
        > sample_parameter(0.9, 1.6, 0.1, 99)[:, None, None, None]
    )
    images = torch.where(occluded, images.roll(1, 0).mT, images)
    images = degradations.adjust_saturation(images, sample_parameter(0, 1.5, 0.2, 1))
    tint = (
        torch.randn(len(images), 3, device=images.device) * sample_parameter(0, 0.45, 0.35)[:, None]
    )
    images = degradations.apply_tint(images, (tint - tint.mean(1, keepdim=True)).exp())
    sigma = sample_parameter(0.5, 4.5, 0.3)
    images = degradations.apply_blur(images, sigma, sigma * sample_parameter(-1, 0.5, 0.5).exp())
    gain = sample_parameter(math.log(0.06), math.log(1.8), 0.35).exp()
    images = degradations.adjust_exposure(images, gain, sample_parameter(-0.4, 0.5, 0.3).exp())
    images = degradations.apply_fade(
        images, sample_parameter(0, 0.9, 0.06), sample_parameter(255, 255, 0.6)
    )
    images = degradations.add_noise(images, sample_parameter(0, 6, 0.5))
    # The codec runs at the video's resolution, so its blocks may be larger than 8 crop pixels.
    step = sample_parameter(4, 50, 0.35) * gain.clamp_max(1).sqrt()
    is_coarse = sample_parameter(1, 1, 0.5) * (step > 0)
    reduced = interpolate(images, (48, 48), mode="bilinear", antialias=True)
    coarse = interpolate(
        degradations.apply_compression(reduced, 0.7 * step), CROP_SIZE, mode="bilinear"
    )
    fine = degradations.apply_compression(images, step)
    images = torch.lerp(fine, coarse, is_coarse[:, None, None, None])
    scale = sample_parameter(math.log(12 / CROP_SIZE), math.log(0.6), 0.45).exp()
    return degradations.reduce_resolution(images, scale).round()


def _compute_head_depth(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """An ellipsoid with a nose, in crop pixels; `x` is relative to the centre of the head."""
    skull = 48 * np.sqrt(np.maximum(1 - (x / 45) ** 2 - ((y - 60) / 78) ** 2, 0))
    return skull + 14 * np.exp(
        -0.5 * (x / 6) ** 2 - 0.5 * ((y - 71) / np.where(y < 71, 12, 5)) ** 2
    )


def _sample_smooth_noise(images: Tensor, channel_count: int, cell_count: int) -> Tensor:
    noise = torch.randn(len(images), channel_count, cell_count, cell_count, device=images.device)
    return interpolate(noise, images.shape[2:], mode="bilinear", align_corners=True)


def _resample_images(images: Tensor, grid: Tensor) -> Tensor:
    return grid_sample(images, grid, padding_mode="border", align_corners=False)
