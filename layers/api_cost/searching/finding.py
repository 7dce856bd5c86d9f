"""The three ways to a proven candidate: one idea, a search, or packing."""

import math
from typing import NamedTuple

from ..options import Options
from ..proving import costs, evidence
from ..proving.answers import Answer
from ..proving.evaluator import Evaluator, InputRejected
from ..proving.packed import PackingEvaluator
from ..proving.standard import Standard
from ..reading import packs
from ..reading.workload import Case
from . import candidates, optimizer, reordering
from .plan import Plan
from .search import Search
from mirrorbot import Json
from mirrorbot.data.text import clip
from mirrorbot.lib.errors import Refused
from mirrorbot.model.budget import BudgetSpent
from mirrorbot.model.replies import Reply

FEWEST_PACKS = 10  # for the report to call the agreement shown


class Found(NamedTuple):
    changes: Json
    evidence: Json
    recipe: Json


class Finder:
    def __init__(self, evaluator: Evaluator, plan: Plan, options: Options, recipe: Json) -> None:
        self._evaluator, self._plan, self._options, self._recipe = evaluator, plan, options, recipe
        self._standard = Standard(options.min_agreement, is_sequential=options.samples is None)
        self.examples: list[tuple[Case, Reply]] = []

    def find(self) -> Found:
        self._evaluator.progress("measuring the original", passing=True)
        self.examples = self._answered_examples()
        costs.require_usage([reply for _, reply in self.examples])
        if self._options.pack:
            return self._by_packing()
        return self._by_searching() if self._options.search else self._by_one_idea()

    def _answered_examples(self) -> list[tuple[Case, Reply]]:
        """An input that the server rejects is set aside, as long as another one is left."""
        answered, rejections = [], []
        for case in self._plan.examples:
            try:
                answered.append((case, self._evaluator.original(case)))
            except InputRejected as error:
                rejections.append(error)
        if not answered:
            raise rejections[0]
        return answered

    def _by_one_idea(self) -> Found:
        evaluator = self._evaluator
        reordered = reordering.candidate(evaluator, self.examples, {})
        evaluator.progress(f"asking {evaluator.settings.model} for a cheaper form", passing=True)
        try:
            found = self._checked(optimizer.suggest(evaluator, self.examples, {}, []), self._plan.unseen)
        except Refused as error:
            if isinstance(error, BudgetSpent) or not reordered:
                raise
            evaluator.progress(f"the optimizer's idea: {error}")
            evaluator.meter.allow(self._options.max_calls or self._plan.calls(evidence.MOST_CALLS_PER_INPUT + 2) + 1)
            evaluator.progress(f"trying the varying text last, in up to {evaluator.meter.max_calls} calls in all")
            return self._checked(reordered, self._plan.unseen)
        if self._plan.unseen and reordering.candidate(evaluator, self.examples, found.changes):
            evaluator.progress("with its varying text last, more of it could be cached; --search tries that too")
        return found

    def _by_searching(self) -> Found:
        evaluator, plan = self._evaluator, self._plan
        evidence.require_a_steady_original(evaluator, plan.search)
        search = Search(evaluator, self.examples, plan.search, self._options.min_agreement)
        search.climb(evaluator.meter.max_calls - plan.calls_to_confirm(evaluator.meter.max_calls))
        if not (search.steps or search.failures) and search.is_out_of_calls:
            raise BudgetSpent(f"--max-calls {evaluator.meter.max_calls} leaves no calls for the search", "raise it")
        if not search.steps:
            raise Refused(f"no saving found: none of {len(search.failures)} ideas held")
        evaluator.progress(f"confirming the winner on up to {len(plan.unseen)} inputs that the search never used")
        try:
            return self._checked(search.best, plan.unseen)
        except Refused as error:
            fresh = plan.after(error.checked if isinstance(error, evidence.Lost) else len(plan.unseen))
            can_afford = len(evaluator.meter.used) + plan.calls_to_confirm() <= evaluator.meter.max_calls
            if isinstance(error, BudgetSpent) or len(search.steps) == 1 or not fresh or not can_afford:
                raise
            evaluator.progress(f"  {error}")
        evaluator.progress(f"confirming an earlier candidate on up to {len(fresh)} other inputs")
        return self._checked(search.steps[len(search.steps) // 2 - 1], fresh)

    def _checked(self, idea: Json, cases: list[Case]) -> Found:
        evaluator = self._evaluator
        changes = candidates.vetted(idea, evaluator.body, evaluator.catalog, evaluator.cap_name)
        if cases:
            return Found(changes, evidence.trial(evaluator, cases, changes, self._standard), self._recipe)
        return Found(changes, evidence.one_pair(evaluator, self._plan.examples[0], changes), self._recipe)

    def _by_packing(self) -> Found:
        *larger, smallest = self._options.pack_sizes
        for size in larger:
            try:
                return self._packed(size)
            except BudgetSpent:
                raise
            except Refused as error:
                self._evaluator.progress(f"  {size} inputs a call: {clip(str(error), 90)}")
        return self._packed(smallest)

    def _packed(self, size: int) -> Found:
        plain, cases = self._evaluator, self._plan.unseen
        kinds = {Answer.of(reply).kind for _, reply in self.examples}
        pack = packs.plan(size, plain.body, kinds, plain.form, plain.client.endpoint)
        recipe = {**self._recipe, "pack": pack}
        # The inputs of one call tend to fail together, so an early run of successes proves too little.
        standard = self._standard._replace(may_pass_early=False)
        found = evidence.trial(PackingEvaluator(plain, recipe, cases), cases, {}, standard)
        agreement = found["agreement"]
        agreement["packs"] = math.ceil(agreement["raw"]["of"] / size)
        if agreement["packs"] < FEWEST_PACKS:
            chance = max(agreement["chance_if_bad"], standard.chance_for_a_bad_one(0, agreement["packs"]))
            agreement.update(rules_out_bad=False, chance_if_bad=chance)
        return Found({}, found, recipe)
