"""Preparing the face network's data: decode, detect, label with the teacher, and cache patches."""

import math
import re
import zlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

import cv2
import numpy as np

from emotion_core.errors import MienError
from emotion_core.faces.alignment import compute_face_matrices
from emotion_core.faces.detections import Detections, compute_iou
from emotion_core.faces.detector import FaceDetector
from emotion_core.media.frame import Frame, Matrix
from emotion_core.media.image import read_image
from emotion_core.media.video import Video
from emotion_core.training.datasets import face_sources
from emotion_core.training.datasets.face_patches import (
    LANDMARKS,
    PATCH_SIZE,
    PATCH_SPAN,
    PatchRecord,
    write_patches,
)
from emotion_core.training.datasets.face_sources import Recording
from emotion_core.training.datasets.face_teacher import IMAGE_SIZE, Teacher, open_teacher
from emotion_core.training.datasets.fer2013 import read_face_dataset
from emotion_core.training.datasets.flickr8k import read_split
from emotion_core.training.datasets.lfw import read_lfw

_DATA_SETS = ("acted_speech", "fer2013", "flickr8k", "grid", "lfw", "london", "pose")
_TEACHER_SPAN = 2.0  # in FER2013 crops
_FRAME_STRIDE = 3
_MAX_FER2013_FACES = 12_000  # the teacher takes 15 ms a face
_MAX_GRID_CLIPS = 30  # per speaker
_PERSON_WORDS = re.compile(
    r"\b(m[ae]n|wom[ae]n|boys?|girls?|child\w*|kids?|people|persons?|guys?|lad(y|ies)|bab(y|ies)"
    r"|toddlers?|someone|owners?|trainers?|handlers?|crowd|adults?|couple|players?|riders?|\w*male"
    r"|human|spectators|family|teen\w*|jockeys?|cowboys?|officer|police\w*|\w+ist|onlookers)\b",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class PatchExtractor:
    detector: FaceDetector
    teacher: Teacher
    split: str
    rng: np.random.Generator

    def detect_faces(self, frame: Frame, longest_side: int, min_confidence: float) -> Detections:
        scale = longest_side / max(frame.size_wh)
        return self.detector.detect_faces([frame.bgr(scale)], min_confidence)[0].rescale(1 / scale)

    def detect_subject(self, frame: Frame, longest_side: int) -> Detections:
        """The largest face near the picture's centre, or none."""
        faces = self.detect_faces(frame, longest_side, 0.4)
        distance = np.linalg.norm(faces.centres - np.array(frame.size_wh) / 2, axis=1)
        return faces[np.argsort(distance / 2 - faces.xywh[:, 3] * faces.confidence)[:1]]

    def extract_patch(self, frame: Frame, face: Detections, record: PatchRecord) -> PatchRecord:
        """A training patch is a JPEG at no more than its source's resolution; others are exact."""
        matrix = compute_face_matrices(face, PATCH_SIZE, PATCH_SPAN)[0]
        patch = frame.extract_grey_patch(matrix, (PATCH_SIZE, PATCH_SIZE))
        height = float(np.nan_to_num(record.face_height, nan=face.xywh[0, 3]))
        if self.split == "train":
            side = int(np.clip(1.5 * height, 40, PATCH_SIZE))
            small = cv2.resize(patch, (side, side), interpolation=cv2.INTER_CUBIC)
            image = cv2.imencode(".jpg", small, [cv2.IMWRITE_JPEG_QUALITY, 90])[1]
        else:
            image = cv2.imencode(".png", patch)[1]
        return replace(
            record,
            image=image.tobytes(),
            confidence=float(face.confidence[0]),
            face_height=height,
            crop_roll=math.degrees(math.atan2(matrix[1, 0], matrix[0, 0])),
        )

    def label_patch(self, frame: Frame, face: Detections, record: PatchRecord) -> PatchRecord:
        """`extract_patch`, with the teacher's labels if it finds the same face."""
        record = self.extract_patch(frame, face, record)
        to_picture = compute_face_matrices(face, PATCH_SIZE, PATCH_SPAN)[0]
        # The face is centred, so the teacher's pose is relative to the line of sight.
        view = _center_view(to_picture)
        output = self.teacher(frame.extract_bgr_patch(view, (IMAGE_SIZE, IMAGE_SIZE)))
        points = output[61:].reshape(-1, 3)[list(LANDMARKS)] * IMAGE_SIZE
        in_picture = (points[:, :2] - 0.5) @ view[:, :2].T + view[:, 2]
        in_patch = (in_picture - to_picture[:, 2]) @ np.linalg.inv(to_picture[:, :2]).T
        xy = (2 * in_patch + 1) / PATCH_SIZE - 1
        if not np.abs(xy.mean(0)).max() < 0.3:
            return record
        depth = points[:, 2] * 2 / IMAGE_SIZE * _TEACHER_SPAN / PATCH_SPAN
        rotation = output[52:61].reshape(3, 3)
        return replace(
            record, blendshapes=output[:52], rotation=rotation, landmarks=np.c_[xy, depth]
        )


def _center_view(patch_to_picture: Matrix) -> Matrix:
    """An unrotated view for the teacher, with the same centre as the patch."""
    center = patch_to_picture @ [(PATCH_SIZE - 1) / 2, (PATCH_SIZE - 1) / 2, 1]
    side = math.hypot(*patch_to_picture[:, 0]) * PATCH_SIZE * _TEACHER_SPAN / PATCH_SPAN
    step = side / IMAGE_SIZE
    return np.c_[np.eye(2) * step, center - step * (IMAGE_SIZE - 1) / 2]


def extract_recordings(
    extractor: PatchExtractor, recordings: Iterable[Recording], longest_side: int, stride: int = 0
) -> Iterator[PatchRecord]:
    """Photos, or with `stride` every so many frames of clips."""
    for recording in recordings:
        if recording.split != extractor.split:
            continue
        path = recording.path
        frames = islice(Video(path).frames(), 0, None, stride) if stride else [read_image(path)]
        for frame in frames:
            if face := extractor.detect_subject(frame, longest_side):
                record = PatchRecord(name=path.name, person=recording.person, time=frame.time)
                record.turn_pitch[:] = recording.turn_pitch or np.nan
                yield extractor.label_patch(frame, face, record)


def _list_lfw(data: Path) -> list[Recording]:
    lfw = read_lfw(data / "lfw")
    parts = zip(face_sources.SPLITS, (lfw.train, lfw.validation, lfw.test), strict=True)
    return [Recording(image.path, image.person, split) for split, part in parts for image in part]


def _extract_grid(extractor: PatchExtractor, data: Path) -> Iterator[PatchRecord]:
    recordings = face_sources.read_grid(data / "grid")
    for person in sorted({recording.person for recording in recordings}):
        clips = [recording for recording in recordings if recording.person == person]
        clips = clips[:: math.ceil(len(clips) / _MAX_GRID_CLIPS)]
        stride = 1 if extractor.split == "report" else _FRAME_STRIDE
        yield from extract_recordings(extractor, clips, 192, stride)


def _extract_fer2013(extractor: PatchExtractor, data: Path) -> Iterator[PatchRecord]:
    """Training rows only. They name nobody, so no person could be set aside."""
    if extractor.split != "train":
        return
    faces = read_face_dataset(data / "fer2013").get_split("train")
    for index in np.sort(np.unique(faces.crops.reshape(len(faces), -1), True, axis=0)[1]):
        enlarged = cv2.resize(faces.crops[index], (96, 96), interpolation=cv2.INTER_CUBIC)
        padded = cv2.copyMakeBorder(enlarged, 32, 32, 32, 32, cv2.BORDER_REPLICATE)
        frame = Frame(np.asarray(cv2.cvtColor(padded, cv2.COLOR_GRAY2BGR)))
        if face := extractor.detect_subject(frame, 96):
            record = PatchRecord(face_height=face.xywh[0, 3] / 2, expression=faces.targets[index])
            yield extractor.label_patch(frame, face, record)


def _extract_rotated(extractor: PatchExtractor, data: Path) -> Iterator[PatchRecord]:
    """What the detector returns for sideways and upside-down pictures."""
    recordings = [*_list_lfw(data)[::2], *face_sources.read_pointing04(data / "pose")[::2]]
    for recording in recordings:
        if recording.split != extractor.split:
            continue
        quarter_turns = int(extractor.rng.integers(1, 4))
        bgr = np.rot90(read_image(recording.path).bgr(), -quarter_turns)
        frame = Frame(np.pad(bgr, ((20, 20), (20, 20), (0, 0)), "edge"))
        if face := extractor.detect_subject(frame, int(extractor.rng.choice([96, 128, 192]))):
            record = PatchRecord(person=recording.person, picture_roll=90.0 * quarter_turns)
            yield extractor.extract_patch(frame, face, record)


def _extract_flickr8k(extractor: PatchExtractor, data: Path) -> Iterator[PatchRecord]:
    """Detections down to a low confidence. Where no caption names a person, none is a face.

    In the other photos `is_face` stays unknown, and the recipe decides by confidence and teacher.
    """
    photos = read_split(data / "flickr8k", "dev" if extractor.split == "report" else "train")
    for number, photo in enumerate(photos):
        if extractor.split not in ("report", "train" if number % 10 else "validation"):
            continue
        text = " ".join(word for caption in photo.captions for word in caption)
        is_animal = bool(re.search(r"\b(dogs?|pupp\w+|birds?|cats?)\b", text, re.IGNORECASE))
        is_negative = is_animal and not _PERSON_WORDS.search(text)
        if is_animal and not is_negative:
            continue
        frame = read_image(photo.image)
        faces = extractor.detect_faces(frame, 448 if is_negative else 320, 0.1)
        faces = faces[faces.xywh[:, 3] >= 0.07 * max(frame.size_wh)]
        record = PatchRecord(name=photo.image.name, is_face=0.0 if is_negative else np.nan)
        for index in range(min(len(faces), 5 if is_negative else 3)):
            face = faces[index : index + 1]
            is_ambiguous = not is_negative and face.confidence[0] >= 0.25
            extract = extractor.label_patch if is_ambiguous else extractor.extract_patch
            yield extract(frame, face, record)


def _extract_surroundings(extractor: PatchExtractor, data: Path) -> Iterator[PatchRecord]:
    """Non-faces from portraits: the hair and ear behind a profile, necks and clothes."""
    for recording in face_sources.read_pointing04(data / "pose"):
        if recording.split != extractor.split or not recording.turn_pitch:
            continue
        frame, turn = read_image(recording.path), recording.turn_pitch[0]
        if not (face := extractor.detect_subject(frame, 192)):
            continue
        height = float(face.xywh[0, 3])
        offset = (-math.copysign(0.62, turn), -0.1) if abs(turn) >= 60 else (0.0, 0.95)
        shift = (np.array(offset) + extractor.rng.normal(0, 0.04, 2)) * height
        shifted = face.rescale(1, shift.tolist())
        if compute_iou(face.xywh, shifted.xywh)[0, 0] < 0.2:
            yield extractor.extract_patch(frame, shifted, PatchRecord(is_face=0.0))


def _extract_openface(extractor: PatchExtractor, data: Path) -> Iterator[PatchRecord]:
    """Optional clips, each beside a CSV of OpenFace's output."""
    clips = [Recording(path, path.stem, "report") for path in sorted(data.glob("openface/*.mp4"))]
    return extract_recordings(extractor, clips, 256, stride=1)


SOURCES: dict[str, Callable[[PatchExtractor, Path], Iterator[PatchRecord]]] = {
    "pose": lambda extractor, data: extract_recordings(
        extractor, face_sources.read_pointing04(data / "pose"), 224
    ),
    "london": lambda extractor, data: extract_recordings(
        extractor, face_sources.read_london(data / "london"), 160
    ),
    "acted_speech": lambda extractor, data: extract_recordings(
        extractor, face_sources.read_acted_speech(data / "acted_speech"), 320, _FRAME_STRIDE
    ),
    "grid": _extract_grid,
    "lfw": lambda extractor, data: extract_recordings(extractor, _list_lfw(data), 96),
    "openface": _extract_openface,
    "rotated": _extract_rotated,
    "surroundings": _extract_surroundings,
    "flickr8k": _extract_flickr8k,
    "fer2013": lambda extractor, data: islice(
        _extract_fer2013(extractor, data), _MAX_FER2013_FACES
    ),
}


def prepare_patches(
    data: Path,
    work_directory: Path,
    parts: Iterable[tuple[str, str]],
    teacher_python: Path | None,
    teacher_weights: Path | None = None,
) -> Iterator[Path]:
    """Write `SOURCE-SPLIT.npz` for each (source, split) that has none, yielding its path first.

    `data` has one subdirectory per source, and by default teachers/face_landmarker.task.
    """
    paths = {part: work_directory / f"{part[0]}-{part[1]}.npz" for part in parts}
    if not (missing := {part: path for part, path in paths.items() if not path.exists()}):
        return
    for name in _DATA_SETS:
        if not (data / name).is_dir():
            raise MienError(f"{data}: the subdirectory {name}/ is missing")
    if teacher_python is None:
        raise MienError("--teacher-python is required: a Python that has the mediapipe package")
    detector = FaceDetector()
    with open_teacher(
        teacher_python, teacher_weights or data / "teachers/face_landmarker.task"
    ) as teacher:
        for (source, split), path in missing.items():
            yield path
            rng = np.random.default_rng(zlib.crc32(path.stem.encode()))
            extractor = PatchExtractor(detector, teacher, split, rng)
            write_patches(path, list(SOURCES[source](extractor, data)))
