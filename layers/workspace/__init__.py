"""Work in a folder, with diffs, programs and undo.

Without a workspace, this layer changes nothing.

When a command that changes files is proposed, its `Change`s are worked out on an in-memory model of the folder
(tree.py). Those changes are shown, checked again at approval, saved as an event before they are made (applying.py), and
reversed by `undo`. Programs run in a copy of the folder (mirror/), and review.py turns what they change into calls.
"""

from collections.abc import Callable
from typing import Any, cast

from . import homes
from mirrorbot import Command, Finding, Json, Report, Verb, hook
from mirrorbot.lib.settings import Settings
from mirrorbot.plugin.commands import FollowUp, Table
from mirrorbot.plugin.context import Approving, Context, Proposing
from mirrorbot.store.records import Task

_ALLOWING = (("MIRROR_RUN", "any"), ("MIRROR_RUN_NETWORK", ""), ("MIRROR_SANDBOX", ""), ("MIRROR_FETCH", "public"))
SETTINGS = ("MIRROR_WORKSPACE", "MIRROR_RUN_TIMEOUT", "MIRROR_COPY_MB", *dict(_ALLOWING))
SETTINGS += ("MIRROR_SEARCH", "MIRROR_SEARCH_URL")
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
    allowed = {name: settings.entries(name) or ([usual] if usual and folders else []) for name, usual in _ALLOWING}
    return {"workspace": folders, **{name: [] if each == ["none"] else each for name, each in allowed.items()}}


def commands(table: Table, s: Proposing) -> Table:
    has_any = s.settings.workspace or s.settings.get("MIRROR_FETCH") or s.settings.get("MIRROR_SEARCH")
    return {**table, **_work().table.offered(s)} if has_any else table


@hook
def find_command(s: Context, name: str) -> Command:
    return cast(Command, _work().table.ANY_COMMAND)


def sys(s: Context, compact: bool) -> str | None:
    return _work().instructions(s) if s.settings.workspace else None


def view(seen: Json, s: Context) -> Json:
    if not s.settings.workspace:
        return seen
    programs = [each["summary"] for each in _work().started_programs(s)]
    return {**_work().prompt.listing(s), **({"programs": programs} if programs else {}), **seen}


def before_ask(s: Context, tag: str) -> None:
    if s.settings.workspace:
        _work().before_ask(s, tag)


def hold(item: Json, s: Context) -> Json:
    return _work().hold(item, s) if s.settings.workspace and not s.in_batch else item


@hook
def follow_up(s: Approving) -> FollowUp | None:
    return _work().follow_up(s) if s.settings.workspace else None


@hook
def after_item(s: Approving) -> None:
    if s.settings.workspace:
        _work().after_item(s)


def after_deny(s: Approving, command: Json, reason: str | None) -> None:
    if s.settings.workspace:
        _work().after_deny(s, command)


@hook
def task_ended(s: Context, task: Task) -> None:
    if s.settings.workspace:
        _work().task_ended(s, task)


@hook
def about_task(s: Context, task: Task) -> Json | None:
    return _work().task_changes.facts(s, task.id) if s.settings.workspace else None


@hook
def draft_mirror(s: Context, task: str) -> object:
    return _work().drafts.DraftMirror(s, task) if s.settings.workspace else None


@hook
def transfers(s: Context) -> object:
    return _work().file_transfers.Transfers(s) if s.settings.workspace else None


@hook
def mirror_programs(s: Context) -> object:
    return _work().shared_programs.Programs(s) if s.settings.workspace else None


def close(s: Context) -> None:
    """Stop the programs that a proxy's client has started, since it has no task whose end would stop them."""
    if names := s.memo.pop("started for a caller", None):
        _work().stop_programs(s, names)


def status(info: Json, s: Context) -> Json:
    if not s.settings.workspace:
        return info
    folder, home = s.settings.workspace, s.settings.home
    workspace = {"folder": folder, "home": home, "summary": f"{folder}, with its home in {home}"}
    return {**info, "workspace": workspace, "programs": _work().started_programs(s)}


@hook
def checkup(s: Context) -> list[Finding]:
    return list(_work().checkup(s))


def cli() -> list[Verb]:
    which: dict[str, Json] = {
        "id": {"nargs": "?", "metavar": "ID", "help": "this item, rather than the latest that changed files"},
        "--task": {"action": "store_true", "help": "every item of the current task, or of the task with that ID"},
    }
    what: dict[str, Json] = {
        "text": {"metavar": "TEXT", "nargs": "?", "help": "the task; - reads it from stdin; without it, you are asked"},
        "--continue": {"action": "store_true", "dest": "goes_on", "help": "take up the latest task; TEXT follows up"},
    }
    whose = {"id": {"nargs": "?", "metavar": "ID", "help": "this task, rather than the current one"}}
    where = {"path": {"nargs": "?", "metavar": "PATH", "help": "such as node_modules; else all that is not reviewed"}}
    name = {"--stop": {"metavar": "NAME", "help": "stop this one, with all its children"}}
    return [
        Verb("do", "work with the model in the current folder", what, _verb("do")),
        Verb("diff", "show what a task has changed", whose, _verb("diff"), controls=_controls("of_diff")),
        Verb(
            "undo",
            "take back an item's or a task's changes to files",
            which,
            _verb("undo"),
            controls=_controls("of_undo"),
        ),
        Verb(
            "apply",
            "propose changes that programs have left in the mirror",
            where,
            _verb("apply"),
            controls=_controls("of_apply"),
        ),
        Verb(
            "programs",
            "list the started programs, or stop one",
            name,
            _verb("programs"),
            controls=_controls("of_programs"),
        ),
    ]


def _verb(name: str) -> Callable[..., str | Report]:
    return lambda bot, **arguments: getattr(_work().verbs, name)(bot, **arguments)


def _controls(name: str) -> Callable[[Context], list[Any]]:
    return lambda s: list(getattr(_work().controls, name)(s)) if s.settings.workspace else []


def _work() -> Any:
    from . import work

    return work
