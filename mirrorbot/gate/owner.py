"""The live process behind owned items: it offers them, hears the person's decision from anywhere, and runs them."""

import hashlib
import json
import os
import threading

from mirrorbot.gate import owned, preparing, rechecking, relaying
from mirrorbot.gate.home import Home
from mirrorbot.gate.items import CALLER, TARGET, Item
from mirrorbot.gate.operation import Operation
from mirrorbot.gate.owned import DIGEST, OWNER
from mirrorbot.gate.parts import Parts
from mirrorbot.gate.ticket import Decision, Ticket
from mirrorbot.lib import handover
from mirrorbot.lib.errors import GateClosed, Refused
from mirrorbot.lib.types import Json
from mirrorbot.plugin import commands
from mirrorbot.store import ids, locks
from mirrorbot.store.waiting_room import WaitingRoom

MOST_WAITING = 100


class StillRunning(GateClosed):
    """The same call is being made by another owner. The message is its ID."""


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
            relaying.record_withdrawals(self._parts, [ticket.record for ticket in waiting])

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
        relaying.clear_away_the_dead(self._parts)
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
            relaying.clear_away_the_dead(self._parts)
        if len(self.room.cards()) >= MOST_WAITING:
            raise Refused(f"{MOST_WAITING} calls are waiting already; try again once some have been decided")

    def _hear(self, request: Json, send: handover.Send) -> None:
        decision = Decision(request, send, threading.Event())
        with self.lock:
            ticket = self._tickets.get(request["id"])
            if ticket is None or ticket.is_being_decided or self._is_closed:
                state = "is running" if ticket and ticket.is_being_decided else "no longer waits"
                return send({"answer": relaying.as_answer(GateClosed(f"{request['id']} {state}"))})
            ticket.hand(decision)
        decision.answered.wait()
        return None
