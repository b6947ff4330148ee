import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image
from typer.testing import CliRunner

from emotion_core.errors import Cancelled, MienError
from emotion_core.micro.classifier import MicroClassifier
from emotion_core.micro.config import HTNetConfig
from emotion_core.micro.crop import CROPS
from emotion_core.micro.labels import CATEGORIES, EMOTIONS, UNKNOWN
from emotion_core.micro.linear import LogisticRegressionHead, extract_linear_features
from emotion_core.training.datasets.flow_maps import read_flow_set
from emotion_core.training.recipes.micro import recipe as recipe_module
from emotion_core.training.recipes.micro.evaluation import LEAKY_SCORE_KEY, leave_one_subject_out
from emotion_core.training.recipes.micro.phases import (
    SubjectSplit,
    fit_categories,
    fit_emotions,
    fit_linear_head,
    pretrain_network,
)
from emotion_core.training.recipes.micro.recipe import train_micro
from emotion_core.training.recipes.micro.settings import Recipe, TransferSettings, build_search_grid
from emotion_core.training.recipes.micro.synthetic import generate_synthetic_batch
from mien.cli import app
from tests.support.tables import read_csv_rows

TINY_RECIPE = Recipe(HTNetConfig(dim=16), pretrain_steps=0, epochs=2, transfer_epochs=2)
SEARCH_RECIPE = replace(
    TINY_RECIPE, tunings=build_search_grid([1e-5, 1e-2], [128], [0.2]), validate=True
)


@pytest.fixture(scope="module")
def maps_directory(tmp_path_factory):
    """Synthetic maps of four subjects in two data sets. One subject name is a formula."""
    root = tmp_path_factory.mktemp("maps_wide")
    torch.manual_seed(0)
    batch = generate_synthetic_batch(240, CROPS["wide"])
    lines = ["file,dataset,subject,category,emotion"]
    for index, (flow, category, emotion, _) in enumerate(zip(*batch, strict=True)):
        image = (128 + 20 * flow).clamp(0, 255).byte().permute(1, 2, 0).numpy()
        Image.fromarray(image).save(root / f"{index}.png")
        name = "" if emotion == UNKNOWN else EMOTIONS[emotion]
        subject = ["=a", "b", "c", "d"][index % 4]
        lines.append(f"{index}.png,set{index % 2},{subject},{CATEGORIES[category]},{name}")
    (root / "labels.csv").write_text("\n".join(lines))
    return root


@pytest.fixture(scope="module")
def samples(maps_directory):
    return read_flow_set(maps_directory, crop="wide")


def shuffle_labels(samples, indices):
    order = np.arange(len(samples))
    order[indices] = np.random.default_rng(0).permutation(order[indices])
    labels = {name: getattr(samples, name)[order] for name in ("category", "emotion", "units")}
    return replace(samples, **labels)


def test_only_shuffled_labels_score_at_chance(tmp_path, data):
    samples = read_flow_set(data / "micro")
    groups = np.unique(samples.subjects, return_inverse=True)[1] % 2  # two folds are enough
    samples, recipe = replace(samples, subjects=groups.astype(str)), replace(TINY_RECIPE, epochs=8)
    true = leave_one_subject_out(samples, recipe, tmp_path / "true")
    chance = leave_one_subject_out(shuffle_labels(samples, np.s_[:]), recipe, tmp_path / "shuffled")
    assert true["category"]["uar"] > 0.55
    assert chance["category"]["uar"] == pytest.approx(1 / 3, abs=0.07)
    assert chance["emotion"]["uar"] == pytest.approx(1 / 6, abs=0.1)
    assert chance[LEAKY_SCORE_KEY]["category"] != chance["category"]["uf1"]


@pytest.mark.parametrize("recipe", [TINY_RECIPE, SEARCH_RECIPE])
def test_test_subject_does_not_affect_its_fold(tmp_path, samples, recipe):
    subject_rows = np.flatnonzero(samples.subjects == "b")
    maps = samples.views["wide"].copy()
    maps[subject_rows[1:]] = 255 - maps[subject_rows[1:]]
    changed = replace(shuffle_labels(samples, subject_rows), views={"wide": maps})
    first_predictions = []
    for name, version in (("plain", samples), ("changed", changed)):
        leave_one_subject_out(version, recipe, tmp_path / name, ["b"])
        row = read_csv_rows(tmp_path / name / "predictions.csv")[0]
        first_predictions.append([row[column] for column in (*CATEGORIES, "emotion")])
    assert first_predictions[0] == first_predictions[1]


@pytest.mark.parametrize("seed", range(5))
def test_validation_subjects_are_not_trained_on(samples, seed):
    split = SubjectSplit.from_samples(samples, replace(SEARCH_RECIPE, seed=seed))
    assert len(split.train) + len(split.validation) == len(samples)
    assert len(split.validation.filter_emotion_labelled())
    assert not set(split.train.subjects) & set(split.validation.subjects)


def test_linear_head_minimizes_balanced_penalized_loss(samples):
    maps, categories = samples.get_inputs("wide"), torch.from_numpy(samples.category)
    head = LogisticRegressionHead()
    fit_linear_head(head, maps, categories)
    weight = head.weight.clone().requires_grad_()
    logits = extract_linear_features(maps) @ weight
    loss = torch.nn.functional.cross_entropy(logits, categories, 1 / categories.bincount())
    (loss + 0.06 * weight.square().sum()).backward()
    assert weight.abs().max() > 0.01 and weight.grad.abs().max() < 1e-3


def test_transfer_trains_only_the_emotion_branch(samples):
    split = SubjectSplit.from_samples(samples, TINY_RECIPE)
    category_network, _ = fit_categories(pretrain_network(TINY_RECIPE), split, TINY_RECIPE)
    emotion_network, _ = fit_emotions(category_network, split, TINY_RECIPE, TransferSettings())
    before = category_network.state_dict()
    changed = [
        name
        for name, value in emotion_network.state_dict().items()
        if not torch.equal(value, before[name])
    ]
    assert {".".join(name.split(".")[:2]) for name in changed} == {
        "emotion_top.level",
        "emotion_top.head",
    }


def test_resumed_search_equals_uninterrupted_search(tmp_path, samples, monkeypatch):
    uninterrupted = leave_one_subject_out(samples, SEARCH_RECIPE, tmp_path / "unbroken", ["b", "c"])
    trial, calls = recipe_module._run_trial, []

    def cancel_fourth_trial(*arguments):
        calls.append(arguments)
        if len(calls) == 4:
            raise Cancelled
        return trial(*arguments)

    monkeypatch.setattr(recipe_module, "_run_trial", cancel_fourth_trial)
    with pytest.raises(Cancelled):
        leave_one_subject_out(samples, SEARCH_RECIPE, tmp_path, ["b", "c"])
    assert leave_one_subject_out(samples, SEARCH_RECIPE, tmp_path, ["b", "c"]) == uninterrupted
    assert len(calls) == 5
    assert read_csv_rows(tmp_path / "grid.csv") == read_csv_rows(tmp_path / "unbroken" / "grid.csv")
    for fold in read_csv_rows(tmp_path / "folds.csv"):
        trials = [
            row for row in read_csv_rows(tmp_path / "grid.csv") if row["subject"] == fold["subject"]
        ]
        best = max(
            trials, key=lambda row: (float(row["validation_uf1"]), float(row["validation_uar"]))
        )
        assert (fold["learning_rate"], fold["emotion_epoch"]) == (
            best["learning_rate"],
            best["epoch"],
        )

    with pytest.raises(MienError, match="other data or settings"):
        leave_one_subject_out(samples, replace(SEARCH_RECIPE, seed=1), tmp_path)


def test_three_class_data_trains_but_cannot_be_searched(tmp_path, samples):
    plain = replace(samples, emotion=np.full(len(samples), UNKNOWN))
    assert "emotion" not in leave_one_subject_out(plain, TINY_RECIPE, tmp_path / "plain", ["b"])
    with pytest.raises(MienError, match="six-class labels"):
        leave_one_subject_out(plain, SEARCH_RECIPE, tmp_path / "search", ["b"])


def test_invalid_arguments_raise(tmp_path, samples):
    with pytest.raises(MienError, match="no subject 'z'"):
        leave_one_subject_out(samples, TINY_RECIPE, tmp_path, ["z"])
    with pytest.raises(MienError, match="two or more"):
        leave_one_subject_out(samples.select_rows(samples.subjects == "b"), TINY_RECIPE, tmp_path)
    with pytest.raises(MienError, match="dropout"):
        build_search_grid(dropouts=[1.0])


def test_only_the_same_run_overwrites_a_model(tmp_path, samples):
    recipe = replace(TINY_RECIPE, epochs=1, transfer_epochs=1, linear=False)
    assert train_micro(samples, recipe, tmp_path) == train_micro(samples, recipe, tmp_path)
    (tmp_path / "training.json").write_text("modified")
    with pytest.raises(MienError, match=r"training\.json: changed since"):
        train_micro(samples, recipe, tmp_path)
    with pytest.raises(MienError, match="other data or settings"):
        train_micro(samples.select_rows(samples.subjects != "b"), recipe, tmp_path)
    shutil.rmtree(tmp_path / "progress")
    with pytest.raises(MienError, match="holds a model already"):
        train_micro(samples, recipe, tmp_path)


@pytest.mark.parametrize(
    "option", ["--subject=b", "--no-linear", "--whole-face", "--pretrain-steps=0", "--dropout=0"]
)
def test_scoring_a_saved_model_refuses_training_options(mien, maps_directory, option):
    status, _, message = mien("evaluate", "micro", maps_directory, "--model", "shipped", option)
    assert status == 1 and f"{option.partition('=')[0]} is for training" in message


def test_default_grid_has_18_points():
    assert len(build_search_grid()) == 18
    assert {tuning.batch_size for tuning in build_search_grid(batch_sizes=[32])} == {32}


def test_train_and_evaluate_commands(tmp_path, maps_directory, monkeypatch):
    from_preset = Recipe.from_preset  # no option sets `transfer_epochs`
    monkeypatch.setattr(
        Recipe, "from_preset", lambda *args: replace(from_preset(*args), transfer_epochs=1)
    )

    def run_command(command, *options):
        arguments = [command, "micro", maps_directory, "--crop", "wide", *options]
        result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
        return json.loads(result.stdout), result.stderr

    fast_options = ("--pretrain-steps", 2, "--epochs", 1, "--regions")
    summary, _ = run_command("train", "--out", tmp_path / "model", *fast_options)
    assert (summary["samples"], summary["subjects"]) == (240, 4)
    assert MicroClassifier(tmp_path / "model").config.regions

    _, messages = run_command("evaluate", "--model", tmp_path / "model")
    assert "trained on 4 subjects" in messages

    scores, _ = run_command(
        "evaluate", "--out", tmp_path, "--subject", "=a", "--subject", "B", *fast_options
    )
    predictions = read_csv_rows(tmp_path / "predictions.csv")
    is_correct = [row["category"] == row["true_category"] for row in predictions]
    assert scores["category"]["accuracy"] == pytest.approx(np.mean(is_correct), abs=1e-4)
    assert {name: part["samples"] for name, part in scores["category"]["datasets"].items()} == {
        "set0": 60,
        "set1": 60,
    }
    assert [row["subject"] for row in read_csv_rows(tmp_path / "folds.csv")] == ["'=a", "b"]
    assert predictions[0]["subject"] == "'=a"
    assert len(read_csv_rows(tmp_path / "emotion" / "confusion.csv")) == 6

    (tmp_path / "predictions.csv").write_text("modified")
    for options in (("--model", "shipped"), ("--subject", "b", *fast_options)):
        with pytest.raises(MienError, match=r"predictions\.csv: changed since"):
            run_command("evaluate", "--out", tmp_path, *options)
