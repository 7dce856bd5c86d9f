"""The gate: a model proposes one command, and nothing runs until a person approves it.

Every front end goes through `Bot`. Its methods return the status with a `result` text, which is the object that
`--json` prints, or raise one of the errors that `mirrorbot` exports. A module that only some verbs need is imported
inside them, so that `approve` starts fast.
"""

import os
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack, suppress
from functools import cached_property
from types import ModuleType

import mirrorbot
from mirrorbot import Json
from mirrorbot.data.errors import BadInput, GateClosed, MirrorError, Refused
from mirrorbot.data.settings import MAIN, Settings
from mirrorbot.data.text import brief, clip
from mirrorbot.disk import agents, ids, logbook, state
from mirrorbot.gate import audit, items, recording, status
from mirrorbot.gate.home import Home, NothingToDecide
from mirrorbot.gate.items import Item
from mirrorbot.gate.operation import Operation
from mirrorbot.gate.parts import Parts
from mirrorbot.gate.running import Running
from mirrorbot.hints import TYPE_CHECKING, Any, TypeVar, cast
from mirrorbot.plugin import commands, hooks, loader, verbs
from mirrorbot.ui import terminal
from mirrorbot.world.robot import HEADINGS, PLACES, Pose

if TYPE_CHECKING:
    from threading import Event

    from mirrorbot.gate.braking import Brake
    from mirrorbot.gate.elsewhere import Elsewhere
    from mirrorbot.gate.owner import Owner
    from mirrorbot.gate.plain_calls import PlainCalls

ALL_LAYERS = (
    "functions",
    "hidden_grid",
    "token_budget",
    "stuck_fix",
    "api_cost",
    "steer",
    "web",
    "tools",
    "device",
    "batch",
    "workspace",
    "proxy",
    "browser",
    "flows",
    "each",
    "team",
)

T = TypeVar("T")
F = TypeVar("F", bound=Callable[..., Any])


class Bot:
    """One gate, whose state lives in `home`. Thread-safe, and keeps no saved state between calls."""

    def __init__(
        self,
        home: str | os.PathLike[str] | None = None,
        *,
        env: Mapping[str, str] | None = None,
        warn: Callable[[str], None] = terminal.warn,
        via: str = "library",
        commands: Iterable[Callable[..., Any]] = (),
        agent: str | None = None,
    ) -> None:
        settings = Settings(os.environ if env is None else env, home)
        settings.agent = MAIN if agent is None else agent
        self._stand_on(Parts(settings, ALL_LAYERS, list(commands), warn, via))
        self.layers = tuple(layer.name for layer in self._parts.layers)
        self._owners: dict[str, Owner] = {}
        self._team: dict[tuple[str, int], Bot] = {}
        self._lender = self

    def __enter__(self) -> "Bot":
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

    # The cycle

    def propose(self, cancel: "Event | None" = None) -> Json:
        """Ask the model once. Its command becomes pending, or is refused. Setting `cancel` hangs up on it."""
        from mirrorbot.gate import preparing
        from mirrorbot.gate.proposal import Proposal
        from mirrorbot.model import prompt, replies

        self._home.require_limits_in_force()
        self._parts.catch_up()
        with ExitStack() as while_asking:
            with self._home.deciding(Proposal) as s:
                if pending := s.state["pending"]:
                    raise items.already_pending(pending)
                s.begin(cancel)
                while_asking.enter_context(self._store.asking())
            command: Json = {}
            try:
                reply = s.ask(prompt.messages(s, s.transcript()), "propose", commands.response_schema(s.table))
                command = replies.one_object(reply)
                item = preparing.from_reply(s, command)
                with s.concluding(item):
                    result = preparing.make_pending(s, item, self.via)
            except (Refused, GateClosed) as error:
                s.record_refusal(command, error)
                raise
        return self._home.report(s, result)

    def approve(
        self, id: str | None = None, skip: Iterable[int] | None = None, *, progress: Callable[[str], None] | None = None
    ) -> Json:
        """Run the item with this id, or else the one that is pending right now, less the calls numbered in `skip`."""
        if (holder := self.holder_of(id)) is not self:
            return holder.approve(id, skip, progress=progress)
        if id and not self._home.is_ours(id) and (report := self._elsewhere().approve(id, skip, progress)):
            return report
        with self._home.in_step_with_its_team(), self._home.taking(Running, id) as s:
            if id is None and s.item["via"] not in ("cli", self.via):
                raise GateClosed(
                    f"{s.item['id']} came from the {s.item['via']}: {clip(s.item['text'], 400)}; "
                    f"to run it, say `approve {s.item['id']}`"
                )
            s.on_progress = progress
            with s.under_way(skip):
                if s.item.get("new"):
                    from mirrorbot.gate import definitions

                    result = definitions.approve(s)
                else:
                    for call in s.calls():
                        if s.whole.is_batch:
                            s.say_how_far(f"call {call.number} of {len(s.whole.calls)}: {call.preview.title}")
                        s.perform(call)
                    result = s.finish()
        return self._home.report(s, result, s.whole)

    def deny(self, id: str | None = None, reason: str | None = None) -> Json:
        """Discard the pending item."""
        reason = self.settings.without_keys(reason or "").strip() or None
        if (holder := self.holder_of(id)) is not self:
            return holder.deny(id, reason)
        if id and not self._home.is_ours(id) and (report := self._elsewhere().deny(id, reason)):
            return report
        with self._home.taking(Operation, id) as s:
            item = Item.of(s.item)
            recording.log_item(s, item, "denied", **({"reason": reason} if reason else {}))
            recording.discarded(s, s.item, "denied", reason)
            s.call("after_deny", item.command, reason)
            recording.note_told(s, s.told)
            s.commit()
        return self._home.report(s, "\n".join([f"denied {item.id}: {item.headline}", *s.told]))

    def offer(self, command: Json, replaces: str | None = None, *, paid_by: "PlainCalls | None" = None) -> Json:
        """Make a person's own command pending. It is checked like the model's, and needs approval too.

        `paid_by` are the calls whose answers it holds, so that their cost is the item's.
        """
        from mirrorbot.gate import preparing
        from mirrorbot.gate.proposal import Proposal, name_for_log

        self._home.require_limits_in_force()
        with self._home.deciding(Proposal) as s:
            old = self._home.pending(s, replaces) if replaces else s.state["pending"]
            if old and not replaces:
                raise items.already_pending(old)
            s.require_sound_settings()
            s.by_person, s.scratches = True, paid_by.scratches if paid_by else s.scratches
            try:
                item = preparing.from_table(s, command)
            except Refused as error:
                refusal = self._home.reading(Operation)
                refusal.log(name_for_log(command), event="refused", by="person", reason=str(error))
                refusal.commit()
                raise
            if old:
                recording.discarded(s, old, "replaced")
            fields = {"replaces": old["id"]} if old else {}
            result = preparing.make_pending(s, {**item, "by": "person"}, self.via, by="person", **fields)
        return self._home.report(s, result)

    def resolve(self, outcome: str, at: tuple[int, int, str] | None = None, id: str | None = None) -> Json:
        """Settle an unknown outcome: the unit in doubt "ran" or was "not-ran". `at` sets the pose."""
        from mirrorbot.gate import resolving

        if outcome not in ("ran", "not-ran"):
            raise BadInput(f"an outcome is ran or not-ran, not {brief(outcome)}")
        if at is not None and ([type(each) for each in at] != [int, int, str] or at[2] not in HEADINGS):
            raise BadInput("a pose is two whole numbers and one of N, E, S and W, as in -1,2,N")
        if (holder := self.holder_of(id)) is not self:
            return holder.resolve(outcome, at, id)
        pose = None if at is None else Pose(*at)
        if id and not self._home.is_ours(id) and (report := self._elsewhere().resolve(id, outcome, pose)):
            return report
        with self._home.in_step_with_its_team(), self._home.writing(Operation) as s:
            if not s.state["started"]:
                raise NothingToDecide(f"no outcome is unknown in {self.home}, so there is nothing to resolve")
            in_doubt = s.state["started"]["item"]["id"]
            if id is not None and not ids.names(id, in_doubt):
                raise GateClosed(f"the item in doubt is {in_doubt}, not {brief(id)}; read it with `status` first")
            result = resolving.settle(s, outcome, pose)
        return self._home.report(s, result)

    def reset(self) -> Json:
        """Start a new run. The log and other files stay."""
        from mirrorbot.gate import runs

        with self._home.in_step_with_its_team(), self._home.deciding(Operation) as s:
            runs.start_anew(s)
        return self._home.report(s, f"new run: at {s.pose}" if s.robot else "new run")

    def gate(self, function: F) -> F:
        """The same function, but each call waits in the inbox. It returns the value, or raises Refused if denied."""
        from mirrorbot.gate import gating

        return cast(F, gating.gated(self.owner(), function))

    # Looking. None of these waits, calls the model or saves anything.

    def status(self) -> Json:
        saved, is_running = self._store.glance()
        return status.build(self._home.reading(Operation, saved), is_running)

    def inbox(self) -> Json:
        """All that waits for the person, under `inbox`, and under `in_doubt` the owned items that need resolving."""
        return self._elsewhere().listing()

    def log(self, id: str | None = None, last: int = 20) -> list[Json]:
        """The audit, oldest first: the latest items, or one with its whole outputs."""
        if type(last) is not int or last < 1:
            raise BadInput(f"the number of entries must be 1 or more, not {brief(last)}")
        entries = audit.entries(self._store, id, last) or self._elsewhere().log(id, last)
        if id is not None and not entries:
            raise GateClosed(
                f"no item {brief(id)} is known in {self.home}; give six or more digits of an ID from `log`"
            )
        return entries

    def request(self) -> Json:
        """The body that `propose` would send."""
        from mirrorbot.gate.proposal import Proposal
        from mirrorbot.model import prompt

        s = self._home.reading(Proposal)
        s.require_sound_settings()
        return prompt.proposal_body(s, s.transcript())

    def scene(self, skip: Iterable[int] = ()) -> Json:
        """A bounded window around the robot: open cells, visited cells, places, pose and pending path, less `skip`."""
        from mirrorbot.world import scene

        s = self._home.reading(Operation)
        info = status.with_private_keys(s)
        if (pending := s.state["pending"]) and (struck := set(skip)):
            pending["steps"] = [
                step for call in Item.of(pending).calls if call.number not in struck for step in call.steps
            ]
        return scene.build(s, info.get("visited", []), info.get(PLACES))

    def decisions(self, count: int = 10) -> list[Json]:
        """The latest approvals, denials, refusals and resolutions, as their log lines' fields."""
        lines = logbook.recent(self._store.log_path)
        decided = [fields for fields in lines if fields.get("event") not in (None, "proposed")]
        return decided[max(len(decided) - count, 0) :]

    def unread_settings(self) -> dict[str, str]:
        """A warning for each `MIRROR_*` variable that nothing active reads."""
        return self._home.unread_settings()

    # For front ends and layers' verbs

    @property
    def via(self) -> str:
        """The front end that items and decisions are stamped with."""
        return self._parts.via

    @via.setter
    def via(self, front_end: str) -> None:
        self._parts.via = front_end

    @property
    def agent(self) -> str:
        return self.settings.agent

    @property
    def is_borrowed(self) -> bool:
        """Whether `as_agent` made it."""
        return self._lender is not self

    def as_agent(self, name: str) -> "Bot":
        """The Bot of another agent of the same team. It is closed with this one."""
        import copy

        lender, team_home = self._lender, self.settings.team_home
        if name == lender.agent:
            return lender
        agents.require(team_home, name)
        if (key := (agents.home_of(team_home, name), agents.made_at(team_home, name))) not in self._team:
            other = copy.copy(lender)
            other._stand_on(lender._parts.of_agent(name))
            other._owners = {}
            self._team.setdefault(key, other)
        return self._team[key]

    def holder_of(self, id: str | None) -> "Bot":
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
        self.settings, self.home = parts.settings, parts.settings.home

    def _elsewhere(self) -> "Elsewhere":
        from mirrorbot.gate.elsewhere import Elsewhere

        return Elsewhere(self._parts, self.verbs, self.call)

    def _for_its_layer(self, function: Callable[[Operation], T], s: Operation) -> T:
        with s.acting_for(loader.owner_of(function, self._parts.layers)):
            return function(s)
