"""Writing a home's database. All that is done through one `Transaction` is saved together, or not at all."""

import json
import os
import sqlite3
import time
from collections.abc import Collection, Sequence
from dataclasses import asdict, replace
from typing import Any

from mirrorbot.data.text import clip
from mirrorbot.lib import strictjson
from mirrorbot.lib.errors import Broken
from mirrorbot.lib.keys import Keys
from mirrorbot.lib.settings import MAIN
from mirrorbot.lib.types import Json
from mirrorbot.store import files, ids, log_file
from mirrorbot.store.database import Database
from mirrorbot.store.queries import History, content_of
from mirrorbot.store.records import (
    DENIED,
    DONE,
    DROPPED,
    GIVEN_UP,
    NO_TASK,
    OPEN,
    PENDING,
    PINNED,
    SHORT_OUTPUT,
    STOPPED,
    UNKNOWN,
    WITHDRAWN,
    Agent,
    Event,
    Item,
    Kind,
    Result,
    Task,
)

LONGEST_REPORT_SHOWN = 300
_ENDINGS = (
    (DONE, "has done"),
    (GIVEN_UP, "has given up"),
    (STOPPED, "was stopped by the person during"),
    (DROPPED, "no longer has"),
)


def to_json(value: object) -> str:
    """Return a value as the database stores it, or raise Broken."""
    try:
        return json.dumps(value, allow_nan=False, separators=(",", ":"))
    except (TypeError, ValueError) as error:
        raise Broken(f"nothing was saved: a layer put in something that is not JSON ({error})") from error


class Transaction(History):
    """Its queries see its own writes. The API keys are masked in all that it saves."""

    def __init__(self, database: Database, db: sqlite3.Connection, keys: Keys) -> None:
        super().__init__(database, db)
        self._connection, self._keys = db, keys
        self.log_lines: list[tuple[str, str]] = []
        """Pairs of an agent's folder and a line for its driver.log. They are appended after the commit."""
        self.claimed: list[str] = []
        self.problem: Broken | None = None
        """Set after the commit, if the log or the record of spent IDs could not be written."""

    def execute(self, statement: str, *arguments: Any) -> int:
        """Run a statement, and return the number of rows that it changed."""
        return self._connection.execute(statement, arguments).rowcount

    def _json(self, value: object) -> str:
        return to_json(self._keys.scrub(value))

    def set_meta(self, key: str, value: object) -> None:
        self.execute("INSERT OR REPLACE INTO meta VALUES (?, ?)", key, self._json(value))

    def log(self, agent: str, fields: Json, marker: str = "") -> None:
        found = None if agent == MAIN else self.agent(agent)
        if found or agent == MAIN:
            self.log_lines.append((found.folder if found else "", log_file.line(*self._keys.scrub((fields, marker)))))

    # Agents and their state

    def add_agent(self, agent: Agent) -> Agent:
        agent = replace(agent, serial=ids.new())
        self.execute("INSERT INTO agents VALUES (?, ?, '{}')", agent.name, self._json(asdict(agent)))
        return agent

    def update_agent(self, name: str, **changes: Any) -> None:
        if agent := self.agent(name):
            self.execute("UPDATE agents SET data = ? WHERE name = ?", self._json({**asdict(agent), **changes}), name)

    def remove_agent(self, name: str, with_history: bool) -> None:
        """Delete an agent, and perhaps its items. Its tasks stay either way, since a parent task refers to them."""
        self.leave_task(name, f"{name} was removed")
        self.execute("DELETE FROM agents WHERE name = ?", name)
        if with_history:
            (size,) = self._rows("SELECT total(size) FROM items WHERE agent = ?", name)[0]
            self.set_meta("size", self.meta("size", 0) - int(size))
            self.execute("DELETE FROM items WHERE agent = ?", name)
            # Undo must still know that it cannot take back the whole of a task.
            self.execute("DELETE FROM events WHERE agent = ? AND kind NOT IN (?, ?)", name, Kind.CHANGES, Kind.UNDONE)
            self.execute("UPDATE events SET bulk = NULL WHERE agent = ?", name)

    def save_state(self, agent: str, loaded: Json, base: Json, ours: Json, shared_keys: Collection[str]) -> None:
        """Save `ours`. If the state is no longer what was `loaded`, only the changes since `base` go on top of it."""
        own, shared = self.state_of(agent), self.meta("shared state", {})
        latest = {**own, **shared}
        new = ours if latest == loaded else strictjson.merge(base, ours, latest)
        new_shared = {key: value for key, value in new.items() if key in shared or key in shared_keys}
        new_own = {key: value for key, value in new.items() if key not in new_shared}
        if new_shared != shared:
            self.set_meta("shared state", new_shared)
        if new_own != own:
            self.execute("UPDATE agents SET state = ? WHERE name = ?", self._json(new_own), agent)

    # Events

    def add_event(
        self,
        kind: str,
        agent: str,
        data: Json,
        *,
        task: str | None = None,
        item: str | None = None,
        bulk: object = None,
        at: float | None = None,
        line: Json | None = None,
    ) -> None:
        """Save an event. If its data has a `label`, it shows in a conversation. `line` is added to driver.log."""
        if line:
            self.log(agent, line)
            data = {**data, "line": log_file.as_written(line)}
        text, large = self._json(data), None if bulk is None else self._json(bulk)
        shown_in = self._conversation_of(kind, agent, task, item) if "label" in data else None
        values = time.time() if at is None else at, kind, agent, task, item, shown_in, "line" in data, text, large
        self.execute("INSERT INTO events VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?)", *values)
        if item:
            self.execute("UPDATE items SET version = last_insert_rowid() WHERE id = ?", item)
            self.add_size(item, len(text) + len(large or ""))

    def _conversation_of(self, kind: str, agent: str, task: str | None, item: str | None) -> str | None:
        """Return the conversation that shows an event: that of its item's task, its own task, or the agent's latest."""
        if kind == Kind.CHAT:
            return task
        if item:
            task = self._rows("SELECT task FROM items WHERE id = ?", item)[0]["task"]
        elif not task and (holder := self.agent(agent)):
            task = holder.task
        return task if (found := self.task(task)) and found.text else NO_TASK

    def take_bulk(self, event: Event) -> Any:
        """Return an event's large part and remove it, so that only one caller gets it."""
        bulk = self.bulk(event)
        self.execute("UPDATE events SET bulk = NULL WHERE id = ?", event.id)
        return bulk

    def add_note(self, agent: str, kind: str, label: str, text: str = "", **more: object) -> None:
        """Show something between the items of the conversation. The model does not see it."""
        self.add_event(Kind.NOTE, agent, {"kind": kind, "label": label, "text": text, **more})

    def abridge(
        self, task: Task, turns: Sequence[object], through: int | None = None, is_abridged: bool = False
    ) -> None:
        """Make the transcript start with `turns`, which replace the events up to `through`, or all events so far."""
        self.execute("UPDATE events SET bulk = NULL WHERE task = ? AND kind = ?", task.id, Kind.ABRIDGED)
        data = {"through": through, "is_abridged": is_abridged}
        self.add_event(Kind.ABRIDGED, task.agent, data, task=task.id, bulk=turns)

    def add_sent(self, task: Task, data: Json, state: Json | None) -> None:
        """Note what a request has added to the transcript. Only the latest whole `state` is kept."""
        for last in self.events(Kind.SENT, task=task.id, last=1):
            self.take_bulk(last)
        self.add_event(Kind.SENT, task.agent, data, task=task.id, bulk=state)

    # Items

    def add_item(self, item: Item) -> None:
        self.execute(
            "INSERT INTO items VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, 0, 0, ?)",
            *(item.id, item.agent, item.task, item.at, item.status, item.owner, item.digest, item.is_awaited),
            *(self._json(item.mark), item.folder, item.acted_at, self._json(asdict(item.origin))),
        )
        content = content_of(item) if item.calls else None
        self.add_event(Kind.PROPOSED, item.agent, {"label": item.headline}, item=item.id, bulk=content, at=item.at)

    def revise(self, item: Item) -> None:
        """Replace the text that a pending item shows."""
        self.execute("UPDATE items SET origin = ? WHERE id = ?", self._json(asdict(item.origin)), item.id)
        self.add_event(Kind.PROPOSED, item.agent, {}, item=item.id, bulk=content_of(item))

    def set_awaited(self, id: str, is_awaited: bool) -> None:
        self.execute("UPDATE items SET is_awaited = ? WHERE id = ?", is_awaited, id)

    def claim(self, id: str) -> bool:
        """Move an item from pending to running. Of all who try, exactly one gets True."""
        is_ours = bool(self.execute("UPDATE items SET status = 'running' WHERE id = ? AND status = 'pending'", id))
        if is_ours:
            self.claimed.append(id)
        return is_ours

    def mark(self, id: str, mark: Json) -> bool:
        """Note which effect is about to start. Returns False if the item is no longer running."""
        return bool(self.execute("UPDATE items SET mark = ? WHERE id = ? AND status = 'running'", self._json(mark), id))

    def add_result(self, item: Item, number: int, result: Result) -> None:
        short = result._replace(output=result.short_output, reply=None, facts=dict(result.facts))
        fields = {key: value for key, value in short._asdict().items() if value != Result._field_defaults[key]}
        whole = result.output if len(result.output) > SHORT_OUTPUT else None
        self.add_event(Kind.RESULT, item.agent, {"call": number, "result": fields}, item=item.id, bulk=whole)

    def finish(self, item: Item, acted_at: float | None) -> None:
        """Save the end of an approved item, whose `results` and `ending` are filled in."""
        status = DONE if item.outcome == DONE else "failed"
        self.execute("UPDATE items SET status = ?, mark = '{}', acted_at = ? WHERE id = ?", status, acted_at, item.id)
        self.add_event(Kind.ENDED, item.agent, item.ending, task=item.task, item=item.id)
        self.add_size(item.id, files.size_of_folder(self.folder_of(item)))
        if not item.owner:
            self.update_agent(item.agent, last_ran=item.id)

    def finish_as_interrupted(self, item: Item) -> None:
        """End an item whose outcome is unknown, counting each call in doubt as failed."""
        interrupted = Result("failed", "[interrupted]\nIt may have run in part. Look before you repeat it.")
        for number, result in enumerate(item.results, 1):
            if result.outcome == UNKNOWN:
                self.add_result(item, number, interrupted)
                item.results[number - 1] = interrupted
        self.log(item.agent, {"cmd": item.command["cmd"], "id": item.id, "outcome": "interrupted"})
        self.finish(item, None)

    def discard(self, item: Item, decision: str, reason: str | None = None, **more: object) -> bool:
        """End a pending item as denied, replaced, dropped or withdrawn. Returns False if it was no longer pending."""
        status = DENIED if decision == DENIED else WITHDRAWN
        if not self.execute("UPDATE items SET status = ? WHERE id = ? AND status = 'pending'", status, item.id):
            return False
        line = {**item.origin.log_fields, "event": decision, "id": item.id, **({"reason": reason} if reason else {})}
        data = {"decision": decision, "reason": reason, **more}
        self.add_event(
            Kind.DISCARDED, item.agent, data, task=item.task, item=item.id, line=line if decision == status else None
        )
        self.add_size(item.id, files.size_of_folder(self.folder_of(item)))  # an approval may have failed half-way
        return True

    def withdraw_items_of(self, task: Task, reason: str) -> None:
        for item in self.open_items():
            if item.status == PENDING and item.goes_with(task.id):
                self.discard(item, WITHDRAWN, reason)

    def add_size(self, id: str, size: int) -> None:
        """Count bytes towards MIRROR_HISTORY_MB."""
        if size and self.execute("UPDATE items SET size = size + ? WHERE id = ?", size, id):
            self.execute(
                "INSERT INTO meta VALUES ('size', ?) ON CONFLICT (key) DO UPDATE SET value = value + ?", size, size
            )

    def set_pinned(self, id: str, is_pinned: bool) -> None:
        """A pinned item is never pruned."""
        others = [each for each in self.meta(PINNED, []) if each != id]
        self.set_meta(PINNED, [*others, id] if is_pinned else others)

    def drop_bulk(self, id: str) -> None:
        (size,) = self._rows("SELECT size FROM items WHERE id = ?", id)[0]
        self.add_size(id, -size)
        self.execute("DELETE FROM events WHERE item = ? AND kind = ?", id, Kind.RESULT)
        self.execute("UPDATE events SET bulk = NULL WHERE item = ?", id)

    # Tasks

    def save_task(self, task: Task) -> None:
        values = task.parent, task.status, self._json(asdict(task)), task.id
        if not self.execute("UPDATE tasks SET parent = ?, status = ?, data = ? WHERE id = ?", *values):
            self.execute("INSERT INTO tasks (parent, status, data, id) VALUES (?, ?, ?, ?)", *values)

    def update_task(self, id: str, **changes: Any) -> None:
        if task := self.task(id):
            self.save_task(replace(task, **changes))

    def begin_task(self, task: Task) -> None:
        self.leave_task(task.agent, "a new task has begun")
        self.save_task(task)
        self.update_agent(task.agent, task=task.id)

    def leave_task(self, name: str, reason: str) -> None:
        """Take an agent off its task. The task's pending item is withdrawn, and its workers are stopped."""
        agent = self.agent(name)
        if task := self.task(agent.task if agent else None):
            self.withdraw_items_of(task, reason)
            self.end_task(task.id, DROPPED)
            self.stop_children(task)
            self.update_agent(name, task=None)

    def end_task(self, id: str, status: str, closing: str | None = None, closed_by: str | None = None) -> None:
        """End a task if it is still open. Its parent is told in the same commit, and therefore exactly once."""
        if (task := self.task(id)) and task.is_open:
            self.save_task(task := replace(task, status=status, closing=closing, closed_by=closed_by))
            self.report(task)

    def stop_task(self, task: Task, label: str, with_parent: bool = False) -> None:
        self.withdraw_items_of(task, "its task was stopped")
        self.save_task(task := replace(task, status=STOPPED, stopped_with_parent=with_parent))
        self.add_note(task.agent, "run", label)
        self.log(task.agent, {"cmd": "task", "outcome": STOPPED})
        if not with_parent:
            self.report(task)
        self.stop_children(task)

    def resume_task(self, task: Task) -> None:
        self.add_note(task.agent, "run", "Resumed")
        self.log(task.agent, {"cmd": "task", "outcome": "resumed"})
        self.reopen_task(task.id)

    def reopen_task(self, id: str) -> None:
        """Reopen a task. The workers that were stopped with it resume too, unless they have another task by now."""
        self.update_task(id, status=OPEN, closing=None, closed_by=None, stopped_with_parent=False)
        for child in self.children(id):
            worker = self.agent(child.agent)
            if child.stopped_with_parent and worker and worker.task == child.id:
                self.resume_task(child)
            elif child.stopped_with_parent:
                self.save_task(child := replace(child, status=DROPPED, stopped_with_parent=False))
                self.report(child)

    def report(self, task: Task) -> None:
        """Tell the parent task how a delegated one has ended."""
        parent = self.task(task.parent)
        listener = self.agent(parent.agent) if parent else None
        if not (parent and listener and listener.task == parent.id):
            return
        words, label = task.closing or "", f"{task.agent} {dict(_ENDINGS)[task.status]} the task"
        shown = {"kind": "report", "label": label, "text": clip(words, LONGEST_REPORT_SHOWN)}
        about = {"worker": task.agent, "task": task.text, "outcome": task.status, "words": words}
        source = {key: task.delegation[key] for key in ("item", "call")}
        reports = [event.data for event in self.events(Kind.REPORT, task=parent.id)]
        earlier = "".join(
            f"{each['words']}\n\n" for each in reports if each["words"] and source.items() <= each.items()
        )
        self.add_event(Kind.REPORT, parent.agent, {**shown, **about, **source, "start": len(earlier)}, task=parent.id)
        self.log(parent.agent, {"cmd": "delegate", "agent": task.agent, "task": task.id, "outcome": task.status})
        if words and (item := self.find(source["item"])):  # stored as the call's output, for `more` to read
            self.add_result(item, source["call"], Result(output=earlier + words))

    def stop_children(self, task: Task) -> None:
        for child in self.children(task.id):
            if child.is_open:
                self.stop_task(child, f"Stopped, since {task.agent} no longer waits for it", with_parent=True)


def item_folder(home: str, agent: Agent, id: str, at: float) -> str:
    """Return the folder for a new item's files, relative to the team's home."""
    return f"{history_folder(home, agent)}/{item_name(id, at)}"


def history_folder(home: str, agent: Agent) -> str:
    """Return the folder that holds the folders of an agent's items, relative to the team's home."""
    name = "history"
    if os.path.isfile(os.path.join(home, agent.folder, name)):  # a file of the user's own
        name = ".mirror-history"
    return f"{agent.folder}/{name}" if agent.folder else name


def item_name(id: str, at: float) -> str:
    """Return TIME-ID, which names an item's files and sorts by time."""
    seconds, milliseconds = divmod(int(at * 1000), 1000)
    return f"{time.strftime('%Y%m%dT%H%M%S', time.gmtime(seconds))}{milliseconds:03}-{id}"
