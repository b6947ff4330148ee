"""Footage of a motionless face: a photograph with camera shake and sensor noise."""

from collections.abc import Iterable, Iterator
from functools import cache

import cv2
import numpy as np
from skimage.data import astronaut

from emotion_core.faces.detections import Detections
from emotion_core.media.frame import Frame, Pixels

# In NASA's public-domain portrait of Eileen Collins.
_FACE = Detections(
    np.array([[178, 63, 91, 114]], np.float32),
    np.array([[[204, 102], [247, 104], [224, 127], [202, 140], [244, 142]]], np.float32),
    np.ones(1, np.float32),
)


@cache
def _load_portrait(zoom: float) -> Pixels:
    method = cv2.INTER_AREA if zoom < 1 else cv2.INTER_CUBIC
    return np.asarray(cv2.resize(astronaut()[..., ::-1], None, None, zoom, zoom, method))


def render_still_face(
    times: Iterable[float], height: float = 160, shake: float = 1.0, noise: float = 3.0
) -> Iterator[tuple[Frame, Detections]]:
    """Yield frames with true detections. `noise` is in grey levels; `shake` 1 is hand-held."""
    zoom = height / float(_FACE.xywh[0, 3])
    face, side, rng = _FACE.rescale(zoom), 2 * round(height), np.random.default_rng(0)
    for index, time in enumerate(times):
        slow, fast = np.sin(time * np.array([[1.1, 1.7, 0.8, 0.6], [9.0, 13.0, 11.0, 7.0]]))
        x, y, roll, size = shake * (slow + 0.15 * fast)
        matrix = cv2.getRotationMatrix2D(face.centres[0].tolist(), 5 * roll, 1 + 0.05 * size)
        shift = side / 2 - face.centres[0] + 0.08 * height * np.array([x, y])
        matrix[:, 2] += shift
        image = cv2.warpAffine(_load_portrait(zoom), matrix, (side, side), flags=cv2.INTER_CUBIC)
        sensor_noise = noise * rng.standard_normal((side, side, 1), np.float32)
        landmarks = (face.landmarks @ matrix[:, :2].T + matrix[:, 2]).astype(np.float32)
        yield (
            Frame((image + sensor_noise).clip(0, 255).astype(np.uint8), float(time), index),
            Detections(face.rescale(1, shift).xywh, landmarks, face.confidence),
        )
