"""Running `gpurqa review`, and using its page as a person does."""

import shutil
import subprocess
import sys
from contextlib import contextmanager

from playwright.sync_api import sync_playwright

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
WINDOW = {"width": 1600, "height": 1000}


@contextmanager
def served(table, labels, *options):
    """Start the command, and give its process with its `link`."""
    command = [sys.executable, "-m", "gpurqa", "review", table, "-o", labels, "--no-browser", *options]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            process.link = process.stdout.readline().strip()
            yield process
        finally:
            process.terminate()


@contextmanager
def chromium():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=["--disable-gpu"])


class User:
    """Clicks and types on one page, waits for each action to be done, and counts them."""

    def __init__(self, browser, link, waits_for_features=True, **options):
        self.page, self.actions, self.errors = browser.new_page(viewport=WINDOW, **options), 0, []
        self.page.on("pageerror", lambda error: self.errors.append(error))
        self.page.goto(link)
        self.page.wait_for_selector("#message:not(:empty)")
        if waits_for_features:
            self.page.wait_for_selector("#work:empty", state="attached", timeout=300_000)
        self.wait()

    def wait(self):
        self.page.wait_for_selector("body:not(.busy)", timeout=120_000)

    def press(self, *keys):
        for key in keys:
            self.page.keyboard.press(key)
            self.actions += 1
            self.wait()

    def type(self, text):
        self.page.keyboard.type(text)
        self.actions += len(text)
        self.press("Enter")

    def click(self, selector, at=0, **options):
        self.page.locator(selector).nth(at).click(**options)
        self.actions += 1
        self.wait()

    def text(self, selector):
        return self.page.locator(selector).first.inner_text()

    def ids(self, which=""):
        return self.page.eval_on_selector_all(
            f"#grid .cell{which}", "cells => cells.map(cell => cell.dataset.id)"
        )

    def in_view(self):
        """Give the id and the middle of each object that lies wholly in the window."""
        return self.page.eval_on_selector_all(
            "#grid .cell",
            """cells => cells.map(cell => [cell.dataset.id, cell.getBoundingClientRect()])
                .filter(([, box]) => box.top + 0.7 * box.height <= scroller.getBoundingClientRect().bottom)
                .map(([id, box]) => [id, box.x + box.width / 2, box.y + box.height / 3])""",
        )

    def classes(self):
        """Give each class's key, and its confirmed and suggested counts."""
        items = self.page.eval_on_selector_all(
            "#classes li", "items => items.map(item => [...item.children].map(part => part.textContent))"
        )
        return {
            name: (key, *(int(count.replace(",", "")) for count in counts)) for key, name, *counts in items
        }
