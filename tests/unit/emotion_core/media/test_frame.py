import av
import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from emotion_core.media.frame import Frame, warp_patch

_Y, _X = np.indices((601, 803))
GRADIENT = np.rint(_X * 0.2 + _Y * 0.15).astype(np.uint8)
STRIPES = np.uint8(_X % 2 * 255)


def create_matrix(step, angle, x, y):
    return np.c_[cv2.getRotationMatrix2D((0, 0), angle, step)[:, :2], [x, y]]


@settings(derandomize=True, max_examples=150, deadline=None)
@given(st.floats(0.3, 30), st.floats(-180, 180), st.floats(-900, 1700), st.floats(-900, 1500))
def test_patch_samples_the_positions_of_its_matrix(step, angle, x, y):
    matrix = create_matrix(step, angle, x, y)
    positions = np.tensordot(matrix, [*np.indices((20, 24))[::-1], np.ones((20, 24))], 1)
    expected = positions[0].clip(0, 802) * 0.2 + positions[1].clip(0, 600) * 0.15
    inside = ((positions > 2 * step) & (positions < np.array([[[802]], [[600]]]) - 2 * step)).all(0)
    error = np.abs(warp_patch(GRADIENT, matrix, (24, 20)) - expected)
    assert error[inside].max(initial=0) <= 1.5 and error.max() <= 1.5 + 0.35 * step


@settings(derandomize=True, max_examples=50, deadline=None)
@given(st.floats(3.8, 20), st.floats(-20, 20))
def test_downscaling_does_not_alias(step, angle):
    assert np.ptp(warp_patch(STRIPES, create_matrix(step, angle, 150, 150), (12, 12))) <= 2


@pytest.mark.parametrize("scale", [1, 0.75, 0.5, 0.3])
def test_fast_bgr_approximates_the_exact_conversion(scale):
    coarse = np.random.default_rng(0).integers(40, 216, (8, 12, 3), np.uint8)
    smooth = cv2.resize(coarse, (600, 400), interpolation=cv2.INTER_CUBIC)
    frame = Frame(av.VideoFrame.from_ndarray(smooth, "bgr24").reformat(format="yuv420p"))
    assert cv2.absdiff(frame.to_bgr_fast(scale), frame.bgr(scale)).mean() < 2.5
