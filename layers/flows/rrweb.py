"""Read an rrweb recording. It records no keys, nor whether a person or a script changed a field: both are inferred."""

from . import rrweb_dom
from .rrweb_dom import FIELDS, TEXT, Dom, Node
from .steps import Steps
from mirrorbot import Json

LOADED, SNAPSHOT, INCREMENT, META = (0, 1), 2, 3, 4  # an event's `type`
MUTATION, MOUSE, INPUT, DRAG = 0, 2, 5, 12  # an increment's `source`
CLICK, CONTEXT_MENU, DOUBLE_CLICK, FOCUS, BLUR = 2, 3, 4, 5, 6  # a mouse event's `type`
CAUSE_MS = 10_000  # a page that loads later than this after a click was opened by hand


def read(recordings: list[list[Json]]) -> Steps:
    steps = Steps()
    for events in recordings:
        _Reader(steps, events).read()
    return steps


class _Reader:
    def __init__(self, steps: Steps, events: list[Json]) -> None:
        self._steps, self._events, self._dom = steps, sorted(events, key=lambda event: event["timestamp"]), Dom()
        self._knows_focus = any(_kind(event) == (MOUSE, FOCUS) for event in events)
        self._meta: Json = {}
        self._href, self._is_loading = "", False
        self._now = self._acted_at = self._events[0]["timestamp"]
        self._focus: Node | None = None
        self._filled: Node | None = None
        self._values: dict[Node, object] = {}

    def read(self) -> None:
        for event in self._events:
            self._now, data = event["timestamp"], event.get("data") or {}
            if event["type"] in LOADED:
                self._is_loading = True
            elif event["type"] == META:
                self._meta = data
            elif event["type"] == SNAPSHOT:
                self._new_page(data["node"])
            elif event["type"] == INCREMENT and data["source"] == MUTATION:
                self._change(data)
            elif event["type"] == INCREMENT and data["source"] in (MOUSE, INPUT):
                self._on_a_node(data)
            elif event["type"] == INCREMENT and data["source"] == DRAG:
                self._leave_out("dragging", "it is not replayed")

    def _new_page(self, snapshot: Json) -> None:
        title_before = self._dom.title
        self._dom.load(snapshot)
        steps, filled, before, self._href = self._steps, self._filled, self._href, str(self._meta.get("href", ""))
        # rrweb also takes a snapshot now and then on one page. Its title and what was typed are then still there.
        twin = filled and self._dom.nodes.get(filled.id)
        is_kept = bool(filled and twin and twin["value"] == self._values.get(filled))
        may_be_the_same = not self._is_loading and self._dom.title == title_before
        is_same_page = may_be_the_same and (is_kept or (before == self._href and not filled))
        self._is_loading, self._filled, self._focus, self._values = False, None, None, {}
        if before and is_same_page:
            return
        is_caused = before and self._now - self._acted_at <= CAUSE_MS and steps.last["cmd"] != "browser.open"
        if is_caused and filled and steps.last["cmd"] == "browser.type" and filled.tag == "input":
            steps.add("press", key="Enter")
        if is_caused and steps.last["cmd"] != "browser.type":
            steps.leads_to(self._href, self._dom.title)
        else:
            size = [self._meta.get("width"), self._meta.get("height")]
            steps.viewport = [int(each) for each in size if each] if all(size) else []
            steps.open(self._href, self._when("a page"))

    def _change(self, mutation: Json) -> None:
        """Follow a change of the page. Typing into a rich-text editor is recorded as nothing else.

        rrweb misses the focus of an editor that the page has just made. So a paste into one cannot be told from a
        script's filling it, and every change is named. The editor's first content is not a change.
        """
        parents = [each.get("parentId", -1) for key in ("adds", "removes") for each in mutation.get(key) or ()]
        changed = (self._dom.nodes.get(id) for id in (*parents, *(each["id"] for each in mutation.get("texts") or ())))
        if any(node and node.is_in_an_editor for node in changed):
            self._leave_out("a change in a rich-text editor", "if it was typed or pasted, add a browser.type call")
        self._dom.change(mutation)

    def _on_a_node(self, data: Json) -> None:
        node, kind = self._dom.nodes.get(data.get("id", -1)), data.get("type") if data["source"] == MOUSE else None
        if kind in (FOCUS, BLUR):
            self._focus = node if kind == FOCUS else None
        elif not (node and node.scope()):
            if kind == CLICK or kind is None:
                self._leave_out("a click" if kind else "typing", "its element is not in the recording")
        elif kind in (CLICK, DOUBLE_CLICK):
            self._click(node.parent if node.type == TEXT and node.parent else node, kind == DOUBLE_CLICK)
        elif kind == CONTEXT_MENU:
            self._leave_out("a right click", "only the left button is clicked")
        elif kind is None and node.tag in FIELDS and node.kind != "hidden":
            self._input(node, data)

    def _click(self, clicked: Node, is_double: bool) -> None:
        node, steps = clicked.control() or clicked, self._steps
        if node.kind in ("checkbox", "radio", "select", "option", "file"):  # the input event says what came of it
            self._focus = node
            return
        is_background = node.tag in ("html", "body", "label") or any(
            each.tag in (*FIELDS, "button", "a") for each in node.within()
        )
        if is_background and not clicked.control():
            return
        locator = rrweb_dom.locator_of(node)
        if node.is_typed_into and steps.is_on(locator):
            return
        for _ in range(2 if is_double else 0):  # a double click is also recorded as two single ones
            if steps.is_on(locator) and steps.last["cmd"] == "browser.click":
                steps.calls.pop()
        steps.add("click", locator, **({"mouse": "double"} if is_double else {}))
        self._acted_at, self._filled = self._now, None

    def _input(self, node: Node, data: Json) -> None:
        is_a_box = node.kind in ("checkbox", "radio")
        value = bool(data.get("isChecked")) if is_a_box else str(data.get("text", ""))
        at_first = bool(node.attributes.get("checked")) if is_a_box else node["value"]
        before, self._values[node] = self._values.get(node, at_first), value
        is_unchosen = node.kind == "radio" and not value  # the event of the newly chosen button is enough
        if value == before or is_unchosen or self._is_by_a_script(node, data, value == at_first):
            return
        if node.kind == "file":
            if value:
                self._steps.upload(rrweb_dom.locator_of(node), str(value))
        elif is_a_box:
            self._steps.add("click", rrweb_dom.locator_of(node), checked=value)
        elif node is self._filled and not value and len(str(before)) > 1 and node.tag == "input":
            self._steps.add("press", key="Enter")  # the page took the text and emptied the field
        elif value or node is self._filled or before == at_first:
            self._steps.fill(rrweb_dom.locator_of(node), _label_of(node, str(value)), is_a_list=node.tag == "select")
        self._acted_at, self._filled = self._now, node if self._steps.last["cmd"] == "browser.type" else None

    def _is_by_a_script(self, node: Node, data: Json, is_a_reset: bool) -> bool:
        """Return whether a script, rather than the person, seems to have changed the field."""
        if {"readonly", "disabled"} & {name for name, value in node.attributes.items() if value is not None}:
            return True
        if node is self._focus or node is self._filled or data.get("userTriggered"):
            return False
        # Some browsers and testing tools change a list or a box without giving it the focus.
        return is_a_reset or (self._knows_focus and node.is_typed_into and node.tag != "select")

    def _leave_out(self, what: str, why: str) -> None:
        last = self._steps.left_out[-1] if self._steps.left_out else ""
        if not (last.startswith(what) and last.endswith(why)):  # a run of the same is listed once
            self._steps.leave_out(self._when(what), why)

    def _when(self, what: str) -> str:
        return f"{what} at {(self._now - self._events[0]['timestamp']) / 1000:.0f} s"


def _kind(event: Json) -> tuple[object, object]:
    data = event.get("data") if event["type"] == INCREMENT else None
    return (data.get("source"), data.get("type")) if data else (None, None)


def _label_of(node: Node, value: str) -> str:
    """Return the label of the option with that value. The value is often a code, and a table holds what people see."""
    options = (each for each in node.within() if each.tag == "option" and each["value"] == value)
    label = next((" ".join(rrweb_dom.text_of(each).split()) for each in options), "")
    return label if label.strip("* ") else value
