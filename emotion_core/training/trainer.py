"""The training loop: seeded, resumable, with early stopping on validation data."""

import copy
import json
import math
import time
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import torch
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save_file
from torch import Tensor, nn
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn

from emotion_core.errors import MienError
from emotion_core.storage.files import write_atomically
from emotion_core.training.tracking import log_metrics

Weights = dict[str, Tensor]


@dataclass(frozen=True)
class Schedule:
    """AdamW with a linear warm-up, then a cosine decay, halving on plateaus, or both."""

    epochs: int
    batch_size: int = 128
    learning_rate: float = 2e-3
    weight_decay: float = 0.05
    warmup: float = 0.05  # fraction of all steps
    cosine: bool = True  # False keeps the learning rate constant after the warm-up
    patience: int | None = None  # early stopping: epochs without validation improvement
    average_epochs: float = 0.0  # time constant of the weight EMA; 0 disables it
    seed: int = 0
    halve_after: int | None = None  # epochs without validation improvement that halve the rate

    def compute_learning_rate(self, progress: float) -> float:
        if progress < self.warmup:
            return self.learning_rate * progress / self.warmup
        remaining = (1 - progress) / (1 - self.warmup) if self.cosine else 1.0
        return self.learning_rate * math.sin(remaining * math.pi / 2) ** 2

    def count_halvings(self, ranks: Sequence[list[float]]) -> int:
        """Count the plateaus in `ranks`. Recomputed, so that checkpoints need not store it."""
        count = stale_epochs = 0
        for epoch, rank in enumerate(ranks):
            stale_epochs = (
                0 if not rank or rank > max(ranks[:epoch], default=[]) else stale_epochs + 1
            )
            if stale_epochs == self.halve_after:
                count, stale_epochs = count + 1, 0
        return count


class Task(Protocol):
    """The recipe-specific part of the training loop."""

    fingerprint: str  # identifies the data and the recipe, so that a stale checkpoint is refused
    # Validation metrics to maximise; later ones break ties. Empty keeps the last epoch.
    selection_metrics: tuple[str, ...]

    def sample_epoch_order(self, rng: np.random.Generator) -> NDArray[np.int64]:
        """The sample indices of one epoch. Every epoch has the same length."""

    def compute_loss(
        self, model: nn.Module, batch: NDArray[np.int64], rng: np.random.Generator
    ) -> Tensor:
        """The mean loss of one batch."""

    def compute_validation_metrics(self, model: nn.Module) -> dict[str, float]:
        """Metrics on held-out data."""


@dataclass
class History:
    epochs: list[dict[str, float]] = field(default_factory=list)
    best_epoch: int = 0  # 1-based
    cpu_seconds: float = field(default=0.0, compare=False)  # summed over threads and resumptions


# Arguments: completed steps, total steps, the last epoch's metrics. May raise `Cancelled`.
TrainingProgress = Callable[[int, int, dict[str, float]], None]


def fit_model(
    model: nn.Module,
    task: Task,
    schedule: Schedule,
    checkpoint: Path | None = None,
    on_progress: TrainingProgress | None = None,
) -> History:
    """Train `model` in place, and restore the weights of its best validation epoch.

    Each epoch is seeded from `schedule.seed` and its index, so a run resumed from `checkpoint`
    ends with the same weights as an uninterrupted one.
    """
    steps_per_epoch = math.ceil(
        len(task.sample_epoch_order(np.random.default_rng(0))) / schedule.batch_size
    )
    state = _TrainingState(model, schedule, task.fingerprint, steps_per_epoch)
    if checkpoint and checkpoint.exists():
        state.load_checkpoint(checkpoint)
    history = state.history

    while len(history.epochs) < schedule.epochs and not state.should_stop_early():
        epoch, start_time = len(history.epochs), time.process_time()
        ranks = [[earlier[key] for key in task.selection_metrics] for earlier in history.epochs]
        rate_factor = 0.5 ** schedule.count_halvings(ranks)
        rng = np.random.default_rng([schedule.seed, epoch])
        torch.manual_seed(int(rng.integers(2**31)))
        model.train()
        losses = []
        # Near-equal batch sizes: a final batch of one would break batch norm.
        batches = np.array_split(task.sample_epoch_order(rng), steps_per_epoch)
        for step, batch in enumerate(batches, start=epoch * steps_per_epoch):
            loss = task.compute_loss(model, batch, rng)
            state.apply_gradients(
                loss,
                rate_factor
                * schedule.compute_learning_rate(
                    (step + 0.5) / (steps_per_epoch * schedule.epochs)
                ),
            )
            losses.append(loss.detach())
            if on_progress:
                on_progress(
                    step + 1, steps_per_epoch * schedule.epochs, history.epochs[-1] if epoch else {}
                )

        evaluated_model = state.average.module if state.average else model
        with torch.no_grad():
            metrics = task.compute_validation_metrics(evaluated_model.eval())
        if schedule.halve_after:
            metrics["rate_share"] = rate_factor
        history.epochs.append({"train_loss": torch.stack(losses).mean().item(), **metrics})
        history.cpu_seconds += time.process_time() - start_time
        log_metrics({"epoch": epoch + 1, **history.epochs[-1]})
        if not task.selection_metrics or [metrics[key] for key in task.selection_metrics] > max(
            ranks, default=[]
        ):
            history.best_epoch, state.best = epoch + 1, copy.deepcopy(evaluated_model.state_dict())
        if checkpoint:
            state.save_checkpoint(checkpoint)

    model.load_state_dict(state.best)
    model.eval()
    return history


class _TrainingState:
    """The state that a checkpoint stores."""

    def __init__(self, model: nn.Module, schedule: Schedule, fingerprint: str, steps: int) -> None:
        self.model, self.schedule, self.fingerprint = model, schedule, fingerprint
        self.history = History()
        self.best: Weights = {}
        trainable = [p for p in model.parameters() if p.requires_grad]
        groups: list[dict[str, Any]] = [
            {"params": [p for p in trainable if p.ndim > 1]},
            {"params": [p for p in trainable if p.ndim <= 1], "weight_decay": 0.0},
        ]
        self.optimizer = torch.optim.AdamW(groups, weight_decay=schedule.weight_decay, foreach=True)
        self.average: AveragedModel | None = None
        if schedule.average_epochs:
            average_function = get_ema_multi_avg_fn(
                math.exp(-1 / (schedule.average_epochs * steps))
            )
            self.average = AveragedModel(model, multi_avg_fn=average_function, use_buffers=True)

    def apply_gradients(self, loss: Tensor, learning_rate: float) -> None:
        for group in self.optimizer.param_groups:
            group["lr"] = learning_rate
        self.optimizer.zero_grad()
        loss.backward()
        self.optimizer.step()
        if self.average:
            self.average.update_parameters(self.model)

    def should_stop_early(self) -> bool:
        stale_epochs = len(self.history.epochs) - self.history.best_epoch
        return self.schedule.patience is not None and stale_epochs >= self.schedule.patience

    def save_checkpoint(self, path: Path) -> None:
        sections: dict[str, Weights] = {"model": self.model.state_dict(), "best": self.best}
        if self.average:
            sections["average"] = self.average.state_dict()
        sections |= {str(i): state for i, state in self.optimizer.state_dict()["state"].items()}
        flat_tensors = {
            f"{section}/{name}": tensor.contiguous()
            for section, tensors in sections.items()
            for name, tensor in tensors.items()
        }
        identity = json.dumps([self.fingerprint, asdict(self.schedule)])
        metadata = {"identity": identity, "history": json.dumps(asdict(self.history))}
        with write_atomically(path) as temporary_path:
            save_file(flat_tensors, temporary_path, metadata)

    def load_checkpoint(self, path: Path) -> None:
        try:
            with safe_open(path, "pt") as stored:
                metadata = stored.metadata() or {}
            fingerprint, settings = json.loads(metadata["identity"])
            schedule = Schedule(**settings)  # fields missing from the file take their defaults
        except (SafetensorError, KeyError, TypeError, ValueError) as error:
            raise MienError(
                f"{path}: this checkpoint is damaged; delete it to start over"
            ) from error
        if (fingerprint, schedule) != (self.fingerprint, self.schedule):
            raise MienError(
                f"{path}: this checkpoint is from a run with other data or settings; "
                "repeat those to resume it, or choose another output directory"
            )
        sections: dict[str, Weights] = {}
        for key, tensor in load_file(path).items():
            section, name = key.split("/", 1)
            # `load_file` memory-maps `path`, and Windows cannot replace a mapped file.
            sections.setdefault(section, {})[name] = tensor.clone()
        self.history = History(**json.loads(metadata["history"]))
        self.model.load_state_dict(sections.pop("model"))
        self.best = sections.pop("best")
        if self.average:
            self.average.load_state_dict(sections.pop("average"))
        state = {int(index): tensors for index, tensors in sections.items()}
        self.optimizer.load_state_dict({**self.optimizer.state_dict(), "state": state})
