"""Readers for FER2013's CSV, the FER+ votes, and image directories by class."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from emotion_core.errors import MienError
from emotion_core.expression.config import CROP_SIZE, EXPRESSIONS
from emotion_core.faces.alignment import resize_to_crop
from emotion_core.media.image import find_images, read_image
from emotion_core.storage.sheets import Row, read_table
from emotion_core.training.datasets.face_set import NO_MAJORITY, FaceSet

_FER2013_CODES = ("angry", "disgust", "fear", "happy", "sad", "surprise", "neutral")
_LABEL_ALIASES = {
    "happy": ("happiness",),
    "surprise": ("surprised",),
    "sad": ("sadness",),
    "angry": ("anger",),
    "disgust": ("disgusted",),
    "fear": ("fearful",),
}
CANONICAL_LABELS = {alias: name for name, aliases in _LABEL_ALIASES.items() for alias in aliases}
_SPLITS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation"), "validation"),
    **dict.fromkeys(("test", "testing", "publictest"), "test"),
    "privatetest": "private",
}
_UNSPLIT = "all"

LabelSource = Literal["original", "votes"]  # FER2013's own, or the FER+ votes


@dataclass(frozen=True)
class Dataset:
    name: str
    labelled_by: str
    faces: FaceSet
    splits: NDArray[np.str_]

    def has_split(self, split: str) -> bool:
        return bool((self.splits == split).any())

    def get_split(self, split: str) -> FaceSet:
        """Data without splits is returned whole. "test" falls back to "validation"."""
        fallbacks = ["validation"] if split == "test" else []
        for candidate in (split, _UNSPLIT, *fallbacks):
            if self.has_split(candidate):
                return self.faces.select_rows(self.splits == candidate)
        found = ", ".join(np.unique(self.splits))
        raise MienError(f"{self.name}: there is no {split} split (found: {found})")

    def select_classes(self, classes: Sequence[str]) -> "Dataset":
        """Keep the images of `classes`; with votes, those that give them more than half."""
        selected, known = {_normalize_label(name) for name in classes}, self.faces.labels
        if unknown := sorted(selected - set(known)):
            raise MienError(f"{self.name}: has no class '{unknown[0]}' ({', '.join(known)})")
        if len(selected) < 2:
            raise MienError(f"--classes needs at least two distinct classes, got {list(classes)}")
        columns = [column for column, label in enumerate(known) if label in selected]
        rows = self.faces.targets[:, columns].sum(1) > 0.501  # excludes ties despite rounding
        retained = self.faces.select_rows(rows)
        targets = retained.targets[:, columns] / retained.targets[:, columns].sum(1, keepdims=True)
        truth = np.where(retained.truth == NO_MAJORITY, NO_MAJORITY, targets.argmax(1))
        faces = FaceSet(tuple(known[column] for column in columns), retained.crops, targets, truth)
        return replace(self, faces=faces, splits=self.splits[rows])


def read_face_dataset(
    path: Path, votes: Path | None = None, labels: LabelSource | None = None
) -> Dataset:
    """By default the votes are used if `votes` is given or the directory `path` has them."""
    if not path.exists():
        raise MienError(f"{path}: no such file or directory")
    if votes and labels == "original":
        raise MienError("--votes replaces the original labels; give one of the two")
    tables = {
        file.name.lower().partition(".csv")[0]: file
        for file in sorted((path if path.is_dir() else path.parent).glob("*.[cC][sS][vV]*"))
    }
    if path.is_dir() and "fer2013" not in tables:
        if votes or labels == "votes":
            raise MienError(f"{path}: votes require FER2013's CSV, not directories of images")
        return _read_directories(path)
    if labels == "votes" or (labels is None and path.is_dir()):
        votes = votes or tables.get("fer2013new")
    if labels == "votes" and not votes:
        raise MienError(f"{path}: found no fer2013new.csv there; name the votes with --votes")
    return _read_fer2013(tables["fer2013"] if path.is_dir() else path, votes)


def aggregate_votes(votes: NDArray[np.integer]) -> tuple[NDArray[np.float32], NDArray[np.int64]]:
    """Apply the FER+ protocol to votes for the expressions, then `unknown` and `NF`.

    Single votes are dropped. An image is scored if one expression has more than half of the rest,
    and trained on if all expressions together have; otherwise its targets are zero.
    """
    retained = np.where(votes > 1, votes, 0)
    expression_votes, total = retained[:, : len(EXPRESSIONS)], retained.sum(1)
    truth = np.where(2 * expression_votes.max(1) > total, expression_votes.argmax(1), NO_MAJORITY)
    targets = expression_votes / np.maximum(expression_votes.sum(1, keepdims=True), 1)
    return (targets * (2 * expression_votes.sum(1) > total)[:, None]).astype(np.float32), truth


def _read_fer2013(path: Path, votes: Path | None) -> Dataset:
    rows = read_table(path, {"emotion": (), "pixels": ()}, {"usage": ()}, max_mb=1000)
    if not rows:
        raise MienError(f"{path.name}: there are no rows below the header")
    crops = np.stack([_parse_pixels(row) for row in rows])
    splits = np.array([_parse_split(row) for row in rows])
    if votes is None:
        faces = _build_one_hot_set(crops, [_parse_emotion(row) for row in rows])
        return Dataset(path.name, "FER2013's original labels", faces, splits)

    columns = {name: _LABEL_ALIASES.get(name, ()) for name in (*EXPRESSIONS, "unknown", "NF")}
    vote_rows = read_table(votes, columns, {"usage": ()})
    if len(vote_rows) != len(rows):  # complete votes with a CSV that lacks a split
        present = set(splits)
        vote_rows = [row for row in vote_rows if _parse_split(row) in present]
    pairs = zip(vote_rows, splits, strict=False)
    if len(vote_rows) != len(rows) or any(
        len({_parse_split(r), s} - {_UNSPLIT}) > 1 for r, s in pairs
    ):
        raise MienError(f"{votes.name}: its rows do not line up with those of {path.name}")
    targets, truth = aggregate_votes(
        np.array([[_parse_integer(row, c, 1000) for c in columns] for row in vote_rows])
    )
    usable = targets.sum(1) > 0
    faces = FaceSet(EXPRESSIONS, crops, targets, truth).select_rows(usable)
    return Dataset(path.name, "FER+ votes", faces, splits[usable])


def _parse_pixels(row: Row) -> NDArray[np.uint8]:
    try:
        values = np.fromstring(row["pixels"], np.int64, sep=" ")
    except ValueError:
        values = np.zeros(0, np.int64)
    if values.size != CROP_SIZE**2 or values.min() < 0 or values.max() > 255:
        raise MienError(f"{row.location}: pixels must be {CROP_SIZE**2} numbers from 0 to 255")
    return values.astype(np.uint8).reshape(CROP_SIZE, CROP_SIZE)


def _parse_integer(row: Row, column: str, maximum: int) -> int:
    digits, _, decimals = row[column].replace(",", ".").partition(".")
    if not digits.isdecimal() or decimals.strip("0") or int(digits) > maximum:
        raise MienError(
            f"{row.location}: {column} must be 0 to {maximum}, got '{row[column][:20]}'"
        )
    return int(digits)


def _parse_emotion(row: Row) -> str:
    return _FER2013_CODES[_parse_integer(row, "emotion", len(_FER2013_CODES) - 1)]


def _parse_split(row: Row) -> str:
    if "usage" not in row.cells:
        return _UNSPLIT
    if split := _normalize_split(row["usage"]):
        return split
    raise MienError(
        f"{row.location}: Usage must be Training, PublicTest or PrivateTest,"
        f" got '{row['usage'][:20]}'"
    )


def _normalize_split(name: str) -> str | None:
    return _SPLITS.get("".join(filter(str.isalpha, name.lower())).removeprefix("fer"))


def _normalize_label(name: str) -> str:
    name = name.strip().lower()
    return CANONICAL_LABELS.get(name, name)


def _read_directories(root: Path) -> Dataset:
    """`root/<class>/image`, or `root/<split>/<class>/image`."""
    crops, names, splits = [], [], []
    for path in find_images(root):
        directories = [part.strip().lower() for part in path.relative_to(root).parts[:-1]]
        if "__macosx" in directories:
            continue
        split_depth = next(
            (i for i, directory in enumerate(directories) if _normalize_split(directory)), -1
        )
        if len(directories) < split_depth + 2:
            raise MienError(f"{path}: this image is not inside a directory named after its class")
        name = directories[split_depth + 1]
        if name.isdecimal():
            raise MienError(
                f"{path.parent}: class numbers differ between data sets; use a class name"
            )
        try:
            crops.append(resize_to_crop(read_image(path).grey))
        except MienError as error:  # the file name alone is ambiguous
            raise MienError(f"{path.parent}: {error}") from error
        names.append(_normalize_label(name))
        splits.append(_normalize_split(directories[split_depth]) if split_depth >= 0 else _UNSPLIT)
    if not crops:
        raise MienError(f"{root}: found neither fer2013.csv nor directories of images by class")
    if _UNSPLIT in splits and len(set(splits)) > 1:
        raise MienError(
            f"{root}: some class directories are inside train or test, and some are not"
        )
    faces = _build_one_hot_set(np.stack(crops), names)
    return Dataset(root.resolve().name, "folder names", faces, np.array(splits))


def _build_one_hot_set(crops: NDArray[np.uint8], names: Sequence[str]) -> FaceSet:
    present = set(names)
    labels = (
        *(label for label in EXPRESSIONS if label in present),
        *sorted(present - set(EXPRESSIONS)),
    )
    truth = np.array([labels.index(name) for name in names])
    return FaceSet(labels, crops, np.eye(len(labels), dtype=np.float32)[truth], truth)
