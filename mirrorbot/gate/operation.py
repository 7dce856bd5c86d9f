"""One operation on a home. It loads the state once and collects every write; `commit` saves them all together."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, NamedTuple

from mirrorbot.gate.home import Home
from mirrorbot.lib import strictjson
from mirrorbot.lib.errors import Broken, Failed, GateClosed, Remedy, with_remedy
from mirrorbot.lib.settings import MAIN
from mirrorbot.lib.types import Json
from mirrorbot.plugin import context, hooks
from mirrorbot.store import pruning, state_copy
from mirrorbot.store.queries import History, Snapshot
from mirrorbot.store.records import PENDING, RUNNING, UNKNOWN, Item, Task
from mirrorbot.store.transaction import Transaction, to_json

Write = Callable[[Transaction], object]


class _Checkpoint(NamedTuple):
    state: Json
    task: Task | None
    writes: int
    told: int


class Operation(context.Context):
    """The base of `Context`: the unsaved state and writes, what the person will be told, and the calling of hooks."""

    world: context.World

    def __init__(self, home: Home, for_a_reset: bool) -> None:
        self.home, self.store, self.settings = home, home.store, home.settings
        self.layers, self.lasting = home.layers, home.lasting
        self.told: list[str] = []
        self.told_to_a_terminal: set[str] = set()
        self.scratches: dict[str, Json] = {}
        self.wants_text = False
        """Whether the model is asked for text, which is not a step of the task and does not take its flags."""
        self._is_for_a_reset = for_a_reset
        self._layer, self._writes, self._hints = "", list[Write](), dict[str, Remedy]()
        self._checkpoint: _Checkpoint | None = None

        # The current item
        self.item: Json = {}
        self.in_batch = self.is_rehearsal = self.by_person = False
        self.caller = ""

    # Loading and saving

    def _load(self) -> None:
        snapshot = self.history.snapshot(replace(self.home.agent, serial=""))
        if self.home.agent.serial not in ("", snapshot.agent.serial):
            raise Broken(f"the agent {self.home.agent.name} has been removed")
        if snapshot.agent.name == MAIN and not snapshot.agent.serial:
            state_copy.require_no_foreign_state(self.store.home)
        self._start_from(snapshot)
        self.call("fresh")
        self._base: Json = _as_saved(self.state)

    def _start_from(self, snapshot: Snapshot) -> None:
        self.agent, self.current_task, self.has_team = snapshot.agent, snapshot.task, snapshot.has_team
        flags = snapshot.task.model_flags if snapshot.task and not self.wants_text else {}
        self.settings = self.home.settings.for_a_task(flags)
        self._open_items = snapshot.open_items
        self._loaded = self._base = {**snapshot.own_state, **snapshot.shared_state}
        self.state: Json = strictjson.copy(self._loaded)
        self.shared_keys = {*snapshot.shared_state, *(key for layer in self.layers for key in layer.shared_state)}
        for cached in ("pending", "in_flight"):
            vars(self).pop(cached, None)

    @property
    def saved_place(self) -> Json:
        """The world's position as it is saved, which a rehearsal does not change."""
        return {key: self._base[key] for key in self.world.place()}

    def on_commit(self, write: Write) -> None:
        self._writes.append(write)

    def commit(self, state: Json | None = None, mark: Write | None = None) -> Broken | None:
        """Save the state and all writes, or raise and save nothing. Return the error, if the log was not written.

        `state` and `mark` are for the commit before an effect, which saves only part of the state. That commit does not
        prune, and leaves an error of the log to its caller.
        """
        saved = _as_saved(self.state if state is None else state)
        self.world.require_valid(saved)
        with self.store.transaction() as tx:
            stored = tx.agent(self.agent.name)
            if self.agent.serial and not (stored and stored.serial == self.agent.serial):
                raise Broken(f"the agent {self.agent.name} has been removed")
            serial = (stored or tx.add_agent(self.agent)).serial
            tx.save_state(self.agent.name, self._loaded, self._base, saved, self.shared_keys)
            for write in self._writes.copy():
                write(tx)
            if mark:
                mark(tx)
            size = tx.meta("size", 0)
        self.agent, self._loaded, self._base, self._writes = replace(self.agent, serial=serial), saved, saved, []
        if self._checkpoint:
            self._checkpoint = self._checkpoint._replace(writes=0)
        if not mark:
            pruning.keep_within_the_limit(self.store, self.settings, size, self.warn)
            if tx.problem:
                self.warn(str(tx.problem))
        return tx.problem

    def commit_writes_only(self) -> None:
        """Save the writes but not the state. This is for an operation that holds no lock."""
        with self.store.transaction() as tx:
            for write in self._writes:
                write(tx)
        self._writes = []

    @contextmanager
    def on_latest_state(self) -> Iterator[None]:
        """Set the unsaved changes aside and reload the state. After the block, merge those changes back in."""
        base, ours, writes, self._writes = self._base, _as_saved(self.state), self._writes, []
        try:
            self._load()
            yield
        finally:
            self._writes, self.state = writes, strictjson.merge(base, ours, strictjson.copy(self._base))

    def reload_shared_state(self) -> None:
        """Take over what other agents have changed in the team's part of the state."""
        shared = self.history.meta("shared state", {})
        changed = {key: value for key, value in shared.items() if value != self._loaded.get(key)}
        for state in (self.state, self._loaded, self._base, *([self._checkpoint.state] if self._checkpoint else ())):
            state.update(strictjson.copy(changed))

    def checkpoint(self) -> None:
        """Set the point that `roll_back` returns to."""
        self._checkpoint = _Checkpoint(_as_saved(self.state), self.current_task, len(self._writes), len(self.told))

    @property
    def state_at_checkpoint(self) -> Json:
        assert self._checkpoint
        return strictjson.copy(self._checkpoint.state)

    def roll_back(self) -> None:
        assert self._checkpoint
        self.state, self.current_task = self.state_at_checkpoint, self._checkpoint.task
        del self._writes[self._checkpoint.writes :], self.told[self._checkpoint.told :]

    @contextmanager
    def leaving_no_trace(self) -> Iterator[None]:
        """Discard all changes that the block makes. This is for asking hooks again, when only their answers count."""
        before = self.state, self.item, self.current_task, self._writes, self.told
        self.state, self.item, self._writes, self.told = _as_saved(self.state), strictjson.copy(self.item), [], []
        try:
            yield
        finally:
            self.state, self.item, self.current_task, self._writes, self.told = before

    # Reading

    @property
    def history(self) -> History:
        return self.store.history

    @property
    def other_histories(self) -> list[History]:
        found = []
        for home in self.home.proxy_homes():
            with suppress(Failed, GateClosed):  # the inbox warns of a damaged one
                home.store.history.open_items()
                found.append(home.store.history)
        return found

    @cached_property
    def pending(self) -> Item | None:
        found = (item for item in self._open_items if item.status == PENDING and not item.owner)
        return next(map(self.history.complete, found), None)

    @cached_property
    def in_flight(self) -> Item | None:
        found = (item for item in self._open_items if item.status in (RUNNING, UNKNOWN) and not item.origin.is_aside)
        return next((item for item in map(self.history.complete, found) if not item.was_cut_short_in_a_draft), None)

    def close_interrupted_draft_items(self) -> None:
        """End a draft's items that a crash interrupted as failed, so that the model is told and can continue."""
        for item in (self.history.complete(each) for each in self._open_items if each.status == UNKNOWN):
            if item.was_cut_short_in_a_draft:
                self.on_commit(partial(Transaction.finish_as_interrupted, item=item))
                self.commit()

    @property
    def memo(self) -> Json:
        return self.home.memos.setdefault(self._layer, {})

    @property
    def scratch(self) -> Json:
        return self.scratches.setdefault(self._layer, {})

    def keep(self, key: str, default: Any) -> None:
        if _fill_in_defaults(self.state, key, default):
            return
        if not self._is_for_a_reset:
            cause = f'the state in {self.store.home} is damaged: "{key}" has an impossible value'
            raise Failed(cause, Remedy("`reset` starts a new run", "reset"))
        self.state[key] = default

    # Messages

    def log(self, cmd: str = "-", marker: str = "", **fields: Any) -> Json:
        line = {"cmd": cmd, **fields}
        self.on_commit(lambda tx: tx.log(self.agent.name, line, marker))
        return line

    def tell(self, line: str, remedy: Remedy | None = None) -> None:
        self.told.append(line)
        if remedy:
            self._hints[line] = remedy

    def tell_a_terminal(self, line: str) -> None:
        self.tell(line)
        self.told_to_a_terminal.add(line)

    @property
    def told_to_save(self) -> list[str]:
        return [line for line in self.told if line not in self.told_to_a_terminal]

    def told_with_remedies(self) -> list[str]:
        return [self.advise(line, self._hints[line]) if line in self._hints else line for line in self.told]

    def advise(self, cause: str, remedy: Remedy) -> str:
        return with_remedy(cause, self.home.word_remedy(remedy))

    def add_to_conversation(self, label: str, text: str) -> None:
        self.on_commit(lambda tx: tx.add_note(self.agent.name, "words", label, text))

    def warn(self, text: str) -> None:
        self.home.warn(text)

    def person_wrote(self, text: str) -> None:
        self.call("person_wrote", text)

    def reach_goal(self) -> None:
        line = ", ".join(["goal reached", *self.collect("goal_extra")])
        self.log(marker=line)
        self.tell(line)

    def signature(self) -> Json:
        """Return who decides, and through which front end."""
        user = self.settings.get("USER") or self.settings.get("LOGNAME") or self.settings.get("USERNAME")
        return {"by": "person", "user": user, "via": self.home.front_end or self.home.via}

    # Hooks

    def call(self, hook: str, *arguments: Any) -> Any:
        return hooks.call(self.layers, hook, self, *arguments)

    def collect(self, hook: str, *arguments: Any) -> list[Any]:
        if hook not in hooks.HOOKS or hooks.HOOKS[hook].rule != "collect":
            raise Broken(f"layer {self._layer}: {hook} is not a collect hook")
        return list(self.call(hook, *arguments))

    @contextmanager
    def acting_for(self, layer: str) -> Iterator[None]:
        previous, self._layer = self._layer, layer
        try:
            yield
        finally:
            self._layer = previous


def _as_saved(state: Json) -> Json:
    """Return a copy of the state as it would come back from the database."""
    return dict(json.loads(to_json(state)))


def _fill_in_defaults(holder: Json, key: str, default: Any) -> bool:
    """Add the key, or its missing members, from `default`. Return whether the value has the default's type."""
    value = holder.setdefault(key, default)
    if isinstance(default, dict):
        return isinstance(value, dict) and all(_fill_in_defaults(value, *member) for member in default.items())
    if type(default) is int:  # a count may be unknown, or a fraction
        return value is None or isinstance(value, int | float)
    return default is None or isinstance(value, type(default))
