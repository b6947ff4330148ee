"""Blinks from one track's AU45."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

MAX_FRAME_INTERVAL = 0.11  # seconds; at longer intervals a blink can fall between two frames
_MAX_CLOSING_S, _MAX_OPENING_S = 0.2, 0.35
_MIN_RISE = 0.18
_MIN_FALL = 0.12  # lower, since a blink often ends in a downward look


@dataclass(frozen=True)
class Blink:
    """Seconds. `start` and `end` are the nearest frames in which the eyes are mostly open."""

    start: float
    peak: float
    end: float


def detect_blinks(times: NDArray[np.floating], closure: NDArray[np.floating]) -> list[Blink]:
    """A blink is a quick rise and fall of `closure` (AU45), whatever the person's resting level.

    `times` increase. `closure` is NaN where the face was not measured; no blink spans a gap.
    """
    blinks: list[Blink] = []
    for run in _split_runs(times, closure):
        time, value = times[run], closure[run]
        for peak in np.flatnonzero((value[1:-1] > value[:-2]) & (value[1:-1] >= value[2:])) + 1:
            first, last = np.searchsorted(time, time[peak] + [-_MAX_CLOSING_S, _MAX_OPENING_S])
            before, after = (
                _measure_drops(value[peak], side)
                for side in (value[first:peak][::-1], value[peak + 1 : last])
            )
            rise, fall = before.max(initial=0), after.max(initial=0)
            if rise >= _MIN_RISE and fall >= _MIN_FALL:
                start = peak - 1 - np.argmax(before >= 0.75 * rise)
                end = peak + 1 + np.argmax(after >= 0.75 * fall)
                if not blinks or time[peak] > blinks[-1].end:
                    blinks.append(Blink(*time[[start, peak, end]].tolist()))
    return blinks


def _measure_drops(peak: float, neighbors: NDArray[np.floating]) -> NDArray[np.floating]:
    """How far each neighbour lies below `peak`, up to the first one that is higher."""
    drops = peak - neighbors
    return drops[np.logical_and.accumulate(drops >= 0)]


def _split_runs(
    times: NDArray[np.floating], values: NDArray[np.floating]
) -> list[NDArray[np.intp]]:
    """Indices of each run of measured frames."""
    rows = np.flatnonzero(np.isfinite(values))
    runs = np.split(rows, np.flatnonzero(np.diff(times[rows]) > MAX_FRAME_INTERVAL) + 1)
    return [run for run in runs if len(run) > 2]
