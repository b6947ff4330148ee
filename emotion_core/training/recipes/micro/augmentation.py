"""Label-preserving augmentation of standardised flow maps."""

import torch
from torch import Tensor

from emotion_core.micro.maps import mirror_maps, warp_maps


def augment_maps(maps: Tensor) -> Tensor:
    """Apply random crop jitter, mirroring, gain and noise. Uses torch's global RNG."""
    count = len(maps)
    maps = warp_maps(maps, torch.eye(2, 3) + 0.04 * torch.randn(count, 2, 3))
    maps = torch.where(torch.rand(count, 1, 1, 1) < 0.5, mirror_maps(maps), maps)
    maps *= (0.5 * torch.randn(count, 3, 1, 1)).exp()
    maps[:, 2] *= torch.rand(count, 1, 1) < 0.7  # dropout of the strain channel
    # A scaled copy of another sample, of either sign, is noise with the texture of real flow.
    return maps + maps.roll(1, 0) * 0.35 * torch.randn(count, 3, 1, 1)
