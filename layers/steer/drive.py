"""`mirror.py drive`. Every call and every move follows a key, except the very first proposal."""

import sys
from typing import TYPE_CHECKING

from .keyboard import Keyboard
from mirrorbot import Json, drawing, terminal
from mirrorbot.budget import BudgetSpent
from mirrorbot.errors import BadInput, Failed, MirrorError, OutcomeUnknown
from mirrorbot.running import in_doubt
from mirrorbot.text import escape

if TYPE_CHECKING:
    from mirrorbot import Bot


class GaveUp(Failed):
    pass


class Drive:
    def __init__(self, bot: "Bot", keyboard: Keyboard) -> None:
        self._bot, self._keyboard = bot, keyboard
        self._may_ask = True

    def loop(self) -> str:
        """Returns the parting line."""
        while True:
            info = self._bot.status()
            if info["unknown"]:
                raise in_doubt(info["unknown"])
            try:
                if ending := self._decide(info) if info["pending"] else self._between_items(info):
                    return ending
            except (BudgetSpent, OutcomeUnknown, GaveUp):
                raise
            except MirrorError as error:
                terminal.error(error.line)
                self._may_ask = False

    def _between_items(self, info: Json) -> str | None:
        if _is_at_goal(info):
            return f"{self._map(info)}the goal is reached; `reset` starts a new run"
        if self._may_ask:
            if info["question"] and (answer := self._keyboard.line(f"{escape(info['question'])}\nyour answer: ")):
                self._do("say", text=answer)
            with terminal.waiting(f"asking {self._bot.settings.model}"):
                self._bot.propose()
            return None
        key = self._keyboard.choose("[p]ropose  [s]ay  [t]ask  [q]uit", "pstq")
        if key in "st":
            self._type("say" if key == "s" else "task", "text")
        self._may_ask = key == "p"
        return "left off here; `drive` picks it up" if key == "q" else None

    def _decide(self, info: Json) -> str | None:
        item = info["pending"]
        keys = "[a]pprove  [d]eny  [e]dit  [s]ay  [q]uit"
        screen = f"\n{self._map(info)}{_task(info)}pending {item['id']}: {item['text']}\n{_cost(info)}{keys}"
        key = self._keyboard.choose(screen, "adesq")
        self._may_ask = key in "ad"
        if key == "a":
            return self._approve(item)
        if key == "d" and (reason := self._keyboard.line("reason (Enter for none, Ctrl-D to go back): ")) is not None:
            _show(self._bot.deny(item["id"], reason))
        elif key == "e":
            self._type("edit", "command", id=item["id"])
        elif key == "s":
            self._type("say", "text")
        return f"{item['id']} is still pending; `drive` picks it up" if key == "q" else None

    def _approve(self, item: Json) -> str | None:
        with terminal.waiting("running"):
            report = self._bot.approve(item["id"])
        _show(report)
        name = item["command"]["cmd"] if "task" in item else ""
        if name == "give_up":
            raise GaveUp("the model gave up; `task TEXT` sets another task")
        return "the task is done" if name == "done" else None

    def _type(self, verb: str, argument: str, **more: str) -> None:
        if text := self._keyboard.line(f"{verb} ({'JSON; ' if verb == 'edit' else ''}Enter to go back): "):
            self._do(verb, **{argument: text}, **more)

    def _do(self, verb: str, **arguments: str) -> None:
        report = self._bot.call(verb, **arguments)
        if verb != "edit":  # the new item is about to be shown in full
            _show(report)

    def _map(self, info: Json) -> str:
        try:
            return f"{drawing.draw(self._bot.scene())}\n" if info.get("robot", True) else ""
        except BadInput as error:  # a bad map must not stand in the way of denying
            return f"{escape(str(error))}\n"


def _is_at_goal(info: Json) -> bool:
    has_task = info["task"] and not info["task"]["outcome"]
    return bool(info.get("goal_reached")) and not has_task and info.get("robot", True)


def _task(info: Json) -> str:
    task = info["task"] and info["task"]["summary"]
    return "".join(f"{label}: {escape(text)}\n" for label, text in (("task", task), ("plan", info["plan"])) if text)


def _cost(info: Json) -> str:
    if "tokens" not in info or "tokens" not in info["pending"]:
        return ""
    limit = f", budget {info['budget']['summary']}" if info["budget"] else ""
    return f"tokens {info['pending']['tokens']['summary']}; this run {info['tokens']['summary']}{limit}\n"


def _show(report: Json) -> None:
    terminal.write(sys.stdout, report["result"], terminal.BOLD)
