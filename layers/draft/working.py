"""`propose` in a draft: ask the model and run its confined items, until one needs the person or the draft ends."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

from . import ending, notes, start
from mirrorbot import Bot, Failed, GateClosed, Interrupted, Json, Refused, Remedy
from mirrorbot.data.text import clip, escape, first_line
from mirrorbot.model.budget import BudgetSpent
from mirrorbot.plugin.commands import CLOSING
from mirrorbot.plugin.context import Context, Proposing
from mirrorbot.store.records import FAILED, PENDING, WITHDRAWN, Item
from mirrorbot.store.store import HaltSwitch

MOST_REFUSALS, WATCH_SECONDS, SCREEN_SECONDS = 3, 0.05, 0.3
STOPPED = "you stopped it"
Ask = Callable[[threading.Event], Json]
Progress = Callable[[str], None]


def propose(bot: Bot, ask: Ask, cancel: threading.Event | None, progress: Progress | None) -> Json:
    store, own = bot.read(lambda s: (s.store, notes.of(s)))
    if own and not own["start"]:
        return bot.offer(start.command_for(own))
    with store.asking(bot.agent, "draft"), store.running_a_draft(bot.agent) as halt:
        return _Work(bot, ask, progress or (lambda line: None)).carry_on(halt, cancel)


class _Work:
    def __init__(self, bot: Bot, ask: Ask, progress: Progress) -> None:
        self._bot, self._ask, self._progress = bot, ask, progress
        self._stop, self._refusals = threading.Event(), 0
        self._proposed: Json | None = None

    def carry_on(self, halt: HaltSwitch, cancel: threading.Event | None) -> Json:
        try:
            with self._watching(halt, cancel):
                why = self._until_it_ends()
        except (KeyboardInterrupt, Interrupted):
            why = STOPPED
        except BudgetSpent as error:
            why = error.cause
        if why is None and self._proposed:
            return self._proposed
        self._progress("\nlooking at what has changed")
        return ending.end(self._bot, why or "")

    def _until_it_ends(self) -> str | None:
        """Return why the draft ends ("" if the model has ended it), or None if an item waits for the person."""
        while self._may_go_on():
            if item := self._bot.read(lambda s: s.pending):
                if self._run(item):
                    continue
                if not self._proposed:
                    raise item.already_pending()
                return None
            with self._bot.read(lambda s: s.store).lock(f"{self._bot.agent}.saying"):
                pass  # let a waiting `say` finish, so that its message goes with this request
            if (why := self._bot.update(_count_a_model_call)) is not None:
                return why
            self._ask_once()
        return STOPPED if self._stop.is_set() else f"{MOST_REFUSALS} replies in a row were refused"

    def _may_go_on(self) -> bool:
        """Return whether to continue.

        While the person has the desktop, first wait until they give it back or stop the draft.
        """
        while self._bot.read(notes.waits_for_the_screen) and not self._stop.wait(SCREEN_SECONDS):
            self._progress("\nwaiting until you give the desktop back")
        return not self._stop.is_set() and self._refusals < MOST_REFUSALS

    def _ask_once(self) -> None:
        try:
            self._proposed = self._ask(self._stop)
        except BudgetSpent:
            raise
        except Refused as error:
            self._count_a_refusal(error.cause)
        except Failed as error:
            if not self._stop.is_set():  # the draft stays active, with the calls that are left
                error.other_ways = (*error.other_ways, "`propose` carries the draft on, and `draft --review` ends it")
                raise

    def _run(self, item: Item) -> bool:
        """Run the pending item. Return False if it is not confined, and so needs the person's approval."""
        doing = f"\n{escape(item.headline)}"
        self._progress(doing)
        try:
            if not self._bot.run_confined(lambda how_far: self._progress(f"{doing}\n{how_far.strip(chr(10))}")):
                return False
        except (Failed, GateClosed) as error:
            if self._bot.update(partial(_withdraw_if_it_never_began, item, error.cause)):
                self._count_a_refusal(error.cause)
                return True
        self._refusals = 0
        self._report_results(item.id)
        return True

    def _report_results(self, id: str) -> None:
        item, left = self._bot.read(lambda s: (s.history.item(id), _left(s)))
        lines = []
        for call, result in zip(item.calls, item.results, strict=False) if item else ():
            why = f": {first_line(result.output).strip('[]')}" if result.outcome == FAILED else ""
            title = "its closing words" if call.kind in CLOSING else clip(call.preview.title, 120)
            lines.append(f"{result.outcome:7} {escape(title)}{escape(clip(why, 120))}")
            if result.facts.get("stopped"):
                self._stop.set()
        for line in (*lines[:-1], f"{''.join(lines[-1:])}  ({left})"):
            self._progress(line)

    def _count_a_refusal(self, cause: str) -> None:
        self._refusals += 1
        self._progress(f"refused {escape(clip(cause, 200))}  ({self._bot.read(_left)})")

    @contextmanager
    def _watching(self, halt: HaltSwitch, cancel: threading.Event | None) -> Iterator[None]:
        """Watch for a halt or a cancel. After either, abort the model call, and keep halting whatever starts to run."""
        store, is_over = self._bot.read(lambda s: s.store), threading.Event()

        def watch() -> None:
            while not is_over.wait(WATCH_SECONDS):
                if halt.is_pressed or (cancel and cancel.is_set()):
                    self._stop.set()
                    store.halt(self._bot.agent)
                    store.halt_programs(self._bot.agent)

        (watcher := threading.Thread(target=watch, daemon=True)).start()
        try:
            yield
        finally:
            is_over.set()
            watcher.join()


def _left(s: Context) -> str:
    return notes.what_is_left(s, own) if (own := notes.of(s)) else ""


def _count_a_model_call(s: Context) -> str | None:
    """Count one model call, or return why the draft ends instead.

    The count is saved before the model is asked, so that a crash cannot give the call back.
    """
    if not (own := notes.active(s)):
        raise GateClosed("the draft's task was left meanwhile", Remedy("`tasks` lists it", "look"))
    if not s.task or own["question"]:
        return ""
    if not notes.mirror_of(s, s.task_id).exists:
        return "its mirror is gone"
    if not own["calls_left"]:
        return "it has used all its model calls"
    if difference := start.what_differs(s, own["terms"]):
        remedy = Remedy("go back to that, or end it with `draft --review`", "stop")
        raise GateClosed(f"the draft cannot go on: {difference}", remedy)
    own.update(calls_left=own["calls_left"] - 1, has_a_message=False)
    return None


def _withdraw_if_it_never_began(item: Item, cause: str, s: Proposing) -> bool:
    """Withdraw the item if it is still pending, as when a `recheck` hook has refused it. Return whether it was."""
    if not (s.pending and s.pending.id == item.id and s.pending.status == PENDING):
        return False
    s.on_commit(lambda tx: tx.discard(item, WITHDRAWN, cause))
    s.pin(f"Your last reply was refused, and nothing ran: {cause}.")
    return True
