"""Synthetic labels that retraining can learn in a few steps."""

import numpy as np

from tests.support.labelled import make_label, store_labels


def store_striped_labels(workspace, task, count=40):
    """Two new classes that no shipped model knows, each item in a group of its own."""
    size = 48 if task == "frame" else 28
    across = 100 * (np.indices((size, size))[0] // 4 % 2)
    patterns = (
        [across, across.T] if task == "frame" else [np.dstack([s] * 3) for s in (across, across.T)]
    )
    rng = np.random.default_rng(0)
    images = [
        (patterns[n % 2] + rng.integers(60, size=patterns[0].shape)).astype("u1")
        for n in range(count)
    ]
    labels = [make_label(20 * n, ["across", "down"][n % 2], task=task) for n in range(count)]
    store_labels(workspace, labels, images)
    return np.array(images)
