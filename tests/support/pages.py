"""Locators and steps that the browser tests share."""

from playwright.sync_api import expect

MARKUP = "<img src=x onerror=throw(1)> %{x}"


def find_part(page, name, panel="video"):
    return page.locator(f"#mien-{panel} [data-part={name}]")


def find_button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def open_tab(page, url, name="Video"):
    page.goto(url)
    page.get_by_role("tab", name=name).click()
    if name == "Video":
        expect(find_part(page, "credit")).to_contain_text("Synthetic")


def analyse_clip(page, url, clip):
    open_tab(page, url)
    page.get_by_label("Choose a video").set_input_files(clip)
    find_button(page, "Analyse").click()
    wait_for_viewer(page)


def wait_for_viewer(page):
    expect(find_part(page, "timeline")).to_contain_text("Cuts, gaps")
    expect(find_part(page, "play")).to_be_enabled()
    page.wait_for_function(
        "document.querySelector('#mien-video [data-part=video]').readyState >= 2"
    )


def rename_person(page, name, new_name):
    page.get_by_label(f"Name of {name}").fill(new_name)
    page.keyboard.press("Enter")
