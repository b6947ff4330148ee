"""Invitations, the browser's copy, deleting and the password, in a browser."""

import shutil

import pytest
from playwright.sync_api import expect

from annotate.store import open_label_store
from emotion_core import Workspace
from tests.support.label_page import LabelPage
from tests.support.labelled import read_stored_labels
from tests.support.pages import MARKUP, analyse_clip, find_button, find_part, rename_person
from tests.support.serving import AppProcess
from tests.support.visitors import SPACE_ENVIRONMENT, wait_until

READ_COPY_ID = "import('./gradio_api/mien/static/copy.js').then(({ copy }) => copy.id())"
UPDATE_COPY = "import('./gradio_api/mien/static/copy.js').then(({ copy }) => copy.catchUp())"


@pytest.fixture(scope="module")
def space(launch_browser, tmp_path_factory):
    with AppProcess(
        tmp_path_factory.mktemp("space"), **SPACE_ENVIRONMENT, SYSTEM="spaces"
    ) as running:
        yield running


def create_labelled_workspace(page, space, clip, keys):
    before = set(Workspace(space.workspace).list_visitor_workspaces())
    analyse_clip(page, space.url, clip)
    rename_person(page, "Person 1", MARKUP)
    expect(find_part(page, "boxes")).to_contain_text(MARKUP)
    tab = LabelPage(page, space, "Ana").sign_in()
    [tab.workspace] = set(Workspace(space.workspace).list_visitor_workspaces()) - before
    tab.press_keys(keys)
    tab.read_saved_answers()
    return tab


def test_a_guest_labels_by_a_link_until_it_is_withdrawn(page, new_page, space, example_clip):
    host = create_labelled_workspace(page, space, example_clip, "11")
    find_button(page, "Workspace").press("Enter")
    page.keyboard.press("3")  # no label is given behind the dialog
    find_button(page, "Make a link").press("Enter")
    expect(find_button(page, "Copy")).to_be_focused()
    expect(find_part(page, "privateSpace", "workspace")).to_be_visible()
    link = page.get_by_label("Invitation link").input_value()

    other, addresses = new_page(), []
    other.on("request", lambda request: addresses.append(request.url))
    other.goto(space.url)
    expect(find_button(other, "Workspace")).to_be_visible()
    secret = other.evaluate("localStorage['mien.visitor']")
    other.goto(link)
    expect(find_part(other, "banner", "workspace")).to_contain_text("You are a guest")
    assert "join" not in other.url and not any(link[-32:] in a.split("#")[0] for a in addresses)
    guest = LabelPage(other, space, "ANA").sign_in()
    expect(guest.find_part("error")).to_contain_text("omebody else labels as 'ANA'")
    guest.workspace, guest.annotator = host.workspace, "Ben"
    guest.find_part("settings").get_by_label("Annotator").fill("Ben")
    other.keyboard.press("Tab")
    guest.press_keys("222")
    assert len(guest.read_saved_answers()) == 3 and len(host.read_saved_answers()) == 2
    expect(guest.root.get_by_role("button", name="Retrain")).to_be_hidden()

    find_button(page, "Withdraw the link").click()
    expect(find_part(page, "inviteStatus", "workspace")).to_contain_text("no longer works")
    expect(find_part(other, "banner", "workspace")).to_contain_text("no longer valid")
    expect(other.locator("#mien-label")).to_be_hidden()
    with other.expect_navigation():
        find_button(other, "Back to my workspace").click()
    other.get_by_role("tab", name="Video").click()
    expect(find_part(other, "library")).to_contain_text("Nothing yet")
    assert other.evaluate("localStorage['mien.visitor']") == secret


def test_the_browser_restores_a_wiped_disk_and_deleting_leaves_nothing(page, space, example_clip):
    tab = create_labelled_workspace(page, space, example_clip, "123")
    expect(find_part(page, "light", "workspace")).to_have_attribute("data-state", "safe")
    before, edits = (
        read_stored_labels(tab.workspace),
        next(tab.workspace.root.glob("videos/*/edits.json")),
    )
    names = edits.read_bytes()

    space.kill()
    shutil.rmtree(space.workspace)
    [unsent] = tab.press_keys("4")
    space.start()
    assert tab.read_saved_answers()[unsent].label == "sad"
    assert read_stored_labels(tab.workspace)[:3] == before and edits.read_bytes() == names
    with open_label_store(tab.workspace) as store:
        assert all(store.get_image(label.image_name) for label in store.list_labels())

    find_button(page, "Workspace").click()
    expect(find_part(page, "usage", "workspace")).to_contain_text("4 answers")
    assert page.evaluate(READ_COPY_ID)
    secret = page.evaluate("localStorage['mien.visitor']")
    find_button(page, "Delete all my data…").click()
    with page.expect_navigation():
        find_button(page, "Delete everything").click()
    find_button(page, "Workspace").click()
    expect(find_part(page, "usage", "workspace")).to_contain_text("0 answers")
    assert not page.evaluate(READ_COPY_ID) and not tab.workspace.root.exists()
    left = page.evaluate("JSON.stringify(localStorage)")
    assert secret not in left and "Ana" not in left


def test_a_full_server_restores_the_hosts_and_a_guests_copies(new_page, tmp_path, example_clip):
    with AppProcess(tmp_path, **SPACE_ENVIRONMENT) as app:
        page, guest_page = new_page(), new_page()
        host = create_labelled_workspace(page, app, example_clip, "1")
        find_button(page, "Workspace").click()
        find_button(page, "Make a link").click()
        expect(find_button(page, "Copy")).to_be_focused()
        link = page.get_by_label("Invitation link").input_value()
        page.evaluate(UPDATE_COPY)
        page.goto("about:blank")  # so that only the guest's browser has the guest's answers

        guest_page.goto(link)
        expect(find_part(guest_page, "banner", "workspace")).to_contain_text("You are a guest")
        guest = LabelPage(guest_page, app, "Ben").sign_in()
        guest.workspace = host.workspace
        guest.press_keys("222")
        assert len(guest.read_saved_answers()) == 3
        expect(find_part(guest_page, "light", "workspace")).to_have_attribute("data-state", "safe")
        expected = read_stored_labels(host.workspace)

        app.kill()
        shutil.rmtree(app.workspace)
        app.environment["MIEN_QUOTA_GB"] = "0.000000001"
        app.start()
        guest_page.reload()
        expect(find_part(guest_page, "banner", "workspace")).to_contain_text("host opens Mien")
        page.goto(app.url)
        expect(find_part(guest_page, "banner", "workspace")).to_contain_text("You are a guest")
        wait_until(lambda: read_stored_labels(host.workspace) == expected)
        with open_label_store(host.workspace) as store:
            assert all(store.get_image(label.image_name) for label in store.list_labels())


def test_no_tab_asks_another_host_for_anything_and_none_could(page, space):
    page.add_init_script(
        "addEventListener('securitypolicyviolation', (e) => (window.blocked = e.blockedURI))"
    )
    assert "default-src 'self'" in page.goto(space.url).headers["content-security-policy"]
    for name in ("Video", "Label", "Photo", "Live"):
        page.get_by_role("tab", name=name).click()
        expect(page.locator(f"#mien-{name.lower()}")).to_have_attribute("data-ready", "")
    expect(find_part(page, "models", "notice")).to_contain_text("Face detector")
    assert page.evaluate("window.blocked") is None


def test_the_password_is_asked_for_first(page, tmp_path):
    with AppProcess(
        tmp_path, **SPACE_ENVIRONMENT, MIEN_PASSWORD="sésame", MIEN_QUOTA_GB="0.02"
    ) as app:
        page.goto(app.url)
        page.get_by_label("username").fill("Ana")
        page.get_by_label("password").fill("sésame")
        page.get_by_role("button", name="Login").click()
        page.get_by_role("tab", name="Video").click()
        expect(find_part(page, "accepted")).to_contain_text("up to 3 hours and 2.5 MB")
        large = {"name": f"{MARKUP}.mp4", "mimeType": "video/mp4", "buffer": bytes(3 * 10**6)}
        page.get_by_label("Choose a video").set_input_files(large)
        expect(find_part(page, "error")).to_contain_text(
            f"{MARKUP}.mp4: over this server's limit of 2.5"
        )

        page.context.clear_cookies()
        find_button(page, "Try a synthetic example").click()
        expect(find_part(page, "error")).to_contain_text("signed out")
