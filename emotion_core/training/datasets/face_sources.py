"""Readers for Pointing'04, the London set, GRID and the acted speech clips, split by person."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from emotion_core.errors import MienError
from emotion_core.media.image import find_images
from emotion_core.storage.sheets import read_table

SPLITS = ("train", "validation", "report")
_VIDEO_SUFFIXES = (".mp4", ".mpg", ".mov", ".avi")
_POINTING_NAME = re.compile(r"personne(\d\d)\d+([+-]\d+)([+-]\d+)", re.IGNORECASE)
_LONDON_NAME = re.compile(r"(\d+)_(neutral|smiling|03|08)")  # 03 and 08 are the frontal views


@dataclass(frozen=True)
class Recording:
    """One photo or clip of one person."""

    path: Path
    person: str
    split: str
    label: str = ""  # the acted expression, or "neutral" or "smiling"
    turn_pitch: tuple[float, float] | None = None  # degrees toward the picture's right, and up
    groups: dict[str, str] = field(default_factory=dict)  # such as {"gender": "female"}


def split_people(people: Iterable[str], validation: float, report: float) -> dict[str, str]:
    """Each person's split. In order of id, the last `report` share is reported on, and the
    `validation` share before it validates."""
    ordered = sorted(set(people), key=lambda person: (len(person), person))
    report_count = max(1, round(report * len(ordered)))
    validation_count = round(validation * len(ordered))
    splits = ["report"] * report_count + ["validation"] * validation_count
    return dict(zip(reversed(ordered), splits + ["train"] * len(ordered), strict=False))


def read_pointing04(directory: Path) -> list[Recording]:
    """`PersonneNN/personneNNSII+TILT+PAN.jpg`, or images beside a poses.csv."""
    if (index := directory / "poses.csv").is_file():
        rows = read_table(index, dict.fromkeys(("file", "person", "pan", "tilt"), ()))
        for row in rows:
            if not all(re.fullmatch(r"[+-]?\d+(\.\d*)?", row[key]) for key in ("pan", "tilt")):
                raise MienError(f"{row.location}: pan and tilt must be numbers of degrees")
        entries = [(directory / r["file"], r["person"], r["pan"], r["tilt"]) for r in rows]
    else:
        matches = ((path, _POINTING_NAME.fullmatch(path.stem)) for path in find_images(directory))
        entries = [(path, match[1], match[3], match[2]) for path, match in matches if match]
    _require_entries(entries, directory, "Pointing'04 images")
    splits = split_people((entry[1] for entry in entries), 1 / 9, 2 / 9)
    return [  # the data set's pan is positive toward the picture's left
        Recording(path, person, splits[person], turn_pitch=(-float(pan), float(tilt)))
        for path, person, pan, tilt in entries
    ]


def read_london(directory: Path) -> list[Recording]:
    """`NNN_03.jpg` and `NNN_08.jpg`, or `NNN_neutral.jpg` and `NNN_smiling.jpg`.

    Nobody is trained on, since this is the one set with gender and ethnicity.
    """
    matches = ((path, _LONDON_NAME.fullmatch(path.stem)) for path in find_images(directory))
    entries = [(path, match[1], match[2]) for path, match in matches if match]
    _require_entries(entries, directory, "frontal images of the London set")
    groups = {}
    for index in [*directory.rglob("people.csv"), *directory.rglob("london_faces_info.csv")]:
        columns = {"id": ("face_id",), "gender": ("face_gender",), "ethnicity": ("face_eth",)}
        for row in read_table(index, columns):
            groups[row["id"].lstrip("X0")] = {key: row[key] for key in ("gender", "ethnicity")}
    splits = split_people((entry[1] for entry in entries), 0.2, 0.8)
    return [
        Recording(
            path,
            person,
            splits[person],
            "neutral" if view in ("neutral", "03") else "smiling",
            groups=groups.get(person.lstrip("0"), {}),
        )
        for path, person, view in entries
    ]


def read_acted_speech(directory: Path) -> list[Recording]:
    """`PERSON_EMOTION_TAKE.mp4`."""
    names = ((path, path.stem.split("_")) for path in _find_videos(directory))
    entries = [(path, parts[0], parts[1]) for path, parts in names if len(parts) == 3]
    _require_entries(entries, directory, "clips named PERSON_EMOTION_TAKE")
    splits = split_people((entry[1] for entry in entries), 1 / 6, 1 / 3)
    return [Recording(path, person, splits[person], label) for path, person, label in entries]


def read_grid(directory: Path) -> list[Recording]:
    """One directory of clips per speaker: `s1/bbaf2n.mpg`."""
    paths = [path for path in _find_videos(directory) if path.parent != directory]
    _require_entries(paths, directory, "directories of GRID clips")
    people = [path.relative_to(directory).parts[0] for path in paths]
    splits = split_people(people, 0.1, 0.2)
    return [
        Recording(path, person, splits[person], "neutral")
        for path, person in zip(paths, people, strict=True)
    ]


def _find_videos(directory: Path) -> list[Path]:
    paths = directory.rglob("[!.]*")
    return sorted(path for path in paths if path.suffix.lower() in _VIDEO_SUFFIXES)


def _require_entries(entries: list, directory: Path, description: str) -> None:
    if not entries:
        raise MienError(f"{directory}: found no {description}")
