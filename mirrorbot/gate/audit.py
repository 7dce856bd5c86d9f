"""Read history/ back: what was shown, who decided it through which front end, and what came of it."""

import time
from contextlib import suppress
from typing import NamedTuple

from mirrorbot.data.text import brief
from mirrorbot.gate.items import Item, source_of
from mirrorbot.gate.journal import LAST
from mirrorbot.lib.errors import BadInput
from mirrorbot.lib.types import Json
from mirrorbot.plugin.commands import Result
from mirrorbot.store import history, ids, logbook
from mirrorbot.store.history import History
from mirrorbot.store.state import UNDER_WAY
from mirrorbot.store.store import Store


class Entry(NamedTuple):
    item: Item
    decision: Json
    """Empty while the item is pending."""
    results: list[Result]
    """One a call, if it was approved."""
    resolution: Json
    told: str = ""
    """What the person was told at its end, less the calls' results."""
    error: str = ""
    was_halted: bool = False

    @property
    def outcome(self) -> str | None:
        outcomes = {result.outcome for result in self.results}
        if "unknown" in outcomes:
            return "unknown"
        if self.was_halted and "failed" not in outcomes:
            return "stopped"
        return ("done" if outcomes <= {"done", "skipped"} and not self.error else "failed") if outcomes else None


def read(kept: History, name: str, state: Json, in_full: bool = False, at_hand: Item | None = None) -> Entry | None:
    """The state has the last word, since a crash may have come between a record and its commit.

    If it is the item `at_hand`, that is not loaded a second time.
    """
    if state["pending"] and history.name_of(state["pending"]) == name:
        return Entry(Item.of(state["pending"]), {}, [], {})
    started = state["started"] if state["started"] and history.name_of(state["started"]["item"]) == name else None
    records = kept.records(name)
    decisions = [at for at, record in enumerate(records) if "decision" in record]
    with suppress(LookupError, TypeError, ValueError, AttributeError):  # a file that someone has edited
        if decisions:
            return _entry(kept, name, records[decisions[-1] :], started, in_full, at_hand)
    return started and _entry(kept, name, [{"decision": "approved", "item": started["item"]}], started, False)


def _entry(
    kept: History, name: str, records: list[Json], started: Json | None, in_full: bool, at_hand: Item | None = None
) -> Entry:
    decision = dict(records[0])
    shown = decision.pop("item")
    item = at_hand if at_hand and history.STORED in shown and at_hand.id == shown["id"] else Item.of(kept.whole(shown))
    if decision["decision"] != "approved":
        return Entry(item, decision, [], {}, _latest(records, "told"))
    results, skipped = [], set(decision.get("skipped", ()))
    by_call = {record["call"]: record for record in records if "call" in record}
    in_doubt = started.get("call", 1) if started else None
    for number in range(1, len(item.calls) + 1):
        record = by_call.get(number)
        if number in skipped:
            results.append(Result("skipped"))
        elif in_doubt is not None and number >= in_doubt:
            results.append(Result("unknown" if number == in_doubt else "not-run"))
        elif record:
            is_cut = in_full and record["length"] > len(record["output"])
            whole = kept.load(f"{name}.{number}.txt") if is_cut else None
            output = record["output"] if whole is None else whole.decode(errors="surrogatepass")
            results.append(_result(record, str(output)))
        else:  # each call that was passed has a record, unless the file was lost
            results.append(Result("unknown" if in_doubt is None else "done"))
    resolution = next((record for record in reversed(records) if "resolved" in record and not started), {})
    words = ("", "") if started else (_latest(records, "told"), "" if resolution else _latest(records, "error"))
    return Entry(item, decision, results, resolution, *words, was_halted=any("was_halted" in each for each in records))


def _result(record: Json, output: str) -> Result:
    return Result(
        str(record["outcome"]),
        output,
        record["for_model"],
        was_made=not record.get("had_no_effect"),
        picture=str(record.get("picture", "")),
        facts=dict(record.get("facts", {})),
    )


def _latest(records: list[Json], key: str) -> str:
    return next((str(record[key]) for record in reversed(records) if key in record), "")


def last(kept: History, state: Json, is_running: bool, at_hand: Item | None = None) -> Json | None:
    """The status's `last`."""
    name = history.name_of(state["started"]["item"]) if state["started"] and not is_running else state.get(LAST)
    entry = read(kept, name, {**state, "pending": None}, at_hand=at_hand) if isinstance(name, str) else None
    return as_last(entry) if entry and entry.results else None


def as_last(entry: Entry) -> Json:
    calls = [
        {"command": call.command, "title": call.preview.title, "outcome": result.outcome, "output": result.output}
        for call, result in zip(entry.item.calls, entry.results, strict=True)
    ]
    return {"id": entry.item.id, "outcome": entry.outcome, "calls": calls}


def find(kept: History, id: str, state: Json) -> Entry | None:
    """The item that `id` names, with its whole outputs."""
    in_hand = [item for item in (state["pending"], (state["started"] or {}).get("item")) if item]
    names = {*kept.names(id), *(history.name_of(item) for item in in_hand if ids.names(id, item["id"]))}
    if len(names) > 1:
        raise BadInput(f"{brief(id)} names several items; give more of the ID")
    return read(kept, names.pop(), state, in_full=True) if names else None


def entries(store: Store, id: str | None, count: int) -> list[Json]:
    """For `log`, oldest first."""
    state, is_running = store.glance()
    if id is None:
        pending = [history.name_of(state["pending"])] if state["pending"] else []
        names = list(dict.fromkeys([*store.history.names(), *pending]))[-count:]
        found = [read(store.history, name, state) for name in names]
    else:
        found = [find(store.history, id, state)]
    running = {id for id, mark in state.get(UNDER_WAY, {}).items() if not store.waiting_room.has_lost(mark)}
    running |= {state["started"]["item"]["id"]} if is_running else set()
    listed = [_as_json(entry, entry.item.id in running) for entry in found if entry]
    if len(listed) < (count if id is None else 1):
        known = {entry["id"] for entry in listed}
        older = [entry for entry in from_the_log(store.log_path) if entry["id"] not in known]
        listed[:0] = [entry for entry in older if id is None or ids.names(id, entry["id"])]
    return listed[-count:]


def of_a_card(record: Json, is_withdrawn: bool) -> Json:
    """For `log`: an owned item that history/ does not have yet."""
    return _as_json(Entry(Item.of(record), {"decision": "withdrawn"} if is_withdrawn else {}, [], {}), False)


def _as_json(entry: Entry, is_running: bool) -> Json:
    record, decision = entry.item.record, entry.decision
    calls = [{"command": call.command, **call.preview._asdict()} for call in entry.item.calls]
    for call, result in zip(calls, entry.results, strict=False):
        call.update(outcome=result.outcome, output=result.output)
    return {
        **{key: record[key] for key in ("id", "command", "text")},
        **source_of(record),
        "calls": calls,
        "proposed": {"by": record.get("by", "model"), "via": record["via"], "time": _time(record.get("at"))},
        "decision": decision.get("decision", "pending"),
        **{key: decision.get(key) for key in ("by", "user", "via", "reason")},
        "time": _time(decision.get("at", record.get("at"))),
        "outcome": "running" if is_running else entry.outcome,
        "resolved": {**entry.resolution, "time": _time(entry.resolution["at"])} if entry.resolution else None,
    }


def from_the_log(path: str) -> list[Json]:
    """Decisions that history/ lacks, because they are older than it or were pruned."""
    return [
        {
            "id": line["id"],
            "text": " ".join(line[key] for key in ("cmd", "n", "args") if key in line),
            "calls": [],
            "decision": line["event"],
            **{key: line.get(key) for key in ("time", "reason")},
            **dict.fromkeys(("command", "proposed", "by", "user", "via", "outcome", "resolved")),
        }
        for line in logbook.recent(path)
        if line.get("event") in ("approved", "denied") and "id" in line
    ]


def _time(seconds: float | None) -> str | None:
    return None if seconds is None else time.strftime(logbook.TIME_FORMAT, time.gmtime(seconds))
