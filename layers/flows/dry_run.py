"""Show a run's calls, open only its first address, and say what is found there. Nothing is clicked or typed."""

from . import runs
from .expanding import ROWS_GIVEN
from .flow import Flow
from .runs import Step
from mirrorbot import DryRun, Json
from mirrorbot.data.text import clip, counted, escape, first_line, show
from mirrorbot.lib import strictjson
from mirrorbot.lib.keys import SECRET
from mirrorbot.lib.settings import Settings
from mirrorbot.plugin.commands import Result
from mirrorbot.store.records import Call, Item
from mirrorbot.ui import cards

MOST_PROBLEMS = 20


def perform(gate: DryRun, settings: Settings, saved: Flow, command: Json) -> tuple[str, Json]:
    """Return the dry run's text, and the `flow` object of `--json`."""
    item = gate.item(command)
    size, first = len(saved.calls), command.get(ROWS_GIVEN, {}).get("first", 1)
    prober = _Prober(gate, item, size)
    steps = [Step(call, prober.result(call)) for call in item.calls]
    actions = [_action(step, first + at // size) for at, step in enumerate(steps)]
    problems = [each for each in actions if each["ok"] is False]
    page = next((step.result.facts for step in steps if "url" in step.result.facts), {})
    lines = [cards.folded(f"dry run of {item.record['text']}", "`flow show` lists the steps"), ""]
    if prober.has_probed:
        lines.append(f"on {show(page['title'])} at {escape(page['url'])}:" if page else "the first page:")
        lines += [_line(at, step) for at, step in enumerate(steps[:size], 1)]
        in_later_rows = [each for each in problems if each["row"] > first]
        lines += [f"row {each['row']}: {escape(each['error'])}" for each in in_later_rows[:MOST_PROBLEMS]]
    lines += [f"not replayed: {escape(words)}" for words in saved.left_out]
    unset = (name for name in saved.secrets if name not in settings.secrets)
    lines += [f"{SECRET}{escape(name)} is not set here; it must be where you approve" for name in unset]
    verdict = f"{counted(len(problems), 'call')} would fail" if problems else "no fault was found"
    unchecked = sum(each["ok"] is None for each in actions[:size])
    caveat = f"; {unchecked} of the {size} steps could not be checked" if unchecked else ""
    lines.append(f"dry run: {verdict}, and nothing was submitted{caveat}")
    about = {"ok": not problems, "mode": "dry-run", "trace_id": item.id, "summary": lines[-1]}
    return "\n".join(lines), {**about, "url": page.get("url"), "title": page.get("title"), "actions": actions}


class _Prober:
    """Probes the first row's steps until one would leave the first page, and tries the other rows' values there too."""

    def __init__(self, gate: DryRun, item: Item, size: int) -> None:
        self._gate, self._item, self._size = gate, item, size
        self._known: dict[str, Result] = {}
        self._first_row: list[Result] = []
        self._has_left = self._may_differ = self._may_have_grown = self.has_probed = False
        self._is_elsewhere = False
        """Whether the current row has opened another address than the first row."""

    def result(self, call: Call) -> Result:
        can_probe = self._gate.can_probe(call)
        if call.number > self._size:
            return self._of_a_later_row(call) if can_probe and not call.obstacle else Result()
        self._first_row.append(self._of_the_first_row(call) if can_probe else Result())
        return self._first_row[-1]

    def _of_a_later_row(self, call: Call) -> Result:
        place = (call.number - 1) % self._size
        first_command, first_result = self._item.calls[place].command, self._first_row[place]
        if call.name == "browser.open":
            self._is_elsewhere = call.command != first_command
        if self._is_elsewhere:
            return Result("skipped", "on another page")
        if call.name == "browser.open" or first_result.outcome == "skipped":
            return first_result if call.command == first_command else Result("skipped", "on another page")
        if "by" in first_result.facts and call.command["target"] == first_command["target"]:
            return self._probe(call)
        return Result("skipped", "see the first row")

    def _of_the_first_row(self, call: Call) -> Result:
        is_opening = call.name == "browser.open"
        self._has_left |= is_opening and self.has_probed
        if self._has_left:
            return Result("skipped", "on a later page")
        result, self.has_probed = self._probe(call), True
        if result.outcome == "not-run":
            outcome, opening = ("skipped", "not there yet: ") if self._may_have_grown else ("failed", "")
            result = result._replace(outcome=outcome, output=opening + result.output)
        elif result.outcome == "failed" and self._may_differ:
            result = result._replace(outcome="skipped", output=f"for now, {result.output}")
        # A choice may make more fields appear. A button may also put others in the place of these.
        is_pressing = call.name in ("browser.click", "browser.press") and not result.facts.get("is_a_field")
        self._may_have_grown |= is_pressing or bool(result.facts.get("is_a_choice"))
        self._may_differ |= is_pressing
        self._has_left = "leads_to" in call.command or (is_opening and result.outcome == "failed")
        return result

    def _probe(self, call: Call) -> Result:
        if (key := strictjson.compact(call.command)) not in self._known:
            self._known[key] = self._gate.probe(self._item, call) or Result()
        return self._known[key]


def _action(step: Step, row: int) -> Json:
    """Return the step's entry in `--json`. Its `ok` is null if the first page cannot tell."""
    return {**runs.action(step, row), **({"ok": None} if step.result.outcome == "skipped" else {})}


def _line(number: int, step: Step) -> str:
    if step.result.outcome != "done":
        verdict = "later" if step.result.outcome == "skipped" else "failed"
        detail = f" ({clip(escape(first_line(step.result.output)), 300)})"
    elif by := step.result.facts.get("by"):
        verdict, detail = "found", f" (by {by})"
    else:
        verdict, detail = "ok", ""
    return f" {number:2} {verdict:6} {step.title}{detail}"
