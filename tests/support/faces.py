"""Synthetic face crops in two classes that a network separates within a few steps."""

import numpy as np


def draw_stripes(upright, rng):
    wave = 128 + 80 * np.sin(np.arange(48) / 2 + rng.uniform(0, 6))
    return (np.tile(wave, (48, 1)) + rng.normal(0, 9, (48, 48))).astype("u1").swapaxes(0, upright)
