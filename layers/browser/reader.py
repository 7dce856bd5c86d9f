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


class _Around(NamedTuple):
    """What a node's ancestors mean for it."""

    depth: int
    row: str = ""
    block: str = ""
    """What holds its line of text."""
    said: str = ""
    """The name of the button or heading that it is in. That has given its text already."""
    is_struck_out: bool = False
    sign: str = ""
    """`^` in raised text, and `_` in lowered text."""


class Reader:
    def __init__(self, pipe: Pipe, frames: list[Frame], passwords: set[tuple[str, int]]) -> None:
        """`passwords` are the fields that were seen masked. A page's "show password" does not take one out."""
        self._pipe, self._frames, self._passwords = pipe, frames, passwords
        self._found: list[Node] = []
        self._block, self._words = "", ""
        """Of the text that was found last, so that what follows it on the same line can join it."""

    def nodes(self) -> list[Node]:
        self._read(self._frames[0], 0)
        return _without_labels(self._found)

    def _read(self, frame: Frame, depth: int) -> None:
        listed = self._pipe.call("Accessibility.getFullAXTree", frame.session, frameId=frame.id)["nodes"]
        tree = {each["nodeId"]: each for each in listed}
        for raw in listed:
            raw["children"] = [tree[id] for id in raw.get("childIds", ()) if id in tree]
        waiting = [(listed[0], _Around(depth))]  # a stack, since pages nest deeper than Python recurses
        while waiting:
            raw, around = waiting.pop()
            node = Node(_role(raw), tidy(_value(raw, "name")), frame, raw.get("backendDOMNodeId", 0), "", *around[:2])
            if node.role == TEXT:
                self._add_text(node, _value(raw, "name"), around)
            elif inner := self._add(node, raw, around):
                waiting += [(child, inner) for child in reversed(raw["children"])]

    def _add_text(self, node: Node, words: str, around: _Around) -> None:
        if around.sign and tidy(words) not in around.said:
            words = f"{around.sign}({words})"
        if self._block == around.block and self._found[-1].role == TEXT:
            node, words = self._found.pop(), self._words + words
        if tidy(words) and tidy(words) not in around.said:
            self._found.append(node._replace(name=tidy(words), detail=" (struck out)" if around.is_struck_out else ""))
            self._block, self._words = around.block, words

    def _add(self, node: Node, raw: Json, around: _Around) -> _Around | None:
        """Returns what is around its children, or None if they are left out."""
        role = node.role
        if role in _WITHIN_A_LINE:
            return around._replace(sign={"superscript": "^", "subscript": "_"}.get(role, around.sign))
        around, self._block = around._replace(block=f"{node.frame.id} {raw['nodeId']}"), ""
        if role in ("iframe", "iframepresentational"):
            self._add_frame(node)
        elif role in _LISTED or (role == "image" and node.name not in around.said):
            self._found.append(node._replace(detail=self._detail(node, raw)))
            # A list that a script has built keeps its field and its options inside itself.
            is_built = role == "combobox" and not (list(_options(raw)) or "editable" in _properties(raw))
            said = f"{node.name} {_value(raw, 'value')}"
            return around._replace(said=said) if role not in FIELDS or is_built else None
        elif role in _GROUPS or (role in _GROUPS_IF_NAMED and node.name):
            self._found.append(node)
            return around._replace(depth=around.depth + 1, said="")
        elif role in _CELLS and around.row:
            self._found.append(node._replace(role=CELL, name=""))
        elif role in ("listmarker", "linebreak"):
            return None
        row = around.block if role == "row" else around.row
        return around._replace(row=row, is_struck_out=around.is_struck_out or role == "deletion")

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
        states += ["partly checked"] if properties.get("checked") == "mixed" else []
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
    """Empty for a node that only holds others."""
    role = "" if raw["ignored"] else role_of(_value(raw, "role"))
    is_an_editor = role == "generic" and {"editable", "focusable"} <= _properties(raw).keys()
    return "textbox" if is_an_editor else role


def _value(raw: Json, key: str) -> str:
    return str(raw.get(key, {}).get("value", ""))


def _properties(raw: Json) -> Json:
    return {each["name"]: each["value"].get("value") for each in raw.get("properties", ())}


def _options(raw: Json, is_in_the_list: bool = False) -> Iterator[str]:
    """Those of a plain `<select>`."""
    for child in raw["children"]:
        role = _value(child, "role")
        if role == "option" and is_in_the_list:
            yield tidy(_value(child, "name"))
        else:
            yield from _options(child, is_in_the_list or role == "MenuListPopup")


def _without_labels(nodes: list[Node]) -> list[Node]:
    """A label's text only repeats the name of the field beside it."""

    def is_a_label(at: int) -> bool:
        fields = (each for each in nodes[max(at - 1, 0) : at + 2] if each.role in (*FIELDS, *BOXES))
        return nodes[at].role == TEXT and any(each.name == nodes[at].name for each in fields)

    return [node for at, node in enumerate(nodes) if not is_a_label(at)]
