import numpy as np
import pytest

from emotion_core.faces.attribute_pose import compute_angles, compute_axes, rotate_axes


def test_angles_survive_a_round_trip_through_axes_of_any_length():
    rng = np.random.default_rng(0)
    angles = rng.uniform((-120, -80, -170), (120, 80, 170), (200, 3))
    axes = compute_axes(angles) * rng.uniform(0.2, 2, (200, 2, 1))
    np.testing.assert_allclose(compute_angles(axes), angles, atol=1e-6)


@pytest.mark.parametrize(
    ("angles", "forward", "up"),
    [
        ((0, 0, 0), (0, 0, 1), (0, 1, 0)),
        ((90, 0, 0), (1, 0, 0), (0, 1, 0)),
        ((0, 90, 0), (0, 1, 0), (0, 0, -1)),
        ((0, 0, 90), (0, 0, 1), (1, 0, 0)),
    ],
)
def test_positive_angles_are_right_up_and_clockwise(angles, forward, up):
    np.testing.assert_allclose(compute_axes(np.array([angles], float))[0], [forward, up], atol=1e-9)


@pytest.mark.parametrize(
    ("angles", "expected"), [((0, 0, 5), (0, 0, 25)), ((90, 0, 0), (90, -20, 0))]
)
def test_rotating_the_picture_rolls_a_frontal_face_and_pitches_a_profile(angles, expected):
    axes = rotate_axes(compute_axes(np.array([angles], float)), np.array([20.0]))
    np.testing.assert_allclose(compute_angles(axes)[0], expected, atol=1e-6)
