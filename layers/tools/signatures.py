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
    """By the name that the model uses. Short lines pass what they leave of their share on to the others."""
    forms = {name: _forms(name, tool) for name, tool in tools.items()}
    chosen, room = {}, ALL_LINES
    for waiting, name in zip(
        range(len(forms), 0, -1), sorted(forms, key=lambda name: len(forms[name][0])), strict=True
    ):
        share = min(room // waiting, LONGEST_LINE) - 1
        chosen[name] = next((form for form in forms[name] if len(form) <= share), forms[name][-1][: max(share, 0)])
        room -= len(chosen[name]) + 1
    return chosen


def short(name: str, tool: Json) -> str:
    return _forms(name, tool)[2]


def description(tool: Json) -> str:
    return tool["description"].strip() if isinstance(tool.get("description"), str) else ""


def _forms(name: str, tool: Json) -> list[str]:
    """From the fullest to the barest."""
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
    """What the schema says of each argument beside its type, as in `amount: in cents, default 0`."""
    if not isinstance(rules, dict):
        return
    said = [_on_one_line(rules["description"], ARGUMENT_NOTE)] if isinstance(rules.get("description"), str) else []
    said += [f"default {brief(rules['default'])}"] if rules.get("default") is not None else []
    if path and any(said):
        yield f"{path}: {', '.join(filter(None, said))}"
    for name, member in rules.get("properties", {}).items():
        yield from _notes(member, f"{path}.{name}" if path else name)
    for inner in (rules.get("items"), *rules.get("anyOf", ()), *rules.get("allOf", ())):
        yield from _notes(inner, path)


def _on_one_line(text: str, limit: int) -> str:
    return clip(" ".join(text[: 2 * limit].split()), limit)
