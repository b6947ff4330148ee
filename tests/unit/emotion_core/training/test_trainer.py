import sys
from dataclasses import replace
from unittest.mock import MagicMock

import numpy as np
import psutil
import pytest
import torch
from safetensors import safe_open
from safetensors.torch import load_file, save_file
from torch import nn

from emotion_core.errors import Cancelled, MienError
from emotion_core.training.tracking import prefix_metrics, track_with_wandb
from emotion_core.training.trainer import Schedule, fit_model

SCHEDULE = Schedule(epochs=5, batch_size=8, learning_rate=0.05)


class RegressionTask:
    """Uses both NumPy's and torch's RNG. `script` sets each epoch's validation metrics."""

    fingerprint = "line"

    def __init__(self, script=None, selection_metrics=("first", "second")):
        self.x = torch.linspace(-1, 1, 60).view(20, 3)
        self.script, self.selection_metrics, self.validated_weights = script, selection_metrics, []

    def sample_epoch_order(self, rng):
        return rng.permutation(len(self.x))

    def compute_loss(self, model, batch, rng):
        x = self.x[batch]
        return (model(x + rng.normal(0, 0.01)) - x.sum(1, keepdim=True)).square().mean()

    def compute_validation_metrics(self, model):
        self.validated_weights.append(flatten_weights(model))
        error = (model(self.x) - self.x.sum(1, keepdim=True)).square().mean().item()
        first, second = self.script[len(self.validated_weights) - 1] if self.script else (-error, 0)
        return {"first": first, "second": second}


def make_model():
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(3, 8), nn.BatchNorm1d(8), nn.Dropout(0.2), nn.Linear(8, 1))


def flatten_weights(model):
    return torch.cat([value.flatten().float() for value in model.state_dict().values()])


def train_model(schedule=SCHEDULE, task=None, **options):
    model = make_model()
    history = fit_model(model, task or RegressionTask(), schedule, **options)
    return flatten_weights(model), history


def test_linear_regression_converges():
    torch.manual_seed(0)
    model, task = nn.Linear(3, 1), RegressionTask()
    fit_model(model, task, replace(SCHEDULE, epochs=40, weight_decay=0))
    assert torch.allclose(model(task.x).flatten(), task.x.sum(1), atol=0.1)


def test_result_depends_only_on_seed():
    assert torch.equal(train_model()[0], train_model()[0])
    assert not torch.equal(train_model()[0], train_model(replace(SCHEDULE, seed=1))[0])


@pytest.mark.parametrize(
    "settings", [{}, {"average_epochs": 1.5}, {"halve_after": 1, "learning_rate": 2.0}]
)
@pytest.mark.parametrize("stop_at", [2, 4, 11])
def test_resumed_run_equals_uninterrupted_run(tmp_path, stop_at, settings):
    schedule = replace(SCHEDULE, **settings)
    checkpoint = tmp_path / "checkpoint.safetensors"

    def cancel_at_step(done, total, metrics):
        if done == stop_at:
            raise Cancelled

    with pytest.raises(Cancelled):
        train_model(schedule, checkpoint=checkpoint, on_progress=cancel_at_step)
    task = RegressionTask()
    resumed, resumed_history = train_model(schedule, task, checkpoint=checkpoint)
    uninterrupted, history = train_model(schedule)
    assert torch.equal(resumed, uninterrupted)
    assert resumed_history == history
    assert len(task.validated_weights) == 5 - (stop_at - 1) // 3
    assert ("halve_after" in settings) == (history.epochs[-1].get("rate_share", 1) < 1)


def test_resumed_run_does_not_map_the_checkpoint_that_it_replaces(tmp_path):
    checkpoint = tmp_path / "resumed.safetensors"
    mapped_paths = set()

    def cancel_in_second_epoch(done, total, metrics):
        if done == 4:
            raise Cancelled

    def record_mappings(done, total, metrics):
        if done == 4:
            mapped_paths.update(mapping.path for mapping in psutil.Process().memory_maps())

    with pytest.raises(Cancelled):
        train_model(checkpoint=checkpoint, on_progress=cancel_in_second_epoch)
    train_model(checkpoint=checkpoint, on_progress=record_mappings)
    assert mapped_paths and str(checkpoint) not in mapped_paths


def test_learning_rate_halves_on_each_plateau(monkeypatch):
    rates = []
    monkeypatch.setattr(torch.optim.AdamW, "step", lambda o: rates.append(o.param_groups[0]["lr"]))
    script = [(first, 0) for first in (1, 0, 2, 2, 1, 1, 0, 3, 0)]
    schedule = Schedule(9, 20, 1.0, warmup=0.0, cosine=False, halve_after=2)
    train_model(schedule, RegressionTask(script))
    assert rates == [1, 1, 1, 1, 1, 0.5, 0.5, 0.25, 0.25]


def test_checkpoint_with_missing_schedule_field_resumes(tmp_path):
    checkpoint = tmp_path / "checkpoint.safetensors"
    finished, _ = train_model(checkpoint=checkpoint)
    with safe_open(checkpoint, "pt") as stored:
        older = {k: v.replace(', "halve_after": null', "") for k, v in stored.metadata().items()}
        assert older != stored.metadata()
    save_file({k: v.clone() for k, v in load_file(checkpoint).items()}, checkpoint, older)
    assert torch.equal(train_model(checkpoint=checkpoint)[0], finished)


def test_mismatched_or_damaged_checkpoint_raises(tmp_path):
    checkpoint = tmp_path / "checkpoint.safetensors"
    train_model(checkpoint=checkpoint)
    with pytest.raises(MienError, match="other data or settings"):
        train_model(replace(SCHEDULE, learning_rate=0.01), checkpoint=checkpoint)
    checkpoint.write_bytes(checkpoint.read_bytes()[:50])
    with pytest.raises(MienError, match="damaged"):
        train_model(checkpoint=checkpoint)


@pytest.mark.parametrize(
    ("script", "selection_metrics", "best", "epoch_count"),
    [
        ([(1, 0), (3, 0), (2, 0), (2, 9), (9, 9)], ("first", "second"), 2, 4),
        ([(1, 0), (1, 1), (1, 2), (1, 2), (1, 1)], ("first", "second"), 3, 5),
        ([(1, 0)] * 5, ("first", "second"), 1, 3),
        ([(5, 0), (4, 0), (3, 0), (2, 0), (1, 0)], (), 5, 5),
    ],
)
def test_early_stopping_restores_best_epoch(script, selection_metrics, best, epoch_count):
    task = RegressionTask(script, selection_metrics)
    final_weights, history = train_model(replace(SCHEDULE, patience=2), task)
    assert (history.best_epoch, len(history.epochs)) == (best, epoch_count)
    assert torch.equal(final_weights, task.validated_weights[best - 1])


def test_wandb_logs_only_inside_its_context(monkeypatch):
    client = MagicMock()
    monkeypatch.setitem(sys.modules, "wandb", client)
    with track_with_wandb(None, {}):
        train_model()
    with track_with_wandb("faces", {"seed": 0}), prefix_metrics("line"):
        _, history = train_model()
    train_model()
    client.init.assert_called_once_with(project="faces", config={"seed": 0})
    logged = [call.args[0] for call in client.init().__enter__().log.call_args_list]
    assert [entry["line/epoch"] for entry in logged] == [1, 2, 3, 4, 5]
    assert np.isclose(logged[-1]["line/first"], history.epochs[-1]["first"])


def test_missing_wandb_error_gives_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "wandb", None)
    with pytest.raises(MienError, match="pip install wandb"), track_with_wandb("faces", {}):
        pass
