"""The manual's generated sections match the code."""

import pytest

import emotion_core
from scripts.generate_reference import DOCS_DIRECTORY, PUBLIC_API, RENDERERS, generate_page


@pytest.mark.parametrize("name", RENDERERS)
def test_generated_page_is_up_to_date(name):
    committed = (DOCS_DIRECTORY / name).read_text("utf-8")
    assert committed == generate_page(name), "run `python -m scripts.generate_reference`"


def test_reference_covers_the_exported_names():
    assert PUBLIC_API["emotion_core"].keys() == set(emotion_core.__all__)
