"""Test-time augmentation: HTNet's output averaged over mirrored and shifted views."""

import torch
from torch import Tensor, nn

from emotion_core.micro.maps import mirror_maps, shift_maps, standardize_maps
from emotion_core.micro.network import HTNet
from emotion_core.micro.scores import MicroScores

_SHIFTS = ((0.0, 0.0), (0.025, 0.0), (-0.025, 0.0), (0.0, 0.025), (0.0, -0.025))


class MapScorer(nn.Module):
    """Maps stored (batch, 28, 28, 3) flow maps to the fields of `MicroScores`."""

    def __init__(self, network: HTNet) -> None:
        super().__init__()
        self.network = network

    def forward(self, maps: Tensor) -> tuple[Tensor, Tensor]:
        return _average_views(self.network, standardize_maps(maps.permute(0, 3, 1, 2)))


@torch.no_grad()
def score_inputs(network: HTNet, inputs: Tensor) -> MicroScores:
    """Score standardised maps in PyTorch, without an ONNX export."""
    device = next(network.parameters()).device
    outputs = [_average_views(network, batch.to(device)) for batch in inputs.split(32)]
    return MicroScores(*(torch.cat(output).cpu().numpy() for output in zip(*outputs, strict=True)))


def _average_views(network: HTNet, inputs: Tensor) -> tuple[Tensor, Tensor]:
    views = torch.cat([shift_maps(inputs, *shift) for shift in _SHIFTS])
    logits = network(torch.cat([views, mirror_maps(views)]))
    category, emotion = (x.view(2 * len(_SHIFTS), -1, x.shape[1]).mean(0) for x in logits[:2])
    return category.softmax(1), emotion
