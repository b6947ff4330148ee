"""Photos uploaded for labelling, which are stored beside the label database."""

import hashlib
import shutil
from pathlib import Path
from typing import TYPE_CHECKING

from annotate.png import encode_png
from annotate.store import open_label_store
from emotion_core.errors import MienError
from emotion_core.expression.config import CROP_SIZE
from emotion_core.faces.alignment import extract_face_crops
from emotion_core.media.frame import Frame
from emotion_core.media.image import read_image
from emotion_core.results.label_database import PHOTOS, get_labels_directory
from emotion_core.results.labels import Item, get_image_name
from emotion_core.storage.files import write_atomically
from emotion_core.storage.workspace import Workspace

if TYPE_CHECKING:
    from emotion_core.pipeline.models import ModelSet


def get_photo_path(workspace: Workspace, digest: str) -> Path:
    return get_labels_directory(workspace) / PHOTOS / digest


def encode_face_crop(frame: Frame, item: Item) -> bytes:
    return encode_png(extract_face_crops(frame, item.face, CROP_SIZE)[0])


def add_photo(workspace: Workspace, path: Path, name: str, models: "ModelSet") -> int:
    """Register the photo's faces as items, and return their count."""
    from emotion_core.faces.photo_search import search_photo
    from emotion_core.pipeline.photo import observe_faces

    frame = read_image(path)
    faces = observe_faces(models, frame, search_photo(frame, models.detector)).faces
    if not len(faces):
        raise MienError(f"{name}: no face was found in this photo")
    digest = hashlib.sha256(path.read_bytes()).hexdigest()[:32]
    with write_atomically(get_photo_path(workspace, digest)) as temporary_path:
        shutil.copyfile(path, temporary_path)
    with open_label_store(workspace, write=True) as store:
        for xywh, landmarks in zip(faces.xywh.tolist(), faces.landmarks, strict=True):
            points = landmarks.ravel().tolist()
            item = Item.from_face("frame", digest, 0.0, xywh, points, name, is_photo=True)
            item = store.register_item(item)
            store.save_image(get_image_name(item), item.id, encode_face_crop(frame, item))
    return len(faces)


def delete_source(workspace: Workspace, source: str) -> None:
    """Delete all labels of a video, or with `source=PHOTOS` the photos and their labels."""
    with open_label_store(workspace, write=True) as store:
        store.delete_source(source)
    shutil.rmtree(get_labels_directory(workspace) / "export", ignore_errors=True)
    if source == PHOTOS:
        shutil.rmtree(get_labels_directory(workspace) / PHOTOS, ignore_errors=True)
