"""One entry of the conversation, as the page draws it."""

import json
from collections.abc import Sequence
from contextlib import suppress

from mirrorbot import Json
from mirrorbot.data.errors import GateClosed
from mirrorbot.disk.history import NOTE, RECORDS
from mirrorbot.gate import audit, rechecking, wording
from mirrorbot.gate.items import TOLD, Call, Item
from mirrorbot.gate.journal import OUTPUT_IN_A_RECORD
from mirrorbot.gate.operation import Operation
from mirrorbot.plugin import commands
from mirrorbot.plugin.commands import Preview, Result

_SPEECH = (commands.NOTE, commands.LAST, commands.SUCCESS)


def read(s: Operation, file: str, is_running: bool) -> Json | None:
    """None if it has been pruned, or edited into something else."""
    if file.endswith(NOTE):
        with suppress(ValueError, LookupError, TypeError):
            note = json.loads(s.history.load(file) or b"")
            return {key: note[key] for key in ("kind", "label", "text", "at")} | {"card": note.get("card")}
        return None
    entry = audit.read(s.history, file.removesuffix(RECORDS), s.state)
    return entry and _item(s, entry, is_running)


def whole_output(s: Operation, file: str, number: int) -> str:
    entry = audit.read(s.history, file.removesuffix(RECORDS), s.state, in_full=True)
    if not entry or not 1 <= number <= len(entry.results):
        raise GateClosed("that output is no longer kept")
    return entry.results[number - 1].output


def of_card(id: str, card: Sequence[Preview]) -> Json:
    heading, *parts = card
    return {"id": id, "headline": heading.title, "remarks": heading.body, "calls": [part._asdict() for part in parts]}


def _item(s: Operation, entry: audit.Entry, is_running: bool) -> Json:
    item, decision, started = entry.item, entry.decision, s.state["started"]
    in_flight = started.get("call", 1) if started and started["item"]["id"] == item.id else None
    outcomes = _outcomes(entry.results, in_flight if is_running else None)
    headline, remarks = _beside_the_calls(item)
    shown = {
        "kind": "item",
        "id": item.id,
        "state": ("running" if is_running else "unknown") if in_flight else _state(entry),
        "by": item.record.get("by", "model"),
        "at": decision.get("at"),
        "headline": headline,
        "remarks": "\n".join(filter(None, [remarks, *item.record.get(TOLD, ())])),
        "error": "" if "failed" in outcomes else entry.error,
        "calls": [_call(call) for call in item.calls],
        "tally": wording.tally(outcomes) if item.is_batch and outcomes else "",
        "reason": decision.get("reason"),
        "told": _told(entry),
        "resolved": entry.resolution.get("resolved"),
        "moves": bool(item.record["steps"]) and not item.record.get("new"),
    }
    for call, result, outcome in zip(shown["calls"], entry.results, outcomes, strict=False):
        output = "" if call["format"] == "words" and outcome == "done" else result.output
        call.update(outcome=outcome, output=output, is_cut=len(output) == OUTPUT_IN_A_RECORD)
    if not decision:
        shown.update(obstacle=rechecking.why_spent(item.record, s.store.spent), verbatim=_for_editing(item.command))
    if in_flight and not is_running:
        call = item.calls[in_flight - 1]
        is_move = bool(call.steps) or started["unit"].get("cmd") in commands.PRIMITIVES
        what = commands.describe(started["unit"]) if is_move else call.preview.title
        shown["doubt"] = {"call": in_flight, "what": what, "is_move": is_move}
    return shown


def _state(entry: audit.Entry) -> str:
    """pending, denied, replaced or dropped; or what came of an approval: done, failed, stopped or lost."""
    outcomes = {result.outcome for result in entry.results}
    if "not-run" in outcomes and "failed" not in outcomes:
        return "stopped"
    return {"unknown": "lost"}.get(entry.outcome or "", entry.outcome) or str(entry.decision.get("decision", "pending"))


def _outcomes(results: list[Result], running: int | None) -> list[str]:
    """To the audit, a call that is under way is unknown and those after it have not run."""
    meanwhile = {"unknown": "running", "not-run": "waiting"} if running else {}
    return [meanwhile.get(result.outcome, result.outcome) for result in results]


def _beside_the_calls(item: Item) -> tuple[str, str]:
    """A batch's count, and every other line of its text: layers may have added some, or rewritten it all."""
    if not item.is_batch:
        return "", ""
    headline, _, rest = item.record["text"].partition("\n")
    return headline, "\n".join(filter(None, rest.replace(wording.of_calls(item.calls), "", 1).split("\n")))


def _call(call: Call) -> Json:
    shown = {**call.preview._asdict(), "claims_success": call.kind == commands.SUCCESS}
    if call.kind in _SPEECH and call.preview.title.startswith(f"{call.name}:"):
        words = f"{call.preview.title.partition(':')[2]}\n{call.preview.body}".strip()
        shown.update(title=call.name.replace("_", " ").capitalize(), body=words, format="words")
    return shown


def _for_editing(command: Json) -> Json:
    """Each value as JSON text, since a browser would round a long number. A list of objects has one on each line."""

    def spelt(value: object) -> str:
        if isinstance(value, list) and value and all(isinstance(each, dict) for each in value):
            return "[\n" + ",\n".join(map(spelt, value)) + "\n]"
        return json.dumps(value, ensure_ascii=False)

    return {key: spelt(value) for key, value in command.items()}


def _told(entry: audit.Entry) -> str:
    """Less its opening, which the card says better: the ID, and a batch's tally."""
    told = entry.told.removeprefix(f"approved {entry.item.id}: ")
    if not entry.results:
        return told
    if entry.resolution:
        return told.partition("\n")[2]
    first = entry.item.calls[0]
    tally = wording.tally([result.outcome for result in entry.results])
    for opening in (tally, f"{first.name}: done", commands.describe(first.command), first.name):
        if told.startswith(opening):
            return told.removeprefix(opening).lstrip(",:\n ")
    return told.lstrip(", ")
