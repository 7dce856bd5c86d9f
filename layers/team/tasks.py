"""The team's tasks: who works for whom, and stopping or resuming a branch of that tree."""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

from mirrorbot import BadInput, GateClosed, Json, Remedy, Report
from mirrorbot.data.text import brief
from mirrorbot.store import ids
from mirrorbot.store.queries import History
from mirrorbot.store.records import PENDING, RUNNING, STOPPED, UNKNOWN, WITHDRAWN, Item, Kind, Task
from mirrorbot.store.store import Store
from mirrorbot.store.transaction import Transaction
from mirrorbot.ui import task_list

MAX_DEPTH, MAX_AT_ONCE = 3, 8
ENDED_LISTED = 30  # the most ended tasks that are listed under one parent
PAUSED = "paused"  # open, with no item and no call under way

# In an agent's state: the ID of the task that waits for its workers, and of the last report that its model was sent.
RESTING, REPORTS_READ = "mirror.resting", "mirror.reports_read"


def unfinished_children(history: History, id: str) -> list[Task]:
    """Return the tasks that this one delegated and has had no report from: open, or stopped along with it."""
    return [task for task in history.children(id) if task.is_open or task.stopped_with_parent]


def count_open_delegations(history: History) -> int:
    return len([task for task in _latest_tasks(history) if task.parent and task.is_open])


def is_free(history: History, name: str) -> bool:
    agent = history.agent(name)
    task = history.task(agent.task if agent else None)
    has_an_item = any(item.agent == name and not item.owner for item in history.open_items())
    return bool(agent) and not (has_an_item or (task and task.text and task.is_open))


def latest_report(history: History, id: str) -> int:
    return next((event.id for event in history.events(Kind.REPORT, task=id, last=1)), 0)


def is_waiting_for_workers(history: History, state: Json, id: str) -> bool:
    return state.get(RESTING) == id and latest_report(history, id) <= state.get(REPORTS_READ, 0)


def withdraw_parents_wait(tx: Transaction, task: Task) -> None:
    """Withdraw the parent's pending `wait`, if any, since the task that it would wait for has ended."""
    for item in tx.open_items():
        if task.parent and item.task == task.parent and tx.complete(item).record.get("command") == {"cmd": "wait"}:
            tx.discard(item, WITHDRAWN, f"{task.agent} has ended its task")


def _latest_tasks(history: History) -> list[Task]:
    """Each agent's latest task, if it has a text."""
    return [task for agent in history.agents().values() if (task := history.task(agent.task)) and task.text]


# The tree


class TaskRow(NamedTuple):
    id: str
    agent: str
    text: str
    state: str
    depth: int
    parent: str | None
    is_open: bool = False
    is_latest: bool = False
    """Whether it is still its agent's latest task."""


def tree(history: History) -> list[TaskRow]:
    """List the tasks, each followed by those it delegated. A finished worker is left out once its parent moves on."""
    with history.frozen() as history:
        agents, latest = history.agents(), {task.id: task for task in _latest_tasks(history)}
        tops = [task for task in latest.values() if task.parent not in latest]
        shown = [task for task in tops if not (agents[task.agent].is_worker and is_free(history, task.agent))]
        items = {item.agent: item for item in reversed(history.open_items()) if not item.owner}
        states = {id: _state_of(history, task, items.get(task.agent)) for id, task in latest.items()}
        return [row for task in shown for row in _branch(history, task, states, 0)]


def branch_of(top: TaskRow, rows: list[TaskRow]) -> list[TaskRow]:
    """Return a row and its descendants."""
    return [top, *itertools.takewhile(lambda each: each.depth > top.depth, rows[rows.index(top) + 1 :])]


def _branch(history: History, task: Task, states: dict[str, str], depth: int) -> Iterator[TaskRow]:
    """Yield the rows of a task and its descendants. `states` has the state of each agent's latest task, by ID."""
    is_latest, parent = task.id in states, task.parent if depth else None
    state = states.get(task.id) or task_list.outcome_of(task)
    yield TaskRow(task.id, task.agent, task.text or "", state, depth, parent, task.is_open, is_latest)
    children = history.children(task.id) if is_latest else []
    too_old = [child.id for child in children if child.id not in states][:-ENDED_LISTED]
    for child in children:
        if child.id not in too_old:
            yield from _branch(history, child, states, depth + 1)


def _state_of(history: History, task: Task, open_item: Item | None) -> str:
    if open_item and not history.complete(open_item).was_cut_short_in_a_draft:
        return {RUNNING: "running", UNKNOWN: "in doubt", PENDING: "waits for you"}[open_item.status]
    if not task.is_open:
        return task_list.outcome_of(task)
    if history.is_asking(task.agent):
        return "thinking"
    return "waits for its workers" if is_waiting_for_workers(history, history.state_of(task.agent), task.id) else PAUSED


# The verb `tasks`


def is_team_task(history: History, id: str) -> bool:
    """Return whether `id` names a task that `resume` below handles, rather than an earlier task of the person's."""
    named = _matching(tree(history), id)
    return any(row.is_open or row.state == STOPPED or row.agent == id or row.parent for row in named)


def stop(store: Store, id: str) -> Report:
    task, branch = _find(store.history, id)
    stopped = [row.agent for row in branch if row.is_open]
    if task.is_open:
        for agent in stopped:
            store.halt(agent)
            store.halt_programs(agent)
    with store.transaction() as tx:
        task, _ = _find(tx, task.id)
        if not task.is_open:
            raise GateClosed(f"{task.id} is over already: {task_list.outcome_of(task)}")
        tx.stop_task(task, "Stopped")
        withdraw_parents_wait(tx, task)
    return Report(f"stopped {', '.join(stopped)}", {"wakes": [], "next_step": f"tasks resume {task.id}   (to go on)"})


def resume(store: Store, id: str) -> Report:
    """Reopen a stopped task. A paused one, as after a restart, needs no change: the page only asks its model."""
    _find(store.history, id)  # fail before the transaction, which would write to a home that has no tasks
    with store.transaction() as tx:
        task, branch = _find(tx, id)
        if task.status == STOPPED:
            _require_room(tx, task, [row for row in branch if row.state == STOPPED and row.parent])
            tx.resume_task(task)
        elif not task.is_open:
            remedy = Remedy(f"follow up on it with `say --reopen TEXT --agent {task.agent}`", "task")
            raise GateClosed(f"{task.id} is closed", remedy)
        paused = [row.agent for row in _find(tx, task.id)[1] if row.state == PAUSED]
    return Report(f"resumed {task.agent}", {"wakes": paused, "next_step": "drive"})


def _require_room(tx: Transaction, task: Task, returning: list[TaskRow]) -> None:
    parent = tx.task(task.parent)
    holder = tx.agent(parent.agent) if parent else None
    if task.parents and not (holder and holder.task == task.parent):
        raise GateClosed(f"{task.parents[0]}, who gave that task, has moved on")
    if parent and parent.status == STOPPED:
        raise GateClosed(f"{parent.agent}, who gave that task, is stopped too", "resume that one")
    if count_open_delegations(tx) + len(returning) > MAX_AT_ONCE:
        raise GateClosed(f"at most {MAX_AT_ONCE} delegated tasks are open at once", "wait for one to close")


def _matching(rows: list[TaskRow], id: str) -> list[TaskRow]:
    return [row for row in rows if ids.names(id, row.id) or (row.agent == id and row.is_latest)]


def _find(history: History, id: str) -> tuple[Task, list[TaskRow]]:
    """Find a task by its ID or its agent's name. Return it with its row and those of its descendants."""
    rows = tree(history)
    found = _matching(rows, id)
    if len(found) != 1 or not (task := history.task(found[0].id)):
        raise BadInput(f"{brief(id)} names no task", Remedy("give an ID from `tasks`, or its agent's name", "look"))
    if not found[0].is_latest:
        raise GateClosed(f"{task.id} is not in its agent's hands: {found[0].state}")
    return task, branch_of(found[0], rows)
