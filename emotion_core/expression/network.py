"""The expression CNN, residual or plain, on 48x48 grey face crops."""

import torch
from torch import Tensor, nn

from emotion_core.expression.config import CROP_SIZE, ExpressionConfig


class ResidualBlock(nn.Module):
    """Attribute names match ResNet-18's, so that its ImageNet weights load."""

    def __init__(self, in_channels: int, out_channels: int, stride: int) -> None:
        super().__init__()
        self.conv1 = nn.Conv2d(in_channels, out_channels, 3, stride, padding=1, bias=False)
        self.bn1 = nn.BatchNorm2d(out_channels)
        self.conv2 = nn.Conv2d(out_channels, out_channels, 3, padding=1, bias=False)
        self.bn2 = nn.BatchNorm2d(out_channels)
        nn.init.zeros_(self.bn2.weight)  # each block starts as the identity
        self.downsample: nn.Module = nn.Identity()
        if stride > 1:
            self.downsample = nn.Sequential(
                nn.Conv2d(in_channels, out_channels, 1, stride, bias=False),
                nn.BatchNorm2d(out_channels),
            )

    def forward(self, x: Tensor) -> Tensor:
        residual = self.bn2(self.conv2(self.bn1(self.conv1(x)).relu_()))
        return (residual + self.downsample(x)).relu_()


def build_residual_stages(config: ExpressionConfig) -> nn.Sequential:
    stages, channels = nn.Sequential(), config.widths[0]
    for stage, (width, depth) in enumerate(zip(config.widths, config.depths, strict=True)):
        blocks = [ResidualBlock(channels, width, stride=2 if stage else 1)]
        blocks += [ResidualBlock(width, width, stride=1) for _ in range(depth - 1)]
        stages.add_module(f"layer{stage + 1}", nn.Sequential(*blocks))
        channels = width
    return stages


def build_plain_stages(config: ExpressionConfig) -> nn.Sequential:
    """Convolutions with batch norm, max pooling after each stage, then one dense layer."""
    layers: list[nn.Module] = []
    channels, side = 1, CROP_SIZE
    for width, depth in zip(config.widths, config.depths, strict=True):
        for _ in range(depth):
            convolution = nn.Conv2d(channels, width, 3, padding=1, bias=False)
            layers += [convolution, nn.BatchNorm2d(width), nn.ReLU(inplace=True)]
            channels = width
        layers.append(nn.MaxPool2d(2))
        side //= 2
    dense = nn.Linear(channels * side * side, config.hidden_units)
    return nn.Sequential(*layers, nn.Flatten(), dense, nn.ReLU())


class ExpressionNet(nn.Module):
    def __init__(self, config: ExpressionConfig) -> None:
        super().__init__()
        self.config = config
        if config.architecture == "residual":
            self.conv1 = nn.Conv2d(1, config.widths[0], 7, stride=2, padding=3, bias=False)
            self.bn1 = nn.BatchNorm2d(config.widths[0])
            self.stages, channels = build_residual_stages(config), config.widths[-1]
        elif config.architecture == "plain":
            self.stages, channels = build_plain_stages(config), config.hidden_units
        else:
            raise ValueError(f"architecture must be residual or plain, got {config.architecture!r}")
        self.dropout = nn.Dropout(config.dropout)
        self.head = nn.Linear(channels, len(config.labels))

    def extract_features(self, crops: Tensor) -> Tensor:
        """(batch, 48, 48) grey values from 0 to 255 -> (batch, channels)."""
        x = crops.float().unsqueeze(1)
        x = x - x.mean((2, 3), keepdim=True)
        # Per-crop contrast normalisation. The variance floor avoids amplifying a flat crop's noise.
        x = x / torch.sqrt((x * x).mean((2, 3), keepdim=True) + 16.0)
        if self.config.average_mirror and not self.training:
            paired = self._run_trunk(torch.cat([x, x.flip(3)]))
            return paired.reshape(2, -1, self.head.in_features).mean(0)
        return self._run_trunk(x)

    def _run_trunk(self, x: Tensor) -> Tensor:
        if self.config.architecture == "plain":
            return self.stages(x)
        x = self.bn1(self.conv1(x)).relu_()  # (batch, widths[0], 24, 24)
        return self.stages(x).mean((2, 3))

    def forward(self, crops: Tensor) -> Tensor:
        """(batch, 48, 48) -> (batch, labels) logits."""
        return self.head(self.dropout(self.extract_features(crops)))
