"""ZeroGPU, with the real `spaces` package and a fake scheduler. The "GPU" is PyTorch's CPU."""

import csv
import io
import os
import signal
import threading
import time
from base64 import b64encode

import httpx
import numpy as np
import psutil
import pytest
from gradio_client import Client, handle_file
from playwright.sync_api import expect

from annotate.models import list_retrained_models
from emotion_core import Settings
from emotion_core.caption import backbone
from emotion_core.media.frame import encode_jpeg
from emotion_core.results.export import render_file
from emotion_core.storage.analysis_store import AnalysisStore
from mien import examples
from tests.support.caption_hub import download_hub_files
from tests.support.labelled import make_label, store_labels
from tests.support.pages import find_button, open_tab
from tests.support.paths import ROOT
from tests.support.space import Space, run_scheduler
from tests.support.visitors import SPLIT_FORM, Visitor, wait_until

# Workers skip starting CUDA, and a video call times out after its first half second of frames.
LAUNCH_SCRIPT = """
import runpy, spaces
from mien.server.zero_gpu.dispatch import CALL_DURATIONS, CallDuration
spaces.zero.torch.init = spaces.zero.torch.move = lambda *_, **__: None
CALL_DURATIONS.update(video=CallDuration(30, 0), retraining=CallDuration(60, 1000))
runpy.run_path("app.py", run_name="__main__")
"""
QUOTA_EXCEEDED = 429, {"left": 3, "wait": 3600}


@pytest.fixture(scope="module")
def servers(tmp_path_factory):
    download_hub_files(backbone.REPO, "model.safetensors")
    directory = tmp_path_factory.mktemp("zero")
    (directory / "cgroup").write_text("0::/space\n")
    with run_scheduler() as scheduler:
        settings = {
            "SPACES_ZERO_GPU": "true",
            "SPACES_ZERO_DEVICE_API_URL": f"http://127.0.0.1:{scheduler.server_port}",
            "ZEROGPU_PROC_SELF_CGROUP_PATH": str(directory / "cgroup"),
            "MIEN_DEVICE": "cpu:0",
        }
        with Space(directory, ROOT, ["-c", LAUNCH_SCRIPT], **settings) as space:
            assert scheduler.requests == [("/startup-report", {})]
            space.visitor = Visitor(space)
            yield space, scheduler
            children = psutil.Process(space.process.pid).children(recursive=True)
        wait_until(lambda: not any(p.is_running() and p.status() != "zombie" for p in children))


@pytest.fixture
def space(servers):
    return servers[0]


@pytest.fixture
def scheduler(servers):
    servers[1].requests, servers[1].respond = [], lambda *_: None
    return servers[1]


def list_requests(scheduler, path="/schedule"):
    return [query for requested, query in scheduler.requests if requested == path]


def store_striped_labels(workspace, count):
    """Two classes, horizontal and vertical stripes, with each item in its own group."""
    stripes, rng = 100 * (np.indices((48, 48)) // 4 % 2), np.random.default_rng(0)
    images = [(stripes[n % 2] + rng.integers(60, size=(48, 48))).astype("u1") for n in range(count)]
    store_labels(workspace, [make_label(20 * n, f"class {n % 2}") for n in range(count)], images)


def create_page_headers(token):
    return {"X-IP-Token": token, "X-Mien-Page": "one page"}


def start_analysis(space, start, token="a"):
    digest = space.visitor.call_action("video", "add_example")["digest"]
    return space.visitor.call_action(
        "video", "start_analysis", create_page_headers(token), digest=digest, start=str(start)
    )


def parse_frames(text):
    rows = list(csv.DictReader(io.StringIO(text)))
    return [(row["frame"], row["person"], row["x"]) for row in rows], np.array(
        [row["happy"] for row in rows], float
    )


@pytest.mark.parametrize("granted", [99, 2, 0])
def test_a_video_is_a_series_of_calls_and_the_cpu_finishes_it(
    space, scheduler, example_clip, engine, granted
):
    scheduler.respond = lambda path, _: (
        path == "/schedule" and len(list_requests(scheduler)) > granted and QUOTA_EXCEEDED
    )
    client = Client(space.url, headers={"X-IP-Token": "a"}, verbose=False, analytics_enabled=False)
    text = client.predict(handle_file(example_clip), start=10, api_name="/video")["frames.csv"]
    requested = [(call["token"], call["durationSeconds"]) for call in list_requests(scheduler)]
    assert requested == [("a", "30")] * min(granted + 1, 5)  # four of half a second, and the ending

    uninterrupted = engine.analyse_video(example_clip, Settings(start=10)).get_report_context()
    (rows, happy), (expected_rows, expected_happy) = map(
        parse_frames, (text, "".join(render_file(uninterrupted, "frames.csv")))
    )
    assert rows == expected_rows and happy == pytest.approx(expected_happy, abs=0.05)


def test_a_job_gets_its_pages_fresh_token_and_can_be_cancelled(space, scheduler):
    steps = threading.Semaphore(0)
    scheduler.respond = lambda path, _: path == "/schedule" and not steps.acquire(timeout=180)
    job = start_analysis(space, 7, token="old")
    wait_until(lambda: list_requests(scheduler))
    space.visitor.call_action("notice", "renew_quota", create_page_headers("new"))
    space.visitor.call_action(
        "notice", "renew_quota", {"X-IP-Token": "other", "X-Mien-Page": "another page"}
    )
    steps.release()
    wait_until(lambda: len(list_requests(scheduler)) == 2)
    assert (
        0 < space.visitor.call_action("video", "get_job_status", key=job["key"])["progress"] < 0.2
    )
    space.visitor.call_action("video", "cancel_job", key=job["key"])
    steps.release()
    assert space.visitor.poll_job("video", job)["state"] == "cancelled"
    assert [call["token"] for call in list_requests(scheduler)] == ["old", "new"]
    (directory,) = space.visitor.workspace.root.glob("analyses/*")
    assert AnalysisStore.open(directory).state.reached == pytest.approx(8, abs=0.1)


@pytest.mark.parametrize("ending", ["cancel", "disconnect"])
def test_an_abandoned_api_call_stops_using_quota(space, scheduler, example_clip, ending):
    scheduler.respond = lambda path, _: path == "/schedule" and time.sleep(0.5)
    if ending == "cancel":
        client = Client(space.url, verbose=False, analytics_enabled=False)
        job = client.submit(handle_file(example_clip), api_name="/video")
        wait_until(lambda: list_requests(scheduler) and job.status().progress_data)
        job.cancel()
    else:
        with httpx.Client(base_url=f"{space.url}gradio_api", timeout=60) as http:
            (path,) = http.post("upload", files={"files": example_clip.read_bytes()}).json()
            event = http.post("call/video", json={"data": [{"path": path}, 0, None, None]}).json()
            with http.stream("GET", f"call/video/{event['event_id']}"):
                wait_until(lambda: list_requests(scheduler))
    wait_until(lambda: set(space.workspace.glob("visitors/*")) <= {space.visitor.workspace.root})
    assert len(list_requests(scheduler)) < 24  # which the whole clip takes


def test_a_killed_worker_falls_back_to_the_cpu(space, scheduler):
    def kill_worker(path, query):
        if path == "/allow":
            os.kill(int(query["pid"]), signal.SIGKILL)
        return 200, {"idle": False, "nvidiaIndex": 1, "nvidiaUUID": "GPU-1", "allowToken": "1"}

    scheduler.respond = kill_worker
    assert space.visitor.poll_job("video", start_analysis(space, 11))["state"] == "done"
    assert (
        space.visitor.call_action("notice", "renew_quota", create_page_headers("a"))
        == "GPU task aborted"
    )


def test_retraining_takes_one_call_and_its_errors_arrive(space, scheduler):
    def run_retraining():
        job = space.visitor.call_action(
            "label", "start_retraining", create_page_headers("a"), task="frame", split=SPLIT_FORM
        )
        return space.visitor.poll_job("label", job)

    store_striped_labels(space.visitor.workspace, 2)
    assert "retraining needs 5 or more labels" in run_retraining()["error"]
    store_striped_labels(space.visitor.workspace, 10)
    assert run_retraining()["result"] == "retrained-expression-1"
    assert [call["durationSeconds"] for call in list_requests(scheduler)] == ["60", "60"]
    assert space.visitor.call_action("notice", "renew_quota", create_page_headers("a")) is None

    scheduler.respond = lambda *_: QUOTA_EXCEEDED
    assert run_retraining()["result"] == "retrained-expression-2"
    on_cpu, on_gpu = list_retrained_models(space.visitor.workspace, "expression")
    assert on_cpu["trained_on"] == on_gpu["trained_on"] == 8


def test_the_webcam_requests_no_gpu(space, scheduler):
    stream, jpeg = (
        space.visitor.call_action("live", "open_stream")["stream"],
        b64encode(encode_jpeg(examples.create_photo())),
    )
    scored = space.visitor.call_action(
        "live", "score_frame", stream=stream, jpeg=jpeg.decode(), time=0
    )
    assert len(scored["faces"]) == 2 and not scheduler.requests


def test_the_page_uses_the_visitors_quota_and_reports_its_exhaustion(space, scheduler, page):
    # Stands for the Hub's page around the frame, and for the proxy that makes its header a token.
    page.add_init_script("""window.supports_zerogpu_headers = true;
        window.postMessage = (message, _, ports) =>
            message === "zerogpu-headers" && ports[0].postMessage({"X-IP-Token": "signed in"});""")
    with page.expect_request(lambda request: "renew_quota" in (request.post_data or "")):
        open_tab(page, space.url, "Photo")
    expect(page.locator("#mien-notice")).to_contain_text("Device: ZeroGPU")
    find_button(page, "Try a synthetic example").click()
    expect(page.locator("#mien-photo [data-part=description]")).to_contain_text("happy")
    assert [(c["token"], c["durationSeconds"]) for c in list_requests(scheduler)] == [
        ("signed in", "15")
    ]

    scheduler.respond = lambda *_: QUOTA_EXCEEDED
    find_button(page, "Try a synthetic example").click()
    expect(page.locator("#mien-notice .warning")).to_contain_text("exceeded your ZeroGPU quota")
    expect(page.locator("#mien-photo [data-part=description]")).to_contain_text("happy")
