"""Hyperparameters of HTNet training."""

import hashlib
import json
import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from itertools import product

from emotion_core.errors import MienError
from emotion_core.micro.config import PRESETS, HTNetConfig


@dataclass(frozen=True)
class TransferSettings:
    """Hyperparameters of the transfer to six classes."""

    learning_rate: float = 1e-4
    batch_size: int = 128
    dropout: float = 0.0

    def __post_init__(self) -> None:
        if not 0 < self.learning_rate < math.inf:
            raise MienError(f"learning rate must be finite and > 0, got {self.learning_rate}")
        if self.batch_size < 1:
            raise MienError(f"batch size must be >= 1, got {self.batch_size}")
        if not 0 <= self.dropout < 1:
            raise MienError(f"dropout must be >= 0 and < 1, got {self.dropout}")


def build_search_grid(
    learning_rates: Sequence[float] | None = None,
    batch_sizes: Sequence[int] | None = None,
    dropouts: Sequence[float] | None = None,
) -> tuple[TransferSettings, ...]:
    """The Cartesian product of the axes. An omitted axis takes its default values."""
    axes = (
        learning_rates or (1e-5, 5e-5, 1e-4),
        batch_sizes or (128, 256),
        dropouts or (0, 0.2, 0.5),
    )
    return tuple(dict.fromkeys(TransferSettings(*values) for values in product(*axes)))


@dataclass(frozen=True)
class Recipe:
    # Field names are keys in stored reports and part of `fingerprint`.
    network: HTNetConfig = field(default_factory=HTNetConfig)
    pretrain_steps: int = 4000
    epochs: int = 25  # on three classes
    linear: bool = True  # ensemble the category logits with a logistic regression
    transfer_epochs: int = 15  # on six classes
    tunings: tuple[TransferSettings, ...] = (TransferSettings(),)
    # Hold out training subjects for early stopping and for selecting among `tunings`.
    validate: bool = False
    seed: int = 0

    def __post_init__(self) -> None:
        if len(self.tunings) > 1 and not self.validate:
            raise ValueError(f"{len(self.tunings)} tunings require validate=True")

    @classmethod
    def from_preset(cls, name: str, crops: Sequence[str], regions: bool | None = None) -> "Recipe":
        """The preset network `name`, taking the widest of the available `crops`."""
        network = replace(PRESETS[name], crop="wide" if "wide" in crops else "tight")
        return cls(network if regions is None else replace(network, regions=regions))

    def with_search(self, tunings: tuple[TransferSettings, ...]) -> "Recipe":
        # Low learning rates need many epochs; early stopping ends the other trials.
        return replace(self, tunings=tunings, validate=True, transfer_epochs=100)

    @property
    def fingerprint(self) -> str:
        return hashlib.sha256(json.dumps(asdict(self)).encode()).hexdigest()
