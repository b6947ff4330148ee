"""The manual's examples run, and its commands, options and links exist."""

import re
import subprocess
from pathlib import Path

import numpy as np
import pytest
from typer.main import get_command

from emotion_core.pipeline import stages
from mien import cli, examples
from tests.support.manual import (
    example_inputs,  # noqa: F401
    list_code_blocks,
    list_commands,
    read_prose,
)
from tests.support.paths import ROOT

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md"), *ROOT.glob("models/*/*.md")])


def list_links(page):
    """Each relative link's target file and anchor."""
    links = re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", read_prose(page))
    return [((page.parent / file).resolve() if file else page, anchor) for file, anchor in links]


def run_python_examples(page, **variables):
    for code in list_code_blocks(page, "python"):
        exec(compile(code, str(page), "exec"), variables)
    return variables


def test_readme_make_targets_install_before_running(tmp_path):
    last_steps = {}
    for (target,) in list_commands(ROOT / "README.md", "make"):
        dry_run = ["make", "--no-print-directory", "-n", target, f"VENV={tmp_path}", "ARGS="]
        steps = subprocess.check_output(dry_run, cwd=ROOT, text=True)
        assert re.search(r"pip install .*--editable", steps)
        last_steps[target] = steps.splitlines()[-1].strip().removeprefix(f"{tmp_path}/bin/")
    assert last_steps["run"] == "mien serve" and last_steps["test"].startswith("pytest ")


@pytest.mark.filterwarnings("ignore:.*Opening")  # that segment ends after the example clip
@pytest.mark.usefixtures("example_inputs")
def test_python_guide_examples_run():
    onset = np.random.default_rng(0).integers(0, 256, (128, 128), np.uint8)
    landmarks = np.array([[44, 50], [84, 50], [64, 70], [48, 90], [80, 90]], np.float32)
    inputs = {"onset": onset, "apex": np.roll(onset, 1, axis=0), "landmarks": landmarks}
    variables = run_python_examples(ROOT / "docs/python.md", **inputs)
    assert "Moderator" in set(variables["measured"]["person"])
    assert "Opening" in Path("results/debate/summary.csv").read_text()
    assert Path("results/debate-parquet/frames.parquet").exists() and Path("person-0.jpg").exists()
    assert variables["caption"].text and len(variables["scores"].category) == 1


def test_architecture_example_adds_a_value(engine, monkeypatch):
    monkeypatch.setattr(stages, "STAGE_TYPES", list(stages.STAGE_TYPES))
    run_python_examples(ROOT / "docs/architecture.md")
    faces = engine.analyse_image(examples.create_photo()[..., ::-1])
    assert [0 < face.brightness < 255 for face in faces] == [True, True]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_commands_options_and_links_exist(page):
    for words in list_commands(page, "mien", include_inline=True):
        command = get_command(cli.app)
        while words and hasattr(command, "commands") and not words[0].startswith("-"):
            command = command.commands[re.split(r"\\?\|", words.pop(0))[0]]
        known = {name for option in command.params for name in option.opts + option.secondary_opts}
        assert {word for word in words if word.startswith("--")} <= known | {"--help"}

    for target, anchor in list_links(page):
        assert target.exists()
        if anchor:
            titles = re.findall(r"^#+ (.*)", read_prose(target).lower(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", title).replace(" ", "-") for title in titles]


def test_readme_links_to_every_page():
    linked_files = {target for target, _ in list_links(ROOT / "README.md")}
    assert {page.resolve() for page in ROOT.glob("docs/**/*.md")} <= linked_files
