"""Tools' lines in the prompt. The more tools there are, the less each line says."""

import re
from collections.abc import Iterator
from typing import Any

from . import schemas
from mirrorbot import Json
from mirrorbot.data.text import brief, clip, escape
from mirrorbot.lib.schema_summary import sketch_members

ALL_LINES, LONGEST_LINE = 60_000, 2000
DESCRIPTION, FIRST_SENTENCE, ARGUMENTS, ARGUMENT_NOTE = 500, 80, 400, 200  # characters


def lines(tools: dict[str, Json]) -> dict[str, str]:
    """Return each tool's line, by command name. The room that short lines do not use goes to the longer ones."""
    forms = {name: _forms(name, tool) for name, tool in tools.items()}
    chosen: dict[str, str] = {}
    room = ALL_LINES
    for name in sorted(forms, key=lambda name: len(forms[name][0])):
        share = min(room // (len(forms) - len(chosen)), LONGEST_LINE) - 1
        chosen[name] = next((form for form in forms[name] if len(form) <= share), forms[name][-1][: max(share, 0)])
        room -= len(chosen[name]) + 1
    return chosen


def short(name: str, tool: Json) -> str:
    return _forms(name, tool)[2]


def description(tool: Json) -> str:
    return tool["description"].strip() if isinstance(tool.get("description"), str) else ""


def _forms(name: str, tool: Json) -> list[str]:
    """Return the possible lines for a tool, from the most detailed to the least."""
    rules = schemas.checkable(tool.get("inputSchema"), with_remarks=True)
    said = description(tool)
    call = f"{name}({clip(sketch_members(rules), ARGUMENTS)})"
    first_sentence = clip(re.split(r"(?<=\.)\s|\n", said)[0], FIRST_SENTENCE)
    names = ", ".join(key if key in rules.get("required", ()) else f"{key}?" for key in rules["properties"])
    notes = "".join(f" [{note}]" for note in _notes(rules, ""))
    forms = (
        clip(f"{call} {_on_one_line(said, DESCRIPTION)}{notes}", LONGEST_LINE - 1),
        f"{call} {first_sentence}{notes}",
        f"{call} {first_sentence}",
        f"{name}({names}) {first_sentence}",
        f"{name}({names})",
        name,
    )
    return [escape(" ".join(form.split())) for form in forms]


def _notes(rules: Any, path: str) -> Iterator[str]:
    """Yield each argument's description and default, as in `amount: in cents, default 0`."""
    if not isinstance(rules, dict):
        return
    said = [_on_one_line(rules["description"], ARGUMENT_NOTE)] if isinstance(rules.get("description"), str) else []
    if rules.get("default") is not None:
        said.append(f"default {brief(rules['default'])}")
    if path and any(said):
        yield f"{path}: {', '.join(filter(None, said))}"
    for name, member in rules.get("properties", {}).items():
        yield from _notes(member, f"{path}.{name}" if path else name)
    for inner in (rules.get("items"), *rules.get("anyOf", ()), *rules.get("allOf", ())):
        yield from _notes(inner, path)


def _on_one_line(text: str, limit: int) -> str:
    return clip(" ".join(text[: 2 * limit].split()), limit)
