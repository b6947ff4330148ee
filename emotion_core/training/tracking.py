"""Optional logging to Weights & Biases."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from emotion_core.errors import MienError

_active_run: ContextVar[Any] = ContextVar("wandb_run", default=None)
_metric_prefix: ContextVar[str] = ContextVar("wandb_stage", default="")


@contextmanager
def track_with_wandb(project: str | None, settings: Mapping[str, Any]) -> Iterator[None]:
    """Log every fit inside the block to `project`. With None, nothing is imported or sent."""
    if project is None:
        yield
        return
    try:
        import wandb
    except ImportError as error:
        raise MienError(f"--wandb {project} needs the client: pip install wandb") from error
    try:
        new_run = wandb.init(project=project, config=dict(settings))
    except wandb.Error as error:
        raise MienError(f"Weights & Biases: {' '.join(str(error).split())}") from error
    with new_run as run:
        token = _active_run.set(run)
        try:
            yield
        finally:
            _active_run.reset(token)


@contextmanager
def prefix_metrics(name: str) -> Iterator[None]:
    """Log under `name/`, to distinguish the fits of a multi-stage recipe."""
    token = _metric_prefix.set(f"{_metric_prefix.get()}{name}/")
    try:
        yield
    finally:
        _metric_prefix.reset(token)


def log_metrics(metrics: Mapping[str, Any]) -> None:
    if (run := _active_run.get()) is not None:
        run.log({_metric_prefix.get() + name: value for name, value in metrics.items()})
