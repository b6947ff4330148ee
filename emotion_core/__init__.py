"""Mien's engine. docs/python.md describes the names below."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from emotion_core.engine import Engine
    from emotion_core.errors import Cancelled, MienError
    from emotion_core.media.video import Video
    from emotion_core.pipeline.settings import Settings
    from emotion_core.results.analysis import Analysis
    from emotion_core.results.segments import Segment, read_segments
    from emotion_core.storage.workspace import Workspace

__version__ = "0.2.0"
__all__ = [
    "Analysis",
    "Cancelled",
    "Engine",
    "MienError",
    "Segment",
    "Settings",
    "Video",
    "Workspace",
    "read_segments",
]

_MODULES = {
    "Analysis": "results.analysis",
    "Cancelled": "errors",
    "Engine": "engine",
    "MienError": "errors",
    "Segment": "results.segments",
    "Settings": "pipeline.settings",
    "Video": "media.video",
    "Workspace": "storage.workspace",
    "read_segments": "results.segments",
}


def __getattr__(name: str) -> Any:
    """Import on first use, so that `mien --help` does not wait for PyTorch."""
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
