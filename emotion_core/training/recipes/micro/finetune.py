"""Fine-tuning HTNet on user-labelled events."""

from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from emotion_core.inference.model_store import save_network
from emotion_core.micro.config import MODEL_KIND
from emotion_core.micro.extended import (
    ADDED_DIRECTORY,
    ADDED_KIND,
    AddedConfig,
    AddedHead,
    ExtendedMicroClassifier,
)
from emotion_core.micro.labels import CATEGORY_INDEX, EMOTIONS, SAME_CATEGORY
from emotion_core.training.finetune import FineTuningTask, TunableModel, initialize_class_rows
from emotion_core.training.recipes.micro.augmentation import augment_maps
from emotion_core.training.trainer import TrainingProgress


class TunableMicro(ExtendedMicroClassifier, TunableModel):
    sample_budget, max_epochs, learning_rate = 20_000, 30, 3e-4

    def save(self, directory: Path) -> None:
        if self.added.config.labels:
            save_network(directory / ADDED_DIRECTORY, ADDED_KIND, self.added.config, self.added)
        save_network(directory, MODEL_KIND, self.network.config, self.network)

    def _prepare_training(
        self,
        images: NDArray[np.uint8],
        labels: tuple[str, ...],
        truth: NDArray[np.int64],
        on_progress: TrainingProgress | None,
    ) -> tuple[nn.Module, FineTuningTask]:
        inputs, teacher_scores = self._prepare_inputs(images), self.predict_scores(images)
        new_classes = range(len(self.labels), len(labels))
        best_logits = torch.from_numpy(teacher_scores.max(1)).log()
        head = AddedHead(AddedConfig(self.added.config.width, labels[len(EMOTIONS) :]))
        with torch.no_grad():
            features = self._extract_features(inputs).cpu()
            weights, biases = initialize_class_rows(features, truth, new_classes, best_logits)
            head.weight[:] = torch.cat([self.added.weight.cpu(), weights])
            head.bias[:] = torch.cat([self.added.bias.cpu(), biases])
        self.added = head.to(self.device)

        def forward(batch: NDArray, rng: np.random.Generator) -> Tensor:
            return self._compute_logits(augment_maps(inputs[batch]).to(self.device))

        task = FineTuningTask(forward, truth, teacher_scores)
        return nn.ModuleList([self.network, self.added]), task

    def _compute_logits(self, maps: Tensor) -> Tensor:
        """Differentiable logs of `MicroScores.emotion_scores`, then the added labels' logits."""
        network, features = self.network, self.network.extract_features(maps)
        category = network.linear(maps, network.category_top(features).category).log_softmax(1)
        emotion = network.emotion_top(features).emotion
        is_sibling = torch.tensor(SAME_CATEGORY, device=self.device)
        normalizers = emotion[:, None].masked_fill(~is_sibling, -torch.inf).logsumexp(2)
        emotion_logits = category[:, CATEGORY_INDEX] + emotion - normalizers
        return torch.cat([emotion_logits, self.added(features.flatten(1))], 1)
