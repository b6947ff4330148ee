"""The `<subject>/{train,test}/<label>/*.png` layout of published HTNet code."""

import re
from collections.abc import Iterator
from pathlib import Path

from emotion_core.errors import MienError
from emotion_core.micro.labels import CATEGORIES, EMOTIONS
from emotion_core.training.datasets.flow_files import read_flow_map
from emotion_core.training.datasets.flow_set import (
    FlowSet,
    Sample,
    normalize_subject,
    resolve_category,
)

# The published code names its directories u_train and u_test, and numbers the categories.
_PREFIXES = ("", "u_")
_CATEGORY_BY_NUMBER = {str(index): category for index, category in enumerate(CATEGORIES)}
_EMOTION_ONLY_LABELS = set(EMOTIONS) - set(CATEGORIES)
_DATASET_BY_SUBJECT = {r"sub\d\d": "casme2", r"s\d\d": "smic", r"0\d\d": "samm"}


def list_subject_directories(data: Path) -> list[Path]:
    return sorted({test.parent for p in _PREFIXES for test in data.glob(f"*/{p}test")})


def read_subject_directories(data: Path, crop: str) -> FlowSet:
    """Read each sample once, checking that no fold leaks its test subject."""
    directories = list_subject_directories(data)
    subjects = sorted((directory.name for directory in directories), key=len, reverse=True)
    files: dict[str, tuple[Path, str]] = {}
    for directory in directories:
        for split, path in _iter_map_paths(directory):
            file_subject = _infer_subject(path.name, subjects)
            is_own = normalize_subject(file_subject) == normalize_subject(directory.name)
            if split == "train" and is_own:
                raise MienError(f"{path}: subject {directory.name} is in both train and test")
            if split == "test" and not is_own:
                raise MienError(f"{path}: a test file's name must start with {directory.name}")
            first, _ = files.setdefault(path.name, (path, file_subject))
            if first.parent.name.lower() != path.parent.name.lower():
                raise MienError(f"{path}: labelled '{first.parent.name}' in another fold")
            if split == "test":
                files[path.name] = path, file_subject

    # "surprise" is both a category and an emotion; the other labels disambiguate it.
    has_emotions = any(
        path.parent.name.lower() in _EMOTION_ONLY_LABELS for path, _ in files.values()
    )
    samples = []
    for name, (path, subject) in sorted(files.items()):
        label = _CATEGORY_BY_NUMBER.get(path.parent.name, path.parent.name.lower())
        if category := resolve_category(
            str(path.parent), label if label in CATEGORIES else "", label
        ):
            matches = (
                dataset_name
                for pattern, dataset_name in _DATASET_BY_SUBJECT.items()
                if re.fullmatch(pattern, subject)
            )
            dataset = next(matches, data.resolve().name)
            emotion, views = label if has_emotions else "", {crop: read_flow_map(path)}
            samples.append(Sample(name, subject, dataset, category, emotion, "", views))
    return FlowSet.from_samples(samples, str(data), len(files) - len(samples))


def _iter_map_paths(directory: Path) -> Iterator[tuple[str, Path]]:
    for split in ("test", "train"):
        for prefix in _PREFIXES:
            for path in sorted(directory.glob(f"{prefix}{split}/*/[!.]*.[pP][nN][gG]")):
                yield split, path


def _infer_subject(name: str, longest_first: list[str]) -> str:
    """The subject that prefixes `name`; "sub1" does not match "sub10_a.png"."""
    lowered = name.lower()
    for subject in longest_first:
        if lowered.startswith(subject.lower()) and not name[len(subject) :][:1].isdigit():
            return subject
    return re.split(r"[_.-]", name)[0]
