import numpy as np
import pytest

from emotion_core.faces.detections import Detections
from emotion_core.media.frame import Frame
from emotion_core.pipeline.batch import Observation
from emotion_core.pipeline.capture import Capture, select_usable_crop


def make_observation(time=0.0, heights=(200,), grey=150, unmeasurable_reason=0):
    xywh = np.float32([[0, 0, height, height] for height in heights]).reshape(-1, 4)
    points = np.float32([[0.3, 0.4], [0.7, 0.4], [0.5, 0.6], [0.35, 0.75], [0.65, 0.75]])
    faces = Detections(xywh, points * xywh[:, None, 2:], np.full(len(xywh), 0.9, np.float32))
    crops = np.full((len(xywh), 48, 48), grey, np.uint8)
    columns = {"unmeasurable_reason": np.full(len(xywh), unmeasurable_reason)}
    frame = Frame(np.zeros((4, 4, 3), np.uint8), time)
    return Observation(frame, faces, crops, np.zeros(0), columns=columns)


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"heights": ()}, "missing"),
        ({"heights": (200, 180)}, "crowded"),
        ({"heights": (40,)}, "small"),
        ({"grey": 20}, "dark"),
        ({"unmeasurable_reason": 2}, "turned"),
    ],
)
def test_unusable_frame_gives_its_reason(options, reason):
    assert select_usable_crop(make_observation(**options)) == reason


def test_background_face_is_ignored():
    assert select_usable_crop(make_observation(heights=(60, 200))).shape == (48, 48)


@pytest.mark.parametrize(("rate", "crop_count", "seconds"), [(30, 50, 5), (8, 41, 5), (2, 20, 9.5)])
def test_capture_duration_by_frame_rate(rate, crop_count, seconds):
    capture, frame_index = Capture("happy"), -1
    while capture.progress < 1:
        frame_index += 1
        capture.add_observation(make_observation(frame_index / rate))
    assert len(capture.crops) == crop_count
    assert frame_index / rate == pytest.approx(seconds, abs=0.11)


def test_capture_pauses_without_a_face():
    capture = Capture("happy")
    for time, heights in ((0, (200,)), (1, ()), (60, (200,))):
        capture.add_observation(make_observation(time, heights))
    assert len(capture.crops) == 1
