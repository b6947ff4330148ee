"""Action units, head pose and quality of detected faces, from one pass of the face network."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from emotion_core.faces.alignment import compute_face_matrices
from emotion_core.faces.attribute_config import CROP_SIZE, CROP_SPAN, MODEL_KIND, FaceConfig
from emotion_core.faces.attribute_output import FaceAttributes, decode_output
from emotion_core.faces.detections import Detections, Floats
from emotion_core.inference.device import resolve_device_name
from emotion_core.inference.model_store import ModelSource, find_model, load_config, load_network
from emotion_core.inference.runtime import NetworkRunner, OnnxExport
from emotion_core.media.frame import Frame

if TYPE_CHECKING:
    from torch import nn


@dataclass(frozen=True)
class FaceCrops:
    """The network's input, and what is needed to map its output back to the pictures."""

    pixels: NDArray[np.uint8]  # (n, 64, 64) grey
    roll: Floats  # (n,) degrees clockwise by which each crop is rotated in its picture
    face_height: Floats  # (n,) pixels

    @classmethod
    def concatenate(cls, parts: Sequence["FaceCrops"]) -> "FaceCrops":
        """One batch from the crops of one or more frames."""
        columns = zip(*((part.pixels, part.roll, part.face_height) for part in parts), strict=True)
        return cls(*(np.concatenate(column) for column in columns))


def extract_crops(frame: Frame, faces: Detections) -> FaceCrops:
    matrices = compute_face_matrices(faces, CROP_SIZE, CROP_SPAN)
    pixels = [frame.extract_grey_patch(matrix, (CROP_SIZE, CROP_SIZE)) for matrix in matrices]
    return FaceCrops(
        np.array(pixels, np.uint8).reshape(-1, CROP_SIZE, CROP_SIZE),
        np.array([math.degrees(math.atan2(m[1, 0], m[0, 0])) for m in matrices], np.float32),
        faces.xywh[:, 3],
    )


class FaceAttributeEstimator:
    """`model` is a directory or a Hub repo id; the default is the shipped model. Thread-safe."""

    def __init__(self, model: str | Path | None = None, device: str | None = None) -> None:
        self.source, self.device = find_model(MODEL_KIND, model), resolve_device_name(device)
        self.config = load_config(self.source, MODEL_KIND, FaceConfig)
        self._runner = NetworkRunner(
            OnnxExport.from_model_source(self.source),
            self.device,
            lambda: load_face_network(self.source),
            _export_network,
        )
        self.digest = self.source.digest

    def estimate_attributes(self, crops: FaceCrops) -> FaceAttributes:
        """One row per crop. A batch may mix frames, and may be empty."""
        output = np.zeros((0, self.config.output_count), np.float32)
        if len(crops.pixels):
            output = self._runner(crops.pixels)[0]
        names = self.config.action_units
        return decode_output(output, names, crops.pixels, crops.roll, crops.face_height)


def load_face_network(source: ModelSource) -> "nn.Module":
    from emotion_core.faces.attribute_network import FaceNet

    return load_network(source, MODEL_KIND, FaceConfig, FaceNet)


def _export_network(network: "nn.Module") -> bytes:
    from emotion_core.faces.attribute_export import export_int8

    return export_int8(network)
