"""The gate: a model proposes one command, and nothing runs until a person approves it.

Every front end goes through `Bot`. Its methods return the status with a `result` text, which is the object that
`--json` prints, or they raise one of the errors that `mirrorbot` exports. docs/architecture.md follows an item from
here through the code.
"""

import copy
import os
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from functools import partial
from threading import Event
from types import ModuleType
from typing import TYPE_CHECKING, Any, TypeVar, cast

import mirrorbot
from mirrorbot.data.text import brief, clip
from mirrorbot.gate import checks, decide, inbox, locking, owners, reaching_owners, status
from mirrorbot.gate.approval import Approval
from mirrorbot.gate.context import Context
from mirrorbot.gate.home import Home
from mirrorbot.gate.inbox import Found
from mirrorbot.lib.errors import BadInput, GateClosed, MirrorError, Remedy
from mirrorbot.lib.settings import MAIN, Settings
from mirrorbot.lib.types import Json
from mirrorbot.plugin import brake, hooks, loader, verbs
from mirrorbot.plugin.commands import FollowUp, Table
from mirrorbot.plugin.verbs import Verb
from mirrorbot.robot import layer as robot_layer
from mirrorbot.robot import scene
from mirrorbot.robot.pose import HEADINGS
from mirrorbot.robot.robot import Robot
from mirrorbot.store.records import AS_TALK, BY_A_DRAFT, BY_A_PROGRAM, Agent
from mirrorbot.ui import gated_functions, terminal

if TYPE_CHECKING:
    from mirrorbot.model.model_calls import ModelCalls

ALL_LAYERS = (
    *("functions", "hidden_grid", "token_budget", "stuck_fix", "api_cost", "steer", "web", "tools", "device"),
    *("batch", "workspace", "proxy", "browser", "flows", "each", "team", "draft", "desktop"),
)

T = TypeVar("T")
F = TypeVar("F", bound=Callable[..., Any])
Progress = Callable[[str], None]


class Bot:
    """One gate, whose state lives in `home`. It is thread-safe, and keeps no saved state between calls."""

    BUILT_IN_LAYERS = ALL_LAYERS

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
        settings = Settings(os.environ if env is None else env, home, with_saved=env is None)
        settings.agent = MAIN if agent is None else agent
        robot = loader.layer_of("(robot)", robot_layer), Robot
        self._lender, self._borrowed = self, dict[tuple[str, str], Bot]()
        self._owners: dict[str, owners.Owner] = {}
        self._use_home(Home(settings, ALL_LAYERS, robot, commands, warn, via))

    # The cycle

    def propose(
        self, cancel: Event | None = None, *, on_text: Progress | None = None, progress: Progress | None = None
    ) -> Json:
        """Ask the model once. Its command becomes pending, or is refused. Setting `cancel` aborts the request.

        With native tool calls, `on_text` gets the model's words as they come. They are for display only. In a draft
        the model is asked again and again, and `progress` gets a line for each call.
        """
        self._home.require_limits_in_force()
        ask = partial(_proposing().propose, self._home, on_text=on_text)
        proposer = Context(self._home).call("proposer")
        return cast(Json, proposer(self, ask, cancel, progress) if proposer else ask(cancel))

    def offer(self, command: Json, replaces: str | None = None, paid_by: "ModelCalls | None" = None) -> Json:
        """Make a person's own command pending. It is checked like the model's, and needs approval too.

        If a model wrote its content through `plain_calls()`, give that object as `paid_by`, for the item's cost.
        """
        self._home.require_limits_in_force()
        with locking.deciding(self._home) as s:
            old = inbox.pending_item(s, replaces) if replaces else s.pending
            if old and not replaces:
                raise old.already_pending()
            return status.report(self._home, checks.offer(s, command, old, paid_by))

    def approve(
        self, id: str | None = None, skip: Iterable[int] | None = None, *, progress: Progress | None = None
    ) -> Json:
        """Run the item with this ID, or else the one that is pending now, except the calls numbered in `skip`."""
        if id and not inbox.is_own(self._home, id):
            if (found := inbox.find(self._home, id)) and found.item.owner:
                history = found.home.store.history
                struck = sorted(history.complete(found.item).struck_out(skip)) if skip else []
                report = self._send_to_owner(found, {"verb": "approve", "skip": struck}, progress)
                return {**report, "last": status.as_last(history.item(found.item.id))}
            if found:
                return self.as_agent(found.item.agent).approve(id, skip, progress=progress)
            if button := inbox.button_for(self._home, self.verbs(), id, is_approval=True):
                if skip:
                    raise BadInput(f"{id} has no calls to skip")
                return self.call(button.verb, **button.control.arguments)
        with inbox.taking(self._home, id) as (s, item):
            if id is None and item.origin.via not in ("cli", self.via):
                cause = f"{item.id} came from the {item.origin.via}: {clip(item.record['text'], 400)}"
                raise GateClosed(cause, f"to run it, say `approve {item.id}`")
            s.on_progress = progress
            report = status.report(self._home, Approval(s, item, skip, s.signature()).run(), item)
        return self.with_next_item(report, s.call("next_command"))

    def deny(self, id: str | None = None, reason: str | None = None) -> Json:
        """Discard the item with this ID, or else the pending one."""
        reason = self.settings.keys.scrub(reason or "").strip() or None
        if id and not inbox.is_own(self._home, id):
            if (found := inbox.find(self._home, id)) and found.item.owner:
                return self._send_to_owner(found, {"verb": "deny", "skip": [], "reason": reason})
            if found:
                return self.as_agent(found.item.agent).deny(id, reason)
            if button := inbox.button_for(self._home, self.verbs(), id, is_approval=False):
                return self.call(button.verb, **button.control.arguments)
        with inbox.taking(self._home, id) as (s, item):
            report = status.report(self._home, decide.deny(s, item, reason, s.signature()))
        return self.with_next_item(report, s.call("next_command"))

    def take_talk(self) -> Json | None:
        """Run the pending item if it only talks, which needs no decision: it is a lone `done`, `give_up` or `ask`."""
        if not ((pending := Context(self._home).pending) and pending.only_talks):
            return None
        with inbox.taking(self._home, pending.id) as (s, item):
            signature = {**s.signature(), "by": AS_TALK, "user": None}
            return status.report(self._home, Approval(s, item, None, signature).run(), item)

    def run_confined(self, progress: Progress | None = None) -> Json | None:
        """Run the pending item if all its calls stay within a draft that the person has approved."""
        with locking.deciding(self._home) as s:
            if not ((item := s.pending) and (draft := checks.draft_that_covers(s, item))):
                return None
            s.on_progress, signature = progress, {**s.signature(), "by": BY_A_DRAFT, "user": None, "start": draft.start}
            return status.report(self._home, Approval(s, item, None, signature).run(), item)

    def resolve(self, outcome: str, at: tuple[int, int, str] | None = None, id: str | None = None) -> Json:
        """Settle an unknown outcome: the call or the single move in doubt either "ran" or is "not-ran".

        `at` sets the pose.
        """
        if outcome not in ("ran", "not-ran"):
            raise BadInput(f"an outcome is ran or not-ran, not {brief(outcome)}")
        if at is not None and ([type(each) for each in at] != [int, int, str] or at[2] not in HEADINGS):
            raise BadInput("a pose is two whole numbers and one of N, E, S and W, as in -1,2,N")
        found = inbox.find(self._home, id) if id else None
        if found and not found.item.owner:
            return self.as_agent(found.item.agent).resolve(outcome, at, id)
        with locking.writing(found.home if found else self._home) as s:
            return status.report(self._home, decide.resolve(s, inbox.item_in_doubt(s, id), outcome, at))

    def reset(self) -> Json:
        """Start a new run. The history, the log and the other files stay."""
        with locking.deciding(self._home, for_a_reset=True) as s:
            return status.report(self._home, decide.reset(s))

    def _send_to_owner(self, found: Found, request: Json, progress: Progress | None = None) -> Json:
        signature = Context(self._home, with_state=False).signature()
        return status.report(
            self._home, reaching_owners.send_decision(found, {**request, "signature": signature}, progress)
        )

    # Reading. None of these waits for a running item, calls the model or saves anything.

    def status(self) -> Json:
        return status.build(Context(self._home))

    @property
    def model(self) -> str:
        """The name of the model that `propose` would ask."""
        return Context(self._home).settings.model

    def inbox(self) -> Json:
        """Return what waits for the person under `inbox`, and others' items that need resolving under `in_doubt`."""
        return inbox.listing(self._home, self.verbs())

    def log(self, id: str | None = None, last: int = 20) -> list[Json]:
        """Return the audit log, oldest first: the latest items, or the one with this ID and its whole outputs."""
        if type(last) is not int or last < 1:
            raise BadInput(f"the number of entries must be 1 or more, not {brief(last)}")
        entries = inbox.log(self._home, id, last)
        if id is not None and not entries:
            remedy = Remedy("give six or more digits of an ID from `log`", "look")
            raise GateClosed(f"no item {brief(id)} is known in {self.home}", remedy)
        return entries

    def decisions(self, count: int = 10) -> list[Json]:
        """Return the latest approvals, denials, refusals and resolutions, as the fields of their log lines."""
        return self._home.store.history.decisions(self._home.agent.name, count)

    def request(self) -> Json:
        """Return the body that `propose` would send, in the chat form."""
        return cast(Json, _proposing().request(self._home))

    def scene(self, skip: Iterable[int] = (), whole: bool = False) -> Json:
        """Return a window around the robot: open cells, visited cells, places, the pose and the pending path.

        The path leaves out the calls in `skip`. With `whole`, the window is the whole floor plan, unless that is too
        large.
        """
        s = Context(self._home)
        return scene.build(s, status.with_private_keys(s), set(skip), whole)

    # For layers' verbs and for front ends

    def verbs(self) -> dict[str, Verb]:
        """Return the active layers' verbs. No state is read, so that `halt` works even in a damaged home."""
        return verbs.of_layers(self._home.layers, Context(self._home, with_state=False))

    def call(self, verb: str, /, **arguments: Any) -> Json:
        """Run a layer's verb by name."""

        def run(found: Verb) -> Any:
            blame = f"layer {loader.name_behind(found.handler, self._home.layers)}: verb {verb}"
            return hooks.guarded(blame, found.handler, self, **arguments)

        if verb == verbs.BRAKE:
            result = brake.halt([self], self.verbs, run, self._home.warn)
        elif found := self.verbs().get(verb):
            result = run(found)
        else:
            raise BadInput(f"no active layer has the verb {brief(verb)}", "check MIRROR_LAYERS")
        report = result if isinstance(result, verbs.Report) else verbs.Report(result or "", {})
        info: Json = {}
        with suppress(MirrorError):
            info = report.status or self.status()
        return {**info, **self.settings.keys.scrub({**report.keys, "result": report.text})}

    def read(self, look: Callable[[Context], T]) -> T:
        """Call `look(s)` on the current state, with no lock. Nothing is saved."""
        s = Context(self._home)
        with s.acting_for(loader.name_behind(look, s.layers)):
            return look(s)

    def update(self, change: Callable[[Context], T], patient: bool = False) -> T:
        """Call `change(s)` under the lock, and save all that it did, or nothing if it raises.

        While an item runs this raises GateClosed, unless it is `patient`.
        """
        with locking.writing(self._home, patient) as s:
            with s.acting_for(loader.name_behind(change, s.layers)):
                answer = change(s)
            s.commit()
        return answer

    def leave_pending(self, make: Callable[[Context], FollowUp]) -> Json:
        """Like `update`, but the same commit makes a review pending, if `make` returns one."""
        with locking.deciding(self._home) as s:
            with s.acting_for(layer := loader.name_behind(make, s.layers)):
                follow_up: FollowUp = hooks.guarded(f"layer {layer}: the review", make, s)
            lines = follow_up.remark.splitlines()
            if follow_up.command:
                lines.append(checks.make_pending(s, checks.follow_up_item(s, follow_up, None), by=BY_A_PROGRAM))
            else:
                s.commit()
            follow_up.on_saved()
            return status.report(self._home, "\n".join(lines))

    def with_next_item(self, report: Json, command: Json | None) -> Json:
        """Offer the `next_command` hook's command, unless an item is pending. On failure, warn and return `report`."""
        if not command or report.get("pending"):
            return report
        try:
            offered = self.offer(command)
        except MirrorError as error:
            self._home.warn(str(error))
            return report
        return {**offered, "result": f"{report['result']}\n{offered['result']}"}

    def dry_run(self) -> checks.DryRun:
        """Return an object that shows what a person's commands would become, without offering them."""
        return checks.DryRun(Context(self._home))

    def plain_calls(self, cancel: Event | None = None) -> "ModelCalls":
        """Return an object that asks the model for text rather than for a command, within the budget."""
        return cast("ModelCalls", _proposing().calls_for_text(self._home, cancel))

    def gate(self, function: F) -> F:
        """Wrap a function so that each call waits in the inbox. It returns its value, or raises Refused if denied."""
        return cast(F, gated_functions.gated(self.owner(), function))

    def owner(self) -> owners.Owner:
        """Return an object that offers items which wait side by side, and which this process runs once approved."""
        return self._owners.get(self.home) or self._owners.setdefault(self.home, owners.Owner(self._home))

    def layer(self, name: str) -> ModuleType | None:
        """Return an active layer's module, for a front end that belongs to that layer."""
        return next((layer.module for layer in self._home.layers if layer.name == name), None)

    # Agents, homes and the Bot's lifetime

    def as_agent(self, name: str) -> "Bot":
        """Return the Bot of another agent of the same team. It is closed with this one."""
        lender = self._lender
        if name == lender._home.agent.name:
            return lender
        agent = lender._home.agent_named(name)
        if (key := (lender.settings.team_home + name, agent.serial)) not in self._borrowed:
            self._borrowed.setdefault(key, lender._copy_for(lender._home.of_agent(agent)))
        return self._borrowed[key]

    def holder_of(self, id: str | None) -> "Bot":
        """Return the Bot of the agent that has this open item, or else this Bot."""
        found = inbox.find(self._home, id) if id else None
        return self.as_agent(found.item.agent) if found and not found.item.owner else self

    def queue(self, name: str, folder: str, table: Table, home: str | None = None) -> "Bot":
        """Return a Bot for a layer's own items, which wait apart from the agents' and go through no hooks."""
        return self._copy_for(self._home.queue(Agent(name, folder, in_team=False), table, home))

    @property
    def is_borrowed(self) -> bool:
        """Whether `as_agent` or `queue` made this Bot."""
        return self._lender is not self

    def work_here(self, for_good: bool = True) -> None:
        """Make the current folder the workspace, unless one is named. With `for_good`, later commands use it too."""
        self._home.adopt_folder(for_good)
        self._use_home(self._home)

    def resettle(self) -> None:
        """Look for the home again, after a verb has changed where it is."""
        self._home.settle()
        self._use_home(self._home)

    def stay(
        self, front_end: str = "", preload: bool = True, word_remedy: Callable[[Remedy], str] | None = None
    ) -> None:
        """Say that this Bot outlives one command, so that layers may rely on what they keep running.

        `front_end` names it in the audit, and `word_remedy` words the advice in notices for it. `preload`
        imports all the code now, in case another version is checked out meanwhile.
        """
        home = self._home
        home.lasting, home.front_end, home.word_remedy = True, front_end, word_remedy or home.word_remedy
        if preload:
            with_brake = (*home.layers, loader.load_built_in(brake.LAYER))
            loader.preload([mirrorbot, *(layer.module for layer in with_brake if layer)])
        with suppress(MirrorError):
            home.store.history.open_items()  # from here on, a deleted home is noticed

    @property
    def via(self) -> str:
        """The front end that items and decisions are stamped with."""
        return self._home.via

    @via.setter
    def via(self, front_end: str) -> None:
        self._home.via = front_end

    def unread_settings(self) -> dict[str, str]:
        """Return a warning for each `MIRROR_*` variable that nothing active reads."""
        return self._home.unread_settings()

    def hear_warnings(self, listener: Callable[[str], object]) -> None:
        """Send warnings to `listener` too, starting with those from start-up."""
        self._home.listeners.append(listener)
        for warning in (*self._home.load_warnings(), *self.unread_settings().values()):
            listener(warning)

    def close(self) -> None:
        """Withdraw the items that this Bot owns. Let every layer release what it holds, even if another fails to."""
        if owner := self._owners.pop(self.home, None):
            owner.close()
        for other in () if self.is_borrowed else list(self._borrowed.values()):
            other.close()
        layers = [layer for layer in self._home.layers if not (self.is_borrowed and layer.shares_memo)]
        for error in hooks.notify_all(layers, "close", Context(self._home, with_state=False)):
            self._home.warn(str(error))

    def __enter__(self: T) -> T:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _use_home(self, home: Home) -> None:
        self._home, self.settings, self.layers = home, home.settings, tuple(home.layer_names)
        self.home, self.agent = home.settings.home, home.agent.name

    def _copy_for(self, home: Home) -> "Bot":
        other = copy.copy(self)
        other._owners = {}
        other._use_home(home)
        return other


def _proposing() -> ModuleType:
    """Import the code that asks the model. It needs HTTP, which takes longer to import than a whole approval takes."""
    from mirrorbot.gate import propose

    return propose
