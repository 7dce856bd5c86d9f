"""The command table. The prompt, the response schema and the validation all come from it."""

from collections.abc import Callable, Mapping
from importlib import import_module
from types import MappingProxyType
from typing import Any, NamedTuple

from mirrorbot.data.text import brief, did_you_mean, escape, show
from mirrorbot.lib.errors import Refused
from mirrorbot.lib.types import Json
from mirrorbot.robot.pose import DISTANCES
from mirrorbot.robot.pose import are_primitives as are_primitives

_NOTHING: Mapping[str, Any] = MappingProxyType({})
ANY_OBJECT: Mapping[str, Any] = MappingProxyType({"type": "object"})


# What a call does to the world.
READS, CHANGES, ACTS = EFFECTS = ("reads", "changes", "acts")
ACTS_OUTSIDE = "mirror.acts"  # a `hold` hook sets this key to make the effect `acts`
STANDS_ALONE = "mirror.alone"  # a `hold` hook sets this key so that no front end asks the model after the item
# A command's kind. MOVE and FUNCTION are the robot's; a function's name is the model's own invention.
# LAST may only end a batch, and so may SUCCESS, which is also struck out with any other call.
TOOL, MOVE, FUNCTION, NOTE, LAST, SUCCESS = "tool", "move", "function", "note", "last", "success"
TALK = (NOTE, LAST, SUCCESS)
# The owners of commands that no layer gives.
CORE, PROGRAM = "(core)", "(program)"
# Servers write a bound out as that many grammar rules, and refuse a large one. It is checked here anyway.
_LARGEST_BOUND_SENT = 1000
_MOST_LISTED = 60  # commands in a refusal


class Preview(NamedTuple):
    """What a person reads before deciding. The command makes it, never the model."""

    title: str
    body: str = ""
    format: str = "text"
    """text, or diff for a unified diff."""
    effect: str = ACTS
    """reads, changes (it can be undone) or acts (it cannot, or that is not known)."""


class Result(NamedTuple):
    """What came of one call."""

    outcome: str = "done"
    """done, failed, skipped, not-run or unknown."""
    output: str = ""
    for_model: bool = True
    excerpt_of: Json | None = None
    """If the output is part of an earlier one: its `id`, `call`, `label` and `length`, and where the part `start`s."""
    reply: Json | None = None
    """For an MCP tool: the server's own `result` or `error`, which a proxy passes on as it is."""
    was_made: bool = True
    """False for a failure that is known to have come before any effect."""
    picture: str = ""
    """A picture for the person: the name that `s.history.keep_picture` gave."""
    facts: Mapping[str, Any] = _NOTHING
    """For programs: the `url` and `title` that it left open, what it found its target `by`, whether it `sent` data."""


class Command(NamedTuple):
    signature: str
    """Its line in the prompt."""
    arguments: Mapping[str, Json] = _NOTHING
    """A JSON Schema for each argument. No others are allowed."""
    short: str = ""
    """Its line in the compact prompt, if that differs."""
    offered: bool = True
    """False keeps it out of the prompt and the schema; it stays valid and its name stays taken."""
    item: Mapping[str, Any] = _NOTHING
    """Keys for its pending item, such as the `steps` that it stands for."""
    optional: tuple[str, ...] = ()
    """The arguments that may be left out."""
    kind: str = TOOL
    preview: Callable[[Any, Json], Preview] | None = None
    """`preview(s, command)`, which may raise Refused."""
    recheck: Callable[[Any, Json], str | None] | None = None
    """`recheck(s, command)`: why what was shown no longer holds, or None."""
    run: Callable[[Any, Json], "Result | str | list[Json] | None"] | None = None
    """`run(s, command)`: its output, or the primitives to walk. Without one, the `run` hooks are asked."""
    expand: Callable[[Any, Json], list[Json]] | None = None
    """`expand(s, command)`: the calls that it stands for, which makes it a batch."""
    noun: str = ""
    """What an item's count calls it, as in `30 moves`."""
    owner: str = ""
    """The layer that gave it those functions. The core fills this in."""

    tool: Mapping[str, Any] = _NOTHING
    """For an MCP tool, called with `args`: its `definition`, and its `server`'s `origin` and `instructions`."""
    unlisted: Mapping[str, Json] = _NOTHING
    """Optional arguments that the model is not told of."""
    probe: Callable[[Any, Json], Result] | None = None
    """`probe(s, command)`, for a dry run: whether it would work, found out with no effect. not-run is "not there"."""

    @property
    def is_robots(self) -> bool:
        return self.kind in (MOVE, FUNCTION) or "steps" in self.item


Table = dict[str, Command]

PRIMITIVES: Mapping[str, Command] = MappingProxyType(
    {
        "forward": Command(
            '{"cmd":"forward","n":1} moves n cells ahead; n is 1, 2 or 3',
            {"n": {"type": "integer", "enum": list(DISTANCES)}},
            short='{"cmd":"forward","n":1} (n: 1, 2 or 3)',
            kind=MOVE,
            noun="move",
        ),
        "left": Command(
            '{"cmd":"left"} turns a quarter to the left, on the spot', short='{"cmd":"left"}', kind=MOVE, noun="move"
        ),
        "right": Command(
            '{"cmd":"right"} turns a quarter to the right, on the spot', short='{"cmd":"right"}', kind=MOVE, noun="move"
        ),
        "stop": Command('{"cmd":"stop"} stands still', short='{"cmd":"stop"}', kind=MOVE, noun="move"),
    }
)


def behaviour_in(module: str) -> Callable[[str], Any]:
    """A built-in layer's `__getattr__`, so that the module with its BEHAVIOUR is imported only where it is used."""

    def attribute(name: str) -> Any:
        if name != "BEHAVIOUR":
            raise AttributeError(name)
        return import_module(module).BEHAVIOUR

    return attribute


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
    from mirrorbot.lib import schema

    name = name_of(command)
    if name not in table:
        offered = [known for known, entry in table.items() if entry.offered]
        hint = (
            did_you_mean(name, offered) if len(offered) > _MOST_LISTED else f"; the commands are {', '.join(offered)}"
        )
        raise Refused(f"{brief(name)} is not a command{escape(hint)}")
    rules = branch(name, table[name])
    rules["properties"].update(table[name].unlisted)
    if problem := schema.problem(command, rules, is_foreign=bool(table[name].tool)):
        raise Refused(f"{escape(name)}: {problem}")


def closed_object(properties: Json) -> Json:
    """The schema of an object with exactly these keys."""
    return {
        "type": "object",
        "properties": properties,
        "required": list(properties),
        "additionalProperties": False,
    }


def branch(name: str, entry: Command) -> Json:
    rules = closed_object({"cmd": {"type": "string", "enum": [name]}, **entry.arguments})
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
    if not isinstance(rules, dict):
        return [_sendable(each) for each in rules] if isinstance(rules, list) else rules
    too_large = [
        key for key in ("maxLength", "maxItems") if isinstance(rules.get(key), int) and rules[key] > _LARGEST_BOUND_SENT
    ]
    return {key: _sendable(value) for key, value in rules.items() if key not in too_large}


def describe(command: Json) -> str:
    """A command in full, for a person: `forward 2`."""
    values = [show(value) for key, value in command.items() if key != "cmd"]
    if len(values) > 1:
        values = [f"{escape(key)}={show(value)}" for key, value in command.items() if key != "cmd"]
    return " ".join([escape(command["cmd"]), *values])
