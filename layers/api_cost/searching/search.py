"""Climb towards the cheapest candidate that still agrees, one change at a time.

Besides the optimizer's ideas it tries narrow ones of its own, so a weak optimizer is enough.
"""

from ..proving import evidence
from ..proving.evaluator import Evaluator
from ..proving.standard import Standard
from ..reading.workload import Case
from . import candidates, optimizer, reordering, sections
from mirrorbot import Json
from mirrorbot.data.text import clip
from mirrorbot.lib import strictjson
from mirrorbot.lib.errors import Refused
from mirrorbot.model.budget import BudgetSpent
from mirrorbot.model.replies import Reply

ROUNDS = 3


class _OutOfCalls(Exception):
    pass


class Search:
    def __init__(
        self, evaluator: Evaluator, examples: list[tuple[Case, Reply]], cases: list[Case], min_agreement: float
    ) -> None:
        self.evaluator, self.examples, self.cases = evaluator, examples, cases
        self._standard = Standard(min_agreement)
        self.steps: list[Json] = []
        """Each candidate that beat the one before."""
        self.failures: list[Json] = []
        self.is_out_of_calls = False
        self._saving = 0.0
        self._tried: list[Json] = []
        self._call_limit = 0

    @property
    def best(self) -> Json:
        return self.steps[-1] if self.steps else {}

    def climb(self, call_limit: int) -> None:
        self._call_limit = call_limit
        try:
            for number in range(1, ROUNDS + 1):
                self.evaluator.progress(f"round {number} of {ROUNDS}")
                self._ask_optimizer()
                self._lower_effort()
                self._cheaper_model()
                if reordered := reordering.candidate(self.evaluator, self.examples, self.best):
                    self._try("the varying text last", reordered)
                self._drop_sections()
        except _OutOfCalls:
            self.is_out_of_calls = True
            self.evaluator.progress("the remaining calls are kept for the confirmation")

    def _ask_optimizer(self) -> None:
        self._require_calls()
        try:
            changes = optimizer.suggest(self.evaluator, self.examples, self.best, self.failures)
        except BudgetSpent:
            raise
        except Refused as error:
            self._fail("the optimizer's idea", {}, error)
        else:
            self._try("the optimizer's idea", changes)

    def _lower_effort(self) -> None:
        body = {**self.evaluator.body, **self.best}
        current = body.get("reasoning_effort")
        if current is None and not any(reply.usage["reasoning"] for _, reply in self.examples):
            return
        ceiling = candidates.EFFORTS.index(current if current in candidates.EFFORTS else "high")
        accepted = self.evaluator.catalog.efforts(body["model"]) or ("none", "low", "medium")
        for effort in candidates.EFFORTS[:ceiling]:
            if effort in accepted and self._try(f"effort {effort}", {**self.best, "reasoning_effort": effort}):
                return

    def _cheaper_model(self) -> None:
        usage = self.examples[0][1].usage

        def cost_on(model: str) -> float:
            price = self.evaluator.catalog.price(model)
            return price.of(usage["prompt"] or 1, usage["output"] or 1) if price else float("inf")

        current = cost_on(self.best.get("model") or usage["model"])
        for model in sorted(self.evaluator.catalog.models, key=cost_on):
            if cost_on(model) < current < float("inf") and self._try(model, {**self.best, "model": model}):
                return

    def _drop_sections(self) -> None:
        """Try to drop a run of sentences; if that fails, each of its halves."""
        messages = {**self.evaluator.body, **self.best}["messages"]
        dropped: list[sections.Section] = []
        runs = [sections.droppable(messages)]
        for run in runs:
            changes = {**self.best, "messages": sections.without(messages, [*dropped, *run])}
            # Compare prose strictly: sentences are dropped blindly, and any prompt at all yields some prose.
            if run and self._try(f"without {sections.named(messages, run)}", changes, strict=True):
                dropped += run
            elif len(run) > 1:
                runs += [run[: len(run) // 2], run[len(run) // 2 :]]

    def _try(self, label: str, changes: Json, strict: bool = False) -> bool:
        if changes in self._tried:
            return False
        self._require_calls()
        self._tried.append(changes)
        try:
            changes = candidates.vetted(changes, self.evaluator.body, self.evaluator.catalog, self.evaluator.cap_name)
            saving = evidence.trial(self.evaluator, self.cases, changes, self._standard, strict)["saving"]["share"]
            if saving <= self._saving:
                raise Refused("it is no cheaper than the best so far")
        except BudgetSpent:
            raise
        except Refused as error:
            if isinstance(error, evidence.Lost):  # hard inputs first, so that the next bad idea ends sooner
                self.cases = [*error.missed, *(case for case in self.cases if case not in error.missed)]
            self._fail(label, changes, error)
            return False
        self.steps.append(changes)
        self._saving = saving
        self.evaluator.progress(f"  {label}: kept, {saving:.0%} cheaper so far")
        return True

    def _fail(self, label: str, changes: Json, error: Refused) -> None:
        # The optimizer may see three examples and no more, so the failing input is left out.
        reason = str(error).partition(": for ")[0]
        self.evaluator.progress(f"  {label}: {clip(reason, 120)}")
        self.failures.append({"changes": clip(strictjson.compact(changes), 600), "because": reason})

    def _require_calls(self) -> None:
        if len(self.evaluator.meter.used) + evidence.MOST_CALLS_PER_INPUT * len(self.cases) >= self._call_limit:
            raise _OutOfCalls
