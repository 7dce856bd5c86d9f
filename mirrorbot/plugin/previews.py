"""A call's arguments as a person reads them: on one line if they are short, else one below the other."""

import re
from collections.abc import Iterator
from typing import Any

from mirrorbot.data.text import clip, escape, show
from mirrorbot.lib.types import Json
from mirrorbot.plugin.commands import ACTS, Preview

LONGEST_TITLE = 90
_INDENT = "    "


def of_arguments(name: str, arguments: Json, effect: str = ACTS) -> Preview:
    title = " ".join([name, *(f"{word(key)}={word(value)}" for key, value in arguments.items())])
    if len(title) <= LONGEST_TITLE and not any(map(_needs_lines, arguments.values())):
        return Preview(title, effect=effect)
    # The title keeps the short arguments, since a list of results shows only titles and must tell the calls apart.
    naming = [f"{word(key)}={word(value)}" for key, value in arguments.items() if not _needs_lines(value)]
    lines = (line for key, value in arguments.items() for line in _lines(f"{word(key)}:", value))
    return Preview(clip(" ".join([name, *naming]), LONGEST_TITLE), "\n".join(lines), effect=effect)


def _needs_lines(value: Any) -> bool:
    if isinstance(value, list):
        return any(isinstance(each, dict) or _needs_lines(each) for each in value)
    if isinstance(value, str):
        return "\n" in value
    return isinstance(value, dict) and bool(value)


def _lines(label: str, value: Any) -> Iterator[str]:
    """Yield the lines for one argument. A text's own lines are indented, so that none can pass for another argument."""
    if isinstance(value, str) and "\n" in value:
        inner = value.split("\n")
    elif isinstance(value, dict) and value:
        inner = [line for key, member in value.items() for line in _lines(f"{word(key)}:", member)]
    elif _needs_lines(value):
        inner = [line for member in value for line in _lines("-", member)]
    else:
        yield f"{label} {word(value)}"
        return
    yield label
    yield from (_INDENT + line for line in inner)


def word(value: Any) -> str:
    """Return a value for a title.

    Text is quoted only if it could be misread, as when it has a space or looks like a number.
    """
    if not isinstance(value, str):
        return show(value)
    is_plain = re.fullmatch(r"[\w./@+~#-]+", value) and not re.fullmatch(r"true|false|null|[-+.]*\d[-+.\de]*", value)
    if is_plain:
        return escape(value)
    return escape(f'"{value}"') if '"' not in value and "\\" not in value else show(value)
