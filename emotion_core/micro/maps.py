"""Transforms of flow maps as (batch, 3, 28, 28) tensors of u, v and strain."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import affine_grid, grid_sample

from emotion_core.micro.crop import MAP_SIZE, Crop


def standardize_maps(maps: Tensor) -> Tensor:
    """Centre each channel on its median and scale it to unit RMS.

    Min-max scaling loses a stored map's zero. Most of a face is at rest, so the median recovers it.
    """
    flat = maps.float().flatten(2)
    flat = flat - flat.sort(2).values[..., [(MAP_SIZE**2 - 1) // 2]]  # `median` has no ONNX export
    return (flat / (flat.square().mean(2, keepdim=True).sqrt() + 1e-6)).view(maps.shape)


def to_network_input(maps: NDArray[np.uint8]) -> Tensor:
    """Convert (batch, 28, 28, 3) stored maps to standardised (batch, 3, 28, 28)."""
    return standardize_maps(torch.from_numpy(np.ascontiguousarray(maps.transpose(0, 3, 1, 2))))


def mirror_maps(maps: Tensor) -> Tensor:
    """Flip horizontally, which also negates u."""
    return maps.flip(-1) * maps.new_tensor([-1, 1, 1]).view(3, 1, 1)


def attenuate_strain(maps: Tensor) -> Tensor:
    """Strain is the noisiest channel, and differs most between flow methods."""
    return maps * maps.new_tensor([1, 1, 0.3]).view(3, 1, 1)


def convert_crop(maps: Tensor, source: Crop, target: Crop) -> Tensor:
    """Resample from the `source` crop to `target`, replicating the border where needed."""
    if source == target:
        return maps
    scale_x = source.eye_distance / target.eye_distance
    scale_y = source.eyes_to_mouth / target.eyes_to_mouth
    offset_y = (2 * source.eye_y - 1) - scale_y * (2 * target.eye_y - 1)
    matrix = maps.new_tensor([[scale_x, 0, 0], [0, scale_y, offset_y]])
    return warp_maps(maps, matrix.expand(len(maps), 2, 3))


def shift_maps(maps: Tensor, right: float, down: float) -> Tensor:
    """Translate the crop by fractions of its side."""
    matrix = maps.new_tensor([[1, 0, 2 * right], [0, 1, 2 * down]])
    return warp_maps(maps, matrix.expand(maps.shape[0], 2, 3))  # `len` is constant in ONNX


def warp_maps(maps: Tensor, matrices: Tensor) -> Tensor:
    grid = affine_grid(matrices, list(maps.shape), align_corners=False)
    return grid_sample(maps, grid, padding_mode="border", align_corners=False)
