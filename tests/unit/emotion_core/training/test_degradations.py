import cv2
import numpy as np
import pytest
import torch

from emotion_core.training import degradations


@pytest.fixture
def images():
    noise = np.random.default_rng(0).uniform(0, 255, (40, 60, 3)).astype(np.float32)
    return torch.from_numpy(cv2.GaussianBlur(noise, (0, 0), 1)).permute(2, 0, 1).repeat(2, 1, 1, 1)


def to_array(image):
    return image.permute(1, 2, 0).contiguous().numpy()


@pytest.mark.parametrize(
    ("degrade", "neutral_value", "strong_value"),
    [
        (degradations.apply_blur, 0.0, 3.0),
        (degradations.reduce_resolution, 1.0, 0.23),
        (degradations.adjust_exposure, 1.0, 0.1),
        (degradations.adjust_saturation, 1.0, 0.0),
        (degradations.add_noise, 0.0, 10.0),
        (degradations.apply_compression, 0.0, 40.0),
    ],
)
def test_parameters_apply_per_image(images, degrade, neutral_value, strong_value):
    output = degrade(images, torch.tensor([neutral_value, strong_value]))
    assert (output[0] - images[0]).abs().max() <= 0.5
    assert (output[1] - images[1]).abs().mean() > 3
    assert 0 <= output.min() <= output.max() <= 255


def test_reduce_resolution_matches_opencv(images):
    small = cv2.resize(to_array(images[0]), (15, 10), interpolation=cv2.INTER_AREA)
    output = degradations.reduce_resolution(images, torch.tensor([0.25, 0.25]))
    np.testing.assert_allclose(to_array(output[0]), cv2.resize(small, (60, 40)), atol=0.01)


def test_blur_matches_opencv_away_from_the_border(images):
    expected = cv2.GaussianBlur(to_array(images[0]), (0, 0), sigmaX=2, sigmaY=1)
    output = degradations.apply_blur(images, torch.tensor([2.0, 2.0]), torch.ones(2))
    np.testing.assert_allclose(to_array(output[0])[8:-8, 8:-8], expected[8:-8, 8:-8], atol=0.05)


def test_fine_compression_is_lossless_on_grey_images(images):
    output = degradations.apply_compression(images[:, :1], torch.tensor([0.01, 0.01]))
    torch.testing.assert_close(output, images[:, :1], atol=0.1, rtol=0)
