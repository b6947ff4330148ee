"""Tasks that run in a GPU worker or in the server, on the default device of their process."""

from importlib import import_module
from typing import TYPE_CHECKING

from emotion_core.inference.progress import ProgressCallback
from mien.server.captioners import get_captioner

if TYPE_CHECKING:
    from annotate.splits import SplitScheme
    from emotion_core import Workspace
    from emotion_core.caption.captioner import Caption, CaptionStyle
    from emotion_core.media.frame import Pixels
    from emotion_core.results.labels import Task

_PRELOADED_MODULES = (
    "annotate.retraining",
    "emotion_core.engine",
    "emotion_core.caption.quick",
    "emotion_core.caption.detailed",
    "timm",
)


def preload_modules() -> None:
    """Import before forking, so that the time is billed to no visitor."""
    for name in _PRELOADED_MODULES:
        import_module(name)


def generate_caption(style: "CaptionStyle", image: "Pixels", _: ProgressCallback) -> "Caption":
    return get_captioner(style).caption([image])[0]


def retrain_model(
    workspace: "Workspace", task: "Task", scheme: "SplitScheme", on_progress: ProgressCallback
) -> str:
    from annotate.retraining import retrain_workspace

    return retrain_workspace(
        workspace, task, scheme, lambda done, total, _: on_progress(done, total)
    )
