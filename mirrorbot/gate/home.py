"""The settings, the layers and the store of a Bot's home, which last as long as the Bot."""

import copy
import os
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import replace
from types import ModuleType
from typing import Any

from mirrorbot.data.text import brief, did_you_mean, escape, nearest
from mirrorbot.lib.errors import BadInput, Broken, MirrorError, Remedy
from mirrorbot.lib.settings import CORE_SETTINGS, LIMITS, MAIN, Settings
from mirrorbot.lib.types import Json
from mirrorbot.model import more
from mirrorbot.plugin import function_commands, hooks, loader
from mirrorbot.plugin.commands import PROGRAM, Table
from mirrorbot.plugin.context import Approving, World
from mirrorbot.plugin.hooks import Layer
from mirrorbot.store import state_copy
from mirrorbot.store.locks import Lock
from mirrorbot.store.records import Agent
from mirrorbot.store.store import Store

LINKED_HOMES = "linked homes"  # in the proxies' shared home: each other home with a proxy, and its workspace


class Home:
    """One agent's view of a home. The views of a team's agents share their store."""

    def __init__(
        self,
        settings: Settings,
        built_in: Sequence[str],
        world: tuple[Layer, Callable[[Approving], World]],
        functions: Iterable[Callable[..., Any]],
        warn: Callable[[str], None],
        via: str,
    ) -> None:
        self.settings, self.built_in = settings, built_in
        self.listeners: list[Callable[[str], object]] = [warn]
        self.via, self.front_end, self.lasting = via, "", via != "cli"
        self.word_remedy: Callable[[Remedy], str] = lambda remedy: remedy.words
        self.memos: dict[str, Json] = {}
        self._warned: set[str] = set()
        built_in_layers, user_layers = loader.load(settings, built_in)
        default_layer, self.make_world = world
        # The user's layers come last, so that one which narrows the table sees every command.
        program = _layer_with(function_commands.table_of(functions, PROGRAM))
        self.layers = [default_layer, *built_in_layers, program, loader.layer_of(more.LAYER, more), *user_layers]
        self.layer_names = [layer.name for layer in (*built_in_layers, *user_layers)]
        self.settle()
        for warning in self.load_warnings():
            self.warn(warning)

    # Where it is

    def settle(self) -> None:
        """Find the home, which a layer may choose, as a workspace does."""
        name, self.settings.agent_folder = self.settings.agent, ""
        hooks.call(self.layers, "choose_home", None, self.settings)
        self.store = Store(self.settings.team_home, self.settings.keys)
        self._use(self.agent_named(name))
        if state_copy.is_changed(self.store.home):
            self.warn_once(
                f"{state_copy.STATE} in {self.store.home} was changed by an older version or by hand. It is only a "
                f"copy, so that change does not count here; the next write keeps it as {state_copy.CHANGED_COPY}"
            )

    def agent_named(self, name: str) -> Agent:
        if name == MAIN:
            return Agent(MAIN, "")
        if not self.allows_agents:
            raise BadInput("agents need the team layer", "add it to MIRROR_LAYERS")
        if (agent := self.store.history.agent(name)) and agent.in_team:
            return agent
        cause = f"there is no agent {brief(name)} in {self.store.home}{did_you_mean(name, self.store.history.agents())}"
        raise BadInput(escape(cause), Remedy("`agents` lists them", "look"))

    @property
    def allows_agents(self) -> bool:
        return bool(hooks.call(self.layers, "allows_agents", None))

    def adopt_folder(self, for_good: bool) -> None:
        """Make the current folder the workspace. With `for_good`, move the folder's own home to the workspace's."""
        settings, before, agent, is_in_subfolder = self.settings, self.store, self.agent, bool(self.settings.subfolder)
        if not hooks.call(self.layers, "adopt_folder", None, settings, False):
            raise BadInput("working on files needs the workspace layer", "add it to MIRROR_LAYERS")
        after = Store(settings.team_home, settings.keys)
        is_left_behind = after.home != before.home and not is_in_subfolder and before.has_anything()
        if is_left_behind and for_good:
            self._carry_over(before, after)
        elif is_left_behind and agent.name != MAIN and not after.exists():
            raise BadInput("this folder is not a workspace yet", '`do "TEXT"` makes it one, and its agents go with it')
        if for_good:
            hooks.call(self.layers, "adopt_folder", None, settings, True)
        self.settle()

    def _carry_over(self, before: Store, after: Store) -> None:
        if after.exists():
            self.warn(f"this workspace has a home already, so the folder's own stays apart: use --home {before.home}")
            return
        before.move_to(after)
        self.warn(f"this folder's home has moved to the workspace's own, {after.home}")
        if os.path.exists(config := os.path.join(before.home, "mcp.json")) and not self.settings.get("MIRROR_MCP"):
            self.warn(f"a workspace reads no mcp.json of its folder; to go on using it, set MIRROR_MCP={config}")

    def of_agent(self, agent: Agent) -> "Home":
        """Return another agent's view of this home."""
        other = self._copy()
        other.memos = {each.name: self.memos.setdefault(each.name, {}) for each in self.layers if each.shares_memo}
        other._use(agent)
        return other

    def queue(self, agent: Agent, table: Table, home: str | None) -> "Home":
        """Return a view for an agent outside the team, with these commands and none of the layers."""
        other = self.at(home, None) if home else self._copy()
        other.settings = other.settings.only("MIRROR_TTL", "MIRROR_NOTIFY", "MIRROR_HISTORY_MB")
        other.layers, other.layer_names, other.built_in = [self.layers[0], _layer_with(table)], [], ()
        other._use(agent)
        return other

    def at(self, home: str, workspace: str | None) -> "Home":
        """Return a view of another home, with the same layers and settings."""
        other = self._copy()
        other.settings.team_home, other.settings.workspace = home, workspace
        other.store = Store(home, self.settings.keys)
        other._use(Agent(MAIN, ""))
        return other

    def proxy_homes(self) -> list["Home"]:
        """Return the homes of proxies that were given none. The inbox shows them too, unless it was given a home."""
        if self.settings.named_home or self.agent.name != MAIN:
            return []
        workspaces: dict[str, str | None] = dict.fromkeys(self.settings.shared_homes)
        for shared in self.settings.shared_homes:
            with suppress(MirrorError):  # the inbox warns of a damaged one
                workspaces.update(Store(shared, self.settings.keys).history.meta(LINKED_HOMES, {}))
        return [self.at(home, workspace) for home, workspace in workspaces.items() if home != self.store.home]

    def locked(self, patient: bool) -> AbstractContextManager[Lock]:
        """Return the agent's lock, to be entered."""
        if self.agent.serial and not self.store.history.agent(self.agent.name):  # locking would recreate its folder
            raise Broken(f"the agent {self.agent.name} has been removed")
        return self.store.agent_lock(self.agent, patient)

    def _use(self, agent: Agent) -> None:
        self.agent, self.settings.agent, self.settings.agent_folder = agent, agent.name, agent.folder

    def _copy(self) -> "Home":
        other = copy.copy(self)
        other.settings, other.memos = copy.copy(self.settings), {}
        return other

    def with_only(self, table: Table) -> "Home":
        """Return a view with only these commands, since listing the others might start servers.

        Layers that count calls keep their `commands` hook, because it may enforce a limit.
        """
        other = copy.copy(self)
        other.layers = [_layer_with(table) if each.name == PROGRAM else _without_commands(each) for each in self.layers]
        return other

    # Settings and warnings

    def unread_settings(self) -> dict[str, str]:
        """Return a warning for each `MIRROR_*` variable that nothing active reads."""
        declared = [name for layer in self.layers for name in layer.settings]
        return {
            name: f"{name} is set, but no active layer reads it{did_you_mean(name, [*CORE_SETTINGS, *declared], 0.85)}"
            for name in self.settings.unread(declared)
        }

    def require_limits_in_force(self) -> None:
        """Raise if a limit is set that nothing would enforce, because its layer is off or its name is misspelt."""
        if self.settings.problem:
            raise self.settings.problem
        if self.settings.task_budget:
            self.require_budget_layer()
        for name, warning in self.unread_settings().items():
            if name in LIMITS:
                raise BadInput(warning, "turn its layer on in MIRROR_LAYERS, or unset it")
            if nearest(name, LIMITS, 0.9):
                raise BadInput(warning, "correct it, or unset it")

    def require_budget_layer(self) -> None:
        if not any(hooks.having(self.layers, "budget")):
            raise BadInput("the task's --budget needs the token_budget layer", "add it to MIRROR_LAYERS")

    def load_warnings(self) -> list[str]:
        warnings = [warning for layer in self.layers for warning in layer.warnings]
        if self.settings.problem:
            warnings.append(str(self.settings.problem))
        return warnings

    def warn(self, text: str) -> None:
        for listener in self.listeners:
            listener(self.settings.keys.scrub(text))

    def warn_once(self, text: str, topic: str = "") -> None:
        """Give a warning only once per Bot. Warnings with the same `topic` count as one."""
        if (topic or text) not in self._warned:
            self._warned.add(topic or text)
            self.warn(text)


def _layer_with(table: Table) -> Layer:
    module = ModuleType(PROGRAM)
    vars(module).update(COUNTS_CALLS=False)
    return Layer(PROGRAM, module, commands={name: replace(entry, layer=PROGRAM) for name, entry in table.items()})


def _without_commands(layer: Layer) -> Layer:
    if layer.counts_calls:
        return layer
    return replace(layer, handlers={name: each for name, each in layer.handlers.items() if name != "commands"})
