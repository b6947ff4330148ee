"""Detection of transient peaks in a few seconds of a face's movement signals."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from emotion_core.micro.spotting.actions import ACTIONS, JAW, LIDS, RESIDUAL
from emotion_core.micro.spotting.records import MIN_STRENGTH

Values = NDArray[np.float64]

_MAX_DURATION_S = 0.5
# Apex to onset or offset.
_HALF_DURATIONS_S = np.array([0.04, 0.08, 0.125, 0.17, 0.21, 0.25])[:, None]
_BOUNDARY_SLOPE_RATIOS = (0.25, 0.55)  # relative to the steepest slope; 0.55 handles slow drift
_MIN_SEPARATION_S = 0.3  # between apexes
# Baseline windows before the onset and after the offset.
_NEAR_CONTEXT_S, _FAR_CONTEXT_S = (0.15, 0.7)
# Context needed on each side of an apex.
CONTEXT_RADIUS_S = _MIN_SEPARATION_S + _MAX_DURATION_S / 2 + _FAR_CONTEXT_S

_SYLLABLE_S, _SYLLABLE_SPEED = 0.08, 9.25  # jaw speed in % of the eye distance per second
_SPEECH_RADIUS_S, _MIN_SPEECH_FRACTION = 0.75, 0.13

_WEIGHTS = np.array([action.weight for action in ACTIONS])
_IS_BROW = np.array([action.region == "brow" for action in ACTIONS])
_IS_BLINK_CORRELATED = np.array([action.is_blink_correlated for action in ACTIONS])

# Noise model, in % of the eye distance: a floor plus a gain for each confounding signal.
_NOISE_FLOOR = 0.5
_FULL_STRENGTH_HEIGHT = 115  # pixels; in smaller faces, codec motion rounding resembles movement
_JITTER_GAIN, _MAX_JITTER = 4.4, 1.2  # jitter above the maximum is movement, not noise
_NEAR_GAIN, _FAR_SPEED_GAIN, _RESIDUAL_GAIN = 0.077, 0.022, 0.042
_EYELID_GAINS = np.select([_IS_BLINK_CORRELATED, _IS_BROW], [0.12, 0.035], 0)
_JAW_GAINS = np.where(_IS_BROW, 0, 0.077)
_SPEECH_PENALTIES = np.array(
    [{"brow": 0.18, "chin": 6.0}.get(action.region, 1.8) for action in ACTIONS]
)
_DURATION_WEIGHTS = (0.15 / _HALF_DURATIONS_S) ** 0.15  # longer windows accumulate more drift


@dataclass(frozen=True)
class Peak:
    onset: int  # row indices into the signals
    apex: int
    offset: int
    region: str
    strength: float


@dataclass
class Signals:
    times: Values  # (n,), increasing, n >= 2
    values: Values  # (n, signals)
    face_heights: Values  # (n,) pixels

    def find_peaks(self, start: float, end: float) -> list[Peak]:
        """Find the peaks whose apex is in [start, end)."""
        rows = np.flatnonzero(
            (self.times >= start - _MIN_SEPARATION_S) & (self.times < end + _MIN_SEPARATION_S)
        )
        times = self.times[rows]
        by_action = self._compute_strengths(times)
        strengths = (
            by_action.max(1) * np.minimum(self.face_heights[rows] / _FULL_STRENGTH_HEIGHT, 1) ** 0.5
        )
        neighbours = np.where(
            np.abs(times[:, None] - times) <= _MIN_SEPARATION_S, strengths, -np.inf
        )
        is_peak = (neighbours.argmax(1) == np.arange(len(rows))) & (strengths >= MIN_STRENGTH)
        peaks = []
        for i in np.flatnonzero(is_peak & (times >= start) & (times < end)):
            apex, action = int(rows[i]), int(by_action[i].argmax())
            for slope_ratio in _BOUNDARY_SLOPE_RATIOS:
                onset, offset = (
                    self._find_boundary(apex, action, direction, slope_ratio)
                    for direction in (-1, 1)
                )
                if self.times[offset] - self.times[onset] <= _MAX_DURATION_S:
                    peaks.append(Peak(onset, apex, offset, ACTIONS[action].region, strengths[i]))
                    break
        return peaks

    def is_speaking(self, time: float) -> bool:
        return bool(self._compute_speech_score(np.array([time]))[0] >= 1)

    def _compute_strengths(self, times: Values) -> Values:
        """(times, actions) signal-to-noise ratios of an apex, maximised over the durations."""
        onsets, offsets = times - _HALF_DURATIONS_S, times + _HALF_DURATIONS_S
        apex = self._interpolate_rows(self.values, times)
        before, after = self._interpolate_rows(self.values, np.stack([onsets, offsets]))
        earlier, later = self._interpolate_rows(
            self.values, np.stack([onsets - _NEAR_CONTEXT_S, offsets + _NEAR_CONTEXT_S])
        )
        # A step (a keyframe, or the start of a held smile) does not return, and scores 0.
        amplitude = np.minimum(apex - before, apex - after)

        edges = np.stack([onsets - _FAR_CONTEXT_S, onsets, offsets, offsets + _FAR_CONTEXT_S])
        paths = np.diff(self._interpolate_rows(self._cumulative_path, edges), axis=0)
        jitters = np.diff(self._interpolate_rows(self._cumulative_jitter, edges), axis=0)
        seconds = np.diff(self._clip_times(edges), axis=0)
        far_s = np.maximum(seconds[0] + seconds[2], 0.05)[..., None]
        far_speed, jitter = (paths[0] + paths[2]) / far_s, (jitters[0] + jitters[2]) / far_s
        during = paths[1] / 2
        context_noise = _NEAR_GAIN * (abs(before - earlier) + abs(after - later))
        context_noise += _FAR_SPEED_GAIN * far_speed
        noise = (
            np.maximum(_NOISE_FLOOR, _JITTER_GAIN * jitter[..., : len(ACTIONS)])
            + context_noise[..., : len(ACTIONS)]
            + _RESIDUAL_GAIN * during[..., [RESIDUAL]]
            + _EYELID_GAINS * during[..., [LIDS]]
            + _JAW_GAINS * during[..., [JAW]]
            + _SPEECH_PENALTIES
            * np.interp(self._compute_speech_score(times), [0.7, 1.7], [0, 1])[:, None]
        )
        is_in_range = (onsets >= self.times[0]) & (offsets <= self.times[-1])
        strengths = (
            amplitude[..., : len(ACTIONS)] / noise * (is_in_range * _DURATION_WEIGHTS)[..., None]
        )
        return strengths.max(0) * _WEIGHTS

    def _find_boundary(self, apex: int, action: int, direction: int, slope_ratio: float) -> int:
        """The row where the slope from `apex` flattens; `direction` is -1 (onset) or 1."""
        times, values = self.times[apex::direction], self.values[apex::direction, action]
        steepest, row = 0.0, 0
        while row + 1 < len(times) and abs(times[row] - times[0]) <= _MAX_DURATION_S:
            # A 60 ms lookahead skips noise and duplicated frames.
            lookahead = self._interpolate_rows(
                self.values, times[row : row + 1] + direction * 0.06
            )[0, action]
            drop = values[row] - lookahead
            if row and drop < slope_ratio * steepest:
                break
            steepest, row = max(steepest, drop), row + 1
        return apex + direction * row

    def _compute_speech_score(self, times: Values) -> Values:
        """At least 1 where the jaw both opens and closes for `_MIN_SPEECH_FRACTION` of the time."""
        edges = np.stack([times - _SPEECH_RADIUS_S, times + _SPEECH_RADIUS_S])
        seconds = np.diff(self._interpolate_rows(self._cumulative_jaw_seconds, edges), axis=0)[
            0
        ].min(1)
        return (
            seconds
            / np.maximum(np.diff(self._clip_times(edges), axis=0)[0], 1)
            / _MIN_SPEECH_FRACTION
        )

    @cached_property
    def _cumulative_jaw_seconds(self) -> Values:
        speed = self._compute_velocities(_SYLLABLE_S)[:, [JAW]]
        return self._integrate_rates(speed * [1, -1] > _SYLLABLE_SPEED)

    @cached_property
    def _cumulative_path(self) -> Values:
        """Path length of each signal, at a time scale that is independent of the frame rate."""
        return self._integrate_rates(np.abs(self._compute_velocities(0.04)))

    @cached_property
    def _cumulative_jitter(self) -> Values:
        """Integrated high-frequency deviation, which noise causes and muscles do not."""
        before, after = self._interpolate_rows(
            self.values, self.times + np.array([[-0.04], [0.04]])
        )
        return self._integrate_rates(
            np.minimum(np.abs(self.values - (before + after) / 2), _MAX_JITTER)
        )

    def _compute_velocities(self, interval_s: float) -> Values:
        return (
            self.values - self._interpolate_rows(self.values, self.times - interval_s)
        ) / interval_s

    def _integrate_rates(self, rates: NDArray) -> Values:
        return np.cumsum(rates * np.diff(self.times, prepend=self.times[0])[:, None], axis=0)

    def _clip_times(self, times: Values) -> Values:
        return np.clip(times, self.times[0], self.times[-1])

    def _interpolate_rows(self, table: Values, times: Values) -> Values:
        """Linearly interpolate `table` at `times`, clamped at both ends."""
        position = np.interp(times, self.times, np.arange(len(self.times)))
        low = np.minimum(position.astype(int), len(self.times) - 2)
        return table[low] + (table[low + 1] - table[low]) * (position - low)[..., None]
