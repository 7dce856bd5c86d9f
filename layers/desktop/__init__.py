"""Layer 18: a virtual screen inside the mirror's sandbox. Without MIRROR_DESKTOP it changes nothing.

Each window belongs to a started program of the workspace layer, so hosts, limits, drafts and reviews work as for
`shell.start`. One more such program, inside/server.py, runs the screen and drives its mouse and keys for display.py.
"""

from types import ModuleType
from typing import cast

from mirrorbot import Command, Finding, Json, hook
from mirrorbot.plugin.commands import Table, with_free_names
from mirrorbot.plugin.context import Approving, Context
from mirrorbot.plugin.controls import Screen

SETTINGS = ("MIRROR_DESKTOP",)
COUNTS_CALLS = False
_BLOCKED_WHILE_TAKEN = ("desktop.", "shell.", "file.", "done", "give_up")


def _table() -> ModuleType:
    """Import the rest of the layer, which is put off until the desktop is used."""
    from . import table

    return table


def _is_on(s: Context) -> bool:
    return bool(s.settings.switch("MIRROR_DESKTOP"))


def commands(table: Table, s: Context) -> Table:
    return with_free_names(table, _table().offered(s)) if _is_on(s) else table


@hook
def find_command(s: Context, name: str) -> Command:
    return cast(Command, _table().ANY_COMMAND)


def sys(s: Context, compact: bool) -> str | None:
    return cast(str | None, _table().instructions(s)) if _is_on(s) else None


@hook
def screen(s: Context) -> Screen | None:
    """Return the running desktop.

    This ignores the setting, so that any `serve` shows the desktop of a `do` in its folder.
    """
    programs = s.call("mirror_programs")
    return cast(Screen | None, _table().screen_of(programs)) if programs and programs.has_a_folder("desktop") else None


def recheck(s: Approving, item: Json) -> str | None:
    """While the person has the desktop, the model may not reach it through its programs or files, nor end it."""
    calls = [item["command"]] if s.in_batch else [call.command for call in s.calls_to_run]
    if s.caller or not any(
        call["cmd"].startswith(_BLOCKED_WHILE_TAKEN) and call["cmd"] != "desktop.handoff" for call in calls
    ):
        return None
    shown = screen(s)
    return "you have the desktop, and must give it back on the page first" if shown and shown.is_taken else None


@hook
def checkup(s: Context) -> list[Finding]:
    return [_table().setup.checkup(s.settings)] if _is_on(s) else []
