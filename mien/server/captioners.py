"""The process-wide captioners, each loaded on first use."""

from emotion_core.caption.captioner import Captioner, CaptionStyle, load_captioner
from emotion_core.inference.progress import ProgressCallback

# No lock: each style has its own job lane, so only one thread loads and runs its captioner.
_captioners: dict[CaptionStyle, Captioner] = {}


def get_captioner(style: CaptionStyle, on_download: ProgressCallback | None = None) -> Captioner:
    if style not in _captioners:
        _captioners[style] = load_captioner(style, on_progress=on_download)
    return _captioners[style]
