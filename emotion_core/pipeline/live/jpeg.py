"""Decodes a camera frame from a browser, in memory."""

import base64
import io

import cv2
import numpy as np
from PIL import Image

from emotion_core.errors import MienError
from emotion_core.media.frame import Frame

MAX_KILOBYTES, MAX_SIDE = 512, 1280


def decode_camera_frame(jpeg_base64: str, time: float, index: int = 0) -> Frame:
    """Check MAX_KILOBYTES and MAX_SIDE before decoding any pixel."""
    if len(jpeg_base64) * 3 / 4 > MAX_KILOBYTES * 1024:
        raise MienError(f"a camera frame is over the limit of {MAX_KILOBYTES} kB")
    try:
        jpeg = base64.b64decode(jpeg_base64, validate=True)
        with Image.open(io.BytesIO(jpeg), formats=("JPEG",)) as header:
            if max(header.size) > MAX_SIDE:
                raise Image.DecompressionBombError
    except Image.DecompressionBombError as error:
        raise MienError(f"a camera frame is over the limit of {MAX_SIDE} pixels a side") from error
    except (OSError, ValueError) as error:
        raise MienError("a camera frame is not a JPEG image") from error
    if (bgr := cv2.imdecode(np.frombuffer(jpeg, np.uint8), cv2.IMREAD_COLOR)) is None:
        raise MienError("a camera frame is damaged")
    return Frame(np.asarray(bgr), time, index)
