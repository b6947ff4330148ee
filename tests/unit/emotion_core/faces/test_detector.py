import numpy as np
import pytest

from emotion_core.faces.detector import merge_candidates


def build_candidates(*rows):
    """Each row is (x, y, size, confidence). Every landmark is at the box's corner."""
    return np.array([[x, y, s, s, *[x, y] * 5, c] for x, y, s, c in rows], np.float32)


@pytest.mark.parametrize(
    ("rows", "expected_x"),
    [
        ([(0, 0, 100, 0.9), (4, 0, 100, 0.9)], [2]),  # equal candidates are averaged
        ([(0, 0, 100, 0.9), (4, 0, 100, 0.7)], [0]),  # a much weaker one has no vote
        ([(0, 0, 100, 0.7), (200, 0, 100, 0.9)], [200, 0]),
        ([(0, 0, 900, 0.95), (300, 300, 80, 0.7)], [0]),  # an eye of a large face
        ([(0, 0, 900, 0.95), (300, 300, 80, 0.92)], [0, 300]),  # a speaker before a screen
        ([(0, 0, 900, 0.95), (1000, 0, 80, 0.7)], [0, 1000]),
        ([(0, 0, 1200, 0.95), (1200, 0, 80, 0.7)], [0]),  # the ear of a face-filling crop
    ],
)
def test_merge_candidates(rows, expected_x):
    faces = merge_candidates(build_candidates(*rows), image_side=1400)
    assert faces.xywh[:, 0] == pytest.approx(expected_x)
    assert faces.landmarks[:, 4, 0] == pytest.approx(expected_x)
