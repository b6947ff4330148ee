"""Decoding the items' images from their videos and photos, for display and for training."""

import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache, partial

import numpy as np

from annotate.photos import encode_face_crop, get_photo_path
from annotate.png import encode_png
from annotate.store import open_label_store
from annotate.workspace_metadata import load_workspace_metadata, save_start_offsets
from emotion_core.errors import MienError
from emotion_core.faces.alignment import extract_portrait
from emotion_core.inference.progress import ProgressCallback
from emotion_core.media.frame import Frame, Pixels
from emotion_core.media.image import read_image
from emotion_core.media.video import Video
from emotion_core.micro.crop import CROPS
from emotion_core.results.analysis import Analysis
from emotion_core.results.closeups import read_face_sequence
from emotion_core.results.labels import SAME_TIME_S, Item, Label, get_image_name
from emotion_core.results.library import Library
from emotion_core.results.reader import to_detections
from emotion_core.storage.workspace import Workspace

FLOW_CROP = "wide"
_UNMASKED_REGION = "nose"  # the region whose flow map is not attenuated anywhere
_FACE_SIZE, _SCENE_SIZE, _EVENT_FRAME_SIZE, _THUMBNAIL_SIZE = 400, 640, 288, 112
_MAX_DECODE_GAP_S = 3.0  # decoding this far costs about as much as a seek
_EVENT_MARGIN_S, _MAX_EVENT_DURATION_S = 0.4, 5.0
_RUN_STEP_S, _MAX_RUN_DURATION_S = 0.4, 8.0

FaceSequence = list[tuple[float, Pixels]]  # times and BGR portraits
StoredImage = tuple[str, str, bytes]  # name, item id and PNG


@dataclass(frozen=True)
class Still:
    face: Pixels  # BGR
    scene: Pixels
    size_wh: tuple[int, int]  # of the full frame
    crop: bytes  # the PNG that is exported and trained on


def read_stills(workspace: Workspace, items: Sequence[Item], budget_s: float) -> dict[str, Still]:
    """By id, the stills of `items[0]` and of as many others as `budget_s` allows.

    Each crop is stored from the frame that is displayed.
    """
    deadline, stills = time.monotonic() + budget_s, {}
    try:
        for batch in _batch_items(items):
            for item, frame in _iter_item_frames(workspace, batch):
                scene = frame.bgr(min(1.0, _SCENE_SIZE / max(frame.size_wh)))
                face = extract_portrait(frame, item.face, _FACE_SIZE)
                stills[item] = Still(face, scene, frame.size_wh, encode_face_crop(frame, item))
            if time.monotonic() > deadline:
                break
    except MienError:
        if not stills:  # otherwise it is raised by the call that has the failing item first
            raise
    with open_label_store(workspace, write=True) as store:
        for item, still in stills.items():
            store.save_image(get_image_name(item), item.id, still.crop)
    return {item.id: still for item, still in stills.items()}


def read_event_frames(workspace: Workspace, item: Item, start: float, end: float) -> FaceSequence:
    """Every frame from `start` to `end`, with a margin on both sides."""
    video, end = _open_video(workspace, item.source), min(end, start + _MAX_EVENT_DURATION_S)
    start, end = start - _EVENT_MARGIN_S, end + _EVENT_MARGIN_S
    return read_face_sequence(video, item.face, start, end, _EVENT_FRAME_SIZE)


def read_run_frames(analysis: Analysis, item: Item) -> FaceSequence:
    """The later frames of the item's track at which a run can end."""
    reader = analysis.reader
    rows = reader.find_row_range(item.time - SAME_TIME_S, item.time + _MAX_RUN_DURATION_S)
    faces = reader.read_faces(*rows)
    faces = faces[faces["track"] == reader.find_track(item.time, *item.centre)]
    if not len(faces):
        raise MienError(f"the face at {item.time:.2f} s is not in the selected analysis")
    times = reader.times[faces["row"]]
    steps = (times - item.time + SAME_TIME_S) // _RUN_STEP_S
    indices = np.union1d(np.unique(steps, return_index=True)[1], [len(times) - 1])
    frames = _iter_frames_at(_open_video(analysis.workspace, item.source), times[indices].tolist())
    return [
        (frame.time, extract_portrait(frame, to_detections(faces[[index]]), _THUMBNAIL_SIZE))
        for index, frame in zip(indices, frames, strict=True)
    ]


def generate_missing_images(
    workspace: Workspace, labels: Sequence[Label], on_progress: ProgressCallback | None = None
) -> int:
    """Store the crops and flow maps that `labels` lack. Returns how many lack their footage."""
    with open_label_store(workspace) as store:
        stored_names = store.list_image_names()
    missing = {label.image_name: label for label in labels if label.image_name not in stored_names}
    frame_items = [item for item, _ in missing.values() if item.task == "frame"]
    events = [label for label in missing.values() if label.item.task == "event"]
    jobs = [partial(_generate_crops, workspace, batch) for batch in _batch_items(frame_items)]
    jobs += [partial(_generate_flow_map, workspace, label) for label in events]
    missing_count = len(missing)
    for index, job in enumerate(jobs):
        if on_progress:
            on_progress(index, len(jobs))
        try:
            images = job()
        except MienError:
            continue
        missing_count -= len(images)
        with open_label_store(workspace, write=True) as store:
            for image in images:
                store.save_image(*image)
    return missing_count


def ensure_start_offset(workspace: Workspace, digest: str) -> float | None:
    """The video's `start_offset`, stored for exports made without it. None if it is unknown."""
    with open_label_store(workspace) as store:
        start_offset = load_workspace_metadata(store).start_offsets.get(digest)
    if start_offset is None:
        with suppress(MienError):
            start_offset = _open_video(workspace, digest).start_offset
            with open_label_store(workspace, write=True) as store:
                save_start_offsets(store, {digest: start_offset})
    return start_offset


def _generate_crops(workspace: Workspace, batch: Sequence[Item]) -> list[StoredImage]:
    return [
        (get_image_name(item), item.id, encode_face_crop(frame, item))
        for item, frame in _iter_item_frames(workspace, batch)
    ]


def _generate_flow_map(workspace: Workspace, label: Label) -> list[StoredImage]:
    """As the spotter computes it, but over the whole face, since an annotator names no region."""
    from emotion_core.micro.spotting.event_map import compute_event_map

    item, answer = label
    onset, apex, offset = _iter_frames_at(_open_video(workspace, item.source), answer.span)
    references = [(frame.grey, item.face.landmarks[0]) for frame in (onset, offset)]
    flow_map = compute_event_map(references, apex.grey, _UNMASKED_REGION, CROPS[FLOW_CROP])
    return [(label.image_name, item.id, encode_png(flow_map))]


def _batch_items(items: Sequence[Item]) -> list[list[Item]]:
    """Time-ordered batches that one decode pass each can serve, the one with `items[0]` first."""
    batches_by_source: dict[str, list[list[Item]]] = defaultdict(list)
    for item in sorted(items, key=lambda item: item.time):
        batches = batches_by_source[item.source]
        if not batches or item.time - batches[-1][-1].time > _MAX_DECODE_GAP_S:
            batches.append([])
        batches[-1].append(item)
    indices = {item.id: index for index, item in enumerate(items)}
    all_batches = (batch for batches in batches_by_source.values() for batch in batches)
    return sorted(all_batches, key=lambda batch: min(indices[item.id] for item in batch))


def _iter_item_frames(workspace: Workspace, batch: Sequence[Item]) -> Iterator[tuple[Item, Frame]]:
    first = batch[0]
    if not first.is_photo:
        times = [item.time for item in batch]
        return zip(batch, _iter_frames_at(_open_video(workspace, first.source), times), strict=True)
    if not (path := get_photo_path(workspace, first.source)).exists():
        raise MienError(f"{first.name}: this photo is not in the workspace; add it again")
    photo = read_image(path)
    return ((item, photo) for item in batch)


def _iter_frames_at(video: Video, times: Sequence[float]) -> Iterator[Frame]:
    """The frames at exactly these `times`, which must be ascending."""
    frames = video.frames(times[0] - SAME_TIME_S, times[-1] + SAME_TIME_S, exact_index=False)
    frame = next(frames, None)
    for target_time in times:
        while frame and frame.time < target_time - SAME_TIME_S:
            frame = next(frames, None)
        if not frame or frame.time > target_time + SAME_TIME_S:
            raise MienError(f"{video.name}: there is no frame at {target_time:.3f} s")
        yield frame


def _open_video(workspace: Workspace, digest: str) -> Video:
    """Cached until the file is modified or deleted."""
    video, mtime = _open_cached_video(workspace, digest)
    if mtime != _get_mtime(video):
        _open_cached_video.cache_clear()
        video, _ = _open_cached_video(workspace, digest)
    return video


@lru_cache(maxsize=16)
def _open_cached_video(workspace: Workspace, digest: str) -> tuple[Video, int | None]:
    video = Library(workspace).open_video(digest)
    return video, _get_mtime(video)


def _get_mtime(video: Video) -> int | None:
    return video.path.stat().st_mtime_ns if video.path.exists() else None
