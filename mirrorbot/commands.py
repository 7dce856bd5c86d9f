"""The command table. The prompt, the response schema and the validation all come from it."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import Any, NamedTuple

from mirrorbot import Json
from mirrorbot.errors import Refused
from mirrorbot.text import brief, escape, show

_NOTHING: Mapping[str, Any] = MappingProxyType({})


class Command(NamedTuple):
    signature: str
    """Its line in the prompt."""
    arguments: Mapping[str, Json] = _NOTHING
    """A JSON Schema for each argument. All are required, and no others are allowed."""
    short: str = ""
    """Its line in the compact prompt, if that differs."""
    offered: bool = True
    """False keeps it out of the prompt and the schema; it stays valid and its name stays taken."""
    item: Mapping[str, Any] = _NOTHING
    """Keys for its pending item, such as the `steps` that it stands for."""


Table = dict[str, Command]

PRIMITIVES: Mapping[str, Command] = MappingProxyType(
    {
        "forward": Command(
            '{"cmd":"forward","n":1} moves n cells ahead; n is 1, 2 or 3',
            {"n": {"type": "integer", "enum": [1, 2, 3]}},
            short='{"cmd":"forward","n":1} (n: 1, 2 or 3)',
        ),
        "left": Command('{"cmd":"left"} turns a quarter to the left, on the spot', short='{"cmd":"left"}'),
        "right": Command('{"cmd":"right"} turns a quarter to the right, on the spot', short='{"cmd":"right"}'),
        "stop": Command('{"cmd":"stop"} stands still', short='{"cmd":"stop"}'),
    }
)


def has_primitives(table: Table) -> bool:
    return any(name in table for name in PRIMITIVES)


def name_of(command: object) -> str:
    """The name of something that should be a command."""
    if not isinstance(command, dict):
        raise Refused(f"a command is a JSON object, not {brief(command)}")
    if "cmd" not in command:
        raise Refused(f'the key "cmd" is missing from {brief(command)}')
    if not isinstance(command["cmd"], str):
        raise Refused(f'"cmd" must be text, not {brief(command["cmd"])}')
    return command["cmd"]


def validate(command: Any, table: Mapping[str, Command]) -> None:
    from mirrorbot import schema

    name = name_of(command)
    if name not in table:
        offered = ", ".join(known for known, entry in table.items() if entry.offered)
        raise Refused(f"{brief(name)} is not a command; the commands are {offered}")
    if problem := schema.problem(command, branch(name, table[name])):
        raise Refused(f"{escape(name)}: {problem}")


def are_primitives(steps: object) -> bool:
    """`validate` for a list of primitives, without its messages or its imports."""
    return isinstance(steps, list) and all(map(_is_primitive, steps))


def _is_primitive(step: Any) -> bool:
    if not isinstance(step, dict) or not isinstance(step.get("cmd"), str) or step["cmd"] not in PRIMITIVES:
        return False
    arguments = PRIMITIVES[step["cmd"]].arguments
    return step.keys() == {"cmd", *arguments} and all(
        type(step[key]) is int and step[key] in rule["enum"] for key, rule in arguments.items()
    )


def closed_object(properties: Json) -> Json:
    """The schema of an object with exactly these keys."""
    return {
        "type": "object",
        "properties": properties,
        "required": list(properties),
        "additionalProperties": False,
    }


def branch(name: str, entry: Command) -> Json:
    return closed_object({"cmd": {"type": "string", "enum": [name]}, **entry.arguments})


def response_schema(table: Mapping[str, Command]) -> Json:
    return {"anyOf": [branch(name, entry) for name, entry in table.items() if entry.offered]}


def describe(command: Json) -> str:
    """A command in full, for a person: `forward 2`."""
    values = [show(value) for key, value in command.items() if key != "cmd"]
    if len(values) > 1:
        values = [f"{escape(key)}={show(value)}" for key, value in command.items() if key != "cmd"]
    return " ".join([escape(command["cmd"]), *values])
