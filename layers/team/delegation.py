"""The commands `delegate` and `wait`."""

import time
from dataclasses import replace

from . import agents, rights, tasks
from .tasks import MAX_AT_ONCE, MAX_DEPTH
from mirrorbot import Json, Preview, Refused, Result
from mirrorbot.data.text import brief, did_you_mean, escape
from mirrorbot.lib.errors import GIVE_A_TASK
from mirrorbot.plugin.commands import READS, SUCCESS
from mirrorbot.plugin.context import Approving, Context, Proposing
from mirrorbot.store import ids
from mirrorbot.store.records import DROPPED, STOPPED, Task
from mirrorbot.store.transaction import Transaction

LONGEST_TASK, LONGEST_TITLE = 4000, 200
TERMS = "mirror.terms"  # in a call's item: the parent's task, and its rights


def is_possible(s: Proposing) -> bool:
    return "steer" in s.layer_names and bool(s.task or s.settings.get("MIRROR_GOAL"))


def parents_of(s: Context) -> list[str]:
    return s.current_task.parents if s.current_task else []


def preview(s: Proposing, command: Json) -> Preview:
    if command["cmd"] == "wait":
        workers = [task.agent for task in tasks.unfinished_children(s.history, s.task_id)]
        if not workers and "planned" not in s.scratch:
            raise Refused("no worker of yours is working, so there is nothing to wait for")
        return Preview(f"wait for {', '.join(workers) or 'its workers'}", effect=READS)
    if not is_possible(s):
        raise Refused("delegate needs a task, and the steer layer", GIVE_A_TASK)
    if not (task := command["task"].strip()):
        raise Refused("the task is empty")
    _require_room(s, command, s.scratch.setdefault("planned", []))
    s.item[TERMS] = {"task": s.task, "rights": rights.for_a_worker(s)}
    title = f"delegate to {command.get('agent') or 'a new worker'}:"
    is_short = len(task) <= LONGEST_TITLE and "\n" not in task
    # Like a read, it only sends text to a model. Whatever the worker then wants to change is an item of its own.
    return Preview(f"{title} {task}", effect=READS) if is_short else Preview(title, task, effect=READS)


def recheck(s: Approving, command: Json) -> str | None:
    if command["cmd"] == "wait":
        return None
    if s.item[TERMS]["task"] != s.task or not s.task_id:
        return "the task has changed"
    s.take_turn("delegating")  # otherwise two parents could both take the same agent, or the last free slot
    try:
        _require_room(s, command, s.scratch.setdefault("planned", []) if s.is_rehearsal else _not_yet_saved(s))
    except Refused as error:
        return str(error)
    return None


def run(s: Approving, command: Json) -> Result:
    if command["cmd"] == "delegate":
        task = _delegate(s, command)
        s.state[tasks.RESTING] = s.task_id
        return Result(output=f"{task.agent} has the task")
    if _not_yet_saved(s) or tasks.unfinished_children(s.history, s.task_id):
        s.state[tasks.RESTING] = s.task_id
    return Result(output="")


def warn_if_it_closes(item: Json, s: Proposing) -> None:
    command = item["command"]
    last = command.get("calls", [command])[-1] if command["cmd"] == "batch" else command
    closes = last["cmd"] in s.table and s.table[last["cmd"]].kind == SUCCESS
    if closes and (count := len(tasks.unfinished_children(s.history, s.task_id)) + len(s.scratch.get("planned", ()))):
        s.tell(f"WARNING: it closes its task without waiting for {count} that it has delegated")


def _require_room(s: Context, command: Json, earlier: list[str | None]) -> None:
    """Refuse a delegation that is not possible now. Otherwise add its agent to `earlier`, the batch's so far."""
    name, parents = command.get("agent") or None, parents_of(s)
    if name in (s.agent.name, *parents):
        whose = "you" if name == s.agent.name else "waiting for you"
        raise Refused(f"that would be a circle, since {escape(name or '')} is {whose}; do it yourself, or ask another")
    if len(parents) >= MAX_DEPTH:
        raise Refused(f"tasks are handed on at most {MAX_DEPTH} deep; do it yourself")
    named = agents.named(s.history)
    way_out = 'leave "agent" out for a new worker'
    if name and name not in named:
        raise Refused(escape(f"there is no agent {brief(name)}{did_you_mean(name, named)}; {way_out}"))
    if name and (name in earlier or not tasks.is_free(s.history, name)):
        raise Refused(f"{name} is busy with another task; wait for it, or {way_out}")
    if tasks.count_open_delegations(s.history) + len(earlier) >= MAX_AT_ONCE:
        raise Refused(f"at most {MAX_AT_ONCE} delegated tasks are open at once; wait for one to close")
    earlier.append(name)


def _not_yet_saved(s: Context) -> list[str | None]:
    """Return the agents that this item's earlier calls delegated to, where that is not yet committed."""
    return [task.agent for task in s.scratch.get("delegated", ()) if not s.history.task(task.id)]


def _delegate(s: Approving, command: Json) -> Task:
    name, text = command.get("agent") or agents.add_worker(s), command["task"].strip()
    source = {"item": s.approved.id, "call": s.call_number, "rights": s.item[TERMS]["rights"]}
    flags = s.current_task.model_flags if s.current_task else {}
    task = Task(ids.new(), name, text, time.time(), subject=s.subject_for(text), model_flags=flags)
    task = replace(task, parent=s.task_id, parents=[s.agent.name, *parents_of(s)], delegation=source)
    s.scratch.setdefault("delegated", []).append(task)
    s.on_commit(lambda tx: _begin(tx, task))
    return task


def _begin(tx: Transaction, task: Task) -> None:
    """Start the task, unless the person has given its agent another one or stopped its parent since the recheck."""
    if not tasks.is_free(tx, task.agent):
        tx.save_task(task)
        tx.end_task(task.id, DROPPED)
        return
    tx.begin_task(task)
    tx.add_note(task.agent, "words", f"Task from {task.parents[0]}", task.text or "")
    tx.log(task.agent, {"cmd": "task", "by": task.parents[0], "text": task.text})
    if (parent := tx.task(task.parent)) and parent.status in (STOPPED, DROPPED):
        tx.stop_children(parent)
