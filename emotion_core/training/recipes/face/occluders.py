"""Procedural sprites that cover faces in training: masks, hands, microphones and other objects.

A sprite is (2, SIZE, SIZE): a shading factor around 1, and an opacity. Coordinates run from -1 to
1. In a mask's sprite, x = ±0.7 is the face's outline, y = -0.6 the bridge of the nose, and y = 0.6
the chin.
"""

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

SIZE = 96
MASK_EXTENT_XY = (0.7, 0.6)

Plane = NDArray[np.floating]
_X, _Y = np.meshgrid(*[np.linspace(-1, 1, SIZE, dtype=np.float32)] * 2)


def draw_mask(rng: Generator) -> Plane:
    """A pleated surgical mask, a cloth mask, a folded or cupped respirator, or a scarf."""
    style = rng.choice(
        ["surgical", "cloth", "folded", "cup", "scarf"], p=[0.35, 0.25, 0.2, 0.1, 0.1]
    )
    width = rng.uniform(0.5, 0.62) if style == "cup" else rng.uniform(0.6, 0.76)
    across = np.abs(_X) / width
    drop = rng.uniform(0.3, 0.6) if style in ("cup", "folded") else rng.uniform(0.02, 0.35)
    top = -0.6 + drop * across ** rng.uniform(0.9, 2.2) + 0.015 * _draw_noise(rng, 6)
    bottom = rng.uniform(0.56, 0.8) - rng.uniform(0.3, 0.65) * across ** rng.uniform(1.8, 4)
    if style == "scarf":
        bottom = np.full_like(_Y, 2)
    inside = np.minimum(np.minimum(_Y - top, bottom - _Y), (1 - across) * width)
    height = (_Y - top) / np.maximum(bottom - top, 0.1)

    shading = 1 - rng.uniform(0, 0.35) * across**2 - rng.uniform(-0.05, 0.4) * (height - 0.3)
    shading += rng.uniform(-0.25, 0.25) * np.tanh(_X / (0.03 if style == "folded" else 0.4))
    shading += rng.uniform(0, 0.09) * _draw_noise(rng, int(rng.integers(3, 9)))
    shading += rng.uniform(0, 0.06) * _draw_noise(rng, 5, int(rng.integers(8, 24)))  # creases
    if style in ("surgical", "scarf"):
        phase = height * rng.uniform(2.5, 6) + rng.random() + 0.1 * _draw_noise(rng, 4)
        shading += rng.uniform(0.04, 0.3) * (0.5 - (phase % 1) ** rng.uniform(1, 4))
    if style in ("cloth", "scarf") and rng.random() < 0.5:
        shading *= _draw_pattern(rng)
    if rng.random() < 0.5:  # the hem
        shading *= np.where(inside < rng.uniform(0.03, 0.07), rng.uniform(0.8, 1.3), 1)
    if rng.random() < 0.2:  # a valve or a logo
        offset = np.hypot(_X - rng.uniform(-0.45, 0.45), _Y - rng.uniform(-0.1, 0.3))
        shading *= np.where(offset < rng.uniform(0.05, 0.16), np.exp(rng.uniform(-1, 0.8)), 1)

    opacity = _smooth_edge(inside)
    if style != "scarf" and rng.random() < 0.8:
        radius = rng.uniform(0.008, 0.025)
        for side in (-1, 1):
            for start, end in ((-0.55 + drop, -0.7 + drop), (0.25, -0.1)):
                strap = _measure_capsule((side * width * 0.95, start), (side * 0.82, end), radius)
                opacity = np.maximum(opacity, _smooth_edge(strap))
    return np.stack([shading, opacity])


def draw_hand(rng: Generator) -> Plane:
    """An open hand, closed fingers or a fist, with the fingers up."""
    shading, opacity = np.ones_like(_X), np.zeros_like(_X)
    light = rng.normal(0, 1, 2)
    spread, is_fist = rng.uniform(0, 0.25) * rng.random(), rng.random() < 0.3
    relief = rng.uniform(0.15, 0.55)

    def add_part(start: tuple[float, float], end: tuple[float, float], radius: float) -> None:
        inside = _measure_capsule(start, end, radius)
        height = np.sqrt(1 - (1 - np.clip(inside / radius, 0, 1)) ** 2)
        slope = np.tensordot(light, np.gradient(height * radius * SIZE / 2), 1).clip(-1.5, 1.5)
        part = (1 - relief + relief * height + 0.1 * slope) * rng.uniform(0.93, 1.07)
        # Parts blend where they join, at `start`.
        blend = np.clip(np.hypot(_X - start[0], _Y - start[1]) / (2.2 * radius) - 0.3, 0, 1)
        weight = _smooth_edge(inside) * np.maximum(blend, 1 - opacity)
        shading[:] += weight * (part - shading)
        np.maximum(opacity, _smooth_edge(inside), out=opacity)

    add_part((0, 0.35), (0, 0.15), 0.36)
    add_part((0, 0.5), (rng.uniform(-0.3, 0.3), 1.3), 0.24)
    add_part((0.25, 0.4), (rng.uniform(0.35, 0.7), rng.uniform(-0.15, 0.15)), 0.1)
    for index, length in enumerate((0.55, 0.72, 0.78, 0.7)):
        length *= (
            rng.uniform(0.35, 0.5) if is_fist or rng.random() < 0.1 else rng.uniform(0.85, 1.1)
        )
        x, angle = 0.17 * (index - 1.5), (index - 1.5) * spread + rng.normal(0, 0.03)
        tip = (x + length * np.sin(angle), -0.02 - length * np.cos(angle))
        add_part((x, -0.02), tip, rng.uniform(0.08, 0.1))
    shading *= 1 + 0.05 * _draw_noise(rng, 7) + rng.uniform(0, 0.04) * _draw_noise(rng, 12, 30)
    return np.stack([shading, opacity])


def draw_object(rng: Generator) -> Plane:
    """A microphone on its stalk, or a rounded box such as a cup, a phone or a caption."""
    if rng.random() < 0.6:
        head = _measure_capsule((0, 0), (0, rng.uniform(0, 0.2)), rng.uniform(0.07, 0.22))
        inside = np.maximum(head, _measure_capsule((0, 0), (0, 1.2), rng.uniform(0.02, 0.1)))
    else:
        half_width, half_height = rng.uniform(0.2, 0.7, 2)
        inside = 0.3 * (1 - np.hypot((_X / half_width) ** 3, (_Y / half_height) ** 3) ** (1 / 3))
    shading = 1 + rng.uniform(-0.8, 0.8) * _X + rng.uniform(0, 0.15) * _draw_noise(rng, 8)
    return np.stack([shading, _smooth_edge(inside)])


def draw_beard(rng: Generator) -> Plane:
    """In a mask's coordinates. The caller leaves the lips uncovered."""
    across = np.abs(_X) / 0.7
    top = rng.uniform(-0.2, -0.08) - rng.uniform(0, 0.35) * across**2
    bottom = rng.uniform(0.6, 1) - rng.uniform(0.4, 0.7) * across**2.5
    inside = np.minimum(np.minimum(_Y - top, bottom - _Y), (1 - across) * 0.7)
    hair = _draw_noise(rng, 48, int(rng.integers(12, 48)))
    opacity = np.clip((inside + 0.025 * hair) / rng.uniform(0.06, 0.2), 0, 1) * rng.uniform(0.7, 1)
    return np.stack([1 + rng.uniform(0.1, 0.3) * hair + 0.15 * _draw_noise(rng, 6), opacity])


def _draw_pattern(rng: Generator) -> Plane:
    angle, frequency = rng.uniform(0, np.pi), rng.uniform(10, 45)
    first = np.sin(frequency * (_X * np.cos(angle) + _Y * np.sin(angle)))
    second = np.sin(frequency * (_Y * np.cos(angle) - _X * np.sin(angle)))
    blotches = _draw_noise(rng, int(rng.integers(8, 32)))
    stripes_checks_dots = (first, np.sign(first) + np.sign(second), first + second - 1, blotches)
    pattern = np.tanh(3 * stripes_checks_dots[rng.integers(4)])
    return np.exp(rng.uniform(-0.8, 0.8) * pattern)


def _draw_noise(rng: Generator, columns: int, rows: int | None = None) -> Plane:
    coarse = rng.standard_normal((rows or columns, columns), dtype=np.float32)
    return np.asarray(cv2.resize(coarse, (SIZE, SIZE), interpolation=cv2.INTER_CUBIC))


def _measure_capsule(start: tuple[float, float], end: tuple[float, float], radius: float) -> Plane:
    """The signed distance to a capsule's outline, positive inside."""
    dx, dy, x, y = end[0] - start[0], end[1] - start[1], _X - start[0], _Y - start[1]
    along = np.clip((x * dx + y * dy) / (dx * dx + dy * dy + 1e-9), 0, 1)
    return radius - np.hypot(x - along * dx, y - along * dy)


def _smooth_edge(inside: Plane) -> Plane:
    return np.clip(inside * SIZE / 3 + 0.5, 0, 1)
