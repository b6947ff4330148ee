"""Synthetic examples, generated from two public-domain portraits.

They show Eileen Collins (NASA) and Grace Hopper (James S. Davis, US Navy, 1984).
`python -m mien.examples DIRECTORY` writes the examples as files.
"""

import io
import math
import sys
from functools import cache
from pathlib import Path

import av
import cv2
import numpy as np

from emotion_core.media.draw import draw_tag
from emotion_core.media.frame import Pixels, encode_jpeg
from emotion_core.media.image import read_image

CREDIT = (
    "Synthetic: public-domain portraits of Eileen Collins (NASA) and Grace Hopper (US Navy),"
    " moved and warped. These are not their expressions."
)
_WIDTH, _HEIGHT, _RATE, _SECONDS = 768, 432, 25, 12
# Coordinates are pixels of Collins's portrait; Hopper's is mapped onto it at the mouth.
_FACE, _MOUTH = (224, 135), (223.0, 146.0)
_HOPPER_MOUTH, _HOPPER_SCALE = (267.0, 274.0), 1.8
_CREASES = (
    [(209, 126), (200, 133), (197, 143), (199, 152)],
    [(240, 128), (248, 135), (250, 145), (247, 154)],
)
_TEETH = [(205, 141), (223, 143), (242, 143), (235, 148), (223, 150), (211, 147)]
_BROW_RAISE_TIMES = (1.85, 5.5, 9.25)


@cache
def _load_portrait(name: str) -> Pixels:
    return read_image(Path(__file__).with_name(f"{name}.jpg")).bgr()


@cache
def _load_collins(smiling: bool) -> Pixels:
    bgr = _load_portrait("eileen_collins")
    if smiling:
        return bgr
    # Paint out the smile's creases and teeth, so that the warp can close the mouth.
    creases, teeth = np.zeros((2, *bgr.shape[:2]), np.uint8)
    cv2.polylines(creases, [np.array(line) for line in _CREASES], False, (1,), 11)
    cv2.fillPoly(teeth, [np.array(_TEETH)], (255,))
    bgr = np.asarray(cv2.inpaint(bgr, creases, 4, cv2.INPAINT_TELEA))
    covered = cv2.GaussianBlur(teeth, (0, 0), 0.8)[..., None] / 255
    return (bgr * (1 - covered) + 0.62 * bgr[152, 223] * covered).astype(np.uint8)


def _render_shot(width: int, zoom: float, time: float, smile: float, is_hopper: bool) -> Pixels:
    """A moving camera on one portrait. `smile` is from 0 (a level mouth) to 1."""
    x, y = np.arange(width, dtype="f4")[None], np.arange(_HEIGHT, dtype="f4")[:, None]
    x = (x - width / 2) / zoom + _FACE[0] + 4 * math.sin(time * 1.3)
    y = (y - _HEIGHT / 2) / zoom + _FACE[1] + 2 * math.sin(time * 0.9)
    dx, dy = x - _MOUTH[0], y - _MOUTH[1]
    mouth_mask = np.exp(-((dx / 36) ** 4)) * np.exp(-((dy / 20) ** 2))
    bend = np.minimum((dx / 21) ** 2, 1)
    lift = sum(math.exp(-(((time - apex) / 0.07) ** 2)) for apex in _BROW_RAISE_TIMES)
    y = y + 2.5 * lift * np.exp(-((dx / 42) ** 4)) * np.exp(-(((y - 88) / 8) ** 2))
    if is_hopper:  # her mouth is level in the portrait, so the warp raises its corners
        x, y = x - 0.16 * smile * mouth_mask * dx, y + smile * mouth_mask * (8 * bend - 1.5)
        x, y = ((v - _MOUTH[i]) * _HOPPER_SCALE + _HOPPER_MOUTH[i] for i, v in enumerate((x, y)))
        portrait = _load_portrait("grace_hopper")
    else:
        weight = (1 - smile) * mouth_mask
        x = x + weight * dx * 0.4
        y = y + weight * (2.6 * (1 - bend) * np.tanh(dy / 0.8) + 1.5 - 9 * bend)
        portrait = np.asarray(
            cv2.addWeighted(_load_collins(True), smile, _load_collins(False), 1 - smile, 0)
        )
    return np.asarray(cv2.remap(portrait, x, y, cv2.INTER_CUBIC, None, cv2.BORDER_REFLECT))


def _render_frame(time: float) -> Pixels:
    smile = float(np.clip(0.5 + 1.5 * np.cos(time * 1.7), 0, 1))
    if time < 3.5:
        image = _render_shot(_WIDTH, 1.8 + time / 12, time, smile, is_hopper=False)
    elif time < 6:
        image = _render_shot(_WIDTH, 1.9, time, smile, is_hopper=True)
    elif time < 7:
        image = np.full((_HEIGHT, _WIDTH, 3), (70, 40, 30), np.uint8)
        draw_tag(image, "Nobody is on screen", (_WIDTH // 2 - 70, _HEIGHT // 2 - 12))
    else:
        left = _render_shot(_WIDTH // 2, 1.7, time, smile, is_hopper=False)
        image = np.hstack([left, _render_shot(_WIDTH // 2, 1.7, time, 1 - smile, is_hopper=True)])
    draw_tag(image, "SYNTHETIC EXAMPLE · portraits: NASA, US Navy", (8, _HEIGHT - 32))
    return image


def create_photo() -> Pixels:
    return _render_frame(7.4)


def write_video(directory: Path) -> Path:
    path = directory / "synthetic_example.mp4"
    path.write_bytes(_encode_video())
    return path


@cache
def _encode_video() -> bytes:
    file = io.BytesIO()
    with av.open(file, "w", "mp4") as output:
        # One thread gives the same bytes everywhere, so the example is analysed only once.
        options = {"preset": "superfast", "threads": "1"}
        stream = output.add_stream("libx264", rate=_RATE, options=options)
        stream.cctx.width, stream.cctx.height = _WIDTH, _HEIGHT
        for number in range(_SECONDS * _RATE):
            output.mux(
                stream.encode(av.VideoFrame.from_ndarray(_render_frame(number / _RATE), "bgr24"))
            )
        output.mux(stream.encode(None))
    return file.getvalue()


if __name__ == "__main__":
    target = Path(sys.argv[1])
    target.mkdir(parents=True, exist_ok=True)
    (target / "synthetic_example.jpg").write_bytes(encode_jpeg(create_photo()))
    write_video(target)
