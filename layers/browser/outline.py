"""The page as a screen reader has it: a line for each thing, by role and name. Targets are looked up in the same list.

Every name and text stands in quotes, so a page cannot pass its words off as a button.
"""

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress

from .pipe import Pipe, Rejected
from .tabs import Frame
from mirrorbot import Json
from mirrorbot.data.text import show
from mirrorbot.hints import NamedTuple

MOST_OPTIONS = 30
TEXT = "text"
_FIELDS = ("textbox", "searchbox", "spinbutton", "combobox", "slider", "date", "time", "datetime", "colorwell")
_CONTROLS = (
    *_FIELDS,
    *("button", "link", "checkbox", "radio", "switch", "tab", "option", "treeitem"),
    *("menuitem", "menuitemcheckbox", "menuitemradio"),
)
_GROUPS = ("dialog", "alertdialog", "alert", "navigation", "listbox", "menu")
_GROUPS_IF_NAMED = ("form", "group", "region", "radiogroup", "table", "generic")
_WITHIN_A_LINE = ("strong", "emphasis", "code", "mark", "superscript", "subscript", "abbr", "insertion", "deletion")
_LEFT_OUT = ("inlinetextbox", "listmarker", "linebreak")
_RENAMED = (("statictext", TEXT), ("disclosuretriangle", "button"), ("inputtime", "time"), ("img", "image"))
_STATES = ("checked", "selected", "pressed", "expanded", "disabled", "required", "readonly")


class Node(NamedTuple):
    role: str
    name: str
    frame: Frame
    number: int
    """Means something only in this document."""
    detail: str = ""
    depth: int = 0
    row: str = ""
    """Nodes of one table row share a line."""

    @property
    def label(self) -> str:
        return f"{self.role} {show(self.name)}"


def role_of(spelling: str) -> str:
    return dict(_RENAMED).get(spelling.lower(), spelling.lower())


def tidy(text: str) -> str:
    return " ".join(text.split())


def lines(nodes: list[Node]) -> list[str]:
    def kind(node: Node) -> tuple[str, str]:
        return node.frame.origin, node.label

    counts, seen, made, row = Counter(map(kind, nodes)), Counter[tuple[str, str]](), list[str](), ""
    for node in nodes:
        seen[kind(node)] += 1
        nth = f" nth={seen[kind(node)]}" if counts[kind(node)] > 1 and node.role in _CONTROLS else ""
        words = (show(node.name) if node.row and node.role == TEXT else node.label) + nth + node.detail
        if node.row and node.row == row:
            made[-1] += f" | {words}"
        else:
            made.append("  " * node.depth + ("row " if node.row else "") + words)
        row = node.row
    return made


class Reader:
    def __init__(self, pipe: Pipe, frames: list[Frame], passwords: set[tuple[str, int]]) -> None:
        """`passwords` are the fields that were seen masked. A page's "show password" does not take one out."""
        self._pipe, self._frames, self._passwords = pipe, frames, passwords

    def nodes(self) -> list[Node]:
        return self._of_frame(self._frames[0], 0)

    def _of_frame(self, frame: Frame, depth: int) -> list[Node]:
        listed = self._pipe.call("Accessibility.getFullAXTree", frame.session, frameId=frame.id)["nodes"]
        tree = {each["nodeId"]: each for each in listed}
        found: list[Node] = []
        line_of_last_text = None
        # A stack, since pages nest deeper than Python recurses. `block` is what holds the line of text in hand.
        waiting = [(listed[0], depth, "", "", "")]
        while waiting:
            raw, depth, row, block, said = waiting.pop()
            role, name = "" if raw["ignored"] else role_of(_value(raw, "role")), _value(raw, "name")
            node = Node(role, tidy(name), frame, raw.get("backendDOMNodeId", 0), "", depth, row)
            if role == TEXT:
                if line_of_last_text and line_of_last_text[0] == block and line_of_last_text[2] == len(found):
                    name, node = line_of_last_text[1] + name, found.pop()
                if tidy(name) and tidy(name) not in said:
                    found.append(node._replace(name=tidy(name)))
                    line_of_last_text = block, name, len(found)
                continue
            if role in ("iframe", "iframepresentational"):
                found += self._inside(node)
            elif role in _CONTROLS or role == "heading" or (role == "image" and name and node.name not in said):
                found.append(node._replace(detail=self._detail(node, raw, tree)))
                said = node.name
            elif role in _GROUPS or (role in _GROUPS_IF_NAMED and name):
                found.append(node._replace(row=""))
                depth, said = depth + 1, ""
            if role not in (*_FIELDS, *_LEFT_OUT):
                row = f"{frame.id} {raw['nodeId']}" if role == "row" else row
                block = block if not role or role in _WITHIN_A_LINE else raw["nodeId"]
                children = [tree[id] for id in raw.get("childIds", ()) if id in tree]
                waiting += [(child, depth, row, block, said) for child in reversed(children)]
            elif role == "linebreak":
                line_of_last_text = None
        return _without_labels(found)

    def _inside(self, iframe: Node) -> list[Node]:
        with suppress(Rejected):  # it has just gone
            described = self._pipe.call("DOM.describeNode", iframe.frame.session, backendNodeId=iframe.number)
            for frame in (each for each in self._frames if each.id == described["node"].get("frameId")):
                where = "" if frame.origin == iframe.frame.origin else f" origin={frame.origin or 'none'}"
                if inner := self._of_frame(frame, iframe.depth + 1):
                    return [iframe._replace(role="iframe", detail=where, row=""), *inner]
        return []

    def _detail(self, node: Node, raw: Json, tree: dict[str, Json]) -> str:
        properties = {each["name"]: each["value"].get("value") for each in raw.get("properties", ())}
        states = [state for state in _STATES if properties.get(state) in (True, "true")]
        value, key = _value(raw, "value"), (node.frame.document, node.number)
        if key in self._passwords or (node.role == "textbox" and self._is_password(node)):
            self._passwords.add(key)
            value, states = "", [f"password, {'filled in' if value else 'empty'}", *states]
        options = list(map(show, _options(raw, tree))) if node.role == "combobox" else []
        rest = f" and {len(options) - MOST_OPTIONS} more" if len(options) > MOST_OPTIONS else ""
        return (
            (f" = {show(value)}" if value else "")
            + (f" ({', '.join(states)})" if states else "")
            + (f" options: {', '.join(options[:MOST_OPTIONS])}{rest}" if options else "")
        )

    def _is_password(self, field: Node) -> bool:
        described = self._pipe.call("DOM.describeNode", field.frame.session, backendNodeId=field.number)
        listed = described["node"].get("attributes", [])
        attributes = dict(zip(listed[::2], listed[1::2], strict=True))
        return "password" in f"{attributes.get('type')} {attributes.get('autocomplete')}".lower()


def _value(raw: Json, key: str) -> str:
    return str(raw.get(key, {}).get("value", ""))


def _options(raw: Json, tree: dict[str, Json]) -> Iterator[str]:
    for child in (tree[id] for id in raw.get("childIds", ()) if id in tree):
        if _value(child, "role") == "option":
            yield tidy(_value(child, "name"))
        else:
            yield from _options(child, tree)


def _without_labels(nodes: list[Node]) -> list[Node]:
    """A label's text only repeats the name of the field beside it."""

    def is_a_label(at: int) -> bool:
        neighbours = nodes[max(at - 1, 0) : at + 2]
        fields = (each for each in neighbours if each.role in (*_FIELDS, "checkbox", "radio", "switch"))
        return nodes[at].role == TEXT and any(each.name == nodes[at].name for each in fields)

    return [node for at, node in enumerate(nodes) if not is_a_label(at)]
