"""The page that an rrweb recording describes, kept up to date, so that a node's number can become selectors."""

import json
import re
from collections.abc import Iterator

from .steps import Locator
from mirrorbot import Json

DOCUMENT, ELEMENT, TEXT = 0, 2, 3
LONGEST_NAME = 100
FIELDS = ("input", "select", "textarea")
_BUTTONS = ("submit", "button", "reset", "image")
_ROLES = (
    *(("a", "link"), ("button", "button"), ("summary", "button"), ("select", "combobox"), ("textarea", "textbox")),
    *(("checkbox", "checkbox"), ("radio", "radio"), ("number", "spinbutton"), ("search", "searchbox")),
    *((kind, "textbox") for kind in ("text", "email", "tel", "url", "password")),
    *((kind, "button") for kind in _BUTTONS),
    *(("date", "date"), ("range", "slider")),
)
_EDITABLE = ("", "true", "plaintext-only")
_CLICKABLE = ("button", "link", "tab", "option", "menuitem", "checkbox", "radio", "switch", "combobox", "treeitem")


class Node:
    def __init__(self, recorded: Json, parent: "Node | None") -> None:
        self.id, self.type, self.parent = recorded["id"], recorded["type"], parent
        self.tag, self.text = str(recorded.get("tagName", "")).lower(), str(recorded.get("textContent") or "")
        self.attributes: Json = dict(recorded.get("attributes") or {})
        self.is_in_a_shadow_root = bool(recorded.get("isShadow"))
        """Whether the node is at the top of its parent's shadow root."""
        self.children: list[Node] = []

    def __getitem__(self, attribute: str) -> str:
        return str(self.attributes.get(attribute) or "")

    @property
    def kind(self) -> str:
        """The tag, or for an input, its type."""
        if self.tag != "input":
            return self.tag
        return "password" if self["data-rr-is-password"] else self["type"].lower() or "text"

    @property
    def role(self) -> str:
        return self["role"] or dict(_ROLES).get(self.kind, "")

    @property
    def is_typed_into(self) -> bool:
        return self.tag in FIELDS and self.kind not in (*_BUTTONS, "checkbox", "radio", "file", "hidden")

    def lineage(self) -> Iterator["Node"]:
        node: Node | None = self
        while node:
            yield node
            node = node.parent

    def scope(self) -> "Node | None":
        """Return the document or the shadow host to which the node's selectors are relative."""
        for node in self.lineage():
            if node.is_in_a_shadow_root or node.type == DOCUMENT:
                return node.parent if node.is_in_a_shadow_root else node
        return None

    def within(self, from_the_shadow_root: bool = False) -> Iterator["Node"]:
        """Yield the descendants in order, except those in further shadow roots and frames."""
        waiting = [child for child in reversed(self.children) if child.is_in_a_shadow_root == from_the_shadow_root]
        while waiting:
            if (node := waiting.pop()).type != DOCUMENT:
                yield node
                waiting += [child for child in reversed(node.children) if not child.is_in_a_shadow_root]

    def neighbours(self) -> list["Node"]:
        """Return all the nodes in the same scope."""
        scope = self.scope()
        return list(scope.within(scope.type != DOCUMENT)) if scope else []

    @property
    def is_in_an_editor(self) -> bool:
        """Whether the node is part of a rich-text editor."""
        return any(each.attributes.get("contenteditable") in _EDITABLE for each in self.lineage())

    def control(self) -> "Node | None":
        """Return the control that a click on the node operates: the button around it, or the field that it labels."""
        for node in self.lineage():
            if node.tag == "label":
                named = (each for each in node.neighbours() if node["for"] and each["id"] == node["for"])
                return next(named, None) or next((each for each in node.within() if each.tag in FIELDS), None)
            if node.tag in FIELDS or (node.role in _CLICKABLE and node.tag != "option"):
                return node
        return None


class Dom:
    def __init__(self) -> None:
        self.nodes: dict[int, Node] = {}

    @property
    def title(self) -> str:
        titles = (node for node in self.nodes.values() if node.tag == "title")
        in_the_head = (text_of(node) for node in titles if node.parent and node.parent.tag == "head")
        return " ".join(next(in_the_head, "").split())

    def load(self, snapshot: Json) -> None:
        self.nodes = {}
        self._build(snapshot, None)

    def change(self, mutation: Json) -> None:
        for removal in mutation.get("removes") or ():
            self._detach(self.nodes.get(removal["id"]))
        waiting = list(mutation.get("adds") or ())
        while waiting:  # an addition may name a parent or a neighbour that comes later in the list
            later = [addition for addition in waiting if not self._add(addition)]
            if len(later) == len(waiting):  # no progress, so append those whose neighbour is missing, and drop the rest
                later = [{**each, "nextId": None} for each in later if each.get("nextId")]
            waiting = later
        for change in mutation.get("texts") or ():
            if node := self.nodes.get(change["id"]):
                node.text = str(change.get("value") or "")
        for change in mutation.get("attributes") or ():
            if node := self.nodes.get(change["id"]):
                node.attributes.update(change["attributes"])

    def _add(self, addition: Json) -> bool:
        """Insert or move a node. Returns False if its parent or its next sibling is not there yet."""
        parent, following = self.nodes.get(addition["parentId"]), self.nodes.get(addition.get("nextId") or -1)
        if not parent or (addition.get("nextId") and (not following or following.parent is not parent)):
            return False
        moved = self.nodes.get(addition["node"]["id"])
        if moved and moved in (following, *parent.lineage()):  # a node cannot go inside or before itself
            return True
        self._detach(moved)
        node = self._build(addition["node"], parent)
        parent.children.insert(parent.children.index(following) if following else len(parent.children), node)
        return True

    def _build(self, recorded: Json, parent: Node | None) -> Node:
        top = Node(recorded, parent)
        waiting = [(top, recorded)]
        while waiting:
            node, source = waiting.pop()
            self.nodes[node.id], inner = node, source.get("childNodes") or ()
            node.children = [Node(child, node) for child in inner]
            waiting += zip(node.children, inner, strict=True)
        return top

    def _detach(self, node: Node | None) -> None:
        if node and node.parent:
            node.parent.children.remove(node)
            node.parent = None


def locator_of(node: Node) -> Locator:
    hosts, scope = list[Node](), node.scope()
    while scope and scope.type != DOCUMENT:
        hosts, scope = [scope, *hosts], scope.scope()
    above = [(_by_attribute(host) or [_by_place(host)])[0] for host in hosts]
    last = [*_by_attribute(node), _by_place(node) if hosts else _xpath(node)]
    selectors, in_frame = [[*above, link] for link in last], bool(scope and scope.parent)
    return Locator(
        node.role, name_of(node), selectors, node["name"] or node["id"], "", in_frame, node.kind == "password"
    )


def name_of(node: Node) -> str:
    """Return an approximation of the name that a screen reader gives the node."""
    neighbours = node.neighbours()
    labels = [each for each in neighbours if each.tag == "label" and node.tag in FIELDS and each.control() is node]
    naming = [each for id in node["aria-labelledby"].split() for each in neighbours if each["id"] == id]
    own = (node["value"] or node["alt"]) if node.kind in _BUTTONS and node.tag == "input" else node["alt"]
    inside = "" if node.tag in FIELDS else text_of(node)
    candidates = (" ".join(map(text_of, naming)), node["aria-label"], " ".join(map(text_of, labels)), own, inside)
    tidied = (" ".join(each.split()) for each in (*candidates, node["title"], node["placeholder"]))
    name = next(filter(None, tidied), "")
    if re.fullmatch(r"[* ]*", name):  # rrweb has masked it
        return ""
    return name if len(name) <= LONGEST_NAME else f"{name[:LONGEST_NAME]}…"


def text_of(node: Node) -> str:
    def is_read(text: Node) -> bool:
        lineage = list(text.lineage())
        between = lineage[: lineage.index(node)]
        return not any(
            each.tag in (*FIELDS, "script", "style", "svg")
            or each["aria-hidden"] == "true"
            or "hidden" in each.attributes
            for each in between
        )

    parts = []
    for each in filter(is_read, node.within()):
        if each.type == TEXT:
            parts.append(each.text)
        elif each.tag in ("img", "br", "div", "p"):
            parts.append(f" {each['alt']} ")
    return "".join(parts)


def _by_attribute(node: Node) -> list[str]:
    """Return a CSS selector for each attribute that is unique to the node."""
    neighbours, found = node.neighbours(), []
    is_a_box = node.kind in ("radio", "checkbox")
    for names in (["id"], ["data-testid"], ["name", "value"] if is_a_box and node["value"] else ["name"]):
        alike = [each for each in neighbours if all(each[name] == node[name] != "" for name in names)]
        if alike == [node]:
            found.append("".join(f"[{name}={json.dumps(node[name], ensure_ascii=False)}]" for name in names))
    return [re.sub(r'^\[id="([A-Za-z_][\w-]*)"\]$', r"#\1", each) for each in found]


def _path(node: Node) -> list[tuple[str, int]]:
    """Return the path from the top of the node's scope: each tag, and its position among the siblings with that tag."""
    path = []
    for each in node.lineage():
        if each.type != ELEMENT or not each.parent:
            break
        kin = [
            one
            for one in each.parent.children
            if (one.tag, one.is_in_a_shadow_root) == (each.tag, each.is_in_a_shadow_root)
        ]
        path.append((each.tag, kin.index(each) + 1))
        if each.is_in_a_shadow_root:
            break
    return path[::-1]


def _xpath(node: Node) -> str:
    return "xpath/" + "".join(f"/{tag}[{place}]" for tag, place in _path(node))


def _by_place(node: Node) -> str:
    return " > ".join(f"{tag}:nth-of-type({place})" for tag, place in _path(node))
