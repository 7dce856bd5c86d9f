"""Layer 6: the person talks back, with messages, edits and a task."""

from typing import Any

from . import messages, task_commands, verbs
from mirrorbot import Bot, Command, Json, Verb, hook
from mirrorbot.data.text import clip, escape
from mirrorbot.plugin.commands import Table, describe
from mirrorbot.plugin.context import Approving, Context, Proposing
from mirrorbot.store.records import Task

COUNTS_CALLS = False
ECHOED_CHARACTERS = 200


def fresh(s: Context) -> None:
    s.keep("steer", {"messages": [], "plan": None, "question": None})
    messages.sync_with_task(s)


def commands(table: Table, s: Context) -> Table:
    return {**table, **task_commands.table(s.task)}


@hook
def find_command(s: Context, name: str) -> Command:
    return task_commands.table(s.task)[name]


def goal(task_text: str, s: Context, compact: bool) -> str:
    return s.task or task_text


def view(seen: Json, s: Proposing) -> Json:
    notes = s.state["steer"]
    if s.task and notes["plan"]:
        seen["plan"] = s.echo(notes["plan"])
    s.scratch["carried"] = [message["id"] for message in notes["messages"]]
    if notes["messages"]:
        seen["from_person"] = [_as_sent(s, message) for message in notes["messages"]]
    return seen


def usage(s: Proposing, used: Json, tag: str) -> None:
    """Remove the delivered messages from the queue, in the same commit that puts them into the transcript."""
    if tag != "propose" or used.get("failed"):
        return
    notes, carried = s.state["steer"], s.scratch.pop("carried", [])
    if not s.keeps_messages:
        for message in notes["messages"]:
            if message["id"] in carried and message["text"]:
                s.pin(f"The person says: {message['text']}")
    notes["messages"] = [message for message in notes["messages"] if message["id"] not in carried]
    if notes["question"]:  # the person has let the model go on without an answer
        notes["is_passed_over"] = True


@hook
def after_item(s: Approving) -> None:
    if not s.approved.origin.stands_alone:  # such as an undo, after a draft's review was denied
        begin_the_next_task(s)


def begin_the_next_task(s: Context) -> None:
    """Begin a queued task if the current one is over. After a draft, that has to wait for its review."""
    if (waiting := s.state.get(messages.NEXT)) and s.current_task and not (s.task or s.caller or s.call("draft")):
        messages.begin(s, waiting, follows_on=True)
        s.tell(f"next task, of {len(waiting)} left: {escape(clip(waiting[0], ECHOED_CHARACTERS))}")


@hook
def task_ended(s: Context, task: Task) -> None:
    messages.move_to_transcript(s, task)


def after_deny(s: Context, command: Json, reason: str | None) -> None:
    if s.caller:  # the model is never told about an owned item
        return
    if reason and len(reason) > messages.MAX_TEXT:
        s.warn(f"the model gets the first {messages.MAX_TEXT} characters of the reason; the log has all of it")
    record = {"command": clip(describe(command), ECHOED_CHARACTERS), "own_words": s.item.get("by") != "person"}
    if s.task:
        record["task"] = s.task_id
    messages.queue(s, {**record, "text": reason and reason[: messages.MAX_TEXT]})


def status(info: Json, s: Context) -> Json:
    task, notes = s.current_task, s.state["steer"]
    shown: Json | None = None
    if task and task.text:
        to_follow = f"; {len(s.state[messages.NEXT])} more to follow" if s.state.get(messages.NEXT) else ""
        shown = {"text": task.text, "outcome": None if task.is_open else task.status}
        if task.closing:
            shown["closing"] = task.closing
        if task.parents:
            shown.update({"id": task.id, "from": task.parents})
        shown["summary"] = f"{task.text} ({task.status}{to_follow})"
    unsent = [message["text"] for message in notes["messages"] if message["text"]]
    plan = notes["plan"] if s.task else None
    return {**info, "task": shown, "plan": plan, "question": notes["question"], "unsent": unsent}


def cli() -> list[Verb]:
    return verbs.declared()


def converse(bot: Bot, **options: Any) -> str:
    """Hold a conversation in this terminal, for `do` and `tasks resume`."""
    return verbs.run_in_terminal(bot, converses=True, **options)


def _as_sent(s: Proposing, message: Json) -> Json:
    if "command" not in message:
        return {"says": message["text"]}
    # `own_words` means that the model wrote the command, not the person.
    command = s.echo(message["command"]) if message["own_words"] else message["command"]
    return {"denied": command, **({"reason": message["text"]} if message["text"] else {})}
