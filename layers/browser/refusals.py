"""Whether a site has refused a form, though it answered with HTTP 200 or never sent it."""

import re
from contextlib import suppress

from .browser import Browser
from .elements import Element
from .pipe import Rejected
from mirrorbot import Json
from mirrorbot.data.text import brief
from mirrorbot.hints import NamedTuple

# Sites also thank in an alert. One that is not styled as an error counts only by its words, or beside a marked field.
_SOUNDS_LIKE_AN_ERROR = (
    r"(?i)\b(error|invalid|must|is required|failed|cannot|could not|not valid|already (exists|taken))\b"
)


class Refusal(NamedTuple):
    words: str
    is_certain: bool
    """Otherwise the site may have taken the form all the same."""


def found(browser: Browser, origin: str, before: Json) -> Refusal | None:
    """`before` is what the page said, and what the element was, just before the click or key."""
    wake = browser.tabs.wake
    if not (before["isButton"] or before["submits"] or wake.writes):
        return None
    with suppress(Rejected):
        for frame in (each for each in browser.tabs.frames() if each.origin == origin):
            if refusal := _judged(Element.document(browser.pipe, frame).ask("complaints"), before, browser):
                return refusal
    return None


def _judged(now: Json, before: Json, browser: Browser) -> Refusal | None:
    wake, old = browser.tabs.wake, before["complaints"]
    said_before = {*old["errors"], *old["alerts"]}
    new_alerts = [text for text in now["alerts"] if text not in said_before]
    errors = [text for text in now["errors"] if text not in said_before]
    errors += [text for text in new_alerts if re.search(_SOUNDS_LIKE_AN_ERROR, text)]
    errors += [text for text in (*now["errors"], *now["alerts"]) if before["submits"] and text in browser.form_errors]
    browser.form_errors.update(errors)
    if not (now["fields"] and (before["submits"] or new_alerts or (wake.writes and now["fields"] != old["fields"]))):
        return Refusal(brief(errors[0], 200), is_certain=False) if errors else None
    words = [*errors, *new_alerts, *now["explanations"], *now["errors"], *now["alerts"]]
    marked = f"that {', '.join(brief(name) for name in now['fields'][:5])} is invalid"
    # Some frameworks mark the required fields of a fresh, empty form, as after one that was taken.
    return Refusal(brief(words[0], 200) if words else marked, is_certain=bool(errors or now["holdsValues"]))
