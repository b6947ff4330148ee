"""The stage that finds the tracks which are not a face, or only a photograph of one."""

from dataclasses import dataclass, field, fields

import numpy as np
import pyarrow as pa

from emotion_core.faces.attribute_quality import MIN_FACE_PROBABILITY
from emotion_core.faces.attribute_stillness import is_still_track
from emotion_core.media.frame import Pixels
from emotion_core.pipeline.batch import FrameBatch
from emotion_core.pipeline.models import ModelSet
from emotion_core.pipeline.settings import Settings
from emotion_core.pipeline.stage import SequenceStage, Tables
from emotion_core.storage import schemas
from emotion_core.storage.checkpoints import Arrays
from emotion_core.storage.tables import build_records

_MAX_SAMPLE_COUNT = 32  # per track; beyond it, every other sample is dropped
_FIRST_INTERVAL_S, _MAX_FRAME_INTERVAL_S = 0.1, 0.25
# The detector is this unsure of hands, backs of heads and full profiles, and the face network
# confuses them too. Of the three, a profile is what stays in view.
_MIN_MEAN_CONFIDENCE, _MIN_UNCERTAIN_DURATION_S = 0.75, 3.0
_TRACK_TIMEOUT_S = 10.0  # longer than any gap that the tracker bridges


@dataclass
class _TrackSamples:
    last_time: float = 0.0
    interval: float = _FIRST_INTERVAL_S
    frame_count: float = 0
    probability_sum: float = 0.0
    confidence_sum: float = 0.0
    height_sum: float = 0.0
    seconds: float = 0.0  # detected, without the gaps
    times: list[float] = field(default_factory=list)
    crops: list[Pixels] = field(default_factory=list)

    def add_face(
        self, time: float, crop: Pixels, height: float, probability: float, confidence: float
    ) -> None:
        if self.frame_count and time - self.last_time < _MAX_FRAME_INTERVAL_S:
            self.seconds += time - self.last_time
        self.confidence_sum += confidence
        self.last_time, self.frame_count = time, self.frame_count + 1
        self.probability_sum += probability
        self.height_sum += height
        if not self.times or time - self.times[-1] >= self.interval:
            self.times.append(time)
            self.crops.append(crop.copy())
        if len(self.times) > _MAX_SAMPLE_COUNT:
            self.times, self.crops, self.interval = (
                self.times[::2],
                self.crops[::2],
                2 * self.interval,
            )

    def is_face(self) -> bool:
        if self.confidence_sum / self.frame_count < _MIN_MEAN_CONFIDENCE:
            return self.seconds >= _MIN_UNCERTAIN_DURATION_S
        return self.probability_sum / self.frame_count >= MIN_FACE_PROBABILITY


_SCALARS = [f.name for f in fields(_TrackSamples) if f.type is float]


class ScreeningStage(SequenceStage):
    """Decides once per track, since single frames of a hand or a profile are often misjudged."""

    name, inputs = "screening", ("tracks", "attributes")

    def __init__(self, models: ModelSet, settings: Settings) -> None:
        super().__init__(models, settings)
        self._tracks: dict[int, _TrackSamples] = {}

    def get_schemas(self) -> dict[str, pa.Schema]:
        return {"screening": schemas.SCREENING}

    def process_batch(self, batch: FrameBatch) -> Tables:
        oldest = batch.frames[0].time - _TRACK_TIMEOUT_S if batch.previous_frame else np.inf
        tables = self._close_tracks(oldest)
        times = np.repeat([f.time for f in batch.frames], [len(d) for d in batch.detections])
        for track, *face in zip(
            batch.columns["track"].tolist(),
            times.tolist(),
            batch.attribute_crops.pixels,
            batch.faces.xywh[:, 3].tolist(),
            batch.columns["face_probability"].tolist(),
            batch.faces.confidence.tolist(),
            strict=True,
        ):
            self._tracks.setdefault(track, _TrackSamples()).add_face(*face)
        return tables

    def finish(self) -> Tables:
        return self._close_tracks(np.inf)

    def get_state(self) -> Arrays:
        state = {"tracks": np.array(list(self._tracks), np.int64)}
        for track, samples in self._tracks.items():
            state[f"{track}.scalars"] = np.array([getattr(samples, name) for name in _SCALARS])
            state[f"{track}.times"] = np.array(samples.times)
            state[f"{track}.crops"] = np.array(samples.crops)
        return state

    def restore_state(self, state: Arrays) -> None:
        for track in state["tracks"].tolist():
            self._tracks[track] = _TrackSamples(
                **dict(zip(_SCALARS, state[f"{track}.scalars"].tolist(), strict=True)),
                times=state[f"{track}.times"].tolist(),
                crops=list(state[f"{track}.crops"]),
            )

    def _close_tracks(self, oldest_time: float) -> Tables:
        columns: dict[str, list] = {name: [] for name in schemas.SCREENING.names}
        for track in [t for t, samples in self._tracks.items() if samples.last_time < oldest_time]:
            samples = self._tracks.pop(track)
            is_face = samples.is_face()
            height = samples.height_sum / samples.frame_count
            times, crops = np.array(samples.times), np.array(samples.crops)
            columns["track"].append(track)
            columns["is_face"].append(is_face)
            columns["is_still"].append(is_face and is_still_track(times, crops, height))
        return {"screening": build_records(schemas.SCREENING, columns)}
