"""Labelled flow maps, independent of the source layout."""

import hashlib
import re
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from emotion_core.errors import MienError
from emotion_core.micro.crop import CROPS
from emotion_core.micro.labels import ACTION_UNITS, CATEGORIES, CATEGORY_OF, EMOTIONS, UNKNOWN
from emotion_core.micro.maps import convert_crop, to_network_input


@dataclass(frozen=True)
class Sample:
    name: str
    subject: str
    dataset: str
    category: str
    emotion: str  # may be empty, or outside the six classes
    action_units: str  # FACS coding, such as "4+7+L10"; may be empty
    views: dict[str, NDArray[np.uint8]]  # one (28, 28, 3) map per available crop


@dataclass(frozen=True)
class FlowSet:
    """Parallel arrays, one row for each sample."""

    names: NDArray[np.str_]
    subjects: NDArray[np.str_]
    datasets: NDArray[np.str_]
    category: NDArray[np.int64]
    emotion: NDArray[np.int64]  # UNKNOWN outside the six classes
    units: NDArray[np.float32]  # (n, ACTION_UNITS); a row of UNKNOWN where none were coded
    views: dict[str, NDArray[np.uint8]]  # (n, 28, 28, 3) by crop
    notes: list[str] = field(default_factory=list)  # skipped samples and assumptions, for the user

    @classmethod
    def from_samples(
        cls, samples: Sequence[Sample], source: str, others_count: int, notes: Sequence[str] = ()
    ) -> "FlowSet":
        """`others_count` is the number of samples skipped for the label "others"."""
        if not samples:
            cause = f" ({notes[0]})" if notes else ""
            raise MienError(f"{source}: found no sample that Mien can train on{cause}")
        if others_count:
            notes = [*notes, f"{source}: skipped {others_count} labelled 'others'"]
        _check_duplicate_maps(samples)
        emotions = [
            EMOTIONS.index(sample.emotion) if sample.emotion in EMOTIONS else UNKNOWN
            for sample in samples
        ]
        return cls(
            names=np.array([sample.name for sample in samples]),
            subjects=np.array([normalize_subject(sample.subject) for sample in samples]),
            datasets=np.array([sample.dataset for sample in samples]),
            category=np.array([CATEGORIES.index(sample.category) for sample in samples]),
            emotion=np.array(emotions),
            units=np.array(
                [_parse_action_units(sample.action_units) for sample in samples], np.float32
            ),
            views={
                crop: np.stack([sample.views[crop] for sample in samples])
                for crop in samples[0].views
            },
            notes=list(notes),
        )

    def __len__(self) -> int:
        return len(self.names)

    def select_rows(self, rows: NDArray) -> "FlowSet":
        return FlowSet(
            self.names[rows],
            self.subjects[rows],
            self.datasets[rows],
            self.category[rows],
            self.emotion[rows],
            self.units[rows],
            {crop: maps[rows] for crop, maps in self.views.items()},
        )

    def filter_emotion_labelled(self) -> "FlowSet":
        return self.select_rows(self.emotion != UNKNOWN)

    def get_inputs(self, crop: str, view: str | None = None) -> Tensor:
        """(n, 3, 28, 28) inputs in `crop`, converted from `view` (default: `crop` if stored)."""
        view = view or (crop if crop in self.views else next(iter(self.views)))
        return convert_crop(to_network_input(self.views[view]), CROPS[view], CROPS[crop])

    def stack_view_inputs(self, crop: str) -> Tensor:
        """(views, n, 3, 28, 28)."""
        return torch.stack([self.get_inputs(crop, view) for view in self.views])

    @property
    def fingerprint(self) -> str:
        columns = (self.subjects, self.category, self.emotion, self.units, *self.views.values())
        content = b"".join(column.tobytes() for column in columns)
        return hashlib.sha256(content + "".join(self.views).encode()).hexdigest()


def normalize_subject(subject: str) -> str:
    """Normalise, so that "006", "6" and "6.0" cannot be assigned to different folds."""
    return re.sub(r"^0+(?=\d)|(?<=\d)\.0$", "", subject.strip().casefold())


def resolve_category(location: str, category: str, emotion: str) -> str | None:
    """The category for lower-case labels, or None if the sample is to be skipped."""
    implied = CATEGORY_OF.get(emotion)
    if (category or emotion) in ("other", "others"):
        return None
    if category and implied and category != implied:
        raise MienError(
            f"{location}: the emotion '{emotion}' contradicts the category '{category}'"
        )
    if (resolved := category or implied) not in CATEGORIES:
        known = ", ".join(CATEGORIES if category else CATEGORY_OF)
        raise MienError(f"{location}: the label '{category or emotion}' is not one of {known}")
    return resolved


def _parse_action_units(coded: str) -> list[float]:
    units = {int(number) for number in re.findall(r"\d+", coded)}
    return [float(unit in units) if units else UNKNOWN for unit in ACTION_UNITS]


def _check_duplicate_maps(samples: Sequence[Sample]) -> None:
    samples_by_map: dict[bytes, Sample] = {}
    for sample in samples:
        for flow_map in sample.views.values():
            first = samples_by_map.setdefault(flow_map.tobytes(), sample)
            if normalize_subject(first.subject) != normalize_subject(sample.subject):
                raise MienError(
                    f"{sample.name}: the same map as {first.name}, under another subject; "
                    "it would be on both sides of a fold"
                )
