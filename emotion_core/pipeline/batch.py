"""Consecutive frames of one shot, with the values that the stages have computed for them."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from itertools import compress

import numpy as np
from numpy.typing import NDArray

from emotion_core.expression.config import CROP_SIZE
from emotion_core.faces.alignment import extract_face_crops
from emotion_core.faces.attributes import FaceCrops, extract_crops
from emotion_core.faces.detections import Detections, Floats
from emotion_core.media.frame import Frame, Pixels
from emotion_core.storage.tables import Records


@dataclass
class Observation:
    """One frame and its faces."""

    frame: Frame
    faces: Detections
    crops: Pixels  # (n, 48, 48)
    scores: Floats  # (n, labels), not smoothed
    shot: int = 0
    tracks: list[int] = field(default_factory=list)
    columns: Mapping[str, np.ndarray] = field(default_factory=dict)  # every per-face value

    def select_faces(self, mask: NDArray[np.bool_]) -> "Observation":
        if mask.all():
            return self
        return Observation(
            self.frame,
            self.faces[mask],
            self.crops[mask],
            self.scores[mask],
            self.shot,
            list(compress(self.tracks, mask)),
            {name: values[mask] for name, values in self.columns.items()},
        )


@dataclass
class FrameBatch:
    frames: list[Frame]
    detections: list[Detections] = field(default_factory=list)  # one for each frame
    previous_frame: Frame | None = None  # None at the start of a shot
    first_row: int = 0  # in the frames table
    shot: int = 0
    # Per-face values by column name. Faces are ordered by frame, as in `faces`.
    columns: dict[str, np.ndarray] = field(default_factory=dict)

    @cached_property
    def faces(self) -> Detections:
        return Detections.concatenate(self.detections)

    @cached_property
    def crops(self) -> Pixels:
        """Aligned grey crops, (faces, 48, 48)."""
        pairs = zip(self.frames, self.detections, strict=True)
        return np.concatenate([extract_face_crops(*pair, CROP_SIZE) for pair in pairs])

    @cached_property
    def attribute_crops(self) -> FaceCrops:
        pairs = zip(self.frames, self.detections, strict=True)
        return FaceCrops.concatenate([extract_crops(*pair) for pair in pairs])

    @property
    def pixel_count(self) -> int:
        return len(self.frames) * self.frames[0].grey.size

    def add_columns(self, records: Records) -> None:
        self.columns |= {name: records[name] for name in records.dtype.names or ()}

    def split_by_frame(self) -> list[Observation]:
        observations, start = [], 0
        for frame, faces in zip(self.frames, self.detections, strict=True):
            rows = slice(start, start := start + len(faces))
            columns = {name: values[rows] for name, values in self.columns.items()}
            tracks = columns["track"].tolist() if "track" in columns else []
            scores = columns.get("scores", np.zeros((len(faces), 0), np.float32))
            observations.append(
                Observation(frame, faces, self.crops[rows], scores, self.shot, tracks, columns)
            )
        return observations
