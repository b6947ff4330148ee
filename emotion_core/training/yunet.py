"""YuNet (Wu, Peng and Yu 2023) on ONNX Runtime: the teacher of our face detector."""

from pathlib import Path

import cv2
import numpy as np

from emotion_core.errors import MienError
from emotion_core.faces.detections import MIN_CONFIDENCE, Detections, Floats
from emotion_core.faces.detector_config import STRIDES, compute_anchors
from emotion_core.inference.runtime import OnnxExport, load_cached_session
from emotion_core.media.frame import Pixels, downscale_by_two

_MAX_FACE_SIZE = 256  # the network's reach in pixels; larger faces are found in a smaller copy
_PYRAMID_FACTOR = 4


class YuNet:
    def __init__(self, weights: Path) -> None:
        try:
            onnx_export = OnnxExport.in_user_cache("yunet-table.onnx", weights)
            self._session = load_cached_session(onnx_export, lambda: _adapt_graph(weights))
        except Exception as error:  # protobuf's and the runtime's errors share no base class
            raise MienError(f"{weights}: not YuNet's weights, or a damaged copy") from error

    def detect_faces(self, bgr: Pixels, min_confidence: float = MIN_CONFIDENCE) -> Detections:
        candidates, scale = [self._decode_candidates(bgr, min_confidence)], 1
        while min(bgr.shape[:2]) > _MAX_FACE_SIZE:
            bgr, scale = downscale_by_two(downscale_by_two(bgr)), scale * _PYRAMID_FACTOR
            coarse = self._decode_candidates(bgr, min_confidence)
            candidates.append(
                coarse[coarse.xywh[:, 3] * _PYRAMID_FACTOR > 0.75 * _MAX_FACE_SIZE].rescale(scale)
            )
        return Detections.concatenate(candidates).apply_nms()

    def _decode_candidates(self, bgr: Pixels, min_confidence: float) -> Detections:
        bottom, right = (-side % STRIDES[-1] for side in bgr.shape[:2])
        if bottom or right:
            bgr = np.asarray(cv2.copyMakeBorder(bgr, 0, bottom, 0, right, cv2.BORDER_CONSTANT))
        table = self._session.run(None, {"bgr": bgr[None]})[0][0]
        rows = np.flatnonzero(table[:, 0] >= min_confidence**2)
        candidates, cells = table[rows], compute_anchors(*bgr.shape[:2])[rows]
        corner, stride, size = cells[:, :2], cells[:, 2:], np.exp(candidates[:, 3:5])
        xywh = np.concatenate([corner + candidates[:, 1:3] - size / 2, size], 1) * stride
        landmarks = (corner[:, None] + candidates[:, 5:].reshape(-1, 5, 2)) * stride[:, None]
        return Detections(xywh, landmarks, np.sqrt(candidates[:, 0]))


def read_convolutions(weights: Path) -> dict[str, list[Floats]]:
    """Each convolution's weight and bias by the weight's name, in execution order."""
    import onnx
    from google.protobuf.message import DecodeError

    try:
        graph = onnx.load(weights, load_external_data=False).graph
    except DecodeError as error:
        raise MienError(f"{weights}: not YuNet's weights, or a damaged copy") from error
    tensors = {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in graph.initializer}
    nodes = (node for node in graph.node if node.op_type == "Conv")
    return {node.input[1]: [tensors[name] for name in node.input[1:]] for node in nodes}


def _adapt_graph(weights: Path) -> bytes:
    """The published graph, for BGR bytes of any size, and with one table for its twelve outputs.

    A row has a cell's squared confidence, its box and its landmarks.
    """
    import onnx
    from onnx.helper import make_node, make_tensor_value_info

    model = onnx.load(weights, load_external_data=False)
    graph = model.graph
    nodes = [
        make_node("Transpose", ["bgr"], ["planes"], perm=[0, 3, 1, 2]),
        make_node("Cast", ["planes"], ["input"], to=onnx.TensorProto.FLOAT),
        *graph.node,
        *(make_node("Mul", [f"cls_{s}", f"obj_{s}"], [f"score_{s}"]) for s in STRIDES),
        *(
            make_node("Concat", [f"score_{s}", f"bbox_{s}", f"kps_{s}"], [f"table_{s}"], axis=2)
            for s in STRIDES
        ),
        make_node("Concat", [f"table_{s}" for s in STRIDES], ["table"], axis=1),
    ]
    # The channel count is stated, since the runtime picks its faster kernels by it.
    bgr = make_tensor_value_info("bgr", onnx.TensorProto.UINT8, [1, "height", "width", 3])
    table = make_tensor_value_info("table", onnx.TensorProto.FLOAT, None)
    graph.CopyFrom(onnx.helper.make_graph(nodes, "YuNet", [bgr], [table], graph.initializer))
    return model.SerializeToString()
