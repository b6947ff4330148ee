"""The page's footer: the limitations notice, the models in use and the device."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from emotion_core.errors import MienError
from emotion_core.inference.model_store import ModelSource, find_model
from emotion_core.results.notice import LIMITATIONS_NOTICE
from mien.server import zero_gpu
from mien.server.context import RequestContext
from mien.server.zero_gpu.quota import get_caller_quota
from mien.ui.panel import Action

_ZERO_GPU_DEVICE = "ZeroGPU for video, captions and retraining; CPU for the rest"
_MODEL_ATTRIBUTES = {
    "Face detector": "detector",
    "Face model": "attributes",
    "Identity model": "identity",
    "Expression model": "classifier",
    "Micro-expression model": "micro",
}


def get_notice(context: RequestContext) -> dict[str, Any]:
    """Separate from `list_models`, which blocks until the models are loaded."""
    privacy = (
        "Your files and camera frames stay on this computer."
        if context.is_owner
        else "Your files and camera frames go to this server; only people you invite can see them."
    )
    return {"text": f"{LIMITATIONS_NOTICE} {privacy}", "isZeroGpu": zero_gpu.is_enabled()}


def list_models(context: RequestContext) -> dict[str, Any]:
    """Return the name of each model by its title, and the errors of those that fail to load."""
    names: dict[str, str] = {}
    errors: list[str] = []

    @contextmanager
    def record_error(title: str) -> Iterator[None]:
        try:
            yield
        except MienError as error:
            names[title] = "not loaded"
            errors.append(str(error))

    device = None
    with record_error("Expression model"):
        engine = context.engine
        device = str(engine.classifier.device).upper()
        for title, attribute in _MODEL_ATTRIBUTES.items():
            with record_error(title):
                names[title] = _format_source(getattr(engine, attribute).source)
    with record_error("Caption model"):  # its weights load with the first caption
        names["Caption model"] = _format_source(find_model("caption"))
    if device:
        names["Device"] = _ZERO_GPU_DEVICE if zero_gpu.is_enabled() else device
    return {"names": names, "errors": errors}


def renew_quota(context: RequestContext) -> str | None:
    """Refresh the ZeroGPU token of this page's jobs, and return why one fell back to the CPU."""
    return get_caller_quota().fallback_reason


def _format_source(source: ModelSource) -> str:
    if source.commit:
        return f"{source.name.removesuffix(f'@{source.commit}')} (commit {source.commit[:7]})"
    return source.name


ACTIONS: list[Action] = [get_notice, list_models, renew_quota]
