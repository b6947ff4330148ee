"""The frames, events and photo faces that can be labelled, with the model's scores."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from annotate.item_metadata import apply_analysis_metadata
from annotate.png import decode_png
from annotate.store import open_label_store
from emotion_core.faces.detections import Detections, Floats
from emotion_core.pipeline.measures import is_measurable
from emotion_core.results.analysis import Analysis
from emotion_core.results.closeups import find_face
from emotion_core.results.label_database import PHOTOS
from emotion_core.results.labels import Item, Task, get_image_name
from emotion_core.results.reader import to_detections
from emotion_core.storage.active_models import get_active_model
from emotion_core.storage.workspace import Workspace

if TYPE_CHECKING:
    from emotion_core.expression.classifier import ExpressionClassifier

STEP_S = 0.2  # between the candidate frames of one track
# A frame is a near-duplicate for the maximum duration, or the minimum if the scores change.
_MIN_DUPLICATE_DURATION_S, _MAX_DUPLICATE_DURATION_S = 0.4, 2.0
_MAX_DUPLICATE_SCORE_DISTANCE = 0.15  # total variation distance
_MIN_PHOTO_FACE_HEIGHT = 24  # pixels; a smaller face is not measurable


@dataclass(frozen=True)
class CandidatePool:
    """Parallel arrays with one row per candidate, ordered by time."""

    task: Task
    source: str  # a video's digest, or PHOTOS
    labels: Sequence[str]
    spans: NDArray[np.float64]  # (n, 3): start, apex and end, all equal for a frame
    tracks: NDArray[np.int64]
    scores: Floats
    measurable: NDArray[np.bool_]
    build_items: Callable[[Sequence[int]], list[Item]]  # takes row indices
    analysis: Analysis | None = None
    flow_maps: Sequence[NDArray[np.uint8]] = ()

    def __len__(self) -> int:
        return len(self.tracks)

    @cached_property
    def duplicate_groups(self) -> NDArray[np.int64]:
        """For each row, the first row of its group of near-duplicates."""
        groups = np.arange(len(self))
        if self.task == "event":
            return groups
        times, scores = self.spans[:, 0].tolist(), self.scores.tolist()
        measurable = self.measurable.tolist()
        first_rows: dict[int, int] = {}
        for row, track in enumerate(self.tracks.tolist()):
            first = first_rows.setdefault(track, row)
            distance = sum(abs(a - b) for a, b in zip(scores[row], scores[first], strict=True)) / 2
            has_changed = (
                distance > _MAX_DUPLICATE_SCORE_DISTANCE or measurable[row] != measurable[first]
            )
            duration = _MIN_DUPLICATE_DURATION_S if has_changed else _MAX_DUPLICATE_DURATION_S
            if times[row] - times[first] >= duration:
                first_rows[track] = row
            groups[row] = first_rows[track]
        return groups


def build_items(
    analysis: Analysis, task: Task, faces: Sequence[tuple[float, Detections]]
) -> list[Item]:
    """An item for each (time, single detection) in `faces`."""
    digest, name = analysis.state.video["digest"], analysis.state.video["name"]
    items = []
    for time, face in faces:
        xywh, landmarks = face.xywh[0].tolist(), face.landmarks[0].ravel().tolist()
        items.append(Item.from_face(task, digest, time, xywh, landmarks, name))
    return apply_analysis_metadata(analysis, items)


def build_frame_pool(analysis: Analysis) -> CandidatePool:
    """Each track's first frame in every STEP_S, so that all analyses yield the same candidates."""
    reader = analysis.reader
    record_chunks, score_chunks = [], []
    for chunk in reader.iter_chunks():
        steps = (chunk.times + 1e-4) // STEP_S
        rows = np.unique(chunk.faces["track"] * 1e6 + steps, return_index=True)[1]
        rows = rows[np.lexsort((chunk.faces["xywh"][rows, 0], chunk.times[rows]))]
        record_chunks.append(chunk.faces[rows])
        score_chunks.append(chunk.scores[rows])
    records = np.concatenate(record_chunks)
    faces, times = to_detections(records), reader.times[records["row"]]

    def build_frame_items(rows: Sequence[int]) -> list[Item]:
        return build_items(analysis, "frame", [(float(times[row]), faces[[row]]) for row in rows])

    return CandidatePool(
        "frame",
        analysis.state.video["digest"],
        analysis.state.labels,
        np.repeat(times[:, None], 3, axis=1),
        records["track"].astype(np.int64),
        np.concatenate(score_chunks),
        is_measurable(records),
        build_frame_items,
        analysis,
    )


def build_event_pool(analysis: Analysis) -> CandidatePool:
    """The spotted events, scored by the workspace's active model."""
    from emotion_core.micro.crop import MAP_SIZE
    from emotion_core.micro.extended import ExtendedMicroClassifier

    events = sorted(analysis.events(), key=lambda event: (event.onset, event.track))
    flow_maps = np.array([event.flow for event in events], np.uint8)
    classifier = ExtendedMicroClassifier(get_active_model(analysis.workspace, "micro"))

    def build_event_items(rows: Sequence[int]) -> list[Item]:
        selected = (events[row] for row in rows)
        faces = [(e.onset, find_face(analysis.reader, e.track, e.onset)) for e in selected]
        return build_items(analysis, "event", faces)

    return CandidatePool(
        "event",
        analysis.state.video["digest"],
        classifier.labels,
        np.array([(event.onset, event.apex, event.offset) for event in events]).reshape(-1, 3),
        np.array([event.track for event in events], np.int64),
        classifier.predict_scores(flow_maps.reshape(-1, MAP_SIZE, MAP_SIZE, 3)),
        np.ones(len(events), bool),
        build_event_items,
        analysis,
        list(flow_maps),
    )


def build_photo_pool(workspace: Workspace, classifier: "ExpressionClassifier") -> CandidatePool:
    """Each face counts as a separate track."""
    items, crops = [], []
    with open_label_store(workspace) as store:
        for item in store.list_items(PHOTOS):
            if png := store.get_image(name := get_image_name(item)):
                items.append(item)
                crops.append(decode_png(png, name))
    return CandidatePool(
        "frame",
        PHOTOS,
        classifier.labels,
        np.zeros((len(items), 3)),
        np.arange(len(items)),
        classifier.predict_scores(np.array(crops)),
        np.array([item.height >= _MIN_PHOTO_FACE_HEIGHT for item in items], bool),
        lambda rows: [items[row] for row in rows],
    )
