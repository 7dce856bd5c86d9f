"""Wait for the one element that a call names, on the origin that was shown."""

import itertools
import time
from collections.abc import Callable

from .browser import Browser
from .elements import Element
from .outline import Node, role_of, tidy
from .pipe import Rejected
from .previews import in_words
from .tabs import Frame
from mirrorbot import Json
from mirrorbot.data.text import clip, nearest
from mirrorbot.hints import NamedTuple, TypeVar

LOOK_AGAIN_SECONDS = 0.05  # no event says that a style or a shadow root has changed
MOST_NAMED = 8
T = TypeVar("T")


class NotDone(Exception):
    """The call had no effect, and this is why."""


class NotYet(NotDone):
    """It may change by itself."""


class Place(NamedTuple):
    """Where a call may run."""

    origin: str
    may_be_a_frame: bool
    """Only a call that names its origin may reach into a frame on a page of another."""

    def frames(self, browser: Browser) -> list[Frame]:
        """All of the page's, if it is in this place."""
        frames = browser.tabs.frames()
        if not any(frame.origin == self.origin for frame in frames[: None if self.may_be_a_frame else 1]):
            raise NotYet(f"the page is on {frames[0].origin or clip(frames[0].url, 100)}, not on {self.origin}")
        return frames


def patiently(browser: Browser, attempt: Callable[[], T]) -> T:
    deadline = time.monotonic() + browser.setup.timeout
    while True:
        try:
            return attempt()
        except (NotYet, Rejected) as error:
            if time.monotonic() > deadline:
                raise NotDone(
                    str(error) if isinstance(error, NotYet) else f"the page keeps changing: {error}"
                ) from None
        browser.pipe.wait_until(lambda: False, LOOK_AGAIN_SECONDS)


def element(browser: Browser, place: Place, command: Json) -> Element:
    found = _by_role_and_name(browser, place.frames(browser), place.origin, command["target"])
    # Each process numbers its own nodes, so after a navigation the same number is another element.
    if found.frame.document not in [frame.document for frame in place.frames(browser)]:
        raise NotYet("the page keeps loading anew")
    return found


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
        raise NotYet(f"there is no {in_words(target)}{_instead(nodes, *wanted)}")
    if target.get("nth", 0) > len(matches):
        raise NotYet(f"there is no {in_words(target)}; the last is nth={len(matches)}")
    chosen = [matches[target["nth"] - 1]] if "nth" in target else matches
    elements = (Element.numbered(browser.pipe, node.frame, node.number) for node in chosen)
    visible = list(itertools.islice((each for each in elements if each.ask("isVisible")), 2))
    if len(visible) > 1:
        raise NotDone(f'{len(matches)} elements are {in_words(target)}; say which with "nth", from 1')
    if not visible:
        raise NotYet(f"{in_words(target)} is not visible")
    return visible[0]


def _instead(nodes: list[Node], role: str, name: str) -> str:
    guess = nearest(name, {node.name for node in nodes if len(node.name) < 200}, 0.7)
    alike = [node for node in nodes if node.name == guess] + [node for node in nodes if node.role == role]
    labels = list(dict.fromkeys(clip(node.label, 80) for node in alike))
    return f"; there is {', '.join(labels[:MOST_NAMED])}{', ...' * (len(labels) > MOST_NAMED)}" if labels else ""
