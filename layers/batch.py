"""Layer 10: the model may propose many calls as one item, so that a whole step takes one decision.

The core knows how to check, show and run a list of calls. This layer only offers the model a way to write one.
"""

from dataclasses import replace

from mirrorbot import Json
from mirrorbot.lib.errors import Refused, Remedy
from mirrorbot.plugin.command_schemas import response_schema, schema_in
from mirrorbot.plugin.commands import LONGEST_WHY, NOTE, Command, Table, with_free_names
from mirrorbot.plugin.context import Proposing

COUNTS_CALLS = False
MAX_CALLS = 200
SHORT_WHY = 500  # given more room, a small model rambles and never gets to the calls


def commands(table: Table, s: Proposing) -> Table:
    return with_free_names(table, {"batch": replace(_BATCH, offered=_has_a_task(s))})


def body(request: Json, s: Proposing) -> Json:
    """Put the schema of a call into the batch's schema. That needs the complete table, so `commands` cannot do it."""
    schema = schema_in(request, "propose")
    if schema and "batch" in s.table and s.table["batch"].expand is _calls_of:
        members = response_schema({name: entry for name, entry in s.table.items() if not entry.expand})
        for branch in schema["anyOf"]:
            if branch.get("properties", {}).get("cmd", {}).get("enum") == ["batch"]:
                branch["properties"]["calls"]["items"] = members
                branch["properties"]["why"]["maxLength"] = SHORT_WHY
                branch["required"] = list(branch["properties"])  # several servers allow no optional key
    return request


def _has_a_task(s: Proposing) -> bool:
    return bool(s.task or s.settings.get("MIRROR_GOAL"))


def _calls_of(s: Proposing, command: Json) -> list[Json]:
    if not (_has_a_task(s) or s.by_person):
        raise Refused("batch needs a task", Remedy("give one with `task TEXT` or MIRROR_GOAL", "task"))
    if len(command["calls"]) > MAX_CALLS:
        raise Refused(f"a batch holds at most {MAX_CALLS} calls, not {len(command['calls'])}; split it")
    return list(command["calls"])


_BATCH = Command(
    '{"cmd":"batch","why":"...","calls":[{"cmd":...},{"cmd":...}]} runs up to '
    f"{MAX_CALLS} commands in order, for one approval. Put in it all that you can do without seeing an output first; "
    "a command that ends the task or asks a question may only come last",
    {"why": {"type": "string", "maxLength": LONGEST_WHY}, "calls": {"type": "array", "minItems": 1}},
    optional=("why",),
    kind=NOTE,
    expand=_calls_of,
)
