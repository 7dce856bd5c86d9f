"""`s`: what a hook may see and do during one operation."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple

from mirrorbot import Json, commands, files, hooks, logbook
from mirrorbot.errors import Broken, Failed
from mirrorbot.loader import Catalogue
from mirrorbot.robot import Pose, Trail, walk
from mirrorbot.settings import Settings
from mirrorbot.store import Store


class Parts(NamedTuple):
    """What lasts as long as a Bot."""

    settings: Settings
    store: Store
    layers: tuple[hooks.Layer, ...]
    memos: dict[str, Json]
    warn: Callable[[str], None]
    lasting: bool
    """Whether the Bot will still be there to approve what it proposes."""
    catalogue: Catalogue


class Context:
    def __init__(self, parts: Parts, state: Json) -> None:
        self.settings, self.layers, self.warn = parts.settings, parts.layers, parts.warn
        self.layer_names = [layer.name for layer in parts.layers]
        self.lasting, self.catalogue = parts.lasting, parts.catalogue
        self.state = state
        self.item: Json = {}
        self.trail = Trail()
        self.outcome = ""
        """From `after_run` on: done, failed, or a resolution's ran or not-ran."""
        self.went_outside = False
        self.units_done = 0
        self.until_item_ends = ExitStack()
        """For `run` and `step`: what is entered here is left when the item is over, however it ends."""
        self._ending: Failed | None = None
        self.told: list[str] = []
        self._store, self._memos = parts.store, parts.memos
        self._scratches: dict[str, Json] = {}
        self._layer = ""
        self._lines: list[tuple[Json, str]] = []
        self._table: commands.Table | None = None

    @property
    def memo(self) -> Json:
        """This layer's unsaved dictionary, which lasts as long as the Bot and is shared by its threads."""
        return self._memos.setdefault(self._layer, {})

    @property
    def scratch(self) -> Json:
        """This layer's unsaved dictionary for this one operation."""
        return self._scratches.setdefault(self._layer, {})

    @property
    def pose(self) -> Pose:
        return Pose.of(self.state)

    @property
    def task(self) -> str | None:
        """The text of the person's task, while it is open."""
        task = self.state.get("task")
        return task.get("text") if isinstance(task, dict) and not task.get("outcome") else None

    @property
    def table(self) -> commands.Table:
        """The commands. The first use may start a tool server or greet a device."""
        if self._table is None:
            self._table = dict(commands.PRIMITIVES)  # what a `commands` hook sees if it asks `s.robot`
            for layer, extend in hooks.each(self, "commands"):
                taken = dict(self._table)
                self._table = extend(self._table)
                if layer.yields_to_users:  # a saved function or a device's command had the name first
                    self._table.update({name: taken[name] for name in taken.keys() & self._table.keys()})
            if not all(isinstance(entry, commands.Command) for entry in self._table.values()):
                raise Broken("a layer's commands hook must fill the table with mirrorbot.commands.Command")
        return self._table

    def preview(self, steps: list[Json]) -> tuple[Pose, Trail]:
        """Where primitives would lead in the sandbox."""
        trail = Trail()
        return walk(self.pose, steps, trail, self.inside), trail

    @property
    def robot(self) -> bool:
        return commands.has_primitives(self.table)

    def keep(self, key: str, default: Any) -> None:
        """For `fresh`: add a missing key, or its missing members, and name one of the wrong type."""
        if not _complete(self.state, key, default):
            raise files.damaged(self._store.state_path, f'"{key}" has an impossible value')

    def inside(self, x: int, y: int) -> bool:
        return self.call("inside", x, y) is None

    def call(self, hook: str, *arguments: Any) -> Any:
        return hooks.call(self, hook, *arguments)

    def collect(self, hook: str, *arguments: Any) -> list[Any]:
        if hook not in hooks.HOOKS or hooks.HOOKS[hook].rule != "collect":
            raise Broken(f"layer {self._layer}: {hook} is not a collect hook")
        return list(self.call(hook, *arguments))

    def echo(self, text: str) -> str:
        """The model's own words, as they may be sent back to it."""
        return str(self.call("echo", text))

    def log(self, cmd: str = "-", marker: str = "", **fields: Any) -> Json:
        """Add a line to driver.log, written together with the state."""
        self._lines.append(({"cmd": cmd, **fields}, marker))
        return self._lines[-1][0]

    def tell(self, line: str) -> None:
        """Add a line to the result that the person sees."""
        self.told.append(line)

    def reach_goal(self) -> None:
        line = ", ".join(["goal reached", *self.collect("goal_extra")])
        self.log(marker=line)
        self.tell(line)

    def ask(self, messages: list[Json], tag: str, schema: Json | None = None) -> str:
        """One model call, and the text of its reply."""
        raise Broken(f"layer {self._layer}: the model is only called during propose")

    def outside(self) -> None:
        """Say that an effect outside the process is about to start."""
        raise Broken(f"layer {self._layer}: outside() belongs in the run and step hooks")

    def end_after_this_unit(self, failure: Failed) -> None:
        """As raising `failure` from `step`, but the unit still counts."""
        self._ending = failure

    @contextmanager
    def acting_for(self, layer: str) -> Iterator[None]:
        previous, self._layer = self._layer, layer
        try:
            yield
        finally:
            self._layer = previous

    def commit(self, state: Json | None = None) -> None:
        """For the core, which holds the lock: save the state with the lines logged so far."""
        text = "".join(logbook.line(fields, marker) for fields, marker in self.settings.keys.scrub(self._lines))
        approves = any(fields.get("event") == "approved" for fields, _ in self._lines)
        self._store.commit(self.state if state is None else state, text, self.item.get("id", "") if approves else "")
        self._lines = []


def _complete(holder: Json, key: str, default: Any) -> bool:
    value = holder.setdefault(key, default)
    if isinstance(default, dict):
        return isinstance(value, dict) and all(_complete(value, *member) for member in default.items())
    if type(default) is int:  # a count may be unknown, or a fraction
        return value is None or isinstance(value, int | float)
    return default is None or isinstance(value, type(default))
