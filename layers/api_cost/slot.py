"""Where a candidate waits: a gate of the core's, with one command, no layers, and a state of its own.

So a candidate is approved, expired and audited as any item is, but it fires no hook, never stands in the robot's
way, and a bare `mirror.py approve` cannot take it.
"""

from collections.abc import Iterator
from contextlib import contextmanager

from . import items
from .state_file import SlotStore
from mirrorbot import Json
from mirrorbot.gate import audit, recording
from mirrorbot.gate.home import Home
from mirrorbot.gate.items import Item, already_pending
from mirrorbot.gate.operation import Operation
from mirrorbot.gate.parts import Parts
from mirrorbot.gate.running import Running
from mirrorbot.lib.errors import GateClosed
from mirrorbot.lib.settings import Settings
from mirrorbot.model import budget
from mirrorbot.store import locks
from mirrorbot.toplevel import COST_COMMAND
from mirrorbot.ui import terminal


class _SlotHome(Home):
    def nothing_pending(self) -> GateClosed:
        advice = f"`{COST_COMMAND} propose FILE` looks for a saving"
        return GateClosed(f"nothing pending in {self._store.state_path}; {advice}")


class Slot:
    def __init__(self, settings: Settings, via: str = "cli") -> None:
        self._settings, self._via, self.store = settings, via, SlotStore(settings)
        self.path = self.store.state_path

    def status(self) -> Json:
        return self.store.status()

    def show(self) -> str:
        pending, spent = self.status().values()
        so_far = f"spent so far: {budget.spell(spent, 'total')} tokens, cost {budget.spell(spent, 'usd')}"
        return _present(pending) if pending else f"nothing pending in {self.path}\n{so_far}"

    def has_expired(self, candidate: Json) -> bool:
        return self.store.spent.has_expired(candidate)

    def approved(self, id: str | None = None) -> Iterator[Json]:
        """The items that were written, latest first."""
        saved = self.store.load()
        for name in reversed(self.store.history.names(id)):
            if (entry := audit.read(self.store.history, name, saved)) and entry.outcome == "done":
                yield entry.item.record

    @contextmanager
    def searching(self) -> Iterator[None]:
        def give_up() -> None:
            raise GateClosed(f"another `{COST_COMMAND} propose` is at work here; wait for it")

        with locks.exclusive(self.path + ".search", give_up):
            with self._home().deciding(Operation) as s:
                if pending := s.state["pending"]:
                    raise already_pending(pending)
            yield

    def add_spending(self, usages: list[Json]) -> None:
        if usages:
            with self._home().writing(Operation) as s:
                s.state["spent"] = s.state.get("spent") or budget.no_usage()
                for usage in usages:
                    budget.add(s.state["spent"], usage)
                s.commit()

    def make_pending(self, candidate: Json) -> str:
        from mirrorbot.gate import preparing

        with self._home().deciding(Operation) as s:
            preparing.make_pending(s, items.of_candidate(candidate), self._via)
        return _present(s.state["pending"])

    def approve(self, id: str | None) -> str:
        with self._home().taking(Running, id) as s, s.under_way():
            s.perform(s.whole.calls[0])
            s.finish()
        return f"approved {s.whole.id}: {s.results[0].output}"

    def deny(self, id: str | None) -> str:
        with self._home().taking(Operation, id) as s:
            recording.log_item(s, Item.of(s.item), "denied")
            recording.discarded(s, s.item, "denied")
            s.commit()
        return f"denied {s.item['id']}: nothing was written"

    def _home(self) -> Home:
        """With whatever a crash left half done finished: once a write has begun, only renames are left of it."""
        parts = Parts(self._settings.without_layers(), ("api_cost",), [], terminal.warn, self._via)
        parts = parts.with_only({items.NAME: items.WRITE})
        parts.store = self.store = SlotStore(self._settings)
        home, saved = _SlotHome(parts), self.store.load()
        if saved["started"] or saved.get("approved"):
            with home.writing(Operation, patient=True) as s:
                items.finish_after_a_crash(s)
        return home


def _present(candidate: Json) -> str:
    return f"pending {candidate['id']}: {candidate['text']}\n\n{candidate['report']}"
