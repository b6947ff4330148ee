"""Synthetic brief movements for real footage, independent of HTNet's training maps."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from emotion_core.faces.detections import Detections, Floats
from emotion_core.media.frame import Frame, Pixels

AMPLITUDE = 0.035  # of the eye distance, at the apex

# Each kind's category; its anchor (0 an eye, 3 a mouth corner); the warp's centre from the anchor,
# in eye distances; and its direction. Pairs are (outward, downward).
KINDS = {
    "brow raise": ("surprise", 0, (0.0, -0.27), (0.0, -1.0)),
    "brow lowering": ("negative", 0, (-0.15, -0.24), (-0.5, 0.87)),
    "lip-corner pull": ("positive", 3, (0.03, 0.0), (0.75, -0.66)),
}


@dataclass(frozen=True)
class Warp:
    kind: str
    onset: float
    apex: float
    offset: float
    radius: float = 0.5  # eye distances
    sides: tuple[float, float] = (1.0, 1.0)  # fractions of AMPLITUDE, image-left first
    centre_offset: complex = 0j  # from the kind's default centre

    def get_activation(self, time: float) -> float:
        phase = np.interp(time, [self.onset, self.apex, self.offset], [0, 1, 0])
        return float(np.sin(phase * np.pi / 2) ** 2)

    def warp_image(self, image: Pixels, landmarks: Floats, time: float) -> Pixels:
        _, anchor, centre, direction = KINDS[self.kind]
        points = landmarks @ np.array([1, 1j])
        across = points[1] - points[0]
        y, x = np.indices(image.shape[:2], np.float32)
        source = grid = x + 1j * y
        for side, outward in enumerate((-1, 1)):
            warp_centre = points[anchor + side] + across * complex(outward * centre[0], centre[1])
            warp_centre += across * self.centre_offset
            distance = np.minimum(np.abs(grid - warp_centre) / abs(across) / self.radius, 1)
            displacement = across * complex(outward * direction[0], direction[1]) * self.sides[side]
            source = (
                source
                - displacement * AMPLITUDE * self.get_activation(time) * (1 - distance**2) ** 2
            )
        coordinates = np.dstack([source.real, source.imag]).astype(np.float32)
        return np.asarray(cv2.remap(image, coordinates, None, cv2.INTER_CUBIC))


def schedule_warps(
    start: float, end: float, duration_range: tuple[float, float], seed: int
) -> list[Warp]:
    """One warp every 2 to 3 s, regardless of blinks, laughter or head turns."""
    rng, warps = np.random.default_rng(seed), list[Warp]()
    onset = start + rng.uniform(0.4, 1.6)
    while onset + duration_range[1] + 0.4 < end:
        duration = rng.uniform(*duration_range)
        kind = list(KINDS)[(seed + len(warps)) % len(KINDS)]
        apex = onset + duration * rng.uniform(0.35, 0.55)
        left, right = rng.permutation([1.0, rng.uniform(0.7, 1.0)])
        radius, centre_offset = rng.uniform(0.35, 0.55), complex(*rng.uniform(-0.06, 0.06, 2))
        warps.append(
            Warp(kind, onset, apex, onset + duration, radius, (left, right), centre_offset)
        )
        onset += rng.uniform(2, 3)
    return warps


def apply_warps(
    footage: Iterable[tuple[Frame, Detections]], warps: Sequence[Warp]
) -> Iterator[Frame]:
    """Apply `warps` to the face with the largest eye distance in each frame."""
    for frame, faces in footage:
        image = frame.bgr()
        for warp in warps:
            if warp.onset < frame.time < warp.offset and len(faces):
                widths = faces.landmarks[:, 1, 0] - faces.landmarks[:, 0, 0]
                image = warp.warp_image(image, faces.landmarks[widths.argmax()], frame.time)
        yield Frame(image, frame.time, frame.index)
