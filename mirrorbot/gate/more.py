"""`more`: the command with which the model reads on in an output that was cut."""

from typing import Any

from mirrorbot.data.text import brief, clip
from mirrorbot.gate import audit, turns
from mirrorbot.gate.items import Call
from mirrorbot.lib.errors import Failed, Refused
from mirrorbot.lib.types import Json
from mirrorbot.model.transcript import LONGEST_OUTPUT
from mirrorbot.plugin.commands import CORE, NOTE, READS, Command, Preview, Result


def _source(s: Any, command: Json) -> tuple[str, Call, str]:
    """The ID, the call and the whole output that the command names."""
    entry, number = audit.find(s.journal.history, command["id"], s.state), command["call"]
    if entry is None or number > len(entry.results) or not entry.results[number - 1].for_model:
        raise Refused(f"no output of call {number} of {brief(command['id'])} is kept; copy it from the notice at a cut")
    output = entry.results[number - 1].output
    if command["from"] >= len(output):
        raise Refused(f'that output has {len(output)} characters, so "from" must be less')
    return entry.item.id, entry.item.calls[number - 1], output


def _preview(s: Any, command: Json) -> Preview:
    _, call, output = _source(s, command)
    part = f"characters {command['from']} to {min(command['from'] + LONGEST_OUTPUT, len(output))} of {len(output)}"
    return Preview(f"read on in the output of {clip(call.preview.title, 100)}: {part}", effect=READS)


def _run(s: Any, command: Json) -> Result:
    try:
        id, call, output = _source(s, command)
    except Refused as error:
        raise Failed(str(error)) from None
    start = command["from"]
    whole = {"id": id, "call": call.number, "label": turns.label(call), "length": len(output), "start": start}
    return Result(output=output[start : start + LONGEST_OUTPUT], excerpt_of=whole)


MORE = Command(
    "",  # the notice at a cut spells the command out; given a line in the prompt, a small model uses it to read files
    {"id": {"type": "string"}, "call": {"type": "integer", "minimum": 1}, "from": {"type": "integer", "minimum": 0}},
    offered=False,
    kind=NOTE,
    preview=_preview,
    run=_run,
    owner=CORE,
)
