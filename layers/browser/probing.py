"""A dry run's look at the page. It opens an address and finds elements, and has no way to click or type."""

import tempfile
import threading
import time

from . import finding, running
from .acting import require_accepts_text
from .browser import Browser
from .chromium import InUse
from .elements import Element
from .pipe import Gone, Rejected
from .previews import ORIGIN
from .retrying import Ambiguous, Mismatch, NotDone, NotYet, Place, retry
from mirrorbot import Json
from mirrorbot.lib.errors import Failed
from mirrorbot.plugin.commands import Result
from mirrorbot.plugin.context import Context


def probe(s: Context, command: Json) -> Result:
    with s.memo.setdefault("lock", threading.Lock()):
        try:
            if command["cmd"] == "browser.open":
                return _open(s, command)
            return _find(s, s.memo["browser"], command) if "target" in command else Result()
        except (Gone, Rejected) as error:
            raise Failed(f"the dry run broke off: {error}") from error


def _open(s: Context, command: Json) -> Result:
    try:
        browser = running.start(s)
    except InUse:
        s.warn("another process has this home's browser open, so the dry run uses one that is not logged in")
        folder = s.memo["spare profile"] = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
        browser = running.start(s, folder.name)
    browser.tabs.reset_activity()
    browser.open(command)
    activity = browser.tabs.reset_activity()
    # All of the page's elements share one deadline. Otherwise each missing one would take a whole timeout.
    s.scratch["deadline"] = time.monotonic() + browser.setup.timeout / 2
    facts = browser.facts(browser.look(only_where=True))
    return Result("failed" if activity.failure else "done", browser.masked(activity.failure), facts=facts)


def _find(s: Context, browser: Browser, command: Json) -> Result:
    place, facts = Place(s.item[ORIGIN], "origin" in command), dict[str, object]()

    def attempt() -> Element:
        element, by = finding.element(browser, place, command)
        is_a_choice = element.ask("isAChoice")
        facts.update(by=by, is_a_choice=is_a_choice, is_a_field=is_a_choice or element.ask("isTypedInto"))
        text = None if "secret" in command else command.get("text", command.get("option"))
        require_accepts_text(element, command, text)
        return element

    try:
        retry(browser, attempt, s.scratch["deadline"])
    except NotDone as error:
        if not (isinstance(error, Ambiguous) and command["cmd"] == "browser.read"):
            is_absent = isinstance(error, NotYet) and not isinstance(error, Mismatch)
            return Result("not-run" if is_absent else "failed", browser.masked(str(error)), facts=facts)
    return Result(facts=facts)
