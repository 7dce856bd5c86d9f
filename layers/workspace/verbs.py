"""The verbs `do`, `undo`, `diff` and `apply`."""

import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from typing import TYPE_CHECKING

from . import task_changes
from .drafts import DraftMirror
from .guard import require_narrow
from .homes import word_on_an_earlier_folder
from .mirroring import REVIEW
from .undo import ChangeLog, choose
from mirrorbot import BadInput, Control, Json, Report
from mirrorbot.lib import user_files
from mirrorbot.lib.settings import MAIN
from mirrorbot.model.endpoint import Endpoint
from mirrorbot.plugin.context import Approving, Context
from mirrorbot.store.records import PENDING, Item, Kind
from mirrorbot.ui import key_loop, keyboard, terminal

if TYPE_CHECKING:
    from mirrorbot import Bot

ITEMS_WITH_A_BUTTON = 30


def do(
    bot: "Bot", text: str | None = None, goes_on: bool = False, then: list[str] | None = None, first: Json | None = None
) -> str | Report:
    """`then` are tasks to follow it. `first` is a command of the person's, to offer before the model is asked."""
    if not ((steer := bot.layer("steer")) and {"task", "drive"} <= bot.verbs().keys()):
        raise BadInput("do needs the steer layer; add it to MIRROR_LAYERS")
    text = _piped_task() if text == "-" and bot.via == "cli" else text
    if not (text.strip() if text is not None else goes_on or keyboard.is_at_hand()):
        raise BadInput('say what to do, as in: do "Sort these files by kind"')
    if goes_on:
        _require_a_workspace(bot)
    require_narrow(bot.settings, bot.settings.folder)
    # These come first, so that a task which cannot start does not take the place of another.
    if bot.settings.problem:
        raise bot.settings.problem
    Endpoint(bot.settings).key()
    if goes_on:
        _take_up_the_latest(bot, text)
    elif text is not None:
        _begin(bot, text, then)
    elif not bot.settings.workspace:
        bot.work_here()
    if first:
        offered = bot.offer(first)
        if not key_loop.is_interactive(bot):
            return str(offered["result"])
    if keyboard.is_at_hand() and then is not None:
        return str(bot.call("drive")["result"])
    if keyboard.is_at_hand():
        parting = steer.converse(bot, is_new=text is None and not goes_on, with_recap=goes_on)
        return Report(parting, {"next_step": ""})
    if goes_on and (pending := bot.status()["pending"]):
        return f"pending {pending['id']}: {pending['text']}"
    if goes_on and not bot.read(lambda s: s.task):
        raise BadInput("the latest task is over", 'follow up on it with `do --continue "TEXT"`')
    with terminal.asking(bot.model) as on_text:
        return str(bot.propose(on_text=on_text, progress=terminal.step)["result"])


def _piped_task() -> str:
    """Afterwards the keys come from the terminal again, if the output goes to one."""
    try:
        text = user_files.decode(sys.stdin.buffer.read(user_files.MIB))
    except ValueError as error:
        raise BadInput(f"the piped task: {error}") from None
    if sys.stdout.isatty() and not sys.stdin.isatty():
        with suppress(OSError), open("/dev/tty", "rb") as tty:
            os.dup2(tty.fileno(), sys.stdin.fileno())
    return text


def _begin(bot: "Bot", text: str, then: list[str] | None) -> None:
    if not (bot.settings.workspace and bot.read(lambda s: s.lasting)):  # a screen that is open stays in its workspace
        bot.work_here()
    bot.read(lambda s: s.require_room_for_a_task())
    started = bot.call("task", text=text, **({} if then is None else {"then": then}))
    for line in started["result"].split("\n")[1:]:  # such as what it has withdrawn
        terminal.warn(line)


def _take_up_the_latest(bot: "Bot", message: str | None) -> None:
    def change(s: Context) -> None:
        own = [task for task in s.history.tasks() if task.agent == s.agent.name and not task.parent]
        if not own:
            raise BadInput("there is no task to continue", 'give one with `do "TEXT"`')
        s.take_up(next((task for task in own if task.id == s.task_id), own[-1]))

    bot.update(change)
    if message is not None:
        bot.call("say", text=message, reopen=True)


def undo(bot: "Bot", id: str | None = None, task: bool = False, replaces: str | None = None) -> Report:
    """With `task`, the ID is a task's."""
    _require_a_workspace(bot)
    bot = bot.as_agent(bot.read(lambda s: _agent_who_ran(s, id))) if id and not task else bot
    if not replaces and (pending := bot.read(lambda s: s.pending)):
        raise pending.already_pending()
    return key_loop.decided_at_once(bot, bot.offer(bot.read(lambda s: choose(s, id, task)), replaces))


def diff(bot: "Bot", id: str | None = None) -> Report:
    _require_a_workspace(bot)

    def look(s: Approving) -> str:
        task = s.history.find_task(id).id if id else s.task_id
        in_the_folder = task_changes.as_text(s, task)
        if task and (draft := DraftMirror(s, task)).exists and (in_the_draft := draft.as_text()):
            return "\n".join(filter(None, [in_the_folder, "in its draft, and not applied:", in_the_draft]))
        return in_the_folder or "this task has changed no file"

    return Report(bot.read(look), {"next_step": ""})


def apply(bot: "Bot", path: str | None = None) -> Report:
    _require_a_workspace(bot)
    where = {} if path is None else {"path": bot.settings.from_the_workspace(path)}
    return key_loop.decided_at_once(bot, bot.offer({"cmd": REVIEW, **where}))


def _require_a_workspace(bot: "Bot") -> None:
    if not bot.settings.workspace:
        usual = "go to a folder where `do` was used, or set MIRROR_WORKSPACE"
        raise BadInput("there is no workspace here", word_on_an_earlier_folder(bot.settings) or usual)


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
    if any(call.has_bulk for call in log.work_of_task(s, s.task_id)):
        yield s.agent.name, Control("Undo the whole task", {"task": True})


def _in_place_of(pending: Item | None, button: Control) -> Control:
    if not pending:
        return button
    question = f"This takes the place of \u201c{pending.headline}\u201d, which is waiting and will not run."
    return button._replace(arguments={**button.arguments, "replaces": pending.id}, confirm=question)
