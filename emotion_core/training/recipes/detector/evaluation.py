"""Scoring a face detector against its teacher, and on dogs, low light and face-filling crops."""

import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from emotion_core.faces.detections import Detections, Floats, compute_iou, match_detections
from emotion_core.faces.detector import FaceDetector
from emotion_core.media.frame import Pixels, warp_patch
from emotion_core.training.datasets.detector_mining import DOG_WORDS, measure_consensus, read_scenes
from emotion_core.training.datasets.detector_preparation import is_video, list_media, read_frames
from emotion_core.training.datasets.detector_tiles import FACE_CONSENSUS
from emotion_core.training.yunet import YuNet

Scores = dict[str, Any]

_MATCH_IOU = 0.3
_MIN_SIDE, _MAX_SIDE = 320, 960  # of an image's longer side, as photos and 1080p are searched
_FRAME_COUNT, _FRAME_STEP, _JITTER_FRAME_COUNT = 30, 15, 30
_LOW_LIGHT_GAIN, _LOW_LIGHT_NOISE = 0.08, 3
_TILT_DEGREES = 45
_THUMBNAIL_SIZE, _SHEET_COLUMNS, _MAX_THUMBNAILS = 96, 14, 280


class DetectorEvaluation:
    """Every score is given for both "model" and "teacher", or relative to the teacher."""

    def __init__(self, model: FaceDetector, teacher: YuNet, sheet_directory: Path | None) -> None:
        self._model, self._teacher, self._sheet_directory = model, teacher, sheet_directory
        self._cpu_seconds: dict[str, float] = defaultdict(float)
        self._order = ["model", "teacher"]

    def score_media(self, directories: Sequence[Path]) -> Scores:
        paths = [path for directory in directories for path in list_media(directory)]
        images = (bgr for path in paths for bgr in read_frames(path, _FRAME_COUNT, _FRAME_STEP))
        scores = self._score_agreement("media", images)
        return scores | {"landmark_jitter": self._measure_jitter(filter(is_video, paths))}

    def score_flickr8k(self, directory: Path) -> Scores:
        """Agreement on the dev split, and the share of its dog photos with a detection."""
        scenes = read_scenes(directory, "dev")
        people = (_read_first_frame(scene.path) for scene in scenes if not scene.animal_words)
        dogs = [scene.path for scene in scenes if scene.animal_words & DOG_WORDS]
        detections = [
            self._run_detectors(_resize_for_search(_read_first_frame(path))) for path in dogs
        ]
        with_face = _average_rows(
            {k: len(v) > 0 for k, v in detected.items()} for detected in detections
        )
        scores = self._score_agreement("flickr8k", people)
        return scores | {"dog_photos": len(dogs), "dog_photos_with_face": with_face}

    def score_portraits(self, groups: Mapping[Path, Sequence[str]]) -> Scores:
        """`groups` maps each image of one face to the names of its demographic groups."""
        rng = np.random.default_rng(0)
        low_light, filling, tilted = defaultdict(list), [], []
        for path, names in groups.items():
            bgr = _read_first_frame(path)
            if not (face := self._teacher.detect_faces(bgr)[:1]):
                continue
            noisy = bgr * _LOW_LIGHT_GAIN + rng.normal(0, _LOW_LIGHT_NOISE, bgr.shape)
            detections = self._run_detectors(noisy.round().clip(0, 255).astype(np.uint8))
            is_found = {k: len(_match_faces(face, v)[0]) > 0 for k, v in detections.items()}
            for name in ("all", *names):
                low_light[name].append(is_found)
            crop = _crop_face(bgr, face.xywh[0], 1024, margin=rng.uniform(0.8, 1.2))
            filling.append({k: len(v) == 1 for k, v in self._run_detectors(crop).items()})
            tilted.append(self._score_tilt(bgr, face, rng.choice([-1, 1]) * _TILT_DEGREES))
        return {
            "found_in_low_light": {
                name: {"images": len(rows), **_average_rows(rows)}
                for name, rows in low_light.items()
            },
            "one_face_in_filling_crop": _average_rows(filling),
            "roll_within_10_degrees_at_45": _average_rows(tilted),
        }

    def _run_detectors(self, bgr: Pixels) -> dict[str, Detections]:
        detected = {}
        self._order.reverse()  # the first call pays for loading the image into the CPU's cache
        for name in self._order:
            start = time.process_time()
            is_model = name == "model"
            detected[name] = (
                self._model.detect_faces([bgr])[0] if is_model else self._teacher.detect_faces(bgr)
            )
            self._cpu_seconds[name] += time.process_time() - start
        return dict(sorted(detected.items()))

    def _score_agreement(self, name: str, images: Iterable[Pixels]) -> Scores:
        """Recall of the teacher's detections: of all, and of those that other views verify."""
        self._cpu_seconds.clear()
        counts: Counter[str] = Counter()
        distances: list[float] = []
        thumbnails: dict[str, list[Pixels]] = {"missed": [], "extra": []}
        for bgr in map(_resize_for_search, images):
            model, teacher = self._run_detectors(bgr).values()
            rows, columns = _match_faces(teacher, model)
            is_verified = measure_consensus(self._teacher, bgr, teacher) >= FACE_CONSENSUS
            counts.update(
                images=1,
                teacher_detections=len(teacher),
                teacher_detections_kept=len(rows),
                verified_faces=int(is_verified.sum()),
                verified_faces_kept=int(is_verified[rows].sum()),
                extra_detections=len(model) - len(columns),
            )
            offsets = np.linalg.norm(teacher.landmarks[rows] - model.landmarks[columns], axis=2)
            distances += (offsets.mean(1) / teacher.xywh[rows, 3]).tolist()
            for kind, faces, matched in (("missed", teacher, rows), ("extra", model, columns)):
                unmatched = np.delete(faces.xywh, matched, 0)
                thumbnails[kind] += [_crop_face(bgr, b, _THUMBNAIL_SIZE, 2) for b in unmatched]
        for kind, crops in thumbnails.items():
            if self._sheet_directory and crops:
                _write_contact_sheet(self._sheet_directory / f"{name}_{kind}.png", crops)
        seconds = self._cpu_seconds
        return {
            **counts,
            "median_landmark_distance": round(np.median(distances), 4) if distances else None,
            "relative_cpu_time": round(seconds["model"] / seconds["teacher"], 3)
            if counts
            else None,
        }

    def _measure_jitter(self, videos: Iterable[Path]) -> dict[str, float]:
        """The mean second difference of the landmarks over time, in face heights."""
        rows = []
        for path in videos:
            frames = list(read_frames(path, _JITTER_FRAME_COUNT, 1))
            if len(frames) < 3 or not (faces := self._teacher.detect_faces(frames[0])):
                continue
            detections = [
                self._run_detectors(_crop_face(bgr, faces.xywh[0], 128, 2)) for bgr in frames
            ]
            if all(faces for detected in detections for faces in detected.values()):
                tracks = {
                    k: [detected[k].landmarks[0] for detected in detections] for k in detections[0]
                }
                steps = {k: np.diff(track, 2, axis=0) / 64 for k, track in tracks.items()}
                rows.append({k: np.linalg.norm(v, axis=2).mean() for k, v in steps.items()})
        return _average_rows(rows)

    def _score_tilt(self, bgr: Pixels, face: Detections, degrees: float) -> dict[str, bool]:
        crop = _crop_face(bgr, face.xywh[0], 192, 2.4)
        matrix = cv2.getRotationMatrix2D((96, 96), -float(degrees), 1)
        detections = self._run_detectors(np.asarray(cv2.warpAffine(crop, matrix, (192, 192))))
        expected = _compute_roll(face) + degrees
        return {k: bool(v) and abs(_compute_roll(v) - expected) < 10 for k, v in detections.items()}


def _read_first_frame(path: Path) -> Pixels:
    return next(read_frames(path, 1, 1))


def _resize_for_search(bgr: Pixels) -> Pixels:
    side = max(bgr.shape[:2])
    scale = min(max(side, _MIN_SIDE), _MAX_SIDE) / side
    method = cv2.INTER_AREA if scale < 1 else cv2.INTER_LINEAR
    return np.asarray(cv2.resize(bgr, None, fx=scale, fy=scale, interpolation=method))


def _match_faces(expected: Detections, detected: Detections) -> tuple[list[int], list[int]]:
    return match_detections(compute_iou(expected.xywh, detected.xywh), _MATCH_IOU)


def _compute_roll(faces: Detections) -> float:
    """The first face's eye line in degrees, clockwise."""
    x, y = faces.landmarks[0, 1] - faces.landmarks[0, 0]
    return float(np.degrees(np.arctan2(y, x)))


def _crop_face(bgr: Pixels, xywh: Floats, size: int, margin: float) -> Pixels:
    """A square of `margin` times the box's height around its centre, at `size` pixels."""
    side = float(xywh[3]) * margin
    left, top = xywh[:2] + xywh[2:] / 2 - side / 2
    return warp_patch(bgr, np.array([[side / size, 0, left], [0, side / size, top]]), (size, size))


def _average_rows(rows: Iterable[Mapping[str, Any]]) -> dict[str, float]:
    columns = defaultdict(list)
    for row in rows:
        for name, value in row.items():
            columns[name].append(value)
    return {name: round(float(np.mean(values)), 4) for name, values in columns.items()}


def _write_contact_sheet(path: Path, thumbnails: list[Pixels]) -> None:
    shown = thumbnails[:: -(-len(thumbnails) // _MAX_THUMBNAILS)]
    shown += [np.zeros_like(shown[0])] * (-len(shown) % _SHEET_COLUMNS)
    rows = [np.hstack(shown[i : i + _SHEET_COLUMNS]) for i in range(0, len(shown), _SHEET_COLUMNS)]
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(cv2.imencode(".png", np.vstack(rows))[1].tobytes())
