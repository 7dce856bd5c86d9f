"""A worker has no more rights than its giver had, even if it is run later, by a process with other settings."""

from . import ASSIGNMENT, is_delegated
from mirrorbot import Json
from mirrorbot.data.text import escape
from mirrorbot.gate.operation import Operation
from mirrorbot.lib.errors import BadInput
from mirrorbot.plugin.commands import FUNCTION, Table

_NO_RIGHT_AT_STAKE = ("remember", "forget", "wait", "more")


def of_a_giver(s: Operation) -> Json:
    return {"commands": [name for name in s.table if not _lacks(s, name)], **_surroundings(s)}


def narrowed(table: Table, s: Operation) -> Table:
    return {name: entry for name, entry in table.items() if entry.kind == FUNCTION or not _lacks(s, name)}


def objection(s: Operation, name: str) -> str | None:
    """For a user's own commands, which join the table later. A function only stands for moves."""
    is_a_function = name not in s.table or s.table[name].kind == FUNCTION
    return (
        f"{escape(name)} is not yours to use, since your giver lacks it"
        if _lacks(s, "forward" if is_a_function else name)
        else None
    )


def require_leave_to_think(s: Operation) -> None:
    if not s.task:
        raise BadInput(f"the task of {s.settings.agent} is over; follow up with `say --reopen TEXT`")
    if reason := wider_setting(s):
        raise BadInput(f"{reason}; run it with its giver's settings, or stop its task")


def wider_setting(s: Operation) -> str | None:
    then, now = s.state[ASSIGNMENT]["rights"], _surroundings(s)
    wider = [name for name, entries in now["allowed"].items() if set(entries) - set(then["allowed"].get(name, ()))]
    wider += ["MIRROR_LAYERS"] if set(then["layer_files"]) - set(now["layer_files"]) else []  # they may set limits
    return f"{s.settings.agent} would have more rights than its giver, whose {wider[0]} was another" if wider else None


def _lacks(s: Operation, name: str) -> bool:
    return is_delegated(s) and name not in (*s.state[ASSIGNMENT]["rights"]["commands"], *_NO_RIGHT_AT_STAKE)


def _surroundings(s: Operation) -> Json:
    """Each built-in layer's `rights` lists what the settings allow."""
    allowed = {name: entries for rights in s.parts.declared("rights") for name, entries in rights(s.settings).items()}
    return s.settings.keys.scrub({"allowed": allowed, "layer_files": [layer.path for layer in s.layers if layer.path]})
