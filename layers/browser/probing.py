"""A dry run's look at the page. It opens an address and finds elements, and has no way to click or type."""

import os
import tempfile
import threading
import time

from . import finding, running
from .acting import require_it_takes
from .browser import Browser, go_to
from .chromium import PROFILE, InUse
from .elements import Element
from .patience import Misfit, NotDone, NotYet, Place, Several, patiently
from .pipe import Gone, Rejected
from .previews import ORIGIN
from .wake import Wake
from mirrorbot import Json
from mirrorbot.lib.errors import Failed
from mirrorbot.lib.web_address import WebAddress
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
        browser = running.start(s, os.path.join(s.settings.home, PROFILE))
    except InUse:
        s.warn("another process has this home's browser open, so the dry run uses one that is not logged in")
        folder = s.memo["spare profile"] = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
        browser = running.start(s, folder.name)
    wake = browser.tabs.wake = Wake(browser.setup.timeout)
    go_to(browser, str(WebAddress.of(command["url"])), command.get("viewport"))
    browser.tabs.wake = Wake(browser.setup.timeout)
    # One wait for all of the page's elements, or each that is missing would take its own.
    s.scratch["deadline"] = time.monotonic() + browser.setup.timeout / 2
    facts = browser.facts(browser.look(only_where=True))
    return Result("failed" if wake.failure else "done", browser.masked(wake.failure), facts=facts)


def _find(s: Context, browser: Browser, command: Json) -> Result:
    place, facts = Place(s.item[ORIGIN], "origin" in command), dict[str, object]()

    def attempt() -> Element:
        element, by = finding.element(browser, place, command)
        is_a_choice = element.ask("isAChoice")
        facts.update(by=by, is_a_choice=is_a_choice, is_a_field=is_a_choice or element.ask("isTypedInto"))
        require_it_takes(element, command, None if "secret" in command else command.get("text", command.get("option")))
        return element

    try:
        patiently(browser, attempt, s.scratch["deadline"])
    except NotDone as error:
        if not (isinstance(error, Several) and command["cmd"] == "browser.read"):
            is_absent = isinstance(error, NotYet) and not isinstance(error, Misfit)
            return Result("not-run" if is_absent else "failed", browser.masked(str(error)), facts=facts)
    return Result(facts=facts)
