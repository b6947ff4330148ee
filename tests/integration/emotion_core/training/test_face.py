"""Preparing, training and scoring the face network, with a stand-in for MediaPipe."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch

from emotion_core.faces.attribute_config import FaceConfig
from emotion_core.faces.attribute_pose import compute_angles, compute_axes
from emotion_core.faces.detector import FaceDetector
from emotion_core.training.datasets.face_patches import LANDMARKS, read_patches, write_patches
from emotion_core.training.datasets.face_preparation import PatchExtractor, extract_recordings
from emotion_core.training.datasets.face_sources import read_london
from emotion_core.training.datasets.face_teacher_worker import RECORD_LENGTH
from emotion_core.training.recipes.face import recipe
from emotion_core.training.recipes.face.augmentation import Augmenter
from emotion_core.training.recipes.face.evaluation import SOURCES


@pytest.fixture(scope="module")
def work_directory(data, tmp_path_factory):
    """Every source holds the same few portraits, with random labels."""
    directory, rng = tmp_path_factory.mktemp("patches"), np.random.default_rng(0)

    def label_image(bgr):
        record = rng.uniform(0.35, 0.65, RECORD_LENGTH).astype(np.float32)
        [[forward, up]] = compute_axes(rng.uniform(-20, 20, (1, 3)))
        record[52:61] = np.c_[np.cross(up, forward), up, forward].flat
        return record

    extractor = PatchExtractor(FaceDetector(), label_image, "report", rng)
    records = list(extract_recordings(extractor, read_london(data / "london")[-8:], 160))
    for record in records:
        record.turn_pitch[:] = rng.uniform(-20, 20, 2)
    for source, split in (*recipe.PARTS, *((source, "report") for source in SOURCES)):
        part = [replace(record, is_face=float(source != "surroundings")) for record in records]
        write_patches(directory / f"{source}-{split}.npz", [] if source == "openface" else part)
    return directory


def test_the_teacher_is_centred_on_the_patch(work_directory):
    landmarks = read_patches(work_directory / "lfw-train.npz")["landmarks"]
    assert landmarks.shape == (8, len(LANDMARKS), 3)
    assert np.abs(landmarks[..., :2].mean((0, 1))).max() < 0.03


def test_augmentation_moves_the_pixels_and_every_target_together():
    """The patch has one bright dot: the tip of the nose, on the side to which the head turns."""
    count, nose = 200, LANDMARKS.index(1)
    image, landmarks = torch.zeros(count, 96, 96), torch.full((count, len(LANDMARKS), 2), torch.nan)
    image[:, 46:50, 58:62], landmarks[:, nose], landmarks[:, -1] = 255, torch.tensor([0.25, 0]), 0
    batch = {
        "image": image,
        "landmarks": landmarks,
        "axes": torch.tensor(compute_axes(np.array([[30.0, 0, 0]] * count))).float(),
        "gaze": torch.zeros(count, 2),
        "orientation": torch.zeros(count, dtype=torch.long),
        "is_face": torch.ones(count),
        "warp": torch.zeros(count),
    }
    torch.manual_seed(0)
    result = Augmenter(image, 1, np.random.default_rng(0)).augment_batch(batch)
    weights, steps = result["crop"][:, 0], (torch.arange(64) * 2 + 1) / 64 - 1
    dot = (
        torch.stack([weights.sum(1) @ steps, weights.sum(2) @ steps], 1)
        / weights.sum((1, 2))[:, None]
    )
    torch.testing.assert_close(dot, result["landmarks"][:, nose], atol=0.02, rtol=0)
    direction = (dot - result["landmarks"][:, -1]) * torch.tensor([1, -1])
    assert torch.cosine_similarity(direction, result["axes"][:, 0, :2]).min() > 0.99
    roll = compute_angles(result["axes"].numpy())[:, 2]
    assert np.mean(np.rint(roll / 90) % 4 == result["orientation"].numpy()) > 0.95


@pytest.mark.parametrize("preset", ["gpu", "cpu"])
def test_each_preset_trains_a_model(mien, data, work_directory, tmp_path, monkeypatch, preset):
    full = recipe.PRESETS[preset]
    short = replace(
        full,
        assistant_epochs=1,
        student_epochs=min(full.student_epochs, 1),
        epoch_steps=2,
        batch_size=8,
        sprite_count=3,
        process_count=1,  # forking the multi-threaded test process could deadlock
    )
    monkeypatch.setitem(recipe.PRESETS, preset, short)
    status, output, _ = mien(
        "train", "face", data, "--work", work_directory, "--out", tmp_path, "--preset", preset
    )
    assert status == 0
    assert np.isfinite(list(json.loads(output).values())).all()
    config = json.loads((tmp_path / "config.json").read_text())
    assert config["architecture"] == ("residual" if full.student_epochs else "mobile")


def test_evaluation_scores_every_action_unit(mien, data, work_directory):
    status, output, _ = mien("evaluate", "face", data, "--work", work_directory)
    scores = json.loads(output)
    assert status == 0
    assert set(scores["r_with_teacher_acted_speech"]) >= set(FaceConfig().action_units)
    assert scores["london"]["all"]["people"] == 4
    assert scores["reasons_lfw"] == {"measured": 8}


def test_missing_inputs_are_named(mien, data, work_directory, tmp_path):
    status, _, error = mien("evaluate", "face", tmp_path, "--work", tmp_path)
    assert (status, "acted_speech/ is missing" in error) == (1, True)
    status, _, error = mien("evaluate", "face", data, "--work", tmp_path)
    assert (status, "--teacher-python" in error) == (1, True)
    weights = shutil.copy(data / "london/people.csv", tmp_path / "wrong.onnx")
    options = "--work", work_directory, "--out", tmp_path / "out", "--initial-weights", weights
    status, _, error = mien("train", "face", data, *options)
    assert (status, "wrong.onnx: expected MobileFaceNet.onnx" in error) == (1, True)
