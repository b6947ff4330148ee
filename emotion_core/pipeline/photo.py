"""The face stages on a single image."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from emotion_core.faces.alignment import build_crop_detection, resize_to_crop
from emotion_core.faces.detections import Detections
from emotion_core.faces.photo_search import search_photo
from emotion_core.media.frame import Frame
from emotion_core.pipeline.batch import FrameBatch, Observation
from emotion_core.pipeline.face_columns import drop_non_faces, iter_json_values, run_face_stages
from emotion_core.pipeline.measures import clip_boxes, is_close_call, is_measurable
from emotion_core.pipeline.models import ModelSet
from emotion_core.pipeline.settings import Settings
from emotion_core.pipeline.stage import FaceStage
from emotion_core.pipeline.stages import create_stages
from emotion_core.storage.schemas import list_exported_fields


@dataclass(frozen=True)
class PhotoFace:
    """The keys of `values`, such as `head_turn`, can be read as attributes too."""

    box: list[int]  # x, y, width, height in the upright image
    expression: str  # the label with the top score
    scores: dict[str, float]
    unclear: bool  # a close call, or not measurable
    measurable: bool
    values: dict[str, Any] = field(default_factory=dict)  # the face stages' exported columns

    def __getattr__(self, name: str) -> Any:
        if name not in vars(self).get("values", ()):
            raise AttributeError(f"PhotoFace has no attribute {name!r}")
        return self.values[name]

    def to_json(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "values"} | self.values


def observe_faces(models: ModelSet, frame: Frame, faces: Detections) -> Observation:
    batch = FrameBatch([frame], [faces])
    run_face_stages(create_stages(models, Settings(), FaceStage), batch)
    return drop_non_faces(batch.split_by_frame()[0])


def analyse_photo(models: ModelSet, frame: Frame) -> list[PhotoFace]:
    """Every face, from left to right."""
    faces = search_photo(frame, models.detector)
    return _describe_faces(models, observe_faces(models, frame, faces))


def analyse_face_crop(models: ModelSet, frame: Frame) -> list[PhotoFace]:
    """Take the whole image as one face, framed as in FER2013."""
    batch = FrameBatch([frame], [build_crop_detection(frame.size_wh)])
    batch.crops = resize_to_crop(frame.grey)[None]
    run_face_stages(create_stages(models, Settings(), FaceStage), batch)
    return _describe_faces(models, batch.split_by_frame()[0])


def _describe_faces(models: ModelSet, observation: Observation) -> list[PhotoFace]:
    stages, labels = create_stages(models, Settings(), FaceStage), models.classifier.labels
    fields = list_exported_fields([stage.get_schema() for stage in stages])
    values = list(iter_json_values(fields, observation.columns))
    boxes = clip_boxes(observation.faces.xywh, observation.frame.size_wh).tolist()
    measurable = is_measurable(observation.columns)
    unclear = is_close_call(observation.scores) | ~measurable
    return [
        PhotoFace(
            boxes[row],
            labels[int(scores.argmax())],
            dict(zip(labels, np.round(scores.tolist(), 4).tolist(), strict=True)),
            bool(unclear[row]),
            bool(measurable[row]),
            values[row],
        )
        for row, scores in enumerate(observation.scores)
    ]
