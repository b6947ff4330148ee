"""The captioner interface and its factory."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, Protocol

from emotion_core.errors import MienError
from emotion_core.inference.progress import ProgressCallback
from emotion_core.media.frame import Frame, Pixels

CaptionStyle = Literal["quick", "detailed"]
_MAX_SHORT_SIDE = 512


@dataclass(frozen=True)
class Caption:
    text: str
    alternatives: list[str] = field(default_factory=list)
    # Per word of `text`: row-major attention on the 7x7 grid, scaled to a maximum of 1.
    attention: list[list[float]] = field(default_factory=list)


class Captioner(Protocol):
    def caption(self, images: Sequence[Pixels]) -> list[Caption]:
        """Caption BGR images returned by `shrink`."""


def load_captioner(
    style: CaptionStyle = "quick",
    model: str | Path | None = None,
    on_progress: ProgressCallback | None = None,
    device: str | None = None,
) -> Captioner:
    """`model` overrides the default quick model. `on_progress` reports downloaded bytes."""
    if style == "detailed":
        if model is not None:
            raise MienError(
                f"model={model} replaces the quick captioner only, not the detailed one"
            )
        from emotion_core.caption.detailed import DetailedCaptioner

        return DetailedCaptioner(on_progress, device)
    from emotion_core.caption.quick import QuickCaptioner

    return QuickCaptioner(model, on_progress, device)


def shrink(frame: Frame) -> Pixels:
    """Downscale to the largest size that a captioner uses, to bound the memory of a queue."""
    return frame.bgr(min(1.0, _MAX_SHORT_SIDE / min(frame.size_wh)))
