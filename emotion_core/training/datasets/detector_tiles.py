"""The detector's prepared training data: square JPEG tiles with the teacher's detections."""

import zipfile
from collections.abc import Sequence
from dataclasses import dataclass, fields
from enum import IntEnum
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray

from emotion_core.errors import MienError
from emotion_core.storage.files import write_atomically

TILE_SIZE = 224
MAX_BOXES = 24
FACE_CONSENSUS = 0.55  # from this consensus on, a detection of the teacher is a verified face


class TileKind(IntEnum):
    SCENE = 0
    ANIMAL = 1  # a scene with animals and no person
    PORTRAIT = 2


@dataclass(frozen=True)
class Tile:
    jpeg: bytes
    kind: TileKind
    boxes: NDArray[np.float32]  # (n, 5): x, y, width, height in tile pixels, and the consensus


@dataclass(frozen=True)
class TileSet:
    jpeg_bytes: NDArray[np.uint8]  # every tile's file, concatenated
    jpeg_ends: NDArray[np.int64]
    kinds: NDArray[np.int64]
    boxes: NDArray[np.float32]  # (tiles, MAX_BOXES, 5), padded with zeros

    @classmethod
    def from_tiles(cls, tiles: Sequence[Tile]) -> "TileSet":
        boxes = np.zeros((len(tiles), MAX_BOXES, 5), np.float32)
        for index, tile in enumerate(tiles):
            boxes[index, : len(tile.boxes)] = tile.boxes
        return cls(
            np.frombuffer(b"".join(tile.jpeg for tile in tiles), np.uint8),
            np.cumsum([len(tile.jpeg) for tile in tiles]),
            np.array([tile.kind for tile in tiles], np.int64),
            boxes,
        )

    @classmethod
    def load(cls, path: Path) -> "TileSet":
        try:
            with np.load(path) as stored:
                return cls(*(stored[field.name] for field in fields(cls)))
        except (zipfile.BadZipFile, EOFError, KeyError, ValueError) as error:
            raise MienError(f"{path}: the prepared data is damaged; delete the file") from error

    def save(self, path: Path) -> None:
        with write_atomically(path) as temporary_path:
            np.savez(temporary_path, **vars(self))

    def decode_images(self) -> NDArray[np.uint8]:
        """(tiles, TILE_SIZE, TILE_SIZE, 3) BGR."""
        images = np.empty((len(self.kinds), TILE_SIZE, TILE_SIZE, 3), np.uint8)
        for index, jpeg in enumerate(np.split(self.jpeg_bytes, self.jpeg_ends[:-1])):
            images[index] = decode_tile(jpeg)
        return images


def decode_tile(jpeg: NDArray[np.uint8]) -> NDArray[np.uint8]:
    image = np.asarray(cv2.imdecode(jpeg, cv2.IMREAD_COLOR), np.uint8)
    return np.asarray(cv2.resize(image, (TILE_SIZE, TILE_SIZE)), np.uint8)
