"""The shipped face network, on people who were not trained on."""

import subprocess
import sys
from itertools import islice

import cv2
import numpy as np
import pytest
import torch

from emotion_core.faces.attribute_quality import get_unmeasurable_reasons, is_face
from emotion_core.faces.attribute_stillness import is_still_track
from emotion_core.faces.attributes import (
    FaceAttributeEstimator,
    FaceCrops,
    extract_crops,
    load_face_network,
)
from emotion_core.faces.detections import Detections
from emotion_core.faces.detector import FaceDetector
from emotion_core.media.frame import Frame
from emotion_core.media.image import read_image
from emotion_core.media.video import Video
from emotion_core.training.datasets.face_sources import read_london, read_pointing04
from tests.support.paths import ROOT


@pytest.fixture(scope="module")
def estimator():
    return FaceAttributeEstimator(device="cpu")


@pytest.fixture(scope="module")
def crop_faces():
    """The crop of the most confident face in each BGR image."""
    detector = FaceDetector()

    def crop(images):
        return FaceCrops.concatenate(
            [extract_crops(Frame(bgr), detector.detect_faces([bgr], 0.3)[0][:1]) for bgr in images]
        )

    return crop


@pytest.fixture(scope="module")
def portraits(data):
    """Neutral and smiling, in turn."""
    recordings = [r for r in read_london(data / "london") if r.split == "report"][:40]
    return [read_image(recording.path).bgr(0.4) for recording in recordings]


def rotate_image(bgr, clockwise_degrees, scale=1.0):
    height, width = bgr.shape[:2]
    matrix = cv2.getRotationMatrix2D((width / 2, height / 2), -clockwise_degrees, scale)
    return cv2.warpAffine(bgr, matrix, (width, height), borderMode=cv2.BORDER_REPLICATE)


def test_clear_faces_are_measured_and_smiles_raise_au12(estimator, crop_faces, portraits):
    attributes = estimator.estimate_attributes(crop_faces(portraits))
    assert is_face(attributes).all()
    assert set(get_unmeasurable_reasons(attributes)) == {""}
    neutral, smiling = attributes.get_action_unit("AU12").reshape(-1, 2).T
    assert np.mean(smiling > neutral) >= 0.94


def test_turn_and_pitch_follow_pointing04(estimator, crop_faces, data):
    recordings = [
        recording
        for recording in read_pointing04(data / "pose")
        if recording.split == "report" and (np.abs(recording.turn_pitch) <= (60, 30)).all()
    ]
    crops = crop_faces(read_image(recording.path).bgr(0.6) for recording in recordings)
    errors = estimator.estimate_attributes(crops).head_pose[:, :2] - [
        r.turn_pitch for r in recordings
    ]
    assert (np.abs(errors).mean(0) <= (8, 9)).all()


@pytest.mark.parametrize("degrees", [-25, 15])
def test_roll_is_clockwise_in_the_picture(estimator, crop_faces, portraits, degrees):
    level, rotated = (
        estimator.estimate_attributes(
            crop_faces(rotate_image(bgr, angle) for bgr in portraits[:10])
        )
        for angle in (0, degrees)
    )
    assert np.mean(rotated.head_pose[:, 2] - level.head_pose[:, 2]) == pytest.approx(degrees, abs=4)


@pytest.mark.parametrize("quarter_turns", [1, 2, 3])
def test_rotated_pictures_are_unmeasured(estimator, crop_faces, portraits, quarter_turns):
    crops = crop_faces(
        np.ascontiguousarray(np.rot90(bgr, -quarter_turns)) for bgr in portraits[::2]
    )
    attributes = estimator.estimate_attributes(crops)
    assert "" not in get_unmeasurable_reasons(attributes)
    assert np.mean(attributes.quarter_turns == quarter_turns) >= 0.8


@pytest.mark.parametrize("level", [30, 220])
def test_a_covered_mouth_is_occluded(estimator, crop_faces, portraits, level):
    crops = crop_faces(portraits)
    for pixels in crops.pixels:
        cv2.ellipse(pixels, (32, 50), (24, 16), 0, 0, 360, level, -1)
    assert (
        np.mean(get_unmeasurable_reasons(estimator.estimate_attributes(crops)) == "occluded")
        >= 0.85
    )


def test_grass_is_not_a_face(estimator, data):
    grass = cv2.resize(read_image(data / "photos/no_face.jpg").grey, (256, 256))
    pixels = grass.reshape(4, 64, 4, 64).swapaxes(1, 2).reshape(-1, 64, 64)
    crops = FaceCrops(pixels, np.zeros(16, np.float32), np.full(16, 64, np.float32))
    assert not is_face(estimator.estimate_attributes(crops)).any()


def test_a_frame_without_faces_gives_empty_columns(estimator, portraits):
    attributes = estimator.estimate_attributes(
        extract_crops(Frame(portraits[0]), Detections.empty())
    )
    assert attributes.action_units.shape == (0, len(estimator.config.action_units))
    assert attributes.head_pose.shape == (0, 3)
    assert len(get_unmeasurable_reasons(attributes)) == 0


def test_the_int8_export_agrees_with_the_weights(estimator, crop_faces, portraits):
    crops = crop_faces(portraits)
    with torch.inference_mode():
        output = load_face_network(estimator.source)(torch.from_numpy(crops.pixels))
    action_units = estimator.estimate_attributes(crops).action_units
    assert (
        np.abs(output[:, -action_units.shape[1] :].sigmoid().numpy() - action_units).mean() < 0.015
    )


def test_the_shipped_export_loads_without_pytorch():
    program = (
        "import sys; from emotion_core.faces.attributes import FaceAttributeEstimator;"
        "FaceAttributeEstimator(device='cpu'); sys.exit('torch' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", program], cwd=ROOT, check=False).returncode == 0


def test_a_zoomed_and_faded_photograph_is_still_unless_it_is_brief(crop_faces, portraits):
    images = [
        cv2.convertScaleAbs(
            rotate_image(portraits[0], step / 4, 1 + step / 50), alpha=1 - step / 40
        )
        for step in range(16)
    ]
    crops = crop_faces(images)
    assert is_still_track(np.linspace(0, 6, 16), crops.pixels, crops.face_height[0])
    assert not is_still_track(np.linspace(0, 1, 16), crops.pixels, crops.face_height[0])


def test_a_person_reading_calmly_is_not_still(crop_faces, data):
    frames = list(islice(Video(data / "grid/others/lbbc2a.mp4").frames(), 0, None, 5))
    crops = crop_faces(frame.bgr(0.6) for frame in frames)
    times = np.array([frame.time for frame in frames])
    assert not is_still_track(2 * times, crops.pixels, crops.face_height[0])
