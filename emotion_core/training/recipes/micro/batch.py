"""A batch of flow maps with their targets."""

from collections.abc import Iterable
from typing import NamedTuple

import torch
from torch import Tensor


class Batch(NamedTuple):
    maps: Tensor  # (n, 3, 28, 28), standardised
    category: Tensor  # (n,)
    emotion: Tensor  # (n,), UNKNOWN outside the six classes
    units: Tensor  # (n, ACTION_UNITS) of 0 and 1; a row of UNKNOWN where none were coded

    def to(self, device: torch.device) -> "Batch":
        return Batch(*(column.to(device) for column in self))


def concatenate_batches(batches: Iterable[Batch]) -> Batch:
    return Batch(*(torch.cat(columns) for columns in zip(*batches, strict=True)))
