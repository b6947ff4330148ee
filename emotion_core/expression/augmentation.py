"""Random distortions of face crops: box jitter, blur, lighting, compression and occlusion."""

from collections.abc import Callable

import cv2
import numpy as np
from numpy.typing import NDArray

Crop = NDArray[np.uint8]
Distortion = Callable[[Crop, np.random.Generator], Crop]


def apply_jitter(crop: Crop, rng: np.random.Generator) -> Crop:
    size = len(crop)
    centre = np.full(2, (size - 1) / 2)
    angle, zoom = rng.normal(0, 8), np.exp(rng.uniform(-0.12, 0.2))
    matrix = np.asarray(cv2.getRotationMatrix2D(tuple(centre), angle, zoom), np.float64)
    matrix[0, :2] *= np.exp(rng.uniform(-0.08, 0.08))
    matrix[:, 2] = centre - matrix[:, :2] @ centre + rng.uniform(-0.08, 0.08, 2) * size
    warped = cv2.warpAffine(
        crop, matrix, (size, size), flags=cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE
    )
    return np.asarray(warped)


def apply_blur(crop: Crop, rng: np.random.Generator) -> Crop:
    """Defocus, or resample to a width of 18 to 36 pixels."""
    if rng.random() < 0.5:
        return np.asarray(cv2.GaussianBlur(crop, (0, 0), rng.uniform(0.5, 1.3)))
    side = int(rng.integers(18, 37))
    small = cv2.resize(crop, (side, side), interpolation=cv2.INTER_AREA)
    return np.asarray(cv2.resize(small, crop.shape[::-1], interpolation=cv2.INTER_LINEAR))


def apply_relighting(crop: Crop, rng: np.random.Generator) -> Crop:
    """Apply a random gamma and a linear illumination gradient."""
    ramp = np.linspace(-1, 1, len(crop), dtype=np.float32)
    light = 1 + rng.uniform(-0.4, 0.4) * ramp + rng.uniform(-0.25, 0.25) * ramp[:, None]
    return _to_uint8(255 * (crop / np.float32(255)) ** np.exp(rng.uniform(-0.5, 0.5)) * light)


def apply_low_light(crop: Crop, rng: np.random.Generator) -> Crop:
    noise = rng.standard_normal(crop.shape, dtype=np.float32) * rng.uniform(0.5, 3)
    return _to_uint8(crop * np.float32(rng.uniform(0.15, 0.5)) + noise)


def apply_compression(crop: Crop, rng: np.random.Generator) -> Crop:
    _, jpeg = cv2.imencode(".jpg", crop, [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(20, 70))])
    return np.asarray(cv2.imdecode(jpeg, cv2.IMREAD_GRAYSCALE))


def apply_occlusion(crop: Crop, rng: np.random.Generator) -> Crop:
    """Fill a random rectangle, as a hand, a microphone or a subtitle would."""
    height, width = rng.integers(6, 20, 2)
    top, left = rng.integers(len(crop) - height), rng.integers(len(crop) - width)
    occluded = crop.copy()
    occluded[top : top + height, left : left + width] = rng.integers(256)
    return occluded


DistortionProbabilities = tuple[tuple[Distortion, float], ...]
PHOTO_DISTORTIONS: DistortionProbabilities = (
    (apply_jitter, 0.9),
    (apply_occlusion, 0.3),
    (apply_relighting, 0.5),
)
VIDEO_DISTORTIONS: DistortionProbabilities = (
    *PHOTO_DISTORTIONS,
    (apply_blur, 0.2),
    (apply_low_light, 0.15),
    (apply_compression, 0.15),
)


def augment_crops(
    crops: NDArray[np.uint8],
    rng: np.random.Generator,
    distortions: DistortionProbabilities = VIDEO_DISTORTIONS,
) -> NDArray[np.uint8]:
    """Return a randomly mirrored and distorted copy of (batch, size, size) `crops`."""
    augmented_crops = np.empty_like(crops)
    for index, crop in enumerate(crops):
        if rng.random() < 0.5:
            crop = np.ascontiguousarray(crop[:, ::-1])
        augmented_crops[index] = distort_crop(crop, rng, distortions)
    return augmented_crops


def distort_crop(
    crop: Crop, rng: np.random.Generator, distortions: DistortionProbabilities
) -> Crop:
    for distort, probability in distortions:
        if rng.random() < probability:
            crop = distort(crop, rng)
    return crop


def _to_uint8(values: NDArray[np.floating]) -> Crop:
    return np.clip(np.rint(values), 0, 255).astype(np.uint8)
