"""Migrate a home from format 1, in which 0.16 and every earlier version kept it as JSON files.

    state.json                   the pose, the pending item, the task and the layers' keys
    history/TIME-ID.jsonl        an item's decision and results, with its larger parts in files of the same name
    history/TIME-ID.note.json    a message or another entry between the items
    history/transcript-?.json    what the model has been told
    mirror-agents/NAME/          the same for each agent, with agent.json and chat/chat.json
    cost_state.json              the same for the cost optimizer, with the rest in cost_state.json.d/
    .mirror-inbox/               owned items that wait, and proxied calls that have run

A migration builds the database under another name, replaces state.json with a copy that has nothing pending, and then
renames the database. Replacing state.json is the step that counts: killed before it, the home is still the old one, and
killed after it, the next command does the rename. The old state.json is kept in .mirror/, and all other files stay.
"""

import glob
import hashlib
import json
import os
import re
import time
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from dataclasses import replace
from datetime import datetime
from typing import Any

from mirrorbot.lib.errors import GateClosed
from mirrorbot.lib.keys import Keys
from mirrorbot.lib.settings import MAIN
from mirrorbot.lib.types import Json
from mirrorbot.store import files, ids, locks, log_file, state_copy
from mirrorbot.store.database import Database
from mirrorbot.store.folder_identity import birth_of, identity_of
from mirrorbot.store.queries import OWNER_HAS_ENDED
from mirrorbot.store.records import (
    ACTS,
    AGENTS_FOLDER,
    CHANGES,
    COST_QUEUE,
    DONE,
    DROPPED,
    KEEP,
    MOVE,
    NO_TASK,
    OPEN,
    RUNNING,
    STOPPED,
    TOOL,
    WITHDRAWN,
    Agent,
    Call,
    Item,
    Kind,
    Origin,
    Preview,
    Result,
    Task,
    origin_of,
    subject_of,
)
from mirrorbot.store.state_copy import COPY_OF, STATE, has_state
from mirrorbot.store.transaction import Transaction, history_folder, item_name

COST_STATE, INBOX = "cost_state.json", ".mirror-inbox"
PATIENCE_SECONDS = 5
LOG_BYTES_READ = 1024 * 1024  # how much of the end of driver.log is searched for decisions that no other file has
_ROBOT_KEYS = ("position", "heading", "map", "visited", "goal_reached", "other_maps", "device")
# The keys of a state or an item that became rows or fields, or that only served to keep the files in step.
_STATE_KEYS = """format run last_id pending started task log_tail approved tool_results mirror.home mirror.copy_of
    mirror.checksum mirror.last mirror.transcript mirror.under_way mirror.keep mirror.given mirror.assignment
    mirror.unread mirror.resting mirror.robot_turn mirror.items_with_changes
    mirror.tool_results_are_in_transcript"""
_ITEM_KEYS = "calls previews told caller target agent owner digest alone newest_layer stored"
_LAYER_BY_KEY = (("function", "functions"), ("task", "steer"), ("tool", "tools"), ("on_device", "device"))
_NAME = r"\d{8}T\d{9}-([0-9a-f]+)"


def is_needed(home: str) -> bool:
    has_files = any(os.path.exists(os.path.join(home, name)) for name in (COST_STATE, INBOX))
    return has_files or has_state(home) or bool(_agent_names(home) or _named_cost_state(home))


def create(database: Database, keys: Keys) -> None:
    """Make a home's database, with all that its format 1 files hold. The caller keeps other creators away."""
    if not is_needed(database.home):
        with database.creating(database.path):
            return
    draft, state_path = f"{database.path}.migrated", os.path.join(database.home, STATE)
    with ExitStack() as old_locks:
        for folder in _locked_folders(database.home):
            old_locks.enter_context(locks.exclusive(os.path.join(folder, locks.STATE_LOCK), _patience(folder)))
        sources = _sources(database.home)
        if not (os.path.exists(draft) and sources and COPY_OF in sources[0].state):
            with database.creating(draft) as db:
                _Migration(tx := Transaction(database, db, keys), sources).run()
                copy = state_copy.content(tx)
            if copy and os.path.exists(state_path):
                original = os.path.join(database.folder, "format-1-state.json")
                if COPY_OF not in sources[0].state:
                    files.replace(original, [files.read_bytes(state_path) or b""])
                files.replace(state_path, [copy])
        files.rename(draft, database.path)
        for source in (each for each in sources if each.agent.folder and each.state["pending"]):
            with suppress(OSError):  # so that an older version cannot run it too
                source.spent.add(source.state["pending"]["id"], ids.RAN)


def workspace_home(workspaces: str, folder: str, new_home: str) -> str:
    """Return a workspace's home: the one that an older version named after the folder's path, or else `new_home`.

    If the old home is used, `new_home` becomes a link to it. It is not used if it belongs to an earlier folder at the
    same path.
    """
    old_home = home_named_after(workspaces, folder)
    links = (os.path.realpath(os.path.join(workspaces, each)) for each in os.listdir(workspaces))
    if not os.path.isdir(old_home) or list(links).count(os.path.realpath(old_home)) > 1:
        return new_home
    if os.stat(old_home).st_ctime_ns // 1000 < birth_of(folder):  # it was last used before this folder existed
        return new_home
    with suppress(OSError):
        os.symlink(os.path.basename(old_home), new_home)
    return old_home


def home_named_after(workspaces: str, folder: str) -> str:
    path, name = os.fsencode(folder), "".join(filter(str.isalnum, os.path.basename(folder)))[:30]
    return os.path.join(workspaces, f"{name}-{zlib.crc32(path):08x}{zlib.adler32(path):08x}")


class _Source:
    """One agent's files."""

    def __init__(self, home: str, agent: Agent, state_path: str) -> None:
        self.home, self.folder, self.state_path = home, os.path.join(home, agent.folder), state_path
        saved = files.load_record(state_path) or {"position": [0, 0], "heading": "N"}
        self.state: Json = {"run": 0, "last_id": None, "pending": None, "started": None, "task": None, **saved}
        self.agent = replace(agent, run=self.state["run"], last_proposed=self.state["last_id"])
        self.spent = ids.Spent(self.folder)
        self.history = history_folder(home, agent)
        self.pointer: Json = self.state.get("mirror.transcript") or {}

    def path(self, file: str) -> str:
        return os.path.join(self.home, self.history, os.path.basename(file))

    def names(self, ending: str) -> list[str]:
        folder = os.path.join(self.home, self.history)
        listed = os.listdir(folder) if os.path.isdir(folder) else []
        return sorted(file.removesuffix(ending) for file in listed if re.fullmatch(_NAME + re.escape(ending), file))

    def whole(self, record: Json) -> Json:
        """Return an item's full record. A large item had a file of its own, whose name ends in its checksum."""
        data = files.read_bytes(self.path(file)) if (file := record.get("mirror.stored")) else None
        is_intact = data and str(file).endswith(f"-{zlib.crc32(data):08x}.json")
        return dict(json.loads(data or "")["item"]) if is_intact else record

    @property
    def task_id(self) -> str | None:
        """The ID of the agent's current task. It is the same one that `tasks` showed before the migration."""
        if task := self.state["task"]:
            identity = json.dumps([self.agent.name, self.state["run"], task["text"]])
            return str(task.get("id") or hashlib.sha256(identity.encode()).hexdigest()[:10])
        return self.pointer.get("id") or (f"{zlib.crc32(os.fsencode(self.folder)):010x}" if self.turns() else None)

    def new_task_id(self, old: str) -> str | None:
        return self.task_id if old and old == self.pointer.get("id") else old or None

    def turns(self) -> list[Json]:
        """Return the transcript. Up to 0.9.1 there was only a list of recent commands and one of tools' results."""
        turns: list[Json] = [
            {"reply": None, "verdict": f"Earlier: {entry['command']}: {entry['outcome']}", "outputs": []}
            for entry in self.state.get("steer", {}).get("history", ())
        ]
        if not self.state.get("mirror.tool_results_are_in_transcript"):
            for entry in self.state.get("tool_results", ()):
                text = entry.get("result", entry.get("error", ""))
                output = {"id": "", "call": 1, "label": entry["call"], "length": len(text), "start": 0, "text": text}
                outputs = [{**output, "heading": "Output:", "failed": "error" in entry}]
                turns.append({"reply": None, "verdict": f"Earlier: {entry['call']}", "outputs": outputs})
        return [*turns, *self.transcript().get("turns", ())]

    def transcript(self) -> Json:
        saved = files.load_or_empty(self.path(f"transcript-{self.pointer.get('slot')}.json"))
        return saved if saved.get("id", "") == self.pointer.get("id") else {}


def _sources(home: str) -> list[_Source]:
    """Return the files of each agent and queue. The main agent comes first, if it has a state."""
    sources = []
    if has_state(home):
        sources.append(_Source(home, Agent(MAIN, ""), os.path.join(home, STATE)))
    for name in _agent_names(home):
        folder = os.path.join(home, AGENTS_FOLDER, name)
        about = str((files.load_record(os.path.join(folder, "agent.json")) or {}).get("about", ""))
        sources.append(_Source(home, Agent(name, f"{AGENTS_FOLDER}/{name}", about), os.path.join(folder, STATE)))
    if os.path.exists(path := os.path.join(home, COST_STATE)):
        sources.append(_Source(home, Agent(COST_QUEUE, f"{COST_STATE}.d", in_team=False), path))
    elif named := _named_cost_state(home):
        sources.append(_Source(home, Agent(COST_QUEUE, ".", in_team=False), named))
    return sources


def _locked_folders(home: str) -> list[str]:
    agents = [os.path.join(home, AGENTS_FOLDER, name) for name in _agent_names(home)]
    others = [*agents, os.path.join(home, f"{COST_STATE}.d")]
    locked = [folder for folder in others if os.path.exists(os.path.join(folder, locks.STATE_LOCK))]
    return [home, *locked] if has_state(home) or _named_cost_state(home) else locked


def _agent_names(home: str) -> list[str]:
    cards = glob.glob(os.path.join(glob.escape(home), AGENTS_FOLDER, "*", "agent.json"))
    return sorted(os.path.basename(os.path.dirname(card)) for card in cards)


def _named_cost_state(home: str) -> str | None:
    """Return FILE if this is the folder FILE.d, which was the optimizer's home under MIRROR_COST=FILE."""
    saved = files.load_or_empty(path := home.removesuffix(".d")) if home.endswith(".d") else {}
    return path if saved.get("format") == 1 and "pending" in saved else None


def _patience(folder: str) -> locks.WhileBusy:
    busy = GateClosed(f"an older Mirror Bot is busy in {folder}", "let it end, then try again")
    return locks.giving_up_after(PATIENCE_SECONDS, busy)


class _Migration:
    def __init__(self, tx: Transaction, sources: list[_Source]) -> None:
        self._tx, self._sources = tx, {source.agent.name: source for source in sources}
        self._changes: list[tuple[float, _Source, str, str]] = []
        """For each item that changed files: when it was approved, its source, its ID and its name in the history."""

    def run(self) -> None:
        steps = (self._add_agent, self._add_task, self._add_conversation, self._add_transcript, self._add_delegations)
        for step in steps:
            for source in self._sources.values():
                try:
                    step(source)
                except (LookupError, TypeError, ValueError, AttributeError) as error:
                    raise files.damaged(source.state_path, f"{error} is missing or impossible") from error
                except OSError as error:
                    raise files.cannot_write(error.filename or source.folder, error) from error
        for _, source, id, name in sorted(self._changes, key=lambda each: each[0]):
            self._add_changes(source, id, name)
        self._add_shared_state()
        self._add_proxy_records()

    # States and tasks

    def _add_agent(self, source: _Source) -> None:
        old = source.state
        _check(source)
        _finish_old_writes(source)
        state = {key: value for key, value in old.items() if key not in _STATE_KEYS.split()}
        if source.agent.in_team:
            state = {key: value for key, value in state.items() if key not in (*_ROBOT_KEYS, "tokens")}
        if "steer" in state:
            state["steer"] = {key: value for key, value in state["steer"].items() if key != "history"}
        if seen := state.get("mirror.files_seen"):
            state["mirror.files_seen"] = {**seen, "task": source.new_task_id(seen["task"]) or ""}
        if "mirror.flow_runs" in state:
            state["mirror.flow_runs"] = [[flow, _id_in(name)] for flow, name in state["mirror.flow_runs"]]
        if "mirror.kept" in state:
            state["mirror.kept"] = {"memory": state["mirror.kept"].get("memory", [])}
        if old.get("mirror.resting"):
            state["mirror.resting"] = source.task_id
        last_ran = _id_in(old["mirror.last"]) if old.get("mirror.last") else None
        self._tx.add_agent(replace(source.agent, task=source.task_id, last_ran=last_ran))
        self._tx.save_state(source.agent.name, {}, {}, state, ())

    def _add_task(self, source: _Source) -> None:
        if id := source.task_id:
            old = source.state["task"] or {}
            status, subject = old.get("outcome") or OPEN, source.pointer.get("subject")
            task = Task(
                id, source.agent.name, old.get("text"), time.time(), status, old.get("closing"), subject=subject
            )
            rights = source.state.get("mirror.assignment", {}).get("rights")
            self._tx.save_task(
                replace(
                    task,
                    closed_by=old.get("closed_by"),
                    parents=old.get("from", []),
                    delegation={"rights": _rights(rights)} if old.get("from") else {},
                    stopped_with_parent=bool(old.get("with_its_giver")),
                )
            )

    def _add_transcript(self, source: _Source) -> None:
        if task := self._tx.task(source.task_id):
            self._tx.abridge(task, source.turns(), is_abridged=source.transcript().get("is_abridged", False))

    def _add_delegations(self, source: _Source) -> None:
        """Add the tasks that an agent delegated. Finish an interrupted hand-over: begin the task, or report its end."""
        parent = self._tx.task(source.task_id)
        for given in source.state.get("mirror.given", {}).values():
            if not parent or given["of"] != source.pointer.get("id"):
                continue
            worker = self._sources.get(given["agent"])
            kept = worker.state.get("mirror.kept", {}) if worker else {}
            lineage: Json = {
                "parent": parent.id,
                "parents": [parent.agent, *parent.parents],
                "delegation": {
                    "item": given["call"]["id"],
                    "call": given["call"]["number"],
                    "rights": _rights(given["rights"]),
                },
            }
            existing = self._tx.task(given["id"])
            task = existing or Task(given["id"], given["agent"], given["text"], given["call"]["at"])
            self._tx.execute("DELETE FROM tasks WHERE id = ?", task.id)  # so that siblings stay in their order
            self._tx.save_task(task := replace(task, **lineage))
            unheard = [
                each for each in kept.get("endings", ()) if each["task"] == task.id and each["id"] not in given["heard"]
            ]
            for ending in unheard:
                self._tx.report(replace(task, status=ending["outcome"], closing=ending["words"]))
            outcome = unheard[-1]["outcome"] if unheard else given["outcome"]
            if existing:
                continue
            if outcome:
                self._tx.update_task(task.id, status=outcome)
            elif worker and task.id not in kept.get("taken", ()) and self._is_free(worker) and parent.status != STOPPED:
                self._tx.begin_task(replace(task, subject=subject_of(None, task.text)))
            else:
                self._tx.end_task(task.id, DROPPED)

    def _is_free(self, source: _Source) -> bool:
        has_open_task = source.state["task"] and not source.state["task"]["outcome"]
        return not (has_open_task or source.state["pending"] or source.state["started"])

    def _add_shared_state(self) -> None:
        """Add the pose and the tokens. While an agent moved the robot, it held the pose, and robot.json named it."""
        team = {name: source.state for name, source in self._sources.items() if source.agent.in_team}
        shared = os.path.join(self._tx.home, AGENTS_FOLDER)
        record = files.load_record(os.path.join(shared, "robot.json")) or {"mover": MAIN, "turn": None}
        mover = team.get(record.get("mover") or "", {})
        has_saved = mover and record.get("turn") in (None, mover.get("mirror.robot_turn"))
        robot = mover if has_saved else record.get("robot", {})
        state = {key: robot[key] for key in _ROBOT_KEYS if key in robot}
        counts = [team.get(MAIN, {}), files.load_record(os.path.join(shared, "spent.json")) or {}]
        if sums := [each["tokens"] for each in counts if each.get("tokens")]:
            state["tokens"] = sums[0] if len(sums) == 1 else _added_up(*sums)
        self._tx.set_meta("shared state", state)

    # Items and the entries between them

    def _add_conversation(self, source: _Source) -> None:
        state, lines = source.state, _logged_decisions(os.path.join(source.folder, log_file.FILE))
        journals = {_id_in(name): (name, _json_lines(source.path(f"{name}.jsonl"))) for name in source.names(".jsonl")}
        marks = {id: {"call": 1} for id in state.get("mirror.under_way", {})}
        records = {
            id: decided["item"] for id, (_, journal) in journals.items() for decided in journal if "item" in decided
        }
        if started := state["started"]:
            records[started["item"]["id"]] = started["item"]
            marks[started["item"]["id"]] = _mark_of(started)
        cards = [card["item"] for card in _inbox_files(source.folder, "*.card") if card]
        records = {**{card["id"]: card for card in cards}, **records}
        if pending := state["pending"]:
            records[pending["id"]] = pending
        for id, mark in state.get("mirror.under_way", {}).items():
            stand_in = {"id": id, "command": {"cmd": mark["cmd"]}, "text": mark["title"], "steps": [], "via": "proxy"}
            origin = {"mirror.owner": mark["owner"], "mirror.digest": mark["digest"], "mirror.caller": mark["from"]}
            records.setdefault(id, {**stand_in, **origin})

        for (id, event), line in lines.items():
            if id not in records and event in ("approved", "denied") and not self._tx.find(id):
                self._add_logged_item(source, line)
        entries = [(record.get("at", 0), record) for record in records.values()]
        entries += [(note["at"], note) for note in self._notes(source)]
        for at, entry in sorted(entries, key=lambda each: each[0]):
            if "command" not in entry and "report" not in entry:
                data = {key: entry[key] for key in ("kind", "label", "text", "card") if key in entry}
                self._tx.add_event(
                    Kind.CHAT if "task" in entry else Kind.NOTE, source.agent.name, data, task=entry.get("task"), at=at
                )
            elif pending and entry["id"] == pending["id"]:
                self._add_pending(source, entry)
            elif not self._tx.find(entry["id"]):
                name, journal = journals.get(entry["id"], (_name_of(entry), []))
                self._add_decided(source, _item_of(source, entry, name), name, journal, marks.get(entry["id"]), lines)
        self._split_conversation(source)

    def _split_conversation(self, source: _Source) -> None:
        """Split format 1's single conversation. Events since the current task began go to it, the rest to no task."""
        agent, task = source.agent.name, self._tx.task(source.task_id)
        if not (task and task.text):
            return
        notes = [each for each in self._tx.events(Kind.NOTE, agent=agent) if each.data.get("text") == task.text]
        self._tx.execute(
            "UPDATE events SET shown_in = CASE WHEN id >= ? THEN ? ELSE ? END "
            "WHERE agent = ? AND shown_in IS NOT NULL AND kind != ?",
            *(notes[-1].id if notes else 0, task.id, NO_TASK, agent, Kind.CHAT),
        )

    def _add_pending(self, source: _Source, record: Json) -> None:
        item = _item_of(source, record, _name_of(record))
        self._tx.add_item(replace(item, task=source.task_id))
        if "mirror.stored" in source.whole(record):
            self._tx.discard(item, WITHDRAWN, "its file in history/ was gone or had been changed")
        for fate in (ids.RAN, ids.EXPIRED):
            if source.spent.has(item.id, fate) and not self._tx.spent.has(item.id, fate):
                self._tx.spent.add(item.id, fate)

    def _add_decided(
        self,
        source: _Source,
        item: Item,
        name: str,
        journal: list[Json],
        mark: Json | None,
        lines: dict[tuple[str, str], Json],
    ) -> None:
        """Add a decided item from its journal.

        The state's `mark` overrides the journal, since a crash may have come between a journal entry and its commit.
        """
        tx, agent = self._tx, source.agent.name
        starts = [at for at, record in enumerate(journal) if "decision" in record]
        default: Json = {"decision": "approved"} if mark else {"decision": WITHDRAWN, "reason": OWNER_HAS_ENDED}
        decision, *records = journal[starts[-1] :] if starts else [default]
        word, at = decision["decision"], decision.get("at", item.at)
        data = {key: value for key, value in decision.items() if key not in ("item", "at")}
        if (item.id, word) in lines:
            data["line"] = lines[item.id, word]
        ending: Json = {
            key: record[key] for record in records for key in ("told", "error", "was_halted") if key in record
        }
        if word != "approved":
            tx.add_item(replace(item, status="denied" if word == "denied" else WITHDRAWN))
            tx.add_event(Kind.DISCARDED, agent, {**data, **ending}, item=item.id, at=at)
            return
        results = {record["call"]: _result_of(source, name, record) for record in records if "call" in record}
        if item.owner and not (results or mark):  # it was approved, but with no mark it never began
            self._add_decided(source, item, name, [], None, lines)
            return
        in_flight = (mark or {}).get("call", len(item.calls) + 1)
        for number in range(1, in_flight):
            results.setdefault(number, Result(DONE if mark else "unknown"))
        tx.add_item(
            replace(item, status=RUNNING, mark=mark or {}, task=source.task_id if mark and not item.owner else None)
        )
        tx.add_event(Kind.APPROVED, agent, data, item=item.id, at=at)
        for number in range(1, in_flight):
            tx.add_result(item, number, results[number])
        if os.path.exists(source.path(f"{name}.copies")):
            self._changes.append((at, source, item.id, name))
        if mark:
            return
        if resolution := next((record for record in reversed(records) if "resolved" in record), None):
            tx.add_event(Kind.RESOLVED, agent, resolution, item=item.id, at=resolution.get("at"))
            ending = {**ending, "error": "", "told": ending.get("told", "").partition("\n")[2]}
        ending["told"] = re.sub(r"^approved \w+: [^,\n]*[,\s]*", "", ending.get("told", ""))
        skipped = decision.get("skipped", ())
        item.results, item.ending = [each for number, each in results.items() if number not in skipped], ending
        last_ran = (tx.agent(agent) or source.agent).last_ran
        tx.finish(item, None)
        tx.update_agent(agent, last_ran=last_ran)

    def _add_logged_item(self, source: _Source, line: Json) -> None:
        """Add an item that is known only from its log line, because it predates history/ or its files were pruned."""
        headline = " ".join(line[key] for key in ("cmd", "n", "args") if key in line)
        at = _seconds_of(line["time"])
        is_approved = line["event"] == "approved"
        item = Item(line["id"], source.agent.name, None, at, Origin(headline, {}), DONE if is_approved else "denied")
        self._tx.add_item(replace(item, folder=f"{source.history}/{item.id}"))
        data = {"decision": line["event"], "reason": line.get("reason"), "line": line}
        self._tx.add_event(Kind.APPROVED if is_approved else Kind.DISCARDED, item.agent, data, item=item.id, at=at)

    def _notes(self, source: _Source) -> list[Json]:
        """Return the notes, and save the current chat as a task.

        Each message of that chat was also saved as a note. The message replaces that note, and takes its time.
        """
        notes = [
            note
            for name in source.names(".note.json")
            if "at" in (note := files.load_or_empty(source.path(f"{name}.note.json")))
        ]
        chat = os.path.join(self._tx.home, AGENTS_FOLDER, source.agent.name, "chat", "chat.json")
        if messages := (files.load_record(chat) or {}).get("messages"):
            task = Task(ids.new(), source.agent.name, None, time.time())
            self._tx.save_task(task)
            self._tx.update_agent(task.agent, chat=task.id)
            at = time.time()
            for message in reversed(messages):
                kind, label = ("chat", "You, in chat") if message["role"] == "user" else ("reply", task.agent)
                text = message["content"]
                if same := [each for each in notes if (each["kind"], each["text"]) == (kind, text) and each["at"] < at]:
                    notes = [each for each in notes if each is not same[-1]]
                    at = same[-1]["at"]
                else:
                    at -= 0.0001
                notes.append({"kind": kind, "label": label, "text": text, "at": at, "task": task.id})
        return notes

    def _add_changes(self, source: _Source, id: str, name: str) -> None:
        agent, journal = source.agent.name, os.path.join(source.path(f"{name}.copies"), "changes.jsonl")
        for number, call in enumerate(_calls_with_changes(journal), 1):
            data = {"title": call["title"], "number": number, "folder": identity_of(call["folder"]) or call["folder"]}
            task = source.new_task_id(call["task"])
            if undoes := call.get("undoes"):
                data["undoes"] = undoes
                task = next((event.task for event in self._tx.events(Kind.CHANGES, item=undoes[0])), task)
            bulk = {"changes": _with_new_copy_names(call["changes"]), "access": call.get("access", {})}
            self._tx.add_event(Kind.CHANGES, agent, data, task=task, item=id, bulk=bulk)
            if call.get("finished"):
                self._tx.add_event(Kind.UNDONE, agent, {"number": number}, item=id)

    # Proxies

    def _add_proxy_records(self) -> None:
        links = _inbox_files(self._tx.home, "*.home")
        self._tx.set_meta("linked homes", {link["home"]: link.get("workspace") for link in links if "home" in link})
        for ending in _inbox_files(self._tx.home, "ran/*"):
            if ran := ending.get("ran"):
                self._tx.execute("UPDATE items SET acted_at = ? WHERE id = ?", ran["at"], ran["id"])
            if kept := ending.get("kept"):
                data = {"for": kept["for"]}
                self._tx.add_event(Kind.UNHEARD, MAIN, data, item=kept["id"], bulk=kept["answer"], at=kept["at"])


def _inbox_files(folder: str, pattern: str) -> list[Json]:
    paths = glob.glob(os.path.join(glob.escape(folder), INBOX, pattern))
    return [files.load_or_empty(path) for path in sorted(paths)]


def _rights(old: Json | None) -> Json | None:
    """Convert the rights of a delegated task.

    An unset MIRROR_RUN or MIRROR_FETCH now allows everything. The list of commands still withholds what it did before.
    """
    if not (old and old["allowed"].get("workspace")):
        return old
    defaults = {"MIRROR_RUN": ["any"], "MIRROR_FETCH": ["public"]}
    allowed = {name: old["allowed"].get(name) or default for name, default in defaults.items()}
    review = [f"review.{what}" for what in ("create", "edit", "move", "delete", "commit", "branch")]
    return {**old, "allowed": {**old["allowed"], **allowed}, "commands": [*old["commands"], *review]}


def _check(source: _Source) -> None:
    """Raise for a key whose value could not have come from Mirror Bot."""
    state, position = source.state, source.state.get("position")
    is_cell = isinstance(position, list) and [type(each) for each in position] == [int, int]
    validity = {
        "position": is_cell or not source.agent.in_team,
        "heading": state.get("heading") in ("N", "E", "S", "W") or not source.agent.in_team,
        "run": type(state["run"]) is int,
        "unfinished": all({"id", "command"} <= each.keys() for each in state.get("unfinished", [])),
        "pending": not state["pending"]
        or ("text" in state["pending"] and ("steps" in state["pending"] or "report" in state["pending"])),
    }
    for key, is_valid in validity.items():
        if not is_valid:
            raise files.damaged(source.state_path, f'"{key}" is missing or impossible')


def _finish_old_writes(source: _Source) -> None:
    """Finish what a kill may have cut short: the last commit's log lines, or the cost optimizer's final rename."""
    tail, owed = source.state.get("log_tail"), files.read_bytes(os.path.join(source.folder, ".mirror-log-owed"))
    log = os.path.join(source.folder, log_file.FILE)
    if tail and "id" in tail and owed == tail["id"].encode():
        log_file.finish_append(log, tail)
        os.unlink(os.path.join(source.folder, ".mirror-log-owed"))
    elif tail and os.path.exists(log) and tail["at"] <= os.path.getsize(log) < tail["at"] + len(tail["text"]):
        log_file.finish_append(log, tail)
    if not source.agent.in_team and (begun := source.state.get("approved")) and os.path.exists(begun["staged"]):
        files.rename(begun["staged"], begun["output"])


def _item_of(source: _Source, saved: Json, name: str) -> Item:
    old = source.whole(saved)
    if "command" not in old:  # a cost candidate of 0.9.1
        command = {"cmd": "write_cheaper", "file": old["output"]}
        shown = {"command": command, "title": old["text"], "body": old["report"], "format": "text", "effect": CHANGES}
        old = {"via": "cli", "layers": [], **old, "command": command, "steps": [], "calls": [shown]}
        old["mirror.calls"] = [{"owner": "(program)", "kind": TOOL}]
    has_previews = "mirror.calls" in old and "mirror.previews" not in old  # otherwise `calls` is a user's key
    dropped = {*(f"mirror.{key}" for key in _ITEM_KEYS.split()), *(["calls"] if has_previews else [])}
    record = _with_new_copy_names({key: value for key, value in old.items() if key not in dropped})
    if KEEP in record:
        record[KEEP] = list(map(_id_in, record[KEEP]))
    calls, is_batch = tuple(_calls_of(old, record)), "held" in old.get("mirror.calls", [{}])[0]
    for call in (each for each in calls if "mirror.folder" in each.record):
        record["mirror.folder"] = call.record["mirror.folder"]
    origin = origin_of(
        record,
        calls,
        is_batch,
        parents=old.get("mirror.agent", {}).get("for", []),
        caller=old.get("mirror.caller", ""),
        target=old.get("mirror.target"),
        is_aside=old["id"] in source.state.get("mirror.under_way", {}),
        stands_alone=bool(old.get("mirror.alone")),
        newest_layer=old.get("mirror.newest_layer", "device"),
        told=old.get("mirror.told", []),
    )
    item = Item(
        old["id"], source.agent.name, None, old.get("at", 0), origin, record=record, calls=calls, is_batch=is_batch
    )
    return replace(
        item, owner=old.get("mirror.owner"), digest=old.get("mirror.digest"), folder=f"{source.history}/{name}.copies"
    )


def _calls_of(old: Json, record: Json) -> Iterator[Call]:
    if "mirror.calls" not in old:  # up to 0.9.1 an item was one call, and its keys told which layer ran it
        title, _, body = old["text"].partition("\n")
        layer = next((layer for key, layer in _LAYER_BY_KEY if key in old), "")
        preview = Preview(title, body, effect=CHANGES if old["steps"] else ACTS)
        yield Call(1, old["command"], preview, layer, MOVE if old["steps"] == [old["command"]] else TOOL, record)
        return
    previews = old.get("mirror.previews") or old["calls"]
    for number, (shown, detail) in enumerate(zip(previews, old["mirror.calls"], strict=True), 1):
        preview = Preview(*(shown[key] for key in Preview._fields))
        if "held" in detail:  # a call of a batch
            command, held = shown["command"], _with_new_copy_names(detail["held"])
        else:
            command, held = old["command"], record
        yield Call(number, command, preview, detail["owner"], detail["kind"], held)


def _mark_of(started: Json) -> Json:
    mark = {"call": 1, **{key: value for key, value in started.items() if key != "item"}}
    if started.get("units", 0) > 1:
        unit = " ".join(map(str, started["unit"].values()))
        mark["where"] = f"{unit} (unit {started['units_made'] + 1} of {started['units']})"
    return mark


def _result_of(source: _Source, name: str, record: Json) -> Result:
    is_cut = record["length"] > len(record["output"])
    whole = files.read_bytes(source.path(f"{name}.{record['call']}.txt")) if is_cut else None
    return Result(
        record["outcome"],
        record["output"] if whole is None else whole.decode(errors="surrogatepass"),
        record["for_model"],
        was_made=not record.get("had_no_effect"),
        picture=f"{source.history}/{record['picture']}" if record.get("picture") else "",
        facts=record.get("facts", {}),
    )


def _calls_with_changes(path: str) -> list[Json]:
    calls: list[Json] = []
    for record in _json_lines(path):
        if "finished" in record:
            calls[-1].update(record)
        else:
            calls.append(record)
    return calls


def _with_new_copy_names(value: Any) -> Any:
    """Rename undo's copies from TIME-ID/FILE to ID/FILE, in a list of changes or in a record that has such a list."""
    if isinstance(value, dict):
        return {
            key: json.dumps(_with_new_copy_names(each)) if key == "mirror.changes" else each
            for key, each in value.items()
        }
    return [{**change, **{key: _id_in(change[key]) for key in ("old_copy", "new_copy")}} for change in value]


def _logged_decisions(path: str) -> dict[tuple[str, str], Json]:
    """Return the fields of the lines at the log's end, by their ID and event."""
    decisions = {}
    with suppress(OSError), open(path, "rb") as log:
        log.seek(max(os.path.getsize(path) - LOG_BYTES_READ, 0))
        for text in log.read().decode(errors="replace").split("\n")[:-1]:
            line = {"time": text.partition(" ")[0]}
            with suppress(ValueError, KeyError):
                for key, value in re.findall(r' (\w+)=("(?:\\.|[^"\\])*"|\S+)', text):
                    line[key] = json.loads(value) if value.startswith('"') else value
                _seconds_of(line["time"])  # the first line may be the end of a longer one
                decisions[line["id"], line["event"]] = line
    return decisions


def _added_up(one: Json, other: Json) -> Json:
    """Add two records of usage. A count that is `incomplete` and adds up to 0 is unknown, and becomes None."""
    incomplete = list(dict.fromkeys([*one["incomplete"], *other["incomplete"]]))
    sums = {key: round((one[key] or 0) + (other[key] or 0), 10) for key in one.keys() - {"incomplete"}}
    return {
        **one,
        **{key: None if key in incomplete and not value else value for key, value in sums.items()},
        "incomplete": incomplete,
    }


def _seconds_of(timestamp: str) -> float:
    return datetime.fromisoformat(timestamp.replace("Z", "+00:00")).timestamp()


def _name_of(record: Json) -> str:
    return item_name(record["id"], record.get("at", 0))


def _id_in(name: str) -> str:
    """Replace each TIME-ID in a name with the ID alone."""
    return re.sub(_NAME, r"\1", name)


def _json_lines(path: str) -> list[Json]:
    records = []
    for line in (files.read_bytes(path) or b"").splitlines():
        with suppress(ValueError):  # a line that a crash cut short
            records.append(json.loads(line))
    return [record for record in records if isinstance(record, dict)]
