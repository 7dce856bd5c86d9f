"""Over HTTP, a tool's schema can mark an argument with `x-mcp-header`. Its value must then also be sent as a header."""

import json
import re
from collections.abc import Iterator
from typing import Any

from mirrorbot import Json
from mirrorbot.data.text import brief

HEADER_NAME = r"[!#$%&'*+.^_`|~0-9A-Za-z-]+"


def marked_arguments(rules: Any, path: tuple[str, ...] = ()) -> Iterator[tuple[str, tuple[str, ...]]]:
    """Yield the header's name and the argument's path for each mark. Raises ValueError if a mark is invalid."""
    members = rules.get("properties") if isinstance(rules, dict) else None
    if not isinstance(members, dict):
        return
    for name, member in members.items():
        if isinstance(member, dict) and "x-mcp-header" in member:
            if not (isinstance(mark := member["x-mcp-header"], str) and re.fullmatch(HEADER_NAME, mark)):
                raise ValueError(f"{brief(mark)} cannot be a header's name")
            yield f"Mcp-Param-{mark}", (*path, name)
        yield from marked_arguments(member, (*path, name))


def headers_for(rules: Any, arguments: Json) -> dict[str, str]:
    headers = {}
    for header, path in marked_arguments(rules):
        value: Any = arguments
        for key in path:
            value = value.get(key) if isinstance(value, dict) else None
        if value is not None:
            headers[header] = value if isinstance(value, str) else json.dumps(value)
    return headers
