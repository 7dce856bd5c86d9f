"""`drive` in a home with agents. They think in the background, and their items come up one by one, oldest first."""

from collections import Counter
from contextlib import suppress
from typing import TYPE_CHECKING, NamedTuple

from .drive import Drive, GaveUp, is_finished
from mirrorbot.data.text import escape
from mirrorbot.gate import thinking
from mirrorbot.gate.running import in_doubt
from mirrorbot.lib.errors import GateClosed, MirrorError
from mirrorbot.lib.settings import MAIN
from mirrorbot.model.budget import BudgetSpent
from mirrorbot.store import agents
from mirrorbot.store.state import RESTING
from mirrorbot.ui import cards, deciding, terminal
from mirrorbot.ui.keyboard import Keyboard

if TYPE_CHECKING:
    from mirrorbot import Bot


class _Moment(NamedTuple):
    """Who is doing what."""

    waiting: dict[str, str]
    """By its ID, the agent of each item, oldest first."""
    thinking: list[str]
    idle: list[str]
    """Others that have an open task, and need a call."""
    in_doubt: list[str]


class SideBySide:
    def __init__(self, bot: "Bot", keyboard: Keyboard) -> None:
        self._bot, self._keyboard, self._thinking = bot, keyboard, thinking.Thinking()
        self._desks: dict[str, Drive] = {}
        self._put_off = Counter[str]()
        self._ending: str | GaveUp | None = None
        """Of our own task. It takes effect once the others are quiet."""

    def loop(self) -> str:
        """Returns the parting line."""
        info = self._bot.status()
        has_work = info["task"] or self._bot.settings.get("MIRROR_GOAL")
        if has_work and not (info["pending"] or info.get("resting") or is_finished(self._bot, info)):
            self._send_on(self._bot)
        try:
            while True:
                if unknown := self._bot.status()["unknown"]:
                    raise in_doubt(unknown)
                now = self._look()
                self._show_errors()
                if parting := self._decide(now) if now.waiting else self._between_items(now):
                    return parting
        finally:
            self._thinking.cancel()

    def _look(self) -> _Moment:
        """Thinking is looked at first, so that an item which arrives meanwhile is not missed."""
        busy = [name for name, asking in self._thinking.by_agent.items() if asking.is_under_way]
        parts, me = self._bot.read(lambda s: s.parts), self._bot.agent
        items, idle, doubts = [], [], []
        for name in (MAIN, *agents.names(parts.settings.team_home)):
            try:
                state, is_running = parts.of_agent(name).store.glance()
            except MirrorError as error:
                parts.warn_once(str(error))
                continue
            task = state.get("task") or {}
            if me not in (MAIN, name, *task.get("from", ())):
                continue
            if state["pending"]:
                items.append((state["pending"].get("at", 0), state["pending"]["id"], name))
            elif state["started"] and not is_running:
                doubts.append(f"{name}: {in_doubt(state['started']['item'])}")
            elif task and not (task["outcome"] or state.get(RESTING) or state["started"]) and name not in (*busy, me):
                idle.append(name)
        return _Moment({id: name for _, id, name in sorted(items)}, busy, idle, doubts)

    def _show_errors(self) -> None:
        for name, asking in self._thinking.by_agent.items():
            if error := asking.error:
                asking.error = None
                terminal.error(f"{name}: {error.line}")

    def _decide(self, now: _Moment) -> str | None:
        id = min(now.waiting, key=lambda id: self._put_off[id])
        bot = self._bot.as_agent(now.waiting[id])
        desk, info = self._desks.setdefault(bot.home, Drive(bot, self._keyboard)), bot.status()
        if not (info["pending"] and info["pending"]["id"] == id):
            return None
        asker = cards.asker({"from": bot.agent, "for": (info["task"] or {}).get("from", ())})
        others = len(now.waiting) - 1
        heading = f"({others} more waiting) from {asker}\n" if others else f"from {asker}\n"
        key = desk.choose(info, heading, "  [n]ext" if others else "", until=lambda: id not in self._look().waiting)
        if key == "q":
            return f"{len(now.waiting)} still waiting; `drive` picks it up"
        self._put_off[id] += key == "n"
        try:
            ending: str | GaveUp | None = desk.act_on(key, info)
        except GaveUp as error:
            ending = error
        except MirrorError as error:
            desk.object_to(info, error)
            return None
        if bot is self._bot and key == "a":
            self._ending = ending
        if key in ("a", "d") and id not in self._look().waiting:
            self._answer(bot)
            self._thinking.after_a_decision(bot, id, desk.may_ask)
        return None

    def _between_items(self, now: _Moment) -> str | None:
        info = self._bot.status()
        if not now.thinking and isinstance(self._ending, GaveUp):
            raise self._ending
        if not (now.thinking or now.idle) and self._ending:
            return str(self._ending)
        if not now.thinking and isinstance(obstacle := self._bot.read(thinking.obstacle), BudgetSpent):
            raise obstacle
        is_over, is_free = is_finished(self._bot, info), self._bot.agent not in now.thinking
        lines = [*map(escape, now.in_doubt), *([f"thinking: {', '.join(now.thinking)}"] if now.thinking else [])]
        lines += [f"{self._bot.agent} waits for its workers"] if info.get("resting") and is_free else []
        lines += ["this task is over: s follows up on it, and t starts another"] if is_over else []
        labels = {"r": f"[r]esume {', '.join(now.idle)}"} if now.idle else {}
        labels.update({"p": "[p]ropose"} if is_free and not is_over else {}, s="[s]ay", t="[t]ask", q="[q]uit")
        menu = "\n".join([*lines, "  ".join(labels.values())])
        key = self._keyboard.choose(menu, "".join(labels), until=lambda: self._look() != now)
        try:
            self._act_between_items(key, now, is_over)
        except MirrorError as error:
            deciding.show_error(error)
        return "left off here; `drive` picks it up" if key == "q" else None

    def _act_between_items(self, key: str, now: _Moment, is_over: bool) -> None:
        desk = self._desks.setdefault(self._bot.home, Drive(self._bot, self._keyboard))
        if key == "r":
            for name in now.idle:
                self._send_on(self._bot.as_agent(name))
        elif key == "p":
            self._send_on(self._bot)
        elif (key == "s" and desk.type("say", "text", reopen=is_over)) or (key == "t" and desk.type("task", "text")):
            self._ending = None
            self._thinking.wake(self._bot, [self._bot.agent])

    def _send_on(self, bot: "Bot") -> None:
        self._answer(bot)
        self._thinking.of(bot).start()

    def _answer(self, bot: "Bot") -> None:
        with suppress(GateClosed):
            Drive(bot, self._keyboard).answer(bot.status())
