"""Identity embeddings of faces. They are biometric data: never export them."""

from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from emotion_core.faces.detections import Detections, Floats
from emotion_core.faces.identity_config import CROP_SIZE, KIND, IdentityConfig, compute_alignment
from emotion_core.inference.device import resolve_device_name
from emotion_core.inference.model_store import ModelSource, find_model, load_config, load_network
from emotion_core.inference.runtime import NetworkRunner, OnnxExport, export_onnx
from emotion_core.media.frame import Frame, Pixels

if TYPE_CHECKING:
    from torch import nn

    from emotion_core.faces.identity_network import IdentityNetwork


def extract_identity_crops(frame: Frame, faces: Detections, margin: int = 0) -> Pixels:
    """Aligned RGB crops of shape (faces, size, size, 3), where size is 112 + 2 * `margin`."""
    size = CROP_SIZE + 2 * margin
    crops = [
        frame.extract_bgr_patch(compute_alignment(landmarks, height, margin), (size, size))[
            ..., ::-1
        ]
        for landmarks, height in zip(faces.landmarks, faces.xywh[:, 3].tolist(), strict=True)
    ]
    return np.array(crops, np.uint8).reshape(-1, size, size, 3)


def load_identity_network(source: ModelSource) -> "IdentityNetwork":
    from emotion_core.faces.identity_network import IdentityNetwork

    return load_network(source, KIND, IdentityConfig, IdentityNetwork)


class IdentityEmbedder:
    """`model` is a directory or a Hub repo id; the default is the shipped model."""

    def __init__(self, model: str | Path | None = None, device: str | None = None) -> None:
        self.source, self.device = find_model(KIND, model), resolve_device_name(device)
        self.embedding_size = load_config(self.source, KIND, IdentityConfig).embedding_size
        self._runner = NetworkRunner(
            OnnxExport.from_model_source(self.source),
            self.device,
            lambda: load_identity_network(self.source),
            export_identity_network,
            cpu_batch_size=1,
        )

    def embed_crops(self, crops: Pixels) -> tuple[Floats, Floats]:
        """(n, 112, 112, 3) RGB crops -> (n, embedding_size) unit embeddings, and (n,) qualities.

        Quality, from 0 to 1, estimates the cosine with the embedding of a clean, frontal image.
        """
        if not len(crops):
            return np.zeros((0, self.embedding_size), np.float32), np.zeros(0, np.float32)
        embeddings, qualities = self._runner(crops)
        return embeddings, qualities


def export_identity_network(network: "nn.Module") -> bytes:
    return export_onnx(network, np.zeros((2, CROP_SIZE, CROP_SIZE, 3), np.uint8))
