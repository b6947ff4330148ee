"""The face network's targets, derived from prepared patches. An unknown target is NaN."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from emotion_core.faces.attribute_pose import compute_angles, compute_axes, rotate_axes
from emotion_core.training.datasets.face_patches import LANDMARKS, PatchTable

Floats = NDArray[np.float32]

# Indices into MediaPipe's 52 blendshapes; left and right are averaged. cheekSquint and noseSneer
# are always 0, and mouthDimple, mouthStretch and mouthRoll peak on faces without their action.
# mouthFrown (AU15) is real but rare, and the network does not learn it.
_BLENDSHAPES = {
    "AU01": [3],  # browInnerUp
    "AU02": [4, 5],  # browOuterUp
    "AU04": [1, 2],  # browDown
    "AU05": [21, 22],  # eyeWide
    "AU07": [19, 20],  # eyeSquint
    "AU10": [48, 49],  # mouthUpperUp
    "AU12": [44, 45],  # mouthSmile
    "AU16": [34, 35],  # mouthLowerDown
    "AU17": [42],  # mouthShrugLower
    "AU18": [38],  # mouthPucker
    "AU24": [36, 37],  # mouthPress
    "AU26": [25],  # jawOpen
    "AU45": [9, 10],  # eyeBlink
}
_FULL_LIP_GAP = 0.5  # AU25 is 1 at this share of the distance between the outer eye corners


def compute_action_units(table: PatchTable, names: Sequence[str]) -> Floats:
    def measure_distance(first: int, second: int) -> Floats:
        points = table["landmarks"][:, [LANDMARKS.index(first), LANDMARKS.index(second)]]
        return np.linalg.norm(points[:, 0] - points[:, 1], axis=1)

    values = {name: table["blendshapes"][:, i].mean(1) for name, i in _BLENDSHAPES.items()}
    values["AU25"] = np.minimum(
        measure_distance(13, 14) / measure_distance(33, 263) / _FULL_LIP_GAP, 1
    )
    return np.stack([values[name] for name in names], 1)


def compute_gaze(table: PatchTable) -> Floats:
    """(n, 2): the eyes in the head, toward the picture's right and up."""
    down, inward, outward, up = table["blendshapes"][:, 11:19].reshape(-1, 4, 2).transpose(1, 0, 2)
    rightward = outward - inward
    return np.stack([rightward[:, 0] - rightward[:, 1], (up - down).sum(1)], 1) / 2


def compute_teacher_angles(table: PatchTable) -> Floats:
    return compute_angles(table["rotation"][:, :, [2, 1]].transpose(0, 2, 1))


def fit_pose_calibration(pose: PatchTable) -> Floats:
    """Coefficients that map the teacher's turn and pitch to Pointing'04's.

    The teacher underestimates both, so uncalibrated labels would contradict that set's.
    """
    angles, expected = compute_teacher_angles(pose), pose["turn_pitch"]
    rows = np.isfinite(angles[:, 0]) & (np.abs(expected[:, 1]) <= 30)
    turn_terms, pitch_terms = _compute_calibration_terms(angles[rows])
    fits = (
        np.linalg.lstsq(t, e)[0]
        for t, e in zip((turn_terms, pitch_terms), expected[rows].T, strict=True)
    )
    return np.stack(list(fits))


def compute_crop_axes(table: PatchTable, calibration: Floats) -> Floats:
    """(n, 2, 3) head axes in the crop's frame. A data set's own angles precede the teacher's."""
    angles = compute_teacher_angles(table)
    calibrated = np.einsum("ank,ak->na", _compute_calibration_terms(angles), calibration)
    has_angles = np.isfinite(table["turn_pitch"][:, :1])
    angles[:, :2] = np.where(has_angles, table["turn_pitch"], calibrated.clip((-95, -75), (95, 75)))
    angles[:, 2:] = np.where(has_angles, np.nan_to_num(angles[:, 2:]), angles[:, 2:])
    return rotate_axes(compute_axes(angles), -table["crop_roll"])


def compute_orientation(table: PatchTable) -> NDArray[np.int64]:
    """Clockwise quarter turns of the face in its crop."""
    quarter_turns = np.rint((table["picture_roll"] - table["crop_roll"]) / 90).astype(np.int64) % 4
    return np.where(table["picture_roll"] == 0, 0, quarter_turns)


def compute_is_face(table: PatchTable) -> Floats:
    """Detections in photos of people are labelled by the teacher and the detector's confidence."""
    confidence, is_labelled = table["confidence"], np.isfinite(table["blendshapes"][:, 0])
    is_face = (confidence >= 0.75) | (is_labelled & (confidence >= 0.6))
    inferred = np.select([is_face, ~is_labelled & (confidence < 0.42)], [1.0, 0.0], np.nan)
    return np.where(np.isnan(table["is_face"]), inferred, table["is_face"]).astype(np.float32)


def _compute_calibration_terms(angles: Floats) -> Floats:
    turn, pitch, _ = angles.T
    return np.array([[turn, turn**3 / 3600], [pitch, np.ones_like(pitch)]]).transpose(0, 2, 1)
