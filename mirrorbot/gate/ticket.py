"""An owned item in its owner's hands: it waits for a decision, and carries that out."""

import queue
import threading
import time
from contextlib import suppress
from typing import NamedTuple, Protocol

from mirrorbot.gate import items, owned, rechecking, relaying
from mirrorbot.gate.home import Home
from mirrorbot.gate.items import Item
from mirrorbot.gate.operation import Operation
from mirrorbot.gate.owned import DIGEST, NotYet, OwnedRunning
from mirrorbot.gate.parts import Parts
from mirrorbot.gate.running import in_doubt
from mirrorbot.lib import handover
from mirrorbot.lib.errors import Broken, GateClosed, MirrorError, OutcomeUnknown, as_mirror_error
from mirrorbot.lib.types import Json
from mirrorbot.plugin import commands
from mirrorbot.plugin.commands import Result
from mirrorbot.store import logbook
from mirrorbot.store.waiting_room import WaitingRoom

RAN, DENIED, WITHDRAWN, UNKNOWN = "ran", "denied", "withdrawn", "unknown"


class Ending(NamedTuple):
    kind: str
    text: str = ""
    """Why it was denied or withdrawn; else what the person was told."""
    result: Result | None = None
    error: MirrorError | None = None
    interruption: BaseException | None = None
    """Such as Ctrl-C in a gated function. It is raised again once the person has been told."""


class Decision(NamedTuple):
    request: Json
    send: handover.Send
    answered: threading.Event


class Holder(Protocol):
    """What a ticket needs of its owner."""

    id: str
    room: WaitingRoom
    lock: "threading.RLock"

    def withdraw(self, tickets: list["Ticket"]) -> None: ...

    def decided(self, ticket: "Ticket", is_over: bool) -> None: ...


class Ticket:
    def __init__(self, owner: Holder, parts: Parts, record: Json, terms: owned.Terms) -> None:
        self.id, self.record, self._as_offered = str(record["id"]), record, record
        self.is_being_decided = False
        self.progress = ""
        """The latest that its command has said while running."""
        self._owner, self._parts, self._terms = owner, parts, terms
        self._decisions: queue.SimpleQueue[Decision | None] = queue.SimpleQueue()
        self._is_over, self._is_awaited, self._twin = False, True, ""
        self._note_a_twin()

    def see_through(self) -> Ending:
        """Wait for a decision and carry it out, in this thread. After one that is turned down, wait again."""
        try:
            while decision := self._decisions.get():
                if ending := self._carry_out(decision):
                    return ending
            return Ending(WITHDRAWN)
        except BaseException:
            self._owner.withdraw([self])
            raise

    def show_as_awaited(self, is_awaited: bool) -> None:
        with self._owner.lock, suppress(Broken):
            self._is_awaited = is_awaited
            if not self._is_over:
                self._owner.room.post(self._owner.id, self.record, is_awaited)

    # For the owner, which holds its lock

    def hand(self, decision: Decision) -> None:
        self.is_being_decided = True
        self._decisions.put(decision)

    def end(self) -> None:
        self._is_over = True
        self._owner.room.take_down(self._owner.id, self.id)
        self._decisions.put(None)

    def _carry_out(self, decision: Decision) -> Ending | None:
        ending, answer = None, relaying.as_answer(GateClosed(f"the owner of {self.id} was interrupted"))
        try:
            ending = self._deny(decision) if decision.request["verb"] == "deny" else self._approve(decision)
            answer = relaying.as_answer(ending.error) if ending.error else {"result": self._told(ending)}
        except Exception as error:
            answer = relaying.as_answer(as_mirror_error(error))
        finally:
            with self._owner.lock:  # the answer is out before the caller goes on, and perhaps exits
                self._owner.decided(self, is_over=ending is not None)
                decision.send({"answer": answer})
            decision.answered.set()
        if ending and ending.interruption:
            raise ending.interruption
        return ending

    def _deny(self, decision: Decision) -> Ending:
        with Home(self._parts).writing(Operation, patient=True) as s:
            s.journal.signed = decision.request["signature"]
            owned.discard(s, self.record, DENIED, decision.request["reason"])
            s.commit()
        return Ending(DENIED, decision.request["reason"] or "")

    def _approve(self, decision: Decision) -> Ending:
        def say_how_far(text: str) -> None:
            self.progress = text
            decision.send({"news": {"progress": text}})

        with Home(self._parts).writing(OwnedRunning, patient=True) as s:
            s.journal.signed, s.on_progress = decision.request["signature"], say_how_far
            if self._note_a_twin() and Item.of(self.record).calls[0].preview.effect != commands.READS:
                self.show_as_awaited(self._is_awaited)
                raise NotYet(f"the same call has run meanwhile, as {self._twin}; approve again to run it once more")
            try:
                return Ending(RAN, s.run(self.record, self._terms, decision.request["skip"]), s.result)
            except BaseException as error:
                if s.has_begun:
                    return self._after_a_failure(error, s.result)
                if isinstance(error, NotYet) or not isinstance(error, GateClosed):
                    raise
                why = str(error).removesuffix(f"; {rechecking.PROPOSE_AGAIN}")
        # Left waiting, it would catch every retry of its caller's.
        relaying.record_withdrawals(self._parts, [self.record])
        return Ending(WITHDRAWN, why, error=GateClosed(f"{why}; it is withdrawn, and its caller may ask again"))

    def _after_a_failure(self, error: BaseException, result: Result | None) -> Ending:
        known = as_mirror_error(error) if result or isinstance(error, OutcomeUnknown) else in_doubt(self.record)
        return Ending(
            RAN if result else UNKNOWN, str(known), result, known, None if isinstance(error, Exception) else error
        )

    def _note_a_twin(self) -> bool:
        """Make the card say when the same call last ran. Returns whether that is news."""
        ran = self._owner.room.ending_of(self.record[DIGEST]).get("ran")
        if not ran or ran["id"] == self._twin:
            return False
        self._twin, when = ran["id"], time.strftime(logbook.TIME_FORMAT, time.gmtime(ran["at"]))
        fate = ", and failed" if ran.get("has_failed") else ""
        self.record = items.with_remark(
            self._as_offered, f"this same call already ran at {when}, as {self._twin}{fate}"
        )
        return True

    def _told(self, ending: Ending) -> str:
        return f"denied {self.id}: {Item.of(self.record).headline}" if ending.kind == DENIED else ending.text
