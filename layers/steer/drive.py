"""`drive`: the key loop, with a model call after each decision. The model calls run in the background."""

import re
import sys
import threading
import time
from collections import deque
from contextlib import suppress
from typing import NamedTuple

from . import screen, slash
from .editing import Editor
from .messages import awaits_an_answer
from .screen import Screen
from mirrorbot import Bot, Driver, Failed, Interrupted, Json, MirrorError, News, OutcomeUnknown, Remedy
from mirrorbot.data.text import escape
from mirrorbot.lib.settings import MAIN
from mirrorbot.model.budget import BudgetSpent
from mirrorbot.plugin.context import Context
from mirrorbot.store.records import BY_A_PROGRAM, DONE, GIVEN_UP, PENDING, STAYS, UNKNOWN
from mirrorbot.ui import cards, key_loop, terminal
from mirrorbot.ui.key_loop import Card, KeyLoop
from mirrorbot.ui.keyboard import WATCH_SECONDS, Keyboard

FRAME_SECONDS = 0.04
MESSAGES_REMEMBERED = 200


class Activity(NamedTuple):
    """A snapshot of who is doing what, among this agent and those that work for it."""

    thinking: list[str]
    waiting: dict[str, str]
    """The agent of each pending item, by the item's ID, oldest first."""
    paused: list[str]
    """The other agents that have an open task and need a model call."""
    in_doubt: list[str]
    """A line for each other agent's item whose outcome is unknown."""
    has_team: bool


class Drive(KeyLoop):
    LEAVING = "left off here; `drive` resumes it"

    def __init__(self, bot: Bot, keyboard: Keyboard) -> None:
        super().__init__(bot, keyboard)
        self._news = deque[News]()
        self._driver, self._now = Driver(self._news.append), Activity([], {}, [], [], False)
        self._screen, self._editor, self._commands = Screen(), Editor(keyboard), slash.Commands(bot, keyboard)
        self._exit_message: str | None = None
        """Once this is set, the loop ends and prints it."""
        self._starts_anew = False
        """Whether the next message is a new task."""
        self._was_interrupted = False
        self._outcome: str | None = None
        """The outcome of this agent's task, if it has ended in this loop.

        `drive` exits once the others are idle too.
        """

    def run(self) -> str:
        for text in self.bot.read(_typed_before):
            self.keyboard.editor.remember(text)
        try:
            self.begin()
            return super().run()
        except KeyboardInterrupt:
            raise Interrupted(f"interrupted; {self.leave()}") from None
        finally:
            self._driver.cancel()

    def begin(self) -> None:
        with suppress(MirrorError):  # if this fails, the item gets a card like any other
            if report := self.bot.take_talk():
                self._show_talk(report)
        info, has_team = self.bot.status(), self._look().has_team
        has_work = not has_team or info["task"] or self.bot.settings.get("MIRROR_GOAL")
        is_busy = info["pending"] or info["unknown"] or info.get("resting") or self.bot.read(awaits_an_answer)
        is_wanted = (has_work and not (self._is_over(info) or Driver.is_at_goal(info))) or screen.is_drafting(info)
        if is_wanted and not is_busy:
            self._driver.of(self.bot).start()

    # Items

    def waiting(self) -> list[str]:
        return [] if self._exit_message is not None else list(self._look().waiting)

    def card(self, id: str, struck: list[int]) -> Card | None:
        bot = self.bot.as_agent(self._now.waiting[id])
        self._show_news()
        self._screen.end_the_words()
        self._finish_typing()
        info = bot.status()
        if self._exit_message is not None or not ((item := info["pending"]) and item["id"] == id):
            return None
        asker = cards.asker({"from": bot.agent, "for": (info["task"] or {}).get("from", ())})
        heading = f"from {asker}\n" if self._now.has_team else ""
        item = cards.without_the_why(item) if self._screen.has_shown(str(item.get("why"))) else item
        told = bot.read(lambda s: s.pending.origin.told if s.pending else ())
        keys = "[s]ay" if item.get("by") == BY_A_PROGRAM else "[e]dit  [s]ay"
        return Card(
            item,
            bot,
            heading + screen.map_of(bot, info, struck) + self._screen.changed_task_lines(info),
            "".join(f"{escape(line)}\n" for line in told) + screen.cost_of(info),
            keys,
            "[/] more",
        )

    def on_key(self, key: str, card: Card, struck: list[int]) -> str | None:
        if key == "q":
            return self.leave()
        if key == "e" and not self._editor.edit(card, struck):
            terminal.write(sys.stdout, "nothing is changed", terminal.DIM)
        elif key in ("s", "/"):
            self._prompt_after_key(key, card.bot)
        return self._exit_message

    def decided(self, card: Card, report: Json) -> None:
        self._was_interrupted = self._was_interrupted and card.item.get("by") == BY_A_PROGRAM
        has_run = (report.get("last") or {}).get("id") == card.item["id"]
        if has_run and cards.count_of(card.item) > 1 and card.item["steps"]:
            terminal.write(sys.stdout, screen.map_of(card.bot, report))
        key_loop.show(screen.only_what_is_new(report["result"], card.item))
        if card.bot is self.bot:
            self._note_the_outcome(card.item["id"])
        elif card.bot.read(awaits_an_answer) and self._ask_for_a_message("your answer: ", "", card.bot):
            return
        if not self._was_interrupted or report.get("unsent"):
            self._driver.after_decision(card.bot, card.item["id"])

    def failed(self, error: MirrorError, approved: Card | None = None) -> None:
        if isinstance(error, OutcomeUnknown) and self.bot.status()["unknown"]:
            raise error
        id = approved.item["id"] if approved else ""
        is_a_step = approved and not isinstance(error, Interrupted) and Driver.is_an_ordinary_failure(approved.bot, id)
        if approved and is_a_step and error.report:  # the report says all that the error would
            key_loop.show(screen.only_what_is_new(error.report, approved.item))
        else:
            super().failed(error)
        if approved and is_a_step:
            self._driver.after_decision(approved.bot, id)
        elif approved and not approved.item["steps"]:
            self._was_interrupted = isinstance(error, Failed | Interrupted)

    def leave(self) -> str:
        count = len(waiting := self._look().waiting)
        what = f"{count} items are still waiting" if count > 1 else f"{next(iter(waiting), '')} is still pending"
        return self.LEAVING.replace("left off here", what) if waiting else self.LEAVING

    # Between items

    def idle(self) -> str | None:
        if self._exit_message is not None:
            return self._exit_message
        if (now := self._look()).thinking:
            self._watch(now)
        elif not now.waiting:
            self._show_news()
            self._screen.end_the_words()
            if not self._send_what_was_typed():
                self._your_turn(self.bot.status(), now)
        return self._exit_message

    def _your_turn(self, info: Json, now: Activity) -> None:
        was_interrupted, self._was_interrupted = self._was_interrupted, False
        if isinstance(obstacle := Driver.turn_of(self.bot).obstacle, BudgetSpent) and self._wants_the_model(info):
            raise obstacle
        try:
            self.between_steps(info, now, was_interrupted)
        except MirrorError as error:
            if self._exit_message is not None:
                raise
            self.failed(error)

    def between_steps(self, info: Json, now: Activity, was_interrupted: bool) -> None:
        """Prompt the person, or end the loop. This is called when no model call is running and no item is pending."""
        if self._outcome == GIVEN_UP or (self._outcome and not now.paused):
            self._exit_message = "the task is done; `drive` again follows up on it"
            self._require_no_giving_up()
        elif Driver.is_at_goal(info):
            self._exit_message = f"{screen.map_of(self.bot, info)}the goal is reached; `reset` starts a new run"
        elif was_interrupted or self.bot.read(awaits_an_answer) or self._starts_anew:
            prompt = "the new task" if self._starts_anew else "what instead?" if was_interrupted else "your answer"
            self._screen.show_the_question(info)
            if not self._ask_for_a_message(f"{prompt} (Enter for the menu): ", self.keyboard.ahead.take_unfinished()):
                self._starts_anew = False
                self._offer_the_menu(info, now)
        else:
            self._offer_the_menu(info, now)

    def _offer_the_menu(self, info: Json, now: Activity) -> None:
        self._finish_typing()
        if self._look() != now or self._exit_message is not None:
            return
        lines, labels = self._remarks(info, now), []
        if is_over := self._is_over(info):
            lines.append(
                f"{self._screen.changed_task_lines(info)}this task is over: s follows up on it, and t starts another"
            )
        labels += [f"[r]esume {', '.join(now.paused)}"] if now.paused else []
        labels += ["[p]ropose"] if not is_over or info.get("robot", True) else []
        menu = "  ".join([*labels, "[s]ay", "[t]ask", "[q]uit", "[/] more"])
        keys = "".join(re.findall(r"\[(\S)]", menu))
        key = self.keyboard.choose("\n".join([*lines, menu]), keys, until=lambda: self._look() != now)
        if key in ("r", "p"):
            self._ask(now.paused if key == "r" else [self.bot.agent])
        elif key == "t" and (text := self.keyboard.line("task (Enter to go back): ")):
            self._begin_a_task(text)
        elif key in ("s", "/"):
            self._prompt_after_key(key, self.bot)
        elif key == "q":
            self._exit_message = self.leave()

    def _remarks(self, info: Json, now: Activity) -> list[str]:
        return [
            *map(escape, now.in_doubt),
            *([f"{self.bot.agent} waits for its workers"] if info.get("resting") else []),
        ]

    def _watch(self, now: Activity) -> None:
        """Show the reply as it streams in, until a model call starts or ends, or the person interrupts."""
        doing = f"thinking: {', '.join(now.thinking)}" if now.has_team else f"asking {self.bot.model}"
        began = looked = time.monotonic()
        drawn, is_interrupted = list[str](), False
        with self.keyboard.listening() as listen:
            while self._thinking() == now.thinking and not (is_interrupted or self._exit_message is not None):
                has_printed = self._show_news() | self._send_what_was_typed(is_busy=True)
                label = "working" if self._screen.running else doing
                lines = [*self._screen.unfinished, f"{label}... {time.monotonic() - began:.0f} s; Esc interrupts"]
                lines += [f"> {' '.join(text.split())[-60:]}" for text in self.keyboard.ahead.texts]
                if has_printed or lines != drawn:
                    terminal.show_in_passing(drawn := lines)
                is_interrupted = listen(FRAME_SECONDS)
                if now.has_team and time.monotonic() > looked + WATCH_SECONDS:
                    looked = time.monotonic()
                    if self._look().waiting:
                        break
            is_interrupted = is_interrupted or listen(0)
        terminal.clear_indicator()
        if is_interrupted:
            self._interrupt()

    def _interrupt(self) -> None:
        while self._thinking():
            self._driver.cancel()
            time.sleep(FRAME_SECONDS)
        self._show_news()
        self._screen.end_the_words()
        terminal.write(sys.stdout, "interrupted; Ctrl-C now leaves", terminal.YELLOW)
        self._was_interrupted = True

    # What the person types

    def _finish_typing(self) -> None:
        """Let the person finish a half-typed message, since the rest of it would otherwise be read as keys."""
        self.keyboard.catch_up()
        self._send_what_was_typed()
        if begun := self.keyboard.ahead.take_unfinished():
            self._ask_for_a_message("say (Enter sends it): ", begun)

    def _prompt_after_key(self, key: str, bot: Bot) -> None:
        """Ask for a message after `s`, or for a slash command after `/`."""
        if key == "s":
            self._ask_for_a_message("say (Enter to go back): ", "", bot)
        else:
            self._ask_for_a_message("> ", "/", bot)

    def _ask_for_a_message(self, prompt: str, start: str, bot: Bot | None = None) -> bool:
        """Read a line and send it. Return False if it was empty."""
        if text := self.keyboard.line(prompt, start):
            self._send(text, bot or self.bot)
        return bool(text)

    def _send_what_was_typed(self, is_busy: bool = False) -> bool:
        for text in (messages := self.keyboard.ahead.take_messages()):
            terminal.write(sys.stdout, f"> {text}", wraps=True)
            if is_busy and slash.must_wait_for_the_model(text):
                terminal.error(f"{text.split()[0]} has to wait for the model; Esc interrupts it")
            elif is_busy and self._screen.running and not slash.is_command(text):
                self.keyboard.editor.remember(text)
                threading.Thread(target=self._tell_after_the_call, args=[text], daemon=True).start()
            else:
                self._send(text, self.bot)
        return bool(messages)

    def _tell_after_the_call(self, text: str) -> None:
        """Send a message during a draft. This blocks until the running call ends, so it needs a thread of its own."""
        try:
            self.bot.call("say", text=text, reopen=True)
        except MirrorError as error:
            self._news.append(News(self.bot.agent, error=error))

    def _send(self, text: str, bot: Bot) -> None:
        """Run a slash command, start a task or send a message. If that fails, the up arrow brings the text back."""
        self.keyboard.editor.remember(text)
        try:
            if slash.is_command(text):
                self._carry_out(self._commands.run(text))
            elif self._starts_anew and bot is self.bot:
                self._begin_a_task(text)
            else:
                self._tell(bot, text)
        except MirrorError as error:
            self.failed(error)

    def _tell(self, bot: Bot, text: str) -> None:
        task = bot.read(lambda s: s.current_task)
        can_reopen = task and task.text and (not task.parent or task.status in (DONE, GIVEN_UP))
        follows_up = bool(can_reopen and not bot.settings.get("MIRROR_GOAL"))
        report = bot.call("say", text=text, reopen=follows_up)
        is_busy = (report["pending"] and report["pending"].get("by") != "person") or bot.agent in self._thinking()
        if bot is self.bot:
            self._outcome, self._was_interrupted = None, False
        self._driver.wake(bot, [bot.agent])
        if is_busy:
            told = report["result"].partition("\n")[2] or "the model gets that with its next step"
            terminal.write(sys.stdout, told, terminal.DIM, wraps=True)

    def _carry_out(self, request: slash.LoopRequest) -> None:
        if request.quits:
            self._exit_message = self.leave()
        elif request.new_task:
            self._begin_a_task(request.new_task)
        elif request.new_task is not None and self._look().waiting:
            if text := self.keyboard.line("the new task (Enter to go back): "):
                self._begin_a_task(text)
        elif request.new_task is not None:
            self._starts_anew, self._outcome = True, None
        elif request.has_a_draft or request.has_other_task:
            self._starts_anew, self._outcome = False, None
            if request.has_other_task:
                self._screen.recap(self.bot)

    def _begin_a_task(self, text: str) -> None:
        self.bot.read(lambda s: s.require_room_for_a_task())
        report = self.bot.call("task", text=text)
        for line in report["result"].split("\n")[1:]:  # such as what it has withdrawn
            terminal.warn(line)
        self._screen.changed_task_lines(report)  # the person has just typed it
        self._starts_anew, self._outcome = False, None
        self._ask([self.bot.agent])

    # What the model says

    def _show_news(self) -> bool:
        """Print what has happened in the background, and return whether there was anything."""
        has_news = bool(self._news)
        while self._news:
            news = self._news.popleft()
            prefix = f"{news.agent}: " if self._now.has_team else ""
            if news.talk:
                self._show_talk(news.talk)
            elif news.refusal:
                self._screen.show_refusal(news.refusal, prefix)
            elif isinstance(news.error, BudgetSpent) and not self._now.has_team:
                raise news.error
            elif news.error:
                self._screen.end_the_words()
                terminal.error(prefix + news.error.line, *news.error.other_ways)
            elif news.step:
                self._screen.show_step(news.step, prefix)
            elif news.agent == self.bot.agent:
                self._screen.add_words(news.words)
        return has_news

    def _show_talk(self, report: Json) -> None:
        if report.get("draft"):
            self._screen.show_the_end_of_a_draft(report)
            self._outcome = (report["task"] or {}).get("outcome")
        elif report.get("last"):
            self._screen.show_talk(report)
            item = self.bot.read(lambda s: s.history.item(report["last"]["id"]))
            for line in item.origin.told if item else ():  # no card has shown these
                terminal.write(sys.stdout, escape(line), cards.styles(), wraps=True)
            self._note_the_outcome(report["last"]["id"])

    # Helpers

    def _thinking(self) -> list[str]:
        return [name for name, asking in self._driver.by_agent.items() if asking.is_under_way]

    def _look(self) -> Activity:
        """Take a new snapshot.

        The model calls are listed first, so that an item which arrives meanwhile is not missed.
        """
        thinking = self._thinking()
        now: Activity = self.bot.read(lambda s: _activity(s, thinking))
        paused = [name for name in now.paused if not self.bot.as_agent(name).status().get("resting")]
        self._now = now._replace(paused=paused)
        return self._now

    def _ask(self, names: list[str]) -> None:
        for name in names:
            self._driver.of(self.bot.as_agent(name)).start()

    def _note_the_outcome(self, id: str) -> None:
        task = self.bot.read(lambda s: s.current_task)
        item = self.bot.read(lambda s: s.history.item(id))
        is_the_end = (
            task and not task.is_open and (task.closed_by == id or (item and item.results and STAYS in item.record))
        )
        self._outcome = task.status if task and is_the_end else None

    def _require_no_giving_up(self) -> None:
        if self._outcome == GIVEN_UP:
            raise Failed("the model gave up", Remedy("`task TEXT` sets another task", "task"))

    def _is_over(self, info: Json) -> bool:
        return bool(info["task"] and info["task"]["outcome"]) and not self.bot.settings.get("MIRROR_GOAL")

    def _wants_the_model(self, info: Json) -> bool:
        return not (self._is_over(info) or Driver.is_at_goal(info) or self._starts_anew or info["question"])


def _activity(s: Context, thinking: list[str]) -> Activity:
    if s.in_flight and s.in_flight.status == UNKNOWN:
        raise s.in_flight.in_doubt(f"the outcome of {s.in_flight.id} is unknown: {escape(s.in_flight.headline)}")
    me = s.agent.name
    with s.history.frozen() as history:
        tasks = {name: history.task(agent.task) for name, agent in history.agents().items()}
        ours = {name for name, task in tasks.items() if me in (MAIN, name, *(task.parents if task else ()))}
        items = [item for item in history.open_items() if item.agent in ours and not item.owner]
    busy = {me, *thinking, *(item.agent for item in items)}
    return Activity(
        thinking,
        # An item is held back while its agent's model call runs, since one that only talks is approved without a card.
        {item.id: item.agent for item in items if item.status == PENDING and item.agent not in thinking},
        [name for name, task in tasks.items() if name in ours - busy and task and task.text and task.is_open],
        [f"{item.agent}: {item.in_doubt()}" for item in items if item.status == UNKNOWN and item.agent != me],
        s.has_team,
    )


def _typed_before(s: Context) -> list[str]:
    """Return the person's earlier tasks and messages in this home, oldest first."""
    events = s.history.conversation(s.agent.name, MESSAGES_REMEMBERED * 5)
    return [event.data["text"] for event in events if event.data["label"] in ("Task", "You")][-MESSAGES_REMEMBERED:]
