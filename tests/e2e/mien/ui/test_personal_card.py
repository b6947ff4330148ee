"""The Live tab's Personalise card, on captures that are written to the workspace."""

from filelock import FileLock
from playwright.sync_api import expect

from emotion_core import Workspace
from emotion_core.storage.personal_store import PersonalStore
from emotion_core.training.recipes.personal.sources import read_capture
from tests.support.pages import find_button, find_part


def test_fit_survives_a_reload_and_follows_deleted_captures(page, app, data, engine):
    store = PersonalStore(Workspace(app.workspace))
    for name in ("neutral", "fear", "happy"):
        store.set_capture(name, read_capture(data / "videos" / f"acted_{name}.mp4", engine)[0])
    report, progress = find_part(page, "report", "live"), find_part(page, "fitText", "live")
    page.goto(app.url)

    with FileLock(app.workspace / "personal.lock"):  # the fit cannot finish while this is held
        find_button(page, "Fit").click()
        expect(progress).to_contain_text("Fitting your model")
        page.reload()
        expect(progress).to_contain_text("100%")
        expect(find_button(page, "Guided capture")).to_be_disabled()
    expect(report).to_contain_text("better than the general model")
    expect(progress).to_be_hidden()

    page.get_by_label("Use my personal model").uncheck()
    find_button(page, "Delete the happy capture").click()
    expect(report.locator("tr")).to_have_count(4)
    assert [row["expression"] for row in store.read_state()["report"]["expressions"]] == [
        "neutral",
        "fear",
    ]
    assert store.find_model() and not store.find_enabled_model()

    find_button(page, "Delete the fear capture").click()
    expect(report).to_contain_text("the general one stays")
    assert store.find_model() is None
