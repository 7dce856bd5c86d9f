"""`drive`: the key loop, with the model asked after each decision. A team's agents think in the background."""

import sys
from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, NamedTuple

from mirrorbot import BadInput, Driver, Failed, GateClosed, Json, MirrorError, OutcomeUnknown, Remedy
from mirrorbot.data.text import escape
from mirrorbot.lib.settings import MAIN
from mirrorbot.model.budget import BudgetSpent
from mirrorbot.plugin.context import Context
from mirrorbot.robot import drawing
from mirrorbot.store.records import GIVEN_UP, PENDING, UNKNOWN
from mirrorbot.ui import cards, key_loop, terminal
from mirrorbot.ui.key_loop import Card, KeyLoop
from mirrorbot.ui.keyboard import Keyboard

if TYPE_CHECKING:
    from mirrorbot import Bot


class _Moment(NamedTuple):
    """Who is doing what, among this agent and those that work for it."""

    thinking: list[str]
    waiting: dict[str, str]
    """By its ID, the agent of each item, oldest first."""
    paused: list[str]
    """The others that have an open task, and need a call."""
    in_doubt: list[str]
    has_team: bool


class Drive(KeyLoop):
    def __init__(self, bot: "Bot", keyboard: Keyboard) -> None:
        super().__init__(bot, keyboard)
        self._driver, self._now = Driver(), _Moment([], {}, [], [], False)
        self._outcome: str | None = None
        """That of our own task, if it has ended here. The loop ends once the other agents are quiet too."""

    def run(self) -> str:
        info, has_team = self.bot.status(), self._look().has_team
        has_work = not has_team or info["task"] or self.bot.settings.get("MIRROR_GOAL")
        is_busy = info["pending"] or info["unknown"] or info.get("resting")
        if has_work and not (is_busy or self._is_over(info) or Driver.is_at_goal(info)):
            self._ask(self.bot)
        try:
            return super().run()
        finally:
            self._driver.cancel()

    # Items

    def waiting(self) -> list[str]:
        return list(self._look().waiting)

    def card(self, id: str, struck: list[int]) -> Card | None:
        self._show_errors()
        bot = self.bot.as_agent(self._now.waiting[id])
        info = bot.status()
        if not (info["pending"] and info["pending"]["id"] == id):
            return None
        asker = cards.asker({"from": bot.agent, "for": (info["task"] or {}).get("from", ())})
        heading = f"from {asker}\n" if self._now.has_team else ""
        return Card(info["pending"], bot, heading + _map(bot, info, struck) + _task(info), _cost(info), "[e]dit  [s]ay")

    def on_key(self, key: str, card: Card) -> str | None:
        if key == "q":
            count = len(self._now.waiting)
            what = f"{count} items are still waiting" if count > 1 else f"{card.item['id']} is still pending"
            return f"{what}; `drive` picks it up"
        if key == "e":
            self._type(card.bot, "edit", "command", id=card.item["id"])
        else:
            self._type(card.bot, "say", "text")
        return None

    def decided(self, card: Card, report: Json) -> None:
        has_run = (report.get("last") or {}).get("id") == card.item["id"]
        if has_run and cards.count_of(card.item) > 1 and card.item["steps"]:
            terminal.write(sys.stdout, _map(card.bot, report))
        super().decided(card, report)
        if card.bot is self.bot:
            task = self.bot.read(lambda s: s.current_task)
            self._outcome = task.status if task and task.closed_by == card.item["id"] else None
        self._answer(card.bot)
        self._driver.after_decision(card.bot, card.item["id"])

    def failed(self, error: MirrorError) -> None:
        if isinstance(error, OutcomeUnknown) and self.bot.status()["unknown"]:
            raise error
        super().failed(error)

    # Between items

    def idle(self) -> str | None:
        now = self._look()
        if now.thinking and not now.has_team:
            with terminal.asking(self.bot.model) as on_text:
                self._driver.of(self.bot).wait(on_text)
            return None
        if now.waiting:
            return None
        self._show_errors()
        info = self.bot.status()
        if not now.thinking and (parting := self._parting(info, now)):
            return parting
        lines, labels = self._menu(info, now)
        menu = "\n".join([*lines, "  ".join(labels.values())])
        key = self.keyboard.choose(menu, "".join(labels), until=lambda: self._look() != now)
        try:
            self._act_between_items(key, now, self._is_over(info))
        except MirrorError as error:
            self.failed(error)
        return "left off here; `drive` picks it up" if key == "q" else None

    def _parting(self, info: Json, now: _Moment) -> str | None:
        if self._outcome == GIVEN_UP:
            raise Failed("the model gave up", Remedy("`task TEXT` sets another task", "task"))
        if self._outcome and not now.paused:
            return "the task is done; `drive` again follows up on it"
        if Driver.is_at_goal(info):
            return f"{_map(self.bot, info)}the goal is reached; `reset` starts a new run"
        if isinstance(obstacle := Driver.turn_of(self.bot).obstacle, BudgetSpent) and not self._is_over(info):
            raise obstacle
        return None

    def _menu(self, info: Json, now: _Moment) -> tuple[list[str], dict[str, str]]:
        is_over, is_free = self._is_over(info), self.bot.agent not in now.thinking
        lines, labels = list(map(escape, now.in_doubt)), {}
        if now.thinking:
            lines.append(f"thinking: {', '.join(now.thinking)}")
        if info.get("resting") and is_free:
            lines.append(f"{self.bot.agent} waits for its workers")
        if is_over:
            lines.append(f"{_task(info)}this task is over: s follows up on it, and t starts another")
        if now.paused:
            labels["r"] = f"[r]esume {', '.join(now.paused)}"
        if is_free and (not is_over or info.get("robot", True)):
            labels["p"] = "[p]ropose"
        return lines, {**labels, "s": "[s]ay", "t": "[t]ask", "q": "[q]uit"}

    def _act_between_items(self, key: str, now: _Moment, is_over: bool) -> None:
        if key in ("r", "p"):
            for name in now.paused if key == "r" else [self.bot.agent]:
                self._ask(self.bot.as_agent(name))
        elif key in ("s", "t"):
            follows_up = key == "s" and is_over
            more = {"reopen": True} if follows_up else {}
            if self._type(self.bot, "say" if key == "s" else "task", "text", **more):
                self._outcome = None
                if now.has_team or follows_up:
                    self._driver.wake(self.bot, [self.bot.agent])

    # Helpers

    def _look(self) -> _Moment:
        """Thinking is looked at first, so that an item which arrives meanwhile is not missed."""
        thinking = [name for name, asking in self._driver.by_agent.items() if asking.is_under_way]
        now: _Moment = self.bot.read(lambda s: _moment(s, thinking))
        paused = [name for name in now.paused if not self.bot.as_agent(name).status().get("resting")]
        self._now = now._replace(paused=paused)
        return self._now

    def _show_errors(self) -> None:
        for name, asking in self._driver.by_agent.items():
            error, asking.error = asking.error, None
            if isinstance(error, BudgetSpent) and not self._now.has_team:
                raise error
            if error:
                terminal.error(f"{name}: {error.line}" if self._now.has_team else error.line, *error.other_ways)

    def _ask(self, bot: "Bot") -> None:
        self._answer(bot)
        self._driver.of(bot).start()

    def _answer(self, bot: "Bot") -> None:
        question = bot.status()["question"]
        if question and (answer := self.keyboard.line(f"{escape(question)}\nyour answer: ")):
            with suppress(GateClosed):
                key_loop.show(bot.call("say", text=answer)["result"])

    def _type(self, bot: "Bot", verb: str, argument: str, **more: object) -> bool:
        """Run a verb with a line that the person types. Returns whether anything was typed."""
        if text := self.keyboard.line(f"{verb} ({'JSON; ' if verb == 'edit' else ''}Enter to go back): "):
            report = bot.call(verb, **{argument: text}, **more)
            if verb != "edit":  # the new item is about to be shown in full
                key_loop.show(report["result"])
        return bool(text)

    def _is_over(self, info: Json) -> bool:
        return bool(info["task"] and info["task"]["outcome"]) and not self.bot.settings.get("MIRROR_GOAL")


def _moment(s: Context, thinking: list[str]) -> _Moment:
    if s.in_flight and s.in_flight.status == UNKNOWN:
        raise s.in_flight.in_doubt()
    me = s.agent.name
    with s.history.frozen() as history:
        tasks = {name: history.task(agent.task) for name, agent in history.agents().items()}
        ours = {name for name, task in tasks.items() if me in (MAIN, name, *(task.parents if task else ()))}
        items = [item for item in history.open_items() if item.agent in ours and not item.owner]
    busy = {me, *thinking, *(item.agent for item in items)}
    return _Moment(
        thinking,
        {item.id: item.agent for item in items if item.status == PENDING},
        [name for name, task in tasks.items() if name in ours - busy and task and task.text and task.is_open],
        [f"{item.agent}: {item.in_doubt()}" for item in items if item.status == UNKNOWN],
        s.has_team,
    )


def _map(bot: "Bot", info: Json, struck: Sequence[int] = ()) -> str:
    try:
        return f"{drawing.draw(bot.scene(struck))}\n" if info.get("robot", True) else ""
    except BadInput as error:  # a bad map must not stand in the way of denying
        return f"{escape(str(error))}\n"


def _task(info: Json) -> str:
    task = info["task"] and info["task"]["summary"]
    return "".join(f"{label}: {escape(text)}\n" for label, text in (("task", task), ("plan", info["plan"])) if text)


def _cost(info: Json) -> str:
    if "tokens" not in info or "tokens" not in info["pending"]:
        return ""
    limit = f", budget {info['budget']['summary']}" if info["budget"] else ""
    whole, totals = ("task", info["task_tokens"]) if info.get("task_tokens") else ("run", info["tokens"])
    return f"tokens {info['pending']['tokens']['summary']}; this {whole} {totals['summary']}{limit}\n"
