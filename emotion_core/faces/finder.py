"""Finding the faces in every frame of a short batch, without searching every frame in full.

Both ends of the batch are searched. Where they show the same faces, those are refined on small
patches and interpolated in between. Where a face appears or leaves, the batch is bisected, down to
the frame.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from emotion_core.faces.detections import (
    MIN_CANDIDATE_CONFIDENCE,
    MIN_CONFIDENCE,
    Detections,
    compute_iou,
    match_detections,
)
from emotion_core.faces.detector import FaceDetector
from emotion_core.media.frame import Frame, Pixels

Region = tuple[float, float, float, float]  # x, y, width, height in pixels

MIN_MATCH_IOU = 0.25
_BORDERLINE_CONFIDENCE = 0.5  # such a face often passes MIN_CONFIDENCE in an adjacent frame
_MAX_INTERPOLATION_S = 0.17
_MAX_INTERPOLATED_SHIFT = 0.12  # in face heights
_PATCH_FACE_HEIGHT = 68  # pixels, within a fifth
_DETECTOR_STRIDE = 32
_BLACK_LEVEL, _BAR_MARGIN = 3, 16
_MAX_REFINED_FACES = 64  # a larger crowd is only searched
_MAX_SEARCH_SIDE = 1920
_MIN_PROPOSAL_CONFIDENCE = 0.3
_MIN_WEAK_CONFIDENCE, _MAX_WEAK_PROPOSALS = 0.1, 4  # a downscaled face of 24 pixels scores this low


@dataclass(frozen=True)
class FaceFinder:
    detector: FaceDetector
    ignore: Sequence[Region] = ()

    def search_frame(self, frame: Frame) -> Detections:
        return self.search_frames([frame])[0]

    def search_frames(self, frames: Sequence[Frame]) -> list[Detections]:
        """Every candidate face in each of these equally sized frames.

        A large frame is searched at about half its size, and each proposal is then refined on a
        patch. That confirms weak ones, and gives landmarks at the same scale as between searches.
        """
        long_side = max(frames[0].size_wh)
        search_side = min(max(long_side / 2, self.detector.min_search_side), _MAX_SEARCH_SIDE)
        scale = min(1.0, search_side / long_side)
        cropped = [_crop_black_bars(frame.to_bgr_fast(scale)) for frame in frames]
        min_confidence = _MIN_WEAK_CONFIDENCE if scale < 1 else _MIN_PROPOSAL_CONFIDENCE
        proposals = self.detector.detect_faces([image for image, _ in cropped], min_confidence)
        results = []
        for frame, (_, corner), faces in zip(frames, cropped, proposals, strict=True):
            strong_count = np.count_nonzero(faces.confidence >= _MIN_PROPOSAL_CONFIDENCE)
            faces = (
                faces[: strong_count + _MAX_WEAK_PROPOSALS].rescale(1, corner).rescale(1 / scale)
            )
            if len(faces) <= _MAX_REFINED_FACES:
                faces = self._refine_proposals(frame, faces)
            is_selected = faces.confidence >= MIN_CANDIDATE_CONFIDENCE
            for x, y, width, height in self.ignore:
                offset = faces.centres - (x, y)
                is_selected &= ((offset < 0) | (offset > (width, height))).any(1)
            results.append(faces[is_selected])
        return results

    def follow_faces(
        self, frames: Sequence[Frame], first: Detections, last: Detections
    ) -> list[Detections]:
        """The faces in each of one shot's `frames`, given `search` of the first and the last."""
        detections = {0: first, len(frames) - 1: last}
        self._fill_interval(frames, detections, 0, len(frames) - 1)
        return [detections[index].filter_confident() for index in range(len(frames))]

    def refine_detections(self, frame: Frame, expected: Detections) -> Detections | None:
        """Detect each face again near its expected position. None if any of them is missing."""
        refined = self._detect_in_patches(frame, expected)
        if not all(refined):
            return None
        return _confirm_faces(Detections.concatenate(refined), np.arange(len(refined)))

    def _fill_interval(
        self, frames: Sequence[Frame], detections: dict[int, Detections], low: int, high: int
    ) -> None:
        if high == low:
            return
        first, last = detections[low], detections[high]
        pairs = np.array(match_detections(compute_iou(first.xywh, last.xywh), MIN_MATCH_IOU), int)
        # Accept a matched pair if either confidence is at least MIN_CONFIDENCE.
        confidence = np.maximum(first.confidence[pairs[0]], last.confidence[pairs[1]])
        rows, columns = pairs[:, confidence >= MIN_CONFIDENCE]
        first = detections[low] = _confirm_faces(first, rows)
        last = detections[high] = _confirm_faces(last, columns)
        if high - low == 1:
            return
        before, after = first[rows], last[columns]
        unmatched_confidence = max(
            np.delete(first.confidence, rows).max(initial=0),
            np.delete(last.confidence, columns).max(initial=0),
        )
        start, duration = frames[low].time, frames[high].time - frames[low].time
        is_short = duration <= _MAX_INTERPOLATION_S
        is_stable = unmatched_confidence < (MIN_CONFIDENCE if is_short else _BORDERLINE_CONFIDENCE)
        shifts = abs(after.centres - before.centres).max(1) / before.xywh[:, 3]
        if is_stable and (not len(rows) or (is_short and shifts.max() <= _MAX_INTERPOLATED_SHIFT)):
            for index in range(low + 1, high):
                fraction = (frames[index].time - start) / duration
                detections[index] = before.interpolate(after, fraction)
            return
        middle, refined = (low + high) // 2, None
        if is_stable and len(rows) <= _MAX_REFINED_FACES:
            expected = before.interpolate(after, (frames[middle].time - start) / duration)
            refined = self.refine_detections(frames[middle], expected)
        detections[middle] = self.search_frame(frames[middle]) if refined is None else refined
        self._fill_interval(frames, detections, low, middle)
        self._fill_interval(frames, detections, middle, high)

    def _refine_proposals(self, frame: Frame, proposals: Detections) -> Detections:
        faces = []
        for row, refined in enumerate(self._detect_in_patches(frame, proposals)):
            proposal = proposals[row : row + 1]
            if refined:
                confidence = np.maximum(proposal.confidence, refined.confidence)
                proposal = Detections(refined.xywh, refined.landmarks, confidence)
            faces.append(proposal)
        return Detections.concatenate(faces).apply_nms()

    def _detect_in_patches(self, frame: Frame, faces: Detections) -> list[Detections]:
        """For each face, its detection in a patch around it, or an empty one.

        A patch's scale and corner snap to a grid, so that the result hardly depends on the exact
        expected position.
        """
        patches, transforms = [], []
        for x, y, width, height in faces.xywh.tolist():
            step = 2 ** (max(-1, round(2 * math.log2(max(height, 1) / _PATCH_FACE_HEIGHT))) / 2)
            size = 128 if height / step > 44 else 96
            corner = [
                round((centre / step - size / 2) / _DETECTOR_STRIDE) * _DETECTOR_STRIDE * step
                for centre in (x + width / 2, y + height / 2)
            ]
            matrix = np.array([[step, 0, corner[0]], [0, step, corner[1]]])
            patches.append(frame.extract_bgr_patch(matrix, (size, size)))
            transforms.append((step, corner))
        results = []
        for row, candidates in enumerate(
            self.detector.detect_faces(patches, MIN_CANDIDATE_CONFIDENCE)
        ):
            candidates = candidates.rescale(*transforms[row])
            iou = compute_iou(faces.xywh[row : row + 1], candidates.xywh)
            results.append(candidates[match_detections(iou, MIN_MATCH_IOU)[1]])
        return results


def _crop_black_bars(bgr: Pixels) -> tuple[Pixels, tuple[int, int]]:
    """The image without its bars, and the crop's corner, which stays on the detector's grid."""
    is_lit = np.asarray(bgr[::4, ::4, 1] > _BLACK_LEVEL, np.uint8)
    x, y, width, height = (4 * value for value in cv2.boundingRect(is_lit))
    left, top = (max(0, v - _BAR_MARGIN) // _DETECTOR_STRIDE * _DETECTOR_STRIDE for v in (x, y))
    return bgr[top : y + height + _BAR_MARGIN, left : x + width + _BAR_MARGIN], (left, top)


def _confirm_faces(faces: Detections, rows: np.ndarray) -> Detections:
    """Raise the confidence of these rows to at least MIN_CONFIDENCE."""
    confidence = faces.confidence.copy()
    confidence[rows] = np.maximum(confidence[rows], MIN_CONFIDENCE)
    return Detections(faces.xywh, faces.landmarks, confidence)
