"""One approved call, from starting the browser to saying what came of it."""

import os
import threading

from . import setup
from .acting import Action
from .activity import MAY_HAVE_GONE_THROUGH
from .browser import Browser
from .chromium import PROFILE
from .pipe import Gone, Rejected
from .previews import effect_of
from .retrying import NotDone
from mirrorbot import Json
from mirrorbot.data.text import escape
from mirrorbot.lib.errors import OutcomeUnknown
from mirrorbot.plugin.commands import ACTS, Result
from mirrorbot.plugin.context import Approving, Context
from mirrorbot.store.records import SCREENSHOT


def run(s: Approving, command: Json) -> Result:
    with s.memo.setdefault("lock", threading.Lock()):
        if command["cmd"] == "browser.open":
            start(s)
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


def start(s: Context, profile: str | None = None) -> Browser:
    """Return the Bot's browser. If none is alive, start one with `profile`, or else with the home's own."""
    if (browser := s.memo.get("browser")) and browser.pipe.why_gone:
        s.memo.pop("browser").close(politely=False)
    if "browser" not in s.memo:
        profile = profile or os.path.join(s.settings.home, PROFILE)
        s.memo["browser"] = Browser(setup.read(s.settings), s.settings, profile)
    browser = s.memo["browser"]
    assert isinstance(browser, Browser)
    return browser


def _perform(action: Action) -> Result:
    browser, name = action.browser, action.command["cmd"].removeprefix("browser.")
    # What the page did since the last call is reported too, but does not count as this call's effect.
    since = browser.tabs.reset_activity()
    try:
        getattr(action, name)()
        action.require_arrival()
        activity = browser.tabs.activity
        failure, was_made = activity.failure, activity.has_sent or not activity.was_turned_down
    except NotDone as error:
        activity, failure, was_made = browser.tabs.activity, str(error), False
    browser.tabs.reset_activity()
    if activity.doubt and effect_of(action.command) == ACTS and name != "handoff":
        raise OutcomeUnknown(escape(browser.masked(f"{activity.doubt}, so {MAY_HAVE_GONE_THROUGH}")))
    late = [f"Before this call, {since.failure}."] if since.failure else []
    notes = [*late, *since.notes, *activity.notes]
    only_news = name not in ("open", "read", "tab") and not (failure or activity.has_navigated or since.has_navigated)
    # Reading a page takes time, so it is skipped after a recorded field has simply been filled in.
    is_routine = only_news and "selectors" in action.command and name in ("type", "select")
    snapshot = browser.look(only_where=is_routine)
    needs_a_quote = failure and failure == activity.failure and not action.has_quoted_the_page
    if needs_a_quote and (complaint := browser.complaint(snapshot)):
        failure += f"; the page says {complaint}"
    page = "" if is_routine else browser.describe(snapshot, name == "read", only_news)
    output = "\n".join(filter(None, [*map(browser.masked, (failure, *notes)), page]))
    facts = {**browser.facts(snapshot), "by": action.found_by or None, "sent": activity.has_sent}
    if action.has_typed_a_password:
        facts["is_password"] = True
    result = Result("failed" if failure else "done", output, was_made=was_made, facts=facts)
    if not action.picture:
        return result
    result = action.s.with_images(result._replace(facts={**facts, SCREENSHOT: True}), [action.picture])
    return result._replace(output=f"{output}\nThe picture is {os.path.join(action.s.history.home, result.picture)}")
