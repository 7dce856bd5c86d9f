"""Owned items: those that a live process has offered, and that only it can run, such as a proxy's calls.

They are items like any other, but many can wait side by side. The owner holds a lock for as long as it lives, and
listens on loopback. Whoever decides on one of its items sends it the decision, so nobody polls.
"""

import hashlib
import json
import queue
import threading
import time
from contextlib import nullcontext, suppress
from dataclasses import replace
from typing import NamedTuple

from mirrorbot.gate import checks, decide, locking, reaching_owners, rechecks
from mirrorbot.gate.approval import Approval
from mirrorbot.gate.context import Context
from mirrorbot.gate.home import LINKED_HOMES, Home
from mirrorbot.lib import handover
from mirrorbot.lib.errors import GateClosed, MirrorError, OutcomeUnknown, Refused, as_mirror_error
from mirrorbot.lib.types import Json
from mirrorbot.model import turns
from mirrorbot.plugin.commands import ACTS, PROGRAM, READS, Result, Table
from mirrorbot.store import files, ids, locks
from mirrorbot.store.log_file import timestamp
from mirrorbot.store.queries import OWNER_HAS_ENDED
from mirrorbot.store.records import DENIED, DONE, FAILED, PENDING, RUNNING, UNKNOWN, WITHDRAWN, Item, Kind
from mirrorbot.store.store import Store
from mirrorbot.store.transaction import Transaction

MOST_WAITING = 100
REMEMBERED_SECONDS = 7 * 24 * 3600  # how long a card warns that the same call has already run
KEPT_SECONDS = 3600  # how long an uncollected answer is kept; after that, the same call is not a retry


class StillRunning(GateClosed):
    """The same call is being made by another owner. The message is its ID."""


class _NotYet(GateClosed):
    """The item cannot be approved just now. After any other GateClosed it never can be, and is withdrawn."""


class Ending(NamedTuple):
    """How an owned item ended."""

    status: str
    """denied, withdrawn or unknown; or done, also for a call that failed, whose `result` says so."""
    text: str = ""
    """Why it was denied or withdrawn; or else what the person was told."""
    result: Result | None = None
    error: MirrorError | None = None
    interruption: BaseException | None = None
    """An exception such as Ctrl-C in a gated function. It is raised again once the person has been told."""
    remark: str = ""
    """For the model: the changes that the call left for review, and what the person decided about them."""


class _Decision(NamedTuple):
    request: Json
    send: handover.Send
    answered: threading.Event


class Owner:
    """Offers items on behalf of this process, and receives the decisions on them."""

    def __init__(self, home: Home) -> None:
        self.id, self.lock, self._home = ids.new(), threading.RLock(), home
        self._tickets: dict[str, Ticket] = {}
        self._decision_ended = threading.Condition(self.lock)
        self._listener: handover.Listener | None = None
        self._owner_lock: locks.Lock | None = None
        self._is_closed = False

    def table(self, caller: str = "") -> Table:
        """Return the home's commands. With a `caller`, a layer may reuse its last list instead of asking a server."""
        s = Context(self._home)
        s.caller = caller
        return s.table

    def digest(self, command: Json) -> str:
        """Return a hash that is equal for identical calls to the same server and workspace."""
        settings = self._home.settings
        same = json.dumps([command, settings.wrapped, settings.workspace], sort_keys=True)
        return hashlib.sha256(same.encode()).hexdigest()[:32]

    def offer(self, command: Json, caller: str, own: Table | None = None) -> "Ticket":
        """Check a command and put it in the inbox. `own` commands take the place of the home's."""
        home = self._home if own is None else self._home.with_only(own)
        home.require_limits_in_force()
        # A layer may count calls in the state. Then they take turns, as an agent's own items do.
        takes_turns = any(layer.counts_calls for layer in home.layers)
        is_patient = not home.settings.is_proxy  # a proxy must not keep its client waiting for the lock
        with locking.writing(home, is_patient) if takes_turns else nullcontext(Context(home)) as s:
            ticket = self._ticket(s, command, caller, takes_turns)
            with self.lock:
                self._start_listening()
                s.on_commit(lambda tx: _add(tx, ticket.item))
                if takes_turns:
                    s.commit()
                else:
                    s.commit_writes_only()
                self._tickets[ticket.id] = ticket
        checks.announce(s, ticket.item)
        return ticket

    def withdraw(self, tickets: list["Ticket"], reason: str = "its caller no longer waits for it") -> None:
        """Withdraw these items, except those that are being decided."""
        with self.lock:
            waiting = [ticket for ticket in tickets if ticket.id in self._tickets and not ticket.is_being_decided]
            reaching_owners.record_withdrawals(self._home, [ticket.item for ticket in waiting], reason)
            for ticket in waiting:
                self._tickets.pop(ticket.id).end()

    def close(self) -> None:
        """Withdraw the pending items, and wait for the running ones to end."""
        with self.lock:
            self._is_closed = True
        while self._tickets:
            self.withdraw(list(self._tickets.values()), OWNER_HAS_ENDED)
            with self._decision_ended:
                self._decision_ended.wait_for(lambda: not any(each.is_being_decided for each in self._tickets.values()))
        if self._listener and self._owner_lock:
            self._listener.close()
            files.remove(self._home.store.history.lock_path(f"{self.id}.address"))
            self._owner_lock.remove()
            self._listener = None

    def keep_answer(self, ticket: "Ticket", collector: list[str], answer: Json) -> None:
        """Keep an answer that nobody was listening for."""
        with suppress(MirrorError), self._home.store.transaction() as tx:
            tx.add_event(Kind.UNHEARD, ticket.item.agent, {"for": collector}, item=ticket.first_id, bulk=answer)

    def collect_answer(self, digest: str, collector: list[str]) -> Json | None:
        """Return a kept answer to this call: once, and only to the collector that it was kept for."""
        history = self._home.store.history
        for item in history.same_calls(digest, 3):
            for event in history.events(Kind.UNHEARD, item=item.id):
                if event.has_bulk and event.data["for"] == collector and 0 <= time.time() - event.at <= KEPT_SECONDS:
                    with self._home.store.transaction() as tx:
                        answer: Json | None = tx.take_bulk(event)
                    return answer
        return None

    def decided(self, ticket: "Ticket", id: str, is_over: bool) -> None:
        """Note that the decision on `id` has been carried out. The ticket may now hold that item's follow-up item."""
        with self._decision_ended:
            ticket.is_being_decided = False
            self._tickets[ticket.id] = self._tickets.pop(id)
            if is_over:
                self._tickets.pop(ticket.id).end()
            self._decision_ended.notify_all()

    def _ticket(self, s: Context, command: Json, caller: str, takes_turns: bool) -> "Ticket":
        s.caller, digest = caller, self.digest(command)
        # To a proxy, an identical call is a retry. A program that calls twice wants two runs.
        if (running := _same_call_running(s, digest)) and s.settings.is_proxy:
            raise StillRunning(running)
        candidate, entry = checks.candidate_of(s, command), s.table[command["cmd"]]
        # A tool or a program's function needs nothing of the state while it runs.
        is_aside = not takes_turns and bool(entry.tool or entry.layer == PROGRAM)
        if not is_aside:
            _require_no_doubt(s)
        via, target = s.home.front_end or s.home.via, entry.tool.get("origin")
        item = checks.item_of(s, candidate, via, caller=caller, target=target, is_aside=is_aside)
        item.owner, item.digest = self.id, digest
        return Ticket(self, s, item)

    def _start_listening(self) -> None:
        """Take the owner's lock and publish its address.

        This waits for the first offer, since a client may start a proxy just to list its tools, and then kill it.
        """
        if self._is_closed:
            raise GateClosed("this gate has been closed")
        home, settings = self._home, self._home.settings
        if self._listener and reaching_owners.address_of(home, self.id):
            return
        reaching_owners.clean_up_ended_owners(home)
        self._listener = self._listener or handover.Listener(self._receive)
        self._owner_lock = self._owner_lock or locks.Lock(home.store.lock_path(f"{self.id}.owner"), lambda: None)
        self._owner_lock.secure()
        address = json.dumps(self._listener.address).encode()
        files.replace(home.store.lock_path(f"{self.id}.address"), [address], durably=False)
        if settings.is_proxy and not settings.named_home and settings.team_home != settings.shared_homes[0]:
            with Store(settings.shared_homes[0], settings.keys).transaction() as tx:
                tx.set_meta(LINKED_HOMES, {**tx.meta(LINKED_HOMES, {}), settings.team_home: settings.workspace})

    def _receive(self, request: Json, send: handover.Send) -> None:
        decision = _Decision(request, send, threading.Event())
        with self.lock:
            ticket = self._tickets.get(request["id"])
            if ticket is None or ticket.is_being_decided or self._is_closed:
                state = "is running" if ticket and ticket.is_being_decided else "no longer waits"
                send({"answer": reaching_owners.as_answer(GateClosed(f"{request['id']} {state}"))})
                return
            ticket.hand(decision)
        decision.answered.wait()


class Ticket:
    """The owner's handle on one of its items. It waits for a decision, and carries that out.

    If the item leaves a follow-up item, the ticket switches to that one, and its caller waits for both.
    """

    def __init__(self, owner: Owner, s: Context, item: Item) -> None:
        self.id, self.first_id, self.item, self._as_offered = item.id, item.id, item, item
        self._earlier: Ending | None = None
        self.is_being_decided = False
        self.progress = ""
        """The latest progress message of the running command."""
        self._owner, self._home, self._limits = owner, s.home, rechecks.Limits(s, item)
        self._decisions: queue.SimpleQueue[_Decision | None] = queue.SimpleQueue()
        self._earlier_run = ""
        self._note_earlier_run()

    def wait(self) -> Ending:
        """Wait for a decision and carry it out in this thread. If the item is still pending after it, wait again."""
        try:
            while decision := self._decisions.get():
                if ending := self._carry_out(decision):
                    return self._merged_with_earlier(ending)
            return self._merged_with_earlier(Ending(WITHDRAWN))
        except BaseException:
            self._owner.withdraw([self])
            raise

    def show_as_awaited(self, is_awaited: bool) -> None:
        with suppress(MirrorError), self._home.store.transaction() as tx:
            tx.set_awaited(self.id, is_awaited)

    # Called by the owner, with its lock held

    def hand(self, decision: _Decision) -> None:
        self.is_being_decided = True
        self._decisions.put(decision)

    def end(self) -> None:
        self._decisions.put(None)

    def _merged_with_earlier(self, ending: Ending) -> Ending:
        """After a follow-up item, return the first item's ending, with the verdict on the follow-up in its remark."""
        if not self._earlier:
            return ending
        (item,) = self._home.store.history.summaries([self.id]).values()
        verdict = turns.verdict_on_a_review(self._home.store.history.complete(item))
        reason = f" Their reason: {ending.text}" if ending.status == DENIED and ending.text else ""
        return self._earlier._replace(remark=f"{self._earlier.remark}\n{verdict}{reason}")

    def _carry_out(self, decision: _Decision) -> Ending | None:
        id, ending, answer = (
            self.id,
            None,
            reaching_owners.as_answer(GateClosed(f"the owner of {self.id} was interrupted")),
        )
        try:
            ending, told = self._deny(decision) if decision.request["verb"] == "deny" else self._approve(decision)
            answer = reaching_owners.as_answer(ending.error) if ending.error else {"result": told}
            if self.id != id:
                self._earlier, ending = ending, None
        except Exception as error:
            answer = reaching_owners.as_answer(as_mirror_error(error))
        finally:
            with self._owner.lock:  # send the answer before the caller continues, since it may exit
                self._owner.decided(self, id, is_over=ending is not None)
                decision.send({"answer": answer})
            decision.answered.set()
        if ending and ending.interruption:
            raise ending.interruption
        return ending

    def _deny(self, decision: _Decision) -> tuple[Ending, str]:
        reason = decision.request["reason"]
        is_aside = self.item.origin.is_aside  # then it need not wait for the agent's running item
        with nullcontext(Context(self._home)) if is_aside else locking.writing(self._home, patient=True) as s:
            return Ending(DENIED, reason or ""), decide.deny(s, self.item, reason, decision.request["signature"])

    def _approve(self, decision: _Decision) -> tuple[Ending, str]:
        def say_how_far(text: str) -> None:
            self.progress = text
            decision.send({"news": {"progress": text}})

        with locking.writing(self._home, patient=True) as s:
            item, s.on_progress = replace(self.item), say_how_far
            approval = Approval(s, item, decision.request["skip"], decision.request["signature"])
            try:
                self._require_may_run(s)
                text = approval.run()
                return self._switch_to_follow_up(s, approval, Ending(DONE, text, item.results[0])), text
            except BaseException as error:
                if approval.is_saved:
                    return self._switch_to_follow_up(s, approval, _after_a_failure(item, error, item.results[0])), ""
                if approval.has_begun:
                    return _after_a_failure(item, error, None), ""
                if self._earlier:  # a follow-up item stays pending, since striking out a call may make it approvable
                    raise
                if isinstance(error, _NotYet) or not isinstance(error, GateClosed):
                    raise
                why = error.cause
        # If it stayed pending, each retry of the same call would join an item that can never be approved.
        reaching_owners.record_withdrawals(self._home, [self.item], why)
        return Ending(WITHDRAWN, why, error=GateClosed(why, "it is withdrawn, and its caller may ask again")), ""

    def _switch_to_follow_up(self, s: Context, approval: Approval, ending: Ending) -> Ending:
        if item := approval.next_item.item:
            self.id, self.item, self._limits = item.id, item, rechecks.Limits(s, item)
        return ending._replace(remark=approval.next_item.for_the_model)

    def _require_may_run(self, s: Context) -> None:
        item, call = self.item, self.item.calls[0]
        if running := _same_call_running(s, item.digest or ""):  # check this first: it may end at any moment
            raise _NotYet(f"the same call is running just now, as {running}", "see how that ends first")
        if self._note_earlier_run() and call.preview.effect != READS:
            with s.store.transaction() as tx:
                tx.revise(self.item)
            raise _NotYet(
                f"the same call has run meanwhile, as {self._earlier_run}", "approve again to run it once more"
            )
        if not item.origin.is_aside:
            _require_no_doubt(s)
        if call.steps and s.pending and s.pending.record["steps"]:
            raise _NotYet(f"{s.pending.id} would move the robot too", "decide that first")
        s.item, s.caller = rechecks.as_hooks_see(item, call), item.origin.caller
        if not call.obstacle and (reason := self._limits.objection(s, call)):  # other calls may have run meanwhile
            raise GateClosed(f"{item.id} cannot be approved: {reason}")

    def _note_earlier_run(self) -> bool:
        """Add to the item's text when the same call last ran. Return True if the text did not show that run before."""
        ran = self._home.store.history.latest_run(self.item.digest or "")
        if (
            not (ran and ran.acted_at and time.time() - ran.acted_at <= REMEMBERED_SECONDS)
            or ran.id == self._earlier_run
        ):
            return False
        fate = ", and failed" if ran.status == FAILED else ""
        remark = f"this same call already ran at {timestamp(ran.acted_at)}, as {ran.id}{fate}"
        self.item, self._earlier_run = _with_remark(self._as_offered, remark), ran.id
        return True


def _add(tx: Transaction, item: Item) -> None:
    if sum(each.status == PENDING and bool(each.owner) for each in tx.open_items()) >= MOST_WAITING:
        raise Refused(f"{MOST_WAITING} calls are waiting already", "try again once some have been decided")
    tx.add_item(item)


def _same_call_running(s: Context, digest: str) -> str | None:
    """Return the ID of an identical call that is running. Raise if one is in doubt, until that is resolved."""
    same = [item for item in s.history.open_items() if item.digest == digest]
    for item in same:
        if item.status == UNKNOWN:
            raise item.in_doubt()
    return next((item.id for item in same if item.status == RUNNING), None)


def _require_no_doubt(s: Context) -> None:
    if s.in_flight and s.in_flight.status == UNKNOWN:
        doubt = s.in_flight.in_doubt()
        raise _NotYet(f"another call is in doubt: {doubt.cause}", doubt.remedy)


def _with_remark(item: Item, remark: str) -> Item:
    (call,), (title, newline, body) = item.calls, item.record["text"].partition("\n")
    title += f" (WARNING: {remark})" if call.preview.effect == ACTS else f" ({remark})"
    record = {**item.record, "text": title + newline + body}
    return replace(
        item, record=record, calls=(replace(call, preview=call.preview._replace(title=title), record=record),)
    )


def _after_a_failure(item: Item, error: BaseException, result: Result | None) -> Ending:
    known = as_mirror_error(error) if result or isinstance(error, OutcomeUnknown) else item.in_doubt()
    interruption = None if isinstance(error, Exception) else error
    return Ending(DONE if result else UNKNOWN, str(known), result, known, interruption)
