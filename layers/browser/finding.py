"""The one element that a call names, on the origin that was shown."""

import itertools

from . import recorded
from .browser import Browser
from .elements import Element
from .outline import Node, role_of, tidy
from .previews import in_words
from .retrying import Ambiguous, NotYet, Place
from .tabs import Frame
from mirrorbot import Json
from mirrorbot.data.text import clip, first_few, nearest

MOST_NAMED = 8


def element(browser: Browser, place: Place, command: Json) -> tuple[Element, str]:
    """Return the element, and how it was found: by "role", "css", "xpath" or "text"."""
    if "selectors" in command:
        found, by = recorded.element(browser, place, command)
    else:
        found, by = _by_role_and_name(browser, place.frames(browser), place.origin, command["target"]), "role"
    # Each process numbers its own nodes, so after a navigation the same number is another element.
    if found.frame.document not in [frame.document for frame in place.frames(browser)]:
        raise NotYet("the page keeps reloading")
    return found, by


def _by_role_and_name(browser: Browser, frames: list[Frame], origin: str, target: Json) -> Element:
    nodes, wanted = browser.nodes(frames), (role_of(target["role"]), tidy(target["name"]))
    anywhere = [
        node for node in nodes if node.role == wanted[0] and wanted[1] in (node.name, browser.masked(node.name))
    ]
    matches = [node for node in anywhere if node.frame.origin == origin]
    if anywhere and not matches:
        other = anywhere[0].frame.origin or "no site"
        raise NotYet(f"{in_words(target)} is in a frame of {other}, not of {origin}")
    if not matches:
        raise NotYet(f"there is no {in_words(target)}{_alternatives(nodes, *wanted)}")
    if target.get("nth", 0) > len(matches):
        raise NotYet(f"there is no {in_words(target)}; the last is nth={len(matches)}")
    chosen = [matches[target["nth"] - 1]] if "nth" in target else matches
    elements = (Element.numbered(browser.pipe, node.frame, node.number) for node in chosen)
    visible = list(itertools.islice((each for each in elements if each.ask("isVisible")), 2))
    if len(visible) > 1:
        raise Ambiguous(f'{len(matches)} elements are {in_words(target)}; say which with "nth", from 1')
    if not visible:
        raise NotYet(f"{in_words(target)} is not visible")
    return visible[0]


def _alternatives(nodes: list[Node], role: str, name: str) -> str:
    """Return the end of an error message, which lists elements with a similar name or the same role."""
    guess = nearest(name, {node.name for node in nodes if len(node.name) < 200}, 0.7)
    alike = [node for node in nodes if node.name == guess] + [node for node in nodes if node.role == role]
    labels = list(dict.fromkeys(clip(node.label, 80) for node in alike))
    return f"; there is {', '.join(first_few(labels, MOST_NAMED))}" if labels else ""
