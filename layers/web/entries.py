"""One entry of the conversation, as the page draws it."""

import json
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from mirrorbot import Json
from mirrorbot.gate import audit, inbox, rechecking, wording
from mirrorbot.gate.items import CALLER, TARGET, TOLD, Call, Item, source_of
from mirrorbot.gate.journal import OUTPUT_IN_A_RECORD
from mirrorbot.gate.parts import Parts
from mirrorbot.lib.errors import GateClosed, MirrorError
from mirrorbot.plugin import commands
from mirrorbot.plugin.commands import Preview, Result
from mirrorbot.store.history import NOTE, RECORDS, History


class InFlight(NamedTuple):
    """The call of an item that has started, and has no result yet."""

    call: int
    is_running: bool
    unit: Json
    which_unit: str = ""


def note(kept: History, file: str) -> Json | None:
    with suppress(ValueError, LookupError, TypeError):
        saved = json.loads(kept.load(file) or b"")
        return {key: saved[key] for key in ("kind", "label", "text", "at")} | {"card": saved.get("card")}
    return None


def read(parts: Parts, files: Iterable[str]) -> dict[str, Json | None]:
    """None for one that has been pruned, or edited into something else."""
    owned = {each.name: each for each in inbox.owned_items(parts)}
    homes = [(home, *home.store.glance()) for home in _readable_homes(parts)]
    found: dict[str, Json | None] = {}
    for file in files:
        name = file.removesuffix(RECORDS)
        if file.endswith(NOTE):
            found[file] = note(parts.store.history, file)
        elif name in owned and owned[name].phase != inbox.ORPHANED:
            found[file] = _owned(owned[name])
        else:
            found[file] = next(filter(None, (_of_a_home(*each, name, each[0] is parts) for each in homes)), None)
    return found


def whole_output(parts: Parts, file: str, number: int) -> str:
    for home in _readable_homes(parts):
        entry = audit.read(home.store.history, file.removesuffix(RECORDS), home.store.load(), in_full=True)
        if entry and 1 <= number <= len(entry.results):
            return entry.results[number - 1].output
    raise GateClosed("that output is no longer kept")


def picture(parts: Parts, file: str) -> bytes | None:
    return next(filter(None, (home.store.history.picture(file) for home in _readable_homes(parts))), None)


def _readable_homes(parts: Parts) -> Iterator[Parts]:
    for home in inbox.homes(parts):
        with suppress(MirrorError):  # the inbox warns of a damaged one
            home.store.load()
            yield home


def _of_a_home(home: Parts, state: Json, is_running: bool, name: str, is_own: bool) -> Json | None:
    entry, started = audit.read(home.store.history, name, state), state["started"]
    if not entry or not (is_own or source_of(entry.item.record)):
        return None
    is_started = started and started["item"]["id"] == entry.item.id
    in_flight = None
    if is_started:
        in_flight = InFlight(started.get("call", 1), is_running, started["unit"], wording.unit_in_doubt(started))
    shown = _item(home, entry, in_flight)
    return shown if is_own else {**shown, **source_of(entry.item.record)}


def _owned(found: inbox.Found) -> Json:
    item = Item.of(found.record)
    if found.phase == inbox.WAITING:
        return {**_item(found.parts, audit.Entry(item, {}, [], {}), None), "is_unawaited": not found.is_awaited}
    entry = audit.Entry(item, {"decision": "approved"}, [Result("unknown")], {})
    return _item(found.parts, entry, InFlight(1, found.phase == inbox.RUNNING, item.command))


def of_card(id: str, card: Sequence[Preview]) -> Json:
    heading, *parts = card
    return {"id": id, "headline": heading.title, "remarks": heading.body, "calls": [part._asdict() for part in parts]}


def _item(home: Parts, entry: audit.Entry, in_flight: InFlight | None) -> Json:
    item, decision, is_running = entry.item, entry.decision, bool(in_flight and in_flight.is_running)
    outcomes = _outcomes(entry.results, is_running)
    headline, remarks = _beside_the_calls(item)
    shown = {
        "kind": "item",
        "id": item.id,
        "state": ("running" if is_running else "unknown") if in_flight else _state(entry),
        "by": item.record.get("by", "model"),
        "from": item.record.get(CALLER),
        "to": item.record.get(TARGET),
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
        call.update(outcome=outcome, output=output, is_cut=len(output) == OUTPUT_IN_A_RECORD, picture=result.picture)
    if not decision:
        shown.update(obstacle=rechecking.why_spent(item.record, home.store.spent), verbatim=_for_editing(item.command))
    if in_flight and not is_running:
        call = item.calls[in_flight.call - 1]
        is_move = bool(call.steps) or in_flight.unit.get("cmd") in commands.PRIMITIVES
        what = in_flight.which_unit or (commands.describe(in_flight.unit) if is_move else call.preview.title)
        shown["doubt"] = {"call": in_flight.call, "what": what, "is_move": is_move}
    return shown


def _state(entry: audit.Entry) -> str:
    """pending, denied, replaced, dropped or withdrawn; or what came of an approval: done, failed, stopped or lost."""
    outcomes = {result.outcome for result in entry.results}
    if "not-run" in outcomes and "failed" not in outcomes:
        return "stopped"
    return {"unknown": "lost"}.get(entry.outcome or "", entry.outcome) or str(entry.decision.get("decision", "pending"))


def _outcomes(results: list[Result], is_running: bool) -> list[str]:
    """To the audit, a call that is under way is unknown and those after it have not run."""
    meanwhile = {"unknown": "running", "not-run": "waiting"} if is_running else {}
    return [meanwhile.get(result.outcome, result.outcome) for result in results]


def _beside_the_calls(item: Item) -> tuple[str, str]:
    """A batch's count, and every other line of its text: layers may have added some, or rewritten it all."""
    if not item.is_batch:
        return "", ""
    headline, _, rest = item.record["text"].partition("\n")
    return headline, "\n".join(filter(None, rest.replace(wording.of_calls(item.calls), "", 1).split("\n")))


def _call(call: Call) -> Json:
    shown = {**call.preview._asdict(), "claims_success": call.kind == commands.SUCCESS}
    if call.kind in commands.TALK and call.preview.title.startswith(f"{call.name}:"):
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
