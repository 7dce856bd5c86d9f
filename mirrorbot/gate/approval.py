"""Run an approved item. Each of its calls runs at most once, whatever crashes or races."""

import itertools
import time
from collections.abc import Callable, Iterable
from contextlib import ExitStack

from mirrorbot.data.text import clip, escape, first_line
from mirrorbot.gate import locking, rechecks
from mirrorbot.gate.context import Context
from mirrorbot.gate.next_item import NextItem
from mirrorbot.lib import signals, strictjson
from mirrorbot.lib.errors import Broken, Failed, GateClosed, Halted, Interrupted, MirrorError
from mirrorbot.lib.types import Json
from mirrorbot.plugin import commands, wording
from mirrorbot.plugin.commands import CLOSING, TALK, Result
from mirrorbot.store.records import (
    DEFERRED,
    DONE,
    FAILED,
    LONGEST_LOGGED,
    Call,
    Item,
    Kind,
)
from mirrorbot.store.store import HaltSwitch
from mirrorbot.store.transaction import Transaction

LONGEST_ERROR = 1000


class Overtaken(GateClosed):
    """Someone else has decided the item, which can happen only if a lock file was deleted."""


class Approval:
    """Runs one approved item, from the last checks to its saved results.

    Its first commit claims the item. That commit comes just before the first effect outside the process, or at the end
    if there is no such effect. So an error before any effect leaves the item pending. An error after one leaves the
    outcome unknown, unless it is `Failed`.
    """

    def __init__(self, s: Context, item: Item, skip: Iterable[int] | None, signature: Json) -> None:
        self._s, self._item, self._signature = s, item, signature
        self._skipped = item.struck_out(() if skip is None else skip)
        self._results: dict[int, Result] = {}
        self._failure: MirrorError | None = None
        self._interrupts: _Interrupts | None = None
        self._approval_line = {**item.origin.log_fields, "event": "approved", "id": item.id}
        if "start" in signature:
            self._approval_line.update(by=signature["by"], start=signature["start"])
        self._marked_through = 0
        self.next_item = NextItem(s, item)
        self.is_saved = False

    @property
    def has_begun(self) -> bool:
        return bool(self._item.mark) or self.is_saved

    def run(self) -> str:
        """Return the text for the person, or raise the failure that ended the item."""
        s, item = self._s, self._item
        calls = [call for call in item.calls if call.number not in self._skipped]
        s.approved, s.calls_to_run, s.item, s.caller = item, calls, item.record, item.origin.caller
        with s.until_item_ends:
            guard = self._admit(calls)
            whole = s.item  # with the steps of the calls that will run
            try:
                if item.record.get("new"):
                    return self._save_definition()
                closing = calls.pop() if len(calls) > 1 and calls[-1].kind in CLOSING else None
                self._perform_all(calls, guard)
                self._close(closing, guard)
                s.item = whole
                return self._finish()
            except MirrorError as error:
                if self.is_saved or not item.mark:
                    raise
                which = f"call {item.mark['call']} of " if item.is_batch and "through" not in item.mark else ""
                unit = f"{item.mark['where']} in " if "where" in item.mark else ""
                raise item.in_doubt(f"the outcome of {unit}{which}{item.id} is unknown: {error}") from error

    def _admit(self, calls: list[Call]) -> "_BatchGuard | None":
        """Make the last checks, and add the claim to the next commit. For a batch, return its guard."""
        s, item = self._s, self._item
        # This comes before the rechecks, which may be slow. From here on, `halt` finds the batch.
        halt = s.until_item_ends.enter_context(s.store.running_a_batch(s.agent.name)) if item.is_batch else None
        if s.world.may_move(item):
            s.world.reserve()
        rechecks.require_approvable(s, item, calls)
        guard = _BatchGuard(s, item, halt, self._listen_for_ctrl_c()) if halt else None
        if self._skipped:
            self._approval_line["skip"] = ",".join(map(str, sorted(self._skipped)))
        s.on_commit(self._claim)
        return guard

    def _claim(self, tx: Transaction) -> None:
        item = self._item
        if not tx.claim(item.id):
            raise Overtaken(f"{item.id} was decided or withdrawn meanwhile, so nothing ran")
        decision = {"decision": "approved", **self._signature, "skipped": sorted(self._skipped)}
        tx.add_event(Kind.APPROVED, item.agent, decision, item=item.id, line=self._approval_line)

    def _perform_all(self, calls: list[Call], guard: "_BatchGuard | None") -> None:
        """Run the calls until one fails. In a plain batch, the reads directly after a failed read still run."""
        is_a_plain_batch, waiting = self._item.command["cmd"] == commands.BATCH, iter(calls)
        for call in waiting:
            self._perform(call, guard)
            if self._failure:
                break
        if not (self._failure and is_a_plain_batch and _only_reads(call)):
            return
        first_failure = self._failure
        for call in itertools.takewhile(_only_reads, waiting):
            if isinstance(self._failure, Halted | Interrupted):
                return
            self._perform(call, guard)
            if not isinstance(self._failure, Halted | Interrupted):
                self._failure = first_failure

    def _close(self, closing: Call | None, guard: "_BatchGuard | None") -> None:
        """Prepare the follow-up item. A closing call such as `done` moves into that item if there is one, or runs."""
        try:
            self.next_item.prepare(None if self._failure else closing)
        except MirrorError as error:
            self._failure = self._failure or Failed(error.cause, error.remedy)
            self._s.tell(f"what it has left cannot be offered: {error}")
        if closing and not self._failure:
            if self.next_item.item:
                self._record(closing, Result(DEFERRED))
            else:
                self._perform(closing, guard)

    # One call

    def _perform(self, call: Call, guard: "_BatchGuard | None") -> None:
        """Run one call and record its result.

        An error before the first call has had any effect leaves the item pending. A later one ends the item.
        """
        s, item = self._s, self._item
        s.item, s.in_batch, s.call_number = rechecks.as_hooks_see(item, call), item.is_batch, call.number
        s.outcome, s.went_outside = "", False
        s.checkpoint()
        s.world.begin_call()
        try:
            if guard:
                guard.require_go_ahead(call, is_first=not self._results)
            result = self._run_with_hooks(call)
        except MirrorError as error:
            if s.went_outside or not self._results:
                raise
            s.roll_back()
            s.world.forget_call()
            was_stopped = isinstance(error, Halted | Interrupted)
            self._failure = error if was_stopped else Failed(error.cause, error.remedy)
            result = Result("not-run") if was_stopped else Result(FAILED, str(error))
        self._record(call, result)

    def _record(self, call: Call, result: Result) -> None:
        s, item = self._s, self._item
        result = self._results[call.number] = result._replace(output=s.settings.keys.scrub(result.output))
        s.on_commit(lambda tx: tx.add_result(item, call.number, result))
        if item.is_batch:
            s.log(call.name, id=item.id, call=call.number, outcome=result.outcome)

    def _run_with_hooks(self, call: Call) -> Result:
        s, before = self._s, self._s.pose
        try:
            result = self._run(call)
            if isinstance(s.ending, Halted):  # the halt came during the last unit, which was completed
                what = commands.describe(call.command)
                self._accept_as_known(Halted(f"halted, but {what} was completed{self._where()}"))
            elif s.ending:
                raise s.ending
        except Failed as error:
            self._accept_as_known(error)
            if how_far := s.world.how_far():
                error.cause = f"{error.cause}; {how_far}"
            result = Result(FAILED, str(error))
        if result.outcome == FAILED and not self._failure:
            self._failure = self._failure_of(call, result)
        s.outcome = result.outcome
        if s.went_outside:
            s.checkpoint()
        try:
            run_hooks_after_a_call(s, call, before)
        except Failed as error:  # the call was made, so only the hooks' changes are dropped
            self._accept_as_known(error)
            s.roll_back()
        return result

    def _run(self, call: Call) -> Result:
        s = self._s
        entry = s.command_for(call)
        run = entry.run if entry and entry.run else _ask_the_run_hooks
        s.runner = self
        try:
            answer = s.call_command(call.layer, run, strictjson.copy(call.command))
            if isinstance(answer, list):
                return s.world.walk(call, answer)
        finally:
            s.runner = None
        if s.went_outside:
            s.units_done += 1
        return answer if isinstance(answer, Result) else Result(output="" if answer is None else str(answer))

    def _accept_as_known(self, error: Failed) -> None:
        """Record a `Failed` that came after `outside()` as a known outcome. Raise any other error again."""
        if isinstance(error, Broken) or not self._s.went_outside:
            raise error
        self._failure = error

    def _failure_of(self, call: Call, result: Result) -> Failed:
        cause, origin = clip(escape(result.output), LONGEST_ERROR), self._item.origin
        listener = "its caller" if origin.caller else "the model" if self._item.task and not origin.stands_alone else ""
        told = f", and {listener} is told so" if listener else ""
        failure = Failed(f"{escape(call.name)} failed{told}: {cause}")
        failure.shown_above = cause[len(escape(first_line(result.output))) :]
        return failure

    # What a running command may call

    def outside(self, through: int) -> None:
        """Save a mark before the effect, so that after a crash the call is in doubt and never runs again."""
        s, item = self._s, self._item
        if s.call_number <= self._marked_through:
            s.went_outside = True
            return
        mark = {"call": s.call_number, "units_done": s.units_done, **s.world.progress()}
        if through > s.call_number and not any(layer.counts_calls for layer in s.layers):  # counts are saved per call
            mark["through"] = through

        def save_mark(tx: Transaction) -> None:
            if not tx.mark(item.id, mark):
                raise Overtaken(f"{item.id} was resolved meanwhile")

        if not item.mark:
            s.until_item_ends.enter_context(s.store.running(item.id))
        try:
            problem = s.commit({**s.state_at_checkpoint, **s.world.place()}, save_mark)
        except Overtaken as error:
            if s.went_outside:  # this unit has not started, so the outcome is known
                raise Failed(f"{error}, so the rest of it did not run") from error
            raise
        item.mark, s.went_outside, self._marked_through = mark, True, mark.get("through", 0)
        if item.origin.is_aside and s.lock:
            s.store.release_early(s.agent, s.lock)
        if problem:  # no effect may come before its line in the log
            raise problem

    def on_interrupt(self, stop: Callable[[], None]) -> None:
        interrupts = self._listen_for_ctrl_c()
        interrupts.listeners.append(stop)
        if interrupts.was_pressed:
            stop()

    def _listen_for_ctrl_c(self) -> "_Interrupts":
        self._interrupts = self._interrupts or _Interrupts(self._s.until_item_ends)
        return self._interrupts

    # The end

    def _save_definition(self) -> str:
        """Save the approval of a new function, then pass it to the `approve_define` hooks. It is not run."""
        s, item = self._s, self._item
        self._approval_line["new"] = True
        item.results, item.ending = [Result()], {"remark": "It is saved as a command, and has not run."}
        s.state.setdefault(locking.UNFINISHED, []).append(item.record)
        s.on_commit(lambda tx: tx.add_result(item, 1, Result()))
        s.on_commit(lambda tx: tx.finish(item, None))
        s.commit()
        locking.finish_definitions(s)
        text = run_hooks_after_the_item(s, item, f"approved {item.id}: saved {item.command['cmd']}; nothing moved")
        s.commit()
        return "\n".join([text, *s.told_with_remedies()])

    def _finish(self) -> str:
        s, item = self._s, self._item
        item.results = s.results = [
            self._results.get(call.number, Result("skipped" if call.number in self._skipped else "not-run"))
            for call in item.calls
        ]
        s.in_batch, s.outcome, s.went_outside = False, FAILED if self._failure else DONE, bool(item.mark)
        s.world.end_item()
        # If the item acted on the outside, its approval is in the log already, and its end needs a second line.
        line = s.log(item.command["cmd"], id=item.id, outcome=s.outcome) if item.mark else self._approval_line
        opening, headline, details = self._summary()
        s.checkpoint()
        try:
            headline = run_hooks_after_the_item(s, item, headline)
        except Failed as error:
            self._accept_as_known(error)
            s.roll_back()
        told = [headline.removeprefix(opening).lstrip(",:\n "), *s.told_to_save, self.next_item.remark]
        self._save_ending(line, "\n".join(told))
        text = "\n".join([headline, *details, *s.told_with_remedies(), *self.next_item.announce()])
        if self._failure:
            raise self._as_reported(self._failure, text)
        if item.is_batch and self._interrupts and self._interrupts.was_pressed:
            raise self._as_reported(Interrupted("interrupted during the last call"), text)
        return text

    def _summary(self) -> tuple[str, str, list[str]]:
        """Return the headline's opening (which the page words differently), the headline, and the lines below it."""
        item, call, result = self._item, self._item.calls[0], self._item.results[0]
        rest, details = self._where(), list[str]()
        if item.is_batch:
            what = wording.tally([result.outcome for result in item.results])
            details = wording.of_results(item.calls, item.results, item.id)
        elif self._s.world.has_moved:
            what = commands.describe(call.command)
        elif result.for_model or call.kind in TALK:
            what = call.name if call.kind in TALK or result.outcome != DONE else f"{call.name}: done"
            details = wording.output(result, item.id, wording.OUTPUT_OF_A_LONE_CALL)
        else:  # a `run` hook's text, which is for the person alone
            what, rest = call.name, f": {result.output}" if result.output else ""
        opening = f"approved {item.id}: {what}"
        return opening, opening + rest, details

    def _where(self) -> str:
        return f", now at {self._s.pose}" if self._s.world.has_moved else ""

    def _save_ending(self, line: Json, told: str) -> None:
        s, item, failure = self._s, self._item, self._failure
        item.ending = {"told": told.strip(), "pose": str(s.pose) if s.world.has_moved else None}
        if remark := self.next_item.for_the_model:
            item.ending["remark"] = remark
        line.update(s.world.log_fields())
        if failure:
            line["error"] = clip(str(failure), LONGEST_LOGGED)
            item.ending.update(error=clip(failure.cause, LONGEST_ERROR), remedy=failure.remedy)
        if isinstance(failure, Halted):
            item.ending.update(was_halted=True, remark=f"The person halted it. {remark}".strip())
        was_made = item.owner and item.results[0].was_made
        s.on_commit(lambda tx: tx.finish(item, time.time() if was_made else None))
        s.on_commit(self.next_item.save)
        s.commit()
        self.is_saved = True

    def _as_reported(self, failure: MirrorError, text: str) -> MirrorError:
        """Return the error to raise for a failed item, with the report that the person sees above it."""
        item, scrub = self._item, self._s.settings.keys.scrub
        if not item.is_batch:
            if failure.shown_above or self.next_item.lines:
                lines = wording.output(item.results[0], item.id, wording.OUTPUT_OF_A_LONE_CALL)
                failure.report = scrub("\n".join([f"failed {item.id}: {item.headline}", *lines, *self.next_item.lines]))
            return failure
        outcomes = [result.outcome for result in item.results]
        which = f"call {outcomes.index(FAILED) + 1} of {item.id}" if FAILED in outcomes else item.id
        kind = Interrupted if isinstance(failure, Interrupted) else Failed
        error = kind(f"{which}: {failure} ({wording.tally(outcomes)})", self._s.advice)
        error.report, error.shown_above = scrub(text), failure.shown_above
        return error


class _Interrupts:
    """Handles Ctrl-C while an item runs. The first lets the current call finish, and a second stops waiting for it."""

    def __init__(self, until: ExitStack) -> None:
        self.was_pressed = False
        self.listeners: list[Callable[[], None]] = []
        self._restore = until.enter_context(ExitStack())
        self._restore.enter_context(signals.diverted(self._on_signal))

    def _on_signal(self) -> None:
        self._restore.close()
        self.was_pressed = True
        for listener in self.listeners:
            listener()


class _BatchGuard:
    """Decides before each call of a batch whether it may start: it checks for a halt, Ctrl-C and the layers' limits."""

    def __init__(self, s: Context, item: Item, halt: HaltSwitch, interrupts: _Interrupts) -> None:
        self._s, self._item, self._halt, self._interrupts = s, item, halt, interrupts
        self._limits = rechecks.Limits(s, item)

    def require_go_ahead(self, call: Call, is_first: bool) -> None:
        s, item = self._s, self._item
        s.say_how_far(f"call {call.number} of {len(item.calls)}: {call.preview.title}")
        reason = rechecks.recheck(s, call) or (not is_first and self._limits.objection(s, call))
        if self._interrupts.was_pressed:
            raise Interrupted(f"interrupted before call {call.number}")
        if self._halt.is_pressed:
            raise Halted(f"halted before call {call.number}")
        if reason and is_first:
            raise GateClosed(f"{item.id} cannot be approved: call {call.number}: {reason}", rechecks.PROPOSE_AGAIN)
        if reason:
            raise Failed(f"it was not started: {reason}")


def _only_reads(call: Call) -> bool:
    return call.preview.effect == commands.READS and not call.steps


def _ask_the_run_hooks(s: Context, command: Json) -> Result | list[Json]:
    """Run a command that has no `run` of its own, through the `run` hooks."""
    if s.in_batch and not s.item["steps"]:  # save the earlier calls, in case the hook forgets `outside()`
        s.outside()
    answer = s.call("run", command)
    if answer is None or answer is False:
        raise Broken(f"no active layer runs {clip(commands.describe(command), 200)}", "deny it")
    return answer if isinstance(answer, list) else Result(output="" if answer is True else answer, for_model=False)


def run_hooks_after_a_call(s: Context, call: Call, before: object) -> None:
    s.call("after_run", call.command, before)
    if s.in_batch:
        s.call("after_approve")


def run_hooks_after_the_item(s: Context, item: Item, headline: str) -> str:
    headline = str(s.call("result", headline, item.command))
    if not item.is_batch:
        s.call("after_approve")
    s.call("after_item")
    return headline
