"""Face verification scores of an identity model, on people that it was not trained on.

Images are degraded before detection, with OpenCV instead of the training code, so the scores
include landmark errors. Thresholds come from LFW's validation people.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from emotion_core.errors import MienError
from emotion_core.faces.detections import Detections, Floats
from emotion_core.faces.detector import FaceDetector
from emotion_core.faces.identity import extract_identity_crops
from emotion_core.faces.identity_config import CROP_SIZE
from emotion_core.media.frame import Frame, Pixels
from emotion_core.media.image import read_image
from emotion_core.training.datasets.face_sources import Recording
from emotion_core.training.datasets.lfw import LfwDataset
from emotion_core.training.recipes.identity.data import (
    EmbedFunction,
    detect_central_face,
    get_angles,
    split_pose_images,
)

CONDITIONS = ("clean", "small", "dark", "blurred", "compressed", "tinted")
_SMALL_FACE_HEIGHT, _COMPRESSED_FACE_HEIGHT = 16, 48  # pixels
_PROFILE_DEGREES, _FRONTAL_DEGREES = 60, 15


def degrade_image(
    bgr: Pixels, condition: str, face_height: float, rng: np.random.Generator
) -> tuple[Pixels, float]:
    """The image in one of CONDITIONS, and the scale at which it was resized."""
    heights = {"small": _SMALL_FACE_HEIGHT, "compressed": _COMPRESSED_FACE_HEIGHT}
    scale = min(1.0, heights.get(condition, face_height) / face_height)
    image: Any = cv2.resize(bgr, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    if condition == "dark":
        image = image * 0.08 + rng.normal(0, 3, image.shape)
    elif condition == "blurred":
        image = cv2.GaussianBlur(image, (0, 0), face_height / 30)
    elif condition == "compressed":
        jpeg = cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, 10])[1]
        image = cv2.imdecode(jpeg, cv2.IMREAD_COLOR)
    elif condition == "tinted":
        image = image * rng.permutation([1.5, 0.9, 0.45])
    return np.rint(image).clip(0, 255).astype(np.uint8), scale


def choose_threshold(similarities: Floats, is_same_person: NDArray[np.bool_]) -> float:
    """The threshold with the best balanced accuracy."""
    candidates = np.arange(-0.2, 1, 0.005)
    genuine, impostor = (
        np.sort(similarities[is_same_person]),
        np.sort(similarities[~is_same_person]),
    )
    if not len(genuine) or not len(impostor):
        raise MienError("LFW's validation split needs both matched and mismatched pairs")
    rejected = [np.searchsorted(s, candidates, "right") / len(s) for s in (genuine, impostor)]
    margins = rejected[1] - rejected[0]
    return float(np.median(candidates[margins == margins.max()]))


@dataclass
class IdentityEvaluator:
    """Scores several `models` on identical crops. Each result maps a model's name to its scores."""

    models: Mapping[str, EmbedFunction]
    detector: FaceDetector

    def evaluate_lfw(self, dataset: LfwDataset) -> dict[str, Any]:
        """Accuracy on the test pairs, with both images in the condition, and with one clean."""
        counts = dict(
            zip(*np.unique([i.person for i in dataset.validation], return_counts=True), strict=True)
        )
        validation = [image for image in dataset.validation if counts[image.person] > 1]
        pairs = dataset.test_pairs
        images = [*validation, *dict.fromkeys(i for p in pairs for i in (p.first, p.second))]
        index_of = {image: index for index, image in enumerate(images)}
        first, second = np.array([(index_of[p.first], index_of[p.second]) for p in pairs]).T
        is_same = np.array([pair.is_same_person for pair in pairs])
        people = np.array([image.person for image in validation])
        rows, columns = np.triu_indices(len(validation), 1)

        def score_pairs(a: Floats, b: Floats) -> dict[str, float]:
            similarities = (a[: len(people)] @ b[: len(people)].T)[rows, columns]
            threshold = choose_threshold(similarities, people[rows] == people[columns])
            is_match = (a[first] * b[second]).sum(1) > threshold
            return {
                "accuracy": _compute_mean(is_match == is_same),
                "threshold": round(threshold, 3),
            }

        return {
            name: {
                condition: score_pairs(degraded, degraded)
                | {
                    "accuracy_against_clean": score_pairs(degraded, by_condition["clean"])[
                        "accuracy"
                    ]
                }
                for condition, degraded in by_condition.items()
            }
            for name, by_condition in self._embed_images(
                [i.path for i in images], CONDITIONS
            ).items()
        }

    def evaluate_pose(
        self, images: Sequence[Recording], thresholds: Mapping[str, float]
    ) -> dict[str, Any]:
        """Profiles against frontal images of the test people, at each model's clean threshold."""
        images = split_pose_images(images)["test"]
        people = np.array([image.person for image in images])
        turns, pitches = np.abs([get_angles(image) for image in images]).T
        is_frontal = np.hypot(turns, pitches) <= _FRONTAL_DEGREES
        is_same, is_profile = people[:, None] == people, turns >= _PROFILE_DEGREES
        scores = {}
        for name, embeddings in self._embed_images([i.path for i in images], ["clean"]).items():
            similarities = embeddings["clean"] @ embeddings["clean"].T
            genuine = similarities[is_same & is_profile[:, None] & is_frontal]
            impostor = similarities[~is_same & is_profile[:, None] & (is_frontal | is_profile)]
            scores[name] = _summarise_matches(genuine, impostor, thresholds[name])
        return scores

    def evaluate_london(
        self, images: Sequence[Recording], thresholds: Mapping[str, Mapping[str, float]]
    ) -> dict[str, Any]:
        """Neutral against smiling portraits. A group's impostors are from the same group."""
        smiling = {image.person: image.path for image in images if image.label == "smiling"}
        neutral = [i for i in images if i.label == "neutral" and i.person in smiling]
        paths = [path for image in neutral for path in (image.path, smiling[image.person])]
        groups = {
            group: np.flatnonzero([group in image.groups.values() for image in neutral])
            for group in sorted({group for image in neutral for group in image.groups.values()})
        }
        scores: dict[str, Any] = {}
        for name, by_condition in self._embed_images(paths, ("clean", "small", "dark")).items():
            scores[name] = {condition: {} for condition in by_condition}
            for condition, embeddings in by_condition.items():
                for group, members in groups.items():
                    if len(members) > 1:
                        matrix = embeddings[2 * members] @ embeddings[2 * members + 1].T
                        impostor = matrix[~np.eye(len(members), dtype=bool)]
                        scores[name][condition][group] = {
                            "people": len(members)
                        } | _summarise_matches(
                            matrix.diagonal(), impostor, thresholds[name][condition]
                        )
        return scores

    def _embed_images(
        self, paths: Sequence[Path], conditions: Sequence[str]
    ) -> dict[str, dict[str, Floats]]:
        """Embeddings by model and condition. An image without a face gets zeros: a non-match."""
        rng = np.random.default_rng(0)
        parts: dict[str, dict[str, list[Floats]]] = {
            n: {c: [] for c in conditions} for n in self.models
        }
        for path in paths:
            frame = read_image(path)
            face = detect_central_face(frame, self.detector)
            crops = np.zeros((len(conditions), CROP_SIZE, CROP_SIZE, 3), np.uint8)
            if len(face):
                crops[:] = [self._extract_crop(frame, face, c, rng) for c in conditions]
            for name, embed in self.models.items():
                for condition, embedding in zip(conditions, embed(crops) * len(face), strict=True):
                    parts[name][condition].append(embedding)
        return {n: {c: np.array(rows) for c, rows in part.items()} for n, part in parts.items()}

    def _extract_crop(
        self, frame: Frame, face: Detections, condition: str, rng: np.random.Generator
    ) -> Pixels:
        if condition != "clean":
            image, scale = degrade_image(frame.bgr(), condition, float(face.xywh[0, 3]), rng)
            frame = Frame(image)
            # A missed detection is the detector's error, so the clean landmarks are used instead.
            face = detect_central_face(frame, self.detector) or face.rescale(
                scale, [(scale - 1) / 2] * 2
            )
        return extract_identity_crops(frame, face)[0]


def _summarise_matches(genuine: Floats, impostor: Floats, threshold: float) -> dict[str, float]:
    return {
        "true_match_rate": _compute_mean(genuine > threshold),
        "false_match_rate": _compute_mean(impostor > threshold),
        "genuine_cosine": _compute_mean(genuine),
        "impostor_cosine": _compute_mean(impostor),
    }


def _compute_mean(values: np.ndarray) -> float:
    return round(float(values.mean()), 4)
