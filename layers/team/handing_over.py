"""Bring the team's homes into step: begin what was given, deliver what has ended, and stop what nobody awaits.

No two homes can be written at once. So each step writes one, and leaves a mark there by which it is not taken twice.
Whether it is still due is decided under that home's lock, and one that a crash has cut off is taken the next time.
"""

from collections.abc import Callable, Iterator
from functools import partial

from . import ASSIGNMENT, GIVEN, UNREAD, members
from .members import MAX_DEPTH, Given, Member
from mirrorbot import Json
from mirrorbot.data.text import brief, clip
from mirrorbot.gate import recording, turns
from mirrorbot.gate.home import Home
from mirrorbot.gate.items import Item
from mirrorbot.gate.operation import Operation
from mirrorbot.gate.parts import Parts
from mirrorbot.lib.errors import GateClosed, MirrorError
from mirrorbot.plugin.commands import Result
from mirrorbot.store.state import KEPT, RESTING, STOPPED

DROPPED = "dropped"
TAKEN_REMEMBERED = 100
LONGEST_ON_THE_PAGE = 300
_ENDINGS = (
    ("done", "has done"),
    ("give_up", "has given up"),
    (STOPPED, "was stopped by the person during"),
    (DROPPED, "no longer has"),
)

Step = Callable[[Operation], bool]
"""Returns whether it was still due."""


def catch_up(parts: Parts, halts: bool = False) -> None:
    """A home in which an item runs is left until that ends. With `halts`, one that is to be stopped is halted."""
    for _ in range(MAX_DEPTH + 2):
        due = list(_due(members.everyone(parts)))
        if not sum(_take(member, step, halts and step is _stop_with_its_giver) for member, step in due):
            return


def _due(team: dict[str, Member]) -> Iterator[tuple[Member, Step]]:
    """A first look, with no lock, so that a home with nothing to do is not locked at all."""
    for member in team.values():
        yield from _for_its_endings(member, team)
        for given in member.given.values():
            yield from _for_a_given_task(given, member, team.get(given.agent))
        if member.givers:
            yield from _for_following_its_giver(member, team.get(member.givers[0]))


def _for_its_endings(worker: Member, team: dict[str, Member]) -> Iterator[tuple[Member, Step]]:
    for ending in worker.endings:
        if giver := team.get(ending["to"]):
            yield giver, partial(_deliver, worker.name, ending)
    if worker.endings:
        yield worker, _forget_what_was_heard


def _for_a_given_task(given: Given, giver: Member, worker: Member | None) -> Iterator[tuple[Member, Step]]:
    if given.outcome:
        if _is_open_again(given, worker):
            yield giver, partial(_note_as_open_again, given)
    elif _is_dropped(given, worker):
        yield giver, partial(_note_as_dropped, given)
    elif worker and given.id not in worker.taken and not giver.is_stopped:
        yield worker, partial(_begin, giver.name, given.id)


def _for_following_its_giver(worker: Member, giver: Member | None) -> Iterator[tuple[Member, Step]]:
    if worker.is_open and not _is_awaited(worker, giver):
        yield worker, _stop_with_its_giver
    elif worker.task.get("with_its_giver") and _is_awaited(worker, giver):
        yield worker, _resume_with_its_giver


def _take(member: Member, step: Step, halts: bool) -> bool:
    try:
        if halts:
            member.parts.store.ask_to_halt()
        with Home(member.parts).writing(Operation, patient=halts) as s:
            if is_due := step(s):
                s.commit()
            return is_due
    except MirrorError as error:  # one home's trouble must not hold up the others
        if not isinstance(error, GateClosed):
            member.parts.warn_once(str(error))
        return False


def _is_awaited(worker: Member, giver: Member | None) -> bool:
    return bool(giver and worker.task["id"] in giver.given and not giver.is_stopped)


def _is_open_again(given: Given, worker: Member | None) -> bool:
    return bool(worker and worker.is_open and worker.task.get("id") == given.id and not _owes_an_ending(worker, given))


def _is_dropped(given: Given, worker: Member | None) -> bool:
    """Its worker has been removed, reset or given another task."""
    if worker is None:
        return True
    return given.id in worker.taken and worker.task.get("id") != given.id and not _owes_an_ending(worker, given)


def _owes_an_ending(worker: Member, given: Given) -> bool:
    return any(ending["task"] == given.id and ending["id"] not in given.heard for ending in worker.endings)


# In a worker's home


def _begin(giver_name: str, id: str, s: Operation) -> bool:
    worker = Member.in_hand(s)
    giver = worker.other(giver_name)
    if id in worker.taken or not worker.is_free or not giver or id not in giver.given:
        return False
    for begin_tasks in s.parts.declared("begin_tasks"):
        begin_tasks(s, [giver.given[id].text], giver_name)
        s.state["task"].update({"id": id, "from": [giver_name, *giver.givers]})
        s.state[ASSIGNMENT] = {"id": id, "rights": giver.given[id].rights}
        s.state.setdefault(KEPT, {})["taken"] = [*worker.taken, id][-TAKEN_REMEMBERED:]
    return id in worker.taken


def _forget_what_was_heard(s: Operation) -> bool:
    def is_owed(ending: Json) -> bool:
        giver = worker.other(ending["to"])
        given = giver and giver.given.get(ending["task"])
        return bool(given and ending["id"] not in given.heard)

    worker = Member.in_hand(s)
    before = worker.endings
    s.state.setdefault(KEPT, {})["endings"] = list(filter(is_owed, before))
    return worker.endings != before


def _stop_with_its_giver(s: Operation) -> bool:
    worker = Member.in_hand(s)
    if not (worker.is_open and worker.givers) or _is_awaited(worker, worker.other(worker.givers[0])):
        return False
    stop(s, f"Stopped, since {worker.givers[0]} no longer waits for it")
    s.state["task"]["with_its_giver"] = True
    return True


def _resume_with_its_giver(s: Operation) -> bool:
    worker = Member.in_hand(s)
    if not (worker.is_stopped and worker.task.get("with_its_giver")):
        return False
    if is_awaited := _is_awaited(worker, worker.other(worker.givers[0])):
        resume(s)
    return is_awaited


def stop(s: Operation, label: str) -> None:
    if pending := s.state["pending"]:
        _withdraw(s, pending)
    s.state["task"]["outcome"] = STOPPED
    s.state["task"].pop("with_its_giver", None)
    s.journal.note("run", label)
    s.log("task", outcome=STOPPED)


def resume(s: Operation) -> None:
    s.state["task"]["outcome"] = None
    s.state["task"].pop("with_its_giver", None)
    s.journal.note("run", "Resumed")
    s.log("task", outcome="resumed")


def _withdraw(s: Operation, pending: Json) -> None:
    recording.log_item(s, Item.of(pending), "withdrawn")
    recording.discarded(s, pending, "withdrawn")
    s.state["pending"] = None


# In a giver's home


def _deliver(worker: str, ending: Json, s: Operation) -> bool:
    given = Member.in_hand(s).given.get(ending["task"])
    if not given or ending["id"] in given.heard:
        return False
    s.state[GIVEN][given.id].update(outcome=ending["outcome"], heard=[*given.heard, ending["id"]])
    what = f"{worker} {dict(_ENDINGS).get(ending['outcome'], 'has ended')} the task"
    # The words are a model's, so they go where outputs go: fenced off, and past the user's `view` hook.
    source = {"id": given.call["id"], "call": given.call["number"], "label": f"delegate to {worker}"}
    verdict, has_failed = f"{what} {brief(given.text, 200)}.", ending["outcome"] != "done"
    s.journal.turns.append(turns.of_a_late_output(verdict, "Its closing words:", source, ending["words"], has_failed))
    if ending["words"]:
        s.journal.result(Item(given.call, (), False), given.call["number"], Result(output=ending["words"]))
    s.journal.note("report", what, clip(ending["words"], LONGEST_ON_THE_PAGE))
    s.log("delegate", agent=worker, task=given.id, outcome=ending["outcome"])
    s.state[UNREAD] = s.state.get(UNREAD, 0) + 1
    s.state.pop(RESTING, None)
    if (pending := s.state["pending"]) and pending["command"] == {"cmd": "wait"} and not Item.of(pending).is_batch:
        _withdraw(s, pending)  # what it would wait for has come
    return True


def _note_as_dropped(seen: Given, s: Operation) -> bool:
    giver = Member.in_hand(s)
    given = giver.given.get(seen.id)
    if not given or given.outcome or not _is_dropped(given, giver.other(given.agent)):
        return False
    return _deliver(given.agent, {"id": DROPPED, "task": given.id, "outcome": DROPPED, "words": ""}, s)


def _note_as_open_again(seen: Given, s: Operation) -> bool:
    giver = Member.in_hand(s)
    given = giver.given.get(seen.id)
    if is_due := bool(given and given.outcome and _is_open_again(given, giver.other(given.agent))):
        s.state[GIVEN][seen.id]["outcome"] = None
    return is_due
