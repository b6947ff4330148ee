"""Finding the faces in each frame of a camera, without waiting for a full search."""

from concurrent.futures import Executor, Future

import numpy as np

from emotion_core.faces.detections import Detections, compute_iou, match_detections
from emotion_core.faces.finder import MIN_MATCH_IOU, FaceFinder
from emotion_core.media.frame import Frame

# Counted in frames, so that a busy server, which receives fewer of them, searches less often too.
_SEARCH_INTERVAL_FRAMES, _MAX_SEARCH_INTERVAL_S = 15, 2.0
_MAX_FOLLOWED_FACES = 12  # with more, one full search is cheaper


class FaceFollower:
    """Refines the known faces. A background search adds new faces and drops false ones."""

    def __init__(self, finder: FaceFinder, background: Executor) -> None:
        self._finder, self._background = finder, background
        self._known = Detections.empty()
        self._search: Future[Detections] | None = None
        self._search_time, self._frames_since_search = -np.inf, 0

    def detect_faces(self, frame: Frame) -> Detections:
        if self._search and self._search.done():
            self._known, self._search = _merge_search(self._known, self._search.result()), None
        self._frames_since_search += 1
        is_search_due = (
            self._frames_since_search >= _SEARCH_INTERVAL_FRAMES
            or frame.time - self._search_time >= _MAX_SEARCH_INTERVAL_S
        )
        faces = None
        if 0 < len(self._known) <= _MAX_FOLLOWED_FACES:
            faces = self._finder.refine_detections(frame, self._known)
        if faces is None or _has_duplicates(faces):
            faces = self._finder.search_frame(frame).filter_confident()
            self._search, self._search_time, self._frames_since_search = None, frame.time, 0
        elif is_search_due and not self._search:
            self._search = self._background.submit(self._finder.search_frame, frame)
            self._search_time, self._frames_since_search = frame.time, 0
        self._known = faces
        return faces


def _merge_search(known: Detections, searched: Detections) -> Detections:
    """The search is a few frames old, so the faces that it confirms keep their newer position."""
    rows, columns = match_detections(compute_iou(known.xywh, searched.xywh), MIN_MATCH_IOU)
    new_rows = [row for row in range(len(searched)) if row not in columns]
    return Detections.concatenate([known[sorted(rows)], searched[new_rows].filter_confident()])


def _has_duplicates(faces: Detections) -> bool:
    """Two refinements can converge on one face, when one person passes behind another."""
    iou = compute_iou(faces.xywh, faces.xywh)
    return bool((np.triu(iou, 1) > 0.5).any())
