"""Every decision is recorded here: in the log, in history/ and in the transcript."""

from collections.abc import Sequence
from contextlib import suppress

from mirrorbot.data.text import clip
from mirrorbot.gate import journal
from mirrorbot.gate.items import CALLER, Item
from mirrorbot.gate.operation import Operation
from mirrorbot.lib import strictjson
from mirrorbot.lib.errors import BadInput
from mirrorbot.lib.types import Json
from mirrorbot.plugin import commands, hooks
from mirrorbot.plugin.commands import Result
from mirrorbot.robot.pose import Pose
from mirrorbot.store import history

LOGGED_ARGUMENT_CHARACTERS = 300
_VERDICTS = (
    ("denied", "The person denied this, and nothing ran."),
    ("replaced", "The person edited this before it ran."),
)


def log_item(s: Operation, item: Item, event: str, **fields: object) -> Json:
    arguments = {"calls": len(item.calls)} if item.is_batch else loggable_arguments(item.command)
    return s.log(item.command["cmd"], "", **arguments, event=event, id=item.id, **fields)


def discarded(s: Operation, record: Json, decision: str, reason: str | None = None) -> None:
    """An item that was denied, replaced by an edit, or dropped by `reset`."""
    s.journal.decided(record, decision, reason=reason)
    if journal.TRANSCRIPT in s.state and decision in dict(_VERDICTS):
        from mirrorbot.gate import turns

        s.journal.turns.append(turns.of_item(Item.of(record), dict(_VERDICTS)[decision]))


def ran(s: Operation, item: Item, results: Sequence[Result], has_moved: bool, remark: str = "") -> None:
    if CALLER in item.record:  # its results are for its caller, not for the home's status or its model
        return
    s.state[journal.LAST] = history.name_of(item.record)
    if item.is_from_before_transcripts and (s.task or item.calls[0].owner):
        with suppress(BadInput):
            s.state[journal.TRANSCRIPT] = s.journal.pointer_for(s.state)
    if journal.TRANSCRIPT in s.state:
        from mirrorbot.gate import turns

        s.journal.turns.append(turns.of_run(item, results, s.pose if has_moved else None, remark))


def after_a_call(s: Operation) -> None:
    """A user's `after_approve` may count commands, so in a batch it follows each call as it would a lone one."""
    for layer in hooks.having(s, "after_approve") if s.in_batch else ():
        if layer.path:
            hooks.answer_of(s, layer, "after_approve", ())


def conclude(s: Operation, result: str, is_batch: bool = False, details: Sequence[str] = ()) -> str:
    """The end of every approval: the last hooks, then one save. `details` are the calls' results, as text."""
    result = s.call("result", result, s.item["command"])
    for layer in hooks.having(s, "after_approve"):
        if not (is_batch and layer.path):
            hooks.answer_of(s, layer, "after_approve", ())
    note_told(s, [result, *s.told])
    s.commit()
    return "\n".join([result, *details, *s.told])


def note_told(s: Operation, lines: list[str]) -> None:
    if lines:
        s.journal.add(s.item, {"told": "\n".join(lines)})


def loggable_arguments(command: Json) -> Json:
    """A primitive's `n` stands alone; other arguments could collide with the log's own keys."""
    arguments = {key: value for key, value in command.items() if key != "cmd"}
    if command["cmd"] in commands.PRIMITIVES or not arguments:
        return arguments
    spelt = strictjson.compact(arguments)
    return {"args": arguments if len(spelt) <= LOGGED_ARGUMENT_CHARACTERS else clip(spelt, LOGGED_ARGUMENT_CHARACTERS)}


def pose_fields(pose: Pose) -> Json:
    return {"position": f"{pose.x},{pose.y}", "heading": pose.heading}
