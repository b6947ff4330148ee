import numpy as np
import pytest

from emotion_core.faces.detections import Detections
from emotion_core.faces.finder import FaceFinder
from emotion_core.media.frame import Frame
from mien import examples


@pytest.mark.parametrize("height", [26, 34, 48])
def test_small_faces_are_detected_in_a_720p_frame(engine, height):
    finder, photo = FaceFinder(engine.detector), Frame(examples.create_photo())
    small = photo.bgr(height / finder.search_frame(photo).filter_confident().xywh[:, 3].min())
    canvas = np.full((720, 1280, 3), 90, np.uint8)
    canvas[301 : 301 + len(small), 503 : 503 + small.shape[1]] = small
    assert len(finder.search_frame(Frame(canvas)).filter_confident()) == 2


def test_refinement_is_stable_under_small_shifts(engine):
    finder, frame = FaceFinder(engine.detector), Frame(examples.create_photo())
    face = finder.search_frame(frame)[:1]
    shifted = [Detections(face.xywh + n / 4, face.landmarks, face.confidence) for n in range(-4, 5)]
    results = {finder.refine_detections(frame, prior).landmarks.tobytes() for prior in shifted}
    assert len(results) <= 3
