"""The commands `delegate` and `wait`."""

from . import GIVEN, UNREAD, inheriting, members, roster
from .members import MAX_AT_ONCE, MAX_DEPTH, Given, Member
from mirrorbot import Json
from mirrorbot.data.text import brief, did_you_mean, escape
from mirrorbot.gate.operation import Operation
from mirrorbot.lib.errors import Failed, MirrorError, Refused
from mirrorbot.plugin.commands import READS, SUCCESS, Preview, Result
from mirrorbot.store import agents, ids
from mirrorbot.store.state import RESTING

LONGEST_TASK, LONGEST_TITLE = 4000, 200
ENDED_REMEMBERED = 30
TERMS = "mirror.terms"  # in a call's item: the giver's task, and its rights


def is_possible(s: Operation) -> bool:
    return bool(s.parts.declared("begin_tasks") and (s.task or s.settings.get("MIRROR_GOAL")))


def preview(s: Operation, command: Json) -> Preview:
    if command["cmd"] == "wait":
        if not (workers := [each.agent for each in Member.in_hand(s).at_work()]) and "delegated" not in s.scratch:
            raise Refused("no worker of yours is at work, so there is nothing to wait for")
        return Preview(f"wait for {', '.join(workers) or 'its workers'}", effect=READS)
    if not is_possible(s):
        raise Refused("delegate needs a task, and the steer layer; give one with `task TEXT`")
    if not (task := command["task"].strip()):
        raise Refused("the task is empty")
    _require_room(s, command, s.scratch.setdefault("delegated", []))
    s.item[TERMS] = {"task": s.task, "rights": inheriting.of_a_giver(s)}
    title = f"delegate to {command.get('agent') or 'a new worker'}:"
    is_short = len(task) <= LONGEST_TITLE and "\n" not in task
    # Like a read, it only sends text to a model. Whatever the worker then wants to change is an item of its own.
    return Preview(f"{title} {task}", effect=READS) if is_short else Preview(title, task, effect=READS)


def recheck(s: Operation, command: Json) -> str | None:
    if command["cmd"] == "wait":
        return None
    if s.item[TERMS]["task"] != s.task or not s.task_id:
        return "the task has changed"
    s.take_turn("delegating")  # or two givers could both find an agent free, or room for one more
    try:
        _require_room(s, command, s.scratch.setdefault("delegated", []) if s.is_rehearsal else [])
    except Refused as error:
        return str(error)
    return None


def run(s: Operation, command: Json) -> Result:
    output = ""
    if command["cmd"] == "delegate":
        given = _give(s, command)
        output = f"{given.agent} has the task"
    if Member.in_hand(s).at_work() and not s.state.get(UNREAD):
        s.state[RESTING] = True
    return Result(output=output)


def warn_if_it_closes(item: Json, s: Operation) -> None:
    command = item["command"]
    last = command.get("calls", [command])[-1] if command["cmd"] == "batch" else command
    closes = last["cmd"] in s.table and s.table[last["cmd"]].kind == SUCCESS
    count = len(Member.in_hand(s).at_work()) + len(s.scratch.get("delegated", ())) if closes else 0
    if count:
        s.tell(f"WARNING: it closes its task without waiting for {count} that it has delegated")


def _require_room(s: Operation, command: Json, before_it: list[str | None]) -> None:
    """`before_it` has the agents of the batch's earlier delegations, and gains this one's."""
    me, name = Member.in_hand(s), command.get("agent") or None
    team = {**members.everyone(s.parts), me.name: me}
    if name in (me.name, *me.givers):
        whose = "you" if name == me.name else "waiting for you"
        raise Refused(f"that would be a circle, since {escape(name)} is {whose}; do it yourself, or ask another")
    if len(me.givers) >= MAX_DEPTH:
        raise Refused(f"tasks are handed on at most {MAX_DEPTH} deep; do it yourself")
    if name:
        _require_free(s, name, team, before_it)
    if members.count_at_work(team) + len(before_it) >= MAX_AT_ONCE:
        raise Refused(f"at most {MAX_AT_ONCE} delegated tasks are open at once; wait for one to close")
    before_it.append(name)


def _require_free(s: Operation, name: str, team: dict[str, Member], before_it: list[str | None]) -> None:
    named = agents.named(s.settings.team_home)
    way_out = 'leave "agent" out for a new worker'
    if name not in named:
        raise Refused(escape(f"there is no agent {brief(name)}{did_you_mean(name, named)}; {way_out}"))
    if name not in team:
        raise Refused(f"the home of {name} is damaged; {way_out}")
    promised = [given.agent for member in team.values() if not member.is_stopped for given in member.at_work()]
    if not team[name].is_free or name in (*promised, *before_it):
        raise Refused(f"{name} is busy with another task; wait for it, or {way_out}")


def _give(s: Operation, command: Json) -> Given:
    try:
        agent = command.get("agent") or roster.new_worker(s.parts)
    except MirrorError as error:
        raise Failed(str(error)) from error
    call = {"id": s.item["id"], "at": s.item["at"], "number": s.call_number}
    given = Given(ids.new(), agent, command["task"].strip(), s.task_id, call, s.item[TERMS]["rights"], [])
    earlier = list(Member.in_hand(s).given.values())
    forgotten = [each for each in earlier if each.outcome][:-ENDED_REMEMBERED]
    s.state[GIVEN] = {each.id: each._asdict() for each in (*earlier, given) if each not in forgotten}
    return given
