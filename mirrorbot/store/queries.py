"""Reading a home's database. Layers get this as `s.history`. Nothing here writes, or waits for a running item."""

import json
import os
import re
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

from mirrorbot.data.text import brief
from mirrorbot.lib.errors import BadInput, Remedy
from mirrorbot.lib.settings import MAIN
from mirrorbot.lib.types import Json
from mirrorbot.store import files, ids, locks
from mirrorbot.store.database import Database
from mirrorbot.store.records import (
    PENDING,
    RUNNING,
    UNKNOWN,
    WITHDRAWN,
    Agent,
    Call,
    Event,
    Item,
    Kind,
    Origin,
    Preview,
    Result,
    Task,
)

OWNER_HAS_ENDED = "the process that offered it has ended"
_EVENT = "SELECT id, at, kind, agent, task, item, data, typeof(bulk) != 'null' AS has_bulk FROM events"
_PICTURE = r"([\w.-]+/)*[\w-]*\.?[0-9a-f]{8}\.(png|jpeg|gif|webp)"


@dataclass(frozen=True)
class Snapshot:
    """All that an operation starts from, read in one transaction."""

    agent: Agent
    own_state: Json
    shared_state: Json
    """The keys that the whole team has in common, such as the pose and the tokens."""
    task: Task | None = None
    open_items: Sequence[Item] = ()
    has_team: bool = False


class History:
    def __init__(self, database: Database, db: sqlite3.Connection | None = None) -> None:
        self._database, self._db = database, db
        self.home = database.home
        self.spent = ids.Spent(self.home)

    @contextmanager
    def frozen(self) -> Iterator["History"]:
        """Yield a view in which all queries see the same moment. Writers wait for it, so keep it short."""
        if self._db or not self._database.exists():
            yield self
        else:
            with self._database.reading() as db:
                yield History(self._database, db)

    def _rows(self, query: str, *arguments: Any) -> list[sqlite3.Row]:
        with self.frozen() as history:
            return history._db.execute(query, arguments).fetchall() if history._db else []

    def meta(self, key: str, default: Any = None) -> Any:
        rows = self._rows("SELECT value FROM meta WHERE key = ?", key)
        return json.loads(rows[0]["value"]) if rows else default

    # Agents and tasks

    def snapshot(self, agent: Agent) -> Snapshot:
        """Read what an operation starts from. `agent` is used as it is if none of that name is stored."""
        with self.frozen() as history:
            agent = history.agent(agent.name) or agent
            return Snapshot(
                agent,
                history.state_of(agent.name),
                history.meta("shared state", {}),
                history.task(agent.task),
                [item for item in history.open_items() if item.agent == agent.name],
                history._has_team(),
            )

    def _has_team(self) -> bool:
        """Return whether the team has an agent besides the main one. Rows are read only until one is found."""
        rows = self._db.execute("SELECT data FROM agents WHERE name != ?", [MAIN]) if self._db else ()
        return any(Agent(**json.loads(row["data"])).in_team for row in rows)

    def agents(self, with_queues: bool = False) -> dict[str, Agent]:
        """Return the agents by name: the main one, then those that a person made, then the workers, oldest first."""
        found = (Agent(**json.loads(row["data"])) for row in self._rows("SELECT data FROM agents"))
        ordered = sorted(
            found, key=lambda it: (bool(it.folder), len(it.name) if it.is_worker else 0, it.name.casefold())
        )
        return {agent.name: agent for agent in ordered if agent.in_team or with_queues}

    def agent(self, name: str) -> Agent | None:
        rows = self._rows("SELECT data FROM agents WHERE name = ?", name)
        return Agent(**json.loads(rows[0]["data"])) if rows else None

    def state_of(self, agent: str) -> Json:
        """Return the agent's own keys of the state, without the shared ones."""
        rows = self._rows("SELECT state FROM agents WHERE name = ?", agent)
        return dict(json.loads(rows[0]["state"])) if rows else {}

    def task(self, id: str | None) -> Task | None:
        return next(iter(self._tasks("id = ?", id)), None) if id else None

    def children(self, id: str) -> list[Task]:
        """Return the tasks that this one has delegated, oldest first."""
        return self._tasks("parent = ? ORDER BY rowid", id)

    def tasks(self) -> list[Task]:
        """Return all tasks that have a text, oldest first."""
        return [task for task in self._tasks("1 ORDER BY rowid") if task.text]

    def find_task(self, given: str) -> Task:
        """Return the task with this ID or prefix of an ID, or raise BadInput."""
        found = [task for task in self.tasks() if ids.names(given, task.id)]
        if len(found) != 1:
            remedy = Remedy("give six or more digits of an ID from `tasks`", "look")
            raise BadInput(f"{brief(given)} names no task", remedy)
        return found[0]

    def root_of(self, task: Task) -> Task:
        """Return the person's own task from which this one was delegated, which may be the task itself."""
        parent = self.task(task.parent)
        return self.root_of(parent) if parent else task

    def family(self, id: str) -> list[str]:
        """Return the IDs of a task and of all its descendants."""
        return [id, *(each for child in self.children(id) for each in self.family(child.id))]

    def is_asking(self, agent: str) -> bool:
        """Whether the model is being asked for this agent's next item just now."""
        return locks.is_held(self.lock_path(f"{agent}.ask"))

    def is_chatting(self, agent: str) -> bool:
        return locks.is_held(self.lock_path(f"{agent}.chat"))

    def waits_for_the_person(self, item: Item) -> bool:
        """Return whether an item needs the person. A draft's item does not, while the draft may still run it."""
        if item.status == UNKNOWN:
            return not self.complete(item).was_cut_short_in_a_draft
        is_the_models = item.origin.by == "model"
        return item.status == PENDING and not (is_the_models and locks.is_held(self.lock_path(f"{item.agent}.draft")))

    def _tasks(self, condition: str, *arguments: Any) -> list[Task]:
        return [
            Task(**json.loads(row["data"]))
            for row in self._rows(f"SELECT data FROM tasks WHERE {condition}", *arguments)
        ]

    # Items. Those in lists lack their calls and results until they are passed to `complete`.

    def item(self, id: str | None, whole_outputs: bool = False) -> Item | None:
        """Return the complete item with exactly this ID."""
        with self.frozen() as history:
            found = history._items("id = ?", id) if id else []
            return history.complete(found[0], whole_outputs) if found else None

    def find(self, given: str) -> Item | None:
        """Return the item with this ID or prefix of an ID. Raise BadInput if several match."""
        if not re.fullmatch("[0-9a-fA-F]+", given):
            return None
        start = given.lower()
        candidates = self._items("id >= ? AND id < ? LIMIT 2", start, start + "g")
        found = [item for item in candidates if ids.names(given, item.id)]
        if len(found) > 1 and found[0].id != start:
            raise BadInput(f"{brief(given)} names several items", "give more of the ID")
        return found[0] if found else None

    def open_items(self) -> list[Item]:
        """Return every agent's items that are stored as pending or running, oldest first."""
        return sorted(self._items("status IN ('pending', 'running')"), key=lambda item: item.at)

    def latest_items(self, agent: str, count: int) -> list[Item]:
        """Return an agent's latest items, oldest first."""
        return self._items("agent = ? ORDER BY rowid DESC LIMIT ?", agent, min(count, 2**62))[::-1]

    def same_calls(self, digest: str, count: int) -> list[Item]:
        """Return the latest owned items that make this call, newest first."""
        return self._items("digest = ? ORDER BY rowid DESC LIMIT ?", digest, count)

    def latest_run(self, digest: str) -> Item | None:
        """Return the last owned item that made this call and may have had an effect."""
        found = self._items("digest = ? AND acted_at IS NOT NULL ORDER BY acted_at DESC LIMIT 1", digest)
        return found[0] if found else None

    def sizes(self, over: float) -> dict[str, int]:
        """Return the size in bytes of each item that is larger than `over`, by ID and oldest first."""
        rows = self._rows("SELECT rowid, id, size FROM items WHERE size > ?", over)
        return {id: size for _, id, size in sorted(map(tuple, rows))}

    def latest_with_changes(self, count: int) -> list[str]:
        """Return the IDs of the latest items that changed files, newest first."""
        found: list[str] = []
        before = 2**62
        query = "SELECT id, item FROM events WHERE kind = ? AND id < ? AND item != ? ORDER BY id DESC LIMIT 1"
        with self.frozen() as history:
            while len(found) < count and (
                rows := history._rows(query, Kind.CHANGES, before, found[-1] if found else "")
            ):
                before, id = rows[0]
                found.append(id)
        return found

    def summaries(self, item_ids: Sequence[str]) -> dict[str, Item]:
        """Return these items by ID, without their calls and results."""
        with self.frozen() as history:
            return {item.id: item for id in item_ids for item in history._items("id = ?", id)}

    def complete(self, item: Item, whole_outputs: bool = False, until: int | None = None) -> Item:
        """Return the item with its calls, decision and results filled in from its events, up to the event `until`."""
        item, results = replace(item), {}
        with self.frozen() as history:
            for event in history.events(item=item.id):
                if event.id > (until or item.version):
                    break
                if event.kind == Kind.PROPOSED and event.has_bulk:
                    _fill_in_calls(item, history.bulk(event))
                elif event.kind == Kind.RESULT:
                    whole = {"output": history.bulk(event)} if whole_outputs and event.has_bulk else {}
                    results[event.data["call"]] = Result(**{**event.data["result"], **whole})
                elif event.kind in (Kind.APPROVED, Kind.DISCARDED):
                    item.decision = {**event.data, "at": event.at}
                elif event.kind == Kind.ENDED:
                    item.ending = event.data
                elif event.kind == Kind.RESOLVED:
                    item.resolution = {**event.data, "at": event.at}
        if item.status == WITHDRAWN and not item.decision:
            item.decision = {"decision": WITHDRAWN, "reason": OWNER_HAS_ENDED}
        if item.decision.get("decision") == "approved":
            item.results = list(_all_results(item, results))
        return item

    def why_spent(self, item: Item) -> str | None:
        """Return why a pending item can no longer be approved whatever its calls are, or None."""
        if self.spent.has(item.id, ids.RAN):
            return "it already ran or was started, and an earlier copy of the database has brought it back"
        if item.origin.expires and self.spent.has_expired(item.id, item.at, item.origin.expires):
            return "it has expired (MIRROR_TTL), or the clock was set back"
        return None

    def folder_of(self, item: Item) -> str:
        return os.path.join(self.home, item.folder)

    def picture(self, path: str) -> bytes | None:
        """Return a result's picture. `path` may come from a browser, so a path to any other file gives None."""
        is_ours = re.fullmatch(_PICTURE, path) and "history/" in path and ".." not in path
        return files.read_bytes(os.path.join(self.home, path)) if is_ours else None

    def lock_path(self, name: str) -> str:
        return os.path.join(self._database.folder, "locks", name)

    def _items(self, condition: str, *arguments: Any) -> list[Item]:
        # The locks are probed inside the transaction, so no item can end between reading its row and its lock.
        with self.frozen() as history:
            return [self._item_of(row) for row in history._rows(f"SELECT * FROM items WHERE {condition}", *arguments)]

    def _item_of(self, row: sqlite3.Row) -> Item:
        plain = ("id", "agent", "task", "at", "status", "owner", "digest", "folder", "acted_at", "version")
        item = Item(
            **{key: row[key] for key in plain},
            origin=Origin(**json.loads(row["origin"])),
            is_awaited=bool(row["is_awaited"]),
            mark=json.loads(row["mark"]),
        )
        if item.status == RUNNING and not locks.is_held(self.lock_path(f"{item.id}.run")):
            item.status = UNKNOWN
        if item.status == PENDING and item.owner and not locks.is_held(self.lock_path(f"{item.owner}.owner")):
            item.status = WITHDRAWN
        return item

    # Events

    def events(self, *kinds: str, after: int = 0, last: int | None = None, **columns: str | None) -> list[Event]:
        """Return events of these kinds, oldest first, or only the `last` few of them.

        `columns` may filter by `id`, `agent`, `task` or `item`.
        """
        conditions = [f"{column} {'IS' if value is None else '='} ?" for column, value in columns.items()]
        if kinds:  # the plus keeps SQLite off the index of kinds, since an item's own events are far fewer
            conditions.append(f"{'+kind' if 'item' in columns else 'kind'} IN ({', '.join('?' * len(kinds))})")
        return self._events(" AND ".join([*conditions, "id > ?"]), [*columns.values(), *kinds, after], last)

    def conversation(self, agent: str, count: int, task: str | None = None) -> list[Event]:
        """Return the latest events that a person sees as entries: proposals, messages, refusals and reports.

        With `task`, only those of that task or chat. NO_TASK means those that belong to no task that has a text.
        """
        if task is None:
            return self._events("shown_in IS NOT NULL AND agent = ?", [agent], count)
        return self._events("shown_in = ? AND agent = ?", [task, agent], count)

    def decisions(self, agent: str, count: int) -> list[Json]:
        """Return the fields of the log lines of the latest approvals, denials, refusals and resolutions."""
        return [event.data["line"] for event in self._events("is_logged AND agent = ?", [agent], max(count, 0))]

    def bulk(self, event: Event) -> Any:
        """Return the event's large part, or None."""
        rows = self._rows("SELECT bulk FROM events WHERE id = ? AND bulk IS NOT NULL", event.id)
        return json.loads(rows[0]["bulk"]) if rows else None

    def _events(self, condition: str, arguments: list[Any], last: int | None) -> list[Event]:
        rows = self._rows(
            f"{_EVENT} WHERE {condition} ORDER BY id DESC LIMIT ?", *arguments, -1 if last is None else last
        )
        return [Event(**{**row, "data": json.loads(row["data"])}) for row in map(dict, reversed(rows))]


def content_of(item: Item) -> Json:
    """Return the bulk of an item's `proposed` event: exactly what the person is shown, and what will run."""
    calls = [
        {
            "preview": call.preview,
            "layer": call.layer,
            "kind": call.kind,
            **({"command": call.command, "record": call.record} if item.is_batch else {}),
        }
        for call in item.calls
    ]
    return {"record": item.record, "calls": calls, "is_batch": item.is_batch}


def _fill_in_calls(item: Item, content: Json) -> None:
    item.record, item.is_batch = content["record"], content["is_batch"]
    lone = {"command": item.record["command"], "record": item.record}
    item.calls = tuple(
        Call(number=number, **{**lone, **saved, "preview": Preview(*saved["preview"])})
        for number, saved in enumerate(content["calls"], 1)
    )


def _all_results(item: Item, saved: dict[int, Result]) -> Iterator[Result]:
    skipped = set(item.decision.get("skipped", ()))
    first: int = item.mark.get("call", 1)
    in_flight = range(first, item.mark.get("through", first) + 1) if item.status in (RUNNING, UNKNOWN) else ()
    for call in item.calls:
        if call.number in skipped:
            yield Result("skipped")
        elif call.number in in_flight:
            yield Result(UNKNOWN)
        else:
            yield saved.get(call.number, Result("not-run"))
