"""The per-frame stages on one camera's frames."""

from concurrent.futures import Executor
from dataclasses import dataclass
from typing import Any

from emotion_core.faces.finder import FaceFinder
from emotion_core.faces.tracker import Tracker
from emotion_core.media.frame import Frame
from emotion_core.micro.spotting import DEFAULT_STRENGTH, REGIONS, Spotter
from emotion_core.pipeline.batch import FrameBatch, Observation
from emotion_core.pipeline.face_columns import drop_non_faces, iter_json_values, run_face_stages
from emotion_core.pipeline.live.follower import FaceFollower
from emotion_core.pipeline.live.smoothing import TemporalSmoother
from emotion_core.pipeline.measures import clip_boxes, is_measurable
from emotion_core.pipeline.models import ModelSet
from emotion_core.pipeline.settings import Settings
from emotion_core.pipeline.stage import FaceStage
from emotion_core.pipeline.stages import create_stages
from emotion_core.storage.schemas import list_exported_fields


@dataclass(frozen=True)
class LiveFace:
    track: int
    box: list[int]  # x, y, width, height, smoothed
    looks: str  # a label, unclear or not measurable
    scores: list[float]  # one per label, smoothed
    values: dict[str, Any]  # the face stages' exported columns, as in an image line


@dataclass(frozen=True)
class Movement:
    track: int
    region: str
    apex: float  # on the frames' clock; a movement is reported up to two seconds later
    seconds: float


@dataclass(frozen=True)
class LiveResult:
    observation: Observation
    faces: list[LiveFace]
    movements: list[Movement]


class LiveStream:
    """`background` runs the full searches. Frames must come in order of time."""

    def __init__(self, models: ModelSet, background: Executor) -> None:
        self._follower = FaceFollower(FaceFinder(models.detector), background)
        self._tracker, self._spotter = Tracker(), Spotter(None)
        self.set_models(models)

    def set_models(self, models: ModelSet) -> None:
        """Continue with another expression model."""
        self.classifier = models.classifier
        self._stages = create_stages(models, Settings(), FaceStage)
        self._fields = list_exported_fields([stage.get_schema() for stage in self._stages])
        self._smoothers: dict[int, TemporalSmoother] = {}

    def process_frame(self, frame: Frame) -> LiveResult:
        batch = FrameBatch([frame], [self._follower.detect_faces(frame)])
        run_face_stages(self._stages, batch)
        observation = drop_non_faces(batch.split_by_frame()[0])
        observation.tracks = self._tracker.update(frame, observation.faces, observation.crops)
        for ended in self._tracker.take_ended():
            self._smoothers.pop(ended.id, None)
        faces = []
        for track, xywh, scores, measurable, values in zip(
            observation.tracks,
            observation.faces.xywh,
            observation.scores,
            is_measurable(observation.columns),
            iter_json_values(self._fields, observation.columns),
            strict=True,
        ):
            if track not in self._smoothers:
                labels = self.classifier.labels
                self._smoothers[track] = TemporalSmoother(labels, frame.time, xywh, scores)
            smoother = self._smoothers[track]
            smoother.update(frame.time, xywh, scores, measurable)
            box = clip_boxes(smoother.xywh[None], frame.size_wh)[0].tolist()
            rounded_scores = smoother.scores.astype(float).round(4).tolist()
            faces.append(LiveFace(track, box, smoother.looks, rounded_scores, values))
        return LiveResult(observation, faces, self._spot_movements(observation))

    def _spot_movements(self, observation: Observation) -> list[Movement]:
        events = self._spotter.update(
            [observation.select_faces(is_measurable(observation.columns))]
        ).events
        events = events[events["strength"] >= DEFAULT_STRENGTH]
        rows = events[["track", "region", "onset", "apex", "offset"]].tolist()
        return [
            Movement(track, REGIONS[region], apex, offset - onset)
            for track, region, onset, apex, offset in rows
        ]
