"""The JSON Schemas of commands: the one that a command is checked against, and those that a model is sent."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import Any

from mirrorbot.data.text import brief, did_you_mean, escape
from mirrorbot.lib import schema
from mirrorbot.lib.errors import Refused
from mirrorbot.lib.types import Json
from mirrorbot.plugin.commands import Command

ANY_OBJECT: Mapping[str, Any] = MappingProxyType({"type": "object"})

# Servers expand a length limit into that many grammar rules, and refuse a large one. We check the limit ourselves
# anyway.
_LARGEST_BOUND_SENT = 1000
_MOST_LISTED = 60  # commands in a refusal


def schema_in(request: Json, tag: str) -> Json | None:
    """Return the response schema of a request made for `tag`, for a `body` hook to edit."""
    named = request.get("response_format", {}).get("json_schema", {})
    return named["schema"] if named.get("name") == tag else None


def name_of(command: object) -> str:
    """Return a command's name. Raises Refused if the value does not have the shape of a command."""
    if not isinstance(command, dict):
        raise Refused(f"a command is a JSON object, not {brief(command)}")
    if "cmd" not in command:
        raise Refused(f'the key "cmd" is missing from {brief(command)}')
    if not isinstance(command["cmd"], str):
        raise Refused(f'"cmd" must be text, not {brief(command["cmd"])}')
    return command["cmd"]


def validate(command: Any, table: Mapping[str, Command]) -> None:
    """Raise Refused unless the command is in the table and its arguments fit the schema."""
    name = name_of(command)
    if name not in table:
        offered = [known for known, entry in table.items() if entry.offered]
        if len(offered) > _MOST_LISTED:
            hint = did_you_mean(name, offered)
        else:
            hint = f"; the commands are {', '.join(offered)}"
        raise Refused(f"{brief(name)} is not a command{escape(hint)}")
    rules = branch(name, table[name])
    rules["properties"].update(table[name].unlisted)
    if problem := schema.problem(command, rules, is_foreign=bool(table[name].tool)):
        raise Refused(f"{escape(name)}: {problem}")


def closed_object(properties: Json) -> Json:
    """Return the schema of an object with exactly these keys."""
    return {
        "type": "object",
        "properties": properties,
        "required": list(properties),
        "additionalProperties": False,
    }


def branch(name: str, entry: Command) -> Json:
    """Return the schema of one command, including its `cmd` key."""
    return _arguments_of(entry, {"cmd": {"type": "string", "enum": [name]}})


def parameters_of(entry: Command) -> Json:
    """Return the schema of a command's arguments without the `cmd` key, as a native tool needs it."""
    return dict(_sendable(_arguments_of(entry, {})))


def _arguments_of(entry: Command, first: Json) -> Json:
    rules = closed_object({**first, **entry.arguments})
    return {**rules, "required": [key for key in rules["required"] if key not in entry.optional]}


def response_schema(table: Mapping[str, Command]) -> Json:
    offered = {name: entry for name, entry in table.items() if entry.offered}
    alike = dict.fromkeys(
        name for name, entry in offered.items() if entry.tool and entry.arguments["args"] == ANY_OBJECT
    )
    branches = [_sendable(branch(name, entry)) for name, entry in offered.items() if name not in alike]
    if alike:  # one branch for them all, since there may be hundreds
        branches.append(closed_object({"cmd": {"type": "string", "enum": list(alike)}, "args": dict(ANY_OBJECT)}))
    return {"anyOf": branches}


def _sendable(rules: Any) -> Any:
    """Return a schema without the length limits that are too large for a server."""
    if not isinstance(rules, dict):
        return [_sendable(each) for each in rules] if isinstance(rules, list) else rules
    too_large = [
        key for key in ("maxLength", "maxItems") if isinstance(rules.get(key), int) and rules[key] > _LARGEST_BOUND_SENT
    ]
    return {key: _sendable(value) for key, value in rules.items() if key not in too_large}
