"""Flow maps stored as images: R is u (right), G is v (down) and B is strain."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from emotion_core.errors import MienError
from emotion_core.micro.flow import resize_to_map


def read_flow_map(path: Path) -> NDArray[np.uint8]:
    """Return (28, 28, 3), resizing a map of another size."""
    try:
        with Image.open(path) as image:
            if Image.getmodebase(image.mode) == "L":
                raise MienError(f"{path}: a flow map needs 3 channels, got a grey image")
            return resize_to_map(np.asarray(image.convert("RGB")))
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        cause = getattr(error, "strerror", None) or "damaged, or not an image"
        raise MienError(f"{path}: cannot be read as a flow map ({cause})") from error


def infer_crop(directory: Path) -> str:
    """Return "wide" if the directory's name ends in "wide", else "tight"."""
    return "wide" if directory.resolve().name.lower().endswith("wide") else "tight"
