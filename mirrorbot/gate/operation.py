"""One operation on a home. Hooks get it as `s`, and mirrorbot/plugin/context.py says what of it is meant for them."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property
from typing import Any

from mirrorbot.gate.journal import TRANSCRIPT, Journal
from mirrorbot.gate.parts import Parts
from mirrorbot.lib import strictjson
from mirrorbot.lib.errors import BadInput, Broken, Failed
from mirrorbot.lib.types import Json
from mirrorbot.plugin import commands, hooks
from mirrorbot.plugin.context import Approving, Proposing
from mirrorbot.robot.pose import Pose, Trail, walk
from mirrorbot.store import agents, files, logbook


class Operation(Proposing, Approving):
    def __init__(self, parts: Parts, state: Json) -> None:
        self.parts, self.store, self.settings, self.layers = parts, parts.store, parts.settings, parts.layers
        self.layer_names, self.lasting = [layer.name for layer in parts.layers], parts.lasting
        self.journal = Journal(parts.store.history, parts.settings, parts.front_end or parts.via, parts.warn)
        self.state = state
        self.item: Json = {}
        self.history = parts.store.history
        self.in_batch = self.is_rehearsal = self.by_person = self.went_outside = False
        self.trail, self.outcome, self.units_done, self.call_number = Trail(), "", 0, 1
        self.results: list[commands.Result] = []
        self.advice = ""
        self.until_item_ends = ExitStack()
        self.caller = ""
        self.on_progress: Callable[[str], None] | None = None
        self.told: list[str] = []
        self._ending: Failed | None = None
        self.scratches: dict[str, Json] = {}
        self._layer = ""
        self._turns_taken: set[str] = set()
        self._lines: list[tuple[Json, str]] = []
        self._table: commands.Table | None = None
        self._built_in_table: commands.Table | None = {} if parts.has_only_own_commands else None

    # For every hook

    @property
    def memo(self) -> Json:
        return self.parts.memos.setdefault(self._layer, {})

    @property
    def scratch(self) -> Json:
        return self.scratches.setdefault(self._layer, {})

    @property
    def task(self) -> str | None:
        task = None if self.caller else self.state.get("task")
        return task.get("text") if isinstance(task, dict) and not task.get("outcome") else None

    @property
    def task_id(self) -> str:
        pointer = None if self.caller else self.state.get(TRANSCRIPT)
        return str(pointer.get("id")) if isinstance(pointer, dict) else ""

    @property
    def robot(self) -> bool:
        """The table is looked at only if it is there already, since making it may start a server."""
        return self._robot_is_on if self._table is None else commands.has_primitives(self._table)

    @property
    def pose(self) -> Pose:
        return Pose.of(self.state)

    def preview(self, steps: list[Json]) -> tuple[Pose, Trail]:
        trail = Trail()
        return walk(self.pose, steps, trail, self.inside), trail

    def keep(self, key: str, default: Any) -> None:
        if not _complete(self.state, key, default):
            raise files.damaged(self.store.state_path, f'"{key}" has an impossible value')

    def log(self, cmd: str = "-", marker: str = "", **fields: Any) -> Json:
        self._lines.append(({"cmd": cmd, **fields}, marker))
        return self._lines[-1][0]

    def tell(self, line: str) -> None:
        self.told.append(line)

    def add_to_conversation(self, label: str, text: str) -> None:
        self.journal.note("words", label, text)

    def warn(self, text: str) -> None:
        self.parts.warn(text)

    def person_wrote(self, text: str) -> None:
        self.call("person_wrote", text)

    def forget_transcript(self) -> None:
        self.state.pop(TRANSCRIPT, None)

    # While proposing

    @property
    def table(self) -> commands.Table:
        return self.new_table() if self._table is None else self._table

    @property
    def has_tools(self) -> bool:
        from mirrorbot.gate import table

        return table.has_tools(self.table)

    @property
    def expects_long_replies(self) -> bool:
        return self.has_tools

    def ask(self, messages: list[Json], tag: str, schema: Json | None = None) -> str:
        raise Broken(f"layer {self._layer}: the model is only called during propose")

    def echo(self, text: str) -> str:
        return str(self.call("echo", text))

    def pin(self, text: str) -> None:
        self.journal.turns.append({"said": text})

    # While approving

    def outside(self) -> None:
        raise Broken(f"layer {self._layer}: outside() belongs in the run and step hooks")

    def on_interrupt(self, stop: Callable[[], None]) -> None:
        raise Broken(f"layer {self._layer}: on_interrupt() belongs in the run and step hooks")

    def take_turn(self, what: str) -> None:
        if what not in self._turns_taken and self.parts.may_have_a_team:
            self.until_item_ends.enter_context(agents.turn_at(self.settings.team_home, what, self.store.patience()))
            self._turns_taken.add(what)

    def end_after_this_unit(self, failure: Failed) -> None:
        self._ending = failure

    def say_how_far(self, text: str) -> None:
        if self.on_progress:
            self.on_progress(self.settings.keys.scrub(text))

    def reach_goal(self) -> None:
        line = ", ".join(["goal reached", *self.collect("goal_extra")])
        self.log(marker=line)
        self.tell(line)

    # For the core

    def call(self, hook: str, *arguments: Any) -> Any:
        return hooks.call(self, hook, *arguments)

    def collect(self, hook: str, *arguments: Any) -> list[Any]:
        if hook not in hooks.HOOKS or hooks.HOOKS[hook].rule != "collect":
            raise Broken(f"layer {self._layer}: {hook} is not a collect hook")
        return list(self.call(hook, *arguments))

    def new_table(self) -> commands.Table:
        """Ask the users' layers afresh. The built-in ones are asked only once, since they may start servers."""
        from mirrorbot.gate import table

        if self._built_in_table is None:
            self._table = dict(commands.PRIMITIVES) if self._robot_is_on else {}
            table.add_built_in(self._table, self)
            self._built_in_table = self._table
        self._table = dict(self._built_in_table)
        table.add_users(self._table, self, self.parts.own_commands)
        return self._table

    def call_command(self, owner: str, function: Callable[[Any, Json], Any], command: Json) -> Any:
        """One of a command's own functions, with its layer's `memo` and `scratch`."""
        where = "" if owner in (commands.CORE, commands.PROGRAM) else f"layer {owner}: "
        with self.acting_for(owner):
            return hooks.guarded(f"{where}command {command['cmd']}", function, self, command)

    def take_the_robot(self, is_a_new_run: bool = False) -> Json:
        """In a team, keep the others from moving it until the item ends. Returns the keys that this has set."""
        if "robot" in self._turns_taken or not self.parts.may_have_a_team:
            return {}
        robot: Json = self.until_item_ends.enter_context(self.parts.robot.held(self.state, is_a_new_run))
        self._turns_taken.add("robot")
        self.state.update(strictjson.copy(robot))
        self.call("fresh")
        return robot

    def inside(self, x: int, y: int) -> bool:
        return self.call("inside", x, y) is None

    @contextmanager
    def acting_for(self, layer: str) -> Iterator[None]:
        previous, self._layer = self._layer, layer
        try:
            yield
        finally:
            self._layer = previous

    @contextmanager
    def looking_ahead(self) -> Iterator[None]:
        """For going through a batch's calls: `advance` moves the pose, which is put back afterwards."""
        pose, item, self.in_batch, self.is_rehearsal = self.pose, self.item, True, True
        try:
            yield
        finally:
            self.state.update(pose.as_json())
            self.item, self.in_batch, self.is_rehearsal = item, False, False

    def advance(self, steps: list[Json]) -> None:
        self.state.update(self.preview(steps)[0].as_json())

    def progress(self) -> tuple[int, int]:
        """How much has been logged and told, for `go_back_to`."""
        return len(self._lines), len(self.told)

    def go_back_to(self, progress: tuple[int, int]) -> None:
        del self._lines[progress[0] :], self.told[progress[1] :]

    def commit(self, state: Json | None = None) -> None:
        """Save the state with the lines logged so far. The lock must be held."""
        state = self.state if state is None else state
        text = "".join(logbook.line(fields, marker) for fields, marker in self.settings.keys.scrub(self._lines))
        approves = any(fields.get("event") == "approved" for fields, _ in self._lines)
        self.journal.write(state)
        self.store.commit(state, text, self.item.get("id", "") if approves else "")
        self._lines = []
        self.journal.write_notes()
        if not state.get("started"):
            self.journal.prune(state)

    @cached_property
    def _robot_is_on(self) -> bool:
        """Unless MIRROR_ROBOT says otherwise, the robot is off when the model has other work, such as tools."""
        with suppress(BadInput):  # `propose` names a bad setting; it must not stand in the way of `deny`
            if (chosen := self.settings.switch("MIRROR_ROBOT")) is not None:
                return chosen
            if opinions := {ask(self.settings) for ask in self.parts.declared("robot_wanted")} - {None}:
                return True in opinions
        return not self.parts.own_commands


def _complete(holder: Json, key: str, default: Any) -> bool:
    value = holder.setdefault(key, default)
    if isinstance(default, dict):
        return isinstance(value, dict) and all(_complete(value, *member) for member in default.items())
    if type(default) is int:  # a count may be unknown, or a fraction
        return value is None or isinstance(value, int | float)
    return default is None or isinstance(value, type(default))
