"""What every tool's command does: show its arguments, make sure that its server is the same, and call it."""

from mirrorbot import Json
from mirrorbot.data.text import escape
from mirrorbot.lib.errors import Refused
from mirrorbot.plugin.commands import Command, Preview, Result
from mirrorbot.plugin.context import Approving, Context

IN_TRANSCRIPT = "mirror.tool_results_are_in_transcript"


def preview(s: Context, command: Json, rules: Json | None = None) -> Preview:
    """`rules` are for a tool whose schema is not in the table, because there are too many."""
    from mirrorbot.lib import schema
    from mirrorbot.plugin import previews

    if rules and (problem := schema.problem(command["args"], rules, is_foreign=True)):
        raise Refused(f"{escape(command['cmd'])}: {problem}")
    return previews.of_arguments(command["cmd"], command["args"])


def _recheck(s: Context, command: Json) -> str | None:
    from . import servers

    return servers.what_changed(s, s.item["tool"])


def _run(s: Approving, command: Json) -> Result:
    from . import calling

    return calling.call(s, s.scratch["connection"], command)


BEHAVIOUR = Command("", preview=preview, recheck=_recheck, run=_run)
