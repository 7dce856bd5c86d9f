"""What the person has said and the model has yet to get to: messages and tasks, as the state keeps them."""

import os

from mirrorbot import Json
from mirrorbot.plugin.context import Context
from mirrorbot.store.state import RESTING

MAX_TEXT = 4000
MAX_UNSENT = 20
NEXT = "mirror.next_tasks"  # in the state: the texts of those that follow the open one


def blank_notes() -> Json:
    """What belongs to one task."""
    return {"plan": None, "question": None, "history": []}


def queue(s: Context, message: Json) -> None:
    """With an id, so that a reply clears only the messages that its request carried."""
    waiting = [*s.state["steer"]["messages"], {"id": os.urandom(4).hex(), **message}]
    # Denials with no reason would pile up for ever if no model were asked. The person's own words are all kept.
    oldest = [each["id"] for each in waiting if not each["text"]][:-MAX_UNSENT]
    s.state["steer"]["messages"] = [each for each in waiting if each["id"] not in oldest]
    if message["text"]:
        s.person_wrote(message["text"])


def begin(s: Context, tasks: list[str], giver: str | None = None) -> None:
    """The first of them; with none, the task is dropped. A `giver` is another agent."""
    s.state["task"] = {"text": tasks[0], "outcome": None} if tasks else None
    for key in (NEXT, RESTING):
        s.state.pop(key, None)
    s.state.update({NEXT: tasks[1:]} if tasks[1:] else {})
    s.state["steer"].update(blank_notes())
    s.state["steer"]["messages"] = typed(s)  # denials belong to the task before
    s.forget_transcript()
    s.add_to_conversation(f"Task from {giver}" if giver else "Task" if s.task else "The task is dropped", s.task or "")
    s.log("task", by=giver or "person", text=s.task or "")
    if not giver:
        s.person_wrote(s.task or "")


def typed(s: Context) -> list[Json]:
    return [message for message in s.state["steer"]["messages"] if "command" not in message]
