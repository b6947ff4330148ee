import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from emotion_core.pipeline.measures import smooth_scores


@settings(derandomize=True, max_examples=40, deadline=None)
@given(st.integers(0, 2**32), st.integers(1, 80))
def test_smoothing_keeps_a_distribution_and_never_mixes_tracks(seed, count):
    rng = np.random.default_rng(seed)
    times, tracks = np.cumsum(rng.uniform(0.001, 0.1, count)), rng.integers(3, size=count)
    scores = rng.dirichlet(np.ones(8), count).astype("f4")
    smoothed = smooth_scores(scores, times, tracks)
    assert smoothed.sum(1) == pytest.approx(1, abs=1e-5)
    rows = tracks == tracks[0]
    expected = smooth_scores(scores[rows], times[rows], tracks[rows])
    assert smoothed[rows] == pytest.approx(expected, abs=1e-6)
