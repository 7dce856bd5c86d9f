"""From Chromium's accessibility trees, one for each frame, to the nodes of an outline."""

from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from .outline import BOXES, CELL, CONTROLS, FIELDS, TEXT, Node, role_of, tidy
from .pipe import Pipe, Rejected
from .tabs import Frame
from mirrorbot import Json
from mirrorbot.data.text import show

MOST_OPTIONS = 30
_LISTED = (*CONTROLS, "heading", "progressbar", "meter")
_GROUPS = ("dialog", "alertdialog", "alert", "navigation", "listbox", "menu")
_GROUPS_IF_NAMED = ("form", "group", "region", "radiogroup", "table", "generic")
_CELLS = ("cell", "gridcell", "columnheader", "rowheader")
_WITHIN_A_LINE = ("", "strong", "emphasis", "code", "mark", "superscript", "subscript", "abbr", "insertion")
_STATES = ("checked", "selected", "pressed", "expanded", "disabled", "required", "readonly", "invalid")


class _Inherited(NamedTuple):
    """What a node inherits from its ancestors."""

    depth: int
    row: str = ""
    block: str = ""
    """The ancestor that holds the node's line of text."""
    said: str = ""
    """The name of the button or heading around the node. Text that is part of that name is not listed again."""
    is_struck_out: bool = False
    sign: str = ""
    """`^` in raised text, and `_` in lowered text."""


class Reader:
    def __init__(self, pipe: Pipe, frames: list[Frame], passwords: set[tuple[str, int]]) -> None:
        """`passwords` holds the fields that were ever seen masked, so that "show password" does not reveal one."""
        self._pipe, self._frames, self._passwords = pipe, frames, passwords
        self._found: list[Node] = []
        self._block, self._words = "", ""
        """The block and words of the last text that was found, so that more text on the same line can join it."""

    def nodes(self) -> list[Node]:
        self._read(self._frames[0], 0)
        return _without_labels(self._found)

    def _read(self, frame: Frame, depth: int) -> None:
        listed = self._pipe.call("Accessibility.getFullAXTree", frame.session, frameId=frame.id)["nodes"]
        tree = {each["nodeId"]: each for each in listed}
        for raw in listed:
            raw["children"] = [tree[id] for id in raw.get("childIds", ()) if id in tree]
        waiting = [(listed[0], _Inherited(depth))]  # a stack, since pages nest deeper than Python recurses
        while waiting:
            raw, inherited = waiting.pop()
            name, number = _value(raw, "name"), raw.get("backendDOMNodeId", 0)
            node = Node(_role(raw), tidy(name), frame, number, depth=inherited.depth, row=inherited.row)
            if node.role == TEXT:
                self._add_text(node, name, inherited)
            elif inner := self._add(node, raw, inherited):
                waiting += [(child, inner) for child in reversed(raw["children"])]

    def _add_text(self, node: Node, words: str, inherited: _Inherited) -> None:
        if inherited.sign and tidy(words) not in inherited.said:
            words = f"{inherited.sign}({words})"
        if self._block == inherited.block and self._found[-1].role == TEXT:
            node, words = self._found.pop(), self._words + words
        if tidy(words) and tidy(words) not in inherited.said:
            detail = " (struck out)" if inherited.is_struck_out else ""
            self._found.append(node._replace(name=tidy(words), detail=detail))
            self._block, self._words = inherited.block, words

    def _add(self, node: Node, raw: Json, inherited: _Inherited) -> _Inherited | None:
        """List the node if it belongs in the outline. Returns what its children inherit, or None to skip them."""
        role = node.role
        if role in _WITHIN_A_LINE:
            return inherited._replace(sign={"superscript": "^", "subscript": "_"}.get(role, inherited.sign))
        inherited, self._block = inherited._replace(block=f"{node.frame.id} {raw['nodeId']}"), ""
        if role in ("iframe", "iframepresentational"):
            self._add_frame(node)
        elif role in _LISTED or (role == "image" and node.name not in inherited.said):
            self._found.append(node._replace(detail=self._detail(node, raw)))
            # A list that a script has built keeps its field and its options inside itself.
            is_built = role == "combobox" and not (list(_options(raw)) or "editable" in _properties(raw))
            said = f"{node.name} {_value(raw, 'value')}"
            return inherited._replace(said=said) if role not in FIELDS or is_built else None
        elif role in _GROUPS or (role in _GROUPS_IF_NAMED and node.name):
            self._found.append(node)
            return inherited._replace(depth=inherited.depth + 1, said="")
        elif role in _CELLS and inherited.row:
            self._found.append(node._replace(role=CELL, name=""))
        elif role in ("listmarker", "linebreak"):
            return None
        row = inherited.block if role == "row" else inherited.row
        return inherited._replace(row=row, is_struck_out=inherited.is_struck_out or role == "deletion")

    def _add_frame(self, iframe: Node) -> None:
        with suppress(Rejected):  # it has just gone
            described = self._pipe.call("DOM.describeNode", iframe.frame.session, backendNodeId=iframe.number)
            for frame in (each for each in self._frames if each.id == described["node"].get("frameId")):
                where = "" if frame.origin == iframe.frame.origin else f" origin={frame.origin or 'none'}"
                self._found.append(heading := iframe._replace(role="iframe", detail=where, row=""))
                self._read(frame, iframe.depth + 1)
                if self._found[-1] is heading:
                    self._found.pop()

    def _detail(self, node: Node, raw: Json) -> str:
        properties = _properties(raw)
        states = [state for state in _STATES if properties.get(state) in (True, "true")]
        if properties.get("checked") == "mixed":
            states.append("partly checked")
        value, key = _value(raw, "value"), (node.frame.document, node.number)
        if key in self._passwords or (node.role == "textbox" and self._is_password(node)):
            self._passwords.add(key)
            value, states = "", [f"password, {'filled in' if value else 'empty'}", *states]
        options = list(map(show, _options(raw))) if node.role == "combobox" else []
        rest = f" and {len(options) - MOST_OPTIONS} more" if len(options) > MOST_OPTIONS else ""
        return (
            (f" = {show(value)}" if value.strip() else "")
            + (f" ({', '.join(states)})" if states else "")
            + (f" options: {', '.join(options[:MOST_OPTIONS])}{rest}" if options else "")
        )

    def _is_password(self, field: Node) -> bool:
        described = self._pipe.call("DOM.describeNode", field.frame.session, backendNodeId=field.number)
        listed = described["node"].get("attributes", [])
        attributes = dict(zip(listed[::2], listed[1::2], strict=True))
        return "password" in f"{attributes.get('type')} {attributes.get('autocomplete')}".lower()


def _role(raw: Json) -> str:
    """Return the node's role, or "" for a node that only holds others."""
    role = "" if raw["ignored"] else role_of(_value(raw, "role"))
    is_an_editor = role == "generic" and {"editable", "focusable"} <= _properties(raw).keys()
    return "textbox" if is_an_editor else role


def _value(raw: Json, key: str) -> str:
    return str(raw.get(key, {}).get("value", ""))


def _properties(raw: Json) -> Json:
    return {each["name"]: each["value"].get("value") for each in raw.get("properties", ())}


def _options(raw: Json, is_in_the_list: bool = False) -> Iterator[str]:
    """Yield the names of the options of a plain `<select>`."""
    for child in raw["children"]:
        role = _value(child, "role")
        if role == "option" and is_in_the_list:
            yield tidy(_value(child, "name"))
        else:
            yield from _options(child, is_in_the_list or role == "MenuListPopup")


def _without_labels(nodes: list[Node]) -> list[Node]:
    """Drop each text that only repeats the name of the field beside it."""

    def is_a_label(at: int) -> bool:
        fields = (each for each in nodes[max(at - 1, 0) : at + 2] if each.role in (*FIELDS, *BOXES))
        return nodes[at].role == TEXT and any(each.name == nodes[at].name for each in fields)

    return [node for at, node in enumerate(nodes) if not is_a_label(at)]
