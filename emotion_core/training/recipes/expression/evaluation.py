"""Evaluation of an expression model on a labelled split."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from emotion_core.errors import MienError
from emotion_core.expression import augmentation
from emotion_core.expression.classifier import ExpressionClassifier
from emotion_core.faces.detections import Floats
from emotion_core.training.datasets.face_set import FaceSet
from emotion_core.training.datasets.fer2013 import Dataset
from emotion_core.training.metrics import Confusion, compute_calibration_error
from emotion_core.training.report import write_report

OUTPUT_NAME = "evaluate-expression"
_DISTORTIONS = {  # by report key
    "accuracy_with_blur": augmentation.apply_blur,
    "accuracy_with_low_light": augmentation.apply_low_light,
    "accuracy_with_compress": augmentation.apply_compression,
    "accuracy_with_jitter": augmentation.apply_jitter,
}


@dataclass(frozen=True)
class Evaluation:
    scores: dict[str, Any]
    confusion: Confusion
    labels: tuple[str, ...]

    def write_files(self, directory: Path) -> None:
        write_report(directory, self.scores, self.confusion, self.labels)


def evaluate_expression(
    data: Dataset, split: str, classifier: ExpressionClassifier, distorted: bool = False
) -> Evaluation:
    faces, labels = data.get_split(split).filter_scorable(), classifier.labels
    if not len(faces):
        raise MienError(f"{data.name}: no image of this split has a majority label")
    if unknown := [label for label in faces.labels if label not in labels]:
        shared = ",".join(label for label in faces.labels if label in labels)
        raise MienError(
            f"{classifier.source.name}: has no class '{unknown[0]}', unlike {data.name} with "
            f"{data.labelled_by}" + (f"; add --classes {shared}" if "," in shared else "")
        )
    # Restrict the prediction to the data set's classes, such as FER2013's seven.
    columns = [labels.index(label) for label in faces.labels]

    def predict_scores(crops: np.ndarray) -> Floats:
        scores = classifier.predict_scores(crops)[:, columns]
        return scores / scores.sum(1, keepdims=True)

    scores = predict_scores(faces.crops)
    metrics, confusion = compute_metrics(faces, scores)
    report: dict[str, Any] = {"data": data.name, "labels": data.labelled_by, "split": split}
    report |= {"model": classifier.digest, **metrics}
    if (
        data.has_split("train")
        and (is_unseen := ~np.isin(faces.hashes, data.get_split("train").hashes)).any()
    ):
        report["without_copies_of_training_images"] = compute_metrics(
            faces.select_rows(is_unseen), scores[is_unseen]
        )[0]
    if distorted:
        for key, distort in _DISTORTIONS.items():
            rng = np.random.default_rng(0)
            crops = np.stack([distort(crop, rng) for crop in faces.crops])
            report[key] = compute_metrics(faces, predict_scores(crops))[0]["accuracy"]
    return Evaluation(report, confusion, faces.labels)


def compute_metrics(faces: FaceSet, scores: Floats) -> tuple[dict[str, Any], Confusion]:
    confusion = Confusion.from_predictions(faces.truth, scores.argmax(1), len(faces.labels))
    classes = zip(faces.labels, confusion.support.tolist(), confusion.recalls.tolist(), strict=True)
    metrics = {
        "images": len(faces),
        "accuracy": round(confusion.accuracy, 4),
        "mean_recall": round(confusion.mean_recall, 4),
        "calibration_error": round(compute_calibration_error(scores, faces.truth), 4),
        "classes": {name: {"images": n, "recall": round(r, 4)} for name, n, r in classes if n},
    }
    return metrics, confusion
