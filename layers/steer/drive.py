"""`mirror.py drive`. Every call and every move follows a key, except the very first proposal."""

import sys
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from mirrorbot import Json
from mirrorbot.data.text import escape
from mirrorbot.gate.home import Home
from mirrorbot.gate.running import in_doubt
from mirrorbot.gate.status import is_at_goal
from mirrorbot.lib.errors import BadInput, Failed, GateClosed, MirrorError, OutcomeUnknown
from mirrorbot.model.budget import BudgetSpent
from mirrorbot.robot import drawing
from mirrorbot.ui import cards, deciding, terminal
from mirrorbot.ui.keyboard import Keyboard

if TYPE_CHECKING:
    from mirrorbot import Bot


class GaveUp(Failed):
    pass


class Drive:
    def __init__(self, bot: "Bot", keyboard: Keyboard) -> None:
        self._bot, self._keyboard = bot, keyboard
        self.may_ask = True
        self._struck: dict[str, list[int]] = {}
        """By the ID of the item that they were struck out of."""
        self._objections: dict[str, str] = {}
        """By ID: why an approval was turned down. Shown below the item, which may fill the screen."""

    def loop(self) -> str:
        """Returns the parting line."""
        while True:
            info = self._bot.status()
            if info["unknown"]:
                raise in_doubt(info["unknown"])
            try:
                if ending := self.act_on(self.choose(info), info) if info["pending"] else self._between_items(info):
                    return ending
            except (BudgetSpent, OutcomeUnknown, GaveUp):
                raise
            except MirrorError as error:
                self.object_to(info, error)

    def object_to(self, info: Json, error: MirrorError) -> None:
        deciding.show_error(error)
        self.may_ask = False
        if isinstance(error, GateClosed) and info["pending"]:
            self._objections = {info["pending"]["id"]: f"\n{error.line}"}

    def answer(self, info: Json) -> None:
        if info["question"] and (answer := self._keyboard.line(f"{escape(info['question'])}\nyour answer: ")):
            self._do("say", text=answer)

    def _between_items(self, info: Json) -> str | None:
        if is_at_goal(info):
            return f"{self._map(info)}the goal is reached; `reset` starts a new run"
        is_over = is_finished(self._bot, info)
        if self.may_ask and not is_over:
            self.answer(info)
            self._propose()
            return None
        menu, keys = "[p]ropose  [s]ay  [t]ask  [q]uit", "pstq"
        if is_over:
            menu, keys = (menu, keys) if info.get("robot", True) else ("[s]ay  [t]ask  [q]uit", "stq")
            menu = f"{_task(info)}this task is over: s follows up on it, and t starts another\n{menu}"
        key = self._keyboard.choose(menu, keys)
        self.may_ask = False
        if key == "p":
            self._propose()
        elif key == "s":
            self.may_ask = self.type("say", "text", reopen=is_over) and is_over
        elif key == "t":
            self.type("task", "text")
        return "left off here; `drive` picks it up" if key == "q" else None

    def _propose(self) -> None:
        with terminal.waiting(f"asking {self._bot.settings.model}"):
            self._bot.propose()

    def choose(
        self, info: Json, heading: str = "", more_keys: str = "", until: Callable[[], bool] | None = None
    ) -> str:
        item, struck = info["pending"], self._struck.get(info["pending"]["id"], [])
        above = f"\n{heading}{self._map(info, struck)}{_task(info)}"
        below = f"{self._objections.pop(item['id'], '')}\n{_cost(info)}"
        keys = f"[a]pprove  [d]eny  [e]dit  [s]ay{more_keys}  [q]uit"
        return deciding.choose(self._keyboard, item, struck, (above, below, keys), until)

    def act_on(self, key: str, info: Json) -> str | None:
        """Returns the parting line, if that ends the drive."""
        item, struck = info["pending"], self._struck.get(info["pending"]["id"], [])
        self.may_ask = key in ("a", "d") and self._bot.read(lambda s: Home(s.parts).goes_on_after(item["id"]))
        if key == "a":
            return self._approve(info, struck)
        if key == "d" and (reason := deciding.reason(self._keyboard)) is not None:
            deciding.show(self._bot.deny(item["id"], reason)["result"])
        elif key == "x":
            self._struck = {item["id"]: deciding.strike_out(self._keyboard, self._bot, item["id"], struck)}
        elif key == "e":
            self.type("edit", "command", id=item["id"])
        elif key == "s":
            self.type("say", "text")
        return f"{item['id']} is still pending; `drive` picks it up" if key == "q" else None

    def _approve(self, info: Json, struck: list[int]) -> str | None:
        with terminal.waiting("running") as say_how_far:
            report = self._bot.approve(info["pending"]["id"], struck, progress=say_how_far)
        if cards.count_of(info["pending"]) > 1 and info["pending"]["steps"]:
            terminal.write(sys.stdout, self._map(report))
        deciding.show(report["result"])
        was_open = info["task"] and not info["task"]["outcome"]
        ending = was_open and (report.get("task") or {}).get("outcome")
        if ending == "give_up":
            raise GaveUp("the model gave up; `task TEXT` sets another task")
        return "the task is done; `drive` again follows up on it" if ending else None

    def type(self, verb: str, argument: str, **more: object) -> bool:
        """Whether anything was typed."""
        if text := self._keyboard.line(f"{verb} ({'JSON; ' if verb == 'edit' else ''}Enter to go back): "):
            self._do(verb, **{argument: text}, **more)
        return bool(text)

    def _do(self, verb: str, **arguments: object) -> None:
        report = self._bot.call(verb, **arguments)
        if verb != "edit":  # the new item is about to be shown in full
            deciding.show(report["result"])

    def _map(self, info: Json, struck: Sequence[int] = ()) -> str:
        try:
            return f"{drawing.draw(self._bot.scene(struck))}\n" if info.get("robot", True) else ""
        except BadInput as error:  # a bad map must not stand in the way of denying
            return f"{escape(str(error))}\n"


def is_finished(bot: "Bot", info: Json) -> bool:
    return bool(info["task"] and info["task"]["outcome"]) and not bot.settings.get("MIRROR_GOAL")


def _task(info: Json) -> str:
    task = info["task"] and info["task"]["summary"]
    return "".join(f"{label}: {escape(text)}\n" for label, text in (("task", task), ("plan", info["plan"])) if text)


def _cost(info: Json) -> str:
    if "tokens" not in info or "tokens" not in info["pending"]:
        return ""
    limit = f", budget {info['budget']['summary']}" if info["budget"] else ""
    return f"tokens {info['pending']['tokens']['summary']}; this run {info['tokens']['summary']}{limit}\n"
