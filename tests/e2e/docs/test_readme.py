"""The README's commands run."""

import json
from pathlib import Path
from urllib.request import urlopen

import pytest

from tests.support.hub_server import hub  # noqa: F401
from tests.support.manual import (
    example_inputs,  # noqa: F401
    list_commands,
)
from tests.support.paths import ROOT
from tests.support.serving import AppProcess


@pytest.mark.usefixtures("example_inputs")
def test_readme_commands_run(request, mien, tmp_path):
    outputs = {}
    for command in list_commands(ROOT / "README.md", "mien"):
        if command[0] == "publish":  # it comes last: the mock Hub has no models to download
            mock_hub = request.getfixturevalue("hub")
        if command == ["serve"]:
            with AppProcess(tmp_path) as app, urlopen(app.url) as response:
                outputs["serve"] = response.read().decode()
        else:
            arguments = (word.replace("you/", "owner/") for word in command)
            status, outputs[command[0]], stderr = mien(*arguments)
            assert status == 0, stderr
    assert Path("results/debate/timeline.html").exists()
    assert "looks happy" in json.loads(outputs["image"])["description"]
    assert "Mien" in outputs["serve"] and "app.py" in mock_hub.read_files("owner/mien", "space")
