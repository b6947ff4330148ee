"""Retraining from a workspace and from an export."""

import json

import numpy as np
import pytest
from typer.testing import CliRunner

from annotate.export import export_labels
from annotate.models import activate_model, delete_model, list_retrained_models, store_model
from annotate.retraining import retrain_workspace
from annotate.splits import SplitScheme
from annotate.stratification import SplitRatios
from emotion_core import Cancelled, MienError
from emotion_core.expression.classifier import ExpressionClassifier
from emotion_core.expression.config import EXPRESSIONS
from emotion_core.micro.classifier import MicroClassifier
from emotion_core.storage.active_models import get_active_model
from emotion_core.training.recipes.micro.finetune import TunableMicro
from mien.cli import app
from tests.support.labelled import make_label, store_labels
from tests.support.stripes import store_striped_labels


def run_command(*arguments):
    return json.loads(
        CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).stdout
    )


@pytest.mark.parametrize(("task", "kind"), [("frame", "expression"), ("event", "micro")])
def test_training_on_an_export_learns_new_labels_without_the_video(workspace, tmp_path, task, kind):
    images, export, output_directory = (
        store_striped_labels(workspace, task),
        tmp_path / "labels.zip",
        tmp_path / "model",
    )
    export_labels(workspace, export, SplitScheme())
    report = run_command("train", kind, export, "--out", output_directory, "--adopt")
    assert (report["trained_on"], report["held_out"]) == (32, 8)
    assert (report["before"], report["after"], report["p_value"]) == (0, 1, round(2 / 2**8, 4))
    assert report["classes"]["down"] == {"trained_on": 16, "held_out": 4, "before": 0, "after": 1}
    assert run_command("evaluate", kind, export)["accuracy"] == 1  # the adopted one, read back
    assert run_command("evaluate", kind, export, "--model", "shipped")["accuracy"] == 0
    if kind == "expression":
        assert ExpressionClassifier(output_directory).labels == (*EXPRESSIONS, "across", "down")
    else:
        assert len(MicroClassifier(output_directory).classify(images).emotion) == 40
    with pytest.raises(MienError, match="holds other files"):
        run_command("train", kind, export, "--out", output_directory)
    with pytest.raises(MienError, match="--epochs does not go"):
        run_command("train", kind, export, "--out", output_directory, "--epochs", 3)


def test_tunable_micro_scores_equal_the_classifiers():
    model = TunableMicro()
    maps = np.random.default_rng(0).integers(256, size=(4, 28, 28, 3), dtype="u1")
    assert model.predict_scores(maps) == pytest.approx(
        MicroClassifier().classify(maps).emotion_scores, abs=1e-5
    )
    logits = model._compute_logits(model._prepare_inputs(maps))
    assert logits.exp().sum(1).tolist() == pytest.approx([1] * 4)


def test_activation_deletion_and_exclusion_of_trained_images_from_the_test_set(workspace):
    store_striped_labels(workspace, "event")
    first = retrain_workspace(workspace, "event", SplitScheme())
    assert get_active_model(workspace, "micro") is None
    activate_model(workspace, "micro", first)
    second = retrain_workspace(workspace, "event", SplitScheme(ratios=SplitRatios(0.6, seed=1)))
    newest, _ = list_retrained_models(workspace, "micro")
    assert (newest["name"], newest["started_from"]["name"]) == (second, first)
    assert newest["held_out"] <= 8 and "were trained on" in newest["notes"][0]

    with pytest.raises(MienError, match="in use"):
        delete_model(workspace, "micro", first)
    with pytest.raises(MienError, match="no micro model"):
        activate_model(workspace, "micro", "../labels")
    delete_model(workspace, "micro", second)
    assert (
        store_model(workspace, "micro", get_active_model(workspace, "micro")) == "retrained-micro-3"
    )
    activate_model(workspace, "micro", None)
    assert get_active_model(workspace, "micro") is None


def test_cancelling_leaves_no_model(workspace):
    def cancel_training(done, total, metrics):
        if done:
            raise Cancelled("cancelled")

    store_striped_labels(workspace, "frame")
    with pytest.raises(Cancelled):
        retrain_workspace(workspace, "frame", SplitScheme(), cancel_training)
    assert list_retrained_models(workspace, "expression") == []


@pytest.mark.parametrize(
    ("names", "message"), [("aaaaaaaa", "two or more classes"), ("abababab", "nothing is held out")]
)
def test_insufficient_labels_are_reported(workspace, names, message):
    store_labels(workspace, [make_label(time, name) for time, name in enumerate(names)])
    with pytest.raises(MienError, match=message):
        retrain_workspace(workspace, "frame", SplitScheme())
