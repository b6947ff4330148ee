"""The face network: a small CNN on 64x64 grey crops."""

import torch
from torch import Tensor, nn

from emotion_core.expression.network import ResidualBlock
from emotion_core.faces.attribute_config import CROP_SIZE, FaceConfig


def build_convolution(
    inputs: int, outputs: int, kernel: int, stride: int = 1, padding: int = 0, groups: int = 1
) -> nn.Sequential:
    convolution = nn.Conv2d(inputs, outputs, kernel, stride, padding, groups=groups, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


class InvertedResidual(nn.Module):
    def __init__(self, inputs: int, hidden: int, outputs: int, stride: int) -> None:
        super().__init__()
        self.has_shortcut = stride == 1
        self.layers = nn.Sequential(
            build_convolution(inputs, hidden, 1),
            build_convolution(hidden, hidden, 3, stride, 1, groups=hidden),
            build_convolution(hidden, outputs, 1)[:2],
        )

    def forward(self, x: Tensor) -> Tensor:
        return x + self.layers(x) if self.has_shortcut else self.layers(x)


def build_residual_trunk(config: FaceConfig) -> nn.Sequential:
    trunk = nn.Sequential(build_convolution(1, config.stem_width, 4, 2, 1))
    channels, side = config.stem_width, CROP_SIZE // 2
    for width, depth in zip(config.widths, config.depths, strict=True):
        trunk.append(build_convolution(channels, width, 3, 2, 1))
        trunk.extend(ResidualBlock(width, width, stride=1) for _ in range(depth))
        channels, side = width, side // 2
    # Average pooling would discard the positions that pose and action units depend on.
    return trunk.append(build_convolution(channels, config.feature_count, side))


def build_mobile_trunk(config: FaceConfig) -> nn.Sequential:
    """MobileFaceNet (Chen et al. 2018) up to its last stage, then a dense layer."""
    trunk = nn.Sequential(
        build_convolution(1, 64, 3, 2, 1),
        build_convolution(64, 64, 3, 1, 1, groups=64),
        build_convolution(64, 64, 1),
    )
    stages = ((64, 128, 64), (64, 256, 128), (128, 512, 128))
    for (inputs, hidden, width), depth in zip(stages, config.depths, strict=True):
        blocks = [InvertedResidual(width, 2 * width, width, 1) for _ in range(depth - 1)]
        trunk.append(nn.Sequential(InvertedResidual(inputs, hidden, width, 2), *blocks))
    trunk.append(build_convolution(128, 256, CROP_SIZE // 16))
    return trunk.append(build_convolution(256, config.feature_count, 1))


class FaceNet(nn.Module):
    def __init__(self, config: FaceConfig) -> None:
        super().__init__()
        self.config = config
        is_mobile = config.architecture == "mobile"
        self.trunk = build_mobile_trunk(config) if is_mobile else build_residual_trunk(config)
        self.head = nn.Linear(config.feature_count, config.output_count)

    def extract_features(self, crops: Tensor) -> Tensor:
        """Each crop is standardised, so exposure and video's limited range make no difference."""
        x = crops.float().unsqueeze(1)
        x = x - x.mean((2, 3), keepdim=True)
        return self.trunk(x / torch.sqrt((x * x).mean((2, 3), keepdim=True) + 1.0)).flatten(1)

    def forward(self, crops: Tensor) -> Tensor:
        """(batch, 64, 64) -> (batch, outputs), with the columns that `attribute_config` names."""
        return self.head(self.extract_features(crops))
