"""Labeled Faces in the Wild (Huang et al. 2007): images named PERSON_NUMBER.jpg, and pairs."""

import csv
import re
import zlib
from dataclasses import dataclass
from pathlib import Path

from emotion_core.errors import MienError

_IMAGE_NAME = re.compile(r"([^.].*)_\d+\.jpe?g", re.IGNORECASE)
_VALIDATION_MODULUS = 10


@dataclass(frozen=True)
class LfwImage:
    path: Path
    person: str


@dataclass(frozen=True)
class LfwPair:
    first: LfwImage
    second: LfwImage

    @property
    def is_same_person(self) -> bool:
        return self.first.person == self.second.person


@dataclass(frozen=True)
class LfwDataset:
    """Three splits without a person in common. `test` has everyone whom the pairs name."""

    train: list[LfwImage]
    validation: list[LfwImage]
    test: list[LfwImage]
    test_pairs: list[LfwPair]


def read_lfw(directory: Path) -> LfwDataset:
    """Read the images at any depth under `directory`, and the pairs file in it.

    The pairs file is `pairs.csv` (columns `a` and `b` hold file names) or the official
    `pairsDevTest.txt`. Images under a `report` subdirectory are test images too.
    """
    images = {
        path.name: LfwImage(path, match[1])
        for path in sorted(directory.rglob("*"))
        if (match := _IMAGE_NAME.fullmatch(path.name))
    }
    if not images:
        raise MienError(f"{directory}: no LFW images (expected names such as PERSON_0001.jpg)")
    pairs = _read_pairs(directory, images)
    test_people = {image.person for pair in pairs for image in (pair.first, pair.second)}
    test_people |= {
        i.person for i in images.values() if i.path.is_relative_to(directory / "report")
    }
    dataset = LfwDataset([], [], [], pairs)
    for image in images.values():
        if image.person in test_people:
            dataset.test.append(image)
        elif zlib.crc32(image.person.encode()) % _VALIDATION_MODULUS == 0:
            dataset.validation.append(image)
        else:
            dataset.train.append(image)
    return dataset


def _read_pairs(directory: Path, images: dict[str, LfwImage]) -> list[LfwPair]:
    candidates = (directory / "pairs.csv", directory / "pairsDevTest.txt")
    if not (path := next(filter(Path.is_file, candidates), None)):
        raise MienError(f"{directory}: pairs.csv or pairsDevTest.txt is required")
    try:
        lines = path.read_text(encoding="utf-8-sig").splitlines()
        if path.suffix == ".csv":
            names = [(row["a"], row["b"]) for row in csv.DictReader(lines)]
        else:
            names = [_parse_official_pair(line) for line in lines[1:] if line.strip()]
        return [LfwPair(images[first], images[second]) for first, second in names]
    except KeyError as error:
        raise MienError(f"{path}: column or image {error} not found") from error
    except (ValueError, csv.Error) as error:
        raise MienError(f"{path}: invalid pairs file ({error})") from error


def _parse_official_pair(line: str) -> tuple[str, str]:
    """`NAME 1 2` is a matched pair, and `NAME 1 OTHER 2` a mismatched one."""
    fields = line.split()
    if len(fields) == 3:
        fields.insert(2, fields[0])
    first, first_number, second, second_number = fields
    return f"{first}_{int(first_number):04}.jpg", f"{second}_{int(second_number):04}.jpg"
