import pytest

from emotion_core import Analysis, Workspace


@pytest.fixture(scope="session")
def example_directory(engine, example_clip, tmp_path_factory):
    """A finished analysis of the example clip. Tests must not write to it."""
    workspace = Workspace(tmp_path_factory.mktemp("analysed"))
    return engine.analyse_video(example_clip, workspace=workspace).directory


@pytest.fixture
def analysis(example_directory, workspace):
    """That analysis, with no edits or labels."""
    return Analysis(example_directory, workspace)
