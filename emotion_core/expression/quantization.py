"""ONNX export of an expression network with int8 convolutions."""

import numpy as np
from torch import nn

from emotion_core.expression.anchors import load_average_faces
from emotion_core.expression.augmentation import augment_crops
from emotion_core.inference.runtime import export_onnx, open_session, quantize_onnx, softmax

_MAX_TOTAL_VARIATION = 0.04  # between float32 and int8 scores, mean over the calibration crops


def export_int8_graph(network: nn.Module) -> bytes:
    """Return the int8 graph, or the float32 one if quantization changes the scores too much."""
    crops = augment_crops(
        np.concatenate(list(load_average_faces().values()))[::2], np.random.default_rng(0)
    )
    float_graph = export_onnx(network, crops[:2])
    try:
        int8_graph = quantize_onnx(
            float_graph,
            np.array_split(crops, 16),
            op_types_to_quantize=["Conv", "Add", "Relu", "MaxPool"],
            nodes_to_exclude=["/Add"],  # the variance floor, before the first convolution
        )
    except AttributeError:  # the quantizer fails on equal biases, which the exporter deduplicates
        return float_graph
    float_scores, int8_scores = (
        softmax(open_session(graph).run(None, {"input": crops})[0])
        for graph in (float_graph, int8_graph)
    )
    total_variation = np.abs(float_scores - int8_scores).sum(1).mean() / 2
    return int8_graph if total_variation <= _MAX_TOTAL_VARIATION else float_graph
