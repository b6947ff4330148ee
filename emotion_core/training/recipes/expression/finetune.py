"""Fine-tuning the expression network on user labels."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from emotion_core.expression.classifier import KIND, load_expression_network
from emotion_core.inference.device import enable_autocast, resolve_device
from emotion_core.inference.model_store import find_model, save_network
from emotion_core.training.finetune import (
    BATCH_SIZE,
    FineTuningTask,
    TunableModel,
    initialize_class_rows,
)
from emotion_core.training.trainer import TrainingProgress


class TunableExpression(TunableModel):
    """`model` is a directory or a Hub repo id; the default is the shipped model."""

    sample_budget, max_epochs, learning_rate = 4000, 5, 5e-4

    def __init__(self, model: str | Path | None = None) -> None:
        self.source, self.device = find_model(KIND, model), resolve_device()
        self.network = load_expression_network(self.source)
        self.network.to(self.device, memory_format=torch.channels_last)  # type: ignore[call-overload]

    @property
    def labels(self) -> tuple[str, ...]:
        return self.network.config.labels

    @torch.no_grad()
    def predict_scores(self, images: NDArray[np.uint8]) -> NDArray[np.float32]:
        return self.network.head(self._extract_features(images)).softmax(1).cpu().numpy()

    def _prepare_training(
        self,
        images: NDArray[np.uint8],
        labels: tuple[str, ...],
        truth: NDArray[np.int64],
        on_progress: TrainingProgress | None,
    ) -> tuple[nn.Module, FineTuningTask]:
        features, head = self._extract_features(images, on_progress), self.network.head
        with torch.no_grad():
            teacher_logits = head(features).cpu()
        classes = range(len(self.labels), len(labels))
        weights, biases = initialize_class_rows(
            features.cpu(), truth, classes, teacher_logits.amax(1)
        )
        head.weight = nn.Parameter(torch.cat([head.weight.detach(), weights.to(self.device)]))
        head.bias = nn.Parameter(torch.cat([head.bias.detach(), biases.to(self.device)]))
        self.network.config = replace(self.network.config, labels=labels)

        def forward(batch: NDArray, rng: np.random.Generator) -> Tensor:
            self.network.eval()  # freezes batch norm: a few speakers would bias its statistics
            is_mirrored = rng.random((len(batch), 1, 1)) < 0.5
            crops = np.where(is_mirrored, images[batch, :, ::-1], images[batch])
            with enable_autocast(self.device):
                outputs = self.network.extract_features(torch.from_numpy(crops).to(self.device))
            return head(outputs.float())

        return self.network, FineTuningTask(forward, truth, teacher_logits.softmax(1).numpy())

    def save(self, directory: Path) -> None:
        save_network(directory, KIND, self.network.config, self.network)

    @torch.no_grad()
    def _extract_features(
        self, crops: NDArray[np.uint8], on_progress: TrainingProgress | None = None
    ) -> Tensor:
        features = []
        for batch in torch.from_numpy(crops).split(BATCH_SIZE):
            if on_progress:
                on_progress(0, 1, {})  # lets the callback raise `Cancelled`
            with enable_autocast(self.device):
                features.append(self.network.extract_features(batch.to(self.device)).float())
        return torch.cat(features)
