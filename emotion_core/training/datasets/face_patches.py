"""Prepared face patches with their labels: one file per source and split, read with NumPy alone."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from emotion_core.faces.attribute_config import CROP_SIZE, CROP_SPAN
from emotion_core.faces.attribute_pose import Floats
from emotion_core.storage.files import write_atomically

# A patch leaves a margin for augmentation; its central CROP_SIZE pixels are the inference crop.
PATCH_SIZE = 96
PATCH_SPAN = CROP_SPAN * PATCH_SIZE / CROP_SIZE

# Indices into MediaPipe's mesh: brows, eyes, irises, lips, nostrils and jaw, then the midline.
LANDMARK_PAIRS = (
    *((70, 300), (63, 293), (105, 334), (66, 296), (107, 336), (55, 285), (52, 282), (46, 276)),
    *((33, 263), (160, 387), (159, 386), (158, 385), (133, 362), (153, 380), (145, 374)),
    *((144, 373), (468, 473), (61, 291), (78, 308), (40, 270), (81, 311), (178, 402), (91, 321)),
    *((37, 267), (84, 314), (98, 327), (234, 454), (132, 361), (172, 397), (149, 378)),
)
LANDMARKS = (*(index for pair in LANDMARK_PAIRS for index in pair), 0, 13, 14, 17, 1, 2, 168, 152)


def _make_nan_factory(*shape: int) -> Callable[[], Floats]:
    return lambda: np.full(shape, np.nan, np.float32)


@dataclass
class PatchRecord:
    """One detection. A label that is not known is NaN."""

    image: bytes = b""  # the encoded grey patch
    name: str = ""  # of the photo or clip
    person: str = ""
    time: float = 0.0
    confidence: float = np.nan  # the detector's
    face_height: float = np.nan  # pixels in the source picture
    crop_roll: float = 0.0  # degrees clockwise by which the crop is rotated in the picture
    picture_roll: float = 0.0  # degrees clockwise by which the picture was rotated
    is_face: float = 1.0
    # the data set's own, in degrees
    turn_pitch: Floats = field(default_factory=_make_nan_factory(2))
    # FER+ vote shares
    expression: Floats = field(default_factory=_make_nan_factory(8))
    blendshapes: Floats = field(default_factory=_make_nan_factory(52))
    # the teacher's, in the picture's frame
    rotation: Floats = field(default_factory=_make_nan_factory(3, 3))
    # the patch is -1 to 1
    landmarks: Floats = field(default_factory=_make_nan_factory(len(LANDMARKS), 3))


# PatchRecord's fields as columns, with `image` decoded to (n, PATCH_SIZE, PATCH_SIZE).
PatchTable = dict[str, NDArray[Any]]


def write_patches(path: Path, records: Sequence[PatchRecord]) -> None:
    columns: dict[str, Any] = {
        column.name: np.array([getattr(record, column.name) for record in records])
        for column in fields(PatchRecord)
        if column.name != "image"
    }
    for name in ("expression", "blendshapes", "rotation", "landmarks"):
        columns[name] = columns[name].astype(np.float16)
    columns["image"] = np.frombuffer(b"".join(record.image for record in records), np.uint8)
    columns["image_end"] = np.cumsum([len(record.image) for record in records], dtype=np.int64)
    with write_atomically(path) as temporary, temporary.open("wb") as file:
        np.savez_compressed(file, **columns)


def read_patches(path: Path) -> PatchTable:
    with np.load(path) as stored:
        table = dict(stored)
    encoded = np.split(table["image"], table.pop("image_end"))[:-1]
    table["image"] = np.zeros((len(encoded), PATCH_SIZE, PATCH_SIZE), np.uint8)
    for patch, data in zip(table["image"], encoded, strict=True):
        decoded = np.asarray(cv2.imdecode(data, cv2.IMREAD_GRAYSCALE))
        patch[:] = cv2.resize(decoded, patch.shape, interpolation=cv2.INTER_CUBIC)
    return {k: v.astype(np.float32) if v.dtype.kind == "f" else v for k, v in table.items()}


def select_rows(table: PatchTable, rows: NDArray[Any]) -> PatchTable:
    return {name: column[rows] for name, column in table.items()}


def get_center_crops(patches: NDArray[np.uint8]) -> NDArray[np.uint8]:
    margin = (PATCH_SIZE - CROP_SIZE) // 2
    return np.ascontiguousarray(patches[:, margin:-margin, margin:-margin])
