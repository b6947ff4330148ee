"""Labelled images for training and testing, from a workspace or from an export."""

import hashlib
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from annotate.bundle import open_bundle
from annotate.images import generate_missing_images
from annotate.models import KIND_BY_TASK, Kind
from annotate.png import decode_png
from annotate.splits import SplitScheme, split_labels
from annotate.store import open_label_store
from annotate.stratification import TEST, TRAIN
from emotion_core.errors import MienError
from emotion_core.media.frame import Pixels
from emotion_core.results.labels import NO_CLASS, Label, Task
from emotion_core.storage.workspace import Workspace


class Example(NamedTuple):
    image: Pixels  # a face crop or a flow map
    label: str
    is_random: bool = False  # from the blind random sample

    @property
    def digest(self) -> str:
        return hashlib.sha256(self.image.tobytes()).hexdigest()[:16]


@dataclass
class ExampleSet:
    train: list[Example] = field(default_factory=list)
    test: list[Example] = field(default_factory=list)
    missing_image_count: int = 0

    def add_label(self, label: Label, split: str, image: Pixels | None) -> None:
        if image is None:
            self.missing_image_count += 1
        else:
            examples = self.train if split == TRAIN else self.test
            examples.append(Example(image, label.answer.label, label.answer.how == "sample"))


def load_workspace_examples(workspace: Workspace, task: Task, scheme: SplitScheme) -> ExampleSet:
    """The same split as in an export with this `scheme`."""
    result, examples = split_labels(workspace, scheme), ExampleSet()
    selected = [
        (label, split)
        for label, split in zip(result.labels, result.splits, strict=True)
        if label.item.task == task and split in (TRAIN, TEST)
    ]
    generate_missing_images(workspace, [label for label, _ in selected])
    with open_label_store(workspace) as store:
        for label, split in selected:
            png = store.get_image(label.image_name)
            examples.add_label(label, split, decode_png(png, label.image_name) if png else None)
    return examples


def load_exported_examples(path: Path, kind: Kind) -> ExampleSet:
    """The rows of train.csv and test.csv with their images. validation.csv is not used."""
    examples = ExampleSet()
    with open_bundle(path) as bundle:
        bundle.read_manifest()  # rejects a newer format
        for split in (TRAIN, TEST):
            if not (table := bundle.directory / f"{split}.csv").exists():
                raise MienError(f"{path.name}: there is no {split}.csv in this export")
            for row in bundle.read_rows(table):
                item, answer = row.label
                if KIND_BY_TASK[item.task] == kind and answer.label not in NO_CLASS:
                    image = bundle.read_image(row)
                    examples.add_label(row.label, split, image[1] if image else None)
    return examples
