"""The stage that runs the face network: action units, head pose and measurability."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike

from emotion_core.faces.alignment import estimate_head_turn
from emotion_core.faces.attribute_config import ACTION_UNIT_NAMES
from emotion_core.faces.attribute_quality import get_unmeasurable_reasons, is_face
from emotion_core.pipeline.batch import FrameBatch
from emotion_core.pipeline.stage import FaceStage
from emotion_core.storage import schemas
from emotion_core.storage.schemas import ACTION_UNIT_GROUP, define_column

_MIN_DETECTOR_CONFIDENCE = 0.7
_PROFILE_TURN = 65  # degrees
_POSE_FIELDS = [
    define_column(
        name,
        pa.float32(),
        description,
        unit="degrees",
        decimals=0,
        is_exported=True,
        is_signal=True,
    )
    for name, description in (
        ("head_turn", "Head turn, positive toward the picture's right"),
        ("head_pitch", "Head pitch, positive upward"),
        ("head_roll", "Head roll, positive clockwise"),
    )
]
_FACE_PROBABILITY = define_column(
    "face_probability", pa.float32(), "That the detection is a human face"
)


class AttributeStage(FaceStage):
    name, version = "attributes", 2

    def get_schema(self) -> pa.Schema:
        action_units = [
            define_column(
                name,
                pa.float32(),
                ACTION_UNIT_NAMES.get(name, name).capitalize(),
                unit="0 to 1",
                decimals=3,
                is_exported=True,
                is_signal=True,
                group=ACTION_UNIT_GROUP,
            )
            for name in self.models.attributes.config.action_units
        ]
        fields = [*_POSE_FIELDS, schemas.UNMEASURABLE_REASON, *action_units, _FACE_PROBABILITY]
        return pa.schema(fields)

    def get_parameters(self) -> dict[str, Any]:
        return {"weights": self.models.attributes.digest, "backend": self.models.backend}

    def compute_columns(self, batch: FrameBatch) -> Mapping[str, ArrayLike]:
        attributes = self.models.attributes.estimate_attributes(batch.attribute_crops)
        reasons = get_unmeasurable_reasons(attributes)
        reasons[(reasons == "") & (batch.faces.confidence < _MIN_DETECTOR_CONFIDENCE)] = "occluded"
        # Neither network is sure of a full profile, but its landmarks show the turn.
        is_profile = abs(estimate_head_turn(batch.faces.landmarks)) > _PROFILE_TURN
        reasons[(reasons == "occluded") & is_profile] = "turned"
        action_units = np.where((reasons == "")[:, None], attributes.action_units, np.nan)
        pose = np.where(is_face(attributes)[:, None], attributes.head_pose, np.nan)
        return {
            **{field.name: angles for field, angles in zip(_POSE_FIELDS, pose.T, strict=True)},
            **dict(zip(attributes.action_unit_names, action_units.T, strict=True)),
            "unmeasurable_reason": [schemas.UNMEASURABLE_REASONS.index(r) for r in reasons],
            "face_probability": attributes.face_probability,
        }
