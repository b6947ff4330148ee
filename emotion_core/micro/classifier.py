"""Classification of flow maps."""

from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from emotion_core.errors import MienError
from emotion_core.inference.device import resolve_device_name
from emotion_core.inference.model_store import ModelSource, find_model, load_config, load_network
from emotion_core.inference.runtime import NetworkRunner, OnnxExport, export_onnx
from emotion_core.micro.config import MODEL_KIND, HTNetConfig
from emotion_core.micro.crop import CROPS, MAP_SIZE
from emotion_core.micro.labels import CATEGORIES, EMOTIONS
from emotion_core.micro.scores import MicroScores

if TYPE_CHECKING:
    from torch import nn

    from emotion_core.micro.network import HTNet


def load_micro_network(source: ModelSource) -> "HTNet":
    from emotion_core.micro.network import HTNet

    return load_network(source, MODEL_KIND, HTNetConfig, HTNet)


class MicroClassifier:
    def __init__(self, model: str | Path | None = None, device: str | None = None) -> None:
        """`model` is a directory or a Hub repo id; the default is the shipped model."""
        self.source, self.device = find_model(MODEL_KIND, model), resolve_device_name(device)
        self.config = load_config(self.source, MODEL_KIND, HTNetConfig)
        self.crop = CROPS[self.config.crop]  # the `crop` argument of `flow_map`
        self._runner = NetworkRunner(
            OnnxExport.from_model_source(self.source),
            self.device,
            self._load_scorer,
            _export_scorer,
        )

    def classify(self, maps: NDArray[np.uint8]) -> MicroScores:
        """Score (n, 28, 28, 3) flow maps in `self.crop`."""
        if maps.shape[1:] != (MAP_SIZE, MAP_SIZE, 3):
            raise MienError(f"maps must have the shape (n, 28, 28, 3), got {maps.shape}")
        if not len(maps):
            return MicroScores(*(np.empty((0, len(c)), np.float32) for c in (CATEGORIES, EMOTIONS)))
        return MicroScores(*self._runner(maps))

    def _load_scorer(self) -> "nn.Module":
        from emotion_core.micro.views import MapScorer

        return MapScorer(load_micro_network(self.source).to(self.device))


def _export_scorer(scorer: "nn.Module") -> bytes:
    return export_onnx(scorer, np.zeros((2, MAP_SIZE, MAP_SIZE, 3), np.uint8))
