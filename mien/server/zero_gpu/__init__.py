"""Time-limited GPU calls on a ZeroGPU Space. Elsewhere, the same work runs in the server."""

from mien.server.zero_gpu.dispatch import (
    dispatch_analysis,
    dispatch_caption,
    dispatch_retraining,
    is_enabled,
    start_executors,
)

__all__ = [
    "dispatch_analysis",
    "dispatch_caption",
    "dispatch_retraining",
    "is_enabled",
    "start_executors",
]
