"""The networks that the stages run."""

from functools import cached_property
from pathlib import Path
from typing import Any

import cv2

from emotion_core.expression.classifier import ExpressionClassifier
from emotion_core.faces.attributes import FaceAttributeEstimator
from emotion_core.faces.detector import FaceDetector
from emotion_core.faces.identity import IdentityEmbedder
from emotion_core.inference.model_store import ModelSource
from emotion_core.inference.runtime import select_backend
from emotion_core.micro.classifier import MicroClassifier


class ModelSet:
    """`model` and `micro_model` are each a directory or a Hub repo id, or None for the default."""

    def __init__(
        self,
        model: str | Path | None = None,
        micro_model: str | Path | None = None,
        device: str | None = None,
    ) -> None:
        cv2.setNumThreads(0)  # Mien runs whole frames in parallel, and OpenCV's idle threads spin
        self.classifier = ExpressionClassifier(model, device)
        self.backend = select_backend(self.classifier.device)  # decides the precision
        self._micro_model, self._device = micro_model, device

    @cached_property
    def micro(self) -> MicroClassifier:
        return MicroClassifier(self._micro_model, self._device)

    @cached_property
    def detector(self) -> FaceDetector:
        return FaceDetector(device=self._device)

    @cached_property
    def identity(self) -> IdentityEmbedder:
        return IdentityEmbedder(device=self._device)

    @cached_property
    def attributes(self) -> FaceAttributeEstimator:
        return FaceAttributeEstimator(device=self._device)

    def describe_models(self) -> dict[str, Any]:
        """Load every model, and name each as run.json records it."""
        return {
            "detector": self.detector.name,
            "detector_model": _describe_source(self.detector.source),
            "face_model": _describe_source(self.attributes.source),
            "expression_model": _describe_source(self.classifier.source),
            "identity_model": _describe_source(self.identity.source),
            "micro_model": _describe_source(self.micro.source),
        }


def _describe_source(source: ModelSource) -> dict[str, str]:
    return {"name": source.name, "digest": source.digest}
