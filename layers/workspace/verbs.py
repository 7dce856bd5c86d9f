"""The verbs `do`, `undo` and `apply`."""

import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING

from .guard import require_narrow
from .homes import word_on_an_earlier_folder
from .mirroring import REVIEW
from .undo import ChangeLog, choose
from mirrorbot import BadInput, Control, Report
from mirrorbot.lib.settings import MAIN
from mirrorbot.model.endpoint import Endpoint
from mirrorbot.plugin.context import Context
from mirrorbot.store.records import BY_A_PROGRAM, PENDING, UNKNOWN, Item, Kind
from mirrorbot.ui import terminal

if TYPE_CHECKING:
    from mirrorbot import Bot

ITEMS_WITH_A_BUTTON = 30


def do(bot: "Bot", text: str, then: list[str] | None = None) -> str:
    """`then` are tasks to follow it."""
    if not {"task", "drive"} <= bot.verbs().keys():
        raise BadInput("do needs the steer layer; add it to MIRROR_LAYERS")
    if not text.strip():
        raise BadInput('say what to do, as in: do "Sort these files by kind"')
    require_narrow(bot.settings, bot.settings.folder)
    # These come first, so that a task which cannot start does not take the place of another.
    if bot.settings.problem:
        raise bot.settings.problem
    Endpoint(bot.settings).key()
    bot.work_here()
    bot.read(_require_room_for_a_task)
    started = bot.call("task", text=text, **({} if then is None else {"then": then}))
    for line in started["result"].split("\n")[1:]:  # such as what it has withdrawn
        terminal.warn(line)
    if sys.stdin.isatty() and sys.stdout.isatty():
        return str(bot.call("drive")["result"])
    with terminal.asking(bot.model) as on_text:
        return str(bot.propose(on_text=on_text)["result"])


def undo(bot: "Bot", id: str | None = None, task: bool = False, replaces: str | None = None) -> Report:
    _require_a_workspace(bot)
    if id is not None and task:
        raise BadInput("give an ID or --task, not both")
    bot = bot.as_agent(bot.read(lambda s: _agent_who_ran(s, id))) if id else bot
    if not replaces and (pending := bot.read(lambda s: s.pending)):
        raise pending.already_pending()
    offered = bot.offer(bot.read(lambda s: choose(s, id, task)), replaces)
    return Report(offered["result"], {}, offered)


def apply(bot: "Bot", path: str | None = None) -> Report:
    _require_a_workspace(bot)
    offered = bot.offer({"cmd": REVIEW, **({} if path is None else {"path": path})})
    return Report(offered["result"], {}, offered)


def _require_a_workspace(bot: "Bot") -> None:
    if not bot.settings.workspace:
        usual = "go to a folder where `do` was used, or set MIRROR_WORKSPACE"
        raise BadInput("there is no workspace here", word_on_an_earlier_folder(bot.settings) or usual)


def _require_room_for_a_task(s: Context) -> None:
    """This comes before the task is replaced, so that the earlier one can still be carried on."""
    if s.in_flight and s.in_flight.status == UNKNOWN:
        raise s.in_flight.in_doubt()
    is_a_review = s.pending and s.pending.origin.by == BY_A_PROGRAM  # withdrawn, a program's work would be lost
    if s.pending and (is_a_review or not s.pending.goes_with(s.task_id)):
        raise s.pending.already_pending()


def _agent_who_ran(s: Context, id: str) -> str:
    """If that agent has been removed since, this one takes its place."""
    item = s.history.find(id)
    return item.agent if item and item.agent in s.history.agents() else s.agent.name


def undo_buttons(s: Context) -> list[Control]:
    with s.history.frozen() as history:
        latest = [event.id for kind in (Kind.CHANGES, Kind.UNDONE) for event in history.events(kind, last=1)]
        moment, agents = (latest, s.task_id, history.meta("size", 0) if latest else 0), history.agents()
        waiting = {item.agent: item for item in history.open_items() if not item.owner}
    # The page asks often, and the answer changes only when the history has.
    known_at, buttons = s.memo.get("undo buttons", (None, []))
    if known_at != moment:
        s.memo["undo buttons"] = moment, (buttons := list(_buttons_by_agent(s)))
    placed = ((waiting.get(agent if agent in agents else s.agent.name), button) for agent, button in buttons)
    return [_in_place_of(item, button) for item, button in placed if not item or item.status == PENDING]


def _buttons_by_agent(s: Context) -> Iterator[tuple[str, Control]]:
    if not (items := s.history.latest_with_changes(ITEMS_WITH_A_BUTTON)):
        return
    log = ChangeLog(s, after=s.history.events(Kind.CHANGES, item=items[-1])[0].id - 1)
    ours = (call for call in log.in_effect if call.has_bulk and s.agent.name in (MAIN, call.agent))
    for id, call in {call.item or "": call for call in ours}.items():
        yield call.agent, Control("Redo" if "undoes" in call.data else "Undo", {"id": id}, about=id)
    if any(call.has_bulk for call in log.work_of_task(s)):
        yield s.agent.name, Control("Undo the whole task", {"task": True})


def _in_place_of(pending: Item | None, button: Control) -> Control:
    if not pending:
        return button
    question = f"This takes the place of \u201c{pending.headline}\u201d, which is waiting and will not run."
    return button._replace(arguments={**button.arguments, "replaces": pending.id}, confirm=question)
