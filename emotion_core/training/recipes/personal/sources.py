"""Reading captures from files: one clip, or one directory of photos, per expression."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np

from emotion_core.engine import Engine
from emotion_core.errors import MienError
from emotion_core.faces.alignment import resize_to_crop
from emotion_core.faces.finder import FaceFinder
from emotion_core.media.frame import Frame, Pixels
from emotion_core.media.image import find_images, read_image
from emotion_core.media.shots import mark_cuts
from emotion_core.media.video import Video
from emotion_core.pipeline.batch import Observation
from emotion_core.pipeline.capture import ADVICE, MIN_CROP_COUNT, select_usable_crop
from emotion_core.pipeline.decode_pass import observe_frames
from emotion_core.pipeline.photo import observe_faces
from emotion_core.training.datasets.fer2013 import CANONICAL_LABELS

CLIP_SECONDS = 30
_MAX_CROP_COUNT = 100


def match_sources(arguments: Sequence[str], labels: Sequence[str]) -> dict[str, Path]:
    """Each argument is `expression=path`, a path named after a label, or a directory of those."""
    sources: dict[str, Path] = {}
    for argument in arguments:
        for label, path in _match_argument(argument, labels):
            if label in sources:
                raise MienError(f"{sources[label]} and {path} are both for {label}; give one")
            sources[label] = path
    return sources


def read_capture(path: Path, engine: Engine, cropped: bool = False) -> tuple[Pixels, str]:
    """Return the crops in time or file-name order, and a note on any rejected images."""
    if not path.is_dir():
        frames = mark_cuts(Video(path).frames(end=CLIP_SECONDS))
        batches = observe_frames(engine, frames)
        results = [select_usable_crop(observation) for batch in batches for observation in batch]
    else:
        photos = sorted(find_images(path), key=_get_natural_sort_key)
        images = (read_image(photos[row]) for row in _sample_indices(len(photos)))
        results = [
            resize_to_crop(image.grey)
            if cropped
            else select_usable_crop(_observe_photo(image, engine))
            for image in images
        ]
    crops = [result for result in results if not isinstance(result, str)]
    rejections = Counter(result for result in results if isinstance(result, str)).most_common(1)
    note = f"{len(crops)} of {len(results)} images are usable. " + "".join(
        ADVICE[reason] for reason, _ in rejections
    )
    if len(crops) < MIN_CROP_COUNT:
        raise MienError(f"{path}: {MIN_CROP_COUNT} images are needed, and {note.strip()}")
    return np.stack(crops)[_sample_indices(len(crops))], note if rejections else ""


def _observe_photo(photo: Frame, engine: Engine) -> Observation:
    faces = FaceFinder(engine.detector).search_frame(photo).filter_confident()
    return observe_faces(engine, photo, faces)


def _sample_indices(count: int) -> list[int]:
    return np.linspace(0, count - 1, min(count, _MAX_CROP_COUNT)).round().astype(int).tolist()


def _get_natural_sort_key(path: Path) -> str:
    return re.sub(r"\d+", lambda number: number[0].zfill(20), str(path))


def _match_argument(argument: str, labels: Sequence[str]) -> Iterator[tuple[str, Path]]:
    path = Path(argument).expanduser()
    name, equals, rest = argument.partition("=")
    if equals and not path.exists():
        label, path = _find_label(name, labels), Path(rest).expanduser()
        if label is None:
            raise MienError(f"{name}: the model's expressions are {', '.join(labels)}")
    else:
        label = _find_label(path.absolute().name, labels)
    if not path.exists():
        raise MienError(f"{path}: no such file or directory")
    if label:
        yield label, path
        return
    children: Iterable[Path] = sorted(path.iterdir()) if path.is_dir() else ()
    labelled_children = [
        (_find_label(child.name, labels), child)
        for child in children
        if not child.name.startswith(".")
    ]
    if not any(label for label, _ in labelled_children):
        raise MienError(f"{path}: name it after one of {', '.join(labels)}, or write happy=PATH")
    yield from ((label, child) for label, child in labelled_children if label)


def _find_label(name: str, labels: Sequence[str]) -> str | None:
    """The label that occurs in `name` as whole words, if exactly one does."""

    def normalize_words(text: str) -> str:
        matching_labels = re.findall(r"[^\W\d_]+|\d+", text.casefold())
        return f" {' '.join(CANONICAL_LABELS.get(word, word) for word in matching_labels)} "

    exact = [label for label in labels if normalize_words(label) == normalize_words(name)]
    matching_labels = exact or [
        label for label in labels if normalize_words(label) in normalize_words(name)
    ]
    return matching_labels[0] if len(matching_labels) == 1 else None
