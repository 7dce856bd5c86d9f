"""Layer 11: real work in a folder, with diffs, a sandbox and undo. With no workspace it changes nothing.

A command that changes files works out its `Change`s on a picture of the folder (tree.py) when it is proposed. Those
are what is shown, what is checked again at approval, what is saved as an event before it is done, and what `undo`
reverses.
"""

from types import ModuleType
from typing import cast

from . import applying, guard, homes, plan, prompt, undo, verbs
from mirrorbot import BadInput, Command, Json, Remedy, Verb, hook
from mirrorbot.lib.settings import MAIN, Settings
from mirrorbot.plugin.commands import Table
from mirrorbot.plugin.context import Approving, Context, Proposing
from mirrorbot.robot.pose import Pose

_ALLOWING = ("MIRROR_RUN", "MIRROR_RUN_NETWORK", "MIRROR_SANDBOX", "MIRROR_FETCH")
SETTINGS = ("MIRROR_WORKSPACE", "MIRROR_RUN_TIMEOUT", *_ALLOWING)
COUNTS_CALLS = False


@hook
def choose_home(settings: Settings) -> None:
    homes.choose(settings)


@hook
def adopt_folder(settings: Settings, for_good: bool) -> bool:
    homes.adopt(settings, for_good)
    return True


@hook
def robot_wanted(settings: Settings) -> bool | None:
    return False if settings.workspace else None


@hook
def rights(settings: Settings) -> dict[str, list[str]]:
    folders = [settings.workspace] if settings.workspace else []
    return {"workspace": folders, **{name: settings.entries(name) for name in _ALLOWING}}


def commands(table: Table, s: Proposing) -> Table:
    return {**table, **_table().offered(s)} if s.settings.workspace or s.settings.get("MIRROR_FETCH") else table


@hook
def find_command(s: Context, name: str) -> Command:
    return cast(Command, _table().ANY_COMMAND)


def sys(s: Context, compact: bool) -> str | None:
    return prompt.instructions(s) if s.settings.workspace else None


def view(seen: Json, s: Context) -> Json:
    return {**prompt.listing(s), **seen} if s.settings.workspace else seen


def before_ask(s: Context, tag: str) -> None:
    if not s.settings.workspace:
        return
    if not (s.agent.last_proposed or s.memo.get("has begun")) and s.agent.name == MAIN:
        s.memo["has begun"] = True
        if word := homes.word_on_an_earlier_folder(s.settings):
            s.warn(word)
    if tag != "propose":
        return
    guard.require_narrow(s.settings, s.settings.workspace)
    if not (s.robot or s.task or s.settings.get("MIRROR_GOAL")):
        remedy = Remedy('give one with `do "TEXT"`, or follow up with `say --reopen TEXT`', "task")
        raise BadInput("a workspace needs a task", remedy)


def hold(item: Json, s: Context) -> Json:
    return item if s.in_batch else plan.with_its_cost_in_undos(undo.with_remarks(item, s), s)


def after_run(s: Approving, command: Json, before: Pose) -> None:
    if s.outcome in ("ran", "not-ran") and s.settings.workspace:
        applying.remove_drafts(s)


def status(info: Json, s: Context) -> Json:
    if not s.settings.workspace:
        return info
    folder, home = s.settings.workspace, s.settings.home
    return {**info, "workspace": {"folder": folder, "home": home, "summary": f"{folder}, with its home in {home}"}}


def cli() -> list[Verb]:
    return verbs.declared()


def _table() -> ModuleType:
    """The commands are imported only where there is a workspace."""
    from . import table

    return table
