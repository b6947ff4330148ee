import numpy as np
import pytest

from emotion_core.faces.attribute_output import FaceAttributes
from emotion_core.faces.attribute_quality import get_unmeasurable_reasons, is_face

CLEAR_FACE = {
    "action_units": [0.0],
    "head_pose": [0, 0, 0],
    "gaze": [0, 0],
    "face_probability": 1,
    "occlusion_probability": 0,
    "upright_probability": 1,
    "quarter_turns": 0,
    "contrast": 30,
    "face_height": 100,
}


def make_attributes(**changes):
    return FaceAttributes(
        ("AU12",), **{k: np.array([v]) for k, v in (CLEAR_FACE | changes).items()}
    )


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({}, ""),
        ({"head_pose": [-55, 20, 30]}, ""),
        ({"face_height": 15}, "small"),
        ({"head_pose": [-88, 0, 0]}, "turned"),
        ({"head_pose": [0, -70, 0]}, "turned"),
        ({"upright_probability": 0.1, "occlusion_probability": 0.9}, "turned"),
        ({"occlusion_probability": 0.9}, "occluded"),
        ({"face_probability": 0.01, "upright_probability": 0.3}, "occluded"),
        ({"contrast": 0.5, "occlusion_probability": 0.9}, "dark"),
        ({"face_height": 15, "contrast": 0.5}, "small"),
    ],
)
def test_unmeasurable_reason(changes, expected):
    assert get_unmeasurable_reasons(make_attributes(**changes)).tolist() == [expected]


def test_an_unmeasurable_face_is_still_a_face():
    assert is_face(make_attributes(occlusion_probability=1, upright_probability=0)).all()
    assert not is_face(make_attributes(face_probability=0.01)).any()
