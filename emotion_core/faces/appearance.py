"""Appearance descriptors: colour histograms of head, skin and clothes, and facial edge directions.

They hold only within one video, and support identity embeddings where a face is small or turned.
"""

import cv2
import numpy as np

from emotion_core.faces.alignment import compute_face_matrices
from emotion_core.faces.detections import Detections, Floats
from emotion_core.media.frame import Frame

_SIZE, _SPAN, _DROP = 112, 112 / 48, 0.32  # the face's own crop is rows 17-65, columns 32-80
_HEAD, _SKIN, _CLOTHES = np.s_[4:66, 35:77], np.s_[24:62, 42:70], np.s_[72:108, 28:84]
_CHEEKS, _FEATURES = np.s_[33:56, 42:70], np.s_[17:65, 36:76]
_BINS = (8, 10, 10)  # luma, red difference, blue difference
_EDGE_CELLS, _DIRECTIONS = (5, 6), 8

_PART_ENDS = np.cumsum([np.prod(_BINS)] * 3 + [np.prod(_EDGE_CELLS) * _DIRECTIONS])
APPEARANCE_SIZE = int(_PART_ENDS[-1])
_PART_WEIGHTS = (1.0, 1.0, 0.7, 1.3)
# A caption or another pane of a split screen can cover one part, so its distance is capped.
_MAX_PART_DISTANCE = 0.55


def compute_appearance(frame: Frame, face: Detections) -> Floats:
    """One face's concatenated histograms. Descriptors can be averaged over a track."""
    matrix = compute_face_matrices(face, _SIZE, _SPAN, _DROP)[0]
    ycc = cv2.cvtColor(frame.extract_bgr_patch(matrix, (_SIZE, _SIZE)), cv2.COLOR_BGR2YCrCb)
    y, cr, cb = cv2.split(ycc.astype(np.float32))
    # For exposure invariance, luma is partly relative to the cheeks, and chroma to luma.
    gain = (128 / (float(y[_CHEEKS].mean()) + 8)) ** 0.6
    levels = [np.log2((y + 8) * (gain / 128)) * 1.6 + 5.5]
    levels += [(channel - 128) / (y + 30) * 14 + 5 for channel in (cr, cb)]
    bins = np.ravel_multi_index(
        tuple(level.astype(np.intp) for level in levels), _BINS, mode="clip"
    )
    grid = np.arange(_SIZE)
    x_at, y_at = (row[0] * grid + row[1] * grid[:, None] + row[2] for row in matrix)
    width, height = frame.size_wh
    visible = (x_at >= 0) & (x_at < width) & (y_at >= 0) & (y_at < height)
    colours = [
        _compute_colour_histogram(bins[part], visible[part]) for part in (_HEAD, _SKIN, _CLOTHES)
    ]
    return np.concatenate([*colours, _compute_edge_histogram(y)]).astype(np.float32)


def compute_appearance_distances(a: Floats, b: Floats) -> Floats:
    """(len(a), len(b)) Hellinger distances; two people are typically 0.4 apart."""
    total = weight = np.zeros((), np.float32)
    parts = zip(np.split(a, _PART_ENDS[:-1], 1), np.split(b, _PART_ENDS[:-1], 1), strict=True)
    for (part_a, part_b), importance in zip(parts, _PART_WEIGHTS, strict=True):
        visible_a, visible_b = (
            part_a.sum(1, keepdims=True) + 1e-6,
            part_b.sum(1, keepdims=True) + 1e-6,
        )
        hellinger_squared = 1 - np.sqrt(part_a / visible_a) @ np.sqrt(part_b / visible_b).T
        counts = importance * np.minimum(visible_a, visible_b.T)
        total = total + counts * hellinger_squared.clip(0, _MAX_PART_DISTANCE**2)
        weight = weight + counts
    return np.sqrt(total / weight)


def _compute_colour_histogram(bins: np.ndarray, visible: np.ndarray) -> np.ndarray:
    """A soft histogram, whose sum is the fraction of the part that is inside the frame."""
    counts = np.bincount(bins[visible], minlength=int(np.prod(_BINS))).reshape(_BINS) / bins.size
    for _ in _BINS:
        padded = np.concatenate([counts[:1], counts, counts[-1:]])
        counts = (0.78 * counts + 0.11 * (padded[:-2] + padded[2:])).transpose(1, 2, 0)
    return counts.ravel()


def _compute_edge_histogram(grey: np.ndarray) -> Floats:
    """Edge directions on a grid, summed with the mirror image's so that either profile matches."""
    soft = np.sqrt(cv2.GaussianBlur(grey, (0, 0), 0.8) + 4)
    dx, dy = (cv2.Sobel(soft, -1, *order)[_FEATURES] for order in ((1, 0), (0, 1)))
    angles = np.arange(_DIRECTIONS, dtype=np.float32) * (2 * np.pi / _DIRECTIONS)
    along = np.maximum(dx[..., None] * np.cos(angles) + dy[..., None] * np.sin(angles), 0)
    votes = np.square(np.square(along)) / (np.hypot(dx, dy)[..., None] ** 3 + 1e-6)
    columns, rows = _EDGE_CELLS
    cells = votes.reshape(rows, 8, columns, 8, _DIRECTIONS).sum((1, 3))
    cells /= cells.sum(2, keepdims=True) + 0.3 * cells.sum(2).mean() + 1e-6
    cells = cells + cells[:, ::-1, (_DIRECTIONS // 2 - np.arange(_DIRECTIONS)) % _DIRECTIONS]
    return cells.ravel() / (cells.sum() + 1e-6)
