"""What lasts as long as a Bot: its settings, its layers and its store."""

from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, Any

from mirrorbot.lib.errors import BadInput
from mirrorbot.lib.settings import MAIN, Settings
from mirrorbot.lib.types import Json
from mirrorbot.plugin import commands, loader
from mirrorbot.store import agents
from mirrorbot.store.store import Store

if TYPE_CHECKING:
    from mirrorbot.gate.shared_robot import SharedRobot


class Parts:
    def __init__(
        self,
        settings: Settings,
        built_in: tuple[str, ...],
        functions: list[Callable[..., Any]],
        warn: Callable[[str], None],
        via: str,
    ) -> None:
        self.settings, self.listeners, self.via = settings, [warn], via
        self.layers, self.catalogue = loader.load(settings, built_in), loader.Catalogue.of(settings, built_in)
        self.settle()
        self.own_commands = loader.own_commands(functions, commands.PROGRAM)
        self.has_only_own_commands = False
        self._warned: set[str] = set()
        self.memos: dict[str, Json] = {}
        self.lasting, self.front_end = via != "cli", ""
        for warning in (warning for layer in self.layers for warning in layer.warnings):
            self.warn(warning)

    def declared(self, name: str) -> list[Any]:
        """What the built-in layers have under a name that is no hook. In a user's layer it may mean anything."""
        return [vars(layer.module)[name] for layer in self.layers if not layer.path and name in vars(layer.module)]

    # Where it is

    def settle(self) -> None:
        """A built-in layer may choose the home, as a workspace does. An agent's is beneath that."""
        settings = self.settings
        settings.home = settings.team_home
        for choose in self.declared("settle"):
            choose(settings)
        if settings.agent != MAIN:
            if not self.has_the_team_layer:
                raise BadInput("agents need the team layer; add it to MIRROR_LAYERS")
            agents.require(settings.home, settings.agent)
            settings.go_beneath(agents.home_of(settings.home, settings.agent))
        self._open_the_store()

    def adopt_the_folder(self, for_good: bool) -> None:
        if not (adopters := self.declared("adopt")):
            raise BadInput("working on files needs the workspace layer; add it to MIRROR_LAYERS")
        before, settings = self.settings.team_home, self.settings
        adopters[0](settings, for_good)
        is_left_behind = agents.may_exist(before) and not agents.may_exist(settings.team_home)
        if is_left_behind and for_good:
            agents.move(before, settings.team_home)
            self.warn(f"the agents have moved to this workspace's home, {settings.team_home}")
        elif is_left_behind and settings.agent != MAIN:
            raise BadInput('this folder is no workspace yet; `do "TEXT"` makes it one, and its agents go with it')

    def at(self, home: str, workspace: str | None) -> "Parts":
        """The same layers and settings, in another home."""
        other = self._copy()
        other.settings.home, other.settings.workspace, other.settings.agent = home, workspace, MAIN
        other._open_the_store()
        return other

    def of_agent(self, name: str, home: str | None = None) -> "Parts":
        """The same in another home of the team. There is one link to a device, and one of each tool server."""
        other = self._copy()
        other.settings.go_beneath(home or agents.home_of(self.settings.team_home, name))
        other.settings.agent, other.memos = name, {each: self.memos.setdefault(each, {}) for each in self.shared_layers}
        other._open_the_store()
        return other

    def with_only(self, own_commands: commands.Table) -> "Parts":
        """With these commands, and none of the built-in layers', which might start servers."""
        import copy

        other = copy.copy(self)
        other.own_commands, other.has_only_own_commands = own_commands, True
        return other

    def _copy(self) -> "Parts":
        import copy

        other = copy.copy(self)
        other.settings, other.memos = copy.copy(self.settings), {}
        return other

    def _open_the_store(self) -> None:
        self.store = Store(self.settings.home, self.settings.keys)
        self.store.complete = lambda saved: self.robot.put_into(saved) if self.may_have_a_team else saved

    # Its team

    @property
    def may_have_a_team(self) -> bool:
        return agents.may_exist(self.settings.team_home)

    @property
    def has_the_team_layer(self) -> bool:
        return bool(self.declared("catch_up"))

    @cached_property
    def shared_layers(self) -> list[str]:
        return [layer.name for layer in self.layers if not layer.path and vars(layer.module).get("IS_SHARED")]

    @property
    def robot(self) -> "SharedRobot":
        from mirrorbot.gate.shared_robot import SharedRobot

        return SharedRobot(self.settings, [key for keys in self.declared("ROBOT_KEYS") for key in keys])

    def catch_up(self) -> None:
        """Carry tasks and closing words from home to home. No home's lock may be held."""
        for catch_up in self.declared("catch_up") if self.may_have_a_team else ():
            catch_up(self)

    def woken_by(self, id: str) -> list[str]:
        """The other agents to which this home's item has given something to think about."""
        return [name for ask in self.declared("woken_by") if self.may_have_a_team for name in ask(self, id)]

    # Warnings

    def warn_once(self, text: str) -> None:
        if text not in self._warned:
            self._warned.add(text)
            self.warn(text)

    def warn(self, text: str) -> None:
        for listener in self.listeners:
            listener(self.settings.keys.scrub(text))
