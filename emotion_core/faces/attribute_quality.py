"""Whether a detection is a face, and whether that face can be measured.

models/face/README.md has the accuracy on either side of each limit.
"""

import numpy as np
from numpy.typing import NDArray

from emotion_core.faces.attribute_output import FaceAttributes

MIN_FACE_PROBABILITY = 0.6
MIN_FACE_HEIGHT = 24  # pixels
MIN_CONTRAST = 3.0  # standard deviation in grey levels
MAX_TURN = 80  # degrees
MAX_PITCH = 55
MIN_UPRIGHT_PROBABILITY = 0.5
MAX_OCCLUSION_PROBABILITY = 0.25  # low, since the masks and hands in training are synthetic


def is_face(attributes: FaceAttributes) -> NDArray[np.bool_]:
    """False for hands, animals and the backs of heads. Masked and rotated faces are faces."""
    return attributes.face_probability >= MIN_FACE_PROBABILITY


def get_unmeasurable_reasons(attributes: FaceAttributes) -> NDArray[np.str_]:
    """Each face's `small`, `dark`, `turned` or `occluded`, or "" if it can be measured.

    The first that applies is given. `turned` includes sideways and upside-down faces. A frame that
    fails `is_face` in a track that is otherwise a face is `occluded`.
    """
    turn, pitch, _ = np.abs(attributes.head_pose).T
    is_rotated = attributes.upright_probability < MIN_UPRIGHT_PROBABILITY
    conditions = {
        "small": attributes.face_height < MIN_FACE_HEIGHT,
        "dark": attributes.contrast < MIN_CONTRAST,
        "turned": is_face(attributes) & (is_rotated | (turn > MAX_TURN) | (pitch > MAX_PITCH)),
        "occluded": ~is_face(attributes)
        | (attributes.occlusion_probability > MAX_OCCLUSION_PROBABILITY),
    }
    return np.select(list(conditions.values()), list(conditions), "")
