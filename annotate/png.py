"""The PNG encoding of face crops and flow maps, in the database and in exports."""

import base64
import io

import numpy as np
from PIL import Image

from emotion_core.errors import MienError
from emotion_core.expression.config import CROP_SIZE
from emotion_core.media.frame import Pixels
from emotion_core.micro.crop import MAP_SIZE

_MODE_AND_SIZE_BY_DIRECTORY = {"crops": ("L", CROP_SIZE), "flow": ("RGB", MAP_SIZE)}


def encode_png(pixels: Pixels) -> bytes:
    buffer = io.BytesIO()
    Image.fromarray(pixels).save(buffer, "PNG")
    return buffer.getvalue()


def to_png_url(png: bytes) -> str:
    return f"data:image/png;base64,{base64.b64encode(png).decode()}"


def decode_png(png: bytes, name: str) -> Pixels:
    """The prefix of `name`, `crops/` or `flow/`, determines the required size."""
    mode, size = _MODE_AND_SIZE_BY_DIRECTORY[name.partition("/")[0]]
    try:
        with Image.open(io.BytesIO(png), formats=["PNG"]) as image:
            if image.size != (size, size):
                raise MienError(
                    f"{name}: must be {size} by {size} pixels, got {image.width} by {image.height}"
                )
            return np.array(image.convert(mode))
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise MienError(f"{name}: damaged, or not a PNG image") from error
