"""The Live tab in Chromium. Its camera is a canvas, so that a test can change what it shows."""

import csv
import re
import zipfile

import cv2
import pytest
from playwright.sync_api import expect

from emotion_core import Video
from emotion_core.media.frame import encode_jpeg, to_jpeg_url
from mien import examples
from tests.support.live_camera import get_camera_flags
from tests.support.pages import find_button, find_part

CAMERA = """
const canvas = Object.assign(document.createElement("canvas"), { width: 640, height: 360 });
let pictures = [], count = 0;
window.streams = [];
window.showCamera = async (urls) => {
  const images = urls.map((src) => Object.assign(new Image(), { src }));
  await Promise.all(images.map((image) => image.decode()));
  pictures = images;
};
setInterval(() => {
  if (pictures.length) canvas.getContext("2d").drawImage(pictures[count++ % pictures.length], 0, 0, 640, 360);
}, 100);
navigator.mediaDevices.getUserMedia = async () => (streams.push(canvas.captureStream()), streams.at(-1));
"""  # noqa: E501
PHOTO = examples.create_photo()
LEFT_ONLY = cv2.copyMakeBorder(PHOTO[:, :384], 0, 0, 0, 384, cv2.BORDER_CONSTANT)


def show_frames(page, *pictures):
    page.evaluate("showCamera", [to_jpeg_url(encode_jpeg(picture)) for picture in pictures])


def open_live_tab(page, app):
    """As a visitor to a shared server, with a workspace of their own."""
    page.set_extra_http_headers({"X-Forwarded-For": "127.0.0.1"})
    page.add_init_script(CAMERA)
    page.on("dialog", lambda dialog: dialog.accept())
    page.goto(app.url)
    expect(find_button(page, "Guided capture")).to_be_enabled()


def start_camera(page, *pictures):
    show_frames(page, *pictures)
    find_button(page, "Start the camera").click()
    expect(find_part(page, "meter", "live")).to_contain_text("results/s")


def wait_for_camera_release(page):
    return page.wait_for_function("streams.every((stream) => !stream.active)")


def list_stored_files(app):
    """Exclude the empty marker that records a workspace's last use."""
    files = (path for path in app.workspace.parent.rglob("*") if path.is_file())
    return {path for path in files if path.name != "last-use"}


@pytest.fixture(scope="module")
def acted(data):
    def read_frames(name):
        frames = Video(data / "videos" / f"acted_{name}.mp4").frames(1, 2.5)
        return [frame.bgr(0.5) for frame in frames][::3]

    return {name: read_frames(name) for name in ("neutral", "fear")}


def test_the_browsers_own_camera_is_scored_and_released(launch_browser, app, tmp_path):
    browser = launch_browser(*get_camera_flags(tmp_path / "camera.y4m", [PHOTO] * 2, rate=10))
    page = browser.new_page()
    page.goto(app.url)
    expect(find_button(page, "Guided capture")).to_be_enabled()
    find_button(page, "Start the camera").click()
    expect(page.locator("#mien-live .face-box")).to_have_count(2)
    expect(find_part(page, "cameras", "live").locator("option")).to_have_count(1)
    find_part(page, "video", "live").evaluate("(video) => (window.streams = [video.srcObject])")
    page.get_by_role("tab", name="Photo").click()
    assert wait_for_camera_release(page)
    browser.close()


def test_live_view_mirror_and_csv(page, app):
    page.add_init_script("delete window.MediaStreamTrackProcessor")  # as in Firefox and Safari
    open_live_tab(page, app)
    before = list_stored_files(app)
    start_camera(page, LEFT_ONLY)
    expect(page.locator("#mien-live .face-box")).to_contain_text("looks")
    expect(find_part(page, "faces", "live").locator(".score-bars .bar")).to_have_count(8)
    smile = find_part(page, "faces", "live").locator(".signal", has_text="AU12 lip corner puller")
    expect(smile).to_contain_text(re.compile(r"[01]\.\d\d"))
    left = "parseFloat(document.querySelector('#mien-live .face-box')?.style.left)"
    page.wait_for_function(f"{left} > 50")
    page.get_by_label("Mirror").uncheck()
    page.wait_for_function(f"{left} < 50")
    show_frames(page, PHOTO * 0)
    expect(find_part(page, "noFaces", "live")).to_be_visible()
    expect(find_part(page, "noFaces", "live")).to_have_text("No face is in view.")
    find_button(page, "Stop").click()
    assert wait_for_camera_release(page)
    assert list_stored_files(app) == before

    with page.expect_download() as download:
        find_button(page, "Download CSV").click()
    rows = list(csv.DictReader(download.value.path().read_text().splitlines()))
    assert all(None not in row and None not in row.values() for row in rows)
    face = next(row for row in rows if row["person"])
    assert (face["person"], int(face["x"]) < 320, face["model"]) == ("Face 1", True, "general")
    assert sum(map(float, list(face.values())[8:16])) == pytest.approx(1, abs=0.01)
    assert 0 < float(face["AU12"]) <= 1 and abs(int(face["head_pitch"])) < 30
    assert rows[-1]["person"] == rows[-1]["expression"] == ""


def test_a_brief_movement_is_marked_and_exported(page, app):
    def inject_movement(route):
        response, message = route.fetch(), route.request.post_data_json["data"]
        reply = response.json()
        if message["action"] == "score_frame" and (faces := reply["value"].get("faces")):
            when = {"apex": message["with"]["time"], "seconds": 0.21}
            reply["value"]["movements"] = [{"track": faces[0]["track"], "region": "brow", **when}]
            faces[0]["values"] |= {"head_roll": 7, "action_units": {"AU12": 0.5}}
        route.fulfill(json=reply)

    open_live_tab(page, app)
    start_camera(page, LEFT_ONLY)
    page.route("**/component_server*/**", inject_movement)
    expect(find_part(page, "boxes", "live")).to_contain_text("brief brow movement, 0.2 s")
    page.unroute_all(behavior="ignoreErrors")
    with page.expect_download() as download:
        find_button(page, "Download CSV").click()
    rows = csv.DictReader(download.value.path().read_text().splitlines())
    row = next(row for row in rows if row["movement"] == "brow" and row["AU12"])
    assert (row["head_roll"], row["AU12"]) == ("7", "0.5")


def test_an_unmeasurable_face_has_a_reason_and_no_bars(page, app):
    def inject_reason(route):
        reply = route.fetch().json()
        for face in (reply["value"] or {}).get("faces", []):
            face["looks"], face["values"]["unmeasurable_reason"] = "not measurable", "occluded"
        route.fulfill(json=reply)

    open_live_tab(page, app)
    start_camera(page, LEFT_ONLY)
    page.route("**/component_server*/**", inject_reason)
    card = find_part(page, "faces", "live")
    expect(card.locator("h3")).to_have_text("Face 1: covered")
    expect(card.locator(".bar:visible")).to_have_count(0)
    page.unroute_all(behavior="ignoreErrors")


def test_a_recording_is_kept_until_it_opens_in_the_video_tab(page, app):
    open_live_tab(page, app)
    start_camera(page, PHOTO)
    find_button(page, "Record").dblclick()
    expect(find_part(page, "record", "live")).to_contain_text(re.compile("0:0[2-9]"))
    page.get_by_role("tab", name="Photo").click()
    assert wait_for_camera_release(page)
    page.get_by_role("tab", name="Live").click()
    page.route("**/upload", lambda route: route.abort(), times=1)
    find_button(page, "Open it in Video").click()
    expect(find_part(page, "error")).to_contain_text("cannot be reached")
    page.get_by_role("tab", name="Live").click()
    find_button(page, "Open it in Video").click()
    expect(page.locator("#mien-video").get_by_role("heading", name="Recording")).to_be_visible()
    expect(find_part(page, "kept", "live")).to_have_attribute("hidden", "")


def test_an_address_with_an_analysis_opens_on_the_video_tab(page, app):
    page.goto(f"{app.url}?analysis={'0' * 16}")
    expect(page.locator("#mien-video")).to_be_visible()


def test_each_camera_problem_has_its_message(page, app):
    open_live_tab(page, app)
    refuse = "navigator.mediaDevices.getUserMedia = () => Promise.reject(new DOMException('', %r))"
    for script, message in (
        (refuse % "NotAllowedError", "camera is blocked"),
        (refuse % "NotFoundError", "No camera was found"),
        ("Object.defineProperty(navigator, 'mediaDevices', { value: undefined })", "HTTPS"),
    ):
        page.evaluate(f"() => {{ {script} }}")
        find_button(page, "Start the camera").click()
        expect(find_part(page, "error", "live")).to_contain_text(message)


def test_a_stalled_server_gets_no_backlog_and_a_lost_stream_reopens(page, app):
    open_live_tab(page, app)
    start_camera(page, PHOTO)
    held = []
    page.route("**/component_server*/**", lambda route: held.append(route))
    expect(find_part(page, "meter", "live")).to_have_text("Waiting for the server…")
    expect(page.locator("#mien-live .face-box")).to_have_count(0)
    expect(find_part(page, "faces", "live")).to_be_empty()
    assert 1 <= len(held) <= 5
    stalled = held[:]
    page.route("**/component_server*/**", lambda route: route.continue_())
    with page.expect_request(lambda request: "open_stream" in (request.post_data or "")):
        for route in stalled:
            route.fulfill(json={"value": {"expired": True}})
    expect(page.locator("#mien-live .face-box")).to_have_count(2)


def test_guided_flow_reload_and_a_second_visitor(page, app, browser, acted):
    open_live_tab(page, app)
    before, neutral = list_stored_files(app), acted["neutral"]
    start_camera(page, neutral[0] * 0)
    find_button(page, "Guided capture").click()
    expect(find_part(page, "promptTitle", "live")).to_contain_text("neutral")
    expect(find_part(page, "advice", "live")).to_contain_text("No face is in view")
    show_frames(page, neutral[0] // 6)
    expect(find_part(page, "advice", "live")).to_contain_text("too dark")
    show_frames(page, *neutral)
    expect(find_part(page, "promptTitle", "live")).to_contain_text("2 of 8")
    show_frames(page, neutral[0] * 0)  # so that no step can end by itself before it is skipped
    for step in range(3, 8):
        find_button(page, "Skip").click()
        expect(find_part(page, "promptTitle", "live")).to_contain_text(f"{step} of 8")
    expect(find_part(page, "promptTitle", "live")).to_contain_text("Look afraid")
    show_frames(page, *acted["fear"])
    expect(find_button(page, "Redo fear")).to_be_visible()
    show_frames(page, neutral[0] * 0)
    page.keyboard.press("Escape")
    expect(find_part(page, "report", "live")).to_contain_text("reads your captures better")
    expect(find_part(page, "report", "live").locator("tr")).to_have_count(4)

    page.reload()
    expect(page.get_by_label("Use my personal model")).to_be_checked()
    start_camera(page, *acted["fear"])
    expect(find_part(page, "meter", "live")).to_contain_text("personal model")
    expect(find_part(page, "faces", "live")).to_contain_text("looks afraid")
    with page.expect_download() as download:
        find_button(page, "Download model").click()
    archive = download.value.path()
    assert zipfile.ZipFile(archive).namelist() == ["config.json", "model.safetensors"]

    other = browser.new_page()
    open_live_tab(other, app)
    start_camera(other, PHOTO)
    expect(other.locator("#mien-live .face-box")).to_have_count(2)
    expect(page.locator("#mien-live .face-box")).to_have_count(1)
    expect(find_part(other, "meter", "live")).to_contain_text("general model")
    expect(other.locator("#mien-live .capture img")).to_have_count(0)
    other.close()

    page.get_by_label("Use my personal model").uncheck()
    expect(find_part(page, "meter", "live")).to_contain_text("general model")
    find_button(page, "Reset").click()
    expect(find_button(page, "Capture fear")).to_be_enabled()
    assert not [path for path in list_stored_files(app) - before if path.suffix != ".lock"]
    page.get_by_label("Upload a personal model").set_input_files(archive)
    expect(find_part(page, "meter", "live")).to_contain_text("personal model")


def test_a_neutral_capture_that_was_read_right_keeps_the_general_model(page, app, acted):
    open_live_tab(page, app)
    show_frames(page, *acted["neutral"])
    find_button(page, "Neutral only").click()
    expect(find_part(page, "report", "live")).to_contain_text("the general one stays")
    expect(find_part(page, "meter", "live")).to_contain_text("general model")
    find_button(page, "Delete the neutral capture").click()
    expect(find_button(page, "Capture neutral")).to_be_enabled()
