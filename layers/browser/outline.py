"""The page as a screen reader sees it: a line for each element, by role and name. Targets are found in this list.

Every name and text is quoted, so a page cannot pass its words off as a button.
"""

from collections import Counter
from itertools import groupby
from typing import NamedTuple

from .tabs import Frame
from mirrorbot.data.text import show

TEXT, CELL = "text", "cell"
FIELDS = ("textbox", "searchbox", "spinbutton", "combobox", "slider", "date", "time", "datetime", "colorwell")
BOXES = ("checkbox", "radio", "switch")
CONTROLS = (
    *FIELDS,
    *BOXES,
    *("button", "link", "tab", "option", "treeitem", "menuitem", "menuitemcheckbox", "menuitemradio"),
)
_RENAMED = (("statictext", TEXT), ("disclosuretriangle", "button"), ("inputtime", "time"), ("img", "image"))


class Node(NamedTuple):
    role: str
    """CELL only marks where a table's cell starts."""
    name: str
    frame: Frame
    number: int
    """Chromium's ID for the node, which is valid only in this document."""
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
    counts, seen = Counter(map(_kind, nodes)), Counter[tuple[str, str]]()

    def in_words(node: Node) -> str:
        seen[_kind(node)] += 1
        nth = f" nth={seen[_kind(node)]}" if counts[_kind(node)] > 1 and node.role in CONTROLS else ""
        return (show(node.name) if node.row and node.role == TEXT else node.label) + nth + node.detail

    made = []
    for row, group in groupby(nodes, lambda node: node.row):
        members = list(group)
        if not row:
            made += ["  " * node.depth + in_words(node) for node in members]
            continue
        cells: list[list[str]] = [] if members[0].role == CELL else [[]]
        for node in members:
            if node.role == CELL:
                cells.append([])
            else:
                cells[-1].append(in_words(node))
        made.append("  " * members[0].depth + "row " + " | ".join(" ".join(cell) or '""' for cell in cells))
    return made


def _kind(node: Node) -> tuple[str, str]:
    return node.frame.origin, node.label
