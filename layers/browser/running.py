"""One approved call, from starting the browser to saying what came of it."""

import os
import threading

from . import setup
from .acting import Action
from .browser import Browser
from .chromium import PROFILE
from .patience import NotDone
from .pipe import Gone, Rejected
from .previews import effect_of
from .wake import MAY_HAVE_GONE_THROUGH, Wake
from mirrorbot import Json
from mirrorbot.data.text import escape
from mirrorbot.lib.errors import OutcomeUnknown
from mirrorbot.plugin.commands import ACTS, Result
from mirrorbot.plugin.context import Approving, Context
from mirrorbot.store.records import SCREENSHOT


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
        action.require_arrival()
        wake = browser.tabs.wake
        failure, was_made = wake.failure, wake.has_sent or not wake.was_turned_down
    except NotDone as error:
        wake, failure, was_made = browser.tabs.wake, str(error), False
    if wake.doubt and effect_of(action.command) == ACTS and name != "handoff":
        browser.tabs.wake = Wake(browser.setup.timeout)
        raise OutcomeUnknown(escape(browser.masked(f"{wake.doubt}, so {MAY_HAVE_GONE_THROUGH}")))
    late = [f"Before this call, {since.failure}."] if since.failure else []
    notes = [*late, *since.notes, *wake.notes]
    only_news = name not in ("open", "read", "tab") and not (failure or wake.has_navigated or since.has_navigated)
    browser.tabs.wake = Wake(browser.setup.timeout)
    # Reading a page takes time, and nobody is waiting to hear that a recorded field has been filled in.
    is_routine = only_news and "selectors" in action.command and name in ("type", "select")
    sight = browser.look(only_where=is_routine)
    if (
        failure
        and failure == wake.failure
        and not action.has_quoted_the_page
        and (complaint := browser.complaint(sight))
    ):
        failure += f"; the page says {complaint}"
    page = "" if is_routine else browser.describe(sight, name == "read", only_news)
    output = "\n".join(filter(None, [*map(browser.masked, (failure, *notes)), page]))
    facts = {**browser.facts(sight), "by": action.found_by or None, "sent": wake.has_sent}
    result = Result("failed" if failure else "done", output, was_made=was_made, facts=facts)
    if not action.picture:
        return result
    result = action.s.with_images(result._replace(facts={**facts, SCREENSHOT: True}), [action.picture])
    return result._replace(output=f"{output}\nThe picture is {os.path.join(action.s.history.home, result.picture)}")
