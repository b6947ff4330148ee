"""Class-average faces, used to regularise personal fits and to calibrate quantization.

Each is the mean of ten distinct FER2013 training images of one expression. They are stored as
pixels, not features, so they also suit a retrained model.
"""

from pathlib import Path

from safetensors.numpy import load_file

from emotion_core.media.frame import Pixels

ANCHORS_PATH = Path(__file__).with_name("anchors.safetensors")


def load_average_faces() -> dict[str, Pixels]:
    """Load the (n, 48, 48) crops of each expression."""
    return load_file(ANCHORS_PATH)
