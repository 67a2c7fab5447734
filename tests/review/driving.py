"""Running `gpurqa review`, and using its page as a person does."""

import os
import shutil
import subprocess
import sys
from collections import Counter
from contextlib import contextmanager

import pytest
from playwright.sync_api import sync_playwright

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
NEEDS_BROWSER = [
    pytest.mark.browser,
    pytest.mark.skipif(
        not CHROMIUM and not os.environ.get("BROWSER_REQUIRED"), reason="chromium is not on the PATH"
    ),
]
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


class Labeller:
    """A user who knows every object's class."""

    def __init__(self, user: User, truth: dict[str, str]):
        self.user, self.truth = user, truth

    def name_groups(self, count):
        """Name the largest groups after most of their members, and put the others right."""
        for _ in range(count):
            self.user.press("g")
            self.user.click(".group")
            self.correct_page(name=None)

    def review_each_class(self):
        """Learn, and go through one screen of each class. Say whether any suggestions are left."""
        self.user.press("l")
        for name, (key, _, suggested) in self.user.classes().items():
            if suggested:
                self.user.press(key)
                self.correct_page(name)
        return any(suggested for *_, suggested in self.user.classes().values())

    def correct_page(self, name):
        """Move the objects in view that are of other classes, and confirm the rest."""
        user, cells = self.user, self.user.in_view()
        if not cells:
            return
        kinds = Counter(self.truth[object_id] for object_id, *_ in cells)
        for kind in kinds.keys() - {name or max(kinds, key=kinds.get)}:
            for _, x, y in (cell for cell in cells if self.truth[cell[0]] == kind):
                user.page.mouse.click(x, y)
                user.actions += 1
            if kind in (known := user.classes()):
                user.press(known[kind][0])
            else:
                user.press("/")
                user.type(kind)
        if name is None:
            user.press("Enter")
            user.type(max(kinds, key=kinds.get))
        elif name in kinds:
            user.press("Enter")
