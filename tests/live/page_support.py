"""Chromium on the page, and a person's ways of using it."""

import os
import shutil
import subprocess
from functools import cache
from pathlib import Path

from live_support import BROWSER_FLAGS
from playwright.sync_api import expect, sync_playwright
from web_support import TOKEN, WebCase

# Where the page's own words stand, as opposed to outputs and the model's.
OWN_WORDS = ".headline, .remarks > div, .told, .failure, .notice, .error, .alert, .title, #next, #side"
VERBS = "approve|deny|undo|diff|apply|draft|log|status|propose|reset|resolve|say|answer|task|tasks|drive"
PHONE, DESKTOP = {"width": 390, "height": 800}, {"width": 1280, "height": 800}
expect.set_options(timeout=15_000)


@cache
def axe():
    path = subprocess.check_output(["node", "-p", "require.resolve('axe-core/axe.min.js')"], text=True)
    return Path(path.strip()).read_text()


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def say(page, text):
    page.fill("#words", text)
    page.press("#words", "Enter")
    expect(page.locator("#words")).to_have_value("")


def waiting(page):
    return page.locator(".card.waits")


def approve(page, words):
    """The waiting item, once it says that."""
    expect(waiting(page)).to_contain_text(words)
    id = waiting(page).locator(".id").inner_text()
    page.click(".approve")
    expect(page.locator(f"#item-{id} h2")).to_contain_text("Approved")


class PageCase(WebCase):
    @classmethod
    def setUpClass(cls):
        playwright = sync_playwright().start()
        cls.addClassCleanup(playwright.stop)
        cls.browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=BROWSER_FLAGS)

    def new_tab(self, **options):
        context = self.browser.new_context(**{"viewport": PHONE, **options})
        self.addCleanup(context.close)
        page, faults = context.new_page(), []
        page.on("pageerror", faults.append)
        page.on("console", lambda message: "Content Security" in message.text and faults.append(message.text))
        page.on(
            "request", lambda sent: sent.url.startswith(f"http://127.0.0.1:{self.port}/") or faults.append(sent.url)
        )
        self.addCleanup(lambda: self.assertEqual(faults, []))
        return page

    def open(self, **options):
        page = self.new_tab(**options)
        page.goto(f"http://127.0.0.1:{self.port}/?token={TOKEN}")
        expect(page.locator("#connection")).to_have_text("Live")
        return page

    def inspect(self, page, name):
        """No serious finding of axe-core's, light or dark. Nothing is too wide, or names a command to type."""
        page.evaluate(axe())
        for scheme in ("dark", "light"):
            page.emulate_media(color_scheme=scheme)
            findings = page.evaluate("axe.run()")["violations"]
            serious = [each for each in findings if each["impact"] in ("serious", "critical")]
            self.assertEqual([(each["id"], each["nodes"][0]["html"]) for each in serious], [], (name, scheme))
            if folder := os.environ.get("SCREENSHOTS"):
                page.screenshot(path=f"{folder}/{name}-{scheme}.png")
        too_wide = "(nodes) => nodes.some((each) => each.scrollWidth > each.clientWidth)"
        self.assertFalse(page.locator("html, #scroller, #side, dialog").evaluate_all(too_wide), name)
        self.assertNotRegex("\n".join(page.locator(OWN_WORDS).all_text_contents()), f"`({VERBS})\\b", name)
