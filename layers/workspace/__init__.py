"""Layer 11: real work in a folder, with diffs, a sandbox and undo. With no workspace it changes nothing.

A command that changes files works out its `Change`s on a picture of the folder (tree.py) when it is proposed. Those
are what is shown, what is checked again at approval, what is written down before it is done, and what `undo` reverses.
"""

from typing import TYPE_CHECKING

from .homes import adopt as adopt
from .homes import settle as settle
from mirrorbot import Json
from mirrorbot.lib.errors import BadInput
from mirrorbot.lib.settings import Settings
from mirrorbot.plugin.commands import Table, behaviour_in
from mirrorbot.plugin.context import Approving, Context, Proposing
from mirrorbot.robot.pose import Pose

if TYPE_CHECKING:
    from mirrorbot import Verb

SETTINGS = (
    "MIRROR_WORKSPACE",
    "MIRROR_RUN",
    "MIRROR_RUN_NETWORK",
    "MIRROR_RUN_TIMEOUT",
    "MIRROR_SANDBOX",
    "MIRROR_FETCH",
)
__getattr__ = behaviour_in(f"{__name__}.table")


def robot_wanted(settings: Settings) -> bool | None:
    return False if settings.workspace else None


def rights(settings: Settings) -> dict[str, list[str]]:
    allowing = ("MIRROR_RUN", "MIRROR_RUN_NETWORK", "MIRROR_SANDBOX", "MIRROR_FETCH")
    return {
        "workspace": [settings.workspace] if settings.workspace else [],
        **{name: settings.entries(name) for name in allowing},
    }


def commands(table: Table, s: Proposing) -> Table:
    if not (s.settings.workspace or s.settings.get("MIRROR_FETCH")):
        return table
    from .table import offered

    return {**table, **offered(s)}


def sys(s: Context, compact: bool) -> str | None:
    if not s.settings.workspace:
        return None
    from . import briefing

    return briefing.instructions(s)


def view(seen: Json, s: Context) -> Json:
    if not s.settings.workspace:
        return seen
    from . import briefing

    return {**briefing.listing(s), **seen}


def before_ask(s: Context, tag: str) -> None:
    if tag != "propose" or not s.settings.workspace:
        return
    from .guard import require_narrow

    require_narrow(s.settings, s.settings.workspace)
    if not (s.robot or s.task or s.settings.get("MIRROR_GOAL")):
        raise BadInput('a workspace needs a task; give one with `do "TEXT"`, or follow up with `say --reopen TEXT`')


def hold(item: Json, s: Context) -> Json:
    if s.in_batch or "undoing" not in s.scratch:
        return item
    from . import undo

    return undo.with_remarks(item, s)


def after_run(s: Approving, command: Json, before: Pose) -> None:
    if s.outcome in ("ran", "not-ran") and s.settings.workspace:
        from . import applying

        applying.after_a_crash(s)


def status(info: Json, s: Context) -> Json:
    if not s.settings.workspace:
        return info
    folder, home = s.settings.workspace, s.settings.home
    return {**info, "workspace": {"folder": folder, "home": home, "summary": f"{folder}, with its home in {home}"}}


def cli() -> list["Verb"]:
    from . import verbs

    return verbs.declared()
