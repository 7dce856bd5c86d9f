"""What is kept of each draft in its agent's state, by the ID of its task.

| Key | Is |
|---|---|
| `calls`, `hosts` | what the person has asked for |
| `start` | the ID of the approved start while the draft is active, else None |
| `terms`, `has_programs` | the server and the budget that the start was approved for, and whether it allows programs |
| `calls_left` | the model calls that remain; each is subtracted before it is made |
| `since` | the ID of the event after which the work in its mirror began |
| `question` | the question with which the model has ended the draft, if any |
| `ending` | the first lines of its review, and those that only a terminal needs; kept in case it is reviewed again |
| `had_programs` | until its review is made: whether a started program was still running at its end |
| `has_a_message` | whether the person has written something that the model has not been sent yet |
"""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from mirrorbot import BadInput, Json
from mirrorbot.data.text import counted
from mirrorbot.model import budget
from mirrorbot.plugin.context import Approving, Context

KEY = "mirror.drafts"


def of(s: Context) -> Json | None:
    """Return the notes of the current task's draft, or None if it has none."""
    found: Json | None = s.state.get(KEY, {}).get(s.task_id) if s.settings.workspace else None
    return found


def active(s: Context) -> Json | None:
    """Return the notes of the current task's draft if it has been started and has not ended."""
    return own if (own := of(s)) and own["start"] else None


def waits_for_the_screen(s: Context) -> bool:
    return bool((screen := s.call("screen")) and screen.is_taken)


def ask_for(s: Context, calls: int, hosts: Sequence[str]) -> Json:
    """Record that the current task is a draft with these limits, and return its notes. This does not start it."""
    fresh: Json = {"start": None, "calls_left": 0, "since": 0, "question": None, "has_a_message": False}
    own: Json = s.state.setdefault(KEY, {}).setdefault(s.task_id, fresh)
    own.update(calls=calls, hosts=list(hosts))
    return own


def mirror_of(s: Context, task: str) -> Any:
    """Return the workspace layer's `DraftMirror` for a task."""
    return s.call("draft_mirror", task)


def remove_the_mirror_afterwards(s: Approving, task: str) -> None:
    """Remove the mirror of an applied draft, but only once the end of its review has been saved."""
    mirror, review = mirror_of(s, task), s.approved.id

    def remove() -> None:
        if all(item.id != review for item in s.history.open_items()):
            mirror.remove()

    s.state.get(KEY, {}).get(task, {}).update(since=0)
    s.until_item_ends.callback(remove)


def what_is_left(s: Context, own: Json) -> str:
    """Return a phrase such as `12 model calls and $0.31 left`."""
    money = ""
    with suppress(BadInput):  # the status names a bad budget
        if (allowance := s.call("budget")) and (spent := allowance.spent()[allowance.limit.key]) is not None:
            left = max(allowance.limit.limit - spent, 0)
            money = f" and ${budget.dollars(round(left, 4))}" if allowance.limit.key == "usd" else f" and {left} tokens"
    return f"{counted(own['calls_left'], 'model call')}{money} left"
