"""Detecting the faces in a photo, at a higher resolution than video frames are searched at."""

import numpy as np

from emotion_core.faces.detections import Detections
from emotion_core.faces.detector import FaceDetector
from emotion_core.media.frame import Frame

_MAX_SEARCH_PIXELS = 2.5e6  # a larger photo is searched at this size, and cropped at its own
_MIN_SEARCH_SIDE = 320  # pixels on the longer side


def search_photo(frame: Frame, detector: FaceDetector) -> Detections:
    """Every face, from left to right."""
    scale = min(1.0, (_MAX_SEARCH_PIXELS / frame.grey.size) ** 0.5)
    scale = max(scale, min(2.0, _MIN_SEARCH_SIDE / max(frame.size_wh)))
    faces = detector.detect_faces([frame.bgr(scale)])[0].rescale(1 / scale)
    return faces[np.argsort(faces.centres[:, 0])]
