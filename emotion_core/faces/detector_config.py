"""The detector's configuration (saved as config.json) and its input and output conventions."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

KIND = "detector"
STRIDES = (8, 16, 32)
# An image whose brightest pixel is below TARGET_PEAK is amplified to it, by at most MAX_GAIN.
TARGET_PEAK, MAX_GAIN = 128.0, 8.0
PEAK_SAMPLING_STEP = 8  # pixels


@dataclass(frozen=True)
class DetectorConfig:
    context_depths: tuple[int, ...] = (0, 1, 1)  # residual blocks at each of STRIDES


@lru_cache(maxsize=16)
def compute_anchors(height: int, width: int) -> NDArray[np.float32]:
    """(cells, 3): the column, row and stride of each cell, in the order of the network's output."""
    grids = [np.mgrid[: height // s, : width // s, s : s + 1].reshape(3, -1) for s in STRIDES]
    return np.concatenate(grids, 1).T[:, [1, 0, 2]].astype(np.float32)
