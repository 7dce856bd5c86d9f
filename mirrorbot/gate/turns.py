"""What the model is told about its commands: the turns of the transcript."""

from collections.abc import Sequence

from mirrorbot.data.text import clip
from mirrorbot.gate.items import Call, Item
from mirrorbot.lib import strictjson
from mirrorbot.lib.types import Json
from mirrorbot.model.transcript import LONGEST_OUTPUT
from mirrorbot.plugin.commands import FUNCTION, MOVE, Result, describe
from mirrorbot.robot.pose import Pose

LONGEST_LABEL, LONGEST_QUOTE = 200, 4000
SPELT_OUT = 12  # calls; further ones are named by number alone
_MEANINGS = (("skipped", "The person struck out, so leave alone:"), ("not-run", "Not run:"))


def of_run(item: Item, results: Sequence[Result], pose: Pose | None, remark: str = "") -> Json:
    pairs = list(zip(item.calls, results, strict=True))
    failed = [call for call, result in pairs if result.outcome == "failed"]
    was_whole = all(result.outcome == "done" for result in results)
    sentences = ["Done." if was_whole else f"Failed: {_named(failed, item)}." if failed else "", remark]
    for outcome, words in _MEANINGS:
        if calls := [call for call, result in pairs if result.outcome == outcome]:
            sentences.append(f"{words} {_named(calls, item)}.")
    if not was_whole and any(result.outcome == "done" for result in results):
        sentences.append("The other calls are done.")
    if pose:
        sentences.append(f"Now at {pose}.")
    outputs = [_output(item, call, result) for call, result in pairs if result.output and result.for_model]
    return of_item(item, " ".join(filter(None, sentences)), outputs)


def of_item(item: Item, verdict: str, outputs: Sequence[Json] = ()) -> Json:
    command, is_robots = strictjson.compact(item.command), all(call.kind in (MOVE, FUNCTION) for call in item.calls)
    turn = {"reply": command, "verdict": verdict, "outputs": list(outputs), "is_robots": is_robots}
    if item.record.get("by") == "person":
        turn.update(reply=None, verdict=f"The person's own command: {clip(command, LONGEST_QUOTE)}\n{verdict}")
    return turn


def of_refusal(reply: str, is_command: bool, reason: str) -> Json:
    """Only a command goes back as the model's own message: a model copies the form of what it seems to have said."""
    quoted = "" if is_command or not reply else f" It began: {strictjson.compact(clip(reply, LONGEST_LABEL))}"
    return {
        "reply": clip(reply, LONGEST_QUOTE) if is_command else None,
        "verdict": f"Your reply was refused, and nothing ran: {reason}.{quoted}",
        "outputs": [],
    }


def of_a_late_output(verdict: str, heading: str, source: Json, text: str, has_failed: bool) -> Json:
    """For a call whose work ends long after it. `source` has its item's `id`, its `call` number and its `label`."""
    output = {**source, "length": len(text), "start": 0, "heading": heading, "failed": has_failed}
    return {"reply": None, "verdict": verdict, "outputs": [{**output, "text": text[:LONGEST_OUTPUT]}] if text else []}


def label(call: Call) -> str:
    return clip(describe(call.command), LONGEST_LABEL)


def _named(calls: Sequence[Call], item: Item) -> str:
    if not item.is_batch:
        return calls[0].name
    spelt = [f"call {call.number} ({clip(label(call), 100)})" for call in calls[:SPELT_OUT]]
    return ", ".join([*spelt, *(str(call.number) for call in calls[SPELT_OUT:])])


def _output(item: Item, call: Call, result: Result) -> Json:
    whole = {"id": item.id, "call": call.number, "label": label(call), "length": len(result.output), "start": 0}
    what = "Error" if result.outcome == "failed" else "Output"
    return {
        **(result.excerpt_of or whole),
        "heading": f"{what} of call {call.number}:" if item.is_batch else f"{what}:",
        "failed": result.outcome == "failed",
        "text": result.output[:LONGEST_OUTPUT],
    }
