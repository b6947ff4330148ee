"""A page object for the Label tab."""

import re

from playwright.sync_api import expect

from annotate.store import open_label_store
from emotion_core import Workspace


class LabelPage:
    def __init__(self, page, app, annotator):
        self.page, self.workspace, self.annotator = page, Workspace(app.workspace), annotator
        self.root = page.locator("#mien-label")
        page.goto(app.url)
        self.open_tab()

    def open_tab(self):
        self.page.get_by_role("tab", name="Label").click()

    def sign_in(self):
        self.root.get_by_label("Your name").fill(self.annotator)
        self.click_button("Start labelling")
        return self

    def find_part(self, name):
        return self.root.locator(f"[data-part={name}]")

    def click_button(self, name):
        self.root.get_by_role("button", name=name, exact=True).click()

    def choose_settings(self, **settings):
        for name, value in settings.items():
            field = self.find_part("settings").locator(f"[name={name}]")
            field.set_checked(value) if isinstance(value, bool) else field.select_option(value)
        return self.wait_for_item()

    def wait_for_item(self):
        expect(self.find_part("desk")).to_have_attribute("data-item", re.compile(".+"))
        return self.find_part("desk").get_attribute("data-item")

    def press_keys(self, keys):
        """Press each key once a face is on screen. Returns the ids of those items."""
        item_ids = []
        for key in keys:
            item_ids.append(self.wait_for_item())
            self.page.keyboard.press(key)
        return item_ids

    def read_saved_answers(self):
        expect(self.find_part("saving")).to_have_text("All saved")
        with open_label_store(self.workspace) as store:
            return {a.item: a for _, a in store.list_labels() if a.annotator == self.annotator}
