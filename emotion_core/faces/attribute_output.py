"""What the face network says about a batch of faces."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from emotion_core.faces import attribute_config as columns
from emotion_core.faces.attribute_pose import Floats, compute_angles, rotate_axes

_CONTRAST_CELL = 4  # pixels that are averaged, so that noise does not count as contrast


@dataclass(frozen=True)
class FaceAttributes:
    """Parallel arrays with one row per face. Directions are in the picture's frame."""

    action_unit_names: tuple[str, ...]
    action_units: Floats  # (n, units) from 0 to 1
    head_pose: Floats  # (n, 3) degrees: turn to the right, pitch up, roll clockwise
    gaze: Floats  # (n, 2) the eyes in the head, to the right and up, from -1 to 1
    face_probability: Floats  # (n,)
    occlusion_probability: Floats  # (n,) that the mouth or the eyes are covered
    upright_probability: Floats  # (n,) that the crop shows the face upright
    quarter_turns: NDArray[np.int64]  # (n,) clockwise, of the face in the picture
    contrast: Floats  # (n,) standard deviation of the face's grey levels
    face_height: Floats  # (n,) pixels

    def __len__(self) -> int:
        return len(self.action_units)

    def get_action_unit(self, name: str) -> Floats:
        return self.action_units[:, self.action_unit_names.index(name)]


def decode_output(
    output: Floats,
    action_unit_names: tuple[str, ...],
    crops: NDArray[np.uint8],
    crop_roll: Floats,
    face_height: Floats,
) -> FaceAttributes:
    """`crop_roll` is each crop's clockwise rotation in its picture, in degrees."""
    probabilities = (1 + np.tanh(output / 2)) / 2
    orientation = output[:, columns.ORIENTATION_COLUMNS]
    axes = rotate_axes(output[:, columns.AXES_COLUMNS].reshape(-1, 2, 3), crop_roll)
    cell_count = columns.CROP_SIZE // _CONTRAST_CELL
    cells = crops.reshape(-1, cell_count, _CONTRAST_CELL, cell_count, _CONTRAST_CELL)
    inner = cells[:, 3:-2, :, 4:-4].mean((2, 4), dtype=np.float32)  # brows to lips, no background
    return FaceAttributes(
        action_unit_names,
        action_units=probabilities[:, columns.ACTION_UNIT_COLUMNS],
        head_pose=compute_angles(axes),
        gaze=output[:, columns.GAZE_COLUMNS].clip(-1, 1),
        face_probability=probabilities[:, columns.FACE_COLUMN],
        occlusion_probability=probabilities[:, columns.OCCLUDED_COLUMN],
        upright_probability=np.exp(orientation[:, 0] - np.logaddexp.reduce(orientation, 1)),
        quarter_turns=(np.rint(orientation.argmax(1) + crop_roll / 90) % 4).astype(np.int64),
        contrast=inner.std((1, 2)),
        face_height=face_height,
    )
