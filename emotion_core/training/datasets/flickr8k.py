"""Reader for the common Flickr8k layouts."""

import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from emotion_core.errors import MienError
from emotion_core.media.image import find_images
from emotion_core.storage.sheets import read_lines, read_table

_CAPTION_FILES = ("captions.txt", "flickr8k.token.txt")
_TOKEN_LINE = re.compile(r'"?(.+?)#\d+"?(?:\s+|$)(.*)')
_COLUMNS = {"image": ("image_name", "filename", "file"), "caption": ("caption_text", "comment")}
_SPLITS = ("train", "dev", "test")
_WORD = re.compile(r"'s\b|\w+(?:-\w+)*")


@dataclass(frozen=True)
class CaptionedImage:
    image: Path
    captions: list[list[str]]  # tokenised


def split_words(caption: str) -> list[str]:
    """Tokenise to lower-case words without punctuation, as the caption metrics expect."""
    return _WORD.findall(unicodedata.normalize("NFC", caption).lower().replace("\u2019", "'"))


def read_split(data: Path, split: str) -> list[CaptionedImage]:
    """Read the train, dev or test images under a directory or beside a captions file.

    Images are sorted by name. Without the official lists, dev and test are a seeded eighth each.
    """
    if not data.exists():
        raise MienError(f"{data}: no such file or directory")
    directory = data if data.is_dir() else data.parent
    text_files = {path.name.lower(): path for path in sorted(directory.rglob("*.[tT][xX][tT]"))}
    captions_path = (
        data if data.is_file() else next(filter(None, map(text_files.get, _CAPTION_FILES)), None)
    )
    if captions_path is None:
        raise MienError(f"{data}: found neither captions.txt nor Flickr8k.token.txt")
    captions = _read_captions(captions_path)
    images = {path.name: path for path in find_images(directory) if path.name in captions}
    if not images:
        raise MienError(f"{directory}: holds none of the images that {captions_path.name} names")

    list_paths = {name: text_files.get(f"flickr_8k.{name}images.txt") for name in _SPLITS}
    if list_path := list_paths[split]:
        names = {line.strip('"') for line in read_lines(list_path)} - {""}
        if missing := sorted(names - images.keys()):
            raise MienError(
                f"{list_path.name}: {len(missing)} of its images have no file or no caption,"
                f" such as {missing[0]}"
            )
    elif any(list_paths.values()):
        raise MienError(f"{directory}: has split lists, but not Flickr_8k.{split}Images.txt")
    else:
        shuffled = np.random.default_rng(0).permutation(sorted(images)).tolist()
        split_size = len(shuffled) // 8
        partitions = (
            shuffled[2 * split_size :],
            shuffled[:split_size],
            shuffled[split_size : 2 * split_size],
        )
        names = set(partitions[_SPLITS.index(split)])
    if not names:
        raise MienError(f"{directory}: there are no images in the {split} split")
    return [CaptionedImage(images[name], captions[name]) for name in sorted(names)]


def _read_captions(path: Path) -> dict[str, list[list[str]]]:
    captions: dict[str, list[list[str]]] = {}
    for name, text in _iter_caption_pairs(path):
        if words := split_words(text):
            captions.setdefault(name, []).append(words)
    if not captions:
        raise MienError(f"{path.name}: holds no captions")
    return captions


def _iter_caption_pairs(path: Path) -> Iterator[tuple[str, str]]:
    """Yield image names and captions, from `name#0 caption` lines or from a table."""
    lines = [(n, line) for n, line in enumerate(read_lines(path), start=1) if line]
    if not (lines and _TOKEN_LINE.fullmatch(lines[0][1])):
        yield from ((row["image"], row["caption"]) for row in read_table(path, _COLUMNS))
        return
    for number, line in lines:
        if not (match := _TOKEN_LINE.fullmatch(line)):
            raise MienError(f"{path.name}, line {number}: expected image#number and a caption")
        yield match[1], match[2]
