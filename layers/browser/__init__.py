"""Layer 13: a browser, in which what the person reads is what gets clicked. Without MIRROR_BROWSER it changes nothing.

A call names its element by role and name, and is shown with the origin that it will run on. Nothing is looked up until
it runs: then finding.py waits for exactly one such element, acting.py uses it, and outline.py says what the page shows.
"""

from types import ModuleType
from typing import cast

from mirrorbot import Command, Finding, Json, hook
from mirrorbot.lib.settings import Settings
from mirrorbot.plugin.commands import Table, with_free_names
from mirrorbot.plugin.context import Context

SETTINGS = ("MIRROR_BROWSER", "MIRROR_BROWSER_TIMEOUT", "MIRROR_SECRET_*")
COUNTS_CALLS = False


def _table() -> ModuleType:
    """Import the rest of the layer, which is loaded only when the browser is used."""
    from . import table

    return table


def _is_on(settings: Settings) -> bool:
    return (settings.get("MIRROR_BROWSER") or "off").lower() != "off"


@hook
def robot_wanted(settings: Settings) -> bool | None:
    return False if _is_on(settings) else None


def commands(table: Table, s: Context) -> Table:
    if not _is_on(s.settings):
        return table
    return with_free_names(table, _table().offered(s.settings, has_files=s.call("transfers") is not None))


@hook
def find_command(s: Context, name: str) -> Command:
    return cast(Command, _table().ANY_COMMAND)


def sys(s: Context, compact: bool) -> str | None:
    return str(_table().instructions(s.lasting)) if _is_on(s.settings) else None


def view(seen: Json, s: Context) -> Json:
    browser = s.memo.get("browser")
    return {"browser_is_on": browser.origin, **seen} if browser and browser.origin else seen


@hook
def checkup(s: Context) -> list[Finding]:
    return [_table().setup.checkup(s.settings, _is_on(s.settings))]


def close(s: Context) -> None:
    if browser := s.memo.pop("browser", None):
        browser.close()
    if folder := s.memo.pop("spare profile", None):
        folder.cleanup()
