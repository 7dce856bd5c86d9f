"""The live process behind owned items: it offers them, hears the person's decision from anywhere, and runs them."""

import hashlib
import json
import os
import queue
import threading
import time
from contextlib import suppress

from mirrorbot import Json
from mirrorbot.data.errors import Broken, GateClosed, MirrorError, OutcomeUnknown, Refused, as_mirror_error
from mirrorbot.disk import ids, locks, logbook
from mirrorbot.disk.waiting_room import WaitingRoom
from mirrorbot.gate import inbox, items, owned, preparing, rechecking
from mirrorbot.gate.home import Home
from mirrorbot.gate.items import CALLER, TARGET, Item
from mirrorbot.gate.operation import Operation
from mirrorbot.gate.owned import DIGEST, OWNER, NotYet, OwnedRunning
from mirrorbot.gate.parts import Parts
from mirrorbot.gate.running import in_doubt
from mirrorbot.hints import NamedTuple
from mirrorbot.plugin import commands
from mirrorbot.plugin.commands import Result
from mirrorbot.process import handover

MOST_WAITING = 100
RAN, DENIED, WITHDRAWN, UNKNOWN = "ran", "denied", "withdrawn", "unknown"


class Ending(NamedTuple):
    kind: str
    text: str = ""
    """Why it was denied or withdrawn; else what the person was told."""
    result: Result | None = None
    error: MirrorError | None = None
    interruption: BaseException | None = None
    """Such as Ctrl-C in a gated function. It is raised again once the person has been told."""


class StillRunning(GateClosed):
    """The same call is being made by another owner. The message is its ID."""


class _Decision(NamedTuple):
    request: Json
    send: handover.Send
    answered: threading.Event


class Ticket:
    """An owned item, in its owner's hands."""

    def __init__(self, owner: "Owner", parts: Parts, record: Json, terms: owned.Terms) -> None:
        self.id, self.record, self._as_offered = str(record["id"]), record, record
        self.is_being_decided = False
        self.progress = ""
        """The latest that its command has said while running."""
        self._owner, self._parts, self._terms = owner, parts, terms
        self._decisions: queue.SimpleQueue[_Decision | None] = queue.SimpleQueue()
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

    def hand(self, decision: _Decision) -> None:
        self.is_being_decided = True
        self._decisions.put(decision)

    def end(self) -> None:
        self._is_over = True
        self._owner.room.take_down(self._owner.id, self.id)
        self._decisions.put(None)

    def _carry_out(self, decision: _Decision) -> Ending | None:
        ending, answer = None, inbox.as_answer(GateClosed(f"the owner of {self.id} was interrupted"))
        try:
            ending = self._deny(decision) if decision.request["verb"] == "deny" else self._approve(decision)
            answer = inbox.as_answer(ending.error) if ending.error else {"result": self._told(ending)}
        except Exception as error:
            answer = inbox.as_answer(as_mirror_error(error))
        finally:
            with self._owner.lock:  # the answer is out before the caller goes on, and perhaps exits
                self._owner.decided(self, is_over=ending is not None)
                decision.send({"answer": answer})
            decision.answered.set()
        if ending and ending.interruption:
            raise ending.interruption
        return ending

    def _deny(self, decision: _Decision) -> Ending:
        with Home(self._parts).writing(Operation, patient=True) as s:
            s.journal.signed = decision.request["signature"]
            owned.discard(s, self.record, DENIED, decision.request["reason"])
            s.commit()
        return Ending(DENIED, decision.request["reason"] or "")

    def _approve(self, decision: _Decision) -> Ending:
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
        inbox.record_withdrawals(self._parts, [self.record])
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


class Owner:
    def __init__(self, parts: Parts) -> None:
        self.id, self.room, self.lock = ids.new(), parts.store.waiting_room, threading.RLock()
        self._parts, self._tickets = parts, dict[str, Ticket]()
        self._all_over = threading.Condition(self.lock)
        self._presence: tuple[handover.Listener, locks.Lock] | None = None
        self._is_closed = False

    def table(self, caller: str = "") -> commands.Table:
        """The home's commands. For a `caller`, a layer may answer from what it knew at the last look."""
        s = Home(self._parts).reading(Operation)
        s.caller = caller
        return s.table

    def digest(self, command: Json) -> str:
        settings = self._parts.settings
        same = json.dumps([command, settings.wrapped, settings.workspace], sort_keys=True)
        return hashlib.sha256(same.encode()).hexdigest()[:32]

    def offer(self, command: Json, caller: str, own: commands.Table | None = None) -> Ticket:
        """Check a command and put it in the inbox. `own` commands take the place of the built-in layers'."""
        parts = self._parts if own is None else self._parts.with_only(own)
        home = Home(parts)
        home.require_limits_in_force()
        # A user's hook may count in the state, so with one of those, calls take turns as a home's own items do.
        if any(layer.path for layer in parts.layers):
            with home.writing(Operation, patient=not parts.settings.is_proxy) as s:  # a client must get an answer
                ticket = self._ticket(s, command, caller, may_step_aside=False)
                s.commit()
        else:
            ticket = self._ticket(s := home.reading(Operation), command, caller, may_step_aside=True)
        with self.lock:
            self._be_present()
            self._require_room()
            self.room.post(self.id, ticket.record)
            self._tickets[ticket.id] = ticket
        preparing.notify(s, ticket.record)
        return ticket

    def withdraw(self, tickets: list[Ticket]) -> None:
        """Those that are not running."""
        with self.lock:
            waiting = [ticket for ticket in tickets if ticket.id in self._tickets and not ticket.is_being_decided]
            for ticket in waiting:
                self._tickets.pop(ticket.id).end()
        if waiting:
            inbox.record_withdrawals(self._parts, [ticket.record for ticket in waiting])

    def close(self) -> None:
        """Withdraw what waits, and let what runs end."""
        with self.lock:
            self._is_closed = True
        while self._tickets:
            self.withdraw(list(self._tickets.values()))
            with self._all_over:
                self._all_over.wait_for(lambda: not any(each.is_being_decided for each in self._tickets.values()))
        if presence := self._presence:
            self._presence = None
            presence[0].close()
            presence[1].release()
            self.room.forget_owner(self.id)

    def decided(self, ticket: Ticket, is_over: bool) -> None:
        with self._all_over:
            ticket.is_being_decided = False
            if is_over:
                self._tickets.pop(ticket.id).end()
            self._all_over.notify_all()

    def _ticket(self, s: Operation, command: Json, caller: str, may_step_aside: bool) -> Ticket:
        s.caller, digest = caller, self.digest(command)
        # To a proxy the same call is a retry. A program that calls twice means it.
        if (twin := owned.same_call_running(s, digest)) and s.settings.is_proxy:
            raise StillRunning(twin)
        item = preparing.from_table(s, command)
        entry = s.table[command["cmd"]]
        is_aside = may_step_aside and bool(entry.tool or entry.owner == commands.PROGRAM)
        if not is_aside:
            owned.require_a_free_home(s)
        private: Json = {CALLER: caller, OWNER: self.id, DIGEST: digest, "by": "caller"}
        private[TARGET] = entry.tool.get("origin")
        record = s.settings.keys.scrub(preparing.stamped(s, {**item, **private}, s.parts.front_end or s.parts.via))
        return Ticket(self, s.parts, record, owned.Terms(is_aside, rechecking.UsersLimits(s, Item.of(record))))

    def _be_present(self) -> None:
        """Only from the first offer on: a client may start a proxy just to look at it, and kill it."""
        if self._is_closed:
            raise GateClosed("this gate has been closed")
        if self._presence and self.room.address_of(self.id):
            return
        inbox.clear_away_the_dead(self._parts)
        self.room.forget_old_endings()
        if self._presence:  # its file was deleted
            self._presence[1].release()
        listener = self._presence[0] if self._presence else handover.Listener(self._hear)
        self._presence = listener, self.room.enter(self.id, listener.address)
        settings = self._parts.settings
        if settings.is_proxy and not settings.named_home and settings.home != settings.shared_homes[0]:
            place = {"home": settings.home, "workspace": settings.workspace}
            WaitingRoom(settings.shared_homes[0], settings.keys).link(os.path.basename(settings.home), place)

    def _require_room(self) -> None:
        if len(self.room.cards()) >= MOST_WAITING:
            inbox.clear_away_the_dead(self._parts)
        if len(self.room.cards()) >= MOST_WAITING:
            raise Refused(f"{MOST_WAITING} calls are waiting already; try again once some have been decided")

    def _hear(self, request: Json, send: handover.Send) -> None:
        decision = _Decision(request, send, threading.Event())
        with self.lock:
            ticket = self._tickets.get(request["id"])
            if ticket is None or ticket.is_being_decided or self._is_closed:
                state = "is running" if ticket and ticket.is_being_decided else "no longer waits"
                return send({"answer": inbox.as_answer(GateClosed(f"{request['id']} {state}"))})
            ticket.hand(decision)
        decision.answered.wait()
        return None
