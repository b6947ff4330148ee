"""Frame-to-frame tracking of facial points by Lucas-Kanade optical flow."""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np
from numpy.typing import NDArray

from emotion_core.faces.alignment import compute_face_matrices
from emotion_core.faces.detections import Detections
from emotion_core.media.frame import Frame, Matrix, Pixels
from emotion_core.micro.spotting.actions import POINTS, RESIDUAL, project_motion

_PATCH_SIZE = 128
_PATCH_SPAN = 1.15  # relative to a FER2013 crop, so that a flow map's crop fits
_PIXELS_PER_PERCENT = 0.38 * _PATCH_SIZE / _PATCH_SPAN / 100  # of a frontal eye distance
_CENTRE = np.full(2, (_PATCH_SIZE - 1) / 2)
_MATRIX_TIME_CONSTANT_S, _LANDMARK_TIME_CONSTANT_S = 0.3, 1.0  # smooth detector jitter
# In close-ups, detected eyes are too close and low.
_TRACKED_POINTS = POINTS * (1.03, 1) - (0, 0.03)
_WINDOW_SIZE = 11
_TERMINATION_CRITERIA = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 10, 0.02)


@dataclass
class Sample:
    """One face in one frame."""

    time: float
    face_height: float
    head_turn: float
    patch: Pixels
    matrix: Matrix
    landmarks: NDArray[np.float64]  # patch coordinates
    signals: NDArray[np.float64]  # cumulative, in % of the eye distance

    @cached_property
    def texture(self) -> Pixels:
        """The illumination-normalised patch; flow would read lighting changes as motion."""
        grey = self.patch.astype(np.float32) + 8
        relative = cv2.divide(grey, cv2.blur(grey, (13, 13)))
        return np.asarray(cv2.addWeighted(relative, 256, relative, 0, -128, dtype=cv2.CV_8U))


def sample_face(
    frame: Frame, face: Detections, head_turn: float, previous: Sample | None
) -> Sample:
    matrix = compute_face_matrices(face, _PATCH_SIZE, _PATCH_SPAN)[0]
    decay = np.exp((previous.time - frame.time) / _MATRIX_TIME_CONSTANT_S) if previous else 0.0
    if previous:
        change = decay * (previous.matrix[:, :2] - matrix[:, :2])
        matrix += np.column_stack([change, -change @ _CENTRE])
    to_patch = cv2.invertAffineTransform(matrix)
    landmarks = face.landmarks[0] @ to_patch[:, :2].T + to_patch[:, 2]
    patch = frame.extract_grey_patch(matrix, (_PATCH_SIZE, _PATCH_SIZE))
    height, signals = float(face.xywh[0, 3]), np.zeros(RESIDUAL + 1)
    sample = Sample(frame.time, height, head_turn, patch, matrix, landmarks, signals)
    if previous:
        decay = np.exp((previous.time - frame.time) / _LANDMARK_TIME_CONSTANT_S)
        sample.landmarks += decay * (previous.landmarks - landmarks)
        sample.signals = previous.signals + project_motion(_track_points(previous, sample))
        del previous.texture
    return sample


def _track_points(before: Sample, after: Sample) -> NDArray[np.float32]:
    left_eye, right_eye, _, left_lip, right_lip = before.landmarks
    eyes = (left_eye + right_eye) / 2
    axes = np.array([right_eye - left_eye, (left_lip + right_lip) / 2 - eyes])
    points = (eyes + _TRACKED_POINTS @ axes).astype(np.float32)
    tracked, _, _ = cv2.calcOpticalFlowPyrLK(
        before.texture,
        after.texture,
        points,
        points.copy(),
        winSize=(_WINDOW_SIZE, _WINDOW_SIZE),
        maxLevel=1,
        criteria=_TERMINATION_CRITERIA,
    )
    return np.asarray((tracked - points) / _PIXELS_PER_PERCENT, np.float32)
