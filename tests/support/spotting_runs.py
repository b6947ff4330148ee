"""Runs the spotter on footage and matches its events to known warps."""

import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from emotion_core import Engine, Video
from emotion_core.faces.detections import Detections
from emotion_core.faces.photo_search import search_photo
from emotion_core.media.encode import encode_video
from emotion_core.media.frame import Frame
from emotion_core.media.shots import mark_cuts
from emotion_core.micro.classifier import MicroClassifier
from emotion_core.micro.crop import MAP_SIZE
from emotion_core.micro.scores import MicroScores
from emotion_core.micro.spotting import DEFAULT_STRENGTH, Spotter
from emotion_core.micro.spotting.event_map import compute_event_map
from emotion_core.pipeline import decode_pass
from emotion_core.pipeline.batch import Observation
from tests.support.face_warps import KINDS, Warp, apply_warps, schedule_warps

APEX_TOLERANCE_S = 0.2

load_engine, load_micro_classifier = cache(Engine), cache(MicroClassifier)


def observe_frames(frames: Iterable[Frame]) -> Iterator[list[Observation]]:
    return decode_pass.observe_frames(load_engine(), mark_cuts(frames))


@dataclass
class SpottingRun:
    events: NDArray[np.void]
    spans: NDArray[np.void]
    warps: Sequence[Warp]
    face_heights: list[float] = field(default_factory=list)  # of each face in each frame
    cpu_s: float = 0.0  # spent in the spotter

    @classmethod
    def from_frames(cls, frames: Iterable[Frame], warps: Sequence[Warp] = ()) -> "SpottingRun":
        spotter, parts, heights, cpu_s = Spotter(load_micro_classifier().crop), [], [], 0.0
        for batch in observe_frames(frames):
            start_time = time.thread_time()
            parts.append(spotter.update(batch))
            cpu_s += time.thread_time() - start_time
            heights += [
                height for observation in batch for height in observation.faces.xywh[:, 3].tolist()
            ]
        parts.append(spotter.finish())
        events = np.concatenate([part.events for part in parts])
        return cls(events, np.concatenate([part.spans for part in parts]), warps, heights, cpu_s)

    def sum_seconds(self, speaking_only: bool = False) -> float:
        spans = self.spans[self.spans["speaking"]] if speaking_only else self.spans
        return float((spans["end"] - spans["start"]).sum())

    def select_events(self, min_strength: float = DEFAULT_STRENGTH) -> NDArray[np.void]:
        return self.events[self.events["strength"] >= min_strength]

    def match_warps(self, min_strength: float = DEFAULT_STRENGTH) -> list[tuple[Warp, np.void]]:
        """Pair each warp with the nearest event whose apex is within `APEX_TOLERANCE_S`."""
        events, pairs = self.select_events(min_strength), []
        for warp in self.warps:
            distances = np.abs(events["apex"] - warp.apex)
            if distances.min(initial=np.inf) <= APEX_TOLERANCE_S:
                pairs.append((warp, events[distances.argmin()]))
        return pairs


def classify_events(events: Iterable[np.void]) -> MicroScores:
    maps = np.array([event["flow"] for event in events], np.uint8)
    return load_micro_classifier().classify(maps.reshape(-1, MAP_SIZE, MAP_SIZE, 3))


def is_correct_category(warp: Warp, category: str) -> bool:
    return category == KINDS[warp.kind][0]


@dataclass(frozen=True)
class Clip:
    path: Path
    start: float = 0.0
    end: float | None = None

    def iter_frames(self) -> Iterator[Frame]:
        return Video(self.path).frames(self.start, self.end)

    def spot_with_warps(
        self,
        temporary_clip: Path,
        duration_range: tuple[float, float] | None,
        seed: int = 0,
        scale: float = 1.0,
    ) -> SpottingRun:
        """Spot events in a re-encoded copy with warps, or without if `duration_range` is None."""
        times, faces = _detect_faces(self)
        warps = (
            schedule_warps(0, times[-1] - times[0], duration_range, seed) if duration_range else []
        )
        frames = (
            Frame(frame.picture, frame.time - times[0], frame.index) for frame in self.iter_frames()
        )
        encode_video(
            Video(self.path),
            apply_warps(zip(frames, faces, strict=True), warps),
            temporary_clip,
            scale=scale,
        )
        return SpottingRun.from_frames(Video(temporary_clip).frames(), warps)


def classify_smile_onsets(clip: Clip) -> list[str]:
    """The category of each 0.4 s in which the happy score rises by 0.4 and then stays high."""
    happy_index = load_engine().classifier.labels.index("happy")
    classifier = load_micro_classifier()
    frames = [
        item
        for batch in observe_frames(clip.iter_frames())
        for item in batch
        if len(item.faces) == 1
    ]
    times = np.array([item.frame.time for item in frames])
    scores = np.array([item.scores[0, happy_index] for item in frames])
    apex_rows = np.minimum(np.searchsorted(times, times + 0.4), len(frames) - 1)
    rises, maps = scores[apex_rows] - scores, []
    for row, (onset, apex_row) in enumerate(zip(frames, apex_rows, strict=True)):
        is_held = np.median(scores[apex_row:][times[apex_row:] < times[row] + 1]) > 0.5
        if rises[row] >= 0.4 and is_held and rises[row] == rises[abs(times - times[row]) < 1].max():
            endpoints = [(onset.frame.grey, onset.faces.landmarks[0])]
            apex = frames[apex_row].frame.grey
            maps.append(compute_event_map(endpoints, apex, "mouth", classifier.crop))
    return classifier.classify(np.array(maps)).category if maps else []


@cache
def _detect_faces(clip: Clip) -> tuple[list[float], list[Detections]]:
    """Uses the detector alone, so that the warped footage is independent of the pipeline."""
    detections = [
        (frame.time, search_photo(frame, load_engine().detector)) for frame in clip.iter_frames()
    ]
    return [timestamp for timestamp, _ in detections], [faces for _, faces in detections]
