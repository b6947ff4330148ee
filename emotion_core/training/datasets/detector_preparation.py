"""Building the detector's tiles from Flickr8k and from directories of face images and videos."""

from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray

from emotion_core.errors import MienError
from emotion_core.media.image import find_images, read_image
from emotion_core.media.video import Video
from emotion_core.training.datasets.detector_mining import measure_consensus, read_scenes
from emotion_core.training.datasets.detector_tiles import (
    MAX_BOXES,
    TILE_SIZE,
    Tile,
    TileKind,
    TileSet,
    decode_tile,
)
from emotion_core.training.yunet import YuNet

_VIDEO_SUFFIXES = (".avi", ".mkv", ".mov", ".mp4", ".mpg", ".webm")
_MAX_FILES_PER_DIRECTORY = 3000
_FRAMES_PER_VIDEO, _FRAME_STEP = 2, 20
_MIN_CANDIDATE_CONFIDENCE = 0.3
_SCENE_SCALE = 2  # faces in scenes are often under 10 pixels high in a tile
_JPEG_QUALITY = 75


def list_media(directory: Path) -> list[Path]:
    """The images and videos below `directory`, sorted."""
    if not directory.is_dir():
        raise MienError(f"{directory}: no such directory")
    paths = sorted([*find_images(directory), *filter(is_video, directory.rglob("[!.]*"))])
    if not paths:
        raise MienError(f"{directory}: contains no images or videos")
    return paths


def is_video(path: Path) -> bool:
    return path.suffix.lower() in _VIDEO_SUFFIXES


def read_frames(path: Path, frame_count: int, frame_step: int) -> Iterator[NDArray[np.uint8]]:
    """An image, or every `frame_step`-th frame of a video up to `frame_count` frames, as BGR."""
    if is_video(path):
        frames = islice(Video(path).frames(), 0, (frame_count - 1) * frame_step + 1, frame_step)
        yield from (frame.bgr() for frame in frames)
    else:
        yield read_image(path).bgr()


def prepare_tiles(
    teacher_path: Path,
    flickr8k: Path,
    face_directories: Sequence[Path],
    on_progress: Callable[[int, int, dict[str, float]], None],
) -> TileSet:
    """Flickr8k's training split and a sample of each directory, labelled by the teacher."""
    teacher = YuNet(teacher_path)
    sources = [
        (scene.path, TileKind.ANIMAL if scene.animal_words else TileKind.SCENE)
        for scene in read_scenes(flickr8k, "train")
    ]
    for directory in face_directories:
        paths = list_media(directory)
        sample = np.random.default_rng(0).permutation(len(paths))[:_MAX_FILES_PER_DIRECTORY]
        sources += [(paths[index], TileKind.PORTRAIT) for index in sorted(sample)]

    tiles = []
    for done, (path, kind) in enumerate(sources, start=1):
        for bgr in read_frames(path, _FRAMES_PER_VIDEO, _FRAME_STEP):
            tile = _label_tile(teacher, _encode_tile(bgr, kind), kind)
            if len(tile.boxes) <= MAX_BOXES:  # an unlabelled face would be a false negative
                tiles.append(tile)
        on_progress(done, len(sources), {})
    return TileSet.from_tiles(tiles)


def _encode_tile(bgr: NDArray[np.uint8], kind: TileKind) -> bytes:
    """A portrait is cropped to its central square. A scene is resized whole."""
    side = min(bgr.shape[:2])
    if kind == TileKind.PORTRAIT:
        top, left = ((length - side) // 2 for length in bgr.shape[:2])
        bgr = bgr[top : top + side, left : left + side]
    resized = cv2.resize(bgr, (min(side, TILE_SIZE),) * 2, interpolation=cv2.INTER_AREA)
    return cv2.imencode(".jpg", resized, [cv2.IMWRITE_JPEG_QUALITY, _JPEG_QUALITY])[1].tobytes()


def _label_tile(teacher: YuNet, jpeg: bytes, kind: TileKind) -> Tile:
    bgr = decode_tile(np.frombuffer(jpeg, np.uint8))
    scale = 1 if kind == TileKind.PORTRAIT else _SCENE_SCALE
    enlarged = np.asarray(cv2.resize(bgr, None, fx=scale, fy=scale), np.uint8)
    faces = teacher.detect_faces(enlarged, _MIN_CANDIDATE_CONFIDENCE).rescale(1 / scale)
    consensus = measure_consensus(teacher, bgr, faces)
    return Tile(jpeg, kind, np.column_stack([faces.xywh, consensus]))
