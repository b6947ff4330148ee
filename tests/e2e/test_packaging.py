"""Installing Mien, and running it outside the checkout."""

import json
import os
import subprocess
import sys
import sysconfig

import pytest

from tests.support.paths import ROOT, SHIPPED_KINDS


@pytest.fixture(scope="module")
def site_packages(tmp_path_factory):
    directory = tmp_path_factory.mktemp("site-packages")
    options = [
        "--quiet",
        "--no-deps",
        "--no-build-isolation",
        "--no-compile",
        "--target",
        directory,
    ]
    subprocess.run([sys.executable, "-m", "pip", "install", *options, ROOT], check=True)
    return directory


def test_the_wheel_contains_the_models_type_markers_and_license(site_packages):
    models = site_packages / "emotion_core" / "shipped"
    assert {path.parent.name for path in models.glob("*/model.safetensors")} == set(SHIPPED_KINDS)
    assert sum(path.stat().st_size for path in models.rglob("*")) < 50e6
    assert (site_packages / "mien" / "ui" / "static" / "video" / "index.js").is_file()
    assert (site_packages / "emotion_core" / "py.typed").is_file()
    assert "Model weights" in next(site_packages.glob("mien-*/licenses/LICENSE")).read_text()


@pytest.mark.parametrize(
    "absent_modules",
    [
        pytest.param(["torch"], id="shipped exports are current"),
        pytest.param(["onnx", "onnxruntime"], id="as on Python 3.15"),
    ],
)
def test_a_video_is_analysed_offline_and_without_telemetry(
    site_packages, example_clip, tmp_path, absent_modules
):
    home = tmp_path / "home"
    home.mkdir()
    program = (
        f"import sys; sys.modules.update(dict.fromkeys({absent_modules}));"
        "from mien.cli import main; main()"
    )
    # Nothing is inherited: ORT_DISABLE_TELEMETRY is set in this process, and CI may be too.
    environment = {
        "HOME": str(home),
        "PYTHONPATH": str(site_packages),
        "HF_HUB_OFFLINE": "1",
        "MIEN_DEVICE": "cpu",
    }
    arguments = ["video", example_clip, "--out", "out", "--start", "10"]
    subprocess.run(
        [sys.executable, "-c", program, *arguments], cwd=tmp_path, env=environment, check=True
    )
    run = json.loads((tmp_path / "out" / example_clip.stem / "run.json").read_text())
    assert (run["expression_model"]["name"], run["people"]) == ("shipped", 2)
    assert not (home / ".cache" / "Microsoft").exists()


def test_make_names_the_missing_interpreter(tmp_path):
    path = os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]])  # provides uv
    result = subprocess.run(
        ["make", "--silent", "install", "PYTHON=3.99", f"VENV={tmp_path / 'venv'}"],
        cwd=ROOT,
        env=os.environ | {"PATH": path, "UV_OFFLINE": "1", "MAKEFLAGS": ""},
        capture_output=True,
        text=True,
    )
    messages = [line for line in result.stderr.splitlines() if not line.startswith("make")]
    assert result.returncode and len(messages) == 1
    assert "Python 3.99: install that version" in messages[0]


def test_exiting_prints_nothing_after_triton_was_imported():
    # timm and transformers import it, where PyTorch's build includes it.
    program = (
        "import contextlib\nwith contextlib.suppress(ImportError): import triton\n"
        "from mien.cli import main; main()"
    )
    command = [sys.executable, "-c", program, "--help"]
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (0, "")
