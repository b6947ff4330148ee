"""HTNet with the labels that fine-tuning added.

The six emotions are fixed, so added labels have their own head, stored in `added/` beside the
weights. The directory remains a valid model for `MicroClassifier`, which ignores that head.
"""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from emotion_core.inference.device import resolve_device
from emotion_core.inference.model_store import ModelSource, find_model, load_network
from emotion_core.micro.classifier import load_micro_network
from emotion_core.micro.config import MODEL_KIND
from emotion_core.micro.crop import CROPS
from emotion_core.micro.labels import EMOTIONS
from emotion_core.micro.maps import convert_crop, mirror_maps, to_network_input
from emotion_core.micro.views import score_inputs

ADDED_DIRECTORY, ADDED_KIND = "added", "added event labels"


@dataclass(frozen=True)
class AddedConfig:
    width: int
    labels: tuple[str, ...] = ()


class AddedHead(nn.Module):
    """Logits of the added labels, on the scale of the six emotions' log scores."""

    def __init__(self, config: AddedConfig) -> None:
        super().__init__()
        self.config = config
        self.weight = nn.Parameter(torch.zeros(len(config.labels), config.width))
        self.bias = nn.Parameter(torch.zeros(len(config.labels)))

    def forward(self, features: Tensor) -> Tensor:
        return features @ self.weight.T + self.bias


class ExtendedMicroClassifier:
    """`model` is a directory or a Hub repo id; the default is the shipped model."""

    def __init__(self, model: str | Path | None = None) -> None:
        self.source, self.device = find_model(MODEL_KIND, model), resolve_device()
        self.network = load_micro_network(self.source).to(self.device)
        self.added = AddedHead(AddedConfig(4 * self.network.config.dim))
        if (directory := self.source.directory / ADDED_DIRECTORY).is_dir():
            source = ModelSource(self.source.name, directory)
            self.added = load_network(source, ADDED_KIND, AddedConfig, AddedHead)
        self.added.to(self.device)

    @property
    def labels(self) -> tuple[str, ...]:
        return (*EMOTIONS, *self.added.config.labels)

    @torch.no_grad()
    def predict_scores(self, images: NDArray[np.uint8]) -> NDArray[np.float32]:
        """Map (n, 28, 28, 3) flow maps in the wide crop to (n, labels) scores."""
        if not len(images):
            return np.zeros((0, len(self.labels)), np.float32)
        inputs = self._prepare_inputs(images)
        emotion_logits = torch.from_numpy(score_inputs(self.network, inputs).emotion_scores).log()
        added_logits = self.added(self._extract_features(inputs)).cpu()
        return torch.cat([emotion_logits, added_logits], 1).softmax(1).numpy()

    def _prepare_inputs(self, maps: NDArray[np.uint8]) -> Tensor:
        return convert_crop(to_network_input(maps), CROPS["wide"], CROPS[self.network.config.crop])

    def _extract_features(self, inputs: Tensor) -> Tensor:
        """(n, width) trunk features, averaged over each map and its mirror image."""
        trunk = self.network.extract_features
        batches = (batch.to(self.device) for batch in inputs.split(256))
        features = [(trunk(batch) + trunk(mirror_maps(batch))) / 2 for batch in batches]
        return torch.cat(features).flatten(1)
