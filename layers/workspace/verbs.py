"""The verbs `do`, `undo`, `diff`, `apply` and `programs`."""

import os
import sys
from collections.abc import Sequence
from contextlib import suppress

from . import task_changes
from .drafts import DraftMirror
from .guard import require_narrow
from .homes import advice_on_an_earlier_folder
from .mirroring import REVIEW, started_programs, stop_programs
from .undo import choose
from mirrorbot import BadInput, Bot, Json, Report
from mirrorbot.data.text import brief, escape
from mirrorbot.lib import user_files
from mirrorbot.model.endpoint import Endpoint
from mirrorbot.plugin.context import Approving, Context
from mirrorbot.plugin.controls import Attachment
from mirrorbot.ui import key_loop, keyboard, terminal


def do(
    bot: Bot,
    text: str | None = None,
    goes_on: bool = False,
    then: list[str] | None = None,
    first: Json | None = None,
    files: Sequence[Attachment] = (),
) -> str | Report:
    """`then` are tasks to follow it. `first` is a command of the person's, to offer before the model is asked."""
    if not ((steer := bot.layer("steer")) and {"task", "drive"} <= bot.verbs().keys()):
        raise BadInput("do needs the steer layer; add it to MIRROR_LAYERS")
    text = _piped_task() if text == "-" and bot.via == "cli" else text
    if not (text.strip() if text is not None else goes_on or keyboard.is_available()):
        raise BadInput('say what to do, as in: do "Sort these files by kind"')
    if goes_on:
        _require_a_workspace(bot)
    require_narrow(bot.settings, bot.settings.folder)
    # These come first, so that a task which cannot start does not take the place of another.
    if bot.settings.problem:
        raise bot.settings.problem
    Endpoint(bot.read(lambda s: s.settings) if goes_on else bot.settings).key()  # a task keeps its provider
    if goes_on:
        _take_up_the_latest(bot, text)
    elif text is not None:
        _begin(bot, text, then, files)
    elif not bot.settings.workspace:
        bot.work_here()
    if first:
        offered = bot.offer(first)
        if not key_loop.is_interactive(bot):
            return str(offered["result"])
    if keyboard.is_available() and then is not None:
        return str(bot.call("drive")["result"])
    if keyboard.is_available():
        parting = steer.converse(bot, is_new=text is None and not goes_on, with_recap=goes_on)
        return Report(parting, {"next_step": ""})
    if goes_on and (pending := bot.status()["pending"]):
        return f"pending {pending['id']}: {pending['text']}"
    if goes_on and not bot.read(lambda s: s.task):
        raise BadInput("the latest task is over", 'follow up on it with `do --continue "TEXT"`')
    with terminal.asking(bot.model) as on_text:
        return str(bot.propose(on_text=on_text, progress=terminal.step)["result"])


def _piped_task() -> str:
    """Read the task from stdin. Then reconnect stdin to the terminal, if the output goes to one."""
    if len(data := sys.stdin.buffer.read(user_files.MIB + 1)) > user_files.MIB:
        raise BadInput("the piped task is over 1 MiB", "save it as a file, and name that in the task")
    try:
        text = user_files.decode(data)
    except ValueError as error:
        raise BadInput(f"the piped task: {error}") from None
    if sys.stdout.isatty() and not sys.stdin.isatty():
        with suppress(OSError), open("/dev/tty", "rb") as tty:
            os.dup2(tty.fileno(), sys.stdin.fileno())
    return text


def _begin(bot: Bot, text: str, then: list[str] | None, files: Sequence[Attachment]) -> None:
    if not (bot.settings.workspace and bot.read(lambda s: s.lasting)):  # a screen that is open stays in its workspace
        bot.work_here()
    bot.read(lambda s: s.require_room_for_a_task())
    more: Json = {**({} if then is None else {"then": then}), **({"files": files} if files else {})}
    started = bot.call("task", text=text, **more)
    warn = bot.read(lambda s: s.warn)
    for line in started["result"].split("\n")[1:]:  # such as what it has withdrawn
        warn(line)


def _take_up_the_latest(bot: Bot, message: str | None) -> None:
    def change(s: Context) -> None:
        own = [task for task in s.history.tasks() if task.agent == s.agent.name and not task.parent]
        if not own:
            raise BadInput("there is no task to continue", 'give one with `do "TEXT"`')
        s.take_up(next((task for task in own if task.id == s.task_id), own[-1]))

    bot.update(change)
    if message is not None:
        bot.call("say", text=message, reopen=True)


def undo(
    bot: Bot, id: str | None = None, task: bool = False, replaces: str | None = None, with_later: bool = False
) -> Report:
    """With `task`, the ID is a task's. `with_later` also takes back the later items that stand in the way."""
    _require_a_workspace(bot)
    bot = bot.as_agent(bot.read(lambda s: _agent_who_ran(s, id))) if id and not task else bot
    if not replaces and (pending := bot.read(lambda s: s.pending)):
        raise pending.already_pending()
    return key_loop.decided_at_once(bot, bot.offer(bot.read(lambda s: choose(s, id, task, with_later)), replaces))


def diff(bot: Bot, id: str | None = None) -> Report:
    _require_a_workspace(bot)

    def look(s: Approving) -> str:
        task = s.history.find_task(id).id if id else s.task_id
        in_the_folder = task_changes.as_text(s, task)
        if task and (draft := DraftMirror(s, task)).exists and (in_the_draft := draft.as_text()):
            return "\n".join(filter(None, [in_the_folder, "in its draft, and not applied:", in_the_draft]))
        return in_the_folder or "this task has changed no file"

    return Report(bot.read(look), {"next_step": ""})


def apply(bot: Bot, path: str | None = None, replaces: str | None = None) -> Report:
    _require_a_workspace(bot)
    where = {} if not path else {"path": bot.settings.from_the_workspace(path)}
    return key_loop.decided_at_once(bot, bot.offer({"cmd": REVIEW, **where}, replaces=replaces))


def programs(bot: Bot, stop: str | None = None) -> Report:
    _require_a_workspace(bot)
    started = bot.read(started_programs)
    if stop is None:
        return Report("\n".join(escape(each["summary"]) for each in started) or "none is started", {"next_step": ""})
    if stop not in [each["name"] for each in started]:
        raise BadInput(f"no program {brief(stop)} is started")
    bot.read(lambda s: stop_programs(s, [stop]))
    return Report(f"stopped {escape(stop)}", {"next_step": "apply   (to review any last changes)"})


def _require_a_workspace(bot: Bot) -> None:
    if not bot.settings.workspace:
        usual = "go to a folder where `do` was used, or set MIRROR_WORKSPACE"
        raise BadInput("there is no workspace here", advice_on_an_earlier_folder(bot.settings) or usual)


def _agent_who_ran(s: Context, id: str) -> str:
    """Return the agent that ran an item, or the current one if that agent has been removed."""
    item = s.history.find(id)
    return item.agent if item and item.agent in s.history.agents() else s.agent.name
