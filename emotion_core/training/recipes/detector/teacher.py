"""YuNet's published ONNX weights, loaded into the detector's PyTorch network."""

from pathlib import Path

import numpy as np
import torch
from torch import nn

from emotion_core.errors import MienError
from emotion_core.faces.detections import Floats
from emotion_core.faces.detector_config import STRIDES, DetectorConfig
from emotion_core.faces.detector_network import DetectorNet
from emotion_core.training.yunet import read_convolutions

_HEAD_NAMES = ("cls", "obj", "bbox", "kps")  # in the order of DetectorNet's output channels


def load_teacher(path: Path, config: DetectorConfig) -> DetectorNet:
    """A network that computes what YuNet does, since new context blocks are the identity."""
    network = DetectorNet(config)
    try:
        _copy_weights(read_convolutions(path), network)
    except (IndexError, KeyError, RuntimeError, ValueError) as error:
        raise MienError(f"{path}: not YuNet's 2023mar weights, or a damaged copy") from error
    return network.eval()


def _copy_weights(convs: dict[str, list[Floats]], network: DetectorNet) -> None:
    # Folding batch norm renamed the trunk's weights, so they are matched by execution order.
    sources = [[name] for name in convs if not name.startswith("bbox_head")]
    sources += [
        [f"bbox_head.multi_level_{head}.{level}.{conv}.weight" for head in _HEAD_NAMES]
        for level in range(len(STRIDES))
        for conv in ("conv1", "conv2")
    ]
    parts = nn.ModuleList([network.stem, network.stages, *reversed(network.neck), network.heads])
    targets = [module for module in parts.modules() if isinstance(module, nn.Conv2d)]
    for target, names in zip(targets, sources, strict=True):
        weight, bias = (np.concatenate([convs[name][i] for name in names]) for i in (0, 1))
        target.load_state_dict({"weight": torch.tensor(weight), "bias": torch.tensor(bias)})
