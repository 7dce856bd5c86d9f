"""What every tool's command does: show its arguments, make sure that its server is the same, and call it."""

from mirrorbot import Json
from mirrorbot.data.errors import Refused
from mirrorbot.data.text import escape
from mirrorbot.plugin.commands import Command, Preview, Result
from mirrorbot.plugin.context import Approving, Context

IN_TRANSCRIPT = "mirror.tool_results_are_in_transcript"


def _preview(s: Context, command: Json) -> Preview:
    from mirrorbot.data import schema
    from mirrorbot.plugin import previews

    # The table's schema is the tool's, closed. Closing could loosen a `not`, so the tool's own counts too.
    if problem := schema.problem(command["args"], s.scratch["schemas"][s.item["tool"]["schema"]]):
        raise Refused(f"{escape(command['cmd'])}: {problem}")
    return previews.of_arguments(command["cmd"], command["args"])


def _recheck(s: Context, command: Json) -> str | None:
    from . import servers

    return servers.what_changed(s, s.item["tool"])


def _run(s: Approving, command: Json) -> Result:
    from . import calling

    return calling.call(s, s.scratch["connection"], command)


BEHAVIOUR = Command("", preview=_preview, recheck=_recheck, run=_run)
