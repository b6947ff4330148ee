"""CUDA gives the CPU's results, within the error of bfloat16 and int8."""

import numpy as np
import pytest
import torch

from annotate.models import list_retrained_models
from annotate.retraining import retrain_workspace
from annotate.splits import SplitScheme
from emotion_core import Engine, Settings, Workspace
from emotion_core.caption import backbone
from emotion_core.caption.captioner import load_captioner
from emotion_core.faces.detector import FaceDetector
from mien import examples
from tests.support.caption_hub import download_hub_files
from tests.support.stripes import store_striped_labels

pytestmark = [
    pytest.mark.cuda,
    pytest.mark.skipif(not torch.cuda.is_available(), reason="requires an NVIDIA GPU"),
]
DEVICES = ("cuda", "cpu")


def test_expression_scores():
    photo = np.ascontiguousarray(examples.create_photo()[..., ::-1])
    engines = [Engine(device=device) for device in DEVICES]
    actual, expected = (engine.analyse_image(photo) for engine in engines)
    assert [str(engine.classifier.device) for engine in engines] == list(DEVICES)
    assert len(actual) == 2
    for face, reference in zip(actual, expected, strict=True):
        assert face.scores == pytest.approx(reference.scores, abs=0.05)


def test_micro_scores():
    maps = np.random.default_rng(0).integers(256, size=(40, 28, 28, 3), dtype="u1")
    actual, expected = (Engine(device=device).micro.classify(maps) for device in DEVICES)
    assert actual.emotion_scores == pytest.approx(expected.emotion_scores, abs=0.02)


def test_detector_boxes():
    actual, expected = (
        FaceDetector(device=device).detect_faces([examples.create_photo()])[0].xywh
        for device in DEVICES
    )
    assert len(actual) == 2 and np.sort(actual, 0) == pytest.approx(np.sort(expected, 0), abs=2)


def test_video_summary(example_clip, tmp_path):
    actual, expected = (
        Engine(device=device)
        .analyse_video(example_clip, Settings(start=9), workspace=Workspace(tmp_path / str(index)))
        .summary()
        for index, device in enumerate(DEVICES)
    )
    assert len(actual) == 2
    for row, reference in zip(actual, expected, strict=True):
        assert row == pytest.approx(reference, abs=0.1)


def test_captions():
    download_hub_files(backbone.REPO, "model.safetensors")
    actual, expected = (
        load_captioner(device=name).caption([examples.create_photo()])[0] for name in DEVICES
    )
    assert actual.text in (expected.text, *expected.alternatives)  # close beams may swap


@pytest.mark.parametrize(("task", "kind"), [("frame", "expression"), ("event", "micro")])
def test_retraining(workspace, monkeypatch, task, kind):
    store_striped_labels(workspace, task)
    for device in DEVICES:
        monkeypatch.setenv("MIEN_DEVICE", device)
        retrain_workspace(workspace, task, SplitScheme())
    assert [model["after"] for model in list_retrained_models(workspace, kind)] == [1, 1]
