"""The gate: a model proposes one command, and nothing runs until a person approves it.

Every front end goes through `Bot`. Its methods return the status with a `result` text, which is the object that
`--json` prints, or raise one of the errors that `mirrorbot` exports. A module that only some verbs need is imported
inside them, so that `approve` starts fast. Here are the cycle and the ways to look at it; `status`, `close` and all
that serves front ends and layers come from `Footing`.
"""

import os
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack
from threading import Event
from typing import TYPE_CHECKING, Any, TypeVar, cast

from mirrorbot import Json
from mirrorbot.data.text import brief, clip
from mirrorbot.gate import audit, items, recording, status
from mirrorbot.gate.footing import Footing
from mirrorbot.gate.home import NothingToDecide
from mirrorbot.gate.items import Item
from mirrorbot.gate.operation import Operation
from mirrorbot.gate.parts import Parts
from mirrorbot.gate.running import Running
from mirrorbot.lib.errors import BadInput, GateClosed, Refused
from mirrorbot.lib.settings import MAIN, Settings
from mirrorbot.plugin import commands
from mirrorbot.robot.pose import HEADINGS, PLACES, Pose
from mirrorbot.store import ids, logbook
from mirrorbot.ui import terminal

if TYPE_CHECKING:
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

F = TypeVar("F", bound=Callable[..., Any])


class Bot(Footing):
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
        super().__init__(Parts(settings, ALL_LAYERS, list(commands), warn, via))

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
        from mirrorbot.gate import resetting

        with self._home.in_step_with_its_team(), self._home.deciding(Operation) as s:
            advice = resetting.start_anew(s)
        return self._home.report(s, "\n".join([f"new run: at {s.pose}" if s.robot else "new run", *advice]))

    def gate(self, function: F) -> F:
        """The same function, but each call waits in the inbox. It returns the value, or raises Refused if denied."""
        from mirrorbot.gate import gating

        return cast(F, gating.gated(self.owner(), function))

    # Looking. None of these waits, calls the model or saves anything.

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
        from mirrorbot.robot import scene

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
