"""Whether a site has refused a form, though it answered with HTTP 200 or never sent it."""

import re
from contextlib import suppress
from typing import NamedTuple

from .browser import Browser
from .elements import Element
from .pipe import Rejected
from mirrorbot import Json
from mirrorbot.data.text import brief

# Sites use alerts for both success and errors. If neither the style nor a marked field says which, the words decide.
_THANKS = r"saved|created|added|updated|sent|received|thanks?|success(fully)?"
_COMPLAINS = (
    r"(?<!no )(?<!\b0 )(?<!without )errors?|a problem|invalid|incorrect|wrong|missing|must|required|failed|failure"
    r"|unsuccessful|denied|rejected|expired|try again|unable|cannot|not|\w+n['’]t|already|too (short|long|many)"
    rf"|(nothing|no [a-z]+) (was|were|has been|have been) ({_THANKS})"
)
_THEN_A_VERB = r"( (?!and )\w+){0,2} (is|are|must|cannot|can['’]t)\b"  # "Received date is required" thanks nobody


class Refusal(NamedTuple):
    words: str
    is_certain: bool
    """False if the site may have accepted the form anyway."""


def found(browser: Browser, origin: str, before: Json) -> Refusal | None:
    """Return the page's refusal of a form, if any. `before` is what `watch` saw just before the click or key."""
    if not (before["isButton"] or before["submits"] or browser.tabs.activity.writes):
        return None
    with suppress(Rejected):
        for frame in (each for each in browser.tabs.frames() if each.origin == origin):
            if refusal := _judged(Element.document(browser.pipe, frame).ask("formState"), before, browser):
                return refusal
    return None


def _judged(now: Json, before: Json, browser: Browser) -> Refusal | None:
    old, was_sent = before["formState"], bool(before["submits"] or browser.tabs.activity.writes)
    typed = {field["name"]: field["value"] for field in old["fields"] if field["isChanged"] and field["value"]}
    already_shown = {message["text"] for message in old["messages"]} - browser.form_errors
    news = [message for message in now["messages"] if message["text"] not in already_shown]
    news += [{"text": text, "style": ""} for text in browser.tabs.activity.alerts]
    tones = {message["text"]: _tone(message, list(typed.values())) for message in news}
    errors = [text for text, tone in tones.items() if tone == "error"]
    # A field that has only now appeared, as on a wizard's next page, cannot have been refused.
    was_invalid = {field["name"]: field["isInvalid"] for field in old["fields"]}
    marked = [field for field in now["fields"] if field["isInvalid"] and field["name"] in was_invalid]
    is_marked_anew = any(not was_invalid[field["name"]] for field in marked)
    is_kept = any(field["value"] and typed.get(field["name"]) == field["value"] for field in now["fields"])
    if "success" in tones.values() and not (marked and is_kept):
        return None
    if marked and (before["submits"] or (is_marked_anew and (was_sent or news))):
        words = [*errors, *tones, *(field["explanation"] for field in marked if field["explanation"])]
        names = ", ".join(brief(field["name"]) for field in marked[:5])
        # Some frameworks mark the required fields of a fresh, empty form, as after one that was taken.
        return Refusal(brief(words[0], 200) if words else f"that {names} is invalid", is_kept or bool(errors))
    if not (errors and was_sent):
        return None
    browser.form_errors.update(errors)
    return Refusal(brief(errors[0], 200), is_certain=False)


def _tone(message: Json, typed: list[str]) -> str:
    """Return "error", "success" or "". Typed values that the message repeats are ignored."""
    if message["style"]:
        return str(message["style"])
    text = message["text"]
    for value in typed:
        text = re.sub(rf"(?<!\w){re.escape(value)}(?!\w)", " ", text)
    # The first such word decides: "It has not been saved", but "Account created. The user must confirm it."
    if not (first := re.search(rf"(?i)\b((?P<complaint>{_COMPLAINS})|({_THANKS})(?!{_THEN_A_VERB}))\b", text)):
        return ""
    return "error" if first["complaint"] else "success"
