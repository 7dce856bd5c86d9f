"""`cost.py propose`, from the file to the pending candidate."""

import hashlib
from collections.abc import Callable

from .options import Options
from .proving.catalog import Catalog
from .proving.evaluator import Evaluator
from .proving.evidence import Unsteady
from .proving.meter import Meter
from .reading import dialects, packs, sources, workload
from .reading.workload import Workload
from .reporting import breakdown, output, report
from .searching.finding import Finder
from .searching.plan import Plan, inputs_wanted
from .slot import Slot
from mirrorbot import Bot, Json
from mirrorbot.lib.errors import Refused
from mirrorbot.lib.settings import Settings
from mirrorbot.model.budget import Budget, BudgetSpent
from mirrorbot.model.client import Client
from mirrorbot.ui import terminal

DEFAULT_JOBS = 4


def propose(bot: Bot, options: Options, progress: Callable[..., None]) -> str:
    settings = bot.settings
    options.check()
    path, inputs = settings.locate(options.file), options.inputs and settings.locate(options.inputs)
    digest = sources.digest(path)
    work = workload.load(path, inputs, options.pick, inputs_wanted(options), options.column, options.sheet)
    if options.pack:
        packs.require_packable(path, work.recipe)
    plan, slot = Plan.of(work, options), Slot(bot)
    settings.seconds("MIRROR_TTL")  # a bad value is named before any call is paid for
    with slot.searching():
        journal = f"{slot.path}.{hashlib.sha256(ascii(path).encode()).hexdigest()[:12]}.calls"
        evaluator = _open_evaluator(settings, options, work, plan, journal, progress)
        finder = Finder(evaluator, plan, options, work.recipe)
        try:
            found = finder.find()
        except BudgetSpent:
            raise
        except Refused as error:
            evaluator.meter.forget()
            spent = report.search_line(report.search_cost(evaluator))
            has_searched = options.search and not isinstance(error, Unsteady)
            advice = breakdown.sentences(evaluator, finder.examples, options, work.recipe) if has_searched else []
            raise Refused(". ".join([f"{error}; nothing is pending, and {spent}", *advice])) from None
        finally:
            evaluator.meter.close()
            slot.add_spending(evaluator.meter.paid)
        work = work._replace(recipe=found.recipe)
        files = output.plan(path, work, {**evaluator.body, **found.changes}["model"])
        item = {
            **report.describe(evaluator, work, found.changes, found.evidence, files),
            "file": path,
            "digest": digest,
            **files,
            "changes": {**evaluator.overrides, **found.changes},
            "recipe": work.recipe,
        }
        text = slot.make_pending(item)
        evaluator.meter.forget()
        return text


def _open_evaluator(
    settings: Settings, options: Options, work: Workload, plan: Plan, journal: str, progress: Callable[..., None]
) -> Evaluator:
    fewest, most = plan.fewest_and_most_calls(options)
    client, limit = Client(settings, terminal.warn), Budget.of(settings)
    catalog = Catalog(settings, client)
    meter = Meter(client, catalog, journal, limit, most if options.max_calls is None else min(most, options.max_calls))
    if meter.max_calls + len(meter.journalled) < fewest:
        raise BudgetSpent(f"this needs {fewest} calls, over --max-calls {meter.max_calls}; raise it or lower --samples")
    resumed = f", less {len(meter.journalled)} already made" if meter.journalled else ""
    progress(f"making up to {meter.max_calls} chat calls{resumed}")
    overrides: Json = {"model": options.model or work.body.get("model") or settings.model}
    if options.temperature is not None:
        overrides["temperature"] = options.temperature
    # A reply's cost is unknown in advance, so parallel calls could overrun a budget.
    jobs = options.jobs or (1 if limit else DEFAULT_JOBS)
    body, form = {**work.body, **overrides}, dialects.named_in(work.recipe)
    return Evaluator(settings, client, catalog, meter, body, jobs, progress, overrides, options.unordered, form)
