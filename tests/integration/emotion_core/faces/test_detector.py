import shutil
import subprocess
import sys

import cv2
import numpy as np
import pytest
from skimage.data import astronaut

from emotion_core.errors import MienError
from emotion_core.faces.detector import FaceDetector
from emotion_core.inference.model_store import find_model

FACE_CENTRE = (224, 120)  # in the astronaut portrait, whose face is about 115 pixels high


@pytest.fixture(scope="module")
def detector():
    return FaceDetector("shipped", "cpu")


@pytest.fixture(scope="module")
def portrait():
    return np.ascontiguousarray(astronaut()[..., ::-1])


def crop_portrait(portrait, size, scale, degrees=0):
    matrix = cv2.getRotationMatrix2D(FACE_CENTRE, -degrees, scale)
    matrix[:, 2] += size / 2 - np.array(FACE_CENTRE)
    return cv2.warpAffine(portrait, matrix, (size, size))


@pytest.mark.parametrize(
    ("size", "scale"), [(64, 0.15), (128, 0.6), (300, 2), (640, 3), (640, 4), (1024, 7), (1024, 10)]
)
def test_a_face_of_any_size_is_detected_once(detector, portrait, size, scale):
    (faces,) = detector.detect_faces([crop_portrait(portrait, size, scale)])
    assert len(faces) == 1
    assert faces.xywh[0, 3] == pytest.approx(min(size, 115 * scale), rel=0.2)
    assert faces.centres[0] == pytest.approx([size / 2] * 2, abs=15 * scale)


@pytest.mark.parametrize("degrees", [-30, 30])
def test_a_tilted_face_is_detected(detector, portrait, degrees):
    (faces,) = detector.detect_faces([crop_portrait(portrait, 160, 0.6, degrees)])
    assert len(faces) == 1
    assert faces.centres[0] == pytest.approx([80, 80], abs=12)


def test_a_batch_of_mixed_sizes_equals_single_calls_on_both_backends(
    detector, portrait, monkeypatch
):
    close_ups = [crop_portrait(portrait, 128, scale) for scale in (0.4, 0.6)]
    images = [close_ups[0], portrait, np.zeros((128, 128, 3), "u1"), close_ups[1], portrait[:301]]
    expected = [detector.detect_faces([image])[0] for image in images]
    assert [len(faces) for faces in expected] == [1, 1, 0, 1, 1]
    monkeypatch.setenv("MIEN_RUNTIME", "torch")
    for backend in (detector, FaceDetector("shipped", "cpu")):
        for faces, single in zip(backend.detect_faces(images), expected, strict=True):
            np.testing.assert_allclose(faces.xywh, single.xywh, atol=0.01)
            np.testing.assert_allclose(faces.landmarks, single.landmarks, atol=0.01)
            np.testing.assert_allclose(faces.confidence, single.confidence, atol=1e-4)


@pytest.mark.parametrize("shape", [(1, 1), (3, 700), (257, 257)])
@pytest.mark.parametrize("level", [0, 10, 255])
def test_flat_and_noisy_images_have_no_face(detector, shape, level):
    flat = np.full((*shape, 3), level, np.uint8)
    noisy = np.random.default_rng(0).normal(flat, 3).clip(0, 255).astype(np.uint8)
    assert [len(faces) for faces in detector.detect_faces([flat, noisy])] == [0, 0]


def test_an_empty_batch_gives_no_results(detector):
    assert detector.detect_faces([]) == []


def test_the_environment_selects_a_directory_whose_export_is_rebuilt(
    detector, portrait, tmp_path, monkeypatch
):
    for name in ("config.json", "model.safetensors"):
        shutil.copy(detector.source.directory / name, tmp_path)
    monkeypatch.setenv("MIEN_DETECTOR_MODEL", str(tmp_path))
    copy = FaceDetector(device="cpu")
    assert (tmp_path / "cpu.onnx").is_file()
    assert copy.digest == detector.digest
    np.testing.assert_allclose(
        *(d.detect_faces([portrait])[0].xywh for d in (copy, detector)), atol=0.01
    )


def test_a_model_of_another_kind_is_rejected():
    with pytest.raises(MienError, match="not detector"):
        FaceDetector(find_model("expression", "shipped").directory)


def test_the_shipped_export_runs_without_importing_torch():
    code = (
        "import sys, numpy; from emotion_core.faces.detector import FaceDetector;"
        "FaceDetector('shipped', 'cpu').detect_faces([numpy.zeros((64, 64, 3), 'u1')]);"
        "print('torch' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"
