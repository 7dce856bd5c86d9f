"""The queue of messages that the model has not been sent yet, and the current task's plan and question."""

import os
from functools import partial

from mirrorbot import Json
from mirrorbot.data.text import brief
from mirrorbot.plugin.context import Context
from mirrorbot.store.records import Kind, Task
from mirrorbot.store.transaction import Transaction

MAX_TEXT = 100_000
MAX_UNSENT = 20
NEXT = "mirror.next_tasks"  # in the state: the texts of the tasks that follow the open one


def sync_with_task(s: Context) -> None:
    """Reset the notes if the task has changed, which another agent can cause.

    Messages that were typed while no task was open are kept.
    """
    notes, task = s.state["steer"], s.current_task
    id = task.id if task and task.text else ""
    if notes.setdefault("task", id) != id:
        notes.update(task=id, plan=None, question=None, messages=[each for each in typed(s) if "task" not in each])
        s.state.pop(NEXT, None)


def queue(s: Context, message: Json) -> None:
    """Add a message to the queue. It gets an ID, so that a reply clears only the messages that its request carried."""
    waiting = [*s.state["steer"]["messages"], {"id": os.urandom(4).hex(), **message}]
    # Denials with no reason would pile up for ever if no model were asked. The person's own words are all kept.
    oldest = [each["id"] for each in waiting if not each["text"]][:-MAX_UNSENT]
    s.state["steer"]["messages"] = [each for each in waiting if each["id"] not in oldest]
    if message["text"]:
        s.person_wrote(message["text"])


def move_to_transcript(s: Context, task: Task) -> None:
    """Move an ended task's unsent messages into its transcript, where the model sees them if the task is resumed."""
    unheard = [each for each in s.state["steer"]["messages"] if each["text"] and each.get("task") == task.id]
    s.state["steer"]["messages"] = [each for each in s.state["steer"]["messages"] if each not in unheard]
    for message in unheard:
        denial = "denied your last proposal, saying" if "command" in message else "says"
        said = {"text": f"The person {denial}: {message['text']}"}
        s.on_commit(partial(Transaction.add_event, kind=Kind.SAID, agent=task.agent, data=said, task=task.id))
        s.tell(f"your message stays with the task before, unsent: {brief(message['text'])}")


def begin(s: Context, tasks: list[str], follows_on: bool = False) -> None:
    """Begin the first task, and queue the rest. An empty list drops the current task."""
    s.begin_task(tasks[0] if tasks else None, follows_on)
    sync_with_task(s)
    s.state.pop(NEXT, None)
    if len(tasks) > 1:
        s.state[NEXT] = tasks[1:]
    s.add_to_conversation("Task" if s.task else "The task is dropped", s.task or "")
    s.log("task", by="person", text=s.task or "")
    s.person_wrote(s.task or "")


def awaits_an_answer(s: Context) -> bool:
    """Return whether the model has asked a question, and has not gone on without its answer."""
    return bool(s.state["steer"]["question"]) and not s.state["steer"].get("is_passed_over")


def typed(s: Context) -> list[Json]:
    """Return the queued messages that the person has typed, without the denials."""
    return [message for message in s.state["steer"]["messages"] if "command" not in message]
