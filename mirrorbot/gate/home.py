"""The ways to open a home: to read it, to write it, to decide something, or to take its pending item."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TypeVar

from mirrorbot.data.text import brief, did_you_mean, nearest
from mirrorbot.gate import running, status
from mirrorbot.gate.items import CALLER, Item
from mirrorbot.gate.operation import Operation
from mirrorbot.gate.parts import Parts
from mirrorbot.lib.errors import BadInput, GateClosed, MirrorError
from mirrorbot.lib.settings import CORE_SETTINGS, LIMITS
from mirrorbot.lib.types import Json
from mirrorbot.plugin import loader
from mirrorbot.plugin.commands import STANDS_ALONE
from mirrorbot.store import ids

Kind = TypeVar("Kind", bound=Operation)


class NothingToDecide(GateClosed):
    """In this home. Something may still wait elsewhere in its inbox."""


class Home:
    def __init__(self, parts: Parts) -> None:
        self._parts, self._store = parts, parts.store

    def reading(self, kind: type[Kind], saved: Json | None = None) -> Kind:
        s = kind(self._parts, self._store.load() if saved is None else saved)
        s.call("fresh")
        return s

    @contextmanager
    def writing(self, kind: type[Kind], patient: bool = False) -> Iterator[Kind]:
        """Hold the lock, having first finished whatever a crash left half done."""
        with self._store.writing(patient) as saved:
            if saved["unfinished"]:
                from mirrorbot.gate import definitions

                definitions.finish_after_a_crash(self.reading(Operation, saved))
            with (s := self.reading(kind, saved)).until_item_ends:
                yield s

    @contextmanager
    def deciding(self, kind: type[Kind]) -> Iterator[Kind]:
        """As `writing`, but only if no outcome is in doubt. A live runner would hold the lock."""
        with self.writing(kind) as s:
            if started := s.state["started"]:
                raise running.in_doubt(started["item"], started)
            yield s

    @contextmanager
    def taking(self, kind: type[Kind], id: str | None) -> Iterator[Kind]:
        """Take the pending item off the state. Unless the block commits, it stays pending."""
        at_first = (self._store.outline()["pending"] or {}).get("id", "")
        if not at_first and not self._store.exists():
            raise self.nothing_pending()
        # Without an id, an item that arrives while we wait for the lock is not the one that was meant.
        meant = at_first if id is None else id
        with self.deciding(kind) as s:
            # Loading layers takes time; an item proposed since the command started is one the person has not seen.
            proposed_at = (s.state["pending"] or {}).get("at", 0)
            if id is None and self._parts.via == "cli" and s.settings.made_at < proposed_at <= time.time():
                meant = ""
            s.item = self.pending(s, meant)
            s.state["pending"] = None
            yield s

    @contextmanager
    def in_step_with_its_team(self) -> Iterator[None]:
        """Around a decision, outside its lock. Before it too, since a crash may have left a hand-over half done."""
        self._parts.catch_up()
        try:
            yield
        finally:
            self._parts.catch_up()

    def pending(self, s: Operation, id: str) -> Json:
        item: Json | None = s.state["pending"]
        if item is None:
            raise self.nothing_pending()
        if not ids.names(id, item["id"]):
            meant = f"not {brief(id)}" if id else "which you have not named"
            raise GateClosed(f"the pending item is {item['id']}, {meant}; read it with `status` first")
        return item

    def is_ours(self, id: str | None) -> bool:
        """Whether an ID, or the lack of one, means the home's own item, rather than another in its inbox."""
        if id is None:
            return True
        saved = self._store.load()
        in_hand = [saved["pending"], (saved["started"] or {}).get("item")]
        return any(item and CALLER not in item and ids.names(id, item["id"]) for item in in_hand)

    def goes_on_after(self, id: str) -> bool:
        """Whether deciding this item is a step of our model's work, after which a front end asks it for the next."""
        saved = self._store.load()
        item = saved["pending"] or (saved["started"] or {}).get("item")
        return self.is_ours(id) and not (item and self._store.history.whole(item).get(STANDS_ALONE))

    def nothing_pending(self) -> GateClosed:
        return NothingToDecide(f"nothing pending in {self._store.home}; `propose` asks for a command")

    def report(self, s: Operation, result: str, just_run: Item | None = None) -> Json:
        """The status with a `result` text."""
        result = s.settings.keys.scrub(result)
        try:
            return {**status.build(s, just_run=just_run), "result": result}
        except MirrorError as error:  # the work is saved, and must not be reported as failed
            s.warn(str(error))
            return {"result": result}

    def unread_settings(self) -> dict[str, str]:
        declared = loader.declared_settings(self._parts.layers)
        return {
            name: f"{name} is set, but no active layer reads it{did_you_mean(name, [*CORE_SETTINGS, *declared], 0.85)}"
            for name in self._parts.settings.unread(declared)
        }

    def require_limits_in_force(self) -> None:
        for name, warning in self.unread_settings().items():
            if name in LIMITS:
                raise BadInput(f"{warning}; turn its layer on in MIRROR_LAYERS, or unset it")
            if nearest(name, LIMITS, 0.9):
                raise BadInput(f"{warning}; correct it, or unset it")
