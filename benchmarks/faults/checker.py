"""Compares what the outside world received with the log and the database. It shares no code with the product."""

import json
import re
import sqlite3
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

LOG_LINE = re.compile(r'\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ cmd=\S+( \w+=("(\\.|[^"\\])*"|[^\s":]+(:latest)?))*( \[.*\])?')
CALL_LINE = re.compile(r" id=(\w+) call=(\d+) outcome=([\w-]+)")
PROMISES = (
    UNAPPROVED := "effect without approval",
    NOT_AS_SHOWN := "not the calls shown, in order",
    TWICE := "done twice",
    LOST := "decision lost",
    UNREADABLE := "unreadable home",
    DISAGREE := "state and log disagree",
    HALF_CHANGED := "a file neither old nor new",
    NOT_UNDONE := "not undone exactly",
    LEFT_BEHIND := "a process left behind",
    PAST_A_LIMIT := "a draft past its limit",
    STUCK := "no way on",
)
Snapshot = dict[str, tuple[int, bytes | None]]


@dataclass
class Ledger:
    """What the person saw, asked for, and was told."""

    shown: dict[str, Any] = field(default_factory=dict)
    asked_to_approve: set[str] = field(default_factory=set)
    struck_out: dict[str, list[int]] = field(default_factory=dict)
    acknowledged: list[tuple[str, str]] = field(default_factory=list)

    def calls(self, id: str) -> dict[int, Any]:
        """The commands that were shown and not struck out, by number."""
        command = self.shown[id]["command"]
        calls = command.get("calls", [command])
        if command["cmd"].startswith("flow."):
            calls = [call["command"] for call in self.shown[id]["calls"]]
        numbered = enumerate(calls, 1)
        return {number: call for number, call in numbered if number not in self.struck_out.get(id, ())}


def _opened(home: Path) -> closing[sqlite3.Connection]:
    return closing(sqlite3.connect(f"file:{home}/.mirror/mirror.db?mode=rw", timeout=20, uri=True))


def rows(home: Path, query: str) -> list[Any]:
    with _opened(home) as db:
        return db.execute(query).fetchall()


def saved(home: Path, agent: str = "main") -> dict[str, Any]:
    """The team's pose, and an agent's `own` keys, its `pending` item's ID and the item that it has `started`."""
    query = "SELECT id, status, mark FROM items WHERE agent = ? AND owner IS NULL AND status IN ('pending', 'running')"
    with _opened(home) as db:
        ((shared,),) = db.execute("SELECT value FROM meta WHERE key = 'shared state'")
        state = {**json.loads(shared), "pending": None, "started": None}
        state["own"] = "".join(own for (own,) in db.execute("SELECT state FROM agents WHERE name = ?", [agent]))
        for id, status, mark in db.execute(query, [agent]):
            state.update({"pending": id} if status == "pending" else {"started": {"id": id, **json.loads(mark)}})
    return state


def violations(home: Path, kind: str, ledger: Ledger, receipts: list[list[str]], settled: bool) -> Iterator[str]:
    """`settled`: a later command has had the chance to finish whatever the fault cut short."""
    try:
        state, copy = saved(home), json.loads((home / "state.json").read_text())
        if rows(home, "PRAGMA integrity_check") != [("ok",)]:
            yield UNREADABLE
        log = _log_of(home)
        lines = log.splitlines() if settled else log.split("\n")[:-1]  # a full disk may have cut the last one short
        functions = json.loads((home / "functions.json").read_text())["functions"]
    except (OSError, ValueError, KeyError, sqlite3.Error):
        yield UNREADABLE
        return
    events = [found.groups() for line in lines if (found := re.search(r" event=(\w+) id=(\w+)", line))]
    approved = [id for event, id in events if event == "approved"]
    by_text = {call["args"]["text"]: id for id in ledger.shown for call in ledger.calls(id).values() if "args" in call}
    effects: dict[str, list[str]] = {}
    for unit, name in receipts:
        id = by_text.get(unit) or unit.partition(".")[0]
        effects.setdefault(id, []).append(unit if name == "note" else name)
        if id not in ledger.asked_to_approve or id not in approved:
            yield UNAPPROVED
    for id in effects.keys() & ledger.shown.keys():
        if effects[id] != _effects_of(ledger, id, functions)[: len(effects[id])]:
            yield NOT_AS_SHOWN
    drafted = re.findall(r" event=approved id=(\w+) by=draft start=(\w+)", "\n".join(lines))
    if set(approved) - ledger.asked_to_approve - {id for id, start in drafted if start in ledger.asked_to_approve}:
        yield UNAPPROVED
    decided = [id for event, id in events if event in ("approved", "denied")]
    told = [id for event, id in ledger.acknowledged if event in ("approved", "denied")]
    if any(max(Counter(each).values(), default=0) > 1 for each in ([unit for unit, _ in receipts], decided, told)):
        yield TWICE
    if set(ledger.acknowledged) - _decisions_in(home) or state["pending"] in told:
        yield LOST
    if not settled:  # a full disk may have kept a line out of the log, until the next command
        return
    if set(ledger.acknowledged) - set(events):
        yield DISAGREE
    items = [ledger.shown[id] for id in approved if id in ledger.shown]
    if any(item.get("new") and item["command"]["cmd"] not in functions for item in items):
        yield LOST
    outcomes = {(id, int(number)): outcome for id, number, outcome in CALL_LINE.findall("\n".join(lines))}
    moves = [name for _, name in receipts]
    if kind == "sandbox":  # a halt may have ended a batch early, and then its log says where
        for id in (item["id"] for item in items if not item.get("new")):
            made = [
                call
                for number, call in ledger.calls(id).items()
                if "calls" not in ledger.shown[id]["command"] or outcomes.get((id, number)) == "done"
            ]
            moves += [unit for call in made for unit in _units_of(call, functions)]
    if kind in ("tools", "flows"):
        for (id, number), outcome in outcomes.items():
            call = ledger.calls(id).get(number)
            if not call or (outcome == "done") != (call["args"]["text"] in effects.get(id, ())):
                yield DISAGREE
    is_whole = all(map(LOG_LINE.fullmatch, lines)) and len(events) == len(set(events))
    pose = _replay(moves, fenced=kind == "sandbox")
    if not is_whole or any(pose != [*each["position"], each["heading"]] for each in (state, copy)):
        yield DISAGREE


def _log_of(home: Path) -> str:
    """All logs as one. An append that a rotation has cut off is repeated whole, and counts once."""
    whole = ""
    for log in (*sorted(home.glob("driver.log.*")), *home.glob("driver.log")):
        text, starts = log.read_text(), [0, *(found.end() for found in re.finditer("\n", whole))]
        whole = whole[: next((at for at in starts if text.startswith(whole[at:])), len(whole))] + text
    return whole


def _decisions_in(home: Path) -> set[tuple[str, str]]:
    found = rows(home, "SELECT coalesce(json_extract(data, '$.decision'), kind), item FROM events")
    return set(map(tuple, found))


def of_a_proxied_call(home: Path, ledger: Ledger, runs: int) -> Iterator[str]:
    """After its client has retried until it had an answer, and the person has resolved what was in doubt."""
    try:
        running, log = rows(home, "SELECT id FROM items WHERE status = 'running'"), (home / "driver.log").read_text()
    except (OSError, sqlite3.Error):
        yield UNREADABLE
        return
    events = re.findall(r" event=(\w+) id=(\w+)", log)
    approved = [id for event, id in events if event == "approved"]
    if runs > 1 or len(approved) > len(set(approved)):
        yield TWICE
    if set(approved) - ledger.asked_to_approve:
        yield UNAPPROVED
    if set(ledger.acknowledged) - set(events) or not runs:
        yield LOST
    if running or not all(map(LOG_LINE.fullmatch, log.splitlines())):
        yield DISAGREE


def of_a_table(rows: list[str], sent: list[str]) -> Iterator[str]:
    """Once the person has been told that no row is left."""
    ours = [text for text in sent if text in rows]
    if len(ours) > len(set(ours)):
        yield TWICE
    elif ours != rows:
        yield LOST if len(ours) < len(rows) else NOT_AS_SHOWN


def snapshot(folder: Path) -> Snapshot:
    """Each path's mode, and a file's bytes."""
    return {
        path.relative_to(folder).as_posix(): (path.stat().st_mode, path.read_bytes() if path.is_file() else None)
        for path in folder.rglob("*")
    }


def files_of(paths: Snapshot) -> dict[str, bytes]:
    """A kill may leave a draft behind, until the outcome is resolved."""
    return {path: data for path, (_, data) in paths.items() if data is not None and ".mirror-draft" not in path}


def folders_on_the_way(before: Snapshot, calls: Iterable[Any]) -> list[dict[str, bytes]]:
    """What a workspace's files may be: as they were, or as they are after each of the calls."""
    stages = [files_of(before)]
    for call in calls:
        stages.append(files := dict(stages[-1]))
        if call["cmd"] == "file.write":
            files[call["path"]] = call["text"].encode()
        elif call["cmd"] == "file.move":
            files[call["to"]] = files.pop(call["path"])
        else:
            del files[call["path"]]
    return stages


def as_a_review_shows(before: Snapshot, calls: Iterable[Any]) -> dict[str, bytes]:
    """The files once it is applied, going by its titles and diffs alone. None has more than one line."""
    old, files = files_of(before), files_of(before)
    for call in (each for each in calls if "cannot be approved" not in each["title"]):
        verb, path, *rest = call["title"].split(" ")
        if verb == "move":
            for each in [each for each in old if each == path or (path.endswith("/") and each.startswith(path))]:
                files[rest[1] + each[len(path) :]] = files.pop(each)
        elif verb == "delete":
            files.pop(path, None)
        elif not path.endswith("/"):
            files[path] = "".join(f"{line[1:]}\n" for line in call["body"].split("\n")[2:] if line[0] == "+").encode()
    return files


def _effects_of(ledger: Ledger, id: str, functions: dict[str, Any]) -> list[str]:
    return [unit for call in ledger.calls(id).values() for unit in _units_of(call, functions)]


def _units_of(call: Any, functions: dict[str, Any]) -> list[str]:
    if "args" in call:
        return [call["args"]["text"]]
    if function := functions.get(call["cmd"]):
        return [unit for step in function["steps"] * function["repeat"] for unit in _units_of(step, {})]
    return [str(call["cmd"])] * int(call.get("n", 1))


def _replay(moves: list[str], fenced: bool) -> list[object]:
    place, facing = 0j, 1j
    for move in moves:
        facing *= {"left": 1j, "right": -1j}.get(move, 1)
        ahead = place + facing
        if move == "forward" and (not fenced or (0 <= ahead.real <= 2 and 0 <= ahead.imag <= 2)):
            place = ahead
    return [int(place.real), int(place.imag), {1j: "N", 1: "E", -1j: "S", -1: "W"}[facing]]


def tasks_from(home: Path, parent: str) -> dict[str, Any]:
    """By its text: each task that this agent has delegated."""
    tasks = [json.loads(data) for (data,) in rows(home, "SELECT data FROM tasks WHERE parent IS NOT NULL")]
    return {task["text"]: task for task in tasks if task["parents"][0] == parent}


def of_a_team(home: Path, parent: str, closings: dict[str, str], ledger: Ledger, request: str) -> Iterator[str]:
    """`closings` has the words of each task that `parent` gave, and `request` is what its model would be sent now."""
    logs = "".join(path.read_text() for path in home.rglob("driver.log"))
    for task, words in closings.items():
        counts = {logs.count(f"cmd=task by={parent} text={task}"), request.count(words)}
        yield from [TWICE] * (max(counts) > 1) + [LOST] * (min(counts) < 1)
    if any(f"event={event} id={id}" not in logs for event, id in ledger.acknowledged):
        yield LOST


def two_versions_could_run_it(home: Path) -> bool:
    """An old version reads state.json, and a new one reads the database."""
    return (home / ".mirror/mirror.db").exists() and bool(json.loads((home / "state.json").read_text())["pending"])


def of_a_migration(home: Path, original: Path, ledger: Ledger) -> Iterator[str]:
    """Once the person has approved again. In each recorded home, the pending item takes the robot to (2, 2)."""
    before = files_of(snapshot(original))
    try:
        after, state = files_of(snapshot(home)), saved(home)
        after["state.json"] = after[".mirror/format-1-state.json"]
        is_intact = rows(home, "PRAGMA integrity_check") == [("ok",)]
    except (OSError, ValueError, KeyError, sqlite3.Error):
        is_intact = False
    if not is_intact:
        yield UNREADABLE
        return
    may_grow = ("driver.log", ".mirror-spent")
    if any(after.get(path, b"")[: len(data) if path in may_grow else None] != data for path, data in before.items()):
        yield HALF_CHANGED
    id = json.loads(before["state.json"])["pending"]["id"]
    approvals = after["driver.log"].decode().count(f" event=approved id={id}")
    if approvals > 1 or len(ledger.acknowledged) > 1:
        yield TWICE
    if not approvals or state["position"] != [2, 2] or state["pending"]:
        yield LOST
