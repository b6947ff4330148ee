"""Rules that turn stored faces and scores into the reported values."""

from collections.abc import Iterator, Mapping

import numpy as np
from numpy.typing import NDArray

from emotion_core.faces.detections import Floats

SMOOTHING_RADIUS_S = 0.3
MIN_SCORE_MARGIN = 0.15  # a top score that leads the second by less is unclear
_MAX_CHUNK_LENGTH = 20_000


def to_track_ticks(tracks: NDArray[np.integer], times: NDArray[np.float64]) -> NDArray[np.int64]:
    """Microseconds on one axis, on which no two tracks come near each other."""
    microseconds = np.rint(times * 1e6)
    return tracks.astype(np.int64) * 10**11 + microseconds.astype(np.int64)


def smooth_scores(
    scores: Floats, times: NDArray[np.float64], tracks: NDArray[np.integer]
) -> Floats:
    """A centred, triangular moving average in time, within each track."""
    if not len(scores):
        return scores
    ticks = to_track_ticks(tracks, times)
    order = np.argsort(ticks)
    ticks = ticks[order]
    radius = round(SMOOTHING_RADIUS_S / 2 * 1e6)
    low = np.searchsorted(ticks, ticks - radius)
    high = np.searchsorted(ticks, ticks + radius, "right")
    values = scores[order].astype(np.float64)
    for _ in range(2):  # two box filters make a triangular one
        sums = np.pad(values.cumsum(0), ((1, 0), (0, 0)))
        values = (sums[high] - sums[low]) / (high - low)[:, None]
    smoothed = np.empty_like(scores)
    smoothed[order] = values.clip(0)
    return smoothed


def is_close_call(scores: Floats) -> NDArray[np.bool_]:
    ranked = np.sort(scores, -1)
    return ranked[..., -1] - ranked[..., -2] < MIN_SCORE_MARGIN


def is_measurable(faces: Mapping[str, np.ndarray] | NDArray[np.void]) -> NDArray[np.bool_]:
    """`faces` holds per-face columns: stored records, or those of a batch."""
    return faces["unmeasurable_reason"] == 0


def clip_boxes(xywh: Floats, size_wh: tuple[int, int]) -> NDArray[np.int32]:
    """Round boxes to whole pixels, and clip them to the image."""
    corner = np.rint(xywh[:, :2]).clip(0, (size_wh[0] - 1, size_wh[1] - 1))
    end = np.rint(xywh[:, :2] + xywh[:, 2:]).clip(corner + 1, size_wh)
    return np.hstack([corner, end - corner]).astype(np.int32)


def compute_frame_durations(times: NDArray[np.float64]) -> NDArray[np.float64]:
    """How long each frame is shown. A gap of lost frames is not added to the frame before it."""
    steps = np.diff(times)
    median_step = float(np.median(steps)) if len(steps) else 1 / 30
    steps[steps > max(1.0, 4 * median_step)] = median_step
    return np.append(steps, median_step)


def iter_row_chunks(
    face_offsets: NDArray[np.int64], low: int, high: int
) -> Iterator[tuple[int, int]]:
    """Split the frame rows from `low` to `high` into ranges with few enough frames and faces."""
    while low < high:
        limit = int(np.searchsorted(face_offsets, face_offsets[low] + _MAX_CHUNK_LENGTH))
        stop = min(high, low + _MAX_CHUNK_LENGTH, max(low + 1, limit))
        yield low, stop
        low = stop
