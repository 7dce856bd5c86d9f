"""The verbs `do` and `undo`."""

import sys
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from mirrorbot import Json
from mirrorbot.gate import inbox, journal
from mirrorbot.gate.items import Item, already_pending
from mirrorbot.gate.operation import Operation
from mirrorbot.gate.running import in_doubt
from mirrorbot.lib.errors import BadInput, MirrorError
from mirrorbot.plugin.context import Context
from mirrorbot.plugin.controls import Control
from mirrorbot.plugin.verbs import Report, Verb
from mirrorbot.ui import terminal

if TYPE_CHECKING:
    from mirrorbot import Bot

ITEMS_WITH_A_BUTTON = 30


def declared() -> list[Verb]:
    which: dict[str, Json] = {
        "id": {"nargs": "?", "metavar": "ID", "help": "this item, rather than the latest that changed files"},
        "--task": {"action": "store_true", "help": "every item of the task"},
    }
    return [
        Verb("do", "carry out a task in the current folder", {"text": {"metavar": "TEXT"}}, do),
        Verb("undo", "propose the reverse of an item's file changes", which, undo, controls=_undo_buttons),
    ]


def do(bot: "Bot", text: str, then: list[str] | None = None) -> str:
    """`then` are tasks to follow it."""
    if not {"task", "drive"} <= bot.verbs().keys():
        raise BadInput("do needs the steer layer; add it to MIRROR_LAYERS")
    if not text.strip():
        raise BadInput('say what to do, as in: do "Sort these files by kind"')
    from .guard import require_narrow

    require_narrow(bot.settings, bot.settings.folder)
    bot.work_here()
    info = bot.status()
    if info["unknown"]:
        raise in_doubt(info["unknown"])
    if info["pending"]:  # before the task is replaced, so that the earlier one can still be carried on
        raise already_pending(info["pending"])
    bot.call("task", text=text, **({} if then is None else {"then": then}))
    if sys.stdin.isatty() and sys.stdout.isatty():
        return str(bot.call("drive")["result"])
    with terminal.waiting(f"asking {bot.settings.model}"):
        return str(bot.propose()["result"])


def undo(bot: "Bot", id: str | None = None, task: bool = False, replaces: str | None = None) -> Report:
    from . import undo

    if not bot.settings.workspace:
        raise BadInput("there is no workspace here; go to a folder where `do` was used, or set MIRROR_WORKSPACE")
    if id is not None and task:
        raise BadInput("give an ID or --task, not both")
    bot = bot.as_agent(bot.read(lambda s: undo.agent_who_ran(s, id))) if id else bot
    if not replaces and (pending := bot.status()["pending"]):
        raise already_pending(pending)
    offered = bot.offer(bot.read(lambda s: undo.choose(s, id, task)), replaces)
    return Report(offered["result"], {}, offered)


def _undo_buttons(s: Any) -> list[Control]:
    if not s.settings.workspace:
        return []
    buttons = _own_undo_buttons(s, s.memo)
    for home in inbox.beneath(s.parts):
        with suppress(MirrorError):  # the inbox warns of a damaged one
            theirs = Operation(home, {**home.store.outline(), "pending": None})
            buttons += [
                each for each in _own_undo_buttons(theirs, s.memo.setdefault(home.settings.home, {})) if each.about
            ]
    return buttons


def _own_undo_buttons(s: Context, memo: Json) -> list[Control]:
    if s.state["started"]:
        return []
    from . import undo

    # The page asks often, and the answer changes only when an item has run.
    moment, (known_at, buttons) = (s.state.get(journal.LAST), s.task_id), memo.get("undo_buttons", (None, []))
    if known_at != moment:
        standing = list(undo.standing(s, ITEMS_WITH_A_BUTTON))
        buttons = [Control("Redo" if "undoes" in call else "Undo", {"id": id}, about=id) for id, call in standing]
        if any(call["task"] == s.task_id and "undoes" not in call for _, call in standing):
            buttons.append(Control("Undo the whole task", {"task": True}))
        memo["undo_buttons"] = moment, buttons
    if not (pending := s.state["pending"]):
        return list(buttons)
    question = f"This takes the place of \u201c{Item.of(pending).headline}\u201d, which is waiting and will not run."
    return [
        each._replace(arguments={**each.arguments, "replaces": pending["id"]}, confirm=question) for each in buttons
    ]
