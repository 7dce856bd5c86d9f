"""One `prompt`, from its checks to its pending item."""

import os
import shlex
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager

from . import inputs, items, kept_answers, offer, reports, table_output, tasks, variables
from .asking import Answer, Asker
from .composing import Composer
from .filters import Chain
from .globs import Finder
from .kept_answers import would_show
from .options import TOOLS, Options
from .planning import Planner, stamp
from .printer import Printer
from .variables import Item
from mirrorbot import Bot, Json
from mirrorbot.lib.errors import Failed, Interrupted, Remedy
from mirrorbot.model import listing, prices
from mirrorbot.model.budget import BudgetSpent
from mirrorbot.model.client import Client
from mirrorbot.model.model_calls import ModelCalls
from mirrorbot.plugin.context import Context
from mirrorbot.plugin.verbs import Report
from mirrorbot.store.records import UNKNOWN
from mirrorbot.ui import terminal

LOGGING_SECONDS = 10  # between lines of progress, off a terminal


def carry_out(bot: Bot, options: Options) -> Report:
    """Run `prompt`. The folder becomes a workspace only once a job that writes has passed its checks."""
    writes = bool(options.dst) or options.mode == TOOLS
    with _temporary_home(bot, writes):
        job = Job(bot, options)
        warn = bot.read(lambda s: s.warn)
        for warning in job.warnings:
            warn(warning)
        if options.dry_run:
            return reports.dry_run(job.works, job.composer)
        if not job.wanted:
            return Report(reports.nothing_to_do(job.works), {"next_step": ""})
        if not writes:
            return job.run()
    if options.mode == TOOLS:
        return Report(tasks.begin(bot, tasks.texts(job.composer, job.wanted)), {})
    if not bot.settings.subfolder:
        bot.work_here()
    return job.run()


@contextmanager
def _temporary_home(bot: Bot, writes: bool) -> Iterator[None]:
    """Switch homes temporarily. A job that writes uses the current folder as its workspace.

    A job that only prints, where there is no home yet, gets one in the state folder, so that it leaves no file here.
    """
    settings = bot.settings
    home, workspace = settings.team_home, settings.workspace
    is_homeless = not (writes or settings.named_home or workspace or bot.read(lambda s: s.store.exists()))
    if writes and not settings.subfolder:
        bot.work_here(for_good=False)
    elif is_homeless:
        settings.team_home = os.path.join(settings.state_folder, "prompt")
        bot.resettle()
    try:
        yield
    except BudgetSpent as error:
        if is_homeless:
            reset = f"`reset --home {shlex.quote(settings.team_home)}`"
            error.cause = error.cause.replace("`reset`", reset)
            error.remedy = Remedy(error.remedy.words.replace("`reset`", reset))
        raise
    finally:
        settings.team_home, settings.workspace = home, workspace
        bot.resettle()


class Job:
    def __init__(self, bot: Bot, options: Options) -> None:
        self._bot, self._options, self._filters = bot, options, Chain(options.filters)
        is_here = bot.settings.subfolder or not bot.settings.workspace
        root = self._root = os.path.realpath(bot.settings.locate("." if is_here else bot.settings.workspace or ""))
        templates = (options.text, *options.include, options.dst or "")
        used = [name for each in templates for name in variables.names_in(each)]
        finder = Finder(bot.settings, root)
        found, self._table, table_warnings = items.of(options, finder, used)
        if self._table and options.into and not self._table.source:
            table_output.require_writable(self._table)
        self.composer = Composer(bot.settings, finder, options, bot.via == "cli" and inputs.has_a_pipe())
        if options.mode != TOOLS and (not options.dry_run or "MODEL" in used):
            found = self._with_models(found)
        # The cache's name leaves out the items, destinations and filters, so that correcting one of them costs nothing.
        piped = [each.text for each in self.composer.shared if each.name == inputs.PIPED]
        self._cache = kept_answers.AnswerCache(
            bot.settings, kept_answers.name_for(root, options.text, list(options.include), piped)
        )
        self._name = kept_answers.name_for(self._cache.name, options.each)
        planner = Planner(bot, root, options, self.composer, self._cache, self._name)
        self.works = planner.plan(found)
        self.wanted = [work for work in self.works if not work.skipped]
        if self._table and options.into and self.wanted:  # it may be too large to write, even without the answers
            path = self.wanted[0].destination
            planner.require_writable(path, table_output.filled(self._table, options, [], path) + "\n")
        self.warnings = [*table_warnings, *finder.warnings, *self.composer.warnings]

    def _with_models(self, found: list[Item]) -> list[Item]:
        """Mark each item that is the name of one of the server's models."""
        words = [item.text for item in found if item.text and not item.file and item.cells is None]
        listed = listing.by_name(listing.entries(Client(self._bot.settings))) if words else {}
        models = {word for word in words if prices.plain_name(word) in listed}
        if models and (others := [word for word in words if word not in models]):
            self._bot.read(lambda s: s.warn(reports.not_models(others, s.settings.model)))
        return [item._replace(picks_a_model=True) if item.text in models else item for item in found]

    def run(self) -> Report:
        calls = self._bot.plain_calls()
        calls.client.outwaits_rate_limits = True
        s = calls.context
        with ExitStack() as while_asking:
            replaces = self._item_to_replace(s) if self._options.dst else None
            if self._options.dst:  # lock, so that the same command run twice at once does not pay twice
                while_asking.enter_context(s.store.asking(s.agent.name))
            kept = self._cache.open(self._options.fresh)
            asker = Asker(calls, self.composer, kept, self._filters)
            answers = self._ask(asker)
            for answer in answers:
                if answer.error and answer.key:
                    kept.reject(answer.key)
            checked = [self._unless_destination_changed(answer) for answer in answers]
            outcome = reports.Outcome(self.works, checked, asker, self._options.fresh)
            if self._options.dst:
                status = self._offer(calls, outcome, replaces) if outcome.good else None
                return outcome.report(status["result"] if status else "", bool(status), s.warn)._replace(status=status)
        if outcome.is_whole:
            kept.drop([answer.key for answer in answers])
        return outcome.report("" if self._prints else "\n".join(each.text for each in outcome.good), False, s.warn)

    @property
    def _prints(self) -> bool:
        return self._bot.via == "cli" and not self._options.dst and terminal.has_stdout()

    def _item_to_replace(self, s: Context) -> str | None:
        """Return the ID of an incomplete item that this job left pending, which the new one will replace.

        Raises if any other item is pending, running or unknown.
        """
        if s.in_flight:
            raise s.in_flight.in_doubt() if s.in_flight.status == UNKNOWN else s.in_flight.still_running()
        if s.pending and s.pending.record.get(offer.JOB) != self._label(is_whole=False):
            raise s.pending.already_pending()
        return s.pending.id if s.pending else None

    def _ask(self, asker: Asker) -> list[Answer]:
        answers: list[Answer] = []
        printer, logged_at = Printer(self.wanted), time.monotonic()

        def say(remark: str) -> None:
            nonlocal logged_at
            how_far = ", ".join(filter(None, [f"{len(answers)} of {len(self.wanted)} answered", remark]))
            say_how_far(how_far)
            if self._bot.via == "cli" and not sys.stderr.isatty() and time.monotonic() > logged_at + LOGGING_SECONDS:
                logged_at = time.monotonic()
                terminal.progress(how_far)

        try:
            with (
                terminal.waiting("asking:") as say_how_far,
                closing(asker.answers(self.wanted, self._options.jobs, say)) as coming,
            ):
                for answer in coming:
                    answers.append(answer)
                    if self._prints:
                        printer.add(answer)
                        if getattr(sys.stdout, "failure", None):  # as after `| head`
                            asker.stop = asker.stop or Failed("stdout is closed")
        except KeyboardInterrupt:
            raise Interrupted(f"interrupted; {reports.carry_on(self._options.fresh)}") from None
        printer.finish()
        return sorted(answers, key=lambda answer: answer.work.item.number)

    def _unless_destination_changed(self, answer: Answer) -> Answer:
        """Turn the answer into an error if its destination has changed during the calls, which may take an hour."""
        path, before = answer.work.destination, answer.work.found_there
        if answer.error or not path or stamp(self._root, path) == before:
            return answer
        return Answer(answer.work, error=f"{path} has {'changed' if before else 'appeared'} meanwhile")

    def _offer(self, calls: ModelCalls, outcome: reports.Outcome, replaces: str | None) -> Json:
        path = outcome.good[0].work.destination
        if self._table and self._options.into:
            texts = {path: table_output.filled(self._table, self._options, outcome.good, path)}
        elif self._options.into:
            texts = {path: table_output.made(self.works, self._options.into, outcome.good, path)}
        else:
            texts = {answer.work.destination: answer.text for answer in outcome.good}
        to_recognise = {} if outcome.is_whole else texts
        to_recognise = {path: text for path, text in to_recognise.items() if would_show(self._root, path, text)}
        self._cache.note_the_offer(self._name, [answer.key for answer in outcome.good], to_recognise)
        writes = [offer.write(self._bot.settings.from_the_workspace(path), text) for path, text in texts.items()]
        remarks = [*(f"WARNING: {warning}" for warning in self.warnings), *outcome.remarks]
        return offer.Offer(writes, remarks, self._label(outcome.is_whole)).make(self._bot, replaces, calls)

    def _label(self, is_whole: bool) -> Json:
        return {"name": self._name, "shelf": self._cache.name, "is_whole": is_whole}
