"""The operations `propose` and `offer`. No lock is held on the state while the model thinks."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import TYPE_CHECKING

from mirrorbot.data.text import clip
from mirrorbot.gate import audit, journal, turns
from mirrorbot.gate.items import Item
from mirrorbot.gate.operation import Operation
from mirrorbot.gate.parts import Parts
from mirrorbot.lib import strictjson
from mirrorbot.lib.errors import GateClosed, MirrorError, Refused
from mirrorbot.lib.types import Json
from mirrorbot.model import budget, ledger, narrow_schema, prompt, spending
from mirrorbot.model.api_errors import ApiError
from mirrorbot.model.budget import Budget, BudgetSpent
from mirrorbot.model.transcript import Transcript
from mirrorbot.plugin import commands, hooks
from mirrorbot.store import state

if TYPE_CHECKING:
    from threading import Event

# If one of these changes meanwhile, the reply answers a question that is no longer asked.
_PREMISES = (
    ("run", "the run"),
    ("position", "the pose"),
    ("heading", "the pose"),
    ("task", "the task"),
    ("last_id", "the pending item"),
)
LOGGED_REPLY_CHARACTERS = 200


class Proposal(Operation):
    def __init__(self, parts: Parts, saved: Json) -> None:
        super().__init__(parts, saved)
        self._replies: list[str] = []
        self._has_begun = False

    @property
    def robot(self) -> bool:
        return commands.has_primitives(self.table)

    @property
    def task_id(self) -> str:
        return super().task_id if self.by_person else str(self.journal.pointer_for(self.state)["id"])

    def require_sound_settings(self) -> None:
        """Name a bad setting now. `deny` and `status` ignore these settings, so that a bad one cannot block them."""
        self.settings.seconds("MIRROR_TTL")
        self.settings.switch("MIRROR_ROBOT")
        journal.context_limit(self.settings)
        journal.history_limit(self.settings)

    def begin(self, cancel: "Event | None" = None) -> None:
        """Under the lock: find what would waste a paid call, and note what the model is asked about."""
        from mirrorbot.model.client import Client  # imports urllib, which no other verb should pay for

        self.client = Client(self.settings, self._warn_of_a_cut_prompt, cancel)
        self.require_sound_settings()
        self.store.check_writable()
        self._asked_about = self._base = strictjson.copy(self.state)
        self._has_begun = True

    def transcript(self) -> Transcript | None:
        """The task's own history. With no task and only the robot, the state says all that there is to know."""
        if not self._has_transcript():
            return None
        pointer = self.journal.pointer_for(self.state)
        transcript = self.journal.transcript(pointer)
        transcript.turns = [turn for turn in transcript.turns if self.robot or not turn.get("is_robots")]
        transcript.fit(pointer["limit"])
        if any(layer.path for layer in hooks.having(self, "view")):
            # A hook that redacts must see an output whole, or a secret could slip through in two halves.
            for output in transcript.outputs:
                if len(output["text"]) < output["length"]:
                    entry = audit.find(self.store.history, output["id"], self.state)
                    output["whole"] = entry.results[output["call"] - 1].output if entry and entry.results else ""
        return transcript

    def ask(self, messages: list[Json], tag: str, schema: Json | None = None) -> str:
        if not self._has_begun:
            return super().ask(messages, tag, schema)
        self.call("before_ask", tag)
        request = prompt.body(self, messages, tag, schema)
        with self._paying_for(request, tag):
            reply = self.client.chat(request)
            self._replies.append(str(reply.message.get("content") or ""))
            self._count([reply.usage], tag)
        self._require_same_premises(may_move=False)
        was_wrapped = schema and "anyOf" in schema
        return narrow_schema.unwrap(reply.text(), request) if was_wrapped else reply.text()

    def commit(self, state: Json | None = None) -> None:
        # A person's own command belongs to the task in hand, whatever MIRROR_GOAL their terminal has.
        if self._table is not None and self._has_transcript() and not (self.by_person and self.task_id):
            self.state[journal.TRANSCRIPT] = self.journal.pointer_for(self.state)
        super().commit(state)

    def _warn_of_a_cut_prompt(self, warning: str) -> None:
        """Once in a Bot's life: every later call would say the same, with other figures."""
        if self.parts.memos.setdefault(commands.CORE, {}).setdefault("cut_prompt", warning) is warning:
            self.warn(warning)

    def _has_transcript(self) -> bool:
        has_other_work = any(entry.offered and not entry.is_robots for entry in self.table.values())
        return bool(self.task or self.settings.get("MIRROR_GOAL") or has_other_work)

    def reserve(self, request: Json) -> Callable[[Json | None], None]:
        """Raises BudgetSpent if the budget cannot pay. Call what it returns with the usage, once that is counted."""
        limit, estimator = self._budget, self._estimator
        if not (limit and estimator):
            return lambda used: None
        prompt, price = spending.prompt_tokens(request), estimator.price_of(request.get("model"))

        def amount_given(reserved: float) -> float:
            totals = ledger.exact_totals(self.settings, self.store.outline())
            cost = estimator.cost(prompt, price, totals)
            limit.require_room(totals, budget.way_out(self.settings), cost, reserved)
            return cost

        def release(used: Json | None) -> None:
            reservation.release()
            if used:
                estimator.learn(prompt, used)

        reservation = spending.Reservation(self.settings.team_home, amount_given)
        return release

    @cached_property
    def _budget(self) -> Budget | None:
        return Budget.of(self.settings) if "token_budget" in self.layer_names else None

    @cached_property
    def _estimator(self) -> spending.Estimator | None:
        return spending.Estimator(self._budget, self.client) if self._budget else None

    @contextmanager
    def _paying_for(self, request: Json, tag: str) -> Iterator[None]:
        """Around a call and the counting of its reply. A failure that was billed is counted here."""
        release = self.reserve(request)
        try:
            yield
        except ApiError as error:
            if error.usage:
                self._count([error.usage], tag)
            raise
        finally:
            release(None)

    def _count(self, usages: list[Json], tag: str) -> None:
        with self._on_latest_state():
            objections = [error for usage in usages for error in hooks.notify_all(self, "usage", usage, tag)]
            if self._lines or self.journal.turns or self.state != self._base:
                self.commit()
        if objections:
            raise objections[0]

    @contextmanager
    def concluding(self, item: Json) -> Iterator[None]:
        """Take the lock again to save a proposal, unless it has gone stale."""
        with self.store.writing(patient=True) as latest:
            ours, self.state = self.state, latest
            self.call("fresh")
            self._put_on_top(self._base, ours)
            self._require_same_premises(Item.of(item).may_move)
            yield

    def record_refusal(self, command: Json, error: MirrorError) -> None:
        """Save one line and tell the model why, but save nothing that the hooks changed."""
        with self._on_latest_state():
            reply = {"reply": clip(self._replies[-1], LOGGED_REPLY_CHARACTERS)} if self._replies else {}
            self.log(name_for_log(command), event="refused", reason=str(error), **reply)
            if isinstance(error, Refused) and not isinstance(error, BudgetSpent):
                what = "The model's reply was refused" if self._replies else "The model was not asked"
                self.journal.note("refusal", what, str(error))
            if self._replies and isinstance(error, Refused):
                said = strictjson.compact(command) if command else self._replies[0]
                self.journal.turns.append(turns.of_refusal(said, bool(command), str(error)))
            self.commit()

    @contextmanager
    def _on_latest_state(self) -> Iterator[None]:
        """Set unsaved changes aside, work on the state as it is now, then put them back on top."""
        base, ours, lines = self._base, self.state, self._lines
        with self.store.writing(patient=True) as self.state:
            self._lines = []
            self.call("fresh")
            self._base = strictjson.copy(self.state)
            yield
        self._lines = lines
        self._put_on_top(base, ours)

    def _put_on_top(self, base: Json, ours: Json) -> None:
        self._base = strictjson.copy(self.state)
        self.state = state.merge(base, ours, self.state)

    def _require_same_premises(self, may_move: bool) -> None:
        """In a team the robot may be moved at any time, which matters only to a reply that moves it too."""
        for key, premise in _PREMISES:
            matters = premise != "the pose" or may_move or not self.parts.may_have_a_team
            if matters and self._base.get(key) != self._asked_about.get(key):
                raise GateClosed(f"{premise} changed while the model was asked, so its reply is dropped")


def name_for_log(command: object) -> str:
    name = command.get("cmd") if isinstance(command, dict) else None
    return clip(name, 64) if isinstance(name, str) and name else "-"
