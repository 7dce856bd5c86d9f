"""The verb `tasks`: the tree of who does what for whom, and stopping or resuming a branch of it."""

import hashlib
import itertools
import json
from collections.abc import Iterator
from typing import NamedTuple

from . import handing_over, members
from .members import MAX_AT_ONCE, Given, Member
from mirrorbot import Json
from mirrorbot.data.text import brief, clip, escape
from mirrorbot.gate.home import Home
from mirrorbot.gate.operation import Operation
from mirrorbot.gate.parts import Parts
from mirrorbot.lib.errors import BadInput, GateClosed
from mirrorbot.plugin.verbs import Report
from mirrorbot.store import agents, ids
from mirrorbot.store.state import RESTING, STOPPED

IDLE = "paused"  # open, with no item and no call under way


class Task(NamedTuple):
    id: str
    agent: str
    text: str
    state: str
    depth: int
    parent: str | None
    is_open: bool = False
    is_in_hand: bool = False
    """Whether its agent has had no other since."""


def tree(parts: Parts) -> list[Task]:
    """Each is followed by those that it has given. A temporary worker's is left out once its giver has moved on."""
    team = members.everyone(parts)
    given = {id for member in team.values() if member.task for id in member.given}
    tops = [each for each in team.values() if each.task and each.task.get("id") not in given]
    shown = [each for each in tops if not (agents.is_a_worker(each.name) and each.is_free)]
    return [task for member in shown for task in _branch(member, team, 0, None)]


def paused_beside(parts: Parts) -> list[str]:
    return [each.agent for each in tree(parts) if each.state == IDLE and each.agent != parts.settings.agent]


def _branch(member: Member, team: dict[str, Member], depth: int, parent: str | None) -> Iterator[Task]:
    id = _id_of(member)
    yield Task(id, member.name, member.task["text"], _state_of(member), depth, parent, member.is_open, True)
    for given in member.given.values():
        worker = team.get(given.agent)
        if worker and worker.task.get("id") == given.id:
            yield from _branch(worker, team, depth + 1, id)
        else:
            yield Task(given.id, given.agent, given.text, _state_elsewhere(given, worker), depth + 1, id)


def _id_of(member: Member) -> str:
    """A person's own task has no ID in its state."""
    identity = json.dumps([member.name, member.state["run"], member.task["text"]])
    return str(member.task.get("id") or hashlib.sha256(identity.encode()).hexdigest()[:10])


def _state_of(member: Member) -> str:
    store = member.parts.store
    if member.state["started"]:
        return "running" if store.glance()[1] else "in doubt"
    if member.state["pending"]:
        return "waits for you"
    if outcome := member.task["outcome"]:
        return str(outcome).replace("give_up", "given up")
    if store.is_asking():
        return "thinking"
    return "waits for its workers" if member.state.get(RESTING) else IDLE


def _state_elsewhere(given: Given, worker: Member | None) -> str:
    return (given.outcome or ("waits its turn" if worker else "in a damaged home")).replace("give_up", "given up")


def listing(parts: Parts) -> Report:
    tasks = tree(parts)
    lines = [
        f"{'  ' * each.depth}{each.id} {each.agent}, {each.state}: {clip(escape(each.text), 100)}" for each in tasks
    ]
    keys: Json = {
        "tasks": [each._asdict() for each in tasks],
        "next_step": "drive" if any(each.is_open for each in tasks) else "",
    }
    return Report("\n".join(lines) or "there is no task; give one with `task TEXT`", keys)


def stop(parts: Parts, id: str) -> Report:
    task, branch = _find(parts, id)
    home = parts.of_agent(task.agent)
    if task.is_open:
        home.store.ask_to_halt()
    with Home(home).writing(Operation, patient=True) as s:
        member = _still(s, task)
        if not member.is_open:
            raise GateClosed(f"{task.id} is over already: {_state_of(member)}")
        handing_over.stop(s, "Stopped")
        if member.givers:
            members.note_the_ending(s)
        s.commit()
    handing_over.catch_up(parts, halts=True)
    stopped = [each.agent for each in branch if each.is_open]
    return Report(f"stopped {', '.join(stopped)}", {"wakes": [], "next_step": f"tasks resume {task.id}   (to go on)"})


def resume(parts: Parts, id: str) -> Report:
    """One that is merely idle, as after a restart, needs no change: the page only has to ask its model."""
    task, branch = _find(parts, id)
    with Home(parts.of_agent(task.agent)).writing(Operation) as s:
        if (member := _still(s, task)).is_stopped:
            _require_room(member, [each for each in branch if each.state == STOPPED and each.parent])
            handing_over.resume(s)
            s.commit()
        elif not member.is_open:
            raise GateClosed(f"{task.id} is closed; follow up on it with `say --reopen TEXT --agent {task.agent}`")
    handing_over.catch_up(parts)
    idle = [each.agent for each in _find(parts, task.id)[1] if each.state == IDLE]
    return Report(f"resumed {task.agent}", {"wakes": idle, "next_step": "drive"})


def _require_room(member: Member, returning: list[Task]) -> None:
    giver = member.other(member.givers[0]) if member.givers else None
    if member.givers and not (giver and member.task["id"] in giver.given):
        raise GateClosed(f"{member.givers[0]}, who gave that task, has moved on")
    if giver and giver.is_stopped:
        raise GateClosed(f"{giver.name}, who gave that task, is stopped too; resume that one")
    if members.count_at_work(members.everyone(member.parts)) + len(returning) > MAX_AT_ONCE:
        raise GateClosed(f"at most {MAX_AT_ONCE} delegated tasks are open at once; wait for one to close")


def _find(parts: Parts, id: str) -> tuple[Task, list[Task]]:
    """By its ID or its agent's name; with itself and all beneath it."""
    tasks = tree(parts)
    found = [each for each in tasks if ids.names(id, each.id) or (each.agent == id and each.is_in_hand)]
    if len(found) != 1:
        raise BadInput(f"{brief(id)} names no task; give an ID from `tasks`, or its agent's name")
    if not found[0].is_in_hand:
        raise GateClosed(f"{found[0].id} is not in its agent's hands: {found[0].state}")
    return found[0], branch_of(found[0], tasks)


def branch_of(top: Task, tasks: list[Task]) -> list[Task]:
    """It, and those that follow it at a greater depth."""
    return [top, *itertools.takewhile(lambda each: each.depth > top.depth, tasks[tasks.index(top) + 1 :])]


def _still(s: Operation, task: Task) -> Member:
    member = Member.in_hand(s)
    if not member.task or _id_of(member) != task.id:
        raise GateClosed(f"{task.agent} has just been given another task; look again")
    return member
