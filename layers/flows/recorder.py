"""An export of Chrome DevTools' Recorder."""

import re

from .steps import Locator, Steps
from mirrorbot import Json
from mirrorbot.data.text import brief
from mirrorbot.lib.web_address import origin_of

_MODIFIERS = ("Control", "Alt", "Meta", "Shift")
_DOING_NOTHING = ("CapsLock", "AltGraph", "Dead", "Process", "Unidentified", "NumLock")
# An `aria/` chain ends in one of these roles if the click landed on something inside a button or a link.
_INSIDES = ("generic", "image", "img", "graphics-symbol", "none", "paragraph", "strong", "StaticText")
WHOLE_TEXT = 12  # characters; of a longer text the Recorder keeps only the start
_NOT_REPLAYED = (
    ("waitForExpression", "script in a recording is never run"),
    ("customStep", "it needs the program that it was written for"),
    ("emulateNetworkConditions", "the network is used as it is"),
    ("close", "a popup stays open until it closes itself, or the next row starts"),
)


def read(recording: Json) -> Steps:
    steps, held = Steps(), set[str]()
    for number, step in enumerate(recording["steps"], 1):
        which, before = f"step {number} ({brief(step['type'], 40)[1:-1]})", steps.last
        if why := _take(steps, step, held, which):
            steps.leave_out(which, why)
        elif step["type"] != "navigate" and steps.last["cmd"] not in ("", "browser.open"):
            for event in step.get("assertedEvents") or ():
                is_of_the_page = not step.get("frame") and (steps.last is not before or step["type"] == "keyUp")
                if event.get("type") == "navigation" and is_of_the_page:
                    steps.leads_to(str(event.get("url", "")), str(event.get("title") or ""))
        if step["type"] not in ("keyDown", "keyUp") or step.get("assertedEvents"):
            held = {key for key in held if _is_released(key, recording["steps"][number:])}
    return steps


def _is_released(key: str, later: list[Json]) -> bool:
    """Return whether the key's next step lets go of it. After Alt+Tab, another window gets the keyUp."""
    return next((step["type"] == "keyUp" for step in later if step.get("key") == key), False)


def _take(steps: Steps, step: Json, held: set[str], which: str) -> str | None:
    """Add one recorded step to `steps`. Returns why it cannot be replayed, or None."""
    match step["type"]:
        case "setViewport":
            steps.viewport = [int(step["width"]), int(step["height"])]
        case "navigate":
            steps.open(step["url"], which)
        case "keyDown" if step["key"] in _MODIFIERS:
            held.add(step["key"])
        case "keyDown" if step["key"] not in _DOING_NOTHING:
            is_typing = len(step["key"]) == 1 and held <= {"Shift"} and steps.last["cmd"] == "browser.type"
            if not is_typing:  # the field's value has it, and it may be part of a password
                steps.add("press", key="+".join([*(name for name in _MODIFIERS if name in held), step["key"]]))
                if origin := _origin(step):
                    steps.last["origin"] = origin
        case "keyUp":
            held.discard(step["key"])
        case "keyDown" | "scroll":  # an element is scrolled to when it is needed
            pass
        case "click" | "doubleClick" | "hover" | "change" | "waitForElement":
            return _on_an_element(steps, step)
        case other:
            return dict(_NOT_REPLAYED).get(other, "no such step is known")
    return None


def _on_an_element(steps: Steps, step: Json) -> str | None:
    locator = _locator(step)
    if not (locator.name or locator.selectors):
        return "it does not say which element"
    if step.get("button", "primary") != "primary":
        return "only the left button is clicked"
    if step["type"] == "change" and step["value"].startswith("C:\\fakepath\\"):
        steps.upload(locator, step["value"])
    elif step["type"] == "change":
        steps.fill(locator, step["value"])
    elif step["type"] == "waitForElement":
        is_plain = step.get("count", 1) == 1 and step.get("operator") != "<=" and step.get("visible", True)
        if not is_plain or step.get("attributes") or step.get("properties"):
            return "only the appearing of an element can be awaited"
        steps.add("read", locator)
    elif step["type"] == "click":
        steps.add("click", locator)
    else:
        while step["type"] == "doubleClick" and steps.is_on(locator) and steps.last["cmd"] == "browser.click":
            steps.calls.pop()  # a double click is also recorded as two single ones
        steps.add("click", locator, mouse="hover" if step["type"] == "hover" else "double")
    return None


def _locator(step: Json) -> Locator:
    chains = [[each] if isinstance(each, str) else list(each) for each in step.get("selectors", ())]
    chains = [chain for chain in chains if chain and all(link.strip() for link in chain)]
    role, name = next(filter(None, map(_named_by_aria, chains)), ("", ""))
    texts = [chain[-1].removeprefix("text/") for chain in chains if chain[-1].startswith("text/")]
    if not name and texts and step["type"] != "change":  # a field's text is what was in it
        name = texts[0] + ("…" if len(texts[0]) >= WHOLE_TEXT else "")
    # Drop the selectors that only give the name, which is searched for last anyway. A longer chain stays, since it says
    # which of several elements is meant.
    kept = [
        chain
        for chain in chains
        if not chain[-1].startswith("text/") and (len(chain) > 1 or not (name and chain[0].startswith("aria/")))
    ]
    return Locator(role, " ".join(name.split()), kept, _field(chains), _origin(step), bool(step.get("frame")))


def _named_by_aria(chain: list[str]) -> tuple[str, str] | None:
    """Return the role and the name that an `aria/` chain gives, if it gives a name."""
    for link in reversed(chain):
        found = re.fullmatch(r'aria/(.*?)(?:\[role="([^"]*)"\])?', link, re.DOTALL)
        if found and found[1].strip():
            return found[2] or "", found[1]
        if not found or found[2] not in _INSIDES:
            break
    return None


def _field(chains: list[list[str]]) -> str:
    """Return the field's `name`, or else its `id`, if a selector contains one."""
    for pattern in (r"\[@?name=[\"']?([^\"'\]]+)[\"']?\]$", r"(?:#|\[@?id=[\"'])([^\s>\"'.:\[]+)(?:[\"']\])?$"):
        for chain in chains:
            if not chain[-1].startswith(("text/", "aria/")) and (found := re.search(pattern, chain[-1])):
                return found[1]
    return ""


def _origin(step: Json) -> str:
    """Return the step's origin, or "" for the main page. `target` is `main`, or the address of a popup or a frame."""
    return origin_of(str(step.get("target", "")))
