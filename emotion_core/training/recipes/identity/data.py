"""Preparing the identity recipe's data: detect, align and cache LFW and Pointing'04."""

import math
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from emotion_core.errors import MienError
from emotion_core.faces.alignment import estimate_head_turn
from emotion_core.faces.detections import MIN_CANDIDATE_CONFIDENCE, Detections, Floats
from emotion_core.faces.detector import FaceDetector
from emotion_core.faces.identity import export_identity_network, extract_identity_crops
from emotion_core.inference.runtime import NetworkRunner, OnnxExport
from emotion_core.media.frame import Frame, Pixels
from emotion_core.media.image import read_image
from emotion_core.training.datasets.face_sources import Recording, read_pointing04
from emotion_core.training.datasets.lfw import read_lfw
from emotion_core.training.recipes.identity.cache import MARGIN, AlignedFaces, get_cache_path

EmbedFunction = Callable[[Pixels], Floats]  # RGB crops -> unit embeddings
_MAX_PITCH_DEGREES = 30


def load_teacher(path: Path) -> EmbedFunction:
    """MobileFaceNet.onnx, with its own preprocessing."""
    from emotion_core.training.recipes.identity.recipe import load_teacher_network

    network = load_teacher_network(path)
    export = OnnxExport.in_user_cache("identity-teacher.onnx", path)
    runner = NetworkRunner(
        export, "cpu", lambda: network, export_identity_network, cpu_batch_size=1
    )
    return lambda crops: runner(crops)[0]


def get_angles(image: Recording) -> tuple[float, float]:
    """A Pointing'04 image's turn and pitch, in degrees."""
    assert image.turn_pitch is not None
    return image.turn_pitch


def split_pose_images(images: Sequence[Recording]) -> dict[str, list[Recording]]:
    """Train, validation and test splits of 4/9, 2/9 and 3/9 of the people, in name order.

    The reader's own splits are too small to contain mismatched pairs.
    """
    people = sorted({image.person for image in images})
    if len(people) < 9:
        raise MienError(f"Pointing'04: expected at least 9 people, got {len(people)}")
    parts = np.split(np.array(people), [len(people) * 4 // 9, len(people) * 6 // 9])
    return {
        split: [
            i for i in images if i.person in part and abs(get_angles(i)[1]) <= _MAX_PITCH_DEGREES
        ]
        for split, part in zip(("train", "validation", "test"), parts, strict=True)
    }


def detect_central_face(frame: Frame, detector: FaceDetector) -> Detections:
    """At most one face. The subject is the one nearest the centre, not the most confident."""
    faces = detector.detect_faces([frame.bgr()], MIN_CANDIDATE_CONFIDENCE)[0]
    distances = np.linalg.norm(faces.centres - np.array(frame.size_wh) / 2, axis=1)
    return faces[distances.argsort()[:1]]


def prepare_identity_data(
    lfw_directory: Path,
    pose_directory: Path,
    cache_directory: Path,
    detector: FaceDetector,
    teacher: EmbedFunction,
) -> None:
    """Write the cache files that do not exist yet. Test people are never cached."""
    lfw, pose = read_lfw(lfw_directory), split_pose_images(read_pointing04(pose_directory))
    sources: dict[tuple[str, str], list[tuple[Path, str, float | None]]] = {}
    for split, images in (("train", lfw.train), ("validation", lfw.validation)):
        sources["lfw", split] = [(image.path, image.person, None) for image in images]
        sources["pose", split] = [
            (i.path, i.person, math.hypot(*get_angles(i))) for i in pose[split]
        ]
    for (dataset, split), source in sources.items():
        if not (path := get_cache_path(cache_directory, dataset, split)).exists():
            if not source:
                raise MienError(f"{dataset}: too few people, the {split} split is empty")
            _align_images(source, detector, teacher).save(path)


def _align_images(
    source: Sequence[tuple[Path, str, float | None]], detector: FaceDetector, teacher: EmbedFunction
) -> AlignedFaces:
    """`source` has each image's path, person and off-axis angle; None estimates the angle."""
    crops, people, angles = [], [], []
    for path, person, angle in source:
        frame = read_image(path)
        if len(face := detect_central_face(frame, detector)):
            crop, turn = (
                extract_identity_crops(frame, face, MARGIN)[0],
                estimate_head_turn(face.landmarks)[0],
            )
            crops.append(crop if turn >= 0 else crop[:, ::-1])
            people.append(person)
            angles.append(abs(turn) if angle is None else angle)
    if not crops:
        raise MienError(f"{source[0][0].parent}: no face was detected in {len(source)} images")
    stacked = np.array(crops)
    embeddings = teacher(stacked[:, MARGIN:-MARGIN, MARGIN:-MARGIN])
    return AlignedFaces(stacked, np.array(people), np.array(angles, np.float32), embeddings)
