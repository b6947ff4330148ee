"""`mien train expression` and `mien evaluate expression`, and uses of the trained model."""

import json
import shutil
from dataclasses import replace

import cv2
import numpy as np
import pytest
import torch
from typer.testing import CliRunner

from emotion_core import Engine, MienError
from emotion_core.expression.classifier import ExpressionClassifier, load_expression_network
from emotion_core.expression.config import ExpressionConfig
from emotion_core.expression.network import ExpressionNet
from emotion_core.inference.model_store import save_network
from emotion_core.storage.personal_store import PersonalStore
from emotion_core.training.datasets.face_set import FaceSet
from emotion_core.training.datasets.fer2013 import read_face_dataset
from emotion_core.training.recipes.expression.finetune import TunableExpression
from emotion_core.training.recipes.expression.presets import PRESETS
from emotion_core.training.recipes.expression.recipe import split_dataset, train_expression
from emotion_core.training.recipes.expression.task import ExpressionTask
from emotion_core.training.recipes.personal.archive import create_archive, install_archive
from emotion_core.training.recipes.personal.fit import fit_personal_model
from mien.cli import app
from tests.support.faces import draw_stripes
from tests.support.tables import read_csv_rows

CLASSIC = PRESETS["classic"]
OPTIONS = ("--preset", "classic", "--classes", "Happiness, sad")


@pytest.fixture(scope="module")
def faces_directory(tmp_path_factory):
    root, rng = tmp_path_factory.mktemp("faces"), np.random.default_rng(0)
    for split, count in (("Train", 60), ("test", 10)):
        for upright, name in ((0, "Happiness"), (1, "sad"), (1, "bored")):
            (directory := root / split / name).mkdir(parents=True)
            for number in range(count):
                cv2.imwrite(str(directory / f"{number}.png"), draw_stripes(upright, rng))
    return root


@pytest.fixture(scope="module")
def classic_model(faces_directory, tmp_path_factory):
    output_directory = tmp_path_factory.mktemp("run") / "=my|model"
    command = [
        "train",
        "expression",
        str(faces_directory),
        "--out",
        str(output_directory),
        *OPTIONS,
        "--epochs",
        "6",
    ]
    assert CliRunner().invoke(app, command, catch_exceptions=False).exit_code == 0
    return output_directory


def make_imbalanced_set(counts):
    """Random images with the class sizes `counts`. Each image occurs twice."""
    truth = np.repeat(np.arange(len(counts)), counts)
    crops = np.random.default_rng(0).integers(256, size=(len(truth) // 2, 48, 48), dtype="u1")
    targets = np.eye(len(counts), dtype="f4")[truth]
    return FaceSet(tuple("abc"[: len(counts)]), crops.repeat(2, 0), targets, truth)


def test_classic_network_layer_shapes():
    network = ExpressionNet(CLASSIC.config)
    assert [tuple(p.shape) for p in network.parameters() if p.ndim > 1] == [
        (32, 1, 3, 3),
        (64, 32, 3, 3),
        (128, 64, 3, 3),
        (128, 128 * 6 * 6),
        (8, 128),
    ]


@pytest.mark.parametrize("seed", range(3))
def test_split_is_stratified_and_keeps_duplicates_together(seed):
    parts = split_dataset(make_imbalanced_set([400, 40]), CLASSIC, seed)
    assert {name: np.bincount(part.truth).tolist() for name, part in parts.items()} == {
        "train": [280, 28],
        "validation": [60, 6],
        "test": [60, 6],
    }
    assert sum(len(set(part.hashes)) for part in parts.values()) == 220
    with pytest.raises(MienError, match="two classes with 3 different images"):
        split_dataset(make_imbalanced_set([400, 4]), CLASSIC, seed)


def test_oversampling_and_class_weights_balance_the_loss():
    train = make_imbalanced_set([400, 100, 16])
    task = ExpressionTask(train, train, "", CLASSIC.task_settings)
    class_counts = np.bincount(train.truth[task.sample_epoch_order(np.random.default_rng(1))])
    assert class_counts[2] > 3 * 16
    assert class_counts * task.class_weights.numpy() == pytest.approx(
        [len(train) / 3] * 3, rel=0.01
    )


def test_test_set_does_not_affect_weights(faces_directory, tmp_path, monkeypatch):
    data = read_face_dataset(faces_directory).select_classes(["happy", "sad"])
    train_expression(data, tmp_path / "plain", "classic", epochs=1)

    def split_with_altered_test_set(*arguments):
        parts = split_dataset(*arguments)
        return parts | {"test": replace(parts["test"], crops=parts["test"].crops.mT.copy())}

    monkeypatch.setattr(
        "emotion_core.training.recipes.expression.recipe.split_dataset", split_with_altered_test_set
    )
    train_expression(data, tmp_path / "other", "classic", epochs=1)
    for name, same in (("model.safetensors", True), ("scores.json", False)):
        assert (len({path.read_bytes() for path in tmp_path.glob(f"*/{name}")}) == 1) == same


def test_training_learns_reports_and_refuses_other_settings(mien, faces_directory, classic_model):
    scores = json.loads((classic_model / "scores.json").read_text())
    assert scores["parts"] == {"train": 84, "validation": 18, "test": 18}
    assert (scores["split"], list(scores["classes"])) == ("test", ["happy", "sad"])
    assert scores["accuracy"] >= 0.9
    assert {"curves.csv", "confusion.csv", "report.html"} < {
        p.name for p in classic_model.iterdir()
    }
    command = ("train", "expression", faces_directory, "--out", classic_model, *OPTIONS)
    assert json.loads(mien(*command, "--epochs", 6)[1]) == scores
    assert "other data or settings" in mien(*command, "--epochs", 7)[2]


@pytest.mark.parametrize("name", ["model.safetensors", "scores.json", "curves.csv"])
def test_train_preserves_modified_outputs(mien, faces_directory, classic_model, tmp_path, name):
    directory = shutil.copytree(classic_model, tmp_path / "model")
    (directory / name).write_text("modified")
    command = ("train", "expression", faces_directory, "--out", directory, *OPTIONS)
    status, _, stderr = mien(*command, "--epochs", 6)
    assert status == 1 and f"{name}: changed since Mien wrote it" in stderr
    assert (directory / name).read_text() == "modified"


def test_evaluate_replaces_only_its_own_outputs(mien, faces_directory, classic_model, tmp_path):
    command = ("evaluate", "expression", faces_directory, "--classes", "happy,sad", "--out")
    (tmp_path / "confusion.csv").write_text("foreign")
    assert "confusion.csv: not written by Mien" in mien(*command, tmp_path)[2]
    assert (tmp_path / "confusion.csv").read_text() == "foreign"
    assert not (tmp_path / "scores.json").exists()

    (tmp_path / "confusion.csv").rename(tmp_path / "notes.csv")
    assert mien(*command, tmp_path)[0] == 0
    scores = json.loads(mien(*command, tmp_path, "--model", classic_model, "--distorted")[1])
    assert json.loads((tmp_path / "scores.json").read_text()) == scores
    assert {"accuracy_with_blur", "accuracy_with_compress"} < set(scores)
    assert (tmp_path / "notes.csv").read_text() == "foreign"

    training_scores = (classic_model / "scores.json").read_bytes()
    assert mien(*command, classic_model)[0] == 1
    assert (classic_model / "scores.json").read_bytes() == training_scores


def test_missing_class_error_suggests_classes_option(mien, faces_directory, classic_model):
    command = ("evaluate", "expression", faces_directory, "--model", classic_model)
    assert "add --classes happy,sad" in mien(*command)[2]
    assert json.loads(mien(*command, "--classes", "happy,sad")[1])["accuracy"] >= 0.9


def test_evaluate_compares_several_models(mien, faces_directory, classic_model, tmp_path):
    models = ("--model", classic_model, "--model", "shipped", "--classes", "happy,sad")
    table = mien("evaluate", "expression", faces_directory, *models, "--out", tmp_path)[
        1
    ].splitlines()
    assert [line.split()[1] for line in table[2:]] == [r"=my\|model", "shipped"]
    custom, shipped = read_csv_rows(tmp_path / "comparison.csv")
    assert list(custom.values())[:4] == ["'=my|model", "classic", "folder names", "0.68 M"]
    assert custom["CPU time"].endswith(" min") and shipped["CPU time"] == "–"
    scores = json.loads((tmp_path / "2-shipped" / "scores.json").read_text())
    assert shipped["Accuracy"] == f"{scores['accuracy']:.1%}"


def test_classic_model_supports_analysis_tuning_and_personalization(
    classic_model, example_clip, mien, workspace, tmp_path
):
    assert (
        mien("video", example_clip, "--model", classic_model, "--out", tmp_path, "--end", 1)[0] == 0
    )
    header = (tmp_path / example_clip.stem / "frames.csv").read_text().splitlines()[0]
    assert "happy,sad" in header and "neutral" not in header

    rng = np.random.default_rng(1)
    crops = np.stack([draw_stripes(n // 8, rng) for n in range(16)])
    tuned = TunableExpression(classic_model)
    tuned.fine_tune(crops, ["happy"] * 8 + ["smug"] * 8)
    tuned.save(tmp_path / "tuned")
    assert Engine(tmp_path / "tuned").classifier.labels == ("happy", "sad", "smug")

    general, archive = Engine(classic_model).classifier, tmp_path / "own.zip"
    fitted = fit_personal_model(general, {"sad": crops[:8], "happy": crops[8:]})
    assert fitted.report.after >= fitted.report.before
    fitted.save(tmp_path / "own")
    create_archive(tmp_path / "own", archive)
    install_archive(archive, "own.zip", general, PersonalStore(workspace))
    with pytest.raises(MienError, match="another kind of network"):
        install_archive(archive, "own.zip", ExpressionClassifier(), PersonalStore(workspace))


@pytest.mark.parametrize("config", [ExpressionConfig(widths=(8,), depths=(1,)), CLASSIC.config])
@torch.no_grad()
def test_mirror_averaging_applies_only_in_eval_mode(config):
    torch.manual_seed(0)
    plain = ExpressionNet(config)
    mirror_averaged = ExpressionNet(replace(config, average_mirror=True))
    mirror_averaged.load_state_dict(plain.state_dict())
    crops = torch.randint(256, (3, 48, 48))
    assert torch.equal(mirror_averaged.extract_features(crops), plain.extract_features(crops))
    mean = (plain.eval().extract_features(crops) + plain.extract_features(crops.flip(2))) / 2
    assert torch.allclose(mirror_averaged.eval().extract_features(crops), mean, atol=1e-5)
    assert not torch.allclose(plain.extract_features(crops), mean, atol=1e-5)


def test_network_with_equal_biases_can_be_exported(tmp_path):
    network = ExpressionNet(ExpressionConfig(widths=(8,), depths=(1,))).eval()
    save_network(tmp_path, "expression", network.config, network)
    crops = np.random.default_rng(0).integers(256, size=(2, 48, 48), dtype="u1")
    expected = network(torch.from_numpy(crops)).softmax(1).detach().numpy()
    assert ExpressionClassifier(tmp_path).predict_scores(crops) == pytest.approx(expected, abs=0.04)


def test_missing_config_fields_take_their_defaults(engine):
    assert load_expression_network(engine.classifier.source).config == ExpressionConfig()
