"""`cost.py propose`, from the file to the pending candidate."""

import hashlib
from collections.abc import Callable

from .proving import costs, evidence
from .proving.catalog import Catalog
from .proving.evaluator import Evaluator
from .proving.meter import Meter
from .reading import dialects, sources, workload
from .reading.workload import Case, Workload
from .reporting import output, report
from .searching import candidates, optimizer
from .searching.search import Search
from .slot import Slot
from mirrorbot import Json
from mirrorbot.data.errors import BadInput, Refused
from mirrorbot.data.settings import Settings
from mirrorbot.hints import NamedTuple
from mirrorbot.model.budget import Budget, BudgetSpent
from mirrorbot.model.client import Client
from mirrorbot.ui import terminal

MAX_EXAMPLES = 3
SEARCH_INPUTS = 20
SEARCH_CALLS = 600
DEFAULT_JOBS = 4


class Options(NamedTuple):
    file: str
    inputs: str | None = None
    model: str | None = None
    pick: int | None = None
    samples: int = 30
    min_agreement: float = 0.95
    search: bool = False
    max_calls: int | None = None
    jobs: int | None = None
    column: str | None = None
    temperature: float | None = None
    unordered: bool = False

    def check(self) -> None:
        for flag, value, lowest, highest in (
            ("--samples", self.samples, 2, 10_000),
            ("--min-agreement", self.min_agreement, 0, 1),
            ("--max-calls", self.max_calls, 0, 1_000_000),
            ("--jobs", self.jobs, 1, 64),
            ("--temperature", self.temperature, 0, 2),
        ):
            if value is not None and not lowest <= value <= highest:
                raise BadInput(f"{flag} must be from {lowest} to {highest}, not {value}")
        if self.column is not None and not self.inputs:
            raise BadInput("--column picks a column of --inputs; give that table too")


class Plan(NamedTuple):
    """Which inputs serve what. No input serves twice."""

    examples: list[Case]
    search: list[Case]
    unseen: list[Case]
    reserve: list[Case]
    """For a more modest candidate, if the search's winner fails on the unseen ones."""

    @classmethod
    def of(cls, work: Workload, options: Options) -> "Plan":
        if not work.slots:
            if options.search:
                raise BadInput("--search needs many inputs: give a batch file, or --inputs FILE")
            return cls(work.cases[:1], [], [], [])
        fewest = 8 if options.search else 3
        if len(work.cases) < fewest:
            raise BadInput(f"there are {len(work.cases)} distinct inputs, and this check needs at least {fewest}")
        shown = min(MAX_EXAMPLES, len(work.cases) // 2)
        searched = shown + (min(SEARCH_INPUTS, (len(work.cases) - shown) // 2) if options.search else 0)
        checked = searched + options.samples
        reserve = work.cases[checked : checked + options.samples] if options.search else []
        reserve = reserve if len(reserve) == options.samples else []
        return cls(work.cases[:shown], work.cases[shown:searched], work.cases[searched:checked], reserve)

    def calls(self, per_input: int) -> int:
        """With one candidate: the examples, the optimizer, and the check."""
        return len(self.examples) + 1 + (per_input * len(self.unseen) or 1)


def propose(settings: Settings, options: Options, progress: Callable[..., None]) -> str:
    options.check()
    path, inputs = settings.locate(options.file), options.inputs and settings.locate(options.inputs)
    digest = sources.digest(path)
    work = workload.load(path, inputs, options.pick, MAX_EXAMPLES + SEARCH_INPUTS + 2 * options.samples, options.column)
    plan, slot = Plan.of(work, options), Slot(settings)
    settings.seconds("MIRROR_TTL")  # a bad value is named before any call is paid for
    with slot.searching():
        journal = f"{slot.path}.{hashlib.sha256(ascii(path).encode()).hexdigest()[:12]}.calls"
        evaluator = _open_evaluator(settings, options, work, plan, journal, progress)
        try:
            changes, found = _find(evaluator, plan, options)
        except BudgetSpent:
            raise
        except Refused as error:
            evaluator.meter.forget()
            raise Refused(
                f"{error}; nothing is pending, and {report.search_line(report.search_cost(evaluator))}"
            ) from None
        finally:
            evaluator.meter.close()
            slot.add_spending(evaluator.meter.paid)
        files = output.plan(path, work, {**evaluator.body, **changes}["model"])
        item = {
            **report.describe(evaluator, work, changes, found, files),
            "file": path,
            "digest": digest,
            **files,
            "changes": {**evaluator.overrides, **changes},
            "recipe": work.recipe,
        }
        text = slot.make_pending(item)
        evaluator.meter.forget()
        return text


def _open_evaluator(
    settings: Settings, options: Options, work: Workload, plan: Plan, journal: str, progress: Callable[..., None]
) -> Evaluator:
    fewest, most = plan.calls(evidence.CALLS_PER_INPUT), plan.calls(evidence.MOST_CALLS_PER_INPUT)
    if options.search:
        fewest, most = _search_reserve(plan) + evidence.MOST_CALLS_PER_INPUT * len(plan.search) + 5, SEARCH_CALLS
        most = max(most, 2 * fewest) if options.max_calls is None else options.max_calls
    client, limit = Client(settings, terminal.warn), Budget.of(settings)
    meter = Meter(client, journal, limit, most if options.max_calls is None else min(most, options.max_calls))
    if meter.max_calls + len(meter.journalled) < fewest:
        raise BudgetSpent(f"this needs {fewest} calls, over --max-calls {meter.max_calls}; raise it or lower --samples")
    catalog = Catalog(settings, client)
    resumed = f", less {len(meter.journalled)} already made" if meter.journalled else ""
    progress(f"making up to {meter.max_calls} chat calls{resumed}")
    overrides: Json = {"model": options.model or work.body.get("model") or settings.model}
    overrides.update({} if options.temperature is None else {"temperature": options.temperature})
    jobs = options.jobs or (1 if limit else DEFAULT_JOBS)  # calls at once could each overshoot a budget
    body, form = {**work.body, **overrides}, dialects.named_in(work.recipe)
    return Evaluator(settings, client, catalog, meter, body, jobs, progress, overrides, options.unordered, form)


def _search_reserve(plan: Plan) -> int:
    """Calls kept back for confirming: every input once, and a rerun on half of them."""
    return (evidence.CALLS_PER_INPUT + 1) * len(plan.unseen)


def _find(evaluator: Evaluator, plan: Plan, options: Options) -> tuple[Json, Json]:
    """A candidate and the evidence for it."""
    evaluator.progress("measuring the original", passing=True)
    examples = [(case, evaluator.original(case)) for case in plan.examples]
    costs.require_usage([reply for _, reply in examples])
    if options.search:
        evidence.require_a_steady_original(evaluator, plan.search)
        search = Search(evaluator, examples, plan.search, options.min_agreement)
        search.climb(evaluator.meter.max_calls - _search_reserve(plan))
        return _confirm(evaluator, search, plan, options.min_agreement)
    evaluator.progress(f"asking {evaluator.settings.model} for a cheaper form", passing=True)
    changes = candidates.vetted(
        optimizer.suggest(evaluator, examples, {}, []), evaluator.body, evaluator.catalog, evaluator.cap_name
    )
    if plan.unseen:
        return changes, evidence.trial(evaluator, plan.unseen, changes, options.min_agreement)
    return changes, evidence.one_pair(evaluator, plan.examples[0], changes)


def _confirm(evaluator: Evaluator, search: Search, plan: Plan, min_agreement: float) -> tuple[Json, Json]:
    if not search.steps:
        raise Refused(f"no saving found: none of {len(search.failures)} ideas held")
    evaluator.progress(f"confirming the winner on {len(plan.unseen)} inputs that the search never used")
    try:
        return search.best, evidence.trial(evaluator, plan.unseen, search.best, min_agreement)
    except Refused as error:
        can_afford = len(evaluator.meter.used) + _search_reserve(plan) <= evaluator.meter.max_calls
        if isinstance(error, BudgetSpent) or len(search.steps) == 1 or not plan.reserve or not can_afford:
            raise
        evaluator.progress(f"  {error}")
    modest = search.steps[len(search.steps) // 2 - 1]
    evaluator.progress(f"confirming an earlier candidate on {len(plan.reserve)} other inputs")
    return modest, evidence.trial(evaluator, plan.reserve, modest, min_agreement)
