"""`browser.handoff`: the person has the browser in a window, until they close that window or the note beside it."""

import html
import threading
from urllib.parse import quote

from .browser import Browser, go_to
from mirrorbot.plugin.context import Approving

MOST_MINUTES = 15


def hand_over(s: Approving, browser: Browser, url: str, text: str) -> None:
    if not browser.setup.is_headed:
        browser.restart_with_a_window()
        go_to(browser, url)
    tabs, page, was_interrupted = browser.tabs, browser.tabs.current, threading.Event()
    note = tabs.new(_note(text), newWindow=True, width=420, height=300)
    s.on_interrupt(was_interrupted.set)
    s.say_how_far("the browser is yours; close its note when you are done")
    with tabs.with_the_person():
        is_back = browser.pipe.wait_until(
            lambda: was_interrupted.is_set() or not {page, note} <= {*tabs.open}, MOST_MINUTES * 60
        )
    tabs.reset_activity()
    if page not in tabs.open:  # reopen it before the note closes, since a login may end with the last window
        tabs.new(newWindow=True)
        go_to(browser, tabs.addresses[page.id])
    tabs.close(note)
    tabs.settle()
    if was_interrupted.is_set() or not is_back:
        tabs.activity.fail("it was stopped by Ctrl-C" if is_back else f"it was not over after {MOST_MINUTES} minutes")


def _note(text: str) -> str:
    page = (
        '<meta charset="utf-8"><title>Mirror Bot</title><body style="font: 18px system-ui; margin: 20px">'
        f'<p style="white-space: pre-wrap">{html.escape(text)}<p><b>Close this note when you are done.</b>'
    )
    return f"data:text/html,{quote(page, errors='replace')}"
