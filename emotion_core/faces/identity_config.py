"""What defines an identity model: its config.json, and the alignment of its input."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

KIND = "identity"
CROP_SIZE = 112
# ArcFace's positions (Deng et al. 2019) of the eyes, nose and mouth corners in the crop, as x + iy.
LANDMARK_TEMPLATE = np.array([38.3 + 51.7j, 73.5 + 51.5j, 56.0 + 71.7j, 41.5 + 92.4j, 70.7 + 92.2j])
_CROP_SIDE_RANGE = (0.85, 1.25)  # in box heights; frontal faces and profiles fall within it


@dataclass(frozen=True)
class IdentityConfig:
    embedding_size: int = 128
    normalise_exposure: bool = (
        True  # each crop is shifted and scaled to a typical mean and contrast
    )


def compute_alignment(
    landmarks: NDArray[np.floating], box_height: float, margin: int = 0
) -> NDArray[np.float64]:
    """The (2, 3) similarity transform from crop to image pixels, for (5, 2) `landmarks`.

    `margin` adds that many crop pixels on each side. The scale is bounded by `box_height`, so
    collapsed or scattered landmarks still give a crop of the face.
    """
    points = landmarks[:, 0].astype(float) + 1j * landmarks[:, 1]
    centred = points - points.mean()
    covariance = np.vdot(centred, LANDMARK_TEMPLATE - LANDMARK_TEMPLATE.mean())
    scale = np.vdot(centred, centred).real / max(abs(covariance), 1e-9)
    low, high = (side * box_height / CROP_SIZE for side in _CROP_SIDE_RANGE)
    step = min(max(scale, low), high) * np.exp(-1j * np.angle(covariance))
    origin = points.mean() - step * (LANDMARK_TEMPLATE.mean() + margin * (1 + 1j))
    return np.array([[step.real, -step.imag, origin.real], [step.imag, step.real, origin.imag]])
