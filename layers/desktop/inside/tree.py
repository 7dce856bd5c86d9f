"""Print the desktop's accessibility tree: a line for each visible element that has text or takes input."""

import ctypes
import json
import time
from collections.abc import Iterator
from ctypes import POINTER, c_char_p, c_int, c_void_p
from typing import Any

SECONDS, MOST_CHILDREN, LONGEST_TEXT, DEEPEST = 10, 1000, 5000, 100
# From atspi-constants.h
EDITABLE, SENSITIVE, SHOWING, CHECKABLE, PASSWORD_TEXT, ON_THE_SCREEN = 7, 24, 25, 41, 40, 0
TOLD_STATES = ((1, "active"), (12, "focused"), (4, "checked"), (23, "selected"), (10, "expanded"))
_library = ctypes.CDLL("libatspi.so.0")


def _ask(name: str, returns: Any, subject: int, *numbers: int) -> Any:
    """Call an AT-SPI function. Its error argument is NULL, so an element that has gone gives None or -1."""
    function = _library[f"atspi_{name}"]
    function.restype = returns
    return function(c_void_p(subject), *numbers, None)


def _words(name: str, subject: int, *numbers: int) -> str:
    return bytes(_ask(name, c_char_p, subject, *numbers) or b"").decode(errors="replace")


def lines_of(node: int, deadline: float, name_above: str = "", depth: int = 0) -> Iterator[str]:
    states = _ask("accessible_get_state_set", c_void_p, node)
    if not _has(states, SHOWING) or time.monotonic() > deadline or depth > DEEPEST:
        return
    name, text = _words("accessible_get_name", node).strip(), _text_of(node)
    if _has(states, EDITABLE) or _has(states, CHECKABLE) or (name or text) not in ("", name_above):
        yield _line(node, states, name, text if text.strip() != name else "")
    for child in _children_of(node):
        yield from lines_of(child, deadline, name or text or name_above, depth + 1)


def _has(states: int, state: int) -> bool:
    return bool(_ask("state_set_contains", c_int, states, state))


def _children_of(node: int) -> Iterator[int]:
    count = min(_ask("accessible_get_child_count", c_int, node), MOST_CHILDREN)
    return filter(None, (_ask("accessible_get_child_at_index", c_void_p, node, at) for at in range(count)))


def _text_of(node: int) -> str:
    holder = _ask("accessible_get_text_iface", c_void_p, node)
    if not holder or _ask("accessible_get_role", c_int, node) == PASSWORD_TEXT:
        return ""
    count = _ask("text_get_character_count", c_int, holder)
    text = _words("text_get_text", holder, 0, min(count, LONGEST_TEXT)).replace("\ufffc", "")  # marks a child's place
    return (text if text.strip() else "") + (" [and more]" if count > LONGEST_TEXT else "")


def _line(node: int, states: int, name: str, text: str) -> str:
    flags = [word for state, word in TOLD_STATES if _has(states, state)]
    if not _has(states, SENSITIVE):
        flags.append("disabled")
    words = [_words("accessible_get_role_name", node), name and _quoted(name), text and f"= {_quoted(text)}"]
    if flags:
        words.append(f"({', '.join(flags)})")
    shape = _ask("accessible_get_component_iface", c_void_p, node)
    if box := shape and _ask("component_get_extents", POINTER(c_int), shape, ON_THE_SCREEN):
        left, top, width, height = box[:4]
        words.append(f"at {left + width // 2},{top + height // 2}")
    return " ".join(filter(None, words))


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)


def main() -> None:
    deadline = time.monotonic() + SECONDS
    _library.atspi_init()
    for program in _children_of(_ask("get_desktop", c_void_p, 0)):
        for window in _children_of(program):
            for line in lines_of(window, deadline):
                print(line)
    if time.monotonic() > deadline:
        print("[there was no time for the rest]")


if __name__ == "__main__":
    main()
