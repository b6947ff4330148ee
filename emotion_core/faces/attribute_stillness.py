"""Telling a photograph on screen from a live face, for one track of a video.

Two crops of a photograph differ by an affine map, whatever the zoom, pan or fade. A calm listener
can hold as still as that for a second or two, so the tolerance grows with the track's duration.
"""

import cv2
import numpy as np
from numpy.typing import NDArray

_DURATIONS = (2.0, 5.0)  # seconds; a shorter track is never still
_MAX_RESIDUALS = (0.02, 0.08)  # at those durations, relative to the face's contrast
_SAMPLE_COUNT = 16
_LEFT, _TOP, _RIGHT, _BOTTOM = 12, 10, 52, 56  # brows to lips, in the crop's pixels
_ECC_CRITERIA = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 20, 1e-6)


def is_still_track(
    times: NDArray[np.floating], crops: NDArray[np.uint8], face_height: float
) -> bool:
    """`crops` are the face network's, at increasing `times` that span the track.

    Sixteen crops are enough. `face_height` is the track's median, in pixels.
    """
    if len(times) < 4 or (duration := times[-1] - times[0]) < _DURATIONS[0]:
        return False
    limit = np.interp(duration, _DURATIONS, _MAX_RESIDUALS)
    rows = np.unique(np.linspace(0, len(times) - 1, _SAMPLE_COUNT).round().astype(int))
    sigma = max(1.5, 75 / face_height)  # removes compression noise
    samples = [
        np.asarray(cv2.GaussianBlur(crops[r].astype(np.float32), (0, 0), sigma)) for r in rows
    ]
    reference = samples.pop(len(samples) // 2)[_TOP:_BOTTOM, _LEFT:_RIGHT].copy()
    changed = (sample for sample in samples if _measure_residual(reference, sample) > limit)
    next(changed, None)  # one outlier is allowed, such as a frame of a wipe
    return next(changed, None) is None


def _measure_residual(reference: NDArray[np.float32], crop: NDArray[np.float32]) -> float:
    """The share of `reference`'s deviation that no affine map of `crop` explains."""
    start = np.array([[1, 0, _LEFT], [0, 1, _TOP]], np.float32)
    try:
        correlation, _ = cv2.findTransformECC(
            reference, crop, start, cv2.MOTION_AFFINE, _ECC_CRITERIA, None, 1
        )  # type: ignore[call-overload]
    except cv2.error:  # no convergence: the crops are unrelated or flat
        return 1.0
    return float(np.sqrt(max(0, 1 - correlation**2)))
