"""The gate: a model proposes one command, and nothing runs until a person approves it.

Every front end goes through `Bot`. Its methods return the status with a `result` text, which is
the object that `--json` prints, or raise one of the errors in `mirrorbot.errors`.
"""

import os
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from types import ModuleType
from typing import Any, TypeVar

import mirrorbot
from mirrorbot import (
    Json,
    braking,
    commands,
    hooks,
    ids,
    items,
    loader,
    logbook,
    running,
    scene,
    state,
    status,
    terminal,
    verbs,
)
from mirrorbot.context import Context, Parts
from mirrorbot.errors import BadInput, GateClosed, MirrorError, Refused
from mirrorbot.robot import HEADINGS, Pose
from mirrorbot.settings import CORE_SETTINGS, LIMITS, Settings
from mirrorbot.store import Store
from mirrorbot.text import brief, clip, did_you_mean, nearest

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
)

T = TypeVar("T")
C = TypeVar("C", bound=Context)


class Bot:
    """One robot, whose state lives in `home`. Thread-safe, and keeps no saved state between calls."""

    def __init__(
        self,
        home: str | os.PathLike[str] | None = None,
        *,
        env: Mapping[str, str] | None = None,
        warn: Callable[[str], None] = terminal.warn,
        via: str = "library",
    ) -> None:
        self.settings = Settings(os.environ if env is None else env, home)
        self.home = self.settings.home
        self.via = via
        """The front end that items made from now on are stamped with."""
        self._store = Store(self.home, self.settings.keys)
        active, catalogue = loader.load(self.settings, ALL_LAYERS), loader.Catalogue.of(self.settings, ALL_LAYERS)
        self._parts = Parts(
            self.settings,
            self._store,
            active,
            {},
            lambda text: warn(self.settings.keys.scrub(text)),
            via != "cli",
            catalogue,
        )
        self._brake = braking.Brake(self._parts.warn)
        self.layers = tuple(layer.name for layer in active)
        for warning in (warning for layer in active for warning in layer.warnings):
            self._parts.warn(warning)

    def __enter__(self) -> "Bot":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Let every layer release what it holds, even if another fails to."""
        for error in hooks.notify_all(Context(self._parts, state.initial()), "close"):
            self._parts.warn(str(error))

    # The gate

    def propose(self) -> Json:
        """Ask the model once. Its command becomes pending, or is refused."""
        from mirrorbot import prompt, replies
        from mirrorbot.asking import Asking  # imports urllib, which no other verb should pay for

        self._require_limits_in_force()
        with ExitStack() as while_asking:
            with self._deciding(Asking) as s:
                if pending := s.state["pending"]:
                    raise items.already_pending(pending)
                s.begin()
                while_asking.enter_context(self._store.asking())
            command: Json = {}
            try:
                reply = s.ask(prompt.messages(s), "propose", commands.response_schema(s.table))
                command = replies.one_object(reply)
                item = items.from_reply(s, command)
                with s.concluding():
                    result = items.make_pending(s, item, self.via)
            except (Refused, GateClosed) as error:
                s.log_refusal(_name_for_log(command), str(error))
                raise
        return self._report(s, result)

    def approve(self, id: str | None = None) -> Json:
        """Run the pending item: the one with this id, or else the one that is pending right now."""
        with self._taking(running.Running, id) as s:
            if id is None and s.item["via"] not in ("cli", self.via):
                raise GateClosed(
                    f"{s.item['id']} came from the {s.item['via']}: {s.item['text']}; "
                    f"to run it, say `approve {s.item['id']}`"
                )
            items.require_still_true(s, s.item, self._store.spent)
            result = self._approve_new(s) if s.item.get("new") else s.carry_out()
        return self._report(s, result)

    def deny(self, id: str | None = None, reason: str | None = None) -> Json:
        """Discard the pending item."""
        reason = self.settings.without_keys(reason or "").strip() or None
        with self._taking(Context, id) as s:
            command = s.item["command"]
            why = {"reason": reason} if reason else {}
            s.log(command["cmd"], **running.loggable_arguments(command), event="denied", id=s.item["id"], **why)
            s.call("after_deny", command, reason)
            s.commit()
        return self._report(s, "\n".join([f"denied {s.item['id']}: {clip(commands.describe(command), 80)}", *s.told]))

    def status(self) -> Json:
        """Never waits, for a lock or for the model."""
        saved, is_running = self._store.glance()
        return self._info(self._context(Context, saved), is_running)

    def resolve(self, outcome: str, at: tuple[int, int, str] | None = None, id: str | None = None) -> Json:
        """Settle an unknown outcome: the unit in doubt "ran" or was "not-ran". `at` sets the pose."""
        if outcome not in ("ran", "not-ran"):
            raise BadInput(f"an outcome is ran or not-ran, not {brief(outcome)}")
        if at is not None and ([type(each) for each in at] != [int, int, str] or at[2] not in HEADINGS):
            raise BadInput("a pose is two whole numbers and one of N, E, S and W, as in -1,2,N")
        with self._writing(Context) as s:
            if not s.state["started"]:
                raise GateClosed(f"no outcome is unknown in {self.home}, so there is nothing to resolve")
            in_doubt = s.state["started"]["item"]["id"]
            if id is not None and not ids.names(id, in_doubt):
                raise GateClosed(f"the item in doubt is {in_doubt}, not {brief(id)}; read it with `status` first")
            result = running.settle(s, outcome, None if at is None else Pose(*at))
        return self._report(s, result)

    def reset(self) -> Json:
        """Start a new run. The log and other files stay."""
        with self._deciding(Context) as s:
            dropped = s.state["pending"]
            s.state = state.next_run(s.state)
            s.call("fresh")
            s.log(marker="reset", run=s.state["run"], **({"dropped": dropped["id"]} if dropped else {}))
            s.commit()
        return self._report(s, f"new run: at {s.pose}")

    # For front ends and layers' verbs

    def request(self) -> Json:
        """The body that `propose` would send. No model call, nothing saved."""
        from mirrorbot import prompt

        return self.read(prompt.proposal_body)

    def scene(self) -> Json:
        """A bounded window around the robot: open cells, visited cells, pose and pending path."""
        return self.read(lambda s: scene.build(s, self._info(s).get("visited", [])))

    def decisions(self, count: int = 10) -> list[Json]:
        """The latest approvals, denials, refusals and resolutions, as their log lines' fields."""
        lines = logbook.recent(self._store.log_path)
        decided = [fields for fields in lines if fields.get("event") not in (None, "proposed")]
        return decided[max(len(decided) - count, 0) :]

    def stay(self) -> None:
        """Say that this Bot outlives one command, so that layers may rely on what they keep running."""
        self._parts = self._parts._replace(lasting=True)
        loader.preload([mirrorbot, *(layer.module for layer in self._parts.layers), *self._brake.modules()])
        with suppress(MirrorError):
            self._store.load()  # from here on, a deleted home is noticed

    def layer(self, name: str) -> ModuleType | None:
        """An active layer's module, for a front end that belongs to that layer."""
        return next((layer.module for layer in self._parts.layers if layer.name == name), None)

    def verbs(self) -> dict[str, verbs.Verb]:
        """The active layers' verbs. No state is read, so a damaged home cannot hide a brake."""
        return verbs.of_layers(Context(self._parts, state.initial()))

    def call(self, verb: str, /, **arguments: Any) -> Json:
        """Run a layer's verb by name."""

        def run(found: verbs.Verb) -> Any:
            blame = f"layer {loader.owner_of(found.handler, self._parts.layers)}: verb {verb}"
            return hooks.guarded(blame, found.handler, self, **arguments)

        if verb == verbs.BRAKE and self._brake.verb:
            result = self._brake.pull(self, self.verbs, run)
        elif found := self.verbs().get(verb):
            result = run(found)
        else:
            raise BadInput(f"no active layer has the verb {brief(verb)}; check MIRROR_LAYERS")
        info: Json = {}
        with suppress(MirrorError):
            info = self.status()
        return {**info, "result": self.settings.keys.scrub(result or "")}

    def read(self, look: Callable[[Context], T]) -> T:
        """Call `look(s)` on the current state, with no lock. Nothing is saved."""
        return self._for_its_layer(look, self._context(Context, self._store.load()))

    def update(self, change: Callable[[Context], T]) -> T:
        """Call `change(s)` under the lock and save what it did, or nothing if it raises."""
        with self._writing(Context) as s:
            answer = self._for_its_layer(change, s)
            s.commit()
        return answer

    def offer(self, command: Json, replaces: str | None = None) -> Json:
        """Make a person's own command pending. It is checked like the model's, and needs approval too."""
        self._require_limits_in_force()
        with self._deciding(Context) as s:
            old = self._pending(s, replaces) if replaces else s.state["pending"]
            if old and not replaces:
                raise items.already_pending(old)
            try:
                item = items.from_table(s, command)
            except Refused as error:
                refusal = self._context(Context, self._store.load())
                refusal.log(_name_for_log(command), event="refused", by="person", reason=str(error))
                refusal.commit()
                raise
            fields = {"replaces": old["id"]} if old else {}
            result = items.make_pending(s, {**item, "by": "person"}, self.via, by="person", **fields)
        return self._report(s, result)

    def unread_settings(self) -> dict[str, str]:
        """A warning for each `MIRROR_*` variable that nothing active reads."""
        declared = loader.declared_settings(self._parts.layers)
        return {
            name: f"{name} is set, but no active layer reads it{did_you_mean(name, [*CORE_SETTINGS, *declared], 0.85)}"
            for name in self.settings.unread(declared)
        }

    # The steps that those share

    def _context(self, kind: type[C], saved: Json) -> C:
        s = kind(self._parts, saved)
        s.call("fresh")
        return s

    @contextmanager
    def _writing(self, kind: type[C]) -> Iterator[C]:
        """Hold the lock, having first finished whatever a crash left half done."""
        with self._store.writing() as saved:
            if saved["unfinished"]:
                recovery = self._context(Context, saved)
                try:
                    _save_definitions(recovery)
                except MirrorError as error:
                    recovery.warn(f"an approved function is still not saved: {error}")
                recovery.commit()
            yield self._context(kind, saved)

    @contextmanager
    def _deciding(self, kind: type[C]) -> Iterator[C]:
        """As `_writing`, but only if no outcome is in doubt. A live runner would hold the lock."""
        with self._writing(kind) as s:
            if started := s.state["started"]:
                raise running.in_doubt(started["item"])
            yield s

    @contextmanager
    def _taking(self, kind: type[C], id: str | None) -> Iterator[C]:
        """Take the pending item off the state. Unless the block commits, it stays pending."""
        if not self._store.exists():
            raise self._nothing_pending()
        # Without an id, an item that arrives while we wait for the lock is not the one that was meant.
        meant = (self._store.load()["pending"] or {}).get("id", "") if id is None else id
        with self._deciding(kind) as s:
            # Loading layers takes time; an item proposed since the command started is one the person has not seen.
            proposed_at = (s.state["pending"] or {}).get("at", 0)
            if id is None and self.via == "cli" and self.settings.made_at < proposed_at <= time.time():
                meant = ""
            s.item = self._pending(s, meant)
            s.state["pending"] = None
            yield s

    def _pending(self, s: Context, id: str) -> Json:
        item: Json | None = s.state["pending"]
        if item is None:
            raise self._nothing_pending()
        if not ids.names(id, item["id"]):
            meant = f"not {brief(id)}" if id else "which you have not named"
            raise GateClosed(f"the pending item is {item['id']}, {meant}; read it with `status` first")
        return item

    def _nothing_pending(self) -> GateClosed:
        return GateClosed(f"nothing pending in {self.home}; `propose` asks for a command")

    def _approve_new(self, s: Context) -> str:
        """A second file is written, so the approval is saved first and survives a crash."""
        name = s.item["command"]["cmd"]
        s.log(name, event="approved", id=s.item["id"], new=True)
        s.state["unfinished"].append(s.item)
        s.commit()
        _save_definitions(s)
        return running.conclude(s, f"approved {s.item['id']}: saved {name}; nothing moved")

    def _require_limits_in_force(self) -> None:
        for name, warning in self.unread_settings().items():
            if name in LIMITS:
                raise BadInput(f"{warning}; turn its layer on in MIRROR_LAYERS, or unset it")
            if nearest(name, LIMITS, 0.9):
                raise BadInput(f"{warning}; correct it, or unset it")

    def _for_its_layer(self, function: Callable[[Context], T], s: Context) -> T:
        with s.acting_for(loader.owner_of(function, self._parts.layers)):
            return function(s)

    def _info(self, s: Context, is_running: bool = False) -> Json:
        pending = s.state["pending"]
        why = pending and items.why_spent(pending, self._store.spent)
        return status.build(s, is_running, why and f"{pending['id']} can only be denied: {why}")

    def _report(self, s: Context, result: str) -> Json:
        try:
            return {**self._info(s), "result": self.settings.keys.scrub(result)}
        except MirrorError as error:  # the work is saved, and must not be reported as failed
            s.warn(str(error))
            return {"result": self.settings.keys.scrub(result)}


def _save_definitions(s: Context) -> None:
    """Hand approved definitions to their layer. One whose layer is off waits until it is on."""
    current = s.item
    for item in list(s.state["unfinished"]):
        s.item = item
        if s.call("approve_define", item["command"]) is not None or item is current:
            s.state["unfinished"].remove(item)
    s.item = current


def _name_for_log(command: object) -> str:
    name = command.get("cmd") if isinstance(command, dict) else None
    return clip(name, 64) if isinstance(name, str) and name else "-"
