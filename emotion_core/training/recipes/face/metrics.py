"""Scores of the face network on prepared patches."""

from collections.abc import Callable, Mapping

import numpy as np
from numpy.typing import NDArray

from emotion_core.faces.attribute_output import FaceAttributes, decode_output
from emotion_core.training.datasets import face_targets
from emotion_core.training.datasets.face_patches import PatchTable, get_center_crops

# The units in the headline mean. AU04 hardly moves in the acted speech, so its r means little.
CORE_ACTION_UNITS = ("AU01", "AU02", "AU07", "AU12", "AU26", "AU45")

Predictor = Callable[[NDArray[np.uint8]], NDArray[np.float32]]  # crops -> the network's output


def predict_table(predict: Predictor, names: tuple[str, ...], table: PatchTable) -> FaceAttributes:
    crops = get_center_crops(table["image"])
    return decode_output(predict(crops), names, crops, table["crop_roll"], table["face_height"])


def correlate_columns(first: NDArray, second: NDArray) -> list[float]:
    """Pearson's r for each column, over the rows that are finite in both."""
    rows = np.isfinite(first + second).all(1)
    return [
        float(np.corrcoef(a, b)[0, 1]) for a, b in zip(first[rows].T, second[rows].T, strict=True)
    ]


def correlate_action_units(attributes: FaceAttributes, table: PatchTable) -> dict[str, float]:
    """Each unit's r with the teacher over all frames, and the `mean` of the core units."""
    names = attributes.action_unit_names
    expected = face_targets.compute_action_units(table, names)
    scores = dict(zip(names, correlate_columns(attributes.action_units, expected), strict=True))
    return scores | {"mean": float(np.mean([scores[name] for name in CORE_ACTION_UNITS]))}


def measure_pose_error(attributes: FaceAttributes, table: PatchTable) -> dict[str, float]:
    """Mean absolute errors in degrees, within 60 degrees of turn and 30 of pitch."""
    rows = (np.abs(table["turn_pitch"]) <= (60, 30)).all(1)
    errors = np.abs(attributes.head_pose[rows, :2] - table["turn_pitch"][rows]).mean(0)
    return {"turn_error": float(errors[0]), "pitch_error": float(errors[1])}


def score_outputs(
    predict: Predictor, names: tuple[str, ...], tables: Mapping[str, PatchTable]
) -> dict[str, float]:
    """The figures that are logged after each epoch."""
    speech, pose = tables["acted_speech"], tables["pose"]
    correlations = correlate_action_units(predict_table(predict, names, speech), speech)
    return {
        "action_unit_r": correlations["mean"],
        **measure_pose_error(predict_table(predict, names, pose), pose),
    }
