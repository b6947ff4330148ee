"""A Space from start to end: a wheel publishes it, it starts from those files, clients call it."""

import csv
import io
import os
import subprocess
import sys
import threading
from http.server import HTTPServer, SimpleHTTPRequestHandler

import httpx
import pytest
import yaml
from gradio_client import Client, handle_file
from gradio_client.exceptions import AppError
from huggingface_hub import constants
from playwright.sync_api import expect

from emotion_core.caption import backbone
from emotion_core.media.frame import encode_jpeg
from mien import examples
from tests.support.caption_hub import download_hub_files
from tests.support.hub_server import TOKEN, Hub
from tests.support.paths import ROOT
from tests.support.space import Space, link_packages, read_requirements


@pytest.fixture(scope="module")
def space(tmp_path_factory):
    download_hub_files(backbone.REPO, "model.safetensors")
    directory = tmp_path_factory.mktemp("space")
    install = [
        "install",
        "-q",
        "--no-deps",
        "--no-build-isolation",
        "--target",
        directory / "wheel",
    ]
    subprocess.run([sys.executable, "-m", "pip", *install, ROOT], check=True)
    with Hub(directory / "hub") as hub:
        signed_in = os.environ | hub.get_environment() | {"MIEN_SPACE_TOKEN": TOKEN}
        for command in (
            "model caption owner/captions",
            "space owner/app --caption-model owner/captions --token",
        ):
            publish = [sys.executable, "-m", "mien", "publish", *command.split()]
            subprocess.run(publish, cwd=directory / "wheel", env=signed_in, check=True)
        for name, content in hub.read_files("owner/app", "space").items():
            (directory / "app" / name).parent.mkdir(parents=True, exist_ok=True)
            (directory / "app" / name).write_bytes(content)
        link_packages(read_requirements(directory / "app"), directory / "site")

        cached = "models--" + backbone.REPO.replace("/", "--")
        (hub.directory / "cache" / cached).symlink_to(f"{constants.HF_HUB_CACHE}/{cached}")
        repo = hub.get_repo("owner/app", "space")
        settings = hub.get_environment(token=None) | repo.variables | repo.secrets
        isolation = {"PYTHONPATH": str(directory / "site")}  # -S leaves out the installed packages
        with Space(
            directory, directory / "app", ["-S", "app.py"], **settings, **isolation
        ) as running:
            running.commit = hub.get_repo("owner/captions").branches["main"]
            yield running


@pytest.fixture(scope="module")
def client(space):
    return Client(space.url, verbose=False, analytics_enabled=False)


@pytest.fixture
def photo(tmp_path):
    (tmp_path / "photo.jpg").write_bytes(encode_jpeg(examples.create_photo()))
    return tmp_path / "photo.jpg"


def list_remaining_files(space):
    return [f for top in (space.workspace, space.uploads) for f in top.rglob("*") if f.is_file()]


def test_the_front_matter_fits_the_requirements_and_stays_out_of_the_wheel(space):
    settings = yaml.safe_load((ROOT / "README.md").read_text("utf-8").split("---\n")[1])
    requirements = read_requirements(ROOT)
    assert f"gradio=={settings['sdk_version']}" in requirements
    assert settings["python_version"] == "3.12.12"  # ZeroGPU's only one from 3.11 on
    assert len(settings["short_description"]) <= 60
    # A Space mounts this file alone, and adds its own `spaces` and, on ZeroGPU, its cap on torch.
    assert not [line for line in requirements if line.startswith(("-", ".", "spaces", "torch=="))]
    (metadata,) = space.files.parent.glob("wheel/mien-*.dist-info/METADATA")
    assert metadata.read_text("utf-8").partition("\n\n")[2].startswith("# Mien\n")


def test_the_page_names_every_model_and_the_device(space, page):
    page.goto(space.url)
    expect(page.locator("#mien-notice [data-part=models]")).to_contain_text(
        "Expression model: shipped · Micro-expression model: shipped ·"
        f" Caption model: owner/captions (commit {space.commit[:7]}) · Device: "
    )


def test_only_the_three_endpoints_are_offered(space, client):
    offered = client.view_api(all_endpoints=True, return_format="dict")
    assert set(offered["named_endpoints"]) == {"/photo", "/caption", "/video"}
    assert sum(dependency["backend_fn"] for dependency in space.config["dependencies"]) == 3
    assert all(endpoint["description"] for endpoint in offered["named_endpoints"].values())
    bypass = httpx.post(f"{space.url}gradio_api/api/photo", json={"data": [None, False]})
    assert bypass.status_code == 404


def test_photos_and_captions(space, client, photo, engine):
    faces = client.predict(handle_file(photo), api_name="/photo")["faces"]
    assert faces == [face.to_json() for face in engine.analyse_image(photo)] and len(faces) == 2
    assert len(client.predict(handle_file(photo), cropped=True, api_name="/photo")["faces"]) == 1
    reply = client.predict(handle_file(photo), api_name="/caption")
    assert reply["faces"] == faces and reply["caption"] and "happy" in reply["description"]
    assert not list_remaining_files(space)


def test_a_video_gives_the_commands_files_and_leaves_nothing(
    space, client, example_clip, mien, tmp_path
):
    files = client.predict(handle_file(example_clip), start=10, end="0:11.5", api_name="/video")
    mien("video", example_clip, "--out", tmp_path, "--start", 10, "--end", 11.5)
    for name in ("frames.csv", "events.csv", "people.csv", "summary.csv"):
        assert files[name].encode() == (tmp_path / example_clip.stem / name).read_bytes()
    assert len(list(csv.DictReader(io.StringIO(files["people.csv"])))) == 2
    assert str(space.workspace) not in files["run.json"] and not list_remaining_files(space)
    # Gradio can save a session's values, and hands them to whoever names the session.
    httpx.get(f"{space.url}gradio_api/deep_link", params={"session_hash": client.session_hash})
    assert not any(b"screen_time" in path.read_bytes() for path in list_remaining_files(space))
    for path in list_remaining_files(space):
        path.unlink()


@pytest.mark.parametrize(
    ("endpoint", "content", "arguments", "cause"),
    [
        ("/photo", b"", {}, "bad.jpg: not an image"),
        ("/video", b"#EXTM3U\n", {}, "bad.jpg: "),
        ("/caption", b"x", {"style": "long"}, "style: Input should be 'quick' or 'detailed'"),
        ("/video", b"x", {"files": ["../labels.db"]}, "files: Input should be 'frames.csv'"),
    ],
)
def test_invalid_input_is_refused_with_its_cause(
    space, client, tmp_path, endpoint, content, arguments, cause
):
    (tmp_path / "bad.jpg").write_bytes(content)
    with pytest.raises(AppError, match=cause):
        client.predict(handle_file(tmp_path / "bad.jpg"), **arguments, api_name=endpoint)
    assert not list_remaining_files(space)


def test_no_argument_makes_the_server_open_an_address_or_a_path(space, photo):
    fetched = []

    class RecordingHandler(SimpleHTTPRequestHandler):
        def do_GET(self):
            fetched.append(self.path)
            self.send_error(404)

    def call_photo(*arguments):
        reply = httpx.post(f"{space.url}gradio_api/call/photo", json={"data": arguments})
        if reply.is_success:
            reply = httpx.get(f"{reply.url}/{reply.json()['event_id']}", timeout=60)
        return reply.text

    with HTTPServer(("127.0.0.1", 0), RecordingHandler) as recorder:
        threading.Thread(target=recorder.serve_forever, daemon=True).start()
        address = handle_file(f"http://127.0.0.1:{recorder.server_port}/a.jpg")
        for arguments in ((address, False), (None, address)):
            # Mien's refusal. Gradio's own lets public addresses through.
            assert "opens no URL" in call_photo(*arguments)
        for path in (photo, space.files / "app.py"):
            assert "error" in call_photo(handle_file(path), False)
        recorder.shutdown()
    assert not fetched and photo.exists() and not list_remaining_files(space)
