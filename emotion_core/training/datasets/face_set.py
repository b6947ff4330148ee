"""Labelled face crops, and a split that keeps duplicate images together."""

import hashlib
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

NO_MAJORITY = -1


@dataclass(frozen=True)
class FaceSet:
    labels: tuple[str, ...]
    crops: NDArray[np.uint8]  # (n, 48, 48)
    targets: NDArray[np.float32]  # (n, labels), each row sums to 1
    truth: NDArray[np.int64]  # (n,) index into labels, or NO_MAJORITY: trained on, never scored

    def __len__(self) -> int:
        return len(self.crops)

    def select_rows(self, rows: NDArray[np.bool_] | NDArray[np.int64]) -> "FaceSet":
        return replace(
            self, crops=self.crops[rows], targets=self.targets[rows], truth=self.truth[rows]
        )

    def filter_scorable(self) -> "FaceSet":
        return self.select_rows(self.truth != NO_MAJORITY)

    @cached_property
    def hashes(self) -> NDArray[np.uint64]:
        """One hash per crop, equal for exact duplicates."""
        digests = b"".join(
            hashlib.blake2b(crop.tobytes(), digest_size=8).digest() for crop in self.crops
        )
        return np.frombuffer(digests, "<u8")

    def split_stratified(self, fraction: float, seed: int) -> tuple["FaceSet", "FaceSet"]:
        """Hold out `fraction` of each class; at least one image if the class has two."""
        rng = np.random.default_rng(seed)
        classes = self.targets.argmax(1)
        held_out_hashes = []
        for label in np.unique(classes):
            distinct = rng.permutation(np.unique(self.hashes[classes == label]))
            held_out_hashes.append(
                distinct[: min(max(1, round(fraction * len(distinct))), len(distinct) - 1)]
            )
        is_held_out = np.isin(self.hashes, np.concatenate(held_out_hashes))
        return self.select_rows(~is_held_out), self.select_rows(is_held_out)
