"""The operations on an owned item: one that a live process has offered, and that only it can run.

Such an item waits on a card, so a home can have many. It is checked, logged and run on the home's own state, like any
other. But a tool or a program's function needs nothing of that state while it runs, so the home is left free
meanwhile: its mark is then one of several in UNDER_WAY, in place of `started`.
"""

import time
from contextlib import suppress
from typing import NamedTuple

from mirrorbot.gate import rechecking, recording
from mirrorbot.gate.items import CALLER, Item
from mirrorbot.gate.operation import Operation
from mirrorbot.gate.running import Running, in_doubt
from mirrorbot.lib import strictjson
from mirrorbot.lib.errors import Broken, GateClosed
from mirrorbot.lib.types import Json
from mirrorbot.plugin import hooks
from mirrorbot.plugin.commands import Result
from mirrorbot.store import history
from mirrorbot.store.state import UNDER_WAY

# An owned item's private keys: its owner, and a digest that is the same for the same call.
OWNER, DIGEST = "mirror.owner", "mirror.digest"


class NotYet(GateClosed):
    """The item cannot be approved just now. After any other GateClosed it never can be, and is withdrawn."""


class Terms(NamedTuple):
    """What was settled about an item when it was offered."""

    is_aside: bool
    """The home is left free while the call runs."""
    limits: rechecking.UsersLimits


def same_call_running(s: Operation, digest: str) -> str | None:
    """Its ID. If nobody knows what became of the same call, this raises: it may not be made again until resolved."""
    started, marks = s.state["started"], s.state.get(UNDER_WAY, {})
    if started and started["item"].get(DIGEST) == digest:
        if not s.store.glance()[1]:
            raise in_doubt(started["item"])
        return str(started["item"]["id"])
    for id, mark in marks.items():
        if mark["digest"] == digest and s.store.waiting_room.has_lost(mark):
            raise in_doubt({"id": id, CALLER: mark["from"]})
    return next((id for id, mark in marks.items() if mark["digest"] == digest), None)


def require_a_free_home(s: Operation) -> None:
    """For a call that takes turns with the home's own."""
    if (started := s.state["started"]) and not s.store.glance()[1]:
        raise NotYet(f"another call is in doubt: {in_doubt(started['item'])}")


def note_that_it_ran(s: Operation, id: str, digest: str, at: float | None = None, has_failed: bool = False) -> None:
    with suppress(Broken):  # the call has been made, so a full disk must not put its outcome in doubt
        s.store.waiting_room.note_ending(digest, {"ran": {"id": id, "at": at or time.time(), "has_failed": has_failed}})


def discard(s: Operation, record: Json, decision: str, reason: str | None = None) -> None:
    """The built-in layers would tell the home's own model of a denial, so only the user's hear of it."""
    s.item, s.caller, item = record, record[CALLER], Item.of(record)
    recording.log_item(s, item, decision, **({"reason": reason} if reason else {}))
    nobody = {} if decision == "denied" else dict.fromkeys(("by", "user", "via"))
    s.journal.decided(record, decision, reason=reason, **nobody)
    for layer in hooks.having(s, "after_deny") if decision == "denied" else ():
        if layer.path:
            hooks.answer_of(s, layer, "after_deny", (item.command, reason))


def settle(s: Operation, id: str, outcome: str) -> str:
    """`resolve`, for a mark in UNDER_WAY."""
    mark = s.state.get(UNDER_WAY, {}).pop(id, None)
    if mark is None:
        raise GateClosed(f"the outcome of {id} is known by now; `log {id}` shows it")
    result = {"call": 1, "outcome": "done" if outcome == "ran" else "not-run", "output": "", "length": 0}
    s.history.append(mark["name"], [{**result, "for_model": False}, {"resolved": outcome, **s.journal.signature()}])
    s.log(mark["cmd"], event="resolved", id=id, outcome=outcome)
    if outcome == "ran":
        note_that_it_ran(s, id, mark["digest"], mark.get("at"))
    s.commit()
    return f"resolved {id} as {outcome}"


class OwnedRunning(Running):
    is_aside = False

    def run(self, record: Json, terms: Terms, skip: list[int]) -> str:
        self._settled["pending"], self.item = strictjson.copy(self.state["pending"]), record
        self.caller, self.is_aside = record[CALLER], terms.is_aside
        self._require_its_turn(record)
        if reason := terms.limits.objection(self, Item.of(record).calls[0]):  # other calls may have run meanwhile
            raise GateClosed(f"{record['id']} cannot be approved: {reason}")
        try:
            with self.under_way(skip):
                self.perform(self.whole.calls[0])
                if self._results[1].was_made:
                    note_that_it_ran(self, record["id"], record[DIGEST], has_failed=self.outcome == "failed")
                return self.finish()
        finally:
            if self.is_aside and self._is_marked and not self._is_saved:  # we live on, and so would seem to be at it
                with suppress(Broken):
                    self._mark(is_lost=True)

    @property
    def has_begun(self) -> bool:
        return self._is_marked or self._is_saved

    @property
    def result(self) -> Result | None:
        """None while the outcome is unknown."""
        return self._results[1] if self._is_saved else None

    def outside(self) -> None:
        if not self.is_aside:
            return super().outside()
        if not self._is_marked:
            self._mark()
            self.went_outside, self._is_marked = True, True
            self.store.step_aside()
        return None

    def _mark(self, **more: bool) -> None:
        record, others = self.whole.record, self.state.setdefault(UNDER_WAY, {})
        mark = {
            "name": history.name_of(record),
            "cmd": record["command"]["cmd"],
            "title": self.whole.headline,
            "at": time.time(),
        }
        mark.update({"owner": record[OWNER], "digest": record[DIGEST], "from": record[CALLER], **more})
        self.commit({**self.state, UNDER_WAY: {**others, record["id"]: mark}})

    def _require_its_turn(self, record: Json) -> None:
        if twin := same_call_running(self, record[DIGEST]):
            raise NotYet(f"the same call is running just now, as {twin}; see how that ends first")
        if not self.is_aside:
            require_a_free_home(self)
        if record["steps"] and (own := self.state["pending"]) and own["steps"]:
            raise NotYet(f"{own['id']} would move the robot too; decide that first")
