"""The stage that scores each face's expression."""

from collections.abc import Mapping
from typing import Any

import pyarrow as pa
from numpy.typing import ArrayLike

from emotion_core.pipeline.batch import FrameBatch
from emotion_core.pipeline.stage import FaceStage
from emotion_core.storage.schemas import build_expression_schema


class ExpressionStage(FaceStage):
    name = "expressions"

    def get_schema(self) -> pa.Schema:
        return build_expression_schema(len(self.models.classifier.labels))

    def get_parameters(self) -> dict[str, Any]:
        return {"weights": self.models.classifier.source.digest, "backend": self.models.backend}

    def compute_columns(self, batch: FrameBatch) -> Mapping[str, ArrayLike]:
        return {"scores": self.models.classifier.predict_scores(batch.crops)}
