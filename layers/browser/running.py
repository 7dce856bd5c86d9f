"""One approved call, from starting the browser to saying what came of it."""

import os
import threading

from . import setup
from .acting import Action
from .browser import Browser
from .chromium import PROFILE
from .finding import NotDone
from .pipe import Gone, Rejected
from .previews import effect_of
from .wake import Wake
from mirrorbot import Json
from mirrorbot.data.errors import OutcomeUnknown
from mirrorbot.plugin.commands import ACTS, Result
from mirrorbot.plugin.context import Approving, Context


def run(s: Approving, command: Json) -> Result:
    with s.memo.setdefault("lock", threading.Lock()):
        if command["cmd"] == "browser.open":
            start(s, os.path.join(s.settings.home, PROFILE))
        if not (browser := s.memo.get("browser")):
            return Result("failed", "the browser has closed; begin again with browser.open", was_made=False)
        try:
            return _perform(Action(s, browser, command))
        except (Gone, Rejected, KeyboardInterrupt) as error:
            s.memo.pop("browser", None)
            browser.close(politely=False)  # so that it cannot act after the person has looked
            if isinstance(error, KeyboardInterrupt):
                raise
            if s.went_outside and effect_of(command) == ACTS and command["cmd"] != "browser.handoff":
                raise OutcomeUnknown(f"{error} during {command['cmd']}") from error
            return Result("failed", f"{error}; begin again with browser.open", was_made=s.went_outside)


def start(s: Context, profile: str) -> Browser:
    if (browser := s.memo.get("browser")) and browser.pipe.fate:
        s.memo.pop("browser").close(politely=False)
    if "browser" not in s.memo:
        s.memo["browser"] = Browser(setup.read(s.settings), s.settings, profile)
    browser = s.memo["browser"]
    assert isinstance(browser, Browser)
    return browser


def _perform(action: Action) -> Result:
    browser, name = action.browser, action.command["cmd"].removeprefix("browser.")
    # What the page did since the last call is told, but is not this call's doing.
    since, browser.tabs.wake = browser.tabs.wake, Wake(browser.setup.timeout)
    try:
        getattr(action, name)()
        failure, was_made = browser.tabs.wake.failure, True
    except NotDone as error:
        failure, was_made = str(error), False
    wake = browser.tabs.wake
    late = [f"Before this call, {since.failure}."] if since.failure else []
    notes = [*late, *since.notes, *wake.notes]
    only_news = name not in ("open", "read") and not (failure or wake.has_navigated or since.has_navigated)
    browser.tabs.wake = Wake(browser.setup.timeout)
    page = browser.describe(browser.look(), name == "read", only_news)
    output = "\n".join([*(browser.masked(line) for line in (failure, *notes) if line), page])
    return Result("failed" if failure else "done", output, was_made=was_made, picture=action.picture)
