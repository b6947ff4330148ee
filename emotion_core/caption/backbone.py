"""Frozen EfficientNet feature extractor."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch
from safetensors.torch import load_file
from torch import Tensor, nn

from emotion_core.inference.hub import download_file
from emotion_core.inference.progress import ProgressCallback
from emotion_core.inference.runtime import NetworkRunner, OnnxExport, export_onnx
from emotion_core.media.frame import Pixels

REPO = "timm/efficientnet_b0.ra_in1k"
INPUT_SIZE = 224  # pixels


def resize_to_input(bgr: Pixels) -> Pixels:
    """Resize to a square without cropping, so that the feature grid covers the whole image."""
    return np.asarray(
        cv2.resize(bgr, (INPUT_SIZE, INPUT_SIZE), interpolation=cv2.INTER_AREA), np.uint8
    )


class Backbone:
    def __init__(self, device: torch.device, on_progress: ProgressCallback | None = None) -> None:
        self.device = device
        weights = download_file(REPO, "model.safetensors", on_progress)
        self._runner = NetworkRunner(
            OnnxExport.in_user_cache("efficientnet.onnx", weights),
            str(device),
            lambda: _GridExtractor(weights),
            lambda network: export_onnx(
                network, np.zeros((1, INPUT_SIZE, INPUT_SIZE, 3), np.uint8)
            ),
            cpu_batch_size=1,  # larger batches exceed the CPU cache
        )

    def __call__(self, images: Sequence[Pixels]) -> Tensor:
        """Map BGR images from `resize_to_input` to (images, cells, channels) features.

        Cells are row-major. Channels: the final 1,280, then the last block's 1,152 expanded ones.
        """
        return torch.from_numpy(self._runner(np.stack(images))[0]).to(self.device)


class _GridExtractor(nn.Module):
    def __init__(self, weights: Path) -> None:
        import timm  # takes seconds; not needed with a cached ONNX export

        super().__init__()
        network: Any = timm.create_model(REPO.removeprefix("timm/"))
        network.load_state_dict(load_file(weights))
        # The expanded channels retain colour and other attributes that ImageNet does not label.
        (last_block,) = network.blocks[-1]
        stem = network.conv_stem, network.bn1, network.blocks[:-1]
        self.to_expansion = nn.Sequential(
            *stem, last_block.conv_pw, last_block.bn1, last_block.conv_dw, last_block.bn2
        )
        self.to_output = nn.Sequential(
            last_block.se, last_block.conv_pwl, last_block.bn3, network.conv_head, network.bn2
        )
        self.mean, self.std = (
            nn.Buffer(255 * torch.tensor(network.pretrained_cfg[name])) for name in ("mean", "std")
        )
        self.eval()

    def forward(self, bgr: Tensor) -> Tensor:
        expanded = self.to_expansion(
            ((bgr.float().flip(-1) - self.mean) / self.std).permute(0, 3, 1, 2)
        )
        return torch.cat([self.to_output(expanded), expanded], dim=1).flatten(2).transpose(1, 2)
