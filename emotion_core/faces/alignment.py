"""Aligning face crops to FER2013's framing: level, from mid-forehead to chin."""

import math

import cv2
import numpy as np

from emotion_core.faces.detections import Detections, Floats
from emotion_core.media.frame import Frame, Matrix, Pixels

# FER2013's medians, as fractions of the crop's side.
_EYES_TO_MOUTH = 0.37
_MEDIAN_LANDMARKS = ((0.30, 0.39), (0.68, 0.39), (0.49, 0.59), (0.34, 0.76), (0.65, 0.76))
_BOX_HEIGHT = 1.08
_FEATURES_BELOW_CENTRE = 0.075  # the mean of the eyes and the mouth corners


def compute_face_matrices(
    faces: Detections, size: int, span: float = 1.0, drop: float = 0.0
) -> list[Matrix]:
    """For each face, the map from a square patch of `size` pixels into the picture.

    The patch covers `span` FER2013 crops, centred `drop` crops below the face's centre. Scale
    comes from heights alone, because widths shrink as a head turns.
    """
    matrices = []
    points = faces.landmarks.tolist()
    for (x, y, width, height), landmarks in zip(faces.xywh.tolist(), points, strict=True):
        left_eye, right_eye, _, left_lip, right_lip = (complex(*point) for point in landmarks)
        down = (left_lip + right_lip - left_eye - right_eye) / 2
        across = (right_eye - left_eye) + (right_lip - left_lip) + down / 2j
        side = max(1.0, 0.4 * abs(down) / _EYES_TO_MOUTH + 0.6 * height / _BOX_HEIGHT)
        right = across / abs(across) if across else 1
        features = (left_eye + right_eye + left_lip + right_lip) / 4
        # A turned head carries its features to one side, so lean back toward the box's centre.
        side_offset = ((complex(x + width / 2, y + height / 2) - features) / right).real / 2
        centre = features + right * (side_offset + 1j * side * (drop - _FEATURES_BELOW_CENTRE))
        step = right * side * span / size
        origin = centre - step * (1 + 1j) * (size - 1) / 2
        matrices.append(
            np.array([[step.real, -step.imag, origin.real], [step.imag, step.real, origin.imag]])
        )
    return matrices


def extract_face_crops(frame: Frame, faces: Detections, size: int) -> Pixels:
    """(faces, size, size) grey crops."""
    crops = [
        frame.extract_grey_patch(matrix, (size, size))
        for matrix in compute_face_matrices(faces, size)
    ]
    return np.array(crops, np.uint8).reshape(-1, size, size)


def resize_to_crop(grey: Pixels, size: int = 48) -> Pixels:
    """Resize an image that is a face crop already."""
    interpolation = cv2.INTER_AREA if min(grey.shape) > size else cv2.INTER_LINEAR
    return np.asarray(cv2.resize(grey, (size, size), interpolation=interpolation))


def build_crop_detection(size_wh: tuple[int, int]) -> Detections:
    """The face of an image that is a face crop already, with FER2013's median landmarks."""
    landmarks = np.array([_MEDIAN_LANDMARKS], np.float32) * np.array(size_wh, np.float32)
    return Detections(np.array([[0, 0, *size_wh]], np.float32), landmarks, np.ones(1, np.float32))


def extract_portrait(frame: Frame, face: Detections, size: int) -> Pixels:
    """A BGR crop of one face that includes the hair, for display."""
    return frame.extract_bgr_patch(
        compute_face_matrices(face, size, span=1.7, drop=-0.08)[0], (size, size)
    )


def estimate_head_turn(landmarks: Floats) -> Floats:
    """A rough yaw in degrees from (n, 5, 2) landmarks: positive toward the picture's right."""
    points = landmarks[..., 0] + 1j * landmarks[..., 1]
    eyes, mouth = points[:, :2].mean(1), points[:, 3:].mean(1)
    rightward = np.exp(-1j * np.angle(mouth - eyes) + 0.5j * math.pi)
    nose = ((points[:, 2] - (eyes + mouth) / 2) * rightward).real
    between_eyes = ((points[:, 1] - points[:, 0]) * rightward).real
    # The nose's tip stands out by about half the distance between the eyes.
    return np.degrees(np.arctan2(2 * nose, between_eyes)).astype(np.float32)
