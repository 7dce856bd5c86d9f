"""Decide when to ask the model and when to wait for the person. Every front end uses this.

The model is asked after the person has done something. It is asked again automatically only if its reply was refused,
or if it has ended a task and a message or another task is waiting.

`bot` is always a `Bot`. It is annotated as `Any` because this package cannot import bot.py.
"""

import threading
import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

from mirrorbot.lib.errors import GIVE_A_TASK, GateClosed, Interrupted, MirrorError, Refused, as_mirror_error
from mirrorbot.lib.types import Json
from mirrorbot.plugin import controls, hooks
from mirrorbot.plugin.context import Context
from mirrorbot.plugin.controls import Offer
from mirrorbot.plugin.verbs import Verb
from mirrorbot.store.records import FAILED, STOPPED, Kind

MOST_REFUSALS = 3  # in a row; then it is the person's turn


class Turn(NamedTuple):
    """What one agent's front end may do next."""

    offers: list[Offer]
    errors: list[str]
    """One for each verb that could not make its offers."""
    obstacle: MirrorError | None
    """What would stop a model call, such as a spent budget."""
    can_ask: bool
    is_a_draft: bool = False
    """Whether a draft is running."""


class News(NamedTuple):
    """Something that has happened in the background. Besides `agent`, only one field is set."""

    agent: str
    words: str = ""
    """The next piece of a reply. It is for display only."""
    refusal: MirrorError | None = None
    """Why a reply was refused, if the model is now being asked again."""
    error: MirrorError | None = None
    """Why a call that was not cancelled has brought no item."""
    step: str = ""
    """A line about a call that a draft has made. If it starts with a line end, it only reports progress."""
    talk: Json | None = None
    """The report on an item that only talked."""


class Asking:
    """One agent's model calls, so that a person can see one going on, and cancel it."""

    def __init__(self, bot: Any, listener: Callable[[News], None] = lambda news: None) -> None:
        self._bot, self._listener, self._lock = bot, listener, threading.Lock()
        self._under_way: set[threading.Event] = set()
        self._again_if: Callable[[], bool] | None = None
        self.asked_at: dict[str, float] = {}
        """When the model was asked for the latest item, by that item's ID. It saw no message sent after that."""
        self.error: MirrorError | None = None
        """Why the latest call in the background brought no item."""
        self.words = self.step = ""
        """For the running call, as in `News`: the reply so far, and a draft's latest step."""

    @property
    def is_under_way(self) -> bool:
        return bool(self._under_way)

    def ask(self) -> Json:
        """Make one call, and wait for it."""
        with self._lock:
            self._under_way.add(cancel := threading.Event())
        try:
            return self._propose(cancel)
        finally:
            self._end(cancel)

    def start(self, again_if: Callable[[], bool] | None = None) -> None:
        """Make one call in the background.

        A call that is already running was sent before the person's latest action. In that case, `again_if` is called
        when it ends, and says whether to make another.
        """
        with self._lock:
            if self._under_way:
                self._again_if = again_if or self._again_if
                return
            self._under_way.add(cancel := threading.Event())
            self.error = None
        threading.Thread(target=self._in_the_background, args=(cancel,), daemon=True).start()

    def cancel(self) -> None:
        with self._lock:
            self._again_if = None
            for call in self._under_way:
                call.set()

    def _in_the_background(self, cancel: threading.Event) -> None:
        try:
            self._propose_until_accepted(cancel)
            while report := self._bot.take_talk():
                self._listener(News(self._bot.agent, talk=report))
                has_work = self._bot.read(lambda s: s.task) and not report.get("resting")  # as it is after `wait`
                if has_work and not cancel.is_set() and Driver.turn_of(self._bot).can_ask:
                    self._propose_until_accepted(cancel)
        except Exception as error:
            self.error = failure = as_mirror_error(error)
            if not cancel.is_set():
                self._listener(News(self._bot.agent, error=failure))
        finally:
            self._end(cancel)

    def _propose_until_accepted(self, cancel: threading.Event) -> None:
        for attempt in range(1, MOST_REFUSALS + 1):
            earlier = self._bot.read(_latest_refusal)
            try:
                self._propose(cancel)
                return
            except Refused as error:
                is_final = attempt == MOST_REFUSALS or error.remedy == GIVE_A_TASK  # as when it has met MIRROR_GOAL
                if is_final or cancel.is_set() or self._bot.read(_latest_refusal) == earlier:
                    raise
                self._listener(News(self._bot.agent, refusal=error))

    def _propose(self, cancel: threading.Event) -> Json:
        began, agent, tell = time.time(), self._bot.agent, self._listener

        def on_text(piece: str) -> None:
            self.words, self.step = self.words + piece, ""
            tell(News(agent, piece))

        def on_step(line: str) -> None:
            self.words, self.step = "", line
            tell(News(agent, step=line))

        try:
            report: Json = self._bot.propose(cancel, on_text=on_text, progress=on_step)
        finally:
            self.words = self.step = ""
        if report.get("draft") and not report["pending"]:  # it has ended with nothing to review
            tell(News(agent, talk=report))
        self.asked_at = {(report.get("pending") or {}).get("id", ""): began}
        return report

    def _end(self, cancel: threading.Event) -> None:
        with self._lock:
            self._under_way.discard(cancel)
            is_wanted, self._again_if = self._again_if, None
        # After a real failure, let the person see the error before the model is asked again.
        has_failed = self.error and not isinstance(self.error, Refused | GateClosed | Interrupted)
        if is_wanted and not has_failed and is_wanted():
            self.start()


class Driver:
    """Asks the model in the background for each agent whose turn it is."""

    def __init__(self, listener: Callable[[News], None] = lambda news: None) -> None:
        """The `listener` is called in other threads."""
        self._listener, self._lock = listener, threading.Lock()
        self._askings: dict[Any, Asking] = {}

    def of(self, bot: Any) -> Asking:
        with self._lock:
            return self._askings.setdefault(bot, Asking(bot, self._listener))

    @property
    def by_agent(self) -> dict[str, Asking]:
        with self._lock:
            return {bot.agent: asking for bot, asking in self._askings.items()}

    @staticmethod
    def turn_of(bot: Any) -> Turn:
        verbs = bot.verbs()
        turn: Turn = bot.read(lambda s: Driver.turn_in(s, verbs))
        return turn

    @staticmethod
    def turn_in(s: Context, verbs: Mapping[str, Verb]) -> Turn:
        (offers, errors), obstacle = controls.gather(s, verbs), _obstacle(s)
        if s.call("draft"):  # `propose` carries it on, or else ends it with its review
            return Turn(offers, errors, None, can_ask=not (s.pending or s.in_flight), is_a_draft=True)
        is_persons_turn = s.pending or s.in_flight or any(offer.control.is_awaited for offer in offers)
        return Turn(offers, errors, obstacle, can_ask=not (is_persons_turn or obstacle))

    @staticmethod
    def is_at_goal(info: Json) -> bool:
        """Whether the status says that the robot has done all there was to do."""
        task = info.get("task")
        has_task = isinstance(task, dict) and not task.get("outcome")
        return bool(info.get("goal_reached") and not has_task and info.get("robot", True))

    def go_on(self, bot: Any) -> None:
        """Make one call, if it is the model's turn."""
        asking = self.of(bot)
        asking.error = None
        if self._is_models_turn(bot):
            asking.start(again_if=partial(self._is_models_turn, bot))

    def after_decision(self, bot: Any, id: str) -> None:
        """Ask the model for each agent that a decided item affects: its own agent, its workers, or its parent."""
        with suppress(MirrorError):  # the decision is saved, and the front end shows why the model is not asked
            is_a_step, others = bot.read(partial(_consequences, id))
            self.wake(bot, others)
            if is_a_step and not bot.status().get("resting"):
                self.go_on(bot)

    @staticmethod
    def is_an_ordinary_failure(bot: Any, id: str) -> bool:
        """Return whether an item failed in a way that the model should be told of at once.

        After a halt or a failed move, it is the person's turn instead.
        """
        item = bot.read(lambda s: s.history.item(id))
        if not item or item.outcome != FAILED or item.record.get("steps"):
            return False
        was_stopped = item.ending.get("was_halted") or any(each.facts.get("stopped") for each in item.results)
        return not was_stopped and any(each.outcome == FAILED for each in item.results)

    def wake(self, bot: Any, names: Iterable[str]) -> None:
        for name in names:
            with suppress(MirrorError):  # the agent has just been removed
                self.go_on(bot.as_agent(name))
        self._release_idle_agents()

    def cancel(self) -> None:
        for asking in self.by_agent.values():
            asking.cancel()

    def _is_models_turn(self, bot: Any) -> bool:
        with suppress(MirrorError):
            return self.turn_of(bot).can_ask and not self.is_at_goal(bot.status())
        return False

    def _release_idle_agents(self) -> None:
        """Cancel the model calls of stopped tasks, and close finished workers, which may hold a browser open."""
        with self._lock:
            known = dict(self._askings)
        for bot, asking in known.items():
            try:
                task, is_worker = bot.read(lambda s: (s.current_task, s.agent.is_worker))
                is_stopped, is_finished = task and task.status == STOPPED, is_worker and not (task and task.is_open)
            except MirrorError:  # the agent has been removed
                is_stopped = is_finished = True
            if is_stopped:
                asking.cancel()
            if is_finished and bot.is_borrowed and not asking.is_under_way:
                bot.close()
                with self._lock:
                    self._askings.pop(bot, None)


def _obstacle(s: Context) -> MirrorError | None:
    """Return the error that would stop a model call. Layers that count calls are not asked: they would count this."""
    try:
        hooks.call([layer for layer in s.layers if not layer.counts_calls], "before_ask", s, "propose")
    except MirrorError as error:
        return error
    return None


def _latest_refusal(s: Context) -> int | None:
    """Return the ID of the task's latest refusal. With the robot on, return None, so that there is no retry."""
    has_work = s.task or s.settings.get("MIRROR_GOAL")
    told = s.history.events(Kind.REFUSED, task=s.task_id, last=1) if has_work else []
    return told[0].id if told and not s.robot else None


def _consequences(id: str, s: Context) -> tuple[bool, list[str]]:
    """Return whether a decided item was a step of this agent's own work, and which other agents it has woken."""
    item = s.history.find(id)
    if not item or item.agent != s.agent.name or item.owner or item.origin.stands_alone:
        return False, []
    task = s.history.task(item.task)
    workers = [each.agent for each in s.history.children(item.task or "") if each.delegation["item"] == item.id]
    return True, workers + (task.parents[:1] if task and task.closed_by == item.id else [])
