"""Inference backends: ONNX Runtime on the CPU, and PyTorch on a GPU or where it is absent.

ONNX Runtime imports in a twentieth of PyTorch's time, and has fast int8 convolutions. It has no
build for Python 3.15, so `onnxruntime` and `onnx` are imported only inside functions.
"""

import hashlib
import io
import logging
import threading
import warnings
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

import numpy as np
from platformdirs import user_cache_path

from emotion_core.config import get_config
from emotion_core.inference.model_store import ModelSource
from emotion_core.storage.files import write_atomically

if TYPE_CHECKING:
    from onnxruntime import InferenceSession
    from torch import nn

EXPORT_FILE = "cpu.onnx"
_EXPORT_VERSION = 1  # increment when an export's inputs, outputs or arithmetic change
_GPU_BATCH_SIZE = 512
_export_lock = threading.Lock()  # PyTorch's exporter has global state


@dataclass(frozen=True)
class OnnxExport:
    """The path of a cached ONNX graph, and the digest of the weights that it must match."""

    path: Path
    digest: str

    @classmethod
    def from_model_source(cls, source: ModelSource) -> "OnnxExport":
        """In the model's directory, so that it is as private as the weights and is deleted too."""
        return cls(source.directory / EXPORT_FILE, source.digest)

    @classmethod
    def in_user_cache(cls, file_name: str, weights_path: Path) -> "OnnxExport":
        """In the user's cache directory, for public weights."""
        cache_directory = user_cache_path("mien", False)
        with suppress(OSError):
            cache_directory.mkdir(parents=True, exist_ok=True)
        digest = hashlib.sha256(weights_path.read_bytes()).hexdigest()
        return cls(cache_directory / file_name, digest)


class NetworkRunner:
    """Maps an input batch of any length to the network's outputs.

    `backend` is "onnx" or "torch", and `precision` is "int8" or "float32". Both affect the outputs.
    """

    def __init__(
        self,
        onnx_export: OnnxExport,
        device: str,
        load_network: "Callable[[], nn.Module]",
        export_network: "Callable[[nn.Module], bytes]",
        cpu_batch_size: int = 16,
    ) -> None:
        self.backend, self.precision = select_backend(device), "float32"
        self._device = device
        self._batch_size = cpu_batch_size if device == "cpu" else _GPU_BATCH_SIZE
        if self.backend == "torch":
            self._network = load_network().to(device)
            return
        self._session, graph = _load_export(onnx_export, lambda: export_network(load_network()))
        if b"QuantizeLinear" in graph:  # an operator name; parsing the graph would import onnx
            self.precision = "int8"

    def __call__(self, inputs: np.ndarray) -> list[np.ndarray]:
        starts = range(0, len(inputs), self._batch_size)
        batches = [self._run_batch(inputs[start : start + self._batch_size]) for start in starts]
        return [np.concatenate(output) for output in zip(*batches, strict=True)]

    def _run_batch(self, batch: np.ndarray) -> list[np.ndarray]:
        if self.backend == "onnx":
            return self._session.run(None, {"input": batch})
        import torch

        with torch.inference_mode():
            outputs = self._network(torch.tensor(np.ascontiguousarray(batch), device=self._device))
        if not isinstance(outputs, tuple):
            outputs = (outputs,)
        return [output.cpu().numpy() for output in outputs]


def is_onnx_available() -> bool:
    return all(find_spec(name) for name in ("onnxruntime", "onnx"))


def select_backend(device: str) -> str:
    """Return "onnx" or "torch" for a device name, without loading a model."""
    use_onnx = device == "cpu" and get_config().runtime == "onnx" and is_onnx_available()
    return "onnx" if use_onnx else "torch"


def softmax(logits: np.ndarray) -> np.ndarray:
    """Softmax over the last axis. Importing SciPy's would add a tenth to a short analysis."""
    exponentials = np.exp(logits - logits.max(-1, keepdims=True))
    return exponentials / exponentials.sum(-1, keepdims=True)


def open_session(graph: bytes) -> "InferenceSession":
    import onnxruntime

    onnxruntime.disable_telemetry_events()  # in case the host program imported it before Mien
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1  # callers parallelize over frames instead
    options.enable_mem_pattern = False  # it caches an allocation plan for every input shape
    options.log_severity_level = 4  # failures are raised as exceptions
    return onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])


def load_cached_session(
    onnx_export: OnnxExport, create_graph: Callable[[], bytes]
) -> "InferenceSession":
    return _load_export(onnx_export, create_graph)[0]


def _load_export(
    onnx_export: OnnxExport, create_graph: Callable[[], bytes]
) -> "tuple[InferenceSession, bytes]":
    """Return the session and graph, which is exported on first use and when its weights change."""
    path, fingerprint = onnx_export.path, f"{onnx_export.digest} {_EXPORT_VERSION}"
    with suppress(Exception):  # missing or corrupt; ONNX Runtime's errors share no base class
        graph = path.read_bytes()
        session = open_session(graph)
        if session.get_modelmeta().description == fingerprint:
            return session, graph

    import onnx

    with _export_lock:
        model = onnx.load_from_string(create_graph())
    model.doc_string = fingerprint
    graph = model.SerializeToString()
    if path.parent.is_dir():  # do not recreate a model directory that was deleted meanwhile
        # With a read-only directory, each process exports again.
        with suppress(OSError), write_atomically(path) as temporary_path:
            temporary_path.write_bytes(graph)
    return open_session(graph), graph


def export_onnx(
    network: "nn.Module", example: np.ndarray, dynamic_axes: Sequence[str] = ("batch",)
) -> bytes:
    """Export a network with one input. `dynamic_axes` names the leading axes of variable size."""
    import torch

    graph = io.BytesIO()
    with warnings.catch_warnings():
        # The tracing exporter is deprecated, but the dynamo exporter takes ten times as long.
        warnings.simplefilter("ignore")
        torch.onnx.export(
            network.eval(),
            (torch.from_numpy(example),),
            graph,  # type: ignore[arg-type]
            dynamo=False,
            opset_version=20,
            input_names=["input"],
            dynamic_axes={"input": dict(enumerate(dynamic_axes))},
        )
    return graph.getvalue()


def quantize_onnx(graph: bytes, calibration_batches: Iterable[np.ndarray], **options: Any) -> bytes:
    """Quantize a float32 graph to int8. `options` override those passed to `quantize_static`."""
    from onnxruntime.quantization import QuantFormat, QuantType, quantize_static

    feeds = ({"input": batch} for batch in calibration_batches)
    reader = SimpleNamespace(get_next=lambda: next(feeds, None))
    defaults = {
        "quant_format": QuantFormat.QOperator,
        "activation_type": QuantType.QUInt8,
        "per_channel": True,
        "reduce_range": True,  # 8-bit weights overflow on x86 processors without VNNI
    }
    logging.getLogger().addFilter(_is_not_quantizer_advice)
    with TemporaryDirectory() as directory:
        float_path, int8_path = Path(directory, "float.onnx"), Path(directory, "int8.onnx")
        float_path.write_bytes(graph)
        quantize_static(float_path, int8_path, reader, **defaults | options)
        return int8_path.read_bytes()


def _is_not_quantizer_advice(record: logging.LogRecord) -> bool:
    """The quantizer recommends a pre-processing step that PyTorch's exporter has already done."""
    return "onnxruntime" not in record.pathname
