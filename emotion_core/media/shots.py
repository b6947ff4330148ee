"""Shot boundary detection: hard cuts, and fades through black or white.

Differences are mean absolute differences between grey thumbnails, from 0 to 255.
"""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice, pairwise

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from emotion_core.media.frame import Frame, Pixels

# The flags after a given frame are reproduced by starting this many seconds before that frame.
CUT_RUN_UP_S = 3.0
_HISTORY_S = 2.5

_PREVIOUS_COUNT, _LOOKAHEAD_COUNT = 6, 5
# (minimum difference, minimum ratio to the neighbouring differences): from a weak cut between
# static shots to a strong one between moving shots.
_CUT_THRESHOLDS = ((4.0, 3.5), (14.0, 2.2), (28.0, 1.7))
_GAP_RATIO = 2.5  # a gap is this many times longer than the adjacent frame intervals
_MIN_GAP_S = 1.0  # after a longer loss of picture, the minimum difference suffices

_LOW_RATE_INTERVAL_S = 0.3
_LOW_RATE_MIN_DIFFERENCE, _LOW_RATE_MIN_RATIO, _LOW_RATE_STATIC_RATIO = 10.0, 1.25, 12.0
_MIN_RESIDUAL, _MIN_RESIDUAL_ALONE, _MIN_HISTOGRAM_DISTANCE = 0.3, 0.38, 6.5
_MIN_FLASH_GAIN = 50
_SEARCH_RADIUS, _BLOCK_SIZE = 4, (5, 5)  # in thumbnail pixels

_FADE_WINDOW_S, _MIN_FADE_SPACING_S = 2.0, 0.5
_BLACK_LEVEL, _WHITE_LEVEL = 40, 205
_MAX_BLANK_CONTRAST, _MIN_SCENE_CONTRAST, _BLANK_CONTRAST_RATIO = 12.0, 6.0, 0.25
_MAX_ABRUPT_SHARE = 0.8  # of a fade's brightness change that two frames may account for


@dataclass(slots=True)
class _Transition:
    """The change from the previous frame to the frame at `time`."""

    previous_time: float
    time: float
    before: Pixels
    after: Pixels
    difference: float
    brightness: float
    contrast: float  # standard deviation
    is_cut: bool = False
    is_blank: bool = False  # faded to nearly uniform black or white

    @property
    def interval(self) -> float:
        return self.time - self.previous_time


def mark_cuts(frames: Iterable[Frame]) -> Iterator[tuple[Frame, bool]]:
    """Yield each frame, and whether it starts a new shot."""
    history: deque[_Transition] = deque()
    for frame, current, upcoming in _iter_transitions(frames):
        while history and history[0].previous_time < current.previous_time - _HISTORY_S:
            history.popleft()
        current.is_blank = _is_blank(current, history)
        current.is_cut = _is_hard_cut(current, history, upcoming) or _is_fade(current, history)
        history.append(current)
        yield frame, current.is_cut


def _iter_transitions(
    frames: Iterable[Frame],
) -> Iterator[tuple[Frame, _Transition, list[_Transition]]]:
    """Yield each frame with its transition and the next `_LOOKAHEAD_COUNT` transitions."""
    pending: deque[tuple[Frame, _Transition]] = deque()
    last = None
    for frame in frames:
        sampled = cv2.resize(frame.grey, (128, 72), interpolation=cv2.INTER_NEAREST)
        after = np.asarray(cv2.resize(sampled, (32, 18), interpolation=cv2.INTER_AREA))
        before, previous_time = (last.after, last.time) if last else (after, frame.time)
        mean, deviation = cv2.meanStdDev(after)
        difference = _compute_difference(before, after)
        last = _Transition(
            previous_time, frame.time, before, after, difference, mean.item(), deviation.item()
        )
        pending.append((frame, last))
        if len(pending) > _LOOKAHEAD_COUNT:
            yield *pending.popleft(), [transition for _, transition in pending]
    while pending:
        yield *pending.popleft(), [transition for _, transition in pending]


def _compute_difference(first: Pixels, second: Pixels) -> float:
    return cv2.norm(first, second, cv2.NORM_L1) / first.size


def _is_hard_cut(
    current: _Transition, history: Sequence[_Transition], upcoming: list[_Transition]
) -> bool:
    if current.difference <= _CUT_THRESHOLDS[0][0]:
        return False
    previous = history[-1] if history and history[-1].interval else None
    following = upcoming[0] if upcoming else None
    intervals = [transition.interval for transition in (previous, following) if transition]
    is_gap = bool(intervals) and current.interval > _GAP_RATIO * max(intervals)
    if current.interval > _LOW_RATE_INTERVAL_S and not is_gap:
        return _is_low_rate_cut(previous, current, following)

    # After a flash the picture returns; after a black frame between two shots it does not.
    is_brighter = current.brightness > current.before.mean()
    later = upcoming if is_brighter else upcoming[:1]
    difference = min(_compute_difference(current.before, t.after) for t in [current, *later])
    earlier = list(islice((t for t in reversed(history) if not t.is_cut), _PREVIOUS_COUNT))
    baseline = max((t.difference for t in earlier + upcoming[1:3]), default=0.0)
    if current.interval > _MIN_GAP_S:
        baseline = 0.0
    return any(difference > max(minimum, ratio * baseline) for minimum, ratio in _CUT_THRESHOLDS)


def _is_low_rate_cut(
    previous: _Transition | None, current: _Transition, following: _Transition | None
) -> bool:
    """At low frame rates motion changes as much as a cut, and adjacent frames can both be cuts."""
    if following and _is_flash(current, following):
        return False
    before, after = current.before, current.after
    if previous and _is_flash(previous, current):
        before, previous = previous.before, None
    adjacent = [transition for transition in (previous, following) if transition]
    # The change must also hold against the next frame on each side.
    pairs = [(before, after)]
    pairs += [(previous.before, after)] if previous else []
    pairs += [(before, following.after)] if following else []
    difference = min(_compute_difference(first, second) for first, second in pairs)
    if difference <= _LOW_RATE_MIN_DIFFERENCE:
        return False
    if adjacent and difference > _LOW_RATE_STATIC_RATIO * max(t.difference for t in adjacent):
        return True
    # A change of exposure leaves no residual, and motion preserves the histogram.
    residual = _compute_motion_residual(before, after)
    if residual <= _MIN_RESIDUAL:
        return False
    if _compute_difference(np.sort(before, None), np.sort(after, None)) > _MIN_HISTOGRAM_DISTANCE:
        return difference > _LOW_RATE_MIN_RATIO * min((t.difference for t in adjacent), default=0)
    baseline = min((_compute_motion_residual(t.before, t.after) for t in adjacent), default=0.0)
    return residual > max(_MIN_RESIDUAL_ALONE, _LOW_RATE_MIN_RATIO * baseline)


def _is_flash(first: _Transition, second: _Transition) -> bool:
    """Whether the frame between two transitions is much brighter than both of its neighbours."""
    return first.brightness > _MIN_FLASH_GAIN + max(float(first.before.mean()), second.brightness)


def _compute_motion_residual(before: Pixels, after: Pixels) -> float:
    """Return the difference left after block matching, in standard deviations of brightness."""
    first, second = ((image - image.mean()) / (image.std() + 2) for image in (before, after))
    residual = 0.0
    for source, target in ((first, second), (second, first)):
        padded = np.pad(target, _SEARCH_RADIUS, "edge")
        errors = np.abs(sliding_window_view(padded, source.shape) - source)
        block_errors = [cv2.blur(error, _BLOCK_SIZE) for error in errors.reshape(-1, *source.shape)]
        residual += float(np.min(block_errors, axis=0).mean()) / 2
    return residual


def _select_recent(history: Sequence[_Transition], since: float) -> list[_Transition]:
    return [transition for transition in history if transition.time >= since]


def _is_blank(current: _Transition, history: Sequence[_Transition]) -> bool:
    if _BLACK_LEVEL < current.brightness < _WHITE_LEVEL or current.contrast > _MAX_BLANK_CONTRAST:
        return False
    recent = _select_recent(history, current.time - _FADE_WINDOW_S)
    scene_contrast = max((transition.contrast for transition in recent), default=0.0)
    return scene_contrast > max(_MIN_SCENE_CONTRAST, current.contrast / _BLANK_CONTRAST_RATIO)


def _is_fade(current: _Transition, history: Sequence[_Transition]) -> bool:
    """Whether `current` is the first blank frame of a gradual change. A flash starts abruptly."""
    if not current.is_blank:
        return False
    if any(t.is_blank for t in _select_recent(history, current.time - _MIN_FADE_SPACING_S)):
        return False
    recent = _select_recent(history, current.time - _FADE_WINDOW_S)
    scene_contrast = max(transition.contrast for transition in recent)
    start = max(i for i, t in enumerate(recent) if t.contrast >= 0.95 * scene_contrast)
    levels = [transition.brightness for transition in recent[start:]] + [current.brightness]
    steps = sorted(abs(after - before) for before, after in pairwise(levels))
    return sum(steps[-2:]) < _MAX_ABRUPT_SHARE * abs(levels[-1] - levels[0])
