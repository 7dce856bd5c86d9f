"""Print what the desktop's programs tell a screen reader: a line for each part that shows and has words or a use."""

import json
import time
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import gi

gi.require_version("Atspi", "2.0")
from gi.repository import Atspi, GLib  # noqa: E402

SECONDS, MOST_CHILDREN, LONGEST_TEXT, DEEPEST = 10, 1000, 5000, 100
_STATES = ("ACTIVE", "FOCUSED", "CHECKED", "SELECTED", "EXPANDED")


def lines_of(node: Any, deadline: float, name_above: str = "", depth: int = 0) -> Iterator[str]:
    with suppress(GLib.Error, AttributeError):  # it has gone meanwhile
        states = node.get_state_set()
        if not states.contains(Atspi.StateType.SHOWING) or time.monotonic() > deadline or depth > DEEPEST:
            return
        name, text = node.get_name().strip(), _text_of(node)
        is_usable = states.contains(Atspi.StateType.EDITABLE) or states.contains(Atspi.StateType.CHECKABLE)
        if is_usable or (name or text) not in ("", name_above):
            yield _line(node, states, name, text if text.strip() != name else "")
        for child in _children_of(node):
            yield from lines_of(child, deadline, name or text or name_above, depth + 1)


def _children_of(node: Any) -> Iterator[Any]:
    with suppress(GLib.Error):
        yield from filter(None, map(node.get_child_at_index, range(min(node.get_child_count(), MOST_CHILDREN))))


def _text_of(node: Any) -> str:
    if node.get_role() == Atspi.Role.PASSWORD_TEXT or not node.get_text_iface():
        return ""
    count = Atspi.Text.get_character_count(node)
    text: str = Atspi.Text.get_text(node, 0, min(count, LONGEST_TEXT)).replace("\ufffc", "")  # that stands for a child
    return (text if text.strip() else "") + (" [and more]" if count > LONGEST_TEXT else "")


def _line(node: Any, states: Any, name: str, text: str) -> str:
    box = node.get_extents(Atspi.CoordType.SCREEN)
    flags = [each.lower() for each in _STATES if states.contains(getattr(Atspi.StateType, each))]
    flags += [] if states.contains(Atspi.StateType.SENSITIVE) else ["disabled"]
    words = [node.get_role_name(), name and _quoted(name), text and f"= {_quoted(text)}"]
    words += [f"({', '.join(flags)})" if flags else "", f"at {box.x + box.width // 2},{box.y + box.height // 2}"]
    return " ".join(filter(None, words))


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)


def main() -> None:
    deadline = time.monotonic() + SECONDS
    for program in _children_of(Atspi.get_desktop(0)):
        for window in _children_of(program):
            for line in lines_of(window, deadline):
                print(line)
    if time.monotonic() > deadline:
        print("[there was no time for the rest]")


if __name__ == "__main__":
    main()
