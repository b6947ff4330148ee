"""Head pose as angles and as axes.

Axes are (n, 2, 3): the head's forward and up vectors, with x toward the picture's right, y up and
z toward the camera. Unlike angles, they stay continuous when a profile is rotated in the picture.
Angles are (n, 3) degrees: turn toward the picture's right, then pitch up, then roll clockwise.
"""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]


def compute_axes(angles: Floats) -> Floats:
    turn, pitch, roll = np.radians(angles).T
    forward, right, up = _compute_unrolled_axes(turn, pitch)
    return np.stack([forward, up * np.cos(roll)[:, None] + right * np.sin(roll)[:, None]], 1)


def compute_angles(axes: Floats) -> Floats:
    """The axes need be neither unit length nor exactly orthogonal."""
    x, y, z = axes[:, 0].T
    turn, pitch = np.arctan2(x, z), np.arctan2(y, np.hypot(x, z))
    _, right, up = _compute_unrolled_axes(turn, pitch)
    roll = np.arctan2((axes[:, 1] * right).sum(1), (axes[:, 1] * up).sum(1))
    return np.degrees(np.stack([turn, pitch, roll], 1))


def rotate_axes(axes: Floats, clockwise_degrees: Floats) -> Floats:
    """The axes after their picture is rotated."""
    angle = np.radians(clockwise_degrees)[:, None]
    x, y, z = np.moveaxis(axes, 2, 0)
    cos, sin = np.cos(angle), np.sin(angle)
    return np.stack([x * cos + y * sin, y * cos - x * sin, z], 2)


def _compute_unrolled_axes(turn: Floats, pitch: Floats) -> tuple[Floats, Floats, Floats]:
    sin_turn, cos_turn, sin_pitch, cos_pitch = (
        f(a) for a in (turn, pitch) for f in (np.sin, np.cos)
    )
    forward = np.stack([sin_turn * cos_pitch, sin_pitch, cos_turn * cos_pitch], 1)
    right = np.stack([cos_turn, np.zeros_like(turn), -sin_turn], 1)
    up = np.stack([-sin_turn * sin_pitch, cos_pitch, -cos_turn * sin_pitch], 1)
    return forward, right, up
