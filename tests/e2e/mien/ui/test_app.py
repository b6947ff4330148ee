"""The Video tab and the page around it, in a real browser."""

import csv
import re
import shutil
from urllib.parse import urlsplit

import numpy as np
import pytest
from PIL import ImageColor
from playwright.sync_api import expect

from annotate.store import open_label_store
from emotion_core import Settings, Video, Workspace
from emotion_core.expression.palette import build_palette
from emotion_core.results.labels import Answer, Item
from emotion_core.results.segments import Segment
from emotion_core.storage.active_models import set_active_model
from emotion_core.storage.personal_store import PersonalStore
from mien import examples
from tests.support.clips import write_clip
from tests.support.pages import (
    MARKUP,
    analyse_clip,
    find_button,
    find_part,
    open_tab,
    rename_person,
    wait_for_viewer,
)
from tests.support.paths import ROOT
from tests.support.proxy import run_proxy
from tests.support.serving import AppProcess

HAPPY = f"rgb{ImageColor.getrgb(build_palette(['happy'])[0]['colour'])}"


def download_file(page, name, directory):
    with page.expect_download() as started:
        find_button(page, name).click()
    started.value.save_as(path := directory / started.value.suggested_filename)
    return path


def get_player_time(page):
    return find_part(page, "video").evaluate("video => video.currentTime")


@pytest.fixture
def clip(example_clip, tmp_path, request):
    """The example with content of its own, so that tests do not share edits."""
    path = tmp_path / "débat.mp4"
    padding = request.node.name.encode()
    path.write_bytes(example_clip.read_bytes() + (8 + len(padding)).to_bytes(4) + b"free" + padding)
    return path


def test_the_player_and_the_timeline_are_linked(app, page, clip):
    analyse_clip(page, app.url, clip)
    expect(find_part(page, "facts")).to_contain_text("300 frames · 4 shots · 2 people")
    expect(find_part(page, "boxes")).to_have_text("Person 1 · looks happy")

    area = page.locator("#mien-video .nsewdrag").first
    area.scroll_into_view_if_needed()
    box = area.bounding_box()

    def get_x(seconds):
        return box["x"] + box["width"] * seconds / 12

    page.mouse.click(get_x(6.5), box["y"] + 65)
    expect(find_part(page, "position")).to_contain_text("frame 162")
    expect(page.locator("#mien-video [data-part=boxes] .face-box")).to_have_count(0)
    assert get_player_time(page) == pytest.approx(6.5, abs=0.02)
    assert page.locator(".playhead").bounding_box()["x"] == pytest.approx(get_x(6.5), abs=3)

    for _ in range(14):
        page.keyboard.press("ArrowRight")
    page.keyboard.press("ArrowLeft")
    expect(find_part(page, "position")).to_have_text("0:07.00 · frame 175")
    expect(page.locator("#mien-video [data-part=boxes] .face-box")).to_have_count(2)

    find_button(page, "Play").click()
    expect(find_part(page, "position")).to_have_text(re.compile(r"0:(0[89]|1)"))
    assert page.locator(".playhead").bounding_box()["x"] > get_x(7.9)


def test_signal_lanes_follow_the_chooser_and_have_gaps(app, page, clip):
    analyse_clip(page, app.url, clip)
    timeline, people = find_part(page, "timeline"), find_part(page, "people")
    expect(timeline).to_contain_text("AU12 lip corner puller")
    find_part(page, "signalChooser").locator("summary").press(" ")
    page.get_by_label("AU12 lip corner puller").uncheck()
    page.get_by_label("Head pitch").check()
    expect(timeline).to_contain_text("Head pitch")
    expect(timeline).not_to_contain_text("AU12")
    times = timeline.locator(".plot").evaluate(
        "plot => plot.data.find(({ name }) => name === 'head_pitch').x"
    )
    assert None in times[:-1] and not [time for time in times if time and 3.6 < time < 6.9]

    expect(people).to_contain_text(re.compile(r"\d+ blinks? in [\d.]+ s: [\d.]+ a minute"))
    page.get_by_label("Mean action units and pose of Person 1").click()
    mean = people.locator("details[open] .signal", has_text="AU12")
    expect(mean).to_contain_text(re.compile(r"0\.\d\d"))
    page.reload()
    expect(timeline).to_contain_text("Head pitch")


def test_a_photograph_on_screen_is_named_as_one(app, page, tmp_path):
    clip = write_clip(tmp_path / "still.mp4", [examples.create_photo()] * 60)
    analyse_clip(page, app.url, clip)
    expect(find_part(page, "people")).to_contain_text(
        re.compile(r"^Others.*Not measurable: a photograph 2\.4 s")
    )
    expect(find_part(page, "boxes")).to_contain_text("a photograph")


def test_a_migrated_analysis_says_that_it_has_no_signals(app, page, tmp_path):
    directory = shutil.copytree(ROOT / "tests" / "stored" / "0.1.0" / "results", tmp_path / "old")
    open_tab(page, app.url)
    page.get_by_label("Path on this computer").fill(str(directory))
    find_button(page, "Open").click()
    expect(find_part(page, "signalChooser")).to_contain_text("no action units or head pose")
    expect(find_part(page, "timeline")).to_contain_text("Scores of")
    expect(find_part(page, "people")).not_to_contain_text("blink")


def test_from_a_clip_to_its_review_with_the_keyboard_alone(app, page, clip):
    open_tab(page, app.url)
    page.get_by_label("Choose a video").set_input_files(clip)
    find_button(page, "Analyse").press("Enter")
    wait_for_viewer(page)
    expect(find_part(page, "name")).to_be_focused()
    rename_person(page, "Person 1", "Ada")
    expect(page.get_by_label("Name of Ada")).to_be_focused()

    slider = page.get_by_label("Sensitivity")
    before = float(slider.input_value())
    for _ in range(3):
        slider.press("ArrowRight")
    expect(find_button(page, "Reset")).to_be_enabled()
    assert float(slider.input_value()) == pytest.approx(before + 0.03, abs=0.002)
    expect(find_part(page, "position")).to_contain_text("frame 0")
    find_button(page, "Reset").press("Enter")
    expect(find_button(page, "Reset")).to_be_disabled()

    timeline = find_part(page, "timeline")
    expect(timeline.locator(".textpoint", has_text="happy").first).to_be_visible()
    timeline.press("ArrowDown")
    expect(timeline).to_contain_text("Scores of Person 2")
    timeline.press("+")
    find_button(page, "Show all").press("Enter")
    expect(find_button(page, "Zoom in")).to_be_focused()

    first = find_part(page, "eventRows").get_by_role("button").first
    first.press("Enter")
    expect(find_part(page, "eventTitle")).to_contain_text("Ada")
    expect(find_part(page, "eventScores").locator("i").first).to_have_css("background-color", HAPPY)
    find_part(page, "nextEvent").press("Enter")
    expect(find_part(page, "eventTitle")).to_contain_text("Person 2")
    page.keyboard.press("Escape")
    expect(first).to_be_focused()

    find_button(page, "Review them").press("Enter")
    expect(page.get_by_label("Your name")).to_be_focused()
    page.keyboard.type("Ada\n")
    expect(find_part(page, "desk", "label")).to_be_focused()
    expect(find_part(page, "event", "label")).to_be_visible()
    expect(find_part(page, "place", "label")).to_contain_text(clip.name)
    page.reload()
    expect(find_part(page, "desk", "label")).to_be_visible()


def test_an_idle_page_draws_nothing(app, page):
    page.goto(app.url)
    expect(find_part(page, "models", "notice")).to_contain_text("Device")
    # Requests for a frame are numbered, so a gap is somebody else's.
    wait_for_idle_frame = """async () => {
        const next = () => new Promise((done) => {
            const number = requestAnimationFrame(() => done(number));
        });
        for (let i = 0; i < 600; i++) if ((await next()) + 1 === (await next())) return true;
    }"""
    assert page.evaluate(wait_for_idle_frame)


def test_edits_and_segments_reach_the_downloads_and_survive_a_restart(page, clip, tmp_path):
    with AppProcess(tmp_path) as app:
        analyse_clip(page, app.url, clip)
        rename_person(page, "Person 1", MARKUP)
        expect(find_part(page, "boxes")).to_contain_text(MARKUP)
        expect(find_part(page, "timeline")).to_contain_text("<img src=x")
        rename_person(page, "Person 2", "others")
        expect(find_part(page, "error")).to_contain_text("a name that Mien uses itself")

        (tmp_path / "parts.csv").write_text("Debate\n\nName;Start;End\nOpening;0:00;3,5\n")
        page.get_by_label("Import segments").set_input_files(tmp_path / "parts.csv")
        expect(find_part(page, "segments")).to_contain_text("0:00.0 to 0:03.5")
        form = find_part(page, "segmentForm")
        for label, text in (("Name", "Closing"), ("From", "7"), ("To", "0:20")):
            form.get_by_label(label).fill(text)
        find_button(page, "Add segment").click()
        expect(find_part(page, "segments")).to_contain_text("Closing")
        expect(find_part(page, "segmentNotes")).to_contain_text("Closing")

        app.kill()
        app.start()
        page.reload()
        wait_for_viewer(page)
        with download_file(page, "summary.csv", tmp_path).open(encoding="utf-8") as file:
            times = {
                (r["person"], r["segment"]): float(r["screen_time"]) for r in csv.DictReader(file)
            }
        assert times[MARKUP, "Opening"] == 3.52 and times["Person 2", "Closing"] == 5
        assert len(list(Video(download_file(page, "Video with overlay", tmp_path)).frames())) == 300
        offline = download_file(page, "timeline.html", tmp_path)
    page.goto(offline.as_uri())
    expect(page.locator("#timeline")).to_contain_text("Closing")
    page.locator("summary").click()
    page.get_by_label("AU26 jaw drop").check()
    expect(page.locator("#timeline")).to_contain_text("AU26 jaw drop")


def test_people_can_be_merged_split_and_hidden(app, page, clip):
    analyse_clip(page, app.url, clip)
    merge = page.get_by_label("Merge Person 2 into")
    merge.select_option("Person 1")  # the question is dismissed
    expect(merge).to_have_value("")
    page.once("dialog", lambda dialog: dialog.accept())
    merge.select_option("Person 1")
    expect(find_part(page, "facts")).to_contain_text("1 person")
    find_button(page, "Split Person 1").click()
    find_part(page, "appearances").locator("label", has_text="2.5 s").click()
    find_button(page, "Move").click()
    expect(find_part(page, "people")).to_contain_text("2.5 s on screen")
    find_button(page, "Hide Person 2").click()
    expect(find_button(page, "Show Person 2")).to_be_visible()
    expect(find_part(page, "timeline")).not_to_contain_text("Person 2")


@pytest.mark.parametrize("press_ms", [0, 1500])
def test_hide_and_split_work_straight_after_typing_a_name(app, page, clip, press_ms):
    analyse_clip(page, app.url, clip)
    page.get_by_label("Name of Person 2").fill("Ben ")
    find_button(page, "Hide Person 2").click(delay=press_ms)
    expect(find_button(page, "Show Ben")).to_be_visible()
    long_name = "Senator Alexandria Featherstonehaugh-Cholmondeley"
    page.get_by_label("Name of Person 1").fill(long_name)
    find_button(page, "Split Person 1").click(delay=press_ms)
    expect(find_part(page, "splitDialog")).to_contain_text(long_name)
    expect(find_part(page, "splitDialog")).to_be_visible()
    expect(find_part(page, "error")).to_be_hidden()

    label = find_part(page, "timeline").locator(".ytick", has_text="Cholmondeley")
    assert label.bounding_box()["x"] >= find_part(page, "timeline").bounding_box()["x"]


def test_a_tab_opened_during_an_outage_starts_when_the_server_returns(app, page):
    page.goto(app.url)
    expect(find_part(page, "models", "notice")).to_contain_text("Device")
    page.route("**/*", lambda route: route.abort())
    page.get_by_role("tab", name="Video").click()
    expect(page.locator("#mien-video")).to_contain_text("cannot be reached")
    page.unroute_all()
    expect(find_part(page, "credit")).to_contain_text("Synthetic")
    expect(page.locator("#mien-video")).not_to_contain_text("cannot be reached")


@pytest.mark.parametrize("hostname", ["127.0.0.1", "mien.localhost"])
def test_the_page_works_behind_a_proxy_that_adds_only_x_forwarded_for(app, browser, hostname):
    with run_proxy(app.url) as port, browser.new_context() as context:
        page, origins = context.new_page(), set()
        page.on("request", lambda request: origins.add(urlsplit(request.url).netloc))
        open_tab(page, f"http://{hostname}:{port}/")
        expect(find_part(page, "pathForm")).to_be_hidden()  # a visitor, not the owner
        assert origins - {""} == {f"{hostname}:{port}"}


def test_the_footer_follows_a_change_of_model(app, page, engine):
    workspace = Workspace(app.workspace)
    page.goto(app.url)
    footer = find_part(page, "models", "notice")
    for title in ("Face detector", "Face model", "Identity model", "Expression model"):
        expect(footer).to_contain_text(f"{title}: shipped")
    directory = shutil.copytree(
        engine.classifier.source.directory, workspace.root / "models" / "new"
    )
    for active, name in ((directory, "new"), (None, "shipped")):
        set_active_model(workspace, "expression", active)
        page.evaluate("document.dispatchEvent(new Event('mien:models-changed'))")
        expect(footer).to_contain_text(f"Expression model: {name}")


def test_an_added_event_and_unmeasured_segments_are_shown_as_such(app, page, engine, clip):
    workspace = Workspace(app.workspace)
    analysis = engine.analyse_video(clip, Settings(start=4, end=10), workspace=workspace)
    analysis.add_segments([Segment("Before", 0, 2), Segment("Nobody", 6.2, 6.8)])
    frame = next(analysis.frames(9.5))
    box, time = frame["faces"][0]["box"], frame["time"]
    item = Item.from_face("event", analysis.state.video["digest"], time, box, [1.0] * 10, clip.name)
    with open_label_store(workspace, write=True) as store:
        store.register_item(item)
        times = time, time + 0.1, time + 0.2
        store.add_answer(Answer(item.id, "Ana", "fear", *times, "2026-03-31T14:05:00Z", "1+2"))

    page.goto(f"{app.url}?analysis={analysis.directory.name}")
    wait_for_viewer(page)
    people = find_part(page, "people")
    expect(people).to_contain_text(re.compile(r"brief movements? in [\d.]+ s searched"))
    for segment, expected in (
        ("Before", "outside the analysed range"),
        ("Nobody", "Not on screen"),
    ):
        page.get_by_label("Figures for").select_option(segment)
        expect(people).to_contain_text(expected)
        expect(people).not_to_contain_text(re.compile("Not measurable|blink"))
    row = find_part(page, "eventRows").locator("tr", has_text="added")
    expect(row).to_contain_text("fear · AU 1+2")
    row.click()
    expect(find_part(page, "eventGuess")).to_contain_text("A reviewer added")


def test_a_range_and_a_dragged_region(app, page, clip):
    open_tab(page, app.url)
    page.get_by_label("Path on this computer").fill(f'"{clip}"')
    find_button(page, "Open").click()
    find_part(page, "setup").get_by_label("From").fill("0:08")
    box = find_part(page, "setupStage").bounding_box()
    page.mouse.move(box["x"] + box["width"] / 2, box["y"] + 5)
    page.mouse.down()
    page.mouse.move(box["x"] + box["width"] - 5, box["y"] + box["height"] - 5)
    page.mouse.up()
    find_button(page, "Analyse").click()
    wait_for_viewer(page)
    expect(find_part(page, "facts")).to_contain_text(
        "0:08 to 0:12 · 100 frames · 1 shot · 1 person"
    )
    expect(find_part(page, "position")).to_contain_text("frame 200")


def test_the_output_of_mien_video_opens(app, page, engine, clip, tmp_path):
    analysis = engine.analyse_video(clip, folder=tmp_path / "out" / "clip")
    analysis.rename("Person 1", "Ada")
    analysis.export(analysis.directory)
    open_tab(page, app.url)
    page.get_by_label("Path on this computer").fill(str(tmp_path / "out"))
    find_button(page, "Open").click()
    wait_for_viewer(page)
    expect(find_part(page, "boxes")).to_contain_text("Ada")


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("phone.mp4", {"rotation": 90}),
        ("broadcast.ts", {"sound": "ac3", "options": {"flags": "+ildct+ilme"}}),
        ("hevc.mov", {"codec": "libx265", "options": {"x265-params": "log-level=none"}}),
    ],
)
def test_rotated_interlaced_and_hevc_videos_play_upright(app, page, tmp_path, name, settings):
    picture = (
        np.rot90(examples.create_photo(), -1) if "rotation" in settings else examples.create_photo()
    )
    analyse_clip(page, app.url, write_clip(tmp_path / name, [picture] * 25, **settings))
    assert find_part(page, "video").evaluate("v => [v.videoWidth, v.videoHeight]") == [768, 432]
    find_button(page, "Play").click()
    expect(find_part(page, "position")).to_contain_text("frame 24")


def test_progress_after_a_reload_then_cancel_and_resume(app, page, tmp_path):
    long = write_clip(
        tmp_path / "long.mp4", [examples.create_photo()] * 1500, options={"preset": "ultrafast"}
    )
    open_tab(page, app.url)
    page.get_by_label("Choose a video").set_input_files(long)
    find_button(page, "Analyse").click()
    expect(find_part(page, "busyText")).to_contain_text("left")
    page.reload()
    progress = find_part(page, "library").get_by_text("Analysing")
    expect(progress).not_to_have_text(progress.inner_text())
    find_button(page, "Show long.mp4").click()
    find_button(page, "Cancel").click()
    expect(find_part(page, "library")).to_contain_text("Stopped at")
    find_button(page, "Resume long.mp4").click()
    wait_for_viewer(page)
    expect(find_part(page, "facts")).to_contain_text("1,500 frames")

    find_button(page, "← All videos").click()
    page.once("dialog", lambda dialog: dialog.accept())
    find_button(page, "Delete long.mp4").click()
    expect(find_part(page, "library")).not_to_contain_text("long.mp4")


def test_a_recording_survives_a_double_click_and_a_failed_upload(app, page):
    open_tab(page, app.url)
    find_button(page, "Record with the camera").click()
    find_part(page, "recordToggle").dblclick()
    expect(find_part(page, "recordTime")).to_have_text(re.compile("Recording 0:0[2-9]"))
    page.route("**/upload", lambda route: route.abort(), times=1)
    find_button(page, "Stop and use it").click()
    expect(find_part(page, "error")).to_contain_text("cannot be reached")
    find_button(page, "Upload again").click()
    find_button(page, "Analyse").click()
    wait_for_viewer(page)
    expect(find_part(page, "name")).to_contain_text("Recording")
    find_button(page, "← All videos").click()
    expect(find_part(page, "kept")).to_be_hidden()


def test_brief_movements_can_be_sorted_filtered_and_inspected(app, page, data):
    analyse_clip(page, app.url, data / "videos" / "crying_laughing.mp4")
    rows = find_part(page, "eventRows").locator("tr")
    expect(rows.first).to_be_visible()
    default_count = rows.count()
    page.get_by_label("Sensitivity").fill("1")
    expect(rows).not_to_have_count(default_count)
    max_count = rows.count()
    assert max_count > default_count

    find_button(page, "Strength").click()
    expect(page.locator("[aria-sort=descending]")).to_have_text("Strength")
    strengths = [float(text) for text in rows.locator("td:nth-child(5)").all_inner_texts()]
    assert strengths == sorted(strengths, reverse=True)

    rows.first.click()
    expect(find_part(page, "eventTitle")).to_contain_text(
        re.compile(r"brief \w+ movement, 0\.\d s")
    )
    expect(find_part(page, "eventPictures").locator("canvas")).to_have_count(4)
    page.keyboard.press("Escape")

    silent = rows.locator("td:nth-child(9)").all_inner_texts().count("no")
    page.get_by_label("Speech").select_option("Speaking")
    expect(rows).to_have_count(max_count - silent)


def test_a_bad_upload_gets_a_message_and_the_example_still_runs(app, page):
    open_tab(page, app.url)
    file = {"name": f"{MARKUP}.mp4", "mimeType": "video/mp4", "buffer": b"not a video"}
    page.get_by_label("Choose a video").set_input_files(file)
    expect(find_part(page, "error")).to_contain_text(f"{MARKUP}.mp4: not a video")
    find_button(page, "Try a synthetic example").click()
    wait_for_viewer(page)
    expect(find_part(page, "error")).to_be_hidden()


def test_visitors_to_a_shared_server_see_only_their_own(page, browser, clip, tmp_path):
    with AppProcess(tmp_path, SPACE_ID="owner/mien") as app:
        analyse_clip(page, app.url, clip)
        stranger = browser.new_page()
        stranger.goto(page.url)
        expect(find_part(stranger, "error")).to_contain_text("no longer in the workspace")
        expect(find_part(stranger, "library")).to_contain_text("Nothing yet")
        expect(find_part(stranger, "pathForm")).to_be_hidden()
        find_part(stranger, "pathForm").evaluate("form => form.hidden = false")
        stranger.get_by_label("Path on this computer").fill(str(clip))
        find_button(stranger, "Open").click()
        expect(find_part(stranger, "error")).to_contain_text("only on the computer that runs Mien")
        stranger.close()
        page.reload()
        wait_for_viewer(page)


def test_a_video_can_be_scored_with_the_personal_model(app, page, engine, clip):
    model_directory = PersonalStore(Workspace(app.workspace)).model_directory
    shutil.copytree(engine.classifier.source.directory, model_directory)
    open_tab(page, app.url)
    page.get_by_label("Choose a video").set_input_files(clip)
    find_part(page, "setup").get_by_label("Use my personal model").check()
    find_button(page, "Analyse").click()
    wait_for_viewer(page)
    expect(find_part(page, "facts")).to_contain_text("scored by personal-model")
    shutil.rmtree(model_directory)
