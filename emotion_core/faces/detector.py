"""Batched face detection with a trained `DetectorNet`."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import cv2
import numpy as np

from emotion_core.faces.detections import MIN_CONFIDENCE, Detections, Floats, compute_iou
from emotion_core.faces.detector_config import (
    KIND,
    MAX_GAIN,
    PEAK_SAMPLING_STEP,
    STRIDES,
    TARGET_PEAK,
    DetectorConfig,
    compute_anchors,
)
from emotion_core.inference.device import resolve_device_name
from emotion_core.inference.model_store import ModelSource, find_model, load_config, load_network
from emotion_core.inference.runtime import NetworkRunner, OnnxExport, export_onnx
from emotion_core.media.frame import Pixels, downscale_by_two

if TYPE_CHECKING:
    from torch import nn

    from emotion_core.faces.detector_network import DetectorNet

_MAX_FACE_SIZE = 256  # pixels; a larger face is detected at the next pyramid level
_PYRAMID_FACTOR = 4
_MIN_COARSE_HEIGHT = 0.75 * _MAX_FACE_SIZE / _PYRAMID_FACTOR
_MAX_FINE_HEIGHT = 1.5 * _MAX_FACE_SIZE  # a taller box covers only a part of a larger face
_NMS_IOU, _VOTING_IOU = 0.3, 0.5
_VOTING_MARGIN = 0.15  # a candidate's weight falls to 0 this far below the best confidence
_MAX_PART_CONFIDENCE = 0.85  # a nested detection above this is a person in front of a poster
_FILLING_FACE_SHARE = 0.7  # of the image's longer side
_CPU_BATCH_PIXELS, _GPU_BATCH_PIXELS = 2**16, 2**24  # the CPU's batch must fit in its cache

# A candidate is a row of 15 values: the box's xywh, five xy landmarks, and the confidence.
_BOX, _LANDMARKS, _CONFIDENCE = slice(0, 4), slice(4, 14), 14


def load_detector_network(source: ModelSource) -> "DetectorNet":
    from emotion_core.faces.detector_network import DetectorNet

    return load_network(source, KIND, DetectorConfig, DetectorNet)


class FaceDetector:
    """`model` is a directory or a Hub repo id; the default is the shipped model."""

    name = "Mien detector"
    min_search_side = 736  # a face of 24 pixels at 720p is then 14 pixels high

    def __init__(self, model: str | Path | None = None, device: str | None = None) -> None:
        self.source, self.device = find_model(KIND, model), resolve_device_name(device)
        load_config(self.source, KIND, DetectorConfig)  # rejects a model of another kind
        self.digest = self.source.digest
        self._batch_pixels = _CPU_BATCH_PIXELS if self.device == "cpu" else _GPU_BATCH_PIXELS
        self._run = NetworkRunner(
            OnnxExport.from_model_source(self.source),
            self.device,
            lambda: load_detector_network(self.source),
            _export_network,
        )
        self.backend, self.precision = self._run.backend, self._run.precision

    def detect_faces(
        self, images: Sequence[Pixels], min_confidence: float = MIN_CONFIDENCE
    ) -> list[Detections]:
        """The faces in each (height, width, 3) uint8 BGR image, by descending confidence.

        The images may differ in size. Those of equal size are run as one batch.
        """
        levels_by_shape = defaultdict(list)
        for index, image in enumerate(images):
            for level in _build_pyramid(_amplify_dark_image(image)):
                levels_by_shape[level.image.shape[:2]].append((index, level))

        candidates: list[list[Floats]] = [[] for _ in images]
        for (height, width), levels in levels_by_shape.items():
            batch_size = max(1, self._batch_pixels // (height * width))
            for start in range(0, len(levels), batch_size):
                batch = levels[start : start + batch_size]
                arrays = [level.image for _, level in batch]
                outputs = self._run(np.stack(arrays) if len(arrays) > 1 else arrays[0][None])[0]
                for (index, level), output in zip(batch, outputs, strict=True):
                    candidates[index].append(_decode_output(output, level, min_confidence))
        return [
            merge_candidates(np.concatenate(parts), max(image.shape[:2]))
            for image, parts in zip(images, candidates, strict=True)
        ]


def _amplify_dark_image(image: Pixels) -> Pixels:
    peak = int(image[::PEAK_SAMPLING_STEP, ::PEAK_SAMPLING_STEP, 1].max())
    if peak >= TARGET_PEAK:
        return image
    return np.asarray(cv2.convertScaleAbs(image, alpha=min(MAX_GAIN, TARGET_PEAK / max(peak, 1))))


class _PyramidLevel(NamedTuple):
    image: Pixels  # padded to a multiple of the largest stride
    scale: int  # original pixels per pixel of `image`
    is_coarsest: bool


def _build_pyramid(image: Pixels) -> Iterator[_PyramidLevel]:
    scale = 1
    while True:
        bottom, right = (-side % STRIDES[-1] for side in image.shape[:2])
        padded = image
        if bottom or right:
            padded = np.asarray(cv2.copyMakeBorder(image, 0, bottom, 0, right, cv2.BORDER_CONSTANT))
        is_coarsest = min(image.shape[:2]) <= _MAX_FACE_SIZE
        yield _PyramidLevel(padded, scale, is_coarsest)
        if is_coarsest:
            return
        image, scale = downscale_by_two(downscale_by_two(image)), scale * _PYRAMID_FACTOR


def _decode_output(output: Floats, level: _PyramidLevel, min_confidence: float) -> Floats:
    """One level's (16, cells) output -> its candidates, in pixels of the original image."""
    confidence = np.exp(-np.maximum(output[:2], -40))
    confidence = ((1 + confidence[0]) * (1 + confidence[1])) ** -0.5
    cells = np.flatnonzero(confidence >= min_confidence)
    anchors = compute_anchors(*level.image.shape[:2])[cells]
    rows = np.empty((len(cells), 15), np.float32)
    rows[:, :_CONFIDENCE], rows[:, _CONFIDENCE] = output[2:, cells].T, confidence[cells]
    points = rows[:, :_CONFIDENCE].reshape(-1, 7, 2)  # a view: centre, size and five landmarks
    size = np.exp(points[:, 1])
    points += anchors[:, None, :2]
    points[:, 0] -= size / 2
    points[:, 1] = size
    points *= anchors[:, None, 2:] * level.scale
    if level.scale > 1:
        rows = rows[rows[:, 3] > _MIN_COARSE_HEIGHT * level.scale]
    return rows if level.is_coarsest else rows[rows[:, 3] < _MAX_FINE_HEIGHT * level.scale]


def merge_candidates(rows: Floats, image_side: int) -> Detections:
    """Non-maximum suppression with box voting, over an image's (n, 15) candidates.

    Voting averages the cells that detect one face, so that its landmarks do not jump between
    frames when another cell becomes the maximum. `image_side` is the image's longer side.
    """
    if not len(rows):
        return Detections.empty()
    boxes, confidence = rows[:, _BOX], rows[:, _CONFIDENCE]
    maxima = np.asarray(cv2.dnn.NMSBoxes(boxes.tolist(), confidence.tolist(), 0.0, _NMS_IOU))
    if len(maxima) > 1:
        maxima = maxima[~_find_face_parts(boxes[maxima], confidence[maxima], image_side)]
    weights = np.maximum(confidence - confidence[maxima, None] + _VOTING_MARGIN, 0)
    weights *= compute_iou(boxes[maxima], boxes) > _VOTING_IOU
    merged = weights @ rows / weights.sum(1, keepdims=True)
    return Detections(merged[:, _BOX], merged[:, _LANDMARKS].reshape(-1, 5, 2), confidence[maxima])


def _find_face_parts(xywh: Floats, confidence: Floats, image_side: int) -> np.ndarray:
    """Which detections lie inside a more confident, larger face: an eye or a nostril, say.

    A face that fills the image contains all of it, since the rest is its ears, hair and neck.
    """
    start, end = xywh[:, :2], xywh[:, :2] + xywh[:, 2:]
    sides = np.minimum(end[:, None], end) - np.maximum(start[:, None], start)
    inside = np.maximum(sides, 0).prod(2) > 0.8 * xywh[:, 2:].prod(1)[:, None]
    inside |= xywh[:, 3] > _FILLING_FACE_SHARE * image_side
    nested = (inside & (confidence[:, None] < confidence)).any(1)
    return nested & (confidence < _MAX_PART_CONFIDENCE)


def _export_network(network: "nn.Module") -> bytes:
    example = np.zeros((1, 64, 64, 3), np.uint8)
    return export_onnx(network, example, ("batch", "height", "width"))
