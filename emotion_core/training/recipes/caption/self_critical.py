"""Self-critical sequence training (Rennie et al. 2017) with a KL penalty."""

import copy
from collections.abc import Sequence
from typing import cast

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from emotion_core.caption.config import END, PAD
from emotion_core.caption.network import CaptionNet
from emotion_core.inference.device import enable_autocast
from emotion_core.training.datasets.flickr8k import CaptionedImage
from emotion_core.training.recipes.caption.reward import CaptionReward
from emotion_core.training.recipes.caption.sampling import (
    compute_log_probabilities,
    sample_captions,
)
from emotion_core.training.recipes.caption.task import CaptionTask
from emotion_core.training.trainer import Schedule

_SAMPLES_PER_IMAGE = 5
_BLEU_WEIGHT = 2.0  # relative to CIDEr
# Per nat of divergence from the first stage. Without it, ungrammatical captions score best.
_KL_WEIGHT = 0.08


class SelfCriticalTask:
    """REINFORCE on the decoder, with the mean reward of an image's samples as the baseline.

    `network` is the result of training on `first_task` with `first_schedule`.
    """

    def __init__(
        self,
        network: CaptionNet,
        first_task: CaptionTask,
        first_schedule: Schedule,
        images: Sequence[CaptionedImage],
    ) -> None:
        self.reference_network = copy.deepcopy(network).eval()
        self.selection_metrics = first_task.selection_metrics
        self.fingerprint = f"{first_task.fingerprint} {first_schedule}"
        self._first_task, self._images = first_task, images
        self._reward = CaptionReward([images[i] for i in first_task.train_indices.tolist()])

    def sample_epoch_order(self, rng: np.random.Generator) -> NDArray[np.int64]:
        return self._first_task.sample_epoch_order(rng)

    def compute_validation_metrics(self, model: nn.Module) -> dict[str, float]:
        return self._first_task.compute_validation_metrics(model)

    def compute_loss(
        self, model: nn.Module, batch: NDArray[np.int64], rng: np.random.Generator
    ) -> Tensor:
        network = cast(CaptionNet, model)
        device = network.embedding.device
        # Partial views: the network has overfitted the whole training images.
        with torch.no_grad():
            encoded = self._first_task.encode_random_views(network, batch, rng)
        with enable_autocast(device):
            words, candidates = sample_captions(network.eval(), encoded, _SAMPLES_PER_IMAGE)
        log_probabilities = compute_log_probabilities(network, encoded, words, candidates)
        network.train()
        with torch.no_grad():
            log_ratios = log_probabilities - compute_log_probabilities(
                self.reference_network, encoded, words, candidates
            )
        rewards = self._compute_rewards(words, batch, network.config.words).to(device)
        rewards -= _KL_WEIGHT * log_ratios.view_as(rewards)
        return -(log_probabilities * (rewards - rewards.mean(1, keepdim=True)).flatten()).mean()

    def _compute_rewards(
        self, words: Tensor, batch: NDArray[np.int64], vocabulary: Sequence[str]
    ) -> Tensor:
        rewards = []
        for index, rows in zip(batch, words[:, 1:].split(_SAMPLES_PER_IMAGE), strict=True):
            captions = [
                [vocabulary[i] for i in row if i not in (END, PAD)] for row in rows.tolist()
            ]
            scores = self._reward(captions, self._images[index])
            rewards.append([cider + _BLEU_WEIGHT * bleu for cider, bleu in scores])
        return torch.tensor(rewards)
