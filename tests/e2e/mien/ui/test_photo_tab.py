"""The Photo tab, in a real browser."""

import csv
import re

import cv2
import numpy as np
import pytest
from playwright.sync_api import expect
from skimage.data import astronaut

from emotion_core.caption import backbone
from emotion_core.media.frame import encode_jpeg
from mien import examples
from mien.server.routes import ROUTE_PREFIX
from tests.support.caption_hub import download_hub_files
from tests.support.pages import find_button, find_part, open_tab
from tests.support.serving import AppProcess

JPEG = encode_jpeg(examples.create_photo())


@pytest.fixture(scope="module", autouse=True)
def download_backbone():
    download_hub_files(backbone.REPO, "model.safetensors")


def evaluate_with_file(page, name, script):
    make = "const file = new File([new Uint8Array(bytes)], name)"
    page.evaluate(f"([bytes, name]) => {{ {make}; {script} }}", [list(JPEG), name])


def test_description_alternatives_and_heat_map(app, page):
    open_tab(page, app.url, "Photo")
    find_button(page, "Try a synthetic example").click()
    expect(find_part(page, "description", "photo")).to_contain_text("happy")
    expect(find_part(page, "alternatives", "photo").locator("li").first).to_be_attached()
    maps = set()
    for word in find_part(page, "description", "photo").locator(".word").all()[:3]:
        word.hover()
        expect(find_part(page, "heat", "photo")).to_be_visible()
        maps.add(find_part(page, "heat", "photo").evaluate("canvas => canvas.toDataURL()"))
    assert len(maps) > 1
    page.mouse.move(0, 0)
    expect(find_part(page, "heat", "photo")).to_be_hidden()


def test_photos_from_the_video_tab_the_clipboard_and_the_camera(app, page):
    module_url = f"{ROUTE_PREFIX}/static/tabs.js"
    send = f"return import('{module_url}').then((tabs) => tabs.handOver('Photo', file))"
    open_tab(page, app.url, "Video")
    evaluate_with_file(page, "early.jpg", send)
    expect(find_part(page, "status", "photo")).to_have_text("early.jpg: 2 faces")
    evaluate_with_file(page, "late.jpg", send)
    expect(find_part(page, "status", "photo")).to_have_text("late.jpg: 2 faces")
    paste = """const clipboardData = new DataTransfer(); clipboardData.items.add(file);
        document.dispatchEvent(new ClipboardEvent('paste', { clipboardData }))"""
    evaluate_with_file(page, "pasted.jpg", paste)
    expect(find_part(page, "status", "photo")).to_have_text("pasted.jpg: 2 faces")

    find_button(page, "Take a photo").click()
    find_button(page, "Use this picture").click()
    expect(find_part(page, "status", "photo")).to_contain_text("Camera.jpg")
    assert not find_part(page, "preview", "photo").evaluate("video => video.srcObject.active")

    find_button(page, "Take a photo").click()
    expect(find_button(page, "Use this picture")).to_be_visible()
    unplug = """video => { const [track] = video.srcObject.getTracks();
        track.stop(); track.dispatchEvent(new Event('ended')); }"""
    find_part(page, "preview", "photo").evaluate(unplug)
    expect(find_part(page, "error", "photo")).to_have_text("The camera was disconnected.")
    expect(find_button(page, "Use this picture")).to_be_hidden()


def test_a_batch_can_be_retried_gives_a_csv_and_keeps_no_photo(app, page):
    open_tab(page, app.url, "Photo")
    page.route("**/upload", lambda route: route.abort())  # all of them: their order varies
    contents = {
        "=1+1.jpg": JPEG,
        "bad.jpg": b"nothing",
        "dark.jpg": encode_jpeg(examples.create_photo() * 0),
    }
    page.get_by_label("Choose a photo").set_input_files(
        [{"name": name, "mimeType": "image/jpeg", "buffer": b} for name, b in contents.items()]
    )
    expect(find_part(page, "batchTitle", "photo")).to_have_text("3 photos, 3 with a problem")
    page.unroute("**/upload")
    find_button(page, "Retry 3 photos").click()
    expect(find_button(page, "Retry 1 photo")).to_be_visible()
    expect(find_part(page, "photos", "photo")).to_contain_text("Face 1: looks happy")
    with page.expect_download() as download:
        find_button(page, "Download CSV").click()
    rows = list(csv.DictReader(download.value.path().read_text("utf-8-sig").splitlines()))
    assert [(row["file"], row["face"]) for row in rows] == [
        ("'=1+1.jpg", "1"),
        ("'=1+1.jpg", "2"),
        ("bad.jpg", ""),
        ("dark.jpg", ""),
    ]
    assert rows[0]["expression"] == "happy" and float(rows[0]["happy"]) > 0.5
    assert (rows[0]["unclear"], rows[0]["measurable"]) == ("0", "1")
    assert 0 < float(rows[0]["AU12"]) <= 1 and abs(int(rows[0]["head_turn"])) < 30
    assert "not an image" in rows[2]["error"]
    assert rows[3]["caption"] == rows[3]["description"] != ""
    assert not list(app.workspace.parent.rglob("*.jpg"))


def test_without_the_hub_faces_still_show(page, tmp_path):
    with AppProcess(tmp_path, HF_HUB_CACHE=str(tmp_path / "empty")) as offline:
        open_tab(page, offline.url, "Photo")
        find_button(page, "Try a synthetic example").click()
        expect(find_part(page, "captionError", "photo")).to_contain_text("Hub is out of reach")
        expect(find_part(page, "faces", "photo")).to_contain_text("Face 1: looks happy")
        files = [{"name": f"{n}.jpg", "mimeType": "image/jpeg", "buffer": JPEG} for n in range(2)]
        page.get_by_label("Choose a photo").set_input_files(files)
        expect(find_button(page, "Retry 2 photos")).to_be_visible()
        expect(find_part(page, "photos", "photo").locator(".score-bars")).to_have_count(4)


@pytest.mark.parametrize("viewport_width", [1300, 380])
def test_no_label_covers_another_face(app, page, viewport_width):
    page.set_viewport_size({"width": viewport_width, "height": 900})
    open_tab(page, app.url, "Live")
    page.evaluate(f"import('{ROUTE_PREFIX}/static/tabs.js').then((tabs) => tabs.openTab('Photo'))")
    portrait = cv2.resize(astronaut()[60:190, 170:280, ::-1], (80, 96))
    image = np.zeros((400, 1200, 3), np.uint8)
    image[150:246, 300:540] = np.hstack([portrait] * 3)
    file = {"name": "a.jpg", "mimeType": "image/jpeg", "buffer": encode_jpeg(image)}
    page.get_by_label("Choose a photo").set_input_files(file)
    expect(page.locator("#mien-photo .face-box")).to_have_count(3)
    page.wait_for_function("""() => {
        const boxes = [...document.querySelectorAll("#mien-photo .face-box")];
        const intersects = (first, second) => {
            const [a, b] = [first, second].map((node) => node.getBoundingClientRect());
            return a.left < b.right && b.left < a.right && a.top < b.bottom && b.top < a.bottom;
        };
        return boxes.every((box) => box.offsetWidth && boxes.every((other) => other === box
            || ![other, other.firstChild].some((node) => intersects(box.firstChild, node))));
    }""")


def test_faces_no_face_and_an_invalid_file(app, page):
    open_tab(page, app.url, "Photo")
    find_button(page, "Try a synthetic example").click()
    expect(find_part(page, "faces", "photo").locator("section")).to_have_count(2)
    expect(find_part(page, "faces", "photo")).to_contain_text("Face 1: looks happy")
    expect(find_part(page, "credit", "photo")).to_contain_text("Synthetic")
    card = find_part(page, "faces", "photo").locator("section").first
    expect(card).to_contain_text(re.compile(r"AU12 lip corner puller[01]\.\d\d.*not FACS codes"))
    expect(card.locator(".angles .bar")).to_have_count(3)

    def upload_photo(content):
        file = {"name": "a.jpg", "mimeType": "image/jpeg", "buffer": content}
        page.get_by_label("Choose a photo").set_input_files(file)

    upload_photo(encode_jpeg(cv2.resize(examples.create_photo(), None, fx=0.13, fy=0.13)))
    expect(card).to_contain_text("Face 1: too small")
    expect(card.locator(".bar")).to_have_count(0)
    upload_photo(encode_jpeg(np.zeros((99, 99, 3), np.uint8)))
    expect(find_part(page, "faces", "photo")).to_have_text("No face was found in this photo.")
    upload_photo(b"nothing")
    expect(find_part(page, "error", "photo")).to_contain_text("a.jpg: not an image")
    assert not list(app.workspace.parent.glob("uploads/**/a.jpg"))
