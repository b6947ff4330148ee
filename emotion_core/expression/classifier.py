"""Expression inference on face crops."""

from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from emotion_core.expression.config import ExpressionConfig
from emotion_core.inference.device import resolve_device_name
from emotion_core.inference.model_store import ModelSource, find_model, load_config, load_network
from emotion_core.inference.runtime import NetworkRunner, OnnxExport, softmax

if TYPE_CHECKING:
    from torch import nn

    from emotion_core.expression.network import ExpressionNet

KIND = "expression"


def load_expression_network(source: ModelSource) -> "ExpressionNet":
    from emotion_core.expression.network import ExpressionNet

    return load_network(source, KIND, ExpressionConfig, ExpressionNet)


class ExpressionClassifier:
    """`model` is a directory or a Hub repo id; the default is the shipped model."""

    def __init__(self, model: str | Path | None = None, device: str | None = None) -> None:
        self.source, self.device = find_model(KIND, model), resolve_device_name(device)
        self.labels = load_config(self.source, KIND, ExpressionConfig).labels
        self._runner = NetworkRunner(
            OnnxExport.from_model_source(self.source),
            self.device,
            lambda: load_expression_network(self.source),
            _export_int8,
        )
        self.digest = self.source.digest

    def predict_scores(self, crops: NDArray[np.uint8]) -> NDArray[np.float32]:
        """Map (n, 48, 48) grey crops to (n, labels) calibrated scores that sum to 1."""
        if not len(crops):
            return np.zeros((0, len(self.labels)), np.float32)
        return softmax(self._runner(crops)[0])


def _export_int8(network: "nn.Module") -> bytes:
    from emotion_core.expression.quantization import export_int8_graph

    return export_int8_graph(network)
