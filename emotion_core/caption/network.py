"""Transformer with an encoder over the feature grid and an autoregressive decoder."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn.functional import dropout, linear, normalize

from emotion_core.caption.config import MAX_WORDS, START, CaptionConfig

KeysValues = Tensor  # [2, rows, heads, length, head width]
_FEATURE_NORM = 32


@dataclass(frozen=True)
class EncodedImages:
    """Encoder output for a batch of images."""

    global_embedding: Tensor  # [images, width], added to every word embedding
    layers: list[KeysValues]  # cross-attention input of each decoder layer


@dataclass
class DecoderCache:
    """Self-attention keys and values of the words decoded so far, per decoder layer."""

    layers: list[KeysValues | None]
    length: int = 0

    def reorder_rows(self, rows: Tensor) -> None:
        self.layers = [None if layer is None else layer[:, rows] for layer in self.layers]


class Attention(nn.Module):
    def __init__(self, config: CaptionConfig) -> None:
        super().__init__()
        self.heads = config.heads
        self.query = nn.Linear(config.width, config.width)
        self.key_value = nn.Linear(config.width, 2 * config.width)
        self.out = nn.Linear(config.width, config.width)

    def project_keys_values(self, source: Tensor) -> KeysValues:
        return self.key_value(source).unflatten(-1, (2, self.heads, -1)).permute(2, 0, 3, 1, 4)

    def forward(
        self, x: Tensor, source: KeysValues, attention_mask: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        """Return the output and the weights. Consecutive rows of `x` may share a `source` row."""
        keys, values = source
        queries = self.query(x).view(len(keys), -1, self.heads, keys.shape[-1]).transpose(1, 2)
        scores = (queries * keys.shape[-1] ** -0.5) @ keys.mT
        if attention_mask is not None:
            scores = scores.masked_fill(~attention_mask, -torch.inf)
        weights = scores.softmax(-1)
        return self.out((weights @ values).transpose(1, 2).reshape(x.shape)), weights


def _build_feed_forward(config: CaptionConfig) -> nn.Module:
    return nn.Sequential(
        nn.LayerNorm(config.width),
        nn.Linear(config.width, config.hidden),
        nn.ReLU(),
        nn.Linear(config.hidden, config.width),
    )


class EncoderLayer(nn.Module):
    def __init__(self, config: CaptionConfig) -> None:
        super().__init__()
        self.norm, self.attention = nn.LayerNorm(config.width), Attention(config)
        self.feed_forward = _build_feed_forward(config)

    def forward(self, x: Tensor) -> Tensor:
        normed = self.norm(x)
        x = x + self.attention(normed, self.attention.project_keys_values(normed))[0]
        return x + self.feed_forward(x)


class DecoderLayer(nn.Module):
    def __init__(self, config: CaptionConfig) -> None:
        super().__init__()
        self.self_norm, self.self_attention = nn.LayerNorm(config.width), Attention(config)
        self.cross_norm, self.cross_attention = nn.LayerNorm(config.width), Attention(config)
        self.feed_forward, self.dropout = _build_feed_forward(config), nn.Dropout(config.dropout)

    def forward(
        self, x: Tensor, encoded: KeysValues, attention_mask: Tensor | None, past: KeysValues | None
    ) -> tuple[Tensor, KeysValues, Tensor]:
        normed = self.self_norm(x)
        project_keys_values = self.self_attention.project_keys_values(normed)
        if past is not None:
            project_keys_values = torch.cat([past, project_keys_values], dim=3)
        x = x + self.dropout(self.self_attention(normed, project_keys_values, attention_mask)[0])
        attended, cross_weights = self.cross_attention(self.cross_norm(x), encoded)
        x = x + attended
        return x + self.dropout(self.feed_forward(x)), project_keys_values, cross_weights


class CaptionNet(nn.Module):
    # Attribute names are keys in saved weights.
    def __init__(self, config: CaptionConfig) -> None:
        super().__init__()
        self.config = config
        width = config.width
        self.typical_cell = nn.Buffer(torch.zeros(config.channels))
        self.from_cell = nn.Linear(config.channels, width)
        self.from_whole = nn.Linear(config.channels, width)
        self.cell_places = nn.Parameter(0.02 * torch.randn(config.cells, width))
        self.encoder = nn.ModuleList(EncoderLayer(config) for _ in range(config.encoder_layers))
        self.encoder_norm = nn.LayerNorm(width)
        self.from_gist = nn.Linear(width, width)
        self.embedding = nn.Parameter(torch.randn(len(config.words), width) / width**0.5)
        self.word_places = nn.Parameter(0.3 * torch.randn(MAX_WORDS + 1, width))
        self.decoder = nn.ModuleList(DecoderLayer(config) for _ in range(config.decoder_layers))
        self.decoder_norm = nn.LayerNorm(width)
        self.word_bias = nn.Parameter(torch.zeros(len(config.words)))
        self.dropout = nn.Dropout(config.dropout)

    def encode_images(self, features: Tensor, cell_indices: Tensor | None = None) -> EncodedImages:
        """Encode (images, cells, channels) features.

        Token 0 is the pooled image. `cell_indices` selects the cells that follow it (default: all).
        """
        pooled, positions = features.mean(1, keepdim=True), self.cell_places[:]
        if cell_indices is not None:
            features, positions = features[:, cell_indices], positions[cell_indices]
        channel_mask = dropout(torch.ones_like(pooled), self.config.feature_dropout, self.training)
        pooled, cells = (
            normalize(part - self.typical_cell, dim=-1) * (channel_mask * _FEATURE_NORM)
            for part in (pooled, features)
        )
        x = torch.cat([self.from_whole(pooled), self.from_cell(cells) + positions], dim=1)
        for layer in self.encoder:
            x = layer(x)
        x = self.encoder_norm(x)
        layers = [layer.cross_attention.project_keys_values(x) for layer in self.decoder]  # type: ignore[union-attr,operator]
        return EncodedImages(x[:, 0], layers)

    def decode_words(
        self, words: Tensor, encoded: EncodedImages, cache: DecoderCache | None = None
    ) -> tuple[Tensor, list[Tensor]]:
        """Map (rows, length) words to (rows, length, width) states and per-layer cross-attention.

        A row may pack several captions, each beginning with START and masked from the others.
        With `cache`, `words` holds only the next word of each row.
        """
        if cache:
            positions, attention_mask = torch.full_like(words, cache.length), None
            cache.length += 1
        else:
            index = torch.arange(words.shape[1], device=words.device)
            starts = (index * (words == START)).cummax(1).values
            positions = (index - starts).clamp(max=MAX_WORDS)
            attention_mask = ((index <= index[:, None]) & (index >= starts[..., None]))[:, None]
        rows_per_image = len(words) // len(encoded.global_embedding)
        embedded = nn.functional.embedding(words, self.embedding) * self.config.width**0.5
        x = self.dropout(embedded + nn.functional.embedding(positions, self.word_places))
        x = x + self.from_gist(encoded.global_embedding[:, None]).repeat_interleave(
            rows_per_image, 0
        )
        past = cache.layers if cache else [None] * len(self.decoder)
        cross_weights = []
        for depth, layer in enumerate(self.decoder):
            x, past[depth], weights = layer(x, encoded.layers[depth], attention_mask, past[depth])
            cross_weights.append(weights)
        return self.decoder_norm(x), cross_weights

    def compute_logits(self, states: Tensor) -> Tensor:
        return linear(states, self.embedding, self.word_bias)

    def create_cache(self) -> DecoderCache:
        return DecoderCache([None] * len(self.decoder))
