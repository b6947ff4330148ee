from pathlib import Path

import numpy as np
import pytest

from emotion_core.media.draw import LabelledBox, draw_boxes, draw_tag

FONT_NAMES = {path.stem for path in Path("/usr/share/fonts").rglob("*")}
requires_fonts = pytest.mark.skipif(
    "NotoSansDevanagari-Regular" not in FONT_NAMES
    or FONT_NAMES.isdisjoint({"NotoSansCJK-Regular", "wqy-microhei"}),
    reason="requires CJK and Devanagari fonts; on Debian, fonts-noto-cjk and fonts-noto-core",
)


def render_text(text):
    picture = np.zeros((720, 600, 3), np.uint8)
    draw_tag(picture, text, (0, 0))
    return picture


def measure_width(text):
    return render_text(text).any(axis=(0, 2)).sum()


@requires_fonts
@pytest.mark.parametrize(
    "names",
    [
        ("王小明", "李大伟"),
        ("김민준", "이서연"),
        ("कमल", "नमन"),
        ("محمد", "سعيد"),
        ("Nguyễn", "Nguyện"),
    ],
)
def test_names_in_any_script_have_their_own_glyphs(names, caplog):
    first, second = (render_text(f"{name} looks happy") for name in names)
    assert not np.array_equal(first, second)
    assert not caplog.records


@requires_fonts
def test_conjuncts_are_shaped():
    assert measure_width("क्ष" * 5) < 0.75 * measure_width("कष" * 5)


def test_missing_glyph_is_drawn_as_its_code_point_with_a_warning(caplog):
    assert np.array_equal(render_text("A\u0379"), render_text("A[U+0379]"))
    assert "No installed font has the characters \u0379" in caplog.text


def test_captions_do_not_cover_neighbouring_faces():
    picture = np.full((720, 1280, 3), 128, np.uint8)
    corners = [(100, 0), (300, 300), (380, 250), (460, 320), (1200, 640)]
    draw_boxes(
        picture, [LabelledBox((x, y, 70, 70), "Ada looks sad", "#ff0000") for x, y in corners]
    )
    assert all(np.all(picture[y + 4 : y + 66, x + 4 : x + 66] == 128) for x, y in corners)
    caption_area = render_text("Ada looks sad").any(axis=2).sum()
    is_caption = (picture != 128).any(axis=2) & (np.ptp(picture, axis=2) <= 10)
    assert is_caption.sum() == pytest.approx(len(corners) * caption_area, rel=0.05)
