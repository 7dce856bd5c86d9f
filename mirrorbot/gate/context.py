"""One operation on a home. Hooks get it as `s`, and mirrorbot/plugin/context.py says what they may use.

It loads the state once, and collects every write. `commit` then saves them all in one transaction.
"""

import json
import os
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, NamedTuple, Protocol

from mirrorbot.data.text import escape
from mirrorbot.gate.home import Home
from mirrorbot.gate.tasks import TaskMethods
from mirrorbot.lib import images, strictjson
from mirrorbot.lib.errors import BadInput, Broken, Failed, GateClosed, MirrorError, Remedy, with_remedy
from mirrorbot.lib.settings import MAIN
from mirrorbot.lib.types import Json
from mirrorbot.model import budget, more, native
from mirrorbot.plugin import commands, hooks
from mirrorbot.plugin.commands import Command, Table
from mirrorbot.plugin.hooks import Layer
from mirrorbot.store import files, locks, pruning, state_copy
from mirrorbot.store.queries import History, Snapshot
from mirrorbot.store.records import PENDING, RUNNING, UNKNOWN, Call, Item, Kind, Result, Task
from mirrorbot.store.transaction import Transaction, to_json

Write = Callable[[Transaction], object]


class Runner(Protocol):
    """The part of a running approval that hooks can call."""

    def outside(self, through: int) -> None: ...

    def on_interrupt(self, stop: Callable[[], None]) -> None: ...


class _Checkpoint(NamedTuple):
    state: Json
    task: Task | None
    writes: int
    told: int


class Context(TaskMethods):
    def __init__(self, home: Home, with_state: bool = True, for_a_reset: bool = False) -> None:
        """Pass `with_state=False` for the `cli` and `close` hooks, which must work in a damaged home."""
        self._is_for_a_reset = for_a_reset
        self.home, self.store, self.settings = home, home.store, home.settings
        self.layers, self.layer_names, self.lasting = home.layers, home.layer_names, home.lasting
        self.world = home.make_world(self)
        self.lock: locks.Lock | None = None
        self.told: list[str] = []
        self.told_to_a_terminal: set[str] = set()
        self.shown_task = ""
        self.scratches: dict[str, Json] = {}
        self._layer, self._writes, self._hints = "", list[Write](), dict[str, Remedy]()
        self._checkpoint: _Checkpoint | None = None
        self._table: Table | None = None
        self._tables_so_far: dict[str, Table] = {}

        # The current item
        self.item: Json = {}
        self.in_batch = self.is_rehearsal = self.by_person = False
        self.caller = ""

        # While the model is asked
        self.asker: Callable[[list[Json], str, Json | None], str] | None = None
        self.wants_text = self.keeps_messages = False
        self._is_within_an_item = False

        # While an item runs
        self.approved: Item
        self.calls_to_run: Sequence[Call] = ()
        self.runner: Runner | None = None
        self.outcome, self.advice, self.results = "", "", list[Result]()
        self.call_number, self.units_done, self.went_outside = 1, 0, False
        self.ending: Failed | None = None
        self.on_progress: Callable[[str], None] | None = None
        self.until_item_ends = ExitStack()
        self._turns_taken: set[str] = set()

        if with_state:
            self._load()
        else:
            self._start_from(Snapshot(home.agent, {}, {}))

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
        self.settings = self.home.settings.for_a_task(snapshot.task.model_flags if snapshot.task else {})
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
            self._prune_if_over(size)
            if tx.problem:
                self.warn(str(tx.problem))
        return tx.problem

    def commit_writes_only(self) -> None:
        """Save the writes but not the state. This is for an operation that holds no lock."""
        with self.store.transaction() as tx:
            for write in self._writes:
                write(tx)
        self._writes = []

    def _prune_if_over(self, size: int) -> None:
        with suppress(BadInput, Broken, GateClosed):  # `propose` reports a bad limit; the next commit tries again
            limit = pruning.limit_in(self.settings)
            if size > limit and pruning.choose(self.history, limit):
                with self.store.transaction() as tx:
                    chosen = pruning.choose(tx, limit)
                    lost = [item.id for item in chosen if pruning.can_be_undone(tx, item)]
                    pruning.prune(tx, chosen)
                if lost:
                    self.warn(f"{pruning.named(lost)} can no longer be undone: the history passed MIRROR_HISTORY_MB")

    @contextmanager
    def on_latest_state(self) -> Iterator[None]:
        """Set the unsaved changes aside and reload the state. After the block, merge those changes back in."""
        base, ours, writes, self._writes = self._base, _as_saved(self.state), self._writes, []
        try:
            self._load()
            yield
        finally:
            self._writes, self.state = writes, strictjson.merge(base, ours, strictjson.copy(self._base))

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

    @contextmanager
    def rehearsing(self) -> Iterator[None]:
        """Let the block go through a batch's calls without running them, then restore the world's position."""
        place, item, self.in_batch, self.is_rehearsal = self.world.place(), self.item, True, True
        try:
            yield
        finally:
            self.state.update(place)
            self.item, self.in_batch, self.is_rehearsal = item, False, False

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

    # The world

    @property
    def robot(self) -> bool:
        return not self.wants_text and self.world.is_on(self._table)

    @property
    def pose(self) -> Any:
        return self.world.pose

    @property
    def trail(self) -> Any:
        return self.world.trail

    def preview(self, steps: list[Json]) -> tuple[Any, Any]:
        return self.world.preview(steps)

    def inside(self, x: int, y: int) -> bool:
        return self.call("inside", x, y) is None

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

    # Hooks and commands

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

    @property
    def table(self) -> Table:
        return self.new_table() if self._table is None else self._table

    def new_table(self) -> Table:
        """Build the command table. The layers before the first one that counts calls are asked only once."""
        table: Table = {}
        may_cache = True
        for layer in self.layers:
            may_cache = may_cache and not layer.counts_calls
            table = self._tables_so_far.get(layer.name) or self._extended(table, layer)
            if may_cache:
                self._tables_so_far[layer.name] = table
            self._table = table  # a later layer may ask `s.robot`, which looks at the table so far
        self._table = more.offered_if_useful(table)
        return self._table

    def _extended(self, table: Table, layer: Layer) -> Table:
        before = {**table, **layer.commands}
        if "commands" not in layer.handlers:
            return before
        after = dict(layer.ask("commands", self, dict(before)))
        for name, entry in after.items():
            if not isinstance(entry, Command):
                raise Broken(f"layer {layer.name}: its commands hook must fill the table with mirrorbot.Command")
            has_new_functions = name in before and before[name].functions != entry.functions
            if any(entry.functions) and (has_new_functions or not entry.layer):
                after[name] = replace(entry, layer=layer.name)
        return after

    def command_for(self, call: Call) -> Command | None:
        """Return the command whose functions recheck and run a call. If possible, no server is started to find it."""
        layer = next((layer for layer in self.layers if layer.name == call.layer), None)
        if not layer:
            return None
        entry: Command | None = layer.commands.get(call.name)
        if not entry and "find_command" in layer.handlers:
            entry = layer.ask("find_command", self, call.name)
        if not entry and layer.name != commands.PROGRAM:
            entry = self.table.get(call.name)
        if not entry:
            where = ", but of the program that proposed it" if layer.name == commands.PROGRAM else ""
            raise GateClosed(f"{escape(call.name)} is no command here{where}", "approve it there, or deny it")
        return entry

    def call_command(self, layer: str, function: Callable[[Any, Json], Any], command: Json) -> Any:
        """Call one of a command's own functions, with its layer's `memo` and `scratch`."""
        where = f"layer {layer}: " if layer in self.layer_names else ""
        with self.acting_for(layer):
            return hooks.guarded(f"{where}command {command['cmd']}", function, self, command)

    # While the model is asked

    @property
    def has_tools(self) -> bool:
        return commands.has_tools(self.table)

    @property
    def has_work(self) -> bool:
        return commands.has_work(self.table, self.robot)

    @property
    def uses_tools(self) -> bool:
        return not self.wants_text and native.is_in_use(self)

    @property
    def expects_long_replies(self) -> bool:
        return self.wants_text or self.has_tools

    def ask(self, messages: list[Json], tag: str, schema: Json | None = None) -> str:
        if not self.asker:
            raise Broken(f"layer {self._layer}: the model is only called during propose")
        return self.asker(messages, tag, schema)

    def count_usage(self, usages: list[Json], tag: str, also: Write | None = None) -> None:
        """Run the `usage` hooks and save at once. A call for text waits for a running item only if a layer counts."""
        takes_turns = not self.wants_text or any(each.counts_calls for each in hooks.having(self.layers, "usage"))
        takes_turns = takes_turns and not self._is_within_an_item  # that item's approval holds the lock already
        task = None if self.wants_text else self.task_id
        with (
            locked(self.home, patient=True) if takes_turns else nullcontext(),
            self.store.lock("usage"),
            self.on_latest_state(),
        ):
            objections = [error for each in usages for error in hooks.notify_all(self.layers, "usage", self, each, tag)]
            self.on_commit(lambda tx: _add_to_task(tx, self.agent.chat if tag == "chat" else task, usages))
            if also:
                self.on_commit(also)
            self.commit()
        if objections:
            raise objections[0]

    def echo(self, text: str) -> str:
        return str(self.call("echo", text))

    def pin(self, text: str) -> None:
        if task := self.task_id:
            self.on_commit(lambda tx: tx.add_event(Kind.SAID, self.agent.name, {"text": text}, task=task))

    # While an item runs

    def outside(self, through: int = 0) -> None:
        self._runner_for("outside").outside(through)

    def for_a_paid_call(self) -> "Context":
        other = Context(self.home)
        other.caller, other._is_within_an_item = self.caller, True
        return other

    def on_interrupt(self, stop: Callable[[], None]) -> None:
        self._runner_for("on_interrupt").on_interrupt(stop)

    def _runner_for(self, method: str) -> Runner:
        if not self.runner:
            raise Broken(f"layer {self._layer}: {method}() belongs in the run and step hooks")
        return self.runner

    def take_turn(self, what: str, if_taken: str = "") -> None:
        def give_up() -> None:
            raise GateClosed(if_taken)

        if what in self._turns_taken or not self.has_team:
            return
        name = f"turn-{zlib.crc32(what.encode()):08x}"
        self.until_item_ends.enter_context(self.store.lock(name, give_up if if_taken else None))
        self._turns_taken.add(what)
        # The agent that had the turn before may have changed the shared state.
        shared = self.history.meta("shared state", {})
        changed = {key: value for key, value in shared.items() if value != self._loaded.get(key)}
        for state in (self.state, self._loaded, self._base, *([self._checkpoint.state] if self._checkpoint else ())):
            state.update(strictjson.copy(changed))

    def keep_picture(self, image: bytes) -> str:
        path = f"{self.approved.folder}/{zlib.crc32(image):08x}.{images.kind_of(image) or 'png'}"
        self.store.make_folder_of(self.approved)
        files.replace(os.path.join(self.store.home, path), [image])
        return path

    def with_images(self, result: Result, pictures: Sequence[bytes]) -> Result:
        paths = []
        for image in pictures:
            try:
                paths.append(self.keep_picture(self.settings.keys.scrub(image)))
            except (OSError, Broken) as error:  # the call has been made, so its outcome must not be put in doubt
                self.warn(f"the model does not get an image: {error}")
        return result._replace(images=tuple(paths), picture=result.picture or next(iter(paths), ""))

    def end_after_this_unit(self, failure: Failed) -> None:
        self.ending = failure

    def say_how_far(self, text: str) -> None:
        if self.on_progress:
            self.on_progress(self.settings.keys.scrub(text))


@contextmanager
def writing(home: Home, patient: bool = False, for_a_reset: bool = False) -> Iterator[Context]:
    """Yield a context that holds the agent's lock. Unless `patient`, raise rather than wait for a running item."""
    with locked(home, patient) as lock:
        s = Context(home, for_a_reset=for_a_reset)
        s.lock = lock
        if not patient and s.in_flight and s.in_flight.status == RUNNING:  # its runner's lock file was deleted
            raise s.in_flight.still_running()
        s.close_interrupted_draft_items()
        if s.state.get(UNFINISHED):
            _finish_definitions_after_a_crash(s)
        with s.until_item_ends:
            yield s


@contextmanager
def deciding(home: Home, for_a_reset: bool = False) -> Iterator[Context]:
    """Like `writing`, but raise if an item's outcome is in doubt."""
    with writing(home, for_a_reset=for_a_reset) as s:
        if s.in_flight:
            raise s.in_flight.in_doubt()
        yield s


# Approving a new function also writes a file. The approval is saved first, so the next writer can finish the job.
UNFINISHED = "unfinished"


def finish_definitions(s: Context) -> None:
    """Pass approved function definitions to their layers. If a layer is off, its definitions wait until it is on."""
    current = s.item
    for record in list(s.state[UNFINISHED]):
        s.item = record
        if s.call("approve_define", record["command"]) is not None or record["id"] == current.get("id"):
            s.state[UNFINISHED].remove(record)
    s.item = current


def _finish_definitions_after_a_crash(s: Context) -> None:
    try:
        finish_definitions(s)
    except MirrorError as error:
        s.warn(f"an approved function is still not saved: {error}")
    s.commit()


def locked(home: Home, patient: bool) -> AbstractContextManager[locks.Lock]:
    """Return the agent's lock, to be entered."""
    if home.agent.serial and not home.store.history.agent(home.agent.name):  # locking would recreate its folder
        raise Broken(f"the agent {home.agent.name} has been removed")
    return home.store.agent_lock(home.agent, patient)


def _add_to_task(tx: Transaction, id: str | None, usages: list[Json]) -> None:
    if task := tx.task(id):
        sums = task.usage or budget.no_usage()
        for usage in usages:
            budget.add(sums, usage)
        tx.update_task(task.id, usage=sums)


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
