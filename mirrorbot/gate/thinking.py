"""Who is asked, and when, under `serve` and `drive`. Each call here is bought by something that a person has just done.

The Bots are those of bot.py, which is above this room.
"""

import threading
from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from typing import Any

from mirrorbot.gate import offers, status
from mirrorbot.gate.asking import Asking
from mirrorbot.gate.offers import Offer
from mirrorbot.gate.operation import Operation
from mirrorbot.lib.errors import MirrorError
from mirrorbot.plugin import hooks
from mirrorbot.store import agents
from mirrorbot.store.state import RESTING, STOPPED


class Thinking:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._askings: dict[Any, Asking] = {}

    def of(self, bot: Any) -> Asking:
        with self._lock:
            return self._askings.setdefault(bot, Asking(bot))

    @property
    def by_agent(self) -> dict[str, Asking]:
        with self._lock:
            return {bot.agent: asking for bot, asking in self._askings.items()}

    def go_on(self, bot: Any) -> None:
        """One call, if it is the model's turn."""
        asking = self.of(bot)
        asking.error = None
        if is_models_turn(bot):
            asking.start(again_if=partial(is_models_turn, bot))

    def after_a_decision(self, bot: Any, id: str, buys_a_call: bool) -> None:
        """A delegation buys its workers' first calls and not its giver's; a worker's closing buys its giver's next."""
        with suppress(MirrorError):  # what was done stays done, and the front end shows why it cannot go on
            self.wake(bot, bot.read(lambda s: s.parts.woken_by(id)))
            if buys_a_call and not bot.read(lambda s: s.state.get(RESTING)):
                self.go_on(bot)

    def wake(self, bot: Any, names: Iterable[str]) -> None:
        for name in names:
            with suppress(MirrorError):  # removed just now
                self.go_on(bot.as_agent(name))
        self._let_go_of_the_idle()

    def cancel(self) -> None:
        for asking in self.by_agent.values():
            asking.cancel()

    def _let_go_of_the_idle(self) -> None:
        """Nobody awaits a stopped task's reply, and a worker that is through should not keep a browser open."""
        with self._lock:
            known = dict(self._askings)
        for bot, asking in known.items():
            try:
                outcome = bot.read(lambda s: (s.state.get("task") or {}).get("outcome"))
                is_through = outcome and agents.is_a_worker(bot.agent)
            except MirrorError:  # removed, or damaged
                outcome, is_through = STOPPED, True
            if outcome == STOPPED:
                asking.cancel()
            if is_through and bot.is_borrowed and not asking.is_under_way:
                bot.close()
                with self._lock:
                    self._askings.pop(bot, None)


def is_models_turn(bot: Any) -> bool:
    with suppress(MirrorError):
        offered = offers_of(bot)
        return bool(bot.read(lambda s: can_ask(s, offered, obstacle(s)))) and not status.is_at_goal(bot.status())
    return False


def offers_of(bot: Any) -> list[Offer]:
    verbs = bot.verbs()
    return list(bot.read(lambda s: offers.gather(s, verbs))[0])


def can_ask(s: Operation, offered: list[Offer], hindrance: MirrorError | None) -> bool:
    is_persons_turn = s.state["pending"] or s.state["started"] or any(each.control.is_awaited for each in offered)
    return not (is_persons_turn or hindrance)


def obstacle(s: Operation) -> MirrorError | None:
    """What would stop a model call, such as a spent budget. A user's hook may count calls, so it is not asked."""
    try:
        for layer in hooks.having(s, "before_ask"):
            if not layer.path:
                hooks.answer_of(s, layer, "before_ask", ("propose",))
    except MirrorError as error:
        return error
    return None
