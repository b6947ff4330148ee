"""Batches of mosaics for the detector, composed and degraded on the training device."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from emotion_core.faces.detector_config import MAX_GAIN, PEAK_SAMPLING_STEP, TARGET_PEAK
from emotion_core.training import degradations
from emotion_core.training.datasets.detector_tiles import TILE_SIZE, TileKind, TileSet
from emotion_core.training.degradations import sample_uniform

# A detection with a lower consensus is a mined negative. In scenes, those are hands, backs of heads
# and clutter. In portraits, a low consensus mostly means a face that the crop truncates.
_MIN_CONSENSUS = {TileKind.SCENE: 0.43, TileKind.ANIMAL: 0.85, TileKind.PORTRAIT: 0.15}
_KIND_SHARES = {TileKind.SCENE: 0.5, TileKind.ANIMAL: 0.22, TileKind.PORTRAIT: 0.28}
_MIN_CROP_RESOLUTION = 160  # a smaller cell is supersampled, so that it does not alias


@dataclass(frozen=True)
class Mosaics:
    images: Tensor  # (batch, 3, size, size) BGR from 0 to 255
    grid_size: int  # each image has grid_size x grid_size crops, in row-major order
    boxes: (
        Tensor  # (batch, crops, MAX_BOXES, 4): faces as xyxy in image pixels, clipped to the crop
    )
    consensus: Tensor  # (batch, crops, MAX_BOXES): 0 for padding and for mined negatives
    zoom: Tensor  # (batch, crops): image pixels per tile pixel
    is_animal: Tensor  # (batch, crops)


class MosaicSampler:
    def __init__(self, tiles: TileSet, device: torch.device) -> None:
        self._device, self._kinds, self._boxes = device, tiles.kinds, tiles.boxes
        self._images = torch.from_numpy(tiles.decode_images()).to(device)
        consensus = tiles.boxes[..., 4]
        min_consensus = np.array([_MIN_CONSENSUS[kind] for kind in TileKind])[tiles.kinds, None]
        self._consensus = np.where(consensus >= min_consensus, consensus, 0)

    def compute_weights(self, is_included: NDArray[np.bool_]) -> NDArray[np.float64]:
        """Each tile's sampling probability. Tiles with a detection, true or false, count more."""
        consensus = self._boxes[..., 4].max(1)
        emphasis = np.where(self._kinds == TileKind.ANIMAL, 30 * consensus**2, 2 * (consensus > 0))
        weights = is_included * (1.0 + emphasis).astype(np.float64)
        for kind, share in _KIND_SHARES.items():
            if total := weights[self._kinds == kind].sum():
                weights[self._kinds == kind] *= share / total
        return weights / weights.sum()

    def sample_mosaics(
        self,
        weights: NDArray[np.float64],
        count: int,
        size: int,
        grid_size: int,
        rng: np.random.Generator,
    ) -> Mosaics:
        """`count` mosaics of `size` pixels, which must be a multiple of `grid_size`."""
        crop_size, shape = size // grid_size, (count, grid_size**2)
        indices = rng.choice(len(weights), count * grid_size**2, p=weights)
        centre, extent = self._choose_windows(indices, crop_size, rng)

        corners = self._boxes[indices, :, None, :2] + self._boxes[indices, :, None, 2:4] * [
            [0],
            [1],
        ]
        corners = ((corners - centre[:, None, None]) / extent[:, None, None] + 0.5).clip(0, 1)
        origins = np.tile(np.mgrid[:grid_size, :grid_size].reshape(2, -1)[::-1].T, (count, 1))
        boxes = (np.sort(corners, 2) + origins[:, None, None]) * crop_size

        crops = self._crop_tiles(indices, centre, extent, crop_size)
        images = crops.view(count, grid_size, grid_size, 3, crop_size, crop_size)
        return Mosaics(
            images.permute(0, 3, 1, 4, 2, 5).reshape(count, 3, size, size),
            grid_size,
            self._to_device(boxes.reshape(*shape, -1, 4)),
            self._to_device(self._consensus[indices].reshape(*shape, -1)),
            self._to_device((crop_size / extent[:, 1]).reshape(shape)),
            self._to_device((self._kinds[indices] == TileKind.ANIMAL).reshape(shape)) > 0,
        )

    def _choose_windows(
        self, indices: NDArray[np.int64], crop_size: int, rng: np.random.Generator
    ) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """Each crop's centre and extent in tile pixels. A negative width mirrors the crop."""
        count, boxes = len(indices), self._boxes[indices]
        # Most crops are centred near a detection, preferably a large one.
        box = boxes[np.arange(count), (boxes[..., 3] * rng.random(boxes.shape[:2])).argmax(1)]
        is_centred = (box[:, 3] > 0) & (rng.random(count) < 0.8)
        centre = np.where(
            is_centred[:, None], box[:, :2] + box[:, 2:4] / 2, rng.uniform(0, TILE_SIZE, (count, 2))
        )
        is_portrait = self._kinds[indices] == TileKind.PORTRAIT
        min_side = np.where(is_portrait, 150, max(40, crop_size / 5))
        side = np.exp(rng.uniform(np.log(min_side), math.log(1.15 * TILE_SIZE)))
        # Face-filling crops, down to a part of a face.
        is_filling = is_centred & (box[:, 3] > 30) & (rng.random(count) < 0.15)
        side = np.where(is_filling, box[:, 3] * rng.uniform(0.4, 1.5, count), side)
        # Scenes were resized to squares, so their aspect ratio varies more.
        aspect = np.exp(rng.uniform(-1, 1, count) * np.where(is_portrait, 0.08, 0.3))
        extent = np.column_stack([side * aspect**0.5, side / aspect**0.5])
        centre += rng.uniform(-0.35, 0.35, (count, 2)) * extent
        # The others extend past the tile, which gives black bars and truncated faces.
        slack = np.abs(TILE_SIZE - extent) / 2
        inside = centre.clip(TILE_SIZE / 2 - slack, TILE_SIZE / 2 + slack)
        centre = np.where(rng.random((count, 1)) < 0.85, inside, centre)
        extent[:, 0] *= rng.choice([-1, 1], count)
        return centre, extent

    def _crop_tiles(
        self,
        indices: NDArray[np.int64],
        centre: NDArray[np.float64],
        extent: NDArray[np.float64],
        crop_size: int,
    ) -> Tensor:
        factor = math.ceil(_MIN_CROP_RESOLUTION / crop_size)
        offsets = (torch.arange(crop_size * factor, device=self._device) + 0.5) / (
            crop_size * factor
        )
        start, length = self._to_device(np.stack([centre - extent / 2, extent]) * 2 / TILE_SIZE)
        x, y = (start[..., None] + length[..., None] * offsets - 1).unbind(1)
        grid = torch.stack(torch.broadcast_tensors(x[:, None], y[:, :, None]), 3)
        tiles = self._images[self._to_device(indices).long()].permute(0, 3, 1, 2).float()
        crops = functional.grid_sample(tiles, grid, align_corners=False)
        return functional.avg_pool2d(crops, factor).contiguous()

    def _to_device(self, values: np.ndarray) -> Tensor:
        return torch.from_numpy(values.astype(np.float32)).to(self._device, non_blocking=True)


def jitter_colours(images: Tensor) -> Tensor:
    """Mild changes that the teacher sees too."""
    saturation = sample_uniform(images, 0, 1.5, probability=0.3, default=1)
    tint = torch.stack([sample_uniform(images, 0.8, 1.2, 0.4, default=1) for _ in range(3)], 1)
    return degradations.apply_tint(degradations.adjust_saturation(images, saturation), tint)


def degrade_images(images: Tensor) -> Tensor:
    """Blur, low light and noise that only the student sees, then the gain of inference."""
    images = degradations.apply_blur(images, sample_uniform(images, 0.4, 1.2, probability=0.1))
    is_dark = sample_uniform(images, 1, 2, probability=0.3) > 0
    exposure = torch.where(is_dark, sample_uniform(images, math.log(0.05), math.log(0.6)).exp(), 1)
    gamma = sample_uniform(images, 0.8, 1.8, probability=0.25, default=1)
    images = degradations.adjust_exposure(images, exposure, gamma)
    # Downscaling for the pyramid reduces noise, so low values are the most frequent.
    noise = 5 * sample_uniform(images, 0, 1) ** 1.5
    noise = noise * (is_dark | (sample_uniform(images, 1, 2, probability=0.15) > 0))
    images = degradations.add_noise(images, noise)

    peak = images[:, 1, ::PEAK_SAMPLING_STEP, ::PEAK_SAMPLING_STEP].amax((1, 2))
    gain = (TARGET_PEAK / peak.clamp_min(1)).clamp(1, MAX_GAIN)
    # At inference, a bright region elsewhere in the frame reduces the gain.
    gain = gain ** sample_uniform(images, 0, 1, probability=0.4, default=1)
    return degradations.adjust_exposure(images, gain)
