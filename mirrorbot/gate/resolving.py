"""Settle an unknown outcome, on the person's word."""

from mirrorbot.gate import audit, owned, rechecking, recording, wording
from mirrorbot.gate.items import CALLER, Call
from mirrorbot.gate.operation import Operation
from mirrorbot.lib import strictjson
from mirrorbot.lib.errors import MirrorError
from mirrorbot.lib.types import Json
from mirrorbot.plugin.commands import Result
from mirrorbot.robot.pose import Pose, count_units
from mirrorbot.store import history


def settle(s: Operation, outcome: str, at: Pose | None) -> str:
    """Apply the unit in doubt to the sandbox, or not, and drop the rest of its item."""
    started = s.state["started"]
    entry = audit.read(s.store.history, history.name_of(started["item"]), s.state, in_full=True)
    assert entry  # the state alone is enough for one
    if at or entry.item.may_move:
        s.take_the_robot()
    item, s.state["started"] = entry.item, None
    pose = at or (s.pose.after(started["unit"]) if outcome == "ran" else s.pose)
    s.trail.cells = [(x, y) for x, y in started["cells"]] + ([pose.cell] if pose.cell != s.pose.cell else [])
    s.state.update(pose.as_json())
    s.log(item.command["cmd"], event="resolved", id=item.id, outcome=outcome, **recording.pose_fields(pose))
    call = next(
        (call for call, result in zip(item.calls, entry.results, strict=True) if result.outcome == "unknown"),
        item.calls[0],
    )
    result = _result_of(call, started, outcome, pose)
    results = s.results = _record(s, entry, call.number, outcome, result)
    what = wording.unit_in_doubt(started) or call.name
    remark = f"No result came back; the person found that {what} {outcome.replace('not-ran', 'did not run')}."
    recording.ran(s, item, results, any(call.steps for call in item.calls), remark)
    where = f": {result.output}" if result.output else f", now at {pose}" if s.robot else ""
    tally = f"; {wording.tally([result.outcome for result in results])}" if item.is_batch else ""
    text, settled = f"resolved {item.id} as {outcome}{where}{tally}", strictjson.copy(s.state)
    s.outcome, s.went_outside, s.caller = outcome, True, item.record.get(CALLER, "")
    if s.caller and outcome == "ran":
        owned.note_that_it_ran(s, item.id, item.record[owned.DIGEST])
    try:
        s.item, s.in_batch = rechecking.as_hooks_see(item, call), item.is_batch
        s.call("after_run", call.command, Pose.of(started["before"]))
        recording.after_a_call(s)
        s.item, s.in_batch = item.record, False
        return recording.conclude(s, text, item.is_batch)
    except MirrorError as error:  # the layer that caused the doubt must not be able to keep it
        s.state = settled
        s.commit()
        s.warn(str(error))
        return text


def _result_of(call: Call, started: Json, outcome: str, pose: Pose) -> Result:
    """A move of several units may have been made in part."""
    planned = started.get("units", count_units(call.steps))
    made = started.get("units_made", len(started["cells"])) + (outcome == "ran")
    if 0 < made < planned:
        return Result("failed", wording.how_far(made, planned, pose))
    return Result("done" if made else "not-run")


def _record(s: Operation, entry: audit.Entry, in_doubt: int, outcome: str, its_result: Result) -> list[Result]:
    results, item = list(entry.results), entry.item
    results[in_doubt - 1] = its_result
    is_new_to_history = "via" not in entry.decision
    if is_new_to_history:
        s.journal.add(item.record, {"decision": "approved", "item": s.store.history.slim(item.record)})
    for number, result in enumerate(results, 1):
        if number >= in_doubt or is_new_to_history:
            s.journal.result(item, number, result)
    s.journal.add(item.record, {"resolved": outcome, **s.journal.signature()})
    return results
