"""Reading a finished analysis's frames and faces, in bounded chunks."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from emotion_core.errors import MienError
from emotion_core.faces.detections import Floats
from emotion_core.pipeline import measures
from emotion_core.pipeline.stages.detections import to_detections
from emotion_core.storage.analysis_store import AnalysisStore
from emotion_core.storage.schemas import (
    ACTION_UNIT_GROUP,
    UNMEASURABLE_REASONS,
    ColumnInfo,
    list_exported_fields,
)
from emotion_core.storage.tables import Records, join_columns

__all__ = ["NOT_SPOTTED", "AnalysisReader", "FaceChunk", "to_detections"]

NOT_SPOTTED = -1  # brief movements could not be looked for
_TIME_TOLERANCE_S = 5e-4
Point = tuple[float, float, float]  # time, x, y


@dataclass(frozen=True)
class FaceChunk:
    """The faces of the frame rows from `low` up to `high`, ordered by time."""

    low: int
    high: int
    faces: Records
    times: NDArray[np.float64]
    durations: NDArray[np.float64]
    scores: Floats  # smoothed
    speech: NDArray[np.int8]  # 1 speaking, 0 not, or NOT_SPOTTED

    @cached_property
    def measurable(self) -> NDArray[np.bool_]:
        return measures.is_measurable(self.faces)

    @cached_property
    def close_call(self) -> NDArray[np.bool_]:
        return measures.is_close_call(self.scores)

    @property
    def label_indices(self) -> NDArray[np.int64]:
        """Per face, an index into the labels followed by unclear and not measurable."""
        label_count = self.scores.shape[1]
        indices = self.scores.argmax(1)
        indices[self.close_call] = label_count
        indices[~self.measurable] = label_count + 1
        return indices

    def stack_signals(self, fields: Sequence[pa.Field]) -> NDArray[np.float64]:
        """(faces, fields) values, with 0 for a face that is not measurable."""
        values = np.zeros((len(self.faces), len(fields)))
        for column, field in enumerate(fields):
            values[:, column] = self.faces[field.name]
        values[~self.measurable] = 0
        return values

    def select_best_faces(self, person: NDArray[np.integer]) -> NDArray[np.int64]:
        """The index of each person's best face in each frame, so that a video wall counts once."""
        rows = self.faces["row"]
        order = np.lexsort((-self.faces["xywh"][:, 3], ~self.measurable, person, rows))
        is_new_row = np.diff(rows[order], prepend=-1) != 0
        is_new_person = np.diff(person[order], prepend=-1) != 0
        return order[is_new_row | is_new_person]


class AnalysisReader:
    def __init__(self, store: AnalysisStore) -> None:
        self.store, self.state = store, store.state
        if not self.state.finished:
            directory = store.data_directory.parent
            raise MienError(f"{directory}: this analysis is not finished; run it again to resume")
        for name in self.state.files:
            store.get_table(name)  # a missing file is reported now, not halfway through an export
        self.size_wh = (self.state.video["width"], self.state.video["height"])
        self.frames = store.get_table("frames").read()
        self.tracks = store.get_table("tracks").read()
        self.times = np.ascontiguousarray(self.frames["time"])
        self.durations = measures.compute_frame_durations(self.times)
        self.start, self.end = float(self.times[0]), float(self.times[-1] + self.durations[-1])
        screening = store.get_table("screening").read()
        self.is_face, self.is_still = (
            np.ones(len(self.tracks), bool),
            np.zeros(len(self.tracks), bool),
        )
        self.is_face[screening["track"]] = screening["is_face"]  # by track
        self.is_still[screening["track"]] = screening["is_still"]
        face_rows = store.get_table("detections").read(columns=["row"])["row"]
        is_reported = self.is_face[store.get_table("face_tracks").read()["track"]]
        self._stored_offsets = np.searchsorted(face_rows, np.arange(len(self.times) + 1))
        self._face_offsets = np.searchsorted(face_rows[is_reported], np.arange(len(self.times) + 1))
        self.face_counts = np.diff(self._face_offsets)  # by frame row

    @property
    def cuts(self) -> NDArray[np.float64]:
        return self.times[1:][np.diff(self.frames["shot"]) != 0]

    @cached_property
    def exported_fields(self) -> list[pa.Field]:
        """The per-face values that this analysis's stages declared for export."""
        tables = map(self.store.get_table, self.state.face_tables)
        return list_exported_fields([table.schema for table in tables])

    @cached_property
    def signal_fields(self) -> list[pa.Field]:
        return [field for field in self.exported_fields if ColumnInfo.from_field(field).is_signal]

    @cached_property
    def movements(self) -> Records:
        """Every candidate at any strength, with its classes and without its flow map."""
        table = self.store.get_table("movements")
        columns = [name for name in table.schema.names if name != "flow"]
        classes = self.store.get_table("movement_classes").read()
        return join_columns([table.read(columns=columns), classes])

    def find_row_range(self, start: float, end: float) -> tuple[int, int]:
        low, high = np.searchsorted(self.times, [start, end]).tolist()
        return low, high

    def read_faces(self, low: int, high: int) -> Records:
        """The faces of these frame rows, with the columns of all per-face tables."""
        faces = self._read_tables(low, high, self.state.face_tables)
        if (is_still := self.is_still[faces["track"]]).any():
            faces["unmeasurable_reason"][is_still] = UNMEASURABLE_REASONS.index("still")
            for field in self.exported_fields:
                if ColumnInfo.from_field(field).group == ACTION_UNIT_GROUP or field.name == "blink":
                    faces[field.name][is_still] = np.nan
        return faces

    def iter_chunks(self, start: float = 0.0, end: float = np.inf) -> Iterator[FaceChunk]:
        margin = measures.SMOOTHING_RADIUS_S + 1e-3
        for low, high in self._iter_row_chunks(start, end):
            padded_range = self.times[low] - margin, self.times[high - 1] + margin
            padded = self.read_faces(*self.find_row_range(*padded_range))
            padded_times = self.times[padded["row"]]
            scores = measures.smooth_scores(padded["scores"], padded_times, padded["track"])
            inner = slice(*np.searchsorted(padded["row"], [low, high]))
            faces, times = padded[inner], padded_times[inner]
            speech = self._look_up_speech(faces["track"], times)
            durations = self.durations[faces["row"]]
            yield FaceChunk(low, high, faces, times, durations, scores[inner], speech)

    def find_tracks(self, points: Sequence[Point]) -> list[int | None]:
        """For each point, the track whose face covers it in the frame at that time."""
        coordinates = np.array(points, float).reshape(-1, 3)
        times, positions = coordinates[:, 0], coordinates[:, 1:]
        rows = np.searchsorted(self.times, times - _TIME_TOLERANCE_S).clip(max=len(self.times) - 1)
        rows[abs(self.times[rows] - times) > _TIME_TOLERANCE_S] = -1
        tracks, best_offsets = np.full(len(rows), -1), np.full(len(rows), 0.5)
        for low, high in self._iter_row_chunks():
            queries = np.flatnonzero((rows >= low) & (rows < high))
            if not len(queries):
                continue
            faces = self._read_boxes(low, high)
            for face_index in range(self.face_counts[rows[queries]].max()):
                queries = queries[self.face_counts[rows[queries]] > face_index]
                indices = self._face_offsets[rows[queries]] - self._face_offsets[low] + face_index
                candidates = faces[indices]
                distances = abs(to_detections(candidates).centres - positions[queries])
                offsets = (distances / candidates["xywh"][:, 2:]).max(1)
                is_closer = offsets < best_offsets[queries]
                tracks[queries[is_closer]] = candidates["track"][is_closer]
                best_offsets[queries[is_closer]] = offsets[is_closer]
        return [None if track < 0 else track for track in tracks.tolist()]

    def find_track(self, time: float, x: float, y: float) -> int | None:
        return self.find_tracks([(time, x, y)])[0]

    def sample_points(
        self, tracks: NDArray[np.integer], interval: float
    ) -> Iterator[tuple[int, Point]]:
        """Face centres of `tracks`: at both ends, and in the middle of each `interval` seconds."""
        for low, high in self._iter_row_chunks():
            faces = self._read_boxes(low, high)
            faces = faces[np.isin(faces["track"], tracks)]
            times, extents = self.times[faces["row"]], self.tracks[faces["track"]]
            keys = faces["track"] * 1e6 + times // interval
            order = np.argsort(keys, kind="stable")
            _, first, counts = np.unique(keys[order], return_index=True, return_counts=True)
            ends = times + self.durations[faces["row"]]
            is_sampled = (times == extents["start"]) | (ends == extents["end"])
            is_sampled[order[first + counts // 2]] = True
            for face in faces[is_sampled]:
                x, y, width, height = face["xywh"].tolist()
                time = float(self.times[face["row"]])
                yield int(face["track"]), (time, round(x + width / 2, 1), round(y + height / 2, 1))

    def read_thumbnail(self, tracks: NDArray[np.integer] | list[int]) -> bytes | None:
        """The best JPEG portrait from any of these tracks."""
        table = self.store.get_table("thumbnails")
        rows = np.flatnonzero(np.isin(self._thumbnail_index["track"], tracks))
        if not len(rows):
            return None
        best_row = rows[self._thumbnail_index["quality"][rows].argmax()]
        return table.take([best_row], ["jpeg"])["jpeg"][0]

    @cached_property
    def _thumbnail_index(self) -> Records:
        return self.store.get_table("thumbnails").read(columns=["track", "quality"])

    def _iter_row_chunks(self, start: float = 0, end: float = np.inf) -> Iterator[tuple[int, int]]:
        return measures.iter_row_chunks(self._face_offsets, *self.find_row_range(start, end))

    def _read_boxes(self, low: int, high: int) -> Records:
        return self._read_tables(low, high, ("detections", "face_tracks"))

    def _read_tables(self, low: int, high: int, names: Sequence[str]) -> Records:
        start, stop = int(self._stored_offsets[low]), int(self._stored_offsets[high])
        records = join_columns([self.store.get_table(name).read(start, stop) for name in names])
        return records[self.is_face[records["track"]]]

    @cached_property
    def _spans(self) -> tuple[NDArray[np.int64], NDArray[np.int64], NDArray[np.int8]]:
        """Sorted start and end ticks and speaking flags, after an empty sentinel span."""
        spans = np.sort(self.store.get_table("spotted_spans").read(), order=["track", "start"])
        starts = measures.to_track_ticks(spans["track"], spans["start"])
        ends = measures.to_track_ticks(spans["track"], spans["end"])
        speaking = spans["speaking"].astype(np.int8)
        return np.insert(starts, 0, -1), np.insert(ends, 0, -1), np.insert(speaking, 0, 0)

    def _look_up_speech(
        self, tracks: NDArray[np.integer], times: NDArray[np.float64]
    ) -> NDArray[np.int8]:
        starts, ends, speaking = self._spans
        ticks = measures.to_track_ticks(tracks, times)
        spans = np.searchsorted(starts, ticks, "right") - 1
        speech = speaking[spans]
        speech[(ticks >= ends[spans]) | self.is_still[tracks]] = NOT_SPOTTED
        return speech
