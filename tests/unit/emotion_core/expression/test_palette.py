"""Expression colours and adjectives are consistent, and the colours are colour-blind safe."""

import re
from itertools import combinations

import numpy as np
import pytest
from PIL import ImageColor
from skimage.color import deltaE_ciede2000, rgb2lab

from emotion_core.expression.config import ADJECTIVES, EXPRESSIONS
from emotion_core.expression.palette import build_palette
from mien.server.routes import STATIC_DIRECTORY

# Machado, Oliveira and Fernandes 2009, at full severity, on linear RGB.
VISION_MATRICES = {
    "normal": np.eye(3),
    "protan": [[0.152, 1.053, -0.205], [0.115, 0.786, 0.099], [-0.004, -0.048, 1.052]],
    "deutan": [[0.367, 0.861, -0.228], [0.280, 0.673, 0.047], [-0.012, 0.043, 0.969]],
    "tritan": [[1.256, -0.077, -0.179], [-0.078, 0.931, 0.148], [0.005, 0.691, 0.304]],
}


def simulate_vision(colour, vision):
    linear = (np.array(ImageColor.getrgb(colour)) / 255) ** 2.2
    return rgb2lab((VISION_MATRICES[vision] @ linear).clip(0, 1) ** (1 / 2.2))


@pytest.mark.parametrize("vision", VISION_MATRICES)
def test_all_colour_pairs_are_distinguishable(vision):
    colours_lab = {
        entry["name"]: simulate_vision(entry["colour"], vision)
        for entry in build_palette(EXPRESSIONS)
    }
    similar_pairs = [
        (a, b)
        for a, b in combinations(colours_lab, 2)
        if deltaE_ciede2000(colours_lab[a], colours_lab[b]) < 10
    ]
    assert not similar_pairs


def test_label_synonyms_share_a_colour():
    def get_colours(*names):
        return [entry["colour"] for entry in build_palette(names)]

    assert get_colours("happiness", "sadness") == get_colours("happy", "sad")


def test_javascript_and_python_adjectives_match():
    line = re.search(r"const ADJECTIVES.*", (STATIC_DIRECTORY / "faces.js").read_text())[0]
    changed = {name: word for name, word in ADJECTIVES.items() if name != word}
    assert dict(re.findall(r'(\w+): "(\w+)"', line)) == changed
