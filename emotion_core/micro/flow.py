"""Computation of HTNet's 28x28 input from two frames, for both training and inference."""

from typing import Literal

import cv2
import numpy as np
from numpy.typing import NDArray

from emotion_core.errors import MienError
from emotion_core.micro.crop import MAP_SIZE, Crop

FlowMethod = Literal["tvl1", "dis"]

_FLOW_SIZE = 4 * MAP_SIZE  # side of the face patch on which flow is computed
_MARGIN = 8  # computed and then discarded, because flow is unreliable at image borders


def flow_map(
    onset: NDArray[np.uint8],
    apex: NDArray[np.uint8],
    landmarks: NDArray[np.floating],
    crop: Crop,
    method: FlowMethod = "tvl1",
) -> NDArray[np.uint8]:
    """Encode the motion between two grey images as (28, 28, 3): u (right), v (down), strain.

    `landmarks` is (5, 2), in pixels of `onset`: eyes, nose and mouth corners, image-left first.
    Both images get the same crop. To match the published training maps, head motion is removed
    and each channel is min-max scaled to 0..255.
    """
    return encode_flow_map(compute_face_flow(onset, apex, landmarks, crop, method))


def compute_face_flow(
    onset: NDArray[np.uint8],
    apex: NDArray[np.uint8],
    landmarks: NDArray[np.floating],
    crop: Crop,
    method: FlowMethod,
) -> NDArray[np.float32]:
    """Return the (side, side, 2) flow over `crop`, without head motion."""
    matrix = _compute_face_matrix(np.asarray(landmarks, np.float64), crop)
    before, after = (_extract_face_patch(image, matrix) for image in (onset, apex))
    if method == "tvl1":
        flow = cv2.optflow.DualTVL1OpticalFlow_create().calc(before, after, None)  # type: ignore[attr-defined]
    else:
        estimator = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)
        flow = estimator.calc(before, after, None)  # type: ignore[call-overload]
    return _remove_head_motion(flow[_MARGIN:-_MARGIN, _MARGIN:-_MARGIN])


def encode_flow_map(flow: NDArray[np.float32]) -> NDArray[np.uint8]:
    u, v = flow.transpose(2, 0, 1)
    channels = resize_to_map(np.dstack([u, v, compute_strain(u, v)]))
    channels -= channels.min((0, 1))
    return np.rint(255 * channels / np.maximum(channels.max((0, 1)), 1e-6)).astype(np.uint8)


def compute_strain(u: NDArray[np.float32], v: NDArray[np.float32]) -> NDArray[np.float32]:
    """Optical strain magnitude of a flow whose last axes are (y, x)."""
    (uy, ux), (vy, vx) = (np.gradient(part, axis=(-2, -1)) for part in (u, v))
    return np.sqrt(ux**2 + vy**2 + (uy + vx) ** 2 / 2)


def resize_to_map(image: NDArray) -> NDArray:
    return cv2.resize(image, (MAP_SIZE, MAP_SIZE), interpolation=cv2.INTER_AREA)


def _remove_head_motion(flow: NDArray[np.float32]) -> NDArray[np.float32]:
    """Subtract the dominant affine motion."""
    y, x = np.indices(flow.shape[:2]) / len(flow) - 0.5
    basis = np.dstack([x, y, np.ones_like(x)])
    points, motion = basis[2::4, 2::4].reshape(-1, 3), flow[2::4, 2::4].reshape(-1, 2)
    weights = np.ones((len(points), 1))
    for _ in range(5):  # iteratively reweighted least squares
        affine = np.linalg.lstsq(points * weights, motion * weights)[0]
        residuals = np.linalg.norm(motion - points @ affine, axis=1, keepdims=True)
        weights = 1 / np.hypot(residuals, np.median(residuals) + 1e-6)
    return (flow - basis @ affine).astype(np.float32)


def _compute_face_matrix(landmarks: NDArray[np.float64], crop: Crop) -> NDArray[np.float64]:
    """The (2, 3) affine matrix from pixels of the face patch, with margin, to image pixels."""
    eyes, mouth = landmarks[:2].mean(0), landmarks[3:].mean(0)
    x_axis = (landmarks[1] - landmarks[0]) / crop.eye_distance
    y_axis = (mouth - eyes) / crop.eyes_to_mouth
    axes = np.column_stack([x_axis, y_axis]) / _FLOW_SIZE
    if not (np.isfinite(axes).all() and np.linalg.det(axes) > 0):
        raise MienError(
            f"landmarks must form a face with the image-left eye first, got {landmarks.tolist()}"
        )
    eyes_in_face = np.array([0.5, crop.eye_y]) * _FLOW_SIZE + _MARGIN - 0.5
    return np.column_stack([axes, eyes - axes @ eyes_in_face])


def _extract_face_patch(image: NDArray[np.uint8], matrix: NDArray[np.float64]) -> NDArray:
    # Warp a large face at about its native size, then downsample by area to avoid aliasing.
    factor = max(1, round(np.sqrt(np.linalg.det(matrix[:, :2]))))
    axes = matrix[:, :2] / factor
    fine_matrix = np.column_stack([axes, matrix[:, 2] - axes.sum(1) * (factor - 1) / 2])
    side = _FLOW_SIZE + 2 * _MARGIN
    face = cv2.warpAffine(
        image,
        fine_matrix,
        (side * factor, side * factor),
        flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
        borderMode=cv2.BORDER_REPLICATE,
    )
    return cv2.resize(face, (side, side), interpolation=cv2.INTER_AREA)
