"""Regenerates the class-average faces from a directory with FER2013's CSV and the FER+ votes.

python -m emotion_core.training.recipes.personal.anchors DATA
"""

import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from safetensors.numpy import save_file

from emotion_core.expression.anchors import ANCHORS_PATH
from emotion_core.expression.config import CROP_SIZE
from emotion_core.media.frame import Pixels
from emotion_core.training.datasets.fer2013 import read_face_dataset

_ANCHORS_PER_CLASS, _IMAGES_PER_ANCHOR = 48, 10
_MAX_CORRELATION = 0.85  # above this, two images may be one photo, which a mean would reveal


def _generate_averages(crops: Pixels, rng: np.random.Generator) -> Iterator[Pixels]:
    """Average nearest neighbours, so that the means stay sharp and diverse."""
    vectors = crops.reshape(len(crops), -1).astype(np.float32)
    vectors = (vectors - vectors.mean(1, keepdims=True)) / (vectors.std(1, keepdims=True) + 1e-3)
    is_unused = np.ones(len(vectors), bool)
    for seed_row in rng.permutation(len(vectors))[:_ANCHORS_PER_CLASS]:
        group: list[int] = []
        for row in np.argsort(-(vectors @ vectors[seed_row])):
            products = vectors[group] @ vectors[row]
            if is_unused[row] and (products < _MAX_CORRELATION * CROP_SIZE**2).all():
                group.append(int(row))
            if len(group) == _IMAGES_PER_ANCHOR:
                is_unused[group] = False
                mean = vectors[group].mean(0).reshape(CROP_SIZE, CROP_SIZE)
                yield (128 + 55 * mean).clip(0, 255).astype(np.uint8)
                break


if __name__ == "__main__":
    faces, rng = read_face_dataset(Path(sys.argv[1])).get_split("train"), np.random.default_rng(0)
    anchors = {
        label: np.stack(list(_generate_averages(faces.crops[faces.truth == index], rng)))
        for index, label in enumerate(faces.labels)
    }
    save_file(anchors, ANCHORS_PATH)
