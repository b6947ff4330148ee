"""The first two stages: each frame's time and shot, and its faces."""

import threading
from functools import cached_property
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import pyarrow as pa

from emotion_core.faces.detections import Detections
from emotion_core.faces.finder import FaceFinder
from emotion_core.media.frame import Frame
from emotion_core.pipeline.batch import FrameBatch
from emotion_core.pipeline.models import ModelSet
from emotion_core.pipeline.settings import Settings
from emotion_core.pipeline.stage import SequenceStage, Tables
from emotion_core.storage import schemas
from emotion_core.storage.tables import Records, build_records


def to_detections(records: Records) -> Detections:
    return Detections(records["xywh"], records["landmarks"], records["confidence"])


class ShotStage(SequenceStage):
    name = "shots"

    def get_schemas(self) -> dict[str, pa.Schema]:
        return {"frames": schemas.FRAMES}

    def get_parameters(self) -> dict[str, Any]:
        return {key: self.settings.to_json()[key] for key in ("start", "end")}

    def process_batch(self, batch: FrameBatch) -> Tables:
        columns = {
            "index": [frame.index for frame in batch.frames],
            "time": [frame.time for frame in batch.frames],
            "shot": batch.shot,
        }
        return {"frames": build_records(schemas.FRAMES, columns)}


class DetectionStage(SequenceStage):
    """`detect_faces` runs in the worker threads, and `process_batch` only records its result."""

    name, inputs, face_table = "detections", ("shots",), "detections"

    def __init__(self, models: ModelSet, settings: Settings) -> None:
        super().__init__(models, settings)
        self._searches: WeakKeyDictionary[Frame, _SharedSearch] = WeakKeyDictionary()

    def get_schemas(self) -> dict[str, pa.Schema]:
        return {"detections": schemas.DETECTIONS}

    def get_parameters(self) -> dict[str, Any]:
        settings = {key: self.settings.to_json()[key] for key in ("ignore", "search_every_frame")}
        return settings | {"weights": self.models.detector.digest, "backend": self.models.backend}

    def detect_faces(self, batch: FrameBatch) -> list[Detections]:
        finder, frames = self._finder, batch.frames
        if self.settings.search_every_frame:
            return [faces.filter_confident() for faces in finder.search_frames(frames)]
        last = self._search_once(frames[-1])
        if previous := batch.previous_frame:
            return finder.follow_faces([previous, *frames], self._search_once(previous), last)[1:]
        return finder.follow_faces(frames, self._search_once(frames[0]), last)

    def process_batch(self, batch: FrameBatch) -> Tables:
        rows = np.repeat(np.arange(len(batch.frames)), [len(faces) for faces in batch.detections])
        columns = {"row": batch.first_row + rows, **vars(batch.faces)}
        return {"detections": build_records(schemas.DETECTIONS, columns)}

    @cached_property
    def _finder(self) -> FaceFinder:
        return FaceFinder(self.models.detector, self.settings.ignore)

    def _search_once(self, frame: Frame) -> Detections:
        """Two batches, in two threads, need the search of the frame on their border."""
        search = self._searches.setdefault(frame, _SharedSearch())
        with search.lock:
            if search.result is None:
                search.result = self._finder.search_frame(frame)
            return search.result


class _SharedSearch:
    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.result: Detections | None = None
