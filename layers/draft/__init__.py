"""Layer 17: the model works alone in a mirror of the folder, and the person reviews the result.

start.py is what the person approves, and working.py the loop that follows. The gate decides which calls that approval
covers (`checks.draft_that_covers`), and the workspace layer keeps the mirror. With no draft this layer changes nothing.
"""

from collections.abc import Callable
from typing import Any

from . import ending, notes, start, verbs, working
from mirrorbot import Command, Json, Refused, Remedy, Verb, hook
from mirrorbot.plugin.commands import Draft, Table
from mirrorbot.plugin.context import Approving, Context, Proposing
from mirrorbot.store.records import DONE, DROPPED, STAYS, Task

COUNTS_CALLS = False
FEW_CALLS = 5  # with fewer model calls left than this, the model is told how many


def commands(table: Table, s: Context) -> Table:
    return {**table, start.NAME: start.COMMAND} if s.settings.workspace else table


@hook
def find_command(s: Context, name: str) -> Command:
    return start.COMMAND


@hook
def draft(s: Context) -> Draft | None:
    if not (own := notes.active(s)):
        return None
    return Draft(s.task_id, own["start"], own["hosts"], own["has_programs"])


@hook
def proposer(s: Context) -> Callable[..., Json] | None:
    return working.propose if notes.of(s) else None


@hook
def next_command(s: Context) -> Json | None:
    own = notes.of(s)
    return start.command_for(own) if own and own["has_a_message"] and not own["start"] else None


def sys(s: Proposing, compact: bool) -> str | None:
    if not (own := notes.active(s)):
        return None
    hosts = f'A program may list these under "hosts": {", ".join(own["hosts"])}. ' if own["hosts"] else ""
    return (
        "This task is a draft: you work alone in a copy of the folder, where your file commands and programs run at "
        f"once. {hosts}Any other call has to wait for the person. They review your changes when you end the task, "
        "so end it with a short summary of what you changed and how you checked it."
    )


def view(seen: Json, s: Proposing) -> Json:
    own = notes.active(s)
    return {**seen, "replies_left_after_this": own["calls_left"]} if own and own["calls_left"] < FEW_CALLS else seen


def hold(item: Json, s: Proposing) -> Json:
    if s.in_batch or not notes.active(s):
        return item
    if s.by_person and s.table[item["command"]["cmd"]].stands_alone:
        raise Refused("a draft is running", Remedy("`draft --review` ends it", "stop"))
    return item


def person_wrote(s: Context, text: str) -> None:
    for task, other in s.state.get(notes.KEY, {}).items():
        if task != s.task_id:  # it was left between its last reply and its review
            other["start"] = None
    if (own := notes.of(s)) and text != s.settings.get("MIRROR_GOAL"):
        own["has_a_message"] = True
        if s.pending and STAYS in s.pending.record and not s.item:
            s.tell("the model hears it once the draft goes on; deny the review for that, or apply it first")


def after_deny(s: Context, command: Json, reason: str | None) -> None:
    if (own := notes.of(s)) and command["cmd"] == start.NAME and not reason:
        own["has_a_message"] = False


@hook
def after_item(s: Approving) -> None:
    if own := notes.active(s):
        last_call, result = s.approved.calls[-1], s.results[-1]
        own["question"] = last_call.command["text"] if last_call.name == "ask" and result.outcome == DONE else None
        if own["question"] or not s.task:  # if the person approved this item, the review takes another `propose`
            ending.stop_programs(s, own)
    elif (task := s.approved.record.get(STAYS)) and s.outcome == DONE:
        notes.remove_the_mirror_afterwards(s, task)


@hook
def task_ended(s: Context, task: Task) -> None:
    """When the agent leaves a draft's task, stop the draft. Its mirror is kept, and going on needs a new start."""
    if task.status == DROPPED and (own := s.state.get(notes.KEY, {}).get(task.id)) and own["start"]:
        own["start"] = None
        notes.mirror_of(s, task.id).stop_programs()


@hook
def about_task(s: Context, task: Task) -> Json | None:
    size = notes.mirror_of(s, task.id).size if s.settings.workspace else None
    return None if size is None else {"draft_bytes": size}


def status(info: Json, s: Context) -> Json:
    if not (own := notes.of(s)):
        return info
    shown: dict[str, Any] = {key: own[key] for key in ("start", "calls_left", "hosts")}
    state = f"running, with {notes.what_is_left(s, own)}" if own["start"] else "not running"
    if own["start"] and (own["question"] or not s.task):
        state = "finished, and `propose` makes its review"
    return {**info, "draft": {**shown, "is_at_work": bool(own["start"]), "summary": state}}


def cli() -> list[Verb]:
    return [verbs.declared()]
