"""Flow maps and their classification. The warps are independent of the training maps."""

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from emotion_core.errors import MienError
from emotion_core.micro.classifier import MicroClassifier
from emotion_core.micro.crop import CROPS
from emotion_core.micro.flow import compute_strain, flow_map
from emotion_core.micro.labels import CATEGORY_OF
from emotion_core.micro.scores import MicroScores

LANDMARKS = np.array([[90, 100], [150, 100], [120, 135], [96, 165], [144, 165]], float)
# Centre of the movement on the image's right half, and its (right, down) displacement in pixels.
MOVEMENTS = {
    "surprise": ((148, 82), (0, -2)),
    "negative": ((140, 82), (-0.8, 1.8)),
    "positive": ((147, 162), (1.4, -1.4)),
}


def make_texture(seed=0):
    noise = cv2.GaussianBlur(np.random.default_rng(seed).random((240, 240)), (0, 0), 1.5)
    return cv2.normalize(noise, None, 20, 235, cv2.NORM_MINMAX).astype(np.uint8)


def warp_texture(image, centre, motion):
    y, x = np.indices(image.shape, np.float32)
    from_x, from_y = x.copy(), y.copy()
    for side in (-1, 1):
        distance = np.hypot(x - 120 - side * (centre[0] - 120), y - centre[1])
        weight = np.cos(np.minimum(distance / 26, 1) * np.pi / 2) ** 2
        from_x -= side * motion[0] * weight
        from_y -= motion[1] * weight
    return cv2.remap(image, from_x, from_y, cv2.INTER_CUBIC)


@pytest.fixture(scope="module")
def classifier():
    return MicroClassifier()


def test_strain_of_translation_stretch_and_shear():
    y, x = np.indices((5, 5), np.float32)
    assert np.allclose(compute_strain(x * 0 + 3, y * 0 - 1), 0)
    assert np.allclose(compute_strain(3 * x, 4 * y), 5)
    assert np.allclose(compute_strain(y, x), np.sqrt(2))


@pytest.mark.parametrize("crop", CROPS.values())
def test_flow_sign_and_position(crop):
    flow = flow_map(
        make_texture(), warp_texture(make_texture(), LANDMARKS[1], (2, 2)), LANDMARKS, crop, "dis"
    )
    assert flow.shape == (28, 28, 3)
    assert flow.min((0, 1)).tolist() == [0] * 3
    assert flow.max((0, 1)).tolist() == [255] * 3
    eye = np.array([crop.eye_y, 0.5 + crop.eye_distance / 2]) * 28 - 0.5
    assert np.argwhere(flow[..., 0] > 220).mean(0) == pytest.approx(eye, abs=0.7)
    assert flow[round(eye[0]), round(eye[1]), 1] > 200


def test_map_is_invariant_to_head_roll_and_zoom():
    apex = warp_texture(make_texture(), *MOVEMENTS["surprise"])
    rolled = cv2.warpAffine(apex, cv2.getRotationMatrix2D((120, 200), 2, 1.02), (240, 240))
    maps = [
        flow_map(make_texture(), a, LANDMARKS, CROPS["wide"], "dis")[..., 1] for a in (apex, rolled)
    ]
    assert np.corrcoef(maps[0].ravel(), maps[1].ravel())[0, 1] > 0.9


def test_map_is_invariant_to_face_size_and_tilt():
    pair = make_texture(), warp_texture(make_texture(), *MOVEMENTS["positive"])
    matrix = cv2.getRotationMatrix2D((120, 120), 25, 3) + np.array([[0, 0, 240]] * 2)
    transformed = [cv2.warpAffine(image, matrix, (720, 720)) for image in pair]
    upright = flow_map(*pair, LANDMARKS, CROPS["wide"], "dis")
    tilted = flow_map(*transformed, cv2.transform(LANDMARKS[None], matrix)[0], CROPS["wide"], "dis")
    assert np.abs(upright.astype(int) - tilted).mean() < 5


@pytest.mark.parametrize(
    "landmarks", [LANDMARKS[[1, 0, 2, 4, 3]], LANDMARKS * 0, LANDMARKS * np.nan]
)
def test_degenerate_landmarks_raise(landmarks):
    with pytest.raises(MienError, match="landmarks"):
        flow_map(make_texture(), make_texture(), landmarks, CROPS["wide"])


@pytest.mark.parametrize("method", ["tvl1", "dis"])
@pytest.mark.parametrize("category", MOVEMENTS)
def test_shipped_model_is_robust_to_noise_and_landmark_error(classifier, category, method):
    rng, maps = np.random.default_rng(0), []
    for seed, landmark_error in enumerate([(0, 0), (6, 0), (0, 6), (-4, -5)]):
        pair = (
            make_texture(seed),
            np.roll(warp_texture(make_texture(seed), *MOVEMENTS[category]), 1, axis=1),
        )
        noisy = [
            (image + rng.normal(0, 4, image.shape)).clip(0, 255).astype(np.uint8) for image in pair
        ]
        maps.append(flow_map(*noisy, LANDMARKS + landmark_error, classifier.crop, method))
    assert classifier.classify(np.stack(maps)).category == [category] * 4


def test_empty_constant_and_invalid_inputs(classifier):
    assert classifier.classify(np.zeros((0, 28, 28, 3), np.uint8)).emotion == []
    static_map = flow_map(make_texture(), make_texture(), LANDMARKS, classifier.crop)
    assert classifier.classify(static_map[None]).category_scores.sum() == pytest.approx(1)
    with pytest.raises(MienError, match="shape"):
        classifier.classify(static_map)


@settings(derandomize=True, max_examples=50, deadline=None)
@given(arrays(np.float32, (4, 9), elements=st.floats(-30, 30, width=32)))
def test_emotion_is_consistent_with_category(logits):
    weights = np.exp(logits[:, :3])
    scores = MicroScores(weights / weights.sum(1, keepdims=True), logits[:, 3:])
    assert [CATEGORY_OF[emotion] for emotion in scores.emotion] == scores.category
    assert scores.emotion_scores.sum(1) == pytest.approx(1, abs=1e-4)
    assert scores.emotion_scores[:, 0] == pytest.approx(scores.category_scores[:, 1])
