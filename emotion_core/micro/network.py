"""HTNet (Wang et al., arXiv 2307.14637): a hierarchical transformer on 28x28 flow maps."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import gelu, max_pool2d

from emotion_core.micro.config import HTNetConfig
from emotion_core.micro.crop import CROPS, MAP_SIZE, Crop
from emotion_core.micro.labels import ACTION_UNITS, CATEGORIES, EMOTIONS
from emotion_core.micro.linear import LogisticRegressionHead
from emotion_core.micro.maps import attenuate_strain

_PATCH_SIZE = 7
_GRID_SIZE = MAP_SIZE // _PATCH_SIZE


class Logits(NamedTuple):
    category: Tensor  # (batch, CATEGORIES)
    emotion: Tensor  # (batch, EMOTIONS)
    units: Tensor  # (batch, ACTION_UNITS): an auxiliary training target


def tile_regions(maps: Tensor, crop: Crop) -> Tensor:
    """Tile a map of the same size from four windows around the eyes and the lip corners."""
    half = MAP_SIZE // 2

    def get_window(centre: float) -> slice:
        start = min(max(round(centre * MAP_SIZE - half / 2), 0), half)
        return slice(start, start + half)

    rows = [
        torch.cat(
            [maps[..., get_window(y), get_window(0.5 + side * half_width)] for side in (-1, 1)],
            dim=-1,
        )
        for y, half_width in (
            (crop.eye_y, crop.eye_distance / 2),
            (crop.mouth_y, crop.eye_distance / 2.4),
        )
    ]
    return torch.cat(rows, dim=-2)


class TransformerBlock(nn.Module):
    """A pre-norm transformer block."""

    def __init__(self, dim: int, heads: int, mlp_ratio: int) -> None:
        super().__init__()
        self.heads, inner_dim = heads, dim // heads * heads
        self.attention_norm = nn.LayerNorm(dim)
        self.qkv = nn.Linear(dim, 3 * inner_dim, bias=False)
        self.project = nn.Linear(inner_dim, dim)
        self.mlp_norm = nn.LayerNorm(dim)
        self.expand = nn.Linear(dim, mlp_ratio * dim)
        self.contract = nn.Linear(mlp_ratio * dim, dim)

    def forward(self, x: Tensor) -> Tensor:
        """Self-attention within each group of (groups, tokens, dim)."""
        q, k, v = self.qkv(self.attention_norm(x)).unflatten(2, (3, self.heads, -1)).unbind(2)
        if x.shape[1] > 1:  # attention over one token is the identity
            # With four tokens, broadcasting is faster than a batch of tiny matrix products.
            affinity = (q[:, :, None] * k[:, None]).sum(-1, keepdim=True) * q.shape[-1] ** -0.5
            v = (affinity.softmax(2) * v[:, None]).sum(2)
        x = x + self.project(v.flatten(2))
        return x + self.contract(gelu(self.expand(self.mlp_norm(x))))


class WindowAttentionLevel(nn.Module):
    """Transformer blocks that attend inside local windows of 2x2 tokens."""

    def __init__(self, config: HTNetConfig, level: int) -> None:
        super().__init__()
        dim, heads, side = config.dim << level, config.heads << level, _GRID_SIZE >> level
        self.position = nn.Parameter(0.02 * torch.randn(side, side, dim))
        self.blocks = nn.Sequential(
            *(TransformerBlock(dim, heads, config.mlp_ratio) for _ in range(config.depths[level]))
        )

    def forward(self, x: Tensor) -> Tensor:
        """Preserves the shape (batch, side, side, dim)."""
        batch, side, _, dim = x.shape
        window = min(side, 2)
        x = (x + self.position).view(batch, side // window, window, -1, window, dim).transpose(2, 3)
        x = self.blocks(x.reshape(-1, window**2, dim)).view(x.shape)
        return x.transpose(2, 3).reshape(batch, side, side, dim)


class BlockAggregation(nn.Module):
    """Merges neighbouring windows between levels: halves the side and doubles the width."""

    def __init__(self, dim: int) -> None:
        super().__init__()
        self.conv = nn.Conv2d(dim, 2 * dim, 3, padding=1)
        self.norm = nn.LayerNorm(2 * dim)

    def forward(self, x: Tensor) -> Tensor:
        x = self.norm(self.conv(x.permute(0, 3, 1, 2)).permute(0, 2, 3, 1))
        return max_pool2d(x.permute(0, 3, 1, 2), 2).permute(0, 2, 3, 1)


class OutputBranch(nn.Module):
    """The last level and the classification head. Six-class transfer trains only this."""

    def __init__(self, config: HTNetConfig) -> None:
        super().__init__()
        dim = config.dim * 4
        self.sizes = [len(CATEGORIES), len(EMOTIONS), len(ACTION_UNITS)]
        self.level = WindowAttentionLevel(config, 2)
        self.dropout = nn.Dropout(0.0)
        self.head = nn.Sequential(
            nn.LayerNorm(dim), nn.Linear(dim, dim), nn.GELU(), nn.Linear(dim, sum(self.sizes))
        )

    def forward(self, features: Tensor) -> Logits:
        pooled = self.level(features).mean((1, 2))
        return Logits(*self.head(self.dropout(pooled)).float().split(self.sizes, dim=1))


class HTNet(nn.Module):
    """A two-level trunk with one branch for the categories and one for the emotions."""

    def __init__(self, config: HTNetConfig) -> None:
        super().__init__()
        self.config = config
        self.embed = nn.Linear(3 * _PATCH_SIZE**2, config.dim)
        self.trunk = nn.Sequential(
            WindowAttentionLevel(config, 0),
            BlockAggregation(config.dim),
            WindowAttentionLevel(config, 1),
            BlockAggregation(config.dim * 2),
        )
        self.category_top = OutputBranch(config)
        self.emotion_top = OutputBranch(config)
        self.linear = LogisticRegressionHead()

    def extract_features(self, maps: Tensor) -> Tensor:
        """Standardised (batch, 3, 28, 28) maps of u, v and strain -> (batch, 1, 1, 4 * dim)."""
        maps = attenuate_strain(maps)
        if self.config.regions:
            maps = tile_regions(maps, CROPS[self.config.crop])
        patches = maps.view(-1, 3, _GRID_SIZE, _PATCH_SIZE, _GRID_SIZE, _PATCH_SIZE).permute(
            0, 2, 4, 1, 3, 5
        )
        return self.trunk(self.embed(patches.flatten(3)))

    def forward(self, maps: Tensor) -> Logits:
        features = self.extract_features(maps)
        category, _, units = self.category_top(features)
        return Logits(self.linear(maps, category), self.emotion_top(features).emotion, units)
