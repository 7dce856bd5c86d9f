"""The `more` command, with which the model reads the rest of an output that was cut."""

from dataclasses import replace

from mirrorbot.data.text import brief, clip
from mirrorbot.lib.errors import Failed, Refused
from mirrorbot.lib.types import Json
from mirrorbot.model import turns
from mirrorbot.model.transcript import LONGEST_OUTPUT
from mirrorbot.plugin.commands import NOTE, READS, Command, Preview, Result, Table, always, has_tools, with_free_names
from mirrorbot.plugin.context import Context
from mirrorbot.plugin.hooks import hook
from mirrorbot.store.records import Call

LAYER = "(core)"  # this module is loaded as a layer
COUNTS_CALLS = False


def commands(table: Table, s: Context) -> Table:
    return with_free_names(table, {"more": _MORE})


@hook
def find_command(s: Context, name: str) -> Command:
    return _MORE


def is_in(table: Table) -> bool:
    return "more" in table and table["more"].layer == LAYER


def offered_if_useful(table: Table) -> Table:
    """Offer `more` if any command has outputs. This needs the complete table, so the `commands` hook cannot do it."""
    return {**table, "more": replace(table["more"], offered=True)} if is_in(table) and has_tools(table) else table


def _source(s: Context, command: Json) -> tuple[str, Call, str]:
    """Return the ID, the call and the whole output that the command names."""
    found, number = s.history.find(command["id"]), command["call"]
    item = s.history.complete(found, whole_outputs=True) if found and found.agent == s.agent.name else None
    if not item or item.owner or number > len(item.results) or not _can_be_continued(item.results[number - 1]):
        raise Refused(f"no output of call {number} of {brief(command['id'])} is kept; copy it from the notice at a cut")
    output = item.results[number - 1].output
    if command["from"] >= len(output):
        raise Refused(f'that output has {len(output)} characters, so "from" must be less')
    return item.id, item.calls[number - 1], output


def _can_be_continued(result: Result) -> bool:
    return result.for_model and not result.excerpt_of


def _preview(s: Context, command: Json) -> Preview:
    _, call, output = _source(s, command)
    part = f"characters {command['from']} to {min(command['from'] + LONGEST_OUTPUT, len(output))} of {len(output)}"
    return Preview(f"read on in the output of {clip(call.preview.title, 100)}: {part}", effect=READS)


def _run(s: Context, command: Json) -> Result:
    try:
        id, call, output = _source(s, command)
    except Refused as error:
        raise Failed(str(error)) from None
    start = command["from"]
    whole = {"id": id, "call": call.number, "label": turns.label(call), "length": len(output), "start": start}
    return Result(output=output[start : start + LONGEST_OUTPUT], excerpt_of=whole)


_MORE = Command(
    "",  # a line in the prompt would make a small model use it to read files; the notice at a cut explains it
    {"id": {"type": "string"}, "call": {"type": "integer", "minimum": 1}, "from": {"type": "integer", "minimum": 0}},
    description="reads on in an output that was cut. Use it only with the arguments that the notice at a cut gives",
    offered=False,
    kind=NOTE,
    preview=_preview,
    run=_run,
    confined=always,
)
