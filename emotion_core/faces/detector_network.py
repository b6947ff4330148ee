"""An anchor-free face detector: YuNet's topology (Wu, Peng and Yu 2023) with context blocks."""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from emotion_core.faces.detector_config import STRIDES, DetectorConfig

OUTPUT_CHANNELS = 16
_WIDTH = 64


class SeparableConv(nn.Module):
    def __init__(self, in_channels: int, out_channels: int) -> None:
        super().__init__()
        self.pointwise = nn.Conv2d(in_channels, out_channels, 1)
        self.depthwise = nn.Conv2d(out_channels, out_channels, 3, padding=1, groups=out_channels)

    def forward(self, features: Tensor) -> Tensor:
        return self.depthwise(self.pointwise(features))


class ContextBlock(nn.Module):
    """A residual block that starts as the identity, so it can be added to trained weights."""

    def __init__(self) -> None:
        super().__init__()
        self.conv = SeparableConv(_WIDTH, _WIDTH)
        self.projection = nn.Conv2d(_WIDTH, _WIDTH, 1, bias=False)
        nn.init.zeros_(self.projection.weight)

    def forward(self, features: Tensor) -> Tensor:
        return features + self.projection(self.conv(features).relu())


def _build_convs(*channels: int) -> list[nn.Module]:
    return [layer for pair in pairwise(channels) for layer in (SeparableConv(*pair), nn.ReLU())]


class DetectorNet(nn.Module):
    """(batch, height, width, 3) BGR from 0 to 255 -> (batch, 16, cells).

    `height` and `width` are multiples of 32, and `compute_anchors` lists the cells. The channels:
    two logits (the confidence is the geometric mean of their sigmoids), the box centre's offset,
    the logarithms of its width and height, and five landmark offsets, all in units of the stride.
    """

    def __init__(self, config: DetectorConfig) -> None:
        super().__init__()
        self.stem = nn.Sequential(
            nn.Conv2d(3, 16, 3, stride=2, padding=1),
            nn.ReLU(),
            *_build_convs(16, 16),
            nn.MaxPool2d(2),
            *_build_convs(16, 16, 32, 32, _WIDTH),
        )
        self.stages = nn.ModuleList(
            nn.Sequential(nn.MaxPool2d(2), *_build_convs(_WIDTH, _WIDTH, _WIDTH)) for _ in STRIDES
        )
        self.context = nn.ModuleList(
            nn.Sequential(*(ContextBlock() for _ in range(depth)))
            for _, depth in zip(STRIDES, config.context_depths, strict=True)
        )
        self.neck = nn.ModuleList(nn.Sequential(*_build_convs(_WIDTH, _WIDTH)) for _ in STRIDES)
        self.heads = nn.ModuleList(SeparableConv(_WIDTH, OUTPUT_CHANNELS) for _ in STRIDES)

    def forward(self, images: Tensor) -> Tensor:
        features, pyramid = self.stem(images.permute(0, 3, 1, 2).float()), []
        for stage in self.stages:
            features = stage(features)
            pyramid.append(features)
        outputs: list[Tensor] = []
        for level in reversed(range(len(STRIDES))):
            if outputs:
                features = pyramid[level] + functional.interpolate(features, scale_factor=2)
            features = self.neck[level](self.context[level](features))
            outputs.insert(0, self.heads[level](features).flatten(2))
        return torch.cat(outputs, 2)
