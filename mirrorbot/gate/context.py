"""What hooks get as `s`: an operation, with its commands, its world, and the model call or approval under way.

mirrorbot/plugin/context.py says which parts a layer may use.
"""

import os
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from typing import Any, Protocol

from mirrorbot.data.text import escape
from mirrorbot.gate.command_table import TableBuilder
from mirrorbot.gate.home import Home
from mirrorbot.gate.operation import Write
from mirrorbot.gate.tasks import TaskMethods
from mirrorbot.lib import images
from mirrorbot.lib.errors import Broken, Failed, GateClosed
from mirrorbot.lib.types import Json
from mirrorbot.model import budget, native
from mirrorbot.plugin import commands, hooks
from mirrorbot.plugin.commands import Command, Table
from mirrorbot.plugin.context import Approving, Proposing
from mirrorbot.store import files, locks
from mirrorbot.store.queries import Snapshot
from mirrorbot.store.records import Call, Item, Kind, Result
from mirrorbot.store.transaction import Transaction


class Runner(Protocol):
    """The part of a running approval that hooks can call."""

    def outside(self, through: int) -> None: ...

    def on_interrupt(self, stop: Callable[[], None]) -> None: ...


class Context(TaskMethods, Proposing, Approving):
    def __init__(self, home: Home, with_state: bool = True, for_a_reset: bool = False) -> None:
        """Pass `with_state=False` for the `cli` and `close` hooks, which must work in a damaged home."""
        super().__init__(home, for_a_reset)
        self.layer_names, self.world, self._tables = home.layer_names, home.make_world(self), TableBuilder(self)
        self.lock: locks.Lock | None = None
        self.shown_task = ""

        # While the model is asked
        self.asker: Callable[[list[Json], str, Json | None], str] | None = None
        self.keeps_messages = False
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

    # The world

    @property
    def robot(self) -> bool:
        return not self.wants_text and self.world.is_on(self._tables.latest)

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

    @contextmanager
    def rehearsing(self) -> Iterator[None]:
        """Let the block go through a batch's calls without running them, then restore the world's position."""
        place, item, self.in_batch, self.is_rehearsal = self.world.place(), self.item, True, True
        try:
            yield
        finally:
            self.state.update(place)
            self.item, self.in_batch, self.is_rehearsal = item, False, False

    # Commands

    @property
    def table(self) -> Table:
        return self.new_table() if self._tables.latest is None else self._tables.latest

    def new_table(self) -> Table:
        return self._tables.build()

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
            raise GateClosed(f"{escape(call.name)} is not a command here{where}", "approve it there, or deny it")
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
            self.home.locked(patient=True) if takes_turns else nullcontext(),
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
        self.reload_shared_state()  # the agent that had the turn before may have changed it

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


def _add_to_task(tx: Transaction, id: str | None, usages: list[Json]) -> None:
    if task := tx.task(id):
        sums = task.usage or budget.no_usage()
        for usage in usages:
            budget.add(sums, usage)
        tx.update_task(task.id, usage=sums)
