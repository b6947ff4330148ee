"""Labelling images for the detector: the teacher's detections, verified on other views."""

from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray

from emotion_core.faces.detections import Detections, compute_iou
from emotion_core.training.datasets.flickr8k import read_split
from emotion_core.training.yunet import YuNet

DOG_WORDS = frozenset({"dog", "dogs", "puppy", "puppies"})
_ANIMAL_WORDS = DOG_WORDS | frozenset(
    """animal animals bear bird birds cat cats cow cows deer duck ducks elephant goat horse horses
    kitten monkey sheep squirrel tiger""".split()  # noqa: SIM905
)
_PERSON_WORDS = frozenset(
    """adult adults audience baby boy boys child children couple cowboy crowd family female girl
    girls guy guys handler hiker human jockey jockeys kid kids ladies lady male man men officer
    onlookers owner owners people person player rider riders somebody someone spectators teenager
    toddler trainer woman women""".split()  # noqa: SIM905
)
_VIEW_SIZE = 96
# Face height in pixels, rotation in degrees, and -1 for a mirror image.
_VIEWS = ((24, 0, 1), (32, 12, -1), (40, -12, 1), (48, 0, -1), (56, 12, 1), (56, -12, -1))


@dataclass(frozen=True)
class Scene:
    path: Path
    animal_words: frozenset[str]  # from the captions; empty if any caption mentions a person


def read_scenes(flickr8k: Path, split: str) -> list[Scene]:
    """The images of a Flickr8k split, marking those that show animals and no person."""
    scenes = []
    for item in read_split(flickr8k, split):
        words = {word for caption in item.captions for word in caption}
        animals = frozenset() if words & _PERSON_WORDS else _ANIMAL_WORDS & words
        scenes.append(Scene(item.image, animals))
    return scenes


def measure_consensus(
    teacher: YuNet, bgr: NDArray[np.uint8], faces: Detections
) -> NDArray[np.float32]:
    """The teacher's mean confidence in each detection over rescaled, rotated and mirrored views.

    A face is detected in every view. A hand or the back of a head is detected in only some.
    """
    confidence = np.zeros((len(faces), len(_VIEWS)), np.float32)
    centre = np.full(2, _VIEW_SIZE / 2)
    for row, (xywh, face_centre) in enumerate(zip(faces.xywh, faces.centres, strict=True)):
        for column, (height, angle, mirror) in enumerate(_VIEWS):
            scale = height / float(xywh[3])
            matrix = cv2.getRotationMatrix2D((0, 0), angle, scale) * (mirror, 1, 0)
            matrix[:, 2] = centre - matrix[:, :2] @ face_centre
            view = np.asarray(cv2.warpAffine(bgr, matrix, (_VIEW_SIZE, _VIEW_SIZE)), np.uint8)
            view_faces = teacher.detect_faces(view, 0.1)
            expected = np.concatenate([centre - xywh[2:] * scale / 2, xywh[2:] * scale])
            matches = compute_iou(expected[None].astype(np.float32), view_faces.xywh)[0] > 0.3
            confidence[row, column] = view_faces.confidence[matches].max(initial=0)
    return confidence.mean(1)
