"""Teacher-forced caption training. One sample is an image with all its captions."""

import hashlib
from collections.abc import Sequence
from itertools import pairwise
from typing import cast

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, linear, normalize
from torch.nn.utils.rnn import pad_sequence

from emotion_core.caption.config import (
    END,
    MAX_WORDS,
    PAD,
    SPECIAL_WORDS,
    START,
    UNKNOWN,
    CaptionConfig,
)
from emotion_core.caption.network import CaptionNet, EncodedImages
from emotion_core.inference.device import enable_autocast
from emotion_core.training.datasets.flickr8k import CaptionedImage
from emotion_core.training.recipes.caption.features import FeatureCache
from emotion_core.training.recipes.caption.scoring import compute_caption_scores, generate_captions

BATCH_SIZE = 24
_CELL_KEEP_FRACTION = 0.4  # training on a random subset of cells is cheaper, and regularises
_WORD_DROPOUT = 0.1  # of decoder inputs, so that the decoder relies on the image
_LABEL_SMOOTHING = 0.1
_BAG_OF_WORDS_WEIGHT = 0.3  # auxiliary loss: predict IDF-weighted words from the image alone
_VALIDATION_LENGTH_PENALTY = 0.5  # captions are too long before self-critical training


class CaptionTask:
    selection_metrics: tuple[str, ...] = ("rank",)

    def __init__(
        self,
        config: CaptionConfig,
        images: Sequence[CaptionedImage],
        features: FeatureCache,
        is_validation: NDArray[np.bool_],
    ) -> None:
        self.features, self.train_indices = features, np.flatnonzero(~is_validation)
        self._validation_indices = np.flatnonzero(is_validation).tolist()
        self.validation = [images[i] for i in self._validation_indices]
        word_ids = {word: index for index, word in enumerate(config.words)}
        self.rows = [_pack_captions(image.captions, word_ids) for image in images]
        self._lengths = np.array([len(row) for row in self.rows])
        occurrences = torch.cat([self.rows[i][:, 1].unique() for i in self.train_indices])
        self._idf = (
            (1 + len(self.train_indices)) / occurrences.bincount(minlength=len(word_ids)).clamp(1)
        ).log()
        self._idf[: len(SPECIAL_WORDS)] = 0
        content = repr((config, [(image.image.name, image.captions) for image in images]))
        self.fingerprint = hashlib.sha256(content.encode()).hexdigest()

    def sample_epoch_order(self, rng: np.random.Generator) -> NDArray[np.int64]:
        """Full batches, bucketed by caption length to minimise padding."""
        batch_count = max(1, len(self.train_indices) // BATCH_SIZE)
        indices = rng.permutation(self.train_indices)[: batch_count * BATCH_SIZE]
        by_length = np.argsort(self._lengths[indices] * rng.uniform(0.9, 1.1, len(indices)))
        return rng.permutation(indices[by_length].reshape(batch_count, -1)).ravel()

    def encode_random_views(
        self, network: CaptionNet, batch: NDArray[np.int64], rng: np.random.Generator
    ) -> EncodedImages:
        """Encode a random subset of the cells of a random view of each image."""
        device, cells = network.embedding.device, network.config.cells
        cell_indices = torch.randperm(cells, device=device)[: round(cells * _CELL_KEEP_FRACTION)]
        features = self.features.get_batch(batch, rng).to(network.embedding)
        with enable_autocast(device):
            return network.encode_images(features, cell_indices)

    def compute_loss(
        self, model: nn.Module, batch: NDArray[np.int64], rng: np.random.Generator
    ) -> Tensor:
        network = cast(CaptionNet, model)
        device = network.embedding.device
        rows = pad_sequence([self.rows[i] for i in batch], batch_first=True, padding_value=PAD)
        words, targets = rows.to(device).unbind(-1)
        is_dropped = (torch.rand(words.shape, device=device) < _WORD_DROPOUT) & (words != START)
        is_scored = (targets != PAD) & (targets != UNKNOWN)
        encoded = self.encode_random_views(network, batch, rng)
        with enable_autocast(device):
            states, _ = network.decode_words(words.masked_fill(is_dropped, UNKNOWN), encoded)
            logits = network.compute_logits(states[is_scored])
            bag_logits = linear(encoded.global_embedding, network.embedding).float()
        next_word_loss = cross_entropy(
            logits.float(), targets[is_scored], label_smoothing=_LABEL_SMOOTHING
        )
        bag_targets = torch.zeros_like(bag_logits).scatter_add_(
            1, targets, self._idf.to(device)[targets]
        )
        return next_word_loss + _BAG_OF_WORDS_WEIGHT * cross_entropy(
            bag_logits, normalize(bag_targets, p=1)
        )

    def compute_validation_metrics(self, model: nn.Module) -> dict[str, float]:
        network = cast(CaptionNet, model)
        captions = generate_captions(
            network, self.features, self._validation_indices, _VALIDATION_LENGTH_PENALTY
        )
        scores = compute_caption_scores(captions, self.validation)
        return {**scores, "rank": round(scores["cider"] + scores["bleu_4"], 4)}


def _pack_captions(captions: Sequence[Sequence[str]], word_ids: dict[str, int]) -> Tensor:
    """Concatenate `captions` as (length, 2) pairs of an input word and its target."""
    pairs: list[tuple[int, int]] = []
    for caption in captions:
        words = [START, *(word_ids.get(word, UNKNOWN) for word in caption), END]
        # A truncated caption gets no END, so the model does not learn to stop mid-sentence.
        pairs += list(pairwise(words))[: MAX_WORDS + 1]
    return torch.tensor(pairs)
