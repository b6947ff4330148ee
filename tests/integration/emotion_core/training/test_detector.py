import json
import shutil

import cv2
import numpy as np
import pytest
import torch
from safetensors.torch import load_file

from emotion_core.faces.detector import FaceDetector
from emotion_core.faces.detector_config import DetectorConfig
from emotion_core.inference.model_store import save_network
from emotion_core.training.datasets.detector_tiles import TileKind, TileSet
from emotion_core.training.recipes.detector.teacher import load_teacher
from emotion_core.training.yunet import YuNet


@pytest.fixture
def teacher_path(data):
    return data / "models" / "face_detection_yunet_2023mar.onnx"


def copy_flickr8k(data, directory, split, count):
    """The first `count` images of one split, in the data set's layout."""
    source, list_name = data / "flickr8k", f"Flickr_8k.{split}Images.txt"
    names = (source / list_name).read_text().split()[:count]
    directory.mkdir()
    for path in (source / "captions.txt", *(source / "Images" / name for name in names)):
        shutil.copy(path, directory)
    (directory / list_name).write_text("\n".join(names))
    return directory


def test_the_teacher_in_pytorch_detects_what_yunet_does(data, teacher_path, tmp_path):
    config = DetectorConfig()
    save_network(tmp_path, "detector", config, load_teacher(teacher_path, config))
    image = cv2.resize(cv2.imread(str(data / "photos" / "five_people.jpg")), (480, 320))
    expected, (faces,) = (
        YuNet(teacher_path).detect_faces(image),
        FaceDetector(tmp_path).detect_faces([image]),
    )
    assert len(expected) == 5
    np.testing.assert_allclose(faces.confidence, expected.confidence, atol=1e-3)
    np.testing.assert_allclose(faces.landmarks, expected.landmarks, atol=3)  # box voting differs


def test_prepare_then_train(mien, data, teacher_path, tmp_path):
    flickr8k = copy_flickr8k(data, tmp_path / "flickr8k", "train", 20)
    output_directory = tmp_path / "model"
    command = ("train", "detector", "--teacher", teacher_path, "--out", output_directory)
    sources = (data / "grid" / "others", "--flickr8k", flickr8k)
    assert mien(*command, *sources, "--prepare-only")[0] == 0
    assert set(TileSet.load(output_directory / "tiles.npz").kinds) == set(TileKind)

    status, stdout, _ = mien(*command, "--epochs", 1, "--steps-per-epoch", 2, "--batch-size", 1)
    assert status == 0
    assert np.isfinite(json.loads(stdout)["epochs"][0]["validation_loss"])
    trained = load_file(output_directory / "model.safetensors")
    initial = load_teacher(teacher_path, DetectorConfig()).state_dict()
    assert not torch.equal(trained["stem.0.weight"], initial["stem.0.weight"])
    portrait = cv2.imread(str(data / "london" / "001_neutral.jpg"))
    assert len(FaceDetector(output_directory).detect_faces([portrait])[0]) == 1


def test_bad_training_input_gets_one_line(mien, teacher_path, tmp_path):
    command = ("train", "detector", "--teacher", teacher_path, "--out", tmp_path)
    status, _, stderr = mien(*command)
    assert (status, stderr.count("\n")) == (1, 1)
    assert "--flickr8k is required" in stderr
    (tmp_path / "tiles.npz").write_bytes(b"damaged")
    assert "the prepared data is damaged" in mien(*command)[2]


def test_the_shipped_detector_keeps_its_scores(mien, data, teacher_path, tmp_path):
    flickr8k = copy_flickr8k(data, tmp_path / "flickr8k", "dev", 100)
    london = tmp_path / "london"
    london.mkdir()
    shutil.copy(data / "london" / "people.csv", london)
    for row in (london / "people.csv").read_text().splitlines():
        if row.endswith(",black"):
            shutil.copy(data / "london" / f"{row.split(',')[0]}_neutral.jpg", london)

    sources = (data / "photos", "--flickr8k", flickr8k, "--london", london)
    status, stdout, _ = mien("evaluate", "detector", "--teacher", teacher_path, *sources)
    assert status == 0
    scores = json.loads(stdout)
    for agreement in (scores["media"], scores["flickr8k"]):
        assert agreement["verified_faces_kept"] >= 0.96 * agreement["verified_faces"] > 0
    dog_share = scores["flickr8k"]["dog_photos_with_face"]
    assert dog_share["model"] <= dog_share["teacher"]
    assert scores["london"]["found_in_low_light"]["black"]["model"] >= 0.9
    assert scores["london"]["one_face_in_filling_crop"]["model"] == 1
