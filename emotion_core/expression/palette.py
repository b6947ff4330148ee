"""The colour of each expression: Okabe-Ito, adjusted for colour-vision deficiencies."""

from collections.abc import Sequence
from itertools import cycle

UNCLEAR, UNMEASURED = "unclear", "not measurable"

_COLOURS = {
    "neutral": "#889cb8",
    "happy": "#f0b81f",
    "surprise": "#3eb8f3",
    "sad": "#097dc5",
    "angry": "#d95c00",
    "disgust": "#00a579",
    "fear": "#c36993",
    "contempt": "#5945ad",
    UNCLEAR: "#cdbfa6",
    UNMEASURED: "#d9dde3",
}
_COLOURS |= {"happiness": _COLOURS["happy"], "sadness": _COLOURS["sad"]}  # event labels
_FALLBACK_COLOURS = ("#882255", "#999933", "#44aa99", "#aa4499", "#661100", "#117733")


def build_palette(labels: Sequence[str]) -> list[dict[str, str]]:
    """Return a name and a colour for each of `labels`, then for UNCLEAR and UNMEASURED."""
    fallback_colours = cycle(_FALLBACK_COLOURS)
    names = (*labels, UNCLEAR, UNMEASURED)
    return [
        {"name": name, "colour": _COLOURS.get(name) or next(fallback_colours)} for name in names
    ]
