"""Parsing the manual's pages, and the input files that its examples name."""

import re
import shlex
import shutil
from pathlib import Path

import pytest

from emotion_core.caption import backbone
from emotion_core.media.frame import encode_jpeg
from mien import examples
from tests.support.caption_hub import download_hub_files


def list_code_blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text("utf-8"), re.S)


def read_prose(page):
    return re.sub(r"```.*?```", "", page.read_text("utf-8"), flags=re.S)


def list_commands(page, program, include_inline=False):
    lines = "\n".join(list_code_blocks(page, "sh")).splitlines()
    if include_inline:
        lines += re.findall(r"`([^`]+)`", read_prose(page))
    return [
        shlex.split(line, comments=True)[1:] for line in lines if line.startswith(program + " ")
    ]


@pytest.fixture
def example_inputs(example_clip, tmp_path, monkeypatch):
    """The files that the examples name, in the working directory."""
    download_hub_files(backbone.REPO, "model.safetensors")
    monkeypatch.chdir(tmp_path)
    shutil.copy(example_clip, "debate.mp4")
    Path("photo.jpg").write_bytes(encode_jpeg(examples.create_photo()))
    Path("photos").mkdir()
    shutil.copy("photo.jpg", "photos")
