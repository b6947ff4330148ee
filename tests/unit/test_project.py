"""Consistency of the packaging files."""

import re
import subprocess
import sys
import tomllib
from typing import get_args

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from emotion_core.inference.model_store import MODEL_KINDS
from mien.cli.publish import ModelKind
from tests.support.paths import ROOT


def read_requirements(file_name):
    lines = [line.partition("#")[0].strip() for line in (ROOT / file_name).read_text().splitlines()]
    return [Requirement(line) for line in lines if line]


def select_requirements(requirements, python_version):
    environment = {"python_version": python_version, "python_full_version": f"{python_version}.0"}
    return {
        canonicalize_name(requirement.name): requirement.specifier
        for requirement in requirements
        if not requirement.marker or requirement.marker.evaluate(environment)
    }


REQUIREMENTS = read_requirements("requirements.txt")


def test_every_requirement_has_an_upper_bound():
    for requirement in REQUIREMENTS:
        assert {"==", "<"} & {clause.operator for clause in requirement.specifier}, requirement


def test_the_constraints_pin_every_requirement_and_hold_no_url():
    python_version = (ROOT / ".python-version").read_text().strip()
    pins = select_requirements(read_requirements("constraints.txt"), python_version)
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"][
        "optional-dependencies"
    ]
    requirements = REQUIREMENTS + [Requirement(text) for text in extras["dev"]]
    for name, specifier in select_requirements(requirements, python_version).items():
        assert name in pins, f"{name} is not pinned: run `make constraints`"
        (pin,) = pins[name]
        assert pin.operator == "==" and pin.version in specifier, name
    for file_name in ("constraints.txt", "package-lock.json"):
        assert not re.search(r'^[^"]*://|"resolved"', (ROOT / file_name).read_text(), re.M)


def test_the_requirements_admit_zero_gpu():
    specifiers = select_requirements(REQUIREMENTS, "3.12")
    sdk_version = re.search(r"^sdk_version: (.+)", (ROOT / "README.md").read_text("utf-8"), re.M)[1]
    assert specifiers["gradio"] == f"=={sdk_version}"
    assert "2.11.0" in specifiers["torch"] and "2.12.5" in specifiers["pydantic"]


@pytest.mark.parametrize(("python_version", "is_required"), [("3.14", True), ("3.15", False)])
def test_onnx_runtime_is_required_only_where_it_has_a_build(python_version, is_required):
    assert ("onnxruntime" in select_requirements(REQUIREMENTS, python_version)) == is_required


def test_every_model_kind_can_be_published():
    assert get_args(ModelKind) == MODEL_KINDS


def test_help_imports_no_large_library():
    program = "import sys, mien.cli; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", program], cwd=ROOT, text=True).split()
    assert not {"cv2", "gradio", "numpy", "pydantic", "torch"} & set(modules)
