"""The Label tab in a browser."""

import re
import zipfile

import pytest
from playwright.sync_api import expect

from annotate.invitations import claim_name
from annotate.store import open_label_store
from emotion_core import Workspace
from emotion_core.expression.config import EXPRESSIONS
from emotion_core.media.frame import encode_jpeg
from emotion_core.results.consensus import group_into_cases
from emotion_core.results.library import Library
from emotion_core.storage.active_models import get_active_model
from mien import examples
from tests.support.label_page import LabelPage


@pytest.fixture
def tab(page, app, engine, example_clip, request):
    """Each test labels the example under a name of its own."""
    engine.analyse_video(example_clip, workspace=Workspace(app.workspace))
    opened = LabelPage(page, app, request.node.name[5:25]).sign_in()
    opened.choose_settings(source=example_clip.name, order="time", skipAlike=False)
    return opened


def test_fast_keys_label_the_displayed_faces(tab):
    tab.page.evaluate(
        """() => addEventListener("keydown", () => (window.seen ??= []).push(
             document.querySelector("[data-part=desk]").dataset.item), true)"""
    )
    tab.wait_for_item()
    tab.page.keyboard.type("12345678123456781234", delay=60)
    seen = tab.page.evaluate("seen")
    assert len(set(seen)) == 20
    given = {item: answer.label for item, answer in tab.read_saved_answers().items()}
    assert given == dict(zip(seen, EXPRESSIONS * 3, strict=False))
    expect(tab.find_part("total")).to_have_text("20 answers")


def test_undo_redo_skip_back_and_a_reload(tab):
    first, skipped, third, fourth = tab.press_keys("2sux")
    tab.press_keys("zzy")
    assert {k: a.label for k, a in tab.read_saved_answers().items()} == {
        first: "happy",
        third: "unclear",
    }
    assert tab.wait_for_item() == fourth
    tab.press_keys(["ArrowLeft", "h", "4"])
    assert tab.read_saved_answers()[third].label == "sad"
    tab.click_button("angry")
    shown = {item: answer.suggestion_shown for item, answer in tab.read_saved_answers().items()}
    assert shown == {first: True, third: True, fourth: True}  # each was seen before it was hidden
    _, hidden = tab.press_keys("s1")
    assert (
        not tab.read_saved_answers()[hidden].suggestion_shown
        and tab.read_saved_answers()[hidden].suggestion
    )

    tab.page.reload()
    tab.open_tab()
    assert tab.wait_for_item() == skipped
    tab.press_keys("zzz")
    assert {k: a.label for k, a in tab.read_saved_answers().items()} == {
        first: "happy",
        third: "unclear",
    }


def test_a_run_and_a_grid(tab):
    first = tab.wait_for_item()
    tab.press_keys("rrr")
    expect(tab.find_part("hint")).to_contain_text("run of 1.2 s")
    tab.press_keys("2")
    assert tab.read_saved_answers()[first].end == pytest.approx(1.2)
    expect(tab.find_part("place")).to_contain_text("0:01.40")
    tab.press_keys("zs")
    expect(tab.find_part("place")).to_contain_text("0:00.20")
    tab.press_keys("y")
    tab.read_saved_answers()

    tab.choose_settings(order="grid")
    faces = tab.find_part("grid").get_by_role("button")
    count = faces.count()
    faces.first.click()
    tab.press_keys(["Enter"])
    confirmed = [answer for answer in tab.read_saved_answers().values() if answer.how == "grid"]
    assert len(confirmed) == count - 1 > 0
    assert all(a.label == a.suggestion and a.suggestion_shown for a in confirmed)
    tab.press_keys("z")
    assert list(tab.read_saved_answers()) == [first]


def test_answers_survive_a_killed_server_and_a_closed_page(tab, app, page):
    saved = tab.press_keys("11")
    tab.read_saved_answers()
    app.kill()
    unsent = tab.press_keys("222")
    expect(tab.find_part("offline")).to_contain_text("3 answers not saved yet")
    second = page.context.new_page()
    page.close()
    app.start()
    again = LabelPage(second, app, tab.annotator)
    assert list(again.read_saved_answers()) == saved + unsent
    assert again.wait_for_item() not in saved + unsent


def test_two_people_code_the_sample_blind_and_settle(tab):
    tab.choose_settings(order="sample")
    expect(tab.find_part("opinion")).to_have_text("The suggestion is hidden")
    items = tab.press_keys("1122")
    assert {answer.how for answer in tab.read_saved_answers().values()} == {"sample"}
    name = tab.find_part("settings").get_by_label("Annotator")
    name.fill("Ben")
    name.press("Tab")
    assert tab.press_keys("1123") == items
    tab.click_button("Agreement")
    expect(tab.find_part("agreement").locator("table").first).to_contain_text("475%0.60")
    tab.click_button("Settle disagreements")
    while tab.wait_for_item() != items[3]:
        tab.press_keys("s")
    expect(tab.find_part("opinion")).to_contain_text("Ben: surprise")
    tab.press_keys("2")
    tab.read_saved_answers()
    with open_label_store(tab.workspace) as store:
        assert store.list_history(items[3], "Ben", settles=True)[0].label == "happy"

    def get_settled_label():
        tab.read_saved_answers()
        with open_label_store(tab.workspace) as store:
            cases = group_into_cases(store.list_labels())
        [final] = [case.final for case in cases if case.item.id == items[3]]
        return final.answer.label

    tab.click_button("Agreement")
    tab.click_button("Review 1 settlement")
    expect(tab.find_part("opinion")).to_contain_text("Settled by Ben: happy")
    tab.press_keys("3")
    assert get_settled_label() == "surprise"
    tab.choose_settings(order="time")
    tab.find_part("settings").locator("[name=order]").select_option("settle")
    expect(tab.root.get_by_role("button", name="Undo")).to_be_enabled()
    tab.page.keyboard.press("z")
    assert get_settled_label() == "happy"


def test_a_missed_event_is_added_moved_and_coded(tab):
    tab.find_part("settings").locator("[name=task]").select_option("event")
    tab.find_part("addEvent").locator("[name=at]").fill("2")
    tab.find_part("addEvent").get_by_role("button").click()
    expect(tab.find_part("marks")).to_contain_text("Apex 0:02.00")
    item, *_ = tab.press_keys("qqrpa")
    tab.page.keyboard.type("1+26\n7")
    answer = tab.read_saved_answers()[item]
    assert (answer.start, answer.apex, answer.end) == pytest.approx((1.76, 2.04, 2.2))
    assert (answer.label, answer.units, answer.how) == ("others", "1+26", "added")

    tab.page.keyboard.press("ArrowLeft")
    assert tab.press_keys("pa") == [item, item]
    tab.page.keyboard.press("End")
    tab.page.keyboard.type("+4\n")
    amended = tab.read_saved_answers()[item]
    assert (amended.label, amended.units, amended.end) == ("others", "1+26+4", pytest.approx(2.24))
    tab.press_keys("z")
    assert tab.read_saved_answers()[item] == answer


def test_suggested_action_units_are_saved_only_once_accepted(tab):
    def add_event(time):
        tab.find_part("addEvent").locator("[name=at]").fill(time)
        tab.find_part("addEvent").get_by_role("button").click()
        expect(tab.find_part("marks")).to_contain_text(f"Apex 0:0{time}")

    def inject_units(route):
        reply = route.fetch().json()
        if route.request.post_data_json["data"]["action"] == "get_unit_suggestion":
            reply["value"]["units"] = "1+2"
        route.fulfill(json=reply)

    tab.page.route("**/component_server*/**", inject_units)
    tab.find_part("settings").locator("[name=task]").select_option("event")
    suggestion = tab.find_part("unitSuggestion")
    for time, keys, expected in (("1.00", "1", ""), ("2.00", "t1", "1+2")):
        add_event(time)
        expect(suggestion).to_contain_text("Use 1+2")
        item, *_ = tab.press_keys(keys)
        answer = tab.read_saved_answers()[item]
        assert (answer.units, answer.suggestion_shown) == (expected, True)

    tab.find_part("settings").locator("[name=order]").select_option("sample")
    add_event("3.00")
    item, _ = tab.press_keys("t1")
    answer = tab.read_saved_answers()[item]
    assert (answer.units, answer.suggestion_shown) == ("", False)
    expect(suggestion).to_be_empty()
    tab.page.unroute_all(behavior="ignoreErrors")


def test_undo_after_visiting_agreement_does_not_restore_an_undone_answer(tab):
    item, *_ = tab.press_keys(["2", "ArrowLeft", "4", "z"])
    assert tab.read_saved_answers()[item].label == "happy"
    tab.click_button("Agreement")
    tab.click_button("Label faces")
    tab.press_keys("z")
    assert tab.read_saved_answers() == {}


def test_refused_answers_are_kept_until_saved_under_another_name(tab):
    with open_label_store(tab.workspace, write=True) as store:
        store.query("DELETE FROM notes")  # as after a wipe of the server
        claim_name(store, "a guest", tab.annotator)
    items = tab.press_keys("24")
    expect(tab.find_part("saving")).to_have_text("2 not saved")
    tab.page.reload()
    tab.open_tab()
    expect(tab.find_part("refused")).to_contain_text("somebody else labels as")
    expect(tab.find_part("saving")).to_have_text("2 not saved")
    tab.annotator = "Renamed"
    tab.find_part("settings").get_by_label("Annotator").fill(tab.annotator)
    tab.click_button("Save under my present name")
    assert list(tab.read_saved_answers()) == items


def test_invalid_split_fields_get_a_plain_message(tab):
    tab.click_button("Export")
    for name, value, message in [
        ("test", "abc", "The test share must be a number such as 20, got 'abc'"),
        ("seed", "-1", "The seed must be a whole number such as 0, got '-1'"),
    ]:
        field = tab.find_part("split").locator(f"[name={name}]")
        field.fill(value)
        field.press("Tab")
        expect(tab.find_part("error")).to_have_text(message)


def test_photos_are_labelled_and_a_bad_one_is_named(tab):
    files = [
        {
            "name": "faces.jpg",
            "mimeType": "image/jpeg",
            "buffer": encode_jpeg(examples.create_photo()),
        },
        {"name": "notes.jpg", "mimeType": "image/jpeg", "buffer": b"text"},
    ]
    tab.root.get_by_label("Add photos to label").set_input_files(files)
    expect(tab.find_part("error")).to_contain_text("notes.jpg: not an image")
    expect(tab.find_part("heading")).to_have_text("faces.jpg")
    tab.press_keys("2")
    assert [answer.label for answer in tab.read_saved_answers().values()] == ["happy"]


def test_from_upload_through_labels_export_and_retraining_to_adoption(page, app, example_clip):
    def analyse_video():
        video.get_by_role("button", name="Analyse", exact=True).click()
        expect(video.locator("[data-part=viewer]")).to_be_visible()

    page.set_extra_http_headers({"X-Real-IP": "visitor"})  # a visitor starts with nothing
    tab, video = LabelPage(page, app, "Ana").sign_in(), page.locator("#mien-video")
    expect(tab.find_part("message")).to_contain_text("Analyse a clip in the Video tab")
    page.get_by_role("tab", name="Video").click()
    video.get_by_label("Choose a video").set_input_files(example_clip)
    analyse_video()
    [tab.workspace] = map(Workspace, app.workspace.glob("visitors/*"))

    tab.open_tab()
    tab.choose_settings(order="time", skipAlike=False)
    tab.click_button("Labels…")
    tab.root.get_by_label("Labels", exact=True).fill("Colour\ngrey")
    tab.click_button("Save labels")
    expect(tab.find_part("labelKeys")).to_have_text("1colour2grey")
    for _ in range(50):
        tab.wait_for_item()
        tab.press_keys("1" if tab.find_part("heading").inner_text() == "Person 1" else "2")

    tab.click_button("Export")
    with page.expect_download() as download:
        tab.click_button("Export labels")
    with zipfile.ZipFile(download.value.path()) as archive:
        assert sum(name.startswith("crops/") for name in archive.namelist()) == 50

    tab.click_button("Retrain")
    tab.click_button("Retrain now")
    expect(tab.find_part("report")).to_contain_text("grey (new)", timeout=400_000)
    assert get_active_model(tab.workspace, "expression") is None
    page.evaluate("document.addEventListener('mien:models-changed', () => (window.changed = 1))")
    tab.click_button("Adopt this model")
    expect(tab.find_part("report")).to_contain_text("Adopted")
    assert page.evaluate("window.changed")
    tab.click_button("Label faces")
    expect(tab.find_part("opinion")).to_contain_text(re.compile("colour|grey"))

    page.get_by_role("tab", name="Video").click()
    expect(video.locator("[data-part=timeline]")).to_contain_text("labelled")
    with page.expect_download() as download:
        video.get_by_role("button", name="summary.csv").click()
    assert "reviewed_grey" in download.value.path().read_text()
    video.get_by_role("button", name="Analyse again…").click()
    analyse_video()
    states = Library(tab.workspace).list_analyses().values()
    made_by = {state.models["expression_model"]["name"]: state.labels[-1] for state in states}
    assert made_by == {"shipped": "contempt", "retrained-expression-1": "grey"}

    page.get_by_role("tab", name="Label").click()
    tab.click_button("Retrain")
    tab.click_button("Go back to it")
    expect(tab.find_part("report")).to_contain_text("Adopt this model")
    assert get_active_model(tab.workspace, "expression") is None
    tab.click_button("Label faces")
    tab.wait_for_item()
    expect(tab.find_part("opinion")).to_contain_text("The model suggests")
    expect(tab.find_part("opinion")).not_to_contain_text(re.compile("colour|grey"))
