"""Logistic regression that is ensembled with HTNet's category logits."""

import torch
from torch import Tensor, nn
from torch.nn.functional import avg_pool2d, pad

from emotion_core.micro.crop import MAP_SIZE
from emotion_core.micro.labels import CATEGORIES
from emotion_core.micro.maps import attenuate_strain, mirror_maps

_FEATURE_COUNT = 3 * (MAP_SIZE // 2) * (MAP_SIZE // 4) + 1


class LogisticRegressionHead(nn.Module):
    weight: Tensor
    share: Tensor  # ensemble weight; 0 until fitted

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("weight", torch.zeros(_FEATURE_COUNT, len(CATEGORIES)))
        self.register_buffer("share", torch.zeros(()))

    def forward(self, maps: Tensor, logits: Tensor) -> Tensor:
        """Blend the network's category `logits` for `maps` with this model's."""
        return logits.lerp(extract_linear_features(maps) @ self.weight, self.share)


def extract_linear_features(maps: Tensor) -> Tensor:
    """The left half of the map's symmetric component, high-pass filtered and downsampled."""
    pixels = torch.arange(MAP_SIZE, device=maps.device)
    blur = (-((pixels[:, None] - pixels) ** 2) / 50).softmax(1)
    high_pass = maps - 0.7 * blur @ maps @ blur.T
    high_pass = high_pass / (high_pass.square().mean((2, 3), keepdim=True).sqrt() + 1e-6)
    half = avg_pool2d(attenuate_strain(high_pass + mirror_maps(high_pass)) / 2, 2)[
        ..., : MAP_SIZE // 4
    ]
    # Intercept feature, scaled up so that the L2 penalty hardly affects it.
    return pad(half.flatten(1), (0, 1), value=5.0)
