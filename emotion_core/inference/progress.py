"""The progress callback of long-running jobs."""

from collections.abc import Callable

# Called with the completed amount and the total, such as seconds of video. May raise `Cancelled`.
ProgressCallback = Callable[[float, float], None]
