"""What came of a run: which rows went through, where it stopped, and how to go on without sending a row twice."""

import shlex
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

from .expanding import ROW_SHAPE, ROWS_GIVEN
from mirrorbot import Json
from mirrorbot.data.text import clip, escape, first_line, row_numbers
from mirrorbot.lib.errors import with_remedy
from mirrorbot.plugin.commands import READS, Result
from mirrorbot.plugin.context import Approving, Context
from mirrorbot.plugin.previews import word
from mirrorbot.store.records import Call, Item

RECENT_RUNS = "mirror.flow_runs"  # in the state: the latest runs, each as its flow's name and its item's ID
RUNS_REMEMBERED = 20


class Step(NamedTuple):
    call: Call
    result: Result

    @property
    def title(self) -> str:
        """The preview's title, without the row and the origin."""
        title = self.call.preview.title
        title = title.partition(": ")[2] if title.startswith("row ") else title
        return clip(title.rpartition(" on http")[0] or title, 150)

    @property
    def may_have_acted(self) -> bool:
        outcome = self.result.outcome
        was_tried = outcome in ("done", "unknown") or (outcome == "failed" and self.result.was_made)
        return was_tried and self.call.preview.effect != READS

    @property
    def may_have_sent(self) -> bool:
        """Whether the step may have sent something. Only the browser's calls can report that they did not."""
        return self.may_have_acted and bool(self.result.facts.get("sent", True))


class Row(NamedTuple):
    number: int
    values: Json
    steps: list[Step]

    @property
    def stop(self) -> Step | None:
        return next((step for step in self.steps if step.result.outcome not in ("done", "skipped")), None)

    @property
    def is_whole(self) -> bool:
        return all(step.result.outcome == "done" for step in self.steps)

    @property
    def is_struck_out(self) -> bool:
        return not self.stop and self._last.result.outcome == "skipped"

    @property
    def struck_steps(self) -> list[int]:
        return [number for number, step in enumerate(self.steps, 1) if step.result.outcome == "skipped"]

    @property
    def _last(self) -> Step:
        """The step that finishes the row's work, which is the last one that does more than read."""
        return ([step for step in self.steps if step.call.preview.effect != READS] or self.steps)[-1]

    def is_in_doubt(self, last_value_at: int) -> bool:
        """Whether it may have gone through though it stopped: all its values were in, and something was sent."""
        has_sent = any(step.may_have_sent for step in self.steps[last_value_at:])
        return bool(self.stop) and (self._last.may_have_acted or has_sent)


class Run:
    def __init__(self, item: Item, results: Sequence[Result]) -> None:
        self.item, self.flow = item, item.command["cmd"].removeprefix("flow.")
        self.table: Json = item.command.get(ROWS_GIVEN, {})
        self.fixed = {name: value for name, value in item.command.items() if name not in ("cmd", ROWS_GIVEN)}
        """The values for all rows, as `--set` gives them."""
        size, self._last_value_at = item.record[ROW_SHAPE]["steps"], item.record[ROW_SHAPE]["last_value_at"]
        self._steps = [Step(*pair) for pair in zip(item.calls, results, strict=True)]
        self.rows = [
            Row(self.table.get("first", 1) + at, {**self.fixed, **values}, self._steps[at * size : (at + 1) * size])
            for at, values in enumerate(self.table.get("rows", [{}]))
        ]
        self.stopped = next((row for row in self.rows if row.stop), None)
        self.through = [row for row in self.rows if not row.stop and not row.is_struck_out]
        self.doubt = self.stopped if self.stopped and self.stopped.is_in_doubt(self._last_value_at) else None

    @cached_property
    def report(self) -> Json:
        """The `flow` object of the status."""
        seen: Mapping[str, object] = next(
            (step.result.facts for step in reversed(self._steps) if "url" in step.result.facts), {}
        )
        return {
            "ok": not self.stopped,
            "mode": "execute",
            "trace_id": self.item.id,
            "url": seen.get("url"),
            "title": seen.get("title"),
            "actions": [action(step, row.number) for row in self.rows for step in row.steps],
            "rows_done": [row.number for row in self.through],
            "stopped_at_row": self.stopped and self.stopped.number,
            "is_in_doubt": bool(self.doubt),
            "summary": with_remedy(self.outcome, as_advice(self.resume_choices)),
        }

    @property
    def resume_choices(self) -> list[tuple[str, int]]:
        if not (self.stopped and self.table):
            return []
        return resume_choices(self.stopped.number, self.rows[-1].number, is_in_doubt=bool(self.doubt))

    @property
    def outcome(self) -> str:
        doubt = f"; row {self.doubt.number} may have gone through" if self.doubt and self.table else ""
        return self._tally() + doubt

    def in_words(self) -> list[str]:
        lines = [self._tally()] if self.table else []
        if self.stopped and self.stopped.stop and self.table:
            values = clip(" ".join(f"{name}={word(value)}" for name, value in self.stopped.values.items()), 200)
            lines.append(f"row {self.stopped.number} ({values}) {_why(self.stopped, self.stopped.stop)}")
            lines += [*_redirect_hint(self.stopped, self.stopped.stop), self._how_far(self.stopped)]
        return lines

    def _tally(self) -> str:
        if not self.table:
            return f"{self.flow} {'stopped' if self.stopped else 'went through'}"
        later = [row for row in self.rows if self.stopped and row.number > self.stopped.number]
        kinds = (
            ("went through", [row for row in self.through if row.is_whole]),
            ("went through less some calls", [row for row in self.through if not row.is_whole]),
            ("struck out", [row for row in self.rows if row.is_struck_out]),
            ("stopped", [self.stopped] if self.stopped else []),
            ("not started", [row for row in later if not row.is_struck_out]),
        )
        said = [f"{row_numbers(row.number for row in rows)} {words}" for words, rows in kinds if rows]
        return f"{self.flow}: {', '.join(said if self.through else ['no row went through', *said])}"

    def _how_far(self, row: Row) -> str:
        sent = [step for step in row.steps if step.may_have_sent]
        if self.doubt:
            last = (sent or [step for step in row.steps if step.may_have_acted])[-1]
            return (
                f"row {row.number} may have gone through, since it got as far as: {last.title}. Look before you go on."
            )
        if sent:
            return f"row {row.number} did not go through. Going on repeats its steps up to: {sent[-1].title}"
        return f"row {row.number} did not go through"


def resume_choices(row: int, last_row: int, is_in_doubt: bool) -> list[tuple[str, int]]:
    """Return each condition and row from which to resume after a stop at `row`. The cautious choice comes first."""
    if not is_in_doubt:
        return [("", row)]
    if row == last_row:
        return [("if it did not", row)]
    return [(f"if row {row} went through", row + 1), ("if it did not", row)]


def as_advice(choices: list[tuple[str, int]]) -> str:
    return "; ".join(f"{condition}, go on with --from-row {row}".removeprefix(", ") for condition, row in choices)


def _redirect_hint(row: Row, stop: Step) -> list[str]:
    """Return a hint if the row failed right after a redirect.

    Once logged in, a site often redirects past its login page, so that only the first row works.
    """
    at = row.steps.index(stop)
    opening = row.steps[at - 1]
    if not at or opening.call.name != "browser.open" or stop.result.outcome != "failed":
        return []
    asked, shown = (str(each.get("url", "")).partition("?")[0] for each in (opening.call.command, opening.result.facts))
    if asked.rstrip("/") == shown.rstrip("/"):
        return []
    return [
        escape(f"the site led from {asked} to {shown}. If that is about logging in, log in by a flow of its own ")
        + "first, and record this one while logged in"
    ]


def _why(row: Row, stop: Step) -> str:
    where = f"step {row.steps.index(stop) + 1} of {len(row.steps)}, {stop.title}"
    if stop.result.outcome == "failed":
        return f"failed at {where}: {clip(escape(first_line(stop.result.output)), 500)}"
    return f"was stopped before {where}"


def action(step: Step, row: int) -> Json:
    outcome, output = step.result.outcome, step.result.output
    error = None if outcome == "done" else first_line(output) or outcome.replace("-", " ")
    return {"row": row, "title": step.title, "ok": outcome == "done", "by": step.result.facts.get("by"), "error": error}


def command_line(given: Json, from_row: int | None = None) -> str:
    """Return the `flow run` command line for those arguments."""
    words = ["flow", "run", given["subject"], *(word for pair in given.get("set") or () for word in ("--set", pair))]
    for flag, value in (("--rows", given.get("rows")), ("--sheet", given.get("sheet")), ("--from-row", from_row)):
        if value:
            words += [flag, str(value)]
    return escape(shlex.join(words))


def conclude(s: Approving) -> None:
    """Remember the run that has just ended, and tell the person its outcome and how to resume it."""
    run, id = Run(s.approved, s.results), s.approved.id
    s.state[RECENT_RUNS] = [*s.state.get(RECENT_RUNS, []), [run.flow, id]][-RUNS_REMEMBERED:]
    s.memo["latest"] = id, run
    s.advice = run.report["summary"] if run.table else ""
    for line in run.in_words():
        s.tell(line)
    for condition, row in run.resume_choices:
        s.tell_a_terminal(f"{condition or 'to go on'}: {command_line(run.table['arguments'], row)} --execute")


def latest(s: Context) -> Run | None:
    """Return the run of the item that is in flight or ran last, if that item is a flow's."""
    if s.in_flight:
        return _run_of(s.in_flight)
    id = s.agent.last_ran
    if id not in [each for _, each in s.state.get(RECENT_RUNS, ())]:
        return None
    known = s.memo.get("latest")
    if not known or known[0] != id:  # cached, since the page polls
        known = s.memo["latest"] = id, _run_of(s.history.item(id))
    return known[1] if isinstance(known[1], Run) else None


class Stop(NamedTuple):
    """A run that has stopped, with what is needed to resume it."""

    id: str
    flow: str
    arguments: Json
    resume_choices: list[tuple[str, int]]


def stops(s: Context) -> list[Stop]:
    """Return the recent runs that have stopped, unless the same flow has run over the same table since."""
    known, found = s.memo.setdefault("stops", {}), dict[str, Stop]()
    for _, id in s.state.get(RECENT_RUNS, ()):
        if id not in known:  # cached, since the page polls
            run = _run_of(s.history.item(id))
            known[id] = Stop(id, run.flow, run.table["arguments"], run.resume_choices) if run and run.table else None
        if stop := known[id]:
            found[repr((stop.flow, stop.arguments.get("rows"), stop.arguments.get("sheet")))] = stop
    return [stop for stop in found.values() if stop.resume_choices]


def earlier(s: Context, flow: str) -> list[Run]:
    """Return the flow's recent runs, newest first."""
    ids = [id for name, id in reversed(s.state.get(RECENT_RUNS, [])) if name == flow]
    return list(filter(None, (_run_of(s.history.item(id)) for id in ids)))


def _run_of(item: Item | None) -> Run | None:
    """Return None if the item is not a flow's, or if pruning has dropped its record."""
    return Run(item, item.results) if item and ROW_SHAPE in item.record else None
