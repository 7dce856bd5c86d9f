"""Layer 13: a browser, in which what the person reads is what gets clicked. Without MIRROR_BROWSER it changes nothing.

A call names its element by role and name, and is shown with the origin that it will run on. Nothing is looked up until
it runs: then finding.py waits for exactly one such element, acting.py uses it, and outline.py says what the page shows.
"""

from mirrorbot import Json
from mirrorbot.lib.settings import Settings
from mirrorbot.plugin.commands import Table, behaviour_in
from mirrorbot.plugin.context import Context

SETTINGS = ("MIRROR_BROWSER", "MIRROR_BROWSER_TIMEOUT", "MIRROR_SECRET_*")
__getattr__ = behaviour_in(f"{__name__}.table")


def _is_on(settings: Settings) -> bool:
    return (settings.get("MIRROR_BROWSER") or "off").lower() != "off"


def robot_wanted(settings: Settings) -> bool | None:
    return False if _is_on(settings) else None


def commands(table: Table, s: Context) -> Table:
    if not _is_on(s.settings):
        return table
    from .table import offered

    return {**table, **offered(s.settings)}


def sys(s: Context, compact: bool) -> str | None:
    if not _is_on(s.settings):
        return None
    from .table import instructions

    return instructions(s.lasting)


def view(seen: Json, s: Context) -> Json:
    browser = s.memo.get("browser")
    return {"browser_is_on": browser.origin, **seen} if browser and browser.origin else seen


def close(s: Context) -> None:
    if browser := s.memo.pop("browser", None):
        browser.close()
    if folder := s.memo.pop("spare profile", None):
        folder.cleanup()
