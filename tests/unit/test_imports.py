"""Tests share code only through tests/support."""

import ast

import pytest

from tests.support.paths import ROOT


def list_forbidden_imports(source):
    """Return the imported names that are relative, or in a test, a conftest or a benchmark."""
    names = []
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            module = "." * node.level + (node.module or "")
            names += [f"{module}.{alias.name}" for alias in node.names]
    return [
        name
        for name in names
        if name.split(".")[0] in ("", "benchmarks", "conftest", "tests")
        and name.split(".")[:2] != ["tests", "support"]
    ]


@pytest.mark.parametrize(
    ("source", "is_forbidden"),
    [
        ("from tests.support.paths import ROOT", False),
        ("from tests import support", False),
        ("from tests.conftest import engine", True),
        ("from tests.unit import test_project", True),
        ("from . import test_project", True),
        ("def test_speed():\n    import benchmarks.speed", True),
    ],
)
def test_forbidden_imports_are_recognised(source, is_forbidden):
    assert bool(list_forbidden_imports(source)) == is_forbidden


def test_no_test_imports_a_test_a_conftest_or_a_benchmark():
    imports = [
        (str(path.relative_to(ROOT)), name)
        for path in (ROOT / "tests").rglob("*.py")
        for name in list_forbidden_imports(path.read_text("utf-8"))
    ]
    assert not imports
