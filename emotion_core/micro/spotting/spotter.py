"""Streaming micro-expression spotting: tracked faces in, events and measured spans out."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from emotion_core.faces.alignment import estimate_head_turn
from emotion_core.faces.detections import Detections
from emotion_core.media.frame import Frame
from emotion_core.micro.crop import Crop
from emotion_core.micro.spotting.actions import RESIDUAL
from emotion_core.micro.spotting.event_map import compute_event_map
from emotion_core.micro.spotting.peaks import CONTEXT_RADIUS_S, Peak, Signals
from emotion_core.micro.spotting.records import EVENT, REGIONS, SPAN, SpottingResult
from emotion_core.micro.spotting.sparse_flow import Sample, sample_face

MIN_FACE_HEIGHT = 56  # pixels
MAX_HEAD_TURN = 50  # degrees
_MIN_EYE_DISTANCE = 0.15  # in face heights; below it, the landmarks are unreliable
_MIN_STEP_S, _MAX_STEP_S = 0.016, 0.21  # between two samples of a face
_MAX_RESIDUAL = 2.0  # in % of the eye distance; more non-rigid motion means occlusion or blur
_BLOCK_S = 0.5  # searched at a time; nothing shorter is measured


class TrackedFrame(Protocol):
    frame: Frame
    faces: Detections
    tracks: list[int]


@dataclass
class _SampleBuffer:
    """The recent samples of a face that has been followed without a break."""

    samples: list[Sample]
    emitted_until: float


class Spotter:
    """Results lag the frames by under 2 s, and do not depend on how those are batched.

    Events get a flow map in the framing `crop`, or none without it.
    """

    def __init__(self, crop: Crop | None) -> None:
        self._crop = crop
        self._buffers: dict[int, _SampleBuffer] = {}
        self._events: list[NDArray[np.void]] = []
        self._spans: list[tuple[int, float, float, bool]] = []

    def update(self, observations: Sequence[TrackedFrame]) -> SpottingResult:
        turns = iter(_estimate_usable_turns(observations))
        for observation in observations:
            frame = observation.frame
            for track, buffer in list(self._buffers.items()):
                if frame.time - buffer.samples[-1].time > _MAX_STEP_S:
                    self._flush_track(track)
            for row, track in enumerate(observation.tracks):
                if (turn := next(turns)) is not None:
                    self._add_sample(track, frame, observation.faces[row : row + 1], turn)
        return self._pop_results()

    def finish(self) -> SpottingResult:
        for track in list(self._buffers):
            self._flush_track(track)
        return self._pop_results()

    def get_state(self) -> dict[str, np.ndarray]:
        buffers = self._buffers.values()
        samples = [sample for buffer in buffers for sample in buffer.samples]
        return {
            "tracks": np.array(list(self._buffers), np.int64),
            "lengths": np.array([len(buffer.samples) for buffer in buffers], np.int64),
            "emitted_until": np.array([buffer.emitted_until for buffer in buffers]),
            **{field.name: _stack_field(samples, field.name) for field in fields(Sample)},
        }

    def restore_state(self, state: Mapping[str, np.ndarray]) -> None:
        rows = zip(*(state[field.name] for field in fields(Sample)), strict=True)
        buffers = zip(
            state["tracks"].tolist(), state["lengths"], state["emitted_until"], strict=True
        )
        self._buffers = {
            track: _SampleBuffer([Sample(*next(rows)) for _ in range(length)], emitted_until)
            for track, length, emitted_until in buffers
        }

    def _add_sample(self, track: int, frame: Frame, face: Detections, turn: float) -> None:
        buffer = self._buffers.get(track)
        last = buffer.samples[-1] if buffer else None
        if last and frame.time - last.time < _MIN_STEP_S:
            return
        sample = sample_face(frame, face, turn, last)
        if last and sample.signals[RESIDUAL] - last.signals[RESIDUAL] > _MAX_RESIDUAL:
            self._flush_track(track, frame.time)
        buffer = self._buffers.setdefault(track, _SampleBuffer([], frame.time))
        buffer.samples.append(sample)
        while frame.time >= buffer.emitted_until + _BLOCK_S + CONTEXT_RADIUS_S:
            self._emit_block(track, buffer, buffer.emitted_until + _BLOCK_S)

    def _flush_track(self, track: int, max_end: float = np.inf) -> None:
        buffer = self._buffers.pop(track)
        times = [sample.time for sample in buffer.samples]
        if times[-1] - times[0] >= _BLOCK_S:
            # The last frame lasts as long as any, but must not reach the frame after it.
            end = min(times[-1] + np.diff(times).min() - 1e-5, max_end)
            while buffer.emitted_until < end:
                block_end = buffer.emitted_until + _BLOCK_S
                self._emit_block(track, buffer, block_end if block_end < times[-1] else end)

    def _emit_block(self, track: int, buffer: _SampleBuffer, end: float) -> None:
        samples, start = buffer.samples, buffer.emitted_until
        signals = Signals(*(_stack_field(samples, n) for n in ("time", "signals", "face_height")))
        speaking = signals.is_speaking((start + end) / 2)
        self._spans.append((track, start, end, speaking))
        for peak in signals.find_peaks(start, end):
            event = self._build_event(peak, samples)
            event["track"], event["speaking"] = track, speaking
            self._events.append(event)
        first_needed = int(np.searchsorted(signals.times, end - CONTEXT_RADIUS_S))
        buffer.samples, buffer.emitted_until = samples[max(0, first_needed - 3) :], end

    def _build_event(self, peak: Peak, samples: Sequence[Sample]) -> NDArray[np.void]:
        onset, apex, offset = (samples[row] for row in (peak.onset, peak.apex, peak.offset))
        event = np.zeros(1, EVENT)
        event["onset"], event["apex"], event["offset"] = onset.time, apex.time, offset.time
        event["region"], event["strength"] = REGIONS.index(peak.region), peak.strength
        event["head_turn"], event["face_height"] = apex.head_turn, apex.face_height
        if self._crop:
            ends = [(end.patch, end.landmarks) for end in (onset, offset)]
            event["flow"] = compute_event_map(ends, apex.patch, peak.region, self._crop)
        return event

    def _pop_results(self) -> SpottingResult:
        events = np.concatenate([np.zeros(0, EVENT), *self._events])
        result = SpottingResult(events, np.array(self._spans, SPAN))
        self._events, self._spans = [], []
        return result


def _estimate_usable_turns(observations: Sequence[TrackedFrame]) -> list[float | None]:
    """For each face, its head turn, or None if optical flow cannot be measured on it."""
    if not observations:
        return []
    faces = Detections.concatenate([observation.faces for observation in observations])
    points, heights, turns = faces.landmarks, faces.xywh[:, 3], estimate_head_turn(faces.landmarks)
    is_inside = (points >= 0) & (points < observations[0].frame.size_wh)
    eye_distances = abs(points[:, 0] - points[:, 1]).max(1)
    is_usable = (heights >= MIN_FACE_HEIGHT) & (abs(turns) <= MAX_HEAD_TURN)
    is_usable &= is_inside.all((1, 2)) & (eye_distances > _MIN_EYE_DISTANCE * heights)
    return [turn if ok else None for turn, ok in zip(turns.tolist(), is_usable, strict=True)]


def _stack_field(samples: Sequence[Sample], name: str) -> np.ndarray:
    return np.array([getattr(sample, name) for sample in samples])
