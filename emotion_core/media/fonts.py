"""Selecting installed fonts for text that OpenCV's built-in font cannot draw."""

import logging
import os
import unicodedata
from functools import cache, lru_cache
from itertools import groupby
from pathlib import Path

import cv2
import numpy as np
from PIL import ImageFont
from platformdirs import user_fonts_path

_BUILTIN_FONT = "sans"  # OpenCV also falls back to it for glyphs that a font file lacks
_FONT_SUFFIXES = (".ttf", ".ttc", ".otf", ".otc")
_UNASSIGNED_CHARACTER = "\u0378"

_logger = logging.getLogger(__name__)


def split_font_runs(text: str) -> list[tuple[str, cv2.FontFace]]:
    """Split `text` into runs, each with a font that can draw it.

    A character that no installed font has is written as its code point, with a logged warning.
    """
    text = unicodedata.normalize("NFC", text)
    fonts = _select_fonts(frozenset(c for c in text if not _has_glyph(_BUILTIN_FONT, c)))
    # A run keeps its font for the characters that every font has, so that shaping is continuous.
    font = next((name for name in map(fonts.get, text) if name), _BUILTIN_FONT)
    characters = []
    for character in text:
        font = fonts.get(character) or font
        if fonts.get(character, font) is not None:
            characters.append((character, font))
        elif not _is_invisible(character):
            characters.append((f"[U+{ord(character):04X}]", font))
    runs = groupby(characters, key=lambda pair: pair[1])
    return [("".join(character for character, _ in run), _load_font(name)) for name, run in runs]


@lru_cache(maxsize=256)
def _select_fonts(characters: frozenset[str]) -> dict[str, str | None]:
    """Map each of `characters` to a font file or None, greedily using the fewest fonts."""
    fonts: dict[str, str | None] = dict.fromkeys(characters)
    remaining = {character for character in characters if not _is_invisible(character)}
    coverage: dict[str, set[str]] = {}
    for font in _list_font_files() if remaining else ():
        coverage[font] = {c for c in _filter_mapped(font, remaining) if _has_glyph(font, c)}
        if coverage[font] == remaining:
            break
    while covered := {
        f: glyphs & remaining for f, glyphs in coverage.items() if glyphs & remaining
    }:
        font = max(covered, key=lambda name: len(covered[name]))
        remaining -= covered[font]
        fonts |= dict.fromkeys(covered[font], font)
        fonts |= {c: font for c in characters if _is_invisible(c) and _has_glyph(font, c)}
    if remaining:
        _logger.warning(
            "No installed font has the characters %s, so the overlay shows their code points;"
            " install one that has (on Debian: fonts-noto-core and fonts-noto-cjk)",
            " ".join(sorted(remaining)),
        )
    return fonts


def _is_invisible(character: str) -> bool:
    """Whether this is a joiner, a direction mark or a variation selector."""
    return unicodedata.category(character) == "Cf" or "\ufe00" <= character <= "\ufe0f"


@cache
def _list_font_files() -> list[str]:
    """List the installed fonts, with regular sans-serif faces first."""
    directories = [
        user_fonts_path(),
        Path.home() / ".fonts",
        Path("/usr/share/fonts"),
        Path("/usr/local/share/fonts"),
        Path("/System/Library/Fonts"),
        Path("/Library/Fonts"),
        Path(os.environ.get("WINDIR", "C:/Windows")) / "Fonts",
    ]
    paths = [p for d in directories for p in d.rglob("*") if p.suffix.lower() in _FONT_SUFFIXES]

    def rank_font(path: Path) -> tuple[bool, bool, str]:
        name = path.stem.lower()
        is_styled = any(style in name for style in ("bold", "italic", "oblique", "light", "thin"))
        return is_styled, "sans" not in name, name

    # macOS's LastResort font has a placeholder box for every character.
    return [str(path) for path in sorted(paths, key=rank_font) if path.stem != "LastResort"]


def _filter_mapped(path: str, characters: set[str]) -> set[str]:
    """Return the `characters` that a font file maps to a glyph, without loading it in OpenCV."""
    try:
        font = ImageFont.truetype(path, 20, layout_engine=ImageFont.Layout.BASIC)
        placeholder = bytes(font.getmask(_UNASSIGNED_CHARACTER))
        return {c for c in characters if bytes(font.getmask(c)) != placeholder}
    except OSError:  # a damaged file, or a bitmap font
        return set()


@cache
def _load_font(name: str) -> cv2.FontFace:
    """Never evicted: after a font is freed, OpenCV can draw its cached glyphs for another font."""
    return cv2.FontFace(name)


@lru_cache(maxsize=4096)
def _has_glyph(font: str, character: str) -> bool:
    """OpenCV has no such query, so compare with its placeholder for a missing glyph."""
    if character.isascii():
        return True
    glyph, placeholder = np.zeros((2, 64, 96), np.uint8)
    cv2.putText(glyph, character, (32, 40), (255,), _load_font(font), 20)
    cv2.putText(placeholder, _UNASSIGNED_CHARACTER, (32, 40), (255,), _load_font(font), 20)
    is_drawn = glyph.any() or character.isspace() or _is_invisible(character)
    return bool(is_drawn) and not np.array_equal(glyph, placeholder)
