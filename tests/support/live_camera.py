"""Fake camera input for Chromium."""

import cv2
import numpy as np
from skimage.data import astronaut


def draw_brow_raise(seconds, apex, rate=30):
    """A still portrait whose brows go up and down again in 0.3 s."""
    still = cv2.resize(astronaut()[30:230, 124:324, ::-1], None, fx=2, fy=2)
    x, y = np.meshgrid(*[np.arange(400, dtype="f4")] * 2)
    brows = np.exp(-(((x - 202) / 80) ** 4) - ((y - 112) / 18) ** 2)
    for index in range(round(seconds * rate)):
        lift = 5 * max(0, 1 - abs(index / rate - apex) / 0.15)
        yield cv2.remap(still, x, y + lift * brows, cv2.INTER_LINEAR)


def get_camera_flags(path, frames, rate=30):
    """Write BGR frames to `path`, and return the flags with which Chromium plays them in a loop."""
    with path.open("wb") as file:
        for index, frame in enumerate(frames):
            if not index:
                height, width = frame.shape[:2]
                file.write(f"YUV4MPEG2 W{width} H{height} F{rate}:1 Ip A1:1 C420jpeg\n".encode())
            file.write(b"FRAME\n" + cv2.cvtColor(frame, cv2.COLOR_BGR2YUV_I420).tobytes())
    return [
        "--use-fake-device-for-media-stream",
        "--use-fake-ui-for-media-stream",
        f"--use-file-for-fake-video-capture={path}",
    ]
