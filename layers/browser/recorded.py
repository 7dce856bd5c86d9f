"""Find a recorded element: by CSS, then XPath, then its name. Whatever finds it, it must still fit that name."""

from collections.abc import Iterator

from .browser import Browser
from .elements import Element
from .outline import CONTROLS, FIELDS, TEXT, Node, role_of, tidy
from .previews import target_of
from .retrying import Ambiguous, Mismatch, NotYet, Place
from .tabs import Frame
from mirrorbot import Json
from mirrorbot.data.text import brief

ORDER = ("css", "xpath", "text")
CUT_OFF = "…"  # ends a name of which the recording has only the start


def element(browser: Browser, place: Place, command: Json) -> tuple[Element, str]:
    """Return the element, and how it was found: by "css", "xpath" or "text"."""
    search, most_found = _Search(browser, place, command), 0
    is_an_upload = command["cmd"] == "browser.upload"  # a file field is usually hidden behind a button
    for by, candidates in search.attempts():
        visible = [each for each in candidates if each.ask("isVisible") or (is_an_upload and each.find("fileField"))]
        fitting = visible if by == "name" else list(filter(search.fits, visible))
        if command["cmd"] == "browser.type" and command["target"]["role"] == "checkbox":
            fitting = [each.find("control") or each for each in fitting]  # the recorded click was on the box's label
        if len(fitting) == 1:
            return fitting[0], "text" if by == "name" else by
        most_found = max(most_found, len(fitting))
    if most_found:
        raise Ambiguous(f"{most_found} elements are {target_of(command)}")
    if search.other_name is not None:
        raise Mismatch(f"where {target_of(command)} was, there is now {brief(search.other_name, 100)}")
    raise NotYet(f"there is no {target_of(command)}, by CSS, XPath or text")


def is_named(said: str, recorded: str) -> bool:
    """Return whether the text is the recorded name, ignoring case, spacing and a label's final `:` or `*`."""
    start, ours = _plain(recorded.removesuffix(CUT_OFF)), _plain(said)
    return ours == _plain(recorded) or (recorded.endswith(CUT_OFF) and ours.startswith(start))


def _plain(text: str) -> str:
    return "".join(text.casefold().split()).rstrip(":*") or text.strip()


def _kind_of(chain: list[str]) -> str:
    return {"xpath": "xpath", "aria": "text", "text": "text"}.get(chain[-1].partition("/")[0], "css")


class _Search:
    def __init__(self, browser: Browser, place: Place, command: Json) -> None:
        self._browser, self._command, self._frames = browser, command, place.frames(browser)
        self._name, self._role = command["target"]["name"], role_of(command["target"]["role"])
        # A step in another site's frame is recorded with that site's address, but is not marked as being in a frame.
        is_in_a_frame = command.get("in_frame") or self._frames[0].origin != place.origin
        self._searched = [
            each for each in self._frames if each.origin == place.origin and bool(each.parent) == bool(is_in_a_frame)
        ]
        self.other_name: str | None = None
        """The name of the first element that a selector found but that has the wrong name."""

    def attempts(self) -> Iterator[tuple[str, list[Element]]]:
        documents = [Element.document(self._browser.pipe, frame) for frame in self._searched]
        for chain in sorted(self._command["selectors"], key=lambda chain: ORDER.index(_kind_of(chain))):
            found = documents
            for link in chain:
                found = [inner for outer in found for inner in self._matching(outer, link)]
            yield _kind_of(chain), _each_once(found) if len(chain) > 1 else found
        if self._name:
            yield "name", [self._element(node) for node in self._named()]

    def fits(self, candidate: Element) -> bool:
        if not self._name:
            return True
        said = []
        for each in filter(None, (candidate, candidate.find("control"))):
            said += each.ask("wordings")
            if any(is_named(words, self._name) for words in said) or is_named(spoken := each.spoken_name(), self._name):
                return True
            said.insert(0, spoken)
        if self.other_name is None:
            self.other_name = next(filter(None, map(tidy, said)), "")
        return False

    def _matching(self, outer: Element, link: str) -> list[Element]:
        if not link.startswith("aria/"):
            return outer.find_all("matching", link)
        name, _, role = link.removeprefix("aria/").removesuffix('"]').partition('[role="')
        nodes = (node for node in self._nodes(outer.frame) if node.role == role_of(role) or not role)
        named = (self._element(node) for node in nodes if (node.name == tidy(name) and node.role != TEXT) or not name)
        return [each for each in named if each.ask("isInside", outer)]

    def _named(self) -> list[Node]:
        """Return the nodes with the recorded name. A heading that says Save does not replace a button that said it."""
        named = [node for frame in self._searched for node in self._nodes(frame) if is_named(node.name, self._name)]
        is_filled_in = self._command["cmd"] in ("browser.type", "browser.select")
        controls = [
            node for node in named if node.role in ((*FIELDS, "listbox", "checkbox") if is_filled_in else CONTROLS)
        ]
        needs_a_control = is_filled_in or self._role in CONTROLS or self.other_name is not None
        return [node for node in named if node.role == self._role] or controls or ([] if needs_a_control else named)

    def _nodes(self, frame: Frame) -> list[Node]:
        return [node for node in self._browser.nodes(self._frames) if node.frame.id == frame.id and node.number]

    def _element(self, node: Node) -> Element:
        return Element.numbered(self._browser.pipe, node.frame, node.number)


def _each_once(elements: list[Element]) -> list[Element]:
    """Drop repeats, which nested ancestors find. An element's handles differ, so compare its node number."""
    return list({(each.frame.id, each.number()): each for each in elements}.values())
