"""The ONNX exports that the CPU runs, against the PyTorch networks that they come from."""

import shutil
import sys

import numpy as np
import pytest
import torch

from emotion_core import MienError
from emotion_core.expression.anchors import load_average_faces
from emotion_core.expression.classifier import ExpressionClassifier, load_expression_network
from emotion_core.inference import runtime
from emotion_core.inference.model_store import find_model, save_network
from emotion_core.inference.runtime import NetworkRunner, OnnxExport, export_onnx, quantize_onnx
from emotion_core.micro.classifier import MicroClassifier

pytestmark = pytest.mark.skipif(not runtime.is_onnx_available(), reason="requires ONNX Runtime")

HAPPY_CROPS = load_average_faces()["happy"]
IMAGES = np.random.default_rng(0).random((5, 1, 8, 8), np.float32)


@pytest.fixture
def model_directory(tmp_path):
    return shutil.copytree(find_model("expression", "shipped").directory, tmp_path / "model")


@pytest.fixture
def create_runner(tmp_path):
    """A factory of runners for one convolution, which share an export file."""
    torch.manual_seed(0)
    network = torch.nn.Conv2d(1, 2, 3)

    def create_instance(export_network=lambda network: export_onnx(network, IMAGES)):
        export = OnnxExport(tmp_path / "cpu.onnx", "digest")
        return NetworkRunner(export, "cpu", lambda: network, export_network, 2)

    return create_instance


@pytest.mark.parametrize("absent_module", ["onnx", "onnxruntime"])
def test_pytorch_is_used_where_onnx_is_absent(create_runner, monkeypatch, absent_module):
    expected = create_runner()
    monkeypatch.setitem(sys.modules, absent_module, None)
    runner = create_runner()
    assert (expected.backend, runner.backend, runner.precision) == ("onnx", "torch", "float32")
    flipped = IMAGES[..., ::-1]  # a negative stride, as from BGR to RGB
    assert runner(flipped)[0] == pytest.approx(expected(flipped)[0], abs=1e-5)


def test_dynamic_axes_allow_other_image_sizes(create_runner):
    axes = ("batch", "channels", "height", "width")
    runner = create_runner(lambda network: export_onnx(network, IMAGES, axes))
    assert runner(np.zeros((3, 1, 12, 20), np.float32))[0].shape == (3, 2, 10, 18)
    assert runner.precision == "float32"


def test_a_quantized_export_reports_int8_when_created_and_when_cached(create_runner):
    runner = create_runner(lambda network: quantize_onnx(export_onnx(network, IMAGES), [IMAGES]))
    assert (runner.precision, create_runner(None).precision) == ("int8", "int8")


def test_a_corrupt_export_in_a_read_only_directory_is_recreated(
    create_runner, monkeypatch, tmp_path
):
    def deny_write(path):
        raise PermissionError(path)

    expected = create_runner()(IMAGES)[0]
    (tmp_path / "cpu.onnx").write_bytes(b"truncated")
    monkeypatch.setattr(runtime, "write_atomically", deny_write)
    assert create_runner()(IMAGES)[0] == pytest.approx(expected)


@pytest.mark.parametrize("count", [1, 3, 35])
def test_htnets_export_agrees_with_pytorch(monkeypatch, count):
    maps = np.random.default_rng(count).integers(0, 256, (count, 28, 28, 3), np.uint8)
    actual = MicroClassifier(device="cpu").classify(maps)
    monkeypatch.setenv("MIEN_RUNTIME", "torch")
    expected = MicroClassifier(device="cpu").classify(maps)
    assert actual.category_scores == pytest.approx(expected.category_scores, abs=1e-4)
    assert actual.emotion_scores == pytest.approx(expected.emotion_scores, abs=1e-4)


def test_scores_do_not_depend_on_the_batch():
    classifier = ExpressionClassifier(device="cpu")
    unbatched = np.concatenate([classifier.predict_scores(crop[None]) for crop in HAPPY_CROPS])
    assert classifier.predict_scores(HAPPY_CROPS) == pytest.approx(unbatched, abs=1e-3)


def test_new_weights_replace_a_stale_export(model_directory):
    network = load_expression_network(find_model("expression", model_directory))
    sad_index = network.config.labels.index("sad")
    with torch.no_grad():
        network.head.bias[sad_index] += 100
    save_network(model_directory, "expression", network.config, network)
    classifier = ExpressionClassifier(model_directory, "cpu")
    assert (classifier.predict_scores(HAPPY_CROPS).argmax(1) == sad_index).all()
    graph = (model_directory / runtime.EXPORT_FILE).read_bytes()
    assert classifier.digest.encode() in graph and b"QLinearConv" in graph


def test_a_network_that_int8_would_degrade_stays_in_float32(model_directory):
    network = load_expression_network(find_model("expression", model_directory))
    with torch.no_grad():
        # One unused channel takes up the whole quantization range.
        network.stages[-1][-1].bn2.bias[0] = 1e4
        network.head.weight[:, 0] = 0
    save_network(model_directory, "expression", network.config, network)
    ExpressionClassifier(model_directory, "cpu")
    assert b"QLinearConv" not in (model_directory / runtime.EXPORT_FILE).read_bytes()


def test_an_export_does_not_substitute_for_missing_weights(model_directory):
    (model_directory / "model.safetensors").unlink()
    with pytest.raises(MienError, match=r"has no model\.safetensors"):
        ExpressionClassifier(model_directory, "cpu")
