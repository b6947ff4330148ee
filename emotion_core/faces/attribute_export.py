"""The face network's export with int8 convolutions."""

import cv2
import numpy as np
from torch import nn

from emotion_core.expression.anchors import load_average_faces
from emotion_core.expression.augmentation import augment_crops
from emotion_core.faces.attribute_config import CROP_SIZE
from emotion_core.inference.runtime import export_onnx, quantize_onnx


def export_int8(network: nn.Module) -> bytes:
    """Calibrated on the shipped average faces in all four orientations, so it needs no data."""
    faces = augment_crops(
        np.concatenate([*load_average_faces().values()])[::2], np.random.default_rng(0)
    )
    crops = np.array([cv2.resize(face, (CROP_SIZE, CROP_SIZE)) for face in faces], np.uint8)
    crops = np.concatenate([crops, *(np.rot90(crops[k::12], k, (1, 2)) for k in (1, 2, 3))])
    return quantize_onnx(
        export_onnx(network, crops[:2]),
        np.array_split(crops, 16),
        op_types_to_quantize=["Conv", "Add", "Relu"],
        nodes_to_exclude=["/Add"],  # of the standardisation, before the first convolution
    )
