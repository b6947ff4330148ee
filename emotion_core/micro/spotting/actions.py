"""The tracked facial points, and their projection onto movement signals."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

# y -> distances from the midline, in face coordinates (see Crop).
_POINT_ROWS = {
    -0.65: (0.0, 0.2, 0.4, 0.6),
    -0.42: (0.0, 0.4, 0.8),
    -0.33: (0.3, 0.5),
    -0.25: (0.2, 0.4, 0.6),
    -0.17: (0.3, 0.5),
    0.0: (0.0, 0.4, 0.6, 0.8),
    0.25: (0.0, 0.2, 0.4, 0.6, 0.8),
    0.45: (0.0, 0.2, 0.4, 0.6),
    0.62: (0.0, 0.2, 0.6),
    0.8: (0.0, 0.2, 0.4, 0.6),
    0.92: (0.5,),
    1.0: (0.4, 0.6),
    1.08: (0.5,),
    1.2: (0.0, 0.2, 0.4),
    1.45: (0.0, 0.2),
}
POINTS = np.array(
    [(x, y) for y, row in _POINT_ROWS.items() for x in sorted({*row, *(-x for x in row)})]
)
_X, _Y = POINTS.T


def _select_points(xs: tuple[float, ...], ys: tuple[float, ...]) -> NDArray[np.bool_]:
    return np.isin(np.abs(_X), xs) & np.isin(_Y, ys)


def _build_projection(
    mask: NDArray[np.bool_], outward: float, downward: float
) -> NDArray[np.float64]:
    """(points, 2) weights that average the motion of `mask` along one direction."""
    direction = np.c_[outward * np.sign(_X), np.full(len(_X), downward)]
    return direction * mask[:, None] / mask.sum() / np.hypot(outward, downward)


@dataclass(frozen=True)
class Action:
    region: str
    projection: NDArray[np.float64]
    weight: float  # below 1 for actions with frequent false positives
    is_blink_correlated: bool = False  # a blink produces a weak copy of this signal


def _build_lateral_actions(
    region: str, mask: NDArray[np.bool_], outward: float, downward: float
) -> list[Action]:
    sides = ((mask, 1.0), (mask & (_X < 0), 0.7), (mask & (_X > 0), 0.7))
    is_blink_correlated = region == "brow" and downward > 0
    return [
        Action(region, _build_projection(points, outward, downward), weight, is_blink_correlated)
        for points, weight in sides
    ]


# Brows and lip corners are averaged over an area, because landmarks have about 5% error.
_BROWS = _select_points((0.2, 0.3, 0.4, 0.5, 0.6), (-0.33, -0.25, -0.17))
_LIP_CORNERS = _select_points((0.4, 0.5, 0.6), (0.92, 1.0, 1.08))
_LIDS = _select_points((0.4, 0.6), (0.0,))
ACTIONS = (
    *_build_lateral_actions("brow", _BROWS, 0, -1),  # raised
    *_build_lateral_actions("brow", _BROWS, 0, 1),  # lowered
    Action(
        "brow", _build_projection(_select_points((0.2, 0.4), (-0.25,)), -1, 1), 0.6, True
    ),  # drawn together
    *_build_lateral_actions("mouth", _LIP_CORNERS, 0.75, -0.66),  # corners pulled up
    Action(
        "mouth", _build_projection(_select_points((0.4, 0.6), (1.0, 1.2)), 1, 0.2), 0.7
    ),  # stretched
    Action(
        "mouth", _build_projection(_select_points((0.4, 0.6), (1.0, 1.2)), 0.2, 1), 0.7
    ),  # corners pulled down
    Action(
        "nose", _build_projection(_select_points((0.2, 0.4), (0.45, 0.62)), 0, -1), 0.7
    ),  # wrinkled
    Action(
        "chin", _build_projection(_select_points((0.0, 0.2), (1.2, 1.45)), 0, -1), 0.6
    ),  # raised
)

# Signal indices: one per action, then eyelid, jaw and median residual motion.
LIDS, JAW, RESIDUAL = range(len(ACTIONS), len(ACTIONS) + 3)
_JAW = _build_projection(_select_points((0.0, 0.2), (1.2,)), 0, 1) - _build_projection(
    _select_points((0.0, 0.2), (0.62, 0.8)), 0, 1
)


def _build_head_motion_filter(point_weights: NDArray[np.float64]) -> NDArray[np.float64]:
    """The (points, points) matrix that subtracts a weighted affine fit."""
    basis = np.c_[POINTS, np.ones(len(POINTS))]
    weighted = basis.T * point_weights
    return np.eye(len(POINTS)) - basis @ np.linalg.solve(weighted @ basis, weighted)


# A head is not planar, so each half of the face is fitted to its own nearby rigid points.
_REGION_MASKS = [_LIDS, _BROWS, _Y < -0.5, _Y < -0.3, _Y > 1.1, _Y > 0.7]
_UPPER_FILTER = _build_head_motion_filter(
    np.select(_REGION_MASKS, [0.0, 0.0, 2.0, 0.2, 0.1, 0.3], 1)
)
_LOWER_FILTER = _build_head_motion_filter(
    np.select(_REGION_MASKS, [0.05, 0.3, 0.15, 0.1, 0.25, 0.3], 1)
)
_FULL_FACE_FILTER = _build_head_motion_filter(np.ones(len(POINTS)))
_PROJECTIONS = np.array(
    [
        *(
            (_UPPER_FILTER if action.region == "brow" else _LOWER_FILTER).T @ action.projection
            for action in ACTIONS
        ),
        _UPPER_FILTER.T @ _build_projection(_LIDS, 0, 1),
        _LOWER_FILTER.T @ _JAW,
    ]
).reshape(RESIDUAL, -1)


def project_motion(motion: NDArray[np.floating]) -> NDArray[np.float64]:
    """Convert the (points, 2) motion between two frames to the change of each signal."""
    residual = np.sort(np.hypot(*(_FULL_FACE_FILTER @ motion).T))[len(motion) // 2]
    return np.append(_PROJECTIONS @ motion.ravel(), residual)
