"""Chromium on the page, and a person's ways of using it."""

import os
import shutil

from browser_support import from_npm
from live_support import BROWSER_FLAGS
from playwright.sync_api import expect, sync_playwright
from support import HeldReply, wait_for
from web_support import TOKEN, WebCase

# The elements that hold the page's own wording, as opposed to a tool's output or the model's text.
OWN_WORDS = ".headline, .remarks > div, .told, .failure, .notice, .error, .alert, .title, #next, #side"
VERBS = "approve|deny|undo|diff|apply|draft|log|status|propose|reset|resolve|say|answer|task|tasks|drive"
PHONE, DESKTOP = {"width": 390, "height": 800}, {"width": 1280, "height": 800}
# A shell command that waits until the test calls `let_the_program_go_on`.
PAUSE = "touch paused; while [ -e paused ]; do sleep 0.05; done"
expect.set_options(timeout=15_000)


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def say(page, text):
    page.fill("#words", text)
    page.press("#words", "Enter")
    expect(page.locator("#words")).to_have_value("")


def waiting(page):
    return page.locator(".card.waits")


def approve(page, words):
    """Wait until the waiting item contains the words, and approve it."""
    expect(waiting(page)).to_contain_text(words)
    id = waiting(page).locator(".id").inner_text()
    page.click(".approve")
    expect(page.locator(f"#item-{id} h2")).to_contain_text("Approved")


def tab_to(page, selector, key="Tab", most_presses=12):
    """Press the key until the focus is on an element that matches the selector."""
    for _ in range(most_presses):
        if page.evaluate("(selector) => document.activeElement.matches(selector)", selector):
            return
        page.keyboard.press(key)
    raise AssertionError(f"{selector} cannot be reached with {key}")


class PageCase(WebCase):
    @classmethod
    def setUpClass(cls):
        playwright = sync_playwright().start()
        cls.addClassCleanup(playwright.stop)
        cls.browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=BROWSER_FLAGS)

    def held_reply(self, reply):
        """Return a reply that the model holds back until the test releases it, or ends."""
        held = HeldReply(reply)
        self.addCleanup(held.released.set)
        return held

    def let_the_program_go_on(self):
        wait_for(lambda: next(self.home.rglob("paused"), None)).unlink()

    def new_tab(self, **options):
        """Return a blank tab. The test fails if a script in it throws, or it requests anything from another server."""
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
        """Check the page as it is now. With SCREENSHOTS set, also save pictures of it under that name.

        axe-core must find nothing serious in either colour scheme, nothing may scroll sideways, and no message may
        tell the person to type a terminal command.
        """
        page.evaluate(from_npm("axe-core", "axe.min.js"))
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
