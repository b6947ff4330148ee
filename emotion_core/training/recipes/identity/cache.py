"""The prepared data of the identity recipe: aligned crops as JPEG bytes, in one file per split."""

from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray

from emotion_core.storage.files import write_atomically

MARGIN = 8  # pixels around the 112-pixel crop, for geometric augmentation
_JPEG_QUALITY = 92


@dataclass(frozen=True)
class AlignedFaces:
    crops: NDArray[np.uint8]  # (n, 128, 128, 3) RGB, mirrored where needed to face right
    people: NDArray[np.str_]
    off_axis_degrees: NDArray[np.float32]  # 0 faces the camera
    teacher_embeddings: NDArray[np.float32]

    def save(self, path: Path) -> None:
        options = [cv2.IMWRITE_JPEG_QUALITY, _JPEG_QUALITY]
        encoded = [cv2.imencode(".jpg", crop[..., ::-1], options)[1] for crop in self.crops]
        with write_atomically(path) as temporary_path:
            np.savez_compressed(
                temporary_path,
                jpeg_bytes=np.concatenate(encoded),
                jpeg_ends=np.cumsum([len(jpeg) for jpeg in encoded]),
                people=self.people,
                off_axis_degrees=self.off_axis_degrees,
                teacher_embeddings=self.teacher_embeddings,
            )

    @classmethod
    def load(cls, path: Path) -> "AlignedFaces":
        with np.load(path) as arrays:
            encoded = np.split(arrays["jpeg_bytes"], arrays["jpeg_ends"][:-1])
            crops = np.array([cv2.imdecode(jpeg, cv2.IMREAD_COLOR_RGB) for jpeg in encoded])
            return cls(
                crops, arrays["people"], arrays["off_axis_degrees"], arrays["teacher_embeddings"]
            )


def get_cache_path(cache_directory: Path, dataset: str, split: str) -> Path:
    """`dataset` is lfw or pose, and `split` is train or validation."""
    return cache_directory / f"{dataset}_{split}.npz"
