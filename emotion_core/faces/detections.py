"""The faces in one image, as parallel arrays, which may be empty."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]
Indices = NDArray[np.int64]

MIN_CONFIDENCE = 0.6  # of a reported face
MIN_CANDIDATE_CONFIDENCE = 0.4  # of a face that an adjacent frame can confirm


@dataclass(frozen=True)
class Detections:
    xywh: Floats  # (n, 4) pixels
    landmarks: Floats  # (n, 5, 2): eyes, nose, mouth corners; the picture's left first
    confidence: Floats  # (n,) the detector's, from 0 to 1

    @classmethod
    def empty(cls) -> "Detections":
        return cls(*(np.zeros(shape, np.float32) for shape in ((0, 4), (0, 5, 2), (0,))))

    @classmethod
    def concatenate(cls, parts: Sequence["Detections"]) -> "Detections":
        if not parts:
            return cls.empty()
        columns = zip(*((p.xywh, p.landmarks, p.confidence) for p in parts), strict=True)
        return cls(*(np.concatenate(column) for column in columns))

    def __len__(self) -> int:
        return len(self.xywh)

    def __getitem__(self, rows: NDArray[np.bool_] | Indices | slice | list[int]) -> "Detections":
        return Detections(self.xywh[rows], self.landmarks[rows], self.confidence[rows])

    @property
    def centres(self) -> Floats:
        return self.xywh[:, :2] + self.xywh[:, 2:] / np.float32(2)

    def filter_confident(self) -> "Detections":
        return self[self.confidence >= MIN_CONFIDENCE]

    def apply_nms(self) -> "Detections":
        """Non-maximum suppression. The result is ordered by descending confidence."""
        rows = cv2.dnn.NMSBoxes(self.xywh.tolist(), self.confidence.tolist(), 0.0, 0.3)
        return self[np.asarray(rows, np.int64)]

    def rescale(self, scale: float, offset_xy: Sequence[float] = (0, 0)) -> "Detections":
        """The same faces in a picture `scale` times as large, then moved by `offset_xy`."""
        offset = np.array([*offset_xy, 0, 0], np.float32)
        scale = float(scale)
        return Detections(
            self.xywh * scale + offset, self.landmarks * scale + offset[:2], self.confidence
        )

    def interpolate(self, later: "Detections", fraction: float) -> "Detections":
        """These faces, moved `fraction` of the way to the same faces in a later frame."""
        return Detections(
            self.xywh + (later.xywh - self.xywh) * fraction,
            self.landmarks + (later.landmarks - self.landmarks) * fraction,
            self.confidence + (later.confidence - self.confidence) * fraction,
        )


def compute_iou(a_xywh: Floats, b_xywh: Floats) -> Floats:
    """(len(a), len(b)) intersection over union."""
    a, b = a_xywh[:, None], b_xywh[None]
    ends = np.minimum(a[..., :2] + a[..., 2:], b[..., :2] + b[..., 2:])
    sides = np.maximum(ends - np.maximum(a[..., :2], b[..., :2]), 0)
    intersection = sides[..., 0] * sides[..., 1]
    return intersection / (a[..., 2] * a[..., 3] + b[..., 2] * b[..., 3] - intersection + 1e-6)


def match_detections(affinity: Floats, min_affinity: float) -> tuple[list[int], list[int]]:
    """Greedy one-to-one pairs of rows and columns with an affinity above `min_affinity`."""
    rows, columns = np.nonzero(affinity > min_affinity)
    pairs: dict[int, int] = {}
    candidates = zip(affinity[rows, columns].tolist(), rows.tolist(), columns.tolist(), strict=True)
    for _, row, column in sorted(candidates, reverse=True):
        if row not in pairs and column not in pairs.values():
            pairs[row] = column
    return list(pairs), list(pairs.values())
