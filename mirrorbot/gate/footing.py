"""What a Bot stands on: its home, its layers and its team, and the ways in for front ends and layers' verbs."""

from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from threading import Event
from types import ModuleType
from typing import TYPE_CHECKING, Any, TypeVar, cast

import mirrorbot
from mirrorbot.data.text import brief
from mirrorbot.gate import status
from mirrorbot.gate.home import Home
from mirrorbot.gate.operation import Operation
from mirrorbot.gate.parts import Parts
from mirrorbot.lib.errors import BadInput, MirrorError
from mirrorbot.lib.types import Json
from mirrorbot.plugin import hooks, loader, verbs
from mirrorbot.store import agents, state

if TYPE_CHECKING:
    from mirrorbot.gate.braking import Brake
    from mirrorbot.gate.elsewhere import Elsewhere
    from mirrorbot.gate.owner import Owner
    from mirrorbot.gate.plain_calls import PlainCalls

T = TypeVar("T")
Self = TypeVar("Self", bound="Footing")


class Footing:
    def __init__(self, parts: Parts) -> None:
        self._stand_on(parts)
        self.layers = tuple(layer.name for layer in self._parts.layers)
        self._owners: dict[str, Owner] = {}
        self._team: dict[tuple[str, int], Footing] = {}
        self._lender = self

    def __enter__(self: Self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Withdraw the items that this Bot owns. Let every layer release what it holds, even if another fails to."""
        if owner := self._owners.pop(self.home, None):
            owner.close()
        s = Operation(self._parts, state.initial())
        if self.is_borrowed:
            s.layers = tuple(layer for layer in s.layers if layer.name not in self._parts.shared_layers)
        for other in () if self.is_borrowed else list(self._team.values()):
            other.close()
        for error in hooks.notify_all(s, "close"):
            self._parts.warn(str(error))

    def status(self) -> Json:
        saved, is_running = self._store.glance()
        return status.build(self._home.reading(Operation, saved), is_running)

    def unread_settings(self) -> dict[str, str]:
        """A warning for each `MIRROR_*` variable that nothing active reads."""
        return self._home.unread_settings()

    @property
    def via(self) -> str:
        """The front end that items and decisions are stamped with."""
        return self._parts.via

    @via.setter
    def via(self, front_end: str) -> None:
        self._parts.via = front_end

    @property
    def is_borrowed(self) -> bool:
        """Whether `as_agent` made it."""
        return self._lender is not self

    def as_agent(self: Self, name: str) -> Self:
        """The Bot of another agent of the same team. It is closed with this one."""
        import copy

        lender, team_home = self._lender, self.settings.team_home
        if name == lender.agent:
            return cast(Self, lender)
        agents.require(team_home, name)
        if (key := (agents.home_of(team_home, name), agents.made_at(team_home, name))) not in self._team:
            other = copy.copy(lender)
            other._stand_on(lender._parts.of_agent(name))
            other._owners = {}
            self._team.setdefault(key, other)
        return cast(Self, self._team[key])

    def holder_of(self: Self, id: str | None) -> Self:
        """The Bot of the agent whose item that is; else this one."""
        name = self._elsewhere().agent_holding(id) if id and self._parts.may_have_a_team else None
        return self.as_agent(name) if name else self

    def owner(self) -> "Owner":
        """For offering items that wait side by side, and that this process runs once they are approved."""
        from mirrorbot.gate.owner import Owner

        return self._owners.get(self.home) or self._owners.setdefault(self.home, Owner(self._parts))

    def plain_calls(self, cancel: "Event | None" = None) -> "PlainCalls":
        """For asking the model for text, rather than for a command, within the budget."""
        from mirrorbot.gate.plain_calls import PlainCalls

        self._home.require_limits_in_force()
        with self._home.writing(PlainCalls) as s:
            s.begin(cancel)
        return s

    def stay(self, front_end: str = "", preload: bool = True) -> None:
        """Say that this Bot outlives one command, so that layers may rely on what they keep running.

        `front_end` names it in the audit, where `via` says too little. `preload` imports all the code now, in case
        another version is checked out meanwhile.
        """
        self._parts.lasting, self._parts.front_end = True, front_end
        if preload:
            loader.preload([mirrorbot, *(layer.module for layer in self._parts.layers), *self._brake.modules()])
        with suppress(MirrorError):
            self._store.load()  # from here on, a deleted home is noticed
        self._parts.catch_up()

    def hear_warnings(self, listener: Callable[[str], None]) -> None:
        """Give warnings to `listener` too, those of start-up first."""
        self._parts.listeners.append(listener)
        at_start = [warning for layer in self._parts.layers for warning in layer.warnings]
        for warning in (*at_start, *self.unread_settings().values()):
            listener(warning)

    def resettle(self) -> None:
        """Look for the home again, after a verb has changed where it is."""
        self._parts.settle()
        self._stand_on(self._parts)

    def work_here(self, for_good: bool = True) -> None:
        """Make the current folder the workspace, unless one is named; `for_good`, for later commands there too."""
        self._parts.adopt_the_folder(for_good)
        self.resettle()

    def layer(self, name: str) -> ModuleType | None:
        """An active layer's module, for a front end that belongs to that layer."""
        return next((layer.module for layer in self._parts.layers if layer.name == name), None)

    def verbs(self) -> dict[str, verbs.Verb]:
        """The active layers' verbs. No state is read, so a damaged home cannot hide a brake."""
        return verbs.of_layers(Operation(self._parts, state.initial()))

    def call(self, verb: str, /, **arguments: Any) -> Json:
        """Run a layer's verb by name."""

        def run(found: verbs.Verb) -> Any:
            blame = f"layer {loader.owner_of(found.handler, self._parts.layers)}: verb {verb}"
            return hooks.guarded(blame, found.handler, self, **arguments)

        if verb == verbs.BRAKE:
            result = self._brake.pull([self], self.verbs, run)
        elif found := self.verbs().get(verb):
            result = run(found)
        else:
            raise BadInput(f"no active layer has the verb {brief(verb)}; check MIRROR_LAYERS")
        if verb != verbs.BRAKE:
            self._parts.catch_up()  # a new task, for one, stops the workers of the last
        report = result if isinstance(result, verbs.Report) else verbs.Report(result or "", {})
        info: Json = {}
        with suppress(MirrorError):
            info = report.status or self.status()
        return {**info, **self.settings.keys.scrub({**report.keys, "result": report.text})}

    def read(self, look: Callable[[Operation], T]) -> T:
        """Call `look(s)` on the current state, with no lock. Nothing is saved."""
        return self._for_its_layer(look, self._home.reading(Operation))

    def update(self, change: Callable[[Operation], T]) -> T:
        """Call `change(s)` under the lock and save what it did, or nothing if it raises."""
        with self._home.writing(Operation) as s:
            answer = self._for_its_layer(change, s)
            s.commit()
        return answer

    @cached_property
    def _brake(self) -> "Brake":
        from mirrorbot.gate.braking import Brake

        return Brake(self._parts.warn)

    def _stand_on(self, parts: Parts) -> None:
        self._parts, self._home, self._store = parts, Home(parts), parts.store
        self.settings, self.home, self.agent = parts.settings, parts.settings.home, parts.settings.agent

    def _elsewhere(self) -> "Elsewhere":
        from mirrorbot.gate.elsewhere import Elsewhere

        return Elsewhere(self._parts, self.verbs, self.call)

    def _for_its_layer(self, function: Callable[[Operation], T], s: Operation) -> T:
        with s.acting_for(loader.owner_of(function, self._parts.layers)):
            return function(s)
