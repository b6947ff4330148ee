"""The per-face values that the Live and Photo tabs show and export."""

from typing import TYPE_CHECKING

import pyarrow as pa

from emotion_core.pipeline.settings import Settings
from emotion_core.storage.schemas import list_exported_fields

if TYPE_CHECKING:
    from emotion_core.pipeline.models import ModelSet


def list_face_fields(models: "ModelSet") -> list[pa.Field]:
    from emotion_core.pipeline.stage import FaceStage
    from emotion_core.pipeline.stages import create_stages

    stages = create_stages(models, Settings(), FaceStage)
    return list_exported_fields([stage.get_schema() for stage in stages])
