"""The operation `approve`: carry out an item's calls in order, each at most once."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import TYPE_CHECKING

from mirrorbot.data.text import clip, escape, first_line
from mirrorbot.gate import rechecking, recording, wording
from mirrorbot.gate.items import AGENT, CALLER, Call, Item
from mirrorbot.gate.journal import TRANSCRIPT
from mirrorbot.gate.operation import Operation
from mirrorbot.gate.parts import Parts
from mirrorbot.lib import strictjson
from mirrorbot.lib.errors import Broken, Failed, GateClosed, Halted, Interrupted, MirrorError, OutcomeUnknown
from mirrorbot.lib.types import Json
from mirrorbot.plugin import commands
from mirrorbot.plugin.commands import Result
from mirrorbot.robot.pose import Route, Trail, are_primitives, count_units
from mirrorbot.store import history
from mirrorbot.store.store import Overtaken

if TYPE_CHECKING:
    from mirrorbot.gate.interrupts import Interrupts

RESOLVE_ADVICE = "look at what happened, then say `resolve ran` or `resolve not-ran`"
LONGEST_ERROR = 1000


def how_to_resolve(item: Json) -> str:
    """A bare `resolve` means the home's own item."""
    return f"{RESOLVE_ADVICE}, with `--id {item['id']}`" if CALLER in item or AGENT in item else RESOLVE_ADVICE


def in_doubt(item: Json, mark: Json | None = None) -> OutcomeUnknown:
    """`mark` is the state's `started`, unless the item is the status's, which says as much."""
    unit = wording.unit_in_doubt(mark or item)
    which = f", in {unit}" if unit else ""
    return OutcomeUnknown(f"the outcome of {item['id']} is unknown{which}; {how_to_resolve(item)}")


class Running(Operation):
    def __init__(self, parts: Parts, saved: Json) -> None:
        super().__init__(parts, saved)
        self._settled = strictjson.copy({**saved, "pending": None})
        """The state before the call in hand: what a crash goes back to, apart from the pose."""
        self._last_halt = self.store.last_halt()
        self._before, self._whole_trail = self.pose, Trail()
        self._unit: Json | None = None
        self._results: dict[int, Result] = {}
        self._failure: MirrorError | None = None
        self._holds_run_lock = self._is_marked = self._is_saved = False
        self._has_moved = self._hooks_have_failed = self._output_is_untold = False
        self._headline = ""
        self._last_mark: Json = {}
        self._units_made = self._units_planned = 0

    @contextmanager
    def under_way(self, skip: Iterable[int] | None = None) -> Iterator[None]:
        """Refuse `self.item` unless what was shown, less the skipped calls, still holds.

        From the first effect until the end is saved, any error leaves the outcome unknown.
        """
        with self.until_item_ends:
            self._admit(skip)
            try:
                yield
            except MirrorError as error:
                if self._is_saved or not self._is_marked:
                    raise
                which = f"call {self._marked_call} of " if self.whole.is_batch else ""
                which = f"{unit} in {which}" if (unit := wording.unit_in_doubt(self._last_mark)) else which
                message = (
                    f"the outcome of {which}{self.whole.id} is unknown: {error}; {how_to_resolve(self.whole.record)}"
                )
                raise OutcomeUnknown(message) from error

    def _admit(self, skip: Iterable[int] | None) -> None:
        # Copied before a hook can change it. Slimmed, so that marking a call costs the same however many there are.
        self._as_shown = strictjson.copy(self.store.history.slim(self.item))
        self.whole = Item.of(self.item)
        self._skipped = self.whole.struck_out(() if skip is None else skip)
        self._to_run = [call for call in self.whole.calls if call.number not in self._skipped]
        if self.whole.is_batch:  # before the rechecks, which may be slow: from here on, `halt` finds it
            self.until_item_ends.enter_context(self.store.running_a_batch())
        if self.whole.may_move:
            self._settled.update(self.take_the_robot())
        rechecking.require_still_true(self, self.item, self._to_run)
        self._whole_for_hooks = self.item
        if self.whole.is_batch:
            self._limits = rechecking.UsersLimits(self, self.whole)
            self.on_interrupt(lambda: None)
        self.journal.decided(self._as_shown, "approved", skipped=sorted(self._skipped))
        fields: Json = {"skip": ",".join(map(str, sorted(self._skipped)))} if self._skipped else {}
        fields.update({"new": True} if self.item.get("new") else {})
        self._approval = recording.log_item(self, self.whole, "approved", **fields)

    def calls(self) -> Iterator[Call]:
        """Those that are not skipped, up to the first failure."""
        for call in self._to_run:
            if self._failure:
                return
            yield call

    def perform(self, call: Call) -> None:
        """An error before the first call has done anything leaves the item pending. Later, it ends the item."""
        self._call, self.item, self.in_batch = call, rechecking.as_hooks_see(self.whole, call), self.whole.is_batch
        self._before, self.trail, self.outcome, self.went_outside = self.pose, Trail(), "", False
        progress, self.call_number = self.progress(), call.number
        self._units_made = self._units_planned = 0
        try:
            if self.in_batch:
                self._require_go_ahead(call)
            result = self._run_with_hooks(call)
        except MirrorError as error:
            if self.went_outside or not self._results:
                raise
            self.state, self.trail = strictjson.copy(self._settled), Trail()
            self.go_back_to(progress)
            was_stopped = isinstance(error, Halted | Interrupted)
            self._failure = error if was_stopped else Failed(str(error))
            result = Result("not-run") if was_stopped else Result("failed", str(error))
        self._note(call, result)

    def finish(self) -> str:
        """Save the end, and return the text for the person; or raise the failure that ended the item."""
        for call in self._to_run:
            if call.number not in self._results:
                self.journal.result(self.whole, call.number, Result("not-run"))
        results = self.results = [
            self._results.get(call.number, Result("skipped" if call.number in self._skipped else "not-run"))
            for call in self.whole.calls
        ]
        self.item, self.trail, self.in_batch = self._whole_for_hooks, self._whole_trail, False
        self.outcome, self.went_outside = "failed" if self._failure else "done", self._is_marked
        self._log_the_end()
        self._note_the_failure()
        text = self._save(results)
        if self._failure:
            raise self._as_reported(self._failure, results, text)
        if self.whole.is_batch and self._interrupts.was_pressed:
            raise self._as_reported(Interrupted("interrupted during the last call"), results, text)
        return text

    # What hooks may call

    def outside(self) -> None:
        """Mark the unit as started, so that after a crash it is in doubt and never runs again."""
        if self._unit is None:
            return super().outside()
        if not self._holds_run_lock:
            self.until_item_ends.enter_context(self.store.running())
            self._holds_run_lock = True
        mark = {
            "item": self._as_shown,
            "call": self._call.number,
            "unit": {"cmd": self._unit["cmd"]} if history.is_bulky(self._unit) else self._unit,
            "units_done": self.units_done,
            "before": self._before.as_json(),
            "cells": self.trail.cells,
            **({"units_made": self._units_made, "units": self._units_planned} if self._units_planned else {}),
        }
        try:
            self.commit({**self._settled, **self.pose.as_json(), "started": mark})
        except Overtaken as error:
            if self.went_outside:  # this unit has not started, so the outcome is known
                raise Failed(f"{error}; the rest of {self.whole.id} did not run") from error
            raise
        self.went_outside, self._is_marked, self._marked_call, self._last_mark = True, True, self._call.number, mark
        return None

    def on_interrupt(self, stop: Callable[[], None]) -> None:
        self._interrupts.listeners.append(stop)
        if self._interrupts.was_pressed:
            stop()

    # One call

    def _require_go_ahead(self, call: Call) -> None:
        reason = rechecking.of_call(self, call) or (self._results and self._limits.objection(self, call))
        if self._interrupts.was_pressed:
            raise Interrupted(f"interrupted before call {call.number}")
        if self.store.last_halt() != self._last_halt:
            raise Halted(f"halted before call {call.number}")
        if reason and not self._results:
            raise GateClosed(
                f"{self.whole.id} cannot be approved: call {call.number}: {reason}; {rechecking.PROPOSE_AGAIN}"
            )
        if reason:
            raise Failed(f"it was not started: {reason}")

    def _run_with_hooks(self, call: Call) -> Result:
        try:
            result = self._run(call)
            if isinstance(self._ending, Halted):  # during its last unit, which was completed
                where = f", now at {self.pose}" if self._has_moved else ""
                self._accept(Halted(f"halted, but {commands.describe(call.command)} was completed{where}"))
            elif self._ending:
                raise self._ending
        except Failed as error:
            self._accept(error)
            has_units_left = self._units_made < self._units_planned > 1
            how_far = wording.how_far(self._units_made, self._units_planned, self.pose)
            if has_units_left:
                error.args = (f"{error}; {how_far}",)
            result = Result("failed", str(error))
        if result.outcome == "failed" and not self._failure:
            cause = clip(escape(result.output), LONGEST_ERROR)
            has_a_model = TRANSCRIPT in self.state and commands.STANDS_ALONE not in self.whole.record
            listener = "its caller" if self.caller else "the model" if has_a_model else ""
            told = f", and {listener} is told so" if listener else ""
            self._failure = Failed(f"{escape(call.name)} failed{told}: {cause}")
            self._failure.shown_above = cause[len(escape(first_line(result.output))) :]
        self._unit, self.outcome = None, result.outcome
        try:
            self.call("after_run", call.command, self._before)
            recording.after_a_call(self)
        except Failed as error:
            self._accept(error)
            self.state, self._hooks_have_failed = {**self._settled, **self.pose.as_json()}, True
        return result

    def _accept(self, error: Failed) -> None:
        """`Failed` after `outside()` vouches that the outcome is known. Any other error is passed on."""
        if isinstance(error, Broken) or not self.went_outside:
            raise error
        self._failure = error

    def _run(self, call: Call) -> Result:
        self._unit, entry = call.command, rechecking.command_of(self, call)
        if entry and entry.run:
            answer = self.call_command(call.owner, entry.run, strictjson.copy(call.command))
            if not isinstance(answer, list):
                is_talk = call.kind in commands.TALK
                self._headline, self._output_is_untold = call.name if is_talk else f"{call.name}: done", True
                self.units_done += self.went_outside
                return answer if isinstance(answer, Result) else Result(output="" if answer is None else str(answer))
        elif call.name in commands.PRIMITIVES:
            answer = [call.command]
        else:
            # A hook that forgets `outside()` risks only its own call when alone, and must not risk more in a batch.
            if self.in_batch and not call.steps:
                self.outside()
            answer = self.call("run", strictjson.copy(call.command))
        if answer is None or answer is False:
            raise Broken(f"no active layer runs {clip(commands.describe(call.command), 200)}; deny it")
        if isinstance(answer, list):
            self._walk(call, answer)
            self._headline = f"{commands.describe(call.command)}, now at {self.pose}"
            was_blocked = self.went_outside and self.trail.cut_short and not self.trail.fenced
            return Result(
                output=wording.how_far(self._units_made, self._units_planned, self.pose) if was_blocked else ""
            )
        # A `run` hook's text has always been for the person alone.
        self._headline = call.name if answer is True else f"{call.name}: {answer}"
        return Result(output="" if answer is True else answer, for_model=False)

    def _walk(self, call: Call, steps: list[Json]) -> None:
        if not are_primitives(steps) or call.steps not in ([], steps):
            raise Broken(f"a layer gave steps for {call.name} that are not the primitives shown")
        if not call.steps:  # `hold` has not seen these, and a limit written there must cover them
            self._settled.update(self.take_the_robot())
            self.call("hold", strictjson.copy({**self.item, "steps": steps}))
        self._has_moved, route = True, Route(self.pose, self.trail, self.inside)
        self._units_planned = count_units(steps)
        for unit in route.units(steps):
            if self._ending:
                raise self._ending
            self._unit = unit
            route.record(unit, moved := self.call("step", dict(unit)) is not False)
            self._units_made += moved
            self.state.update(route.pose.as_json())
            self.units_done += 1

    def _note(self, call: Call, result: Result) -> None:
        result = self._results[call.number] = result._replace(output=self.settings.keys.scrub(result.output))
        self.journal.result(self.whole, call.number, result)
        self._whole_trail.extend(self.trail)
        if self.in_batch:
            self.log(call.name, id=self.whole.id, call=call.number, outcome=result.outcome)
            self._settled = strictjson.copy(self.state)

    # The end

    def _log_the_end(self) -> None:
        # If the item acted on the outside, its approval is in the log already, and its end needs a second line.
        name = self.whole.command["cmd"]
        line = self.log(name, id=self.whole.id, outcome=self.outcome) if self._is_marked else self._approval
        line.update(recording.pose_fields(self.pose))
        if self._failure:
            line["error"] = clip(str(self._failure), recording.LOGGED_ARGUMENT_CHARACTERS)

    def _note_the_failure(self) -> None:
        """A hook can fail an item whose calls are all done."""
        if self._failure:
            stopped = {"was_halted": True} if isinstance(self._failure, Halted) else {}
            self.journal.add(self.whole.record, {"error": clip(str(self._failure), LONGEST_ERROR), **stopped})

    def _save(self, results: list[Result]) -> str:
        details = []
        if self.whole.is_batch:
            where = f", now at {self.pose}" if self._has_moved else ""
            self._headline = wording.tally([result.outcome for result in results]) + where
            details = wording.of_results(self.whole.calls, results, self.whole.id)
        elif self._output_is_untold:
            details = wording.output(results[0], self.whole.id, wording.OUTPUT_OF_A_LONE_CALL)
        text = f"approved {self.whole.id}: {self._headline}"
        remark = "The person halted it." if isinstance(self._failure, Halted) else ""
        recording.ran(self, self.whole, results, self._has_moved, remark)
        untouched = strictjson.copy(self.state)
        try:
            if self._hooks_have_failed:
                self.commit()
            else:
                text = recording.conclude(self, text, self.whole.is_batch, details)
        except Failed as error:
            self._accept(error)
            self._note_the_failure()
            self.commit(untouched)
        self._is_saved = True
        return text

    def _as_reported(self, failure: MirrorError, results: list[Result], text: str) -> MirrorError:
        if not self.whole.is_batch:
            if failure.shown_above:
                lines = wording.output(results[0], self.whole.id, wording.OUTPUT_OF_A_LONE_CALL)
                failure.report = self.settings.keys.scrub(
                    "\n".join([f"failed {self.whole.id}: {self.whole.headline}", *lines])
                )
            return failure
        failed = next((number for number, result in enumerate(results, 1) if result.outcome == "failed"), None)
        which = f"call {failed} of {self.whole.id}: " if failed else f"{self.whole.id}: "
        advice = f"; {self.advice}" if self.advice else ""
        kind = Interrupted if isinstance(failure, Interrupted) else Failed
        error = kind(f"{which}{failure} ({wording.tally([result.outcome for result in results])}){advice}")
        error.report, error.shown_above = self.settings.keys.scrub(text), failure.shown_above
        return error

    @cached_property
    def _interrupts(self) -> "Interrupts":
        from mirrorbot.gate.interrupts import Interrupts

        return Interrupts(self.until_item_ends)
