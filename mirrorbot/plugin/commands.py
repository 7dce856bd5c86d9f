"""Commands: what the model may propose. The prompt and the schemas (command_schemas.py) come from their table."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from mirrorbot.data.text import escape, show
from mirrorbot.lib.errors import Refused
from mirrorbot.lib.types import Json
from mirrorbot.store.records import (
    ACTS,
    CHANGES,
    CLOSING,
    EFFECTS,
    FUNCTION,
    LAST,
    MOVE,
    NOTE,
    READS,
    SUCCESS,
    TALK,
    TOOL,
    Preview,
    Result,
)

# What a command needs from the store's records is offered here too, so that a layer has one place to import from.
__all__ = [
    "ACTS",
    "CHANGES",
    "CLOSING",
    "EFFECTS",
    "FUNCTION",
    "LAST",
    "MOVE",
    "NOTE",
    "Preview",
    "READS",
    "Result",
    "SUCCESS",
    "TALK",
    "TOOL",
]

MAX_CALLS = 10_000  # in one item
BATCH, FINAL_ANSWER = "batch", "done"  # a reply with several native calls is a batch; one with none is `done`
LONGEST_WHY = 20_000
PROGRAM = "(program)"  # the layer of the functions that a program gives its Bot


@dataclass(frozen=True)
class Command:
    """A kind of call: its schema, and how to preview, recheck and run one. Its name is its key in the table."""

    signature: str
    """Its line in the prompt."""
    arguments: Mapping[str, Json] = field(default_factory=dict)
    """A JSON Schema for each argument. No others are allowed."""
    short: str = ""
    """Its line in the compact prompt, if that differs."""
    offered: bool = True
    """False keeps it out of the prompt and the schema. It stays valid, and its name stays taken."""
    item: Mapping[str, Any] = field(default_factory=dict)
    """Keys for its pending item, such as the `steps` that it stands for."""
    optional: tuple[str, ...] = ()
    """The arguments that may be left out."""
    kind: str = TOOL
    preview: Callable[[Any, Json], Preview] | None = None
    """`preview(s, command)`, which may raise Refused."""
    recheck: Callable[[Any, Json], str | None] | None = None
    """`recheck(s, command)`: why the preview is out of date, or None."""
    run: Callable[[Any, Json], Result | str | list[Json] | None] | None = None
    """`run(s, command)`: its output, or the steps to take. Without one, the `run` hooks are asked."""
    expand: Callable[[Any, Json], list[Json]] | None = None
    """`expand(s, command)`: the calls that it stands for, which makes it a batch."""
    noun: str = ""
    """What an item's count calls it, as in `30 moves`."""
    layer: str = ""
    """The layer that gave it those functions. The core fills this in."""
    tool: Mapping[str, Any] = field(default_factory=dict)
    """For an MCP tool, which takes `args`: its `definition`, `parameters`, `server`, `origin` and `instructions`."""
    unlisted: Mapping[str, Json] = field(default_factory=dict)
    """Optional arguments that the model is not told of."""
    probe: Callable[[Any, Json], Result] | None = None
    """`probe(s, command)`, for a dry run: whether it would work.

    It has no effect. The outcome not-run means that its target was not found.
    """
    stands_alone: bool = False
    """When a person offers it, it is not a step of the task, so the model is not asked afterwards."""
    max_calls: int = MAX_CALLS
    """How many calls its `expand` may give."""
    description: str = ""
    """What it does, for a model that gets it as a native tool. Without one, that model gets the `signature`."""
    confined: Callable[[Any, Json], bool] | None = None
    """`confined(s, command)`: whether this call stays within the running draft. Only built-in layers are asked."""

    @property
    def is_robots(self) -> bool:
        return self.kind in (MOVE, FUNCTION) or "steps" in self.item

    @property
    def functions(self) -> tuple[object, ...]:
        return self.preview, self.recheck, self.run, self.expand


Table = dict[str, Command]


class FollowUp(NamedTuple):
    """The item to decide on after this one, such as the review of a program's changes.

    It is saved in the same commit that ends the first item.
    """

    command: Json | None
    """A command that expands to a batch, or None if there is only the remark."""
    table: Table
    """The commands of the batch and of its calls. If a hook refuses a call, only that call gets an obstacle."""
    remark: str = ""
    """Text to show to the person and the model."""
    on_saved: Callable[[], None] = lambda: None


class Draft(NamedTuple):
    """What a person has allowed a task to do by itself, in a mirror of its own."""

    task: str
    start: str
    """The ID of the approved item that started the draft."""
    hosts: Sequence[str]
    has_programs: bool


def always(s: Any, command: Json) -> bool:
    """The `confined` of a command that touches only its own task."""
    return True


class Usage(NamedTuple):
    """How one command is written.

    A layer whose commands share their functions can list these instead of whole commands.
    """

    noun: str
    required: Json
    optional: Json
    example: str = ""
    """Its arguments, as they appear in its line of the prompt."""
    description: str = ""
    """It is empty if only a person may use the command."""

    def as_command(self, name: str, like: Command) -> Command:
        arguments = f",{self.example}" if self.example else ""
        return replace(
            like,
            signature=f'{{"cmd":"{name}"{arguments}}} {self.description}'.strip(),
            description=self.description,
            arguments={**self.required, **self.optional},
            optional=tuple(self.optional),
            offered=bool(self.description),
            noun=self.noun,
        )


class CallRefused(Refused):
    """One call of a batch was not acceptable."""

    def __init__(self, number: int, batch: str, refusal: Refused) -> None:
        super().__init__(f"call {number} of the {escape(batch)}: {refusal.cause}", refusal.remedy)
        self.number, self.reason = number, str(refusal)


def with_free_names(table: Table, more: Mapping[str, Command]) -> Table:
    """Add the commands whose names are free. A saved function, a device or a tool server may have one already."""
    return {**table, **{name: entry for name, entry in more.items() if name not in table}}


def has_tools(table: Table) -> bool:
    return any(entry.kind == TOOL and entry.run and entry.offered for entry in table.values())


def has_work(table: Table, has_robot: bool) -> bool:
    """Whether the model is offered more than the robot's moves.

    With a robot, a command that only a `run` hook carries out does not count, since it may be one more move.
    """
    return has_tools(table) or (not has_robot and any(each.kind == TOOL and each.offered for each in table.values()))


def describe(command: Json) -> str:
    """Return a command in full, for a person, as in `forward 2`."""
    values = [show(value) for key, value in command.items() if key != "cmd"]
    if len(values) > 1:
        values = [f"{escape(key)}={show(value)}" for key, value in command.items() if key != "cmd"]
    return " ".join([escape(command["cmd"]), *values])
