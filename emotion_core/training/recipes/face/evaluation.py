"""`mien evaluate face`: scores on the people who were set aside."""

from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from emotion_core.expression.classifier import ExpressionClassifier
from emotion_core.expression.config import CROP_SIZE as EXPRESSION_CROP_SIZE
from emotion_core.faces.attribute_output import FaceAttributes
from emotion_core.faces.attribute_quality import get_unmeasurable_reasons, is_face
from emotion_core.faces.attributes import FaceAttributeEstimator, FaceCrops
from emotion_core.faces.detections import MIN_CONFIDENCE
from emotion_core.storage.sheets import read_table
from emotion_core.training.datasets import face_targets
from emotion_core.training.datasets.face_patches import (
    PATCH_SIZE,
    PATCH_SPAN,
    PatchTable,
    get_center_crops,
    read_patches,
    select_rows,
)
from emotion_core.training.datasets.face_sources import read_london
from emotion_core.training.recipes.face.metrics import (
    correlate_action_units,
    correlate_columns,
    measure_pose_error,
)

SOURCES = ("acted_speech", "grid", "london", "pose", "lfw", "rotated", "flickr8k", "openface")
Scores = dict[str, Any]


class FaceEvaluation:
    def __init__(
        self, estimator: FaceAttributeEstimator, data: Path, work_directory: Path, split: str
    ) -> None:
        self.estimator, self.data = estimator, data
        self.tables = {
            name: read_patches(work_directory / f"{name}-{split}.npz") for name in SOURCES
        }

    def compute_scores(self) -> Scores:
        """A section is left out if its source has nobody in this split."""
        sections: dict[str, tuple[str, Callable[[PatchTable], Scores]]] = {
            "r_with_teacher_acted_speech": ("acted_speech", self._score_action_units),
            "r_with_teacher_grid": ("grid", self._score_action_units),
            "r_with_teacher_lfw": ("lfw", self._score_action_units),
            "r_with_openface": ("openface", self._compare_with_openface),
            "london": ("london", self._score_london),
            "pose": ("pose", self._score_pose),
            "reasons_lfw": ("lfw", self._count_reasons),
            "reasons_acted_speech": ("acted_speech", self._count_reasons),
            "rotated": ("rotated", self._score_rotated),
            "flickr8k": ("flickr8k", self._score_flickr8k),
            "by_turn": ("pose", self._sweep_turn),
            "by_size_and_light": ("acted_speech", self._sweep_size_and_light),
        }
        return {
            name: score(self.tables[source])
            for name, (source, score) in sections.items()
            if len(self.tables[source]["image"])
        }

    def _estimate_attributes(self, table: PatchTable) -> FaceAttributes:
        crops = get_center_crops(table["image"])
        return self.estimator.estimate_attributes(
            FaceCrops(crops, table["crop_roll"], table["face_height"])
        )

    def _score_action_units(self, table: PatchTable) -> Scores:
        attributes = self._estimate_attributes(table)
        gaze = correlate_columns(attributes.gaze, face_targets.compute_gaze(table))
        scores = correlate_action_units(attributes, table)
        return {"frames": len(attributes), **scores, "gaze_x": gaze[0], "gaze_y": gaze[1]}

    def _compare_with_openface(self, table: PatchTable) -> Scores:
        """For each signal that OpenFace has too: this network's r with it, and the teacher's."""
        attributes = self._estimate_attributes(table)
        names = attributes.action_unit_names
        teacher = face_targets.compute_action_units(table, names)
        optional = dict.fromkeys((f"{name}_r" for name in names), ())
        required = dict.fromkeys(
            ("timestamp", "gaze_angle_x", "gaze_angle_y", "pose_Rx", "pose_Ry"), ()
        )
        rows = []
        for name in dict.fromkeys(table["name"]):
            stored = read_table(
                (self.data / "openface" / name).with_suffix(".csv"), required, optional
            )
            times = np.array([float(row["timestamp"]) for row in stored])
            rows += [
                stored[np.abs(times - t).argmin()] for t in table["time"][table["name"] == name]
            ]
        values = {
            key: np.array([float(row[key]) for row in rows])
            for key in rows[0].cells
            if rows[0][key]
        }
        signals = {
            name: (attributes.action_units[:, index], teacher[:, index], values[f"{name}_r"])
            for index, name in enumerate(names)
            if np.ptp(values.get(f"{name}_r", 0))  # a constant has no correlation
        }
        # OpenFace's gaze is in the camera's frame with y down, and its yaw is positive to the left.
        in_head = (
            values["gaze_angle_x"] + values["pose_Ry"],
            values["pose_Rx"] - values["gaze_angle_y"],
        )
        for axis, name in enumerate(("gaze_x", "gaze_y")):
            signals[name] = (
                attributes.gaze[:, axis],
                face_targets.compute_gaze(table)[:, axis],
                in_head[axis],
            )
        return {
            name: dict(
                zip(
                    ("network", "teacher"),
                    correlate_columns(np.c_[predicted, from_teacher], np.c_[other, other]),
                    strict=True,
                )
            )
            for name, (predicted, from_teacher, other) in signals.items()
        }

    def _score_london(self, table: PatchTable) -> Scores:
        recordings = {
            recording.path.name: recording for recording in read_london(self.data / "london")
        }
        attributes = self._estimate_attributes(table)
        smile, is_measured = (
            attributes.get_action_unit("AU12"),
            get_unmeasurable_reasons(attributes) == "",
        )
        expected = face_targets.compute_action_units(table, attributes.action_unit_names)
        errors = np.abs(attributes.action_units - expected).mean(1)
        rows = {(recordings[n].person, recordings[n].label): i for i, n in enumerate(table["name"])}
        groups = defaultdict(list)
        for (person, label), row in rows.items():
            if label == "smiling" and (person, "neutral") in rows:
                for group in ("all", *recordings[table["name"][row]].groups.values()):
                    groups[group].append((row, rows[person, "neutral"]))
        return {
            group: {
                "people": len(pairs),
                "AU12_higher_in_smile": float(np.mean([smile[a] > smile[b] for a, b in pairs])),
                "error_from_teacher": float(np.nanmean(errors[np.array(pairs)])),
                "measured": float(is_measured[np.array(pairs)].mean()),
            }
            for group, pairs in groups.items()
        }

    def _score_pose(self, table: PatchTable) -> Scores:
        return measure_pose_error(self._estimate_attributes(table), table)

    def _count_reasons(self, table: PatchTable) -> Scores:
        attributes = self._estimate_attributes(table)
        reasons = np.where(is_face(attributes), get_unmeasurable_reasons(attributes), "not a face")
        names, counts = np.unique(reasons, return_counts=True)
        return {
            str(name) or "measured": int(count) for name, count in zip(names, counts, strict=True)
        }

    def _score_rotated(self, table: PatchTable) -> Scores:
        table = select_rows(table, table["confidence"] >= MIN_CONFIDENCE)
        is_correct = self._estimate_attributes(table).quarter_turns * 90 == table["picture_roll"]
        return {**self._count_reasons(table), "quarter_turns_correct": float(is_correct.mean())}

    def _score_flickr8k(self, table: PatchTable) -> Scores:
        """Photos of animals that keep a face, and the faces that are kept in photos of people."""
        is_kept = is_face(self._estimate_attributes(table))
        is_animal = (table["is_face"] == 0) & (table["confidence"] >= MIN_CONFIDENCE)
        return {
            "animal_photos_with_detection": len(set(table["name"][is_animal])),
            "animal_photos_with_face": len(set(table["name"][is_animal & is_kept])),
            "faces_kept": float(is_kept[face_targets.compute_is_face(table) == 1].mean()),
        }

    def _sweep_turn(self, table: PatchTable) -> Scores:
        """Everyone in Pointing'04 looks neutral, so any other top expression is an error."""
        table = select_rows(table, np.abs(table["turn_pitch"][:, 1]) <= 30)
        attributes, turn = self._estimate_attributes(table), table["turn_pitch"][:, 0]
        is_neutral = _classify_expressions(table["image"]) == "neutral"
        is_measured = get_unmeasurable_reasons(attributes) == ""
        errors = np.abs(attributes.head_pose[:, 0] - turn)
        expected = face_targets.compute_action_units(table, attributes.action_unit_names)
        columns = {
            "turn_error": errors,
            "teacher_found": np.isfinite(expected[:, 0]),
            "error_from_teacher": np.abs(attributes.action_units - expected).mean(1),
            "expression_neutral": is_neutral,
            "measured": is_measured,
        }
        return {
            f"{angle:.0f}": {
                name: float(np.nanmean(v[np.abs(turn) == angle])) for name, v in columns.items()
            }
            for angle in np.unique(np.abs(turn))
        }

    def _sweep_size_and_light(self, table: PatchTable) -> Scores:
        table = select_rows(table, np.arange(0, len(table["image"]), 3))
        expected, rng = _classify_expressions(table["image"]), np.random.default_rng(0)

        def score_images(images: NDArray[np.uint8]) -> Scores:
            attributes = self._estimate_attributes(table | {"image": images})
            return {
                "contrast": float(np.median(attributes.contrast)),
                "mean_r": correlate_action_units(attributes, table)["mean"],
                "same_expression": float((_classify_expressions(images) == expected).mean()),
            }

        scores = {}
        for height in (48, 32, 24, 20, 16):
            side = round(height * PATCH_SPAN / 1.08)  # a face is 1.08 FER2013 crops high
            small = _resize_all(table["image"], side, cv2.INTER_AREA)
            scores[f"{height} px"] = score_images(_resize_all(small, PATCH_SIZE, cv2.INTER_LINEAR))
        for gain in (0.3, 0.15, 0.08, 0.04):
            noisy = table["image"] * gain + rng.normal(0, 2, table["image"].shape)
            scores[f"{gain:.0%} light"] = score_images(noisy.round().clip(0, 255).astype(np.uint8))
        return scores


def _classify_expressions(patches: NDArray[np.uint8]) -> NDArray[np.str_]:
    margin = round(PATCH_SIZE * (1 - 1 / PATCH_SPAN) / 2)
    crops = _resize_all(
        patches[:, margin:-margin, margin:-margin], EXPRESSION_CROP_SIZE, cv2.INTER_LINEAR
    )
    classifier = ExpressionClassifier("shipped")
    return np.array(classifier.labels)[classifier.predict_scores(crops).argmax(1)]


def _resize_all(images: NDArray[np.uint8], side: int, interpolation: int) -> NDArray[np.uint8]:
    return np.array(
        [cv2.resize(i, (side, side), interpolation=interpolation) for i in images], np.uint8
    )
