"""The identity network: MobileFaceNet (Chen et al. 2018) with batch norm folded in."""

import torch
from torch import Tensor, nn
from torch.nn.functional import layer_norm, normalize

from emotion_core.faces.identity_config import CROP_SIZE, IdentityConfig

# Per stage: expansion ratio, output channels, block count, stride of the first block.
_STAGES = ((2, 64, 5, 2), (4, 128, 1, 2), (2, 128, 6, 1), (4, 128, 1, 2), (2, 128, 2, 1))
_STEM_CHANNELS, _HEAD_CHANNELS, _TOTAL_STRIDE = 64, 512, 16
_IMAGENET_MEAN, _IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
# The mean RGB and the deviation of an aligned, well-exposed face, in 8-bit levels.
_FACE_MEAN, _FACE_STD = (140.0, 110.0, 92.0), 52.0
_VARIANCE_FLOOR = 1.0  # keeps a flat crop finite


class InvertedResidual(nn.Module):
    def __init__(self, inputs: int, outputs: int, stride: int, expansion: int) -> None:
        super().__init__()
        hidden = inputs * expansion
        self.has_shortcut = stride == 1 and inputs == outputs
        self.layers = nn.Sequential(
            nn.Conv2d(inputs, hidden, 1),
            nn.ReLU6(),
            nn.Conv2d(hidden, hidden, 3, stride, padding=1, groups=hidden),
            nn.ReLU6(),
            nn.Conv2d(hidden, outputs, 1),
        )

    def forward(self, x: Tensor) -> Tensor:
        return x + self.layers(x) if self.has_shortcut else self.layers(x)


class IdentityNetwork(nn.Module):
    """The convolutions are registered in the order of the teacher's graph."""

    pixel_mean: Tensor
    pixel_std: Tensor
    face_mean: Tensor

    def __init__(self, config: IdentityConfig) -> None:
        super().__init__()
        self.config = config
        channels = _STEM_CHANNELS
        self.trunk = nn.Sequential(
            nn.Conv2d(3, channels, 3, stride=2, padding=1),
            nn.ReLU6(),
            nn.Conv2d(channels, channels, 3, padding=1, groups=channels),
            nn.ReLU(inplace=True),
            nn.Conv2d(channels, channels, 1),
            nn.ReLU(inplace=True),
        )
        for expansion, width, depth, stride in _STAGES:
            for index in range(depth):
                self.trunk.append(
                    InvertedResidual(channels, width, 1 if index else stride, expansion)
                )
                channels = width
        self.trunk.extend([nn.Conv2d(channels, _HEAD_CHANNELS, 1), nn.ReLU6()])
        kernel_size = CROP_SIZE // _TOTAL_STRIDE
        self.embedding_head = nn.Sequential(
            nn.Conv2d(_HEAD_CHANNELS, _HEAD_CHANNELS, kernel_size, groups=_HEAD_CHANNELS),
            nn.Conv2d(_HEAD_CHANNELS, config.embedding_size, 1),
            nn.Flatten(),
        )
        self.quality_head = nn.Sequential(
            nn.Linear(_HEAD_CHANNELS + 1, 64), nn.ReLU(), nn.Linear(64, 1)
        )
        for name, values in (
            ("pixel_mean", 255 * torch.tensor(_IMAGENET_MEAN)),
            ("pixel_std", 255 * torch.tensor(_IMAGENET_STD)),
            ("face_mean", torch.tensor(_FACE_MEAN)),
        ):
            self.register_buffer(name, values[:, None, None], persistent=False)

    def forward(self, crops: Tensor) -> tuple[Tensor, Tensor]:
        """(batch, 112, 112, 3) RGB from 0 to 255 -> unit embeddings and qualities.

        Quality estimates the cosine between the embedding and that of a clean, frontal image.
        """
        x = crops.permute(0, 3, 1, 2).float()
        if self.config.normalise_exposure:
            x = x - x.mean((2, 3), keepdim=True)
            variance = (x * x).mean((1, 2, 3), keepdim=True)
            x = x * (_FACE_STD / torch.sqrt(variance + _VARIANCE_FLOOR)) + self.face_mean
        features = self.trunk((x - self.pixel_mean) / self.pixel_std)
        embeddings = self.embedding_head(features).float()
        pooled = layer_norm(features.mean((2, 3)).float(), [_HEAD_CHANNELS]) / _HEAD_CHANNELS**0.5
        magnitude = torch.sqrt((embeddings * embeddings).mean(1, keepdim=True))
        # Detached, so that the quality loss cannot change the embedding.
        quality = self.quality_head(torch.cat([pooled, magnitude.log()], 1).detach())
        return normalize(embeddings), quality.float().sigmoid()[:, 0]
