"""The commands that start with a slash, wherever a message can be typed."""

import re
import sys
from collections.abc import Callable
from typing import NamedTuple
from urllib.parse import urlsplit

from mirrorbot import BadInput, Bot, Json
from mirrorbot.data.text import did_you_mean, escape
from mirrorbot.lib.settings import FROM_A_FLAG, MAIN
from mirrorbot.model.endpoint import Endpoint
from mirrorbot.ui import cards, terminal, viewers
from mirrorbot.ui.keyboard import Keyboard

HELP = """\
/new [TEXT]      start another task
/draft [TEXT]    let the model work alone in a copy, on this task or on a new one
/tasks [ID]      list every task, or take that one up
/undo [task|ID]  take back the latest change to files, all of this task's, or an item's
/diff            show what this task has changed
/model [NAME]    show the model, or switch to another
/cost            show what this task has cost
/plan            show the model's plan
/quit            leave, as Ctrl-D does

Enter sends. Alt-Enter, or a backslash before Enter, adds a line. The up arrow brings back an earlier message.
While the model works, Esc or Ctrl-C interrupts it, and what you type becomes the next message."""
TASKS_LISTED = 20


class LoopRequest(NamedTuple):
    """What a slash command asks the loop to do."""

    quits: bool = False
    new_task: str | None = None
    """The text of a task to start, or "" if the next message will be its text."""
    has_other_task: bool = False
    has_a_draft: bool = False


def is_command(text: str) -> bool:
    return bool(re.match(r"/[A-Za-z]*(\s|$)", text))


def must_wait_for_the_model(text: str) -> bool:
    """Return whether the text is a command that cannot run during a model call."""
    if not is_command(text):
        return False
    name, *rest = text.split(maxsplit=1)
    command = _canonical(name)
    return command in ("/new", "/draft", "/undo", "/diff") or (command == "/tasks" and bool(rest))


def _canonical(name: str) -> str:
    return {"/": "/help", "/exit": "/quit", "/clear": "/new"}.get(name.lower(), name.lower())


class Commands:
    def __init__(self, bot: Bot, keyboard: Keyboard) -> None:
        self._bot, self._keyboard = bot, keyboard

    def run(self, text: str) -> LoopRequest:
        known: dict[str, Callable[[str], LoopRequest | None]] = {
            "/help": lambda _: _say(HELP),
            "/new": self._new,
            "/draft": self._draft,
            "/tasks": self._tasks,
            "/undo": self._undo,
            "/diff": self._diff,
            "/model": self._model,
            "/cost": self._cost,
            "/plan": lambda _: _say(self._bot.status()["plan"] or "the model has noted no plan"),
            "/quit": lambda _: LoopRequest(quits=True),
        }
        name, *rest = text.split(maxsplit=1)
        if not (command := known.get(_canonical(name))):
            cause = f"there is no command {name}{did_you_mean(name, known)}"
            raise BadInput(cause, "/help lists them; to send it as a message, start it with a space")
        return command("".join(rest).strip()) or LoopRequest()

    def _new(self, text: str) -> LoopRequest:
        self._bot.read(lambda s: s.require_room_for_a_task())
        return LoopRequest(new_task=text)

    def _draft(self, text: str) -> LoopRequest:
        self._bot.call("draft", text=text or None)
        return LoopRequest(has_a_draft=True)

    def _tasks(self, words: str) -> LoopRequest | None:
        if id := words.removeprefix("resume").strip():
            _say("\n".join(self._bot.call("tasks", action="resume", id=id)["result"].split("\n")[1:]))
            return LoopRequest(has_other_task=True)
        lines = self._bot.call("tasks")["result"].split("\n")
        if (earlier := len(lines) - TASKS_LISTED) > 0:
            lines = [f"[{earlier} earlier ones; `tasks` lists all]", *lines[earlier:]]
        _say("\n".join([*lines, "/tasks ID takes one up"]))
        return None

    def _undo(self, words: str) -> None:
        """Propose an undo. It replaces a pending proposal, but never a review."""
        self._bot.read(lambda s: s.require_room_for_a_task())
        waiting = self._bot.read(lambda s: s.pending and s.pending.id)
        which: Json = {"task": True} if words in ("task", "--task") else {"id": words or None}
        self._bot.call("undo", **which, replaces=waiting)
        _say(f"{waiting} is withdrawn, to make room for the undo" if waiting else "")

    def _diff(self, words: str) -> None:
        text = self._bot.call("diff", id=words or None)["result"]
        if text.count("\n") < (terminal.size_of(sys.stdout) or terminal.USUAL_SIZE)[1] - 2:
            return _say(text)
        return viewers.page(text, self._keyboard, self._bot.settings)

    def _model(self, name: str) -> None:
        if len(name.split()) > 1:
            raise BadInput("a model's name is one word")
        if name:
            for agent in self._bot.read(lambda s: {MAIN, *s.history.agents()}):  # each has its own copy of the settings
                self._bot.as_agent(agent).settings.override(FROM_A_FLAG, MIRROR_MODEL=name)
        where = self._bot.read(lambda s: urlsplit(Endpoint(s.settings).url).hostname)
        for_good = f"; `config set model {name}` keeps it" if name else ""
        model, usual = self._bot.model, self._bot.settings.model
        later = f"; a new task gets {usual}" if usual != model else ""
        _say(escape(f"the model is {model}, at {where}{later}{for_good}"))

    def _cost(self, _: str) -> None:
        if "tokens" not in (info := self._bot.status()):
            raise BadInput("counting needs the token_budget layer", "add it to MIRROR_LAYERS")
        sums = (("this task: tokens", "task_tokens"), ("all tasks: tokens", "tokens"), ("budget:", "budget"))
        _say("\n".join(f"{label} {info[key]['summary']}" for label, key in sums if info.get(key)))


def _say(text: str) -> None:
    if text:
        terminal.write(sys.stdout, text, cards.styles(), wraps=True)
