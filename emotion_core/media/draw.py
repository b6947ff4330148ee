"""Drawing boxes and text labels on a picture."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import cv2
import numpy as np

from emotion_core.media.fonts import split_font_runs
from emotion_core.media.frame import Pixels

_TEXT_BGR, _BACKGROUND_BGR = (255, 255, 255), (34, 28, 24)


class LabelledBox(NamedTuple):
    xywh: Sequence[int]
    caption: str
    colour: str  # "#rrggbb"


def draw_boxes(bgr: Pixels, boxes: Sequence[LabelledBox]) -> None:
    """Draw the boxes, with each caption where it least overlaps boxes and other captions."""
    thickness = max(1, len(bgr) // 250)
    occupied, tags = [box.xywh for box in boxes], []
    for (x, y, width, height), caption, colour in sorted(boxes, key=lambda box: box.xywh[0]):
        outline = tuple(bytes.fromhex(colour[1:]))[::-1]
        cv2.rectangle(bgr, (x, y), (x + width, y + height), outline, thickness, cv2.LINE_AA)
        if not caption:
            continue
        tag = _render_tag(caption, _get_font_size(bgr))
        tag_height, tag_width = tag.shape[:2]
        above, below = y - tag_height - thickness, y + height + thickness
        candidates = [
            _fit_tag(bgr, tag, (left, top))
            for top in (above, below, above - tag_height, below + tag_height)
            for left in (x, x + width - tag_width)
        ]
        xywh = min(candidates, key=lambda c: sum(_compute_overlap(c, other) for other in occupied))
        occupied.append(xywh)
        tags.append((tag, xywh))
        # A leader line, visible only if the tag is not adjacent to its box.
        edge = y if xywh[1] < y else y + height
        cv2.line(bgr, (x + width // 2, edge), (x + width // 2, xywh[1]), outline, thickness)
    for tag, xywh in tags:
        _paste_tag(bgr, tag, xywh)


def draw_tag(bgr: Pixels, text: str, corner_xy: tuple[int, int]) -> None:
    """Draw `text` on a dark background at the top-left `corner_xy`, kept inside the picture."""
    tag = _render_tag(text, _get_font_size(bgr))
    _paste_tag(bgr, tag, _fit_tag(bgr, tag, corner_xy))


def _get_font_size(bgr: Pixels) -> int:
    return max(12, len(bgr) // 36)


@lru_cache(maxsize=256)
def _render_tag(text: str, font_size: int) -> Pixels:
    """OpenCV shapes each run with HarfBuzz."""
    runs, margin = split_font_runs(text), font_size // 3
    widths = [cv2.getTextSize((0, 0), run, (0, 0), font, font_size)[2] for run, font in runs]
    tag = np.full((font_size + 2 * margin, sum(widths) + 2 * margin, 3), _BACKGROUND_BGR, np.uint8)
    left = margin
    for (run, font), width in zip(runs, widths, strict=True):
        cv2.putText(tag, run, (left, font_size + margin // 2), _TEXT_BGR, font, font_size)
        left += width
    return tag


def _fit_tag(bgr: Pixels, tag: Pixels, corner_xy: tuple[int, int]) -> tuple[int, int, int, int]:
    """Return the tag's xywh, moved and cropped to lie inside the picture."""
    height, width = min(len(tag), len(bgr)), min(tag.shape[1], bgr.shape[1])
    x = max(0, min(corner_xy[0], bgr.shape[1] - width))
    y = max(0, min(corner_xy[1], len(bgr) - height))
    return x, y, width, height


def _paste_tag(bgr: Pixels, tag: Pixels, xywh: Sequence[int]) -> None:
    x, y, width, height = xywh
    bgr[y : y + height, x : x + width] = tag[:height, :width]


def _compute_overlap(first_xywh: Sequence[int], second_xywh: Sequence[int]) -> int:
    (x1, y1, w1, h1), (x2, y2, w2, h2) = first_xywh, second_xywh
    width, height = min(x1 + w1, x2 + w2) - max(x1, x2), min(y1 + h1, y2 + h2) - max(y1, y2)
    return max(0, width) * max(0, height)
