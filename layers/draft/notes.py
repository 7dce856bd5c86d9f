"""What is kept of each draft in its agent's state, by the ID of its task.

| Key | Is |
|---|---|
| `calls`, `hosts` | what the person has asked for |
| `start` | the ID of the approved start while it is at work, else None |
| `terms`, `has_programs` | the rest of what that start has said |
| `calls_left` | model calls; each is taken off before it is made |
| `since` | the ID of the event after which the work in its mirror began |
| `question` | the one with which the model has ended it |
| `ending` | the first lines of its review, and those that only a terminal needs; for a review that is asked for again |
| `has_a_message` | whether the person has said something that the model has yet to hear |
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
    found: Json | None = s.state.get(KEY, {}).get(s.task_id) if s.settings.workspace else None
    return found


def at_work(s: Context) -> Json | None:
    return own if (own := of(s)) and own["start"] else None


def waits_for_the_screen(s: Context) -> bool:
    return bool((screen := s.call("screen")) and screen.is_taken)


def ask_for(s: Context, calls: int, hosts: Sequence[str]) -> Json:
    """Make the task in hand a draft, which is not at work yet."""
    fresh: Json = {"start": None, "calls_left": 0, "since": 0, "question": None, "has_a_message": False}
    own: Json = s.state.setdefault(KEY, {}).setdefault(s.task_id, fresh)
    own.update(calls=calls, hosts=list(hosts))
    return own


def mirror_of(s: Context, task: str) -> Any:
    """The workspace layer's `DraftMirror`."""
    return s.call("draft_mirror", task)


def remove_the_mirror_afterwards(s: Approving, task: str) -> None:
    """Only once the end of the review that has applied it is saved."""
    mirror, review = mirror_of(s, task), s.approved.id

    def remove() -> None:
        if all(item.id != review for item in s.history.open_items()):
            mirror.remove()

    s.state.get(KEY, {}).get(task, {}).update(since=0)
    s.until_item_ends.callback(remove)


def what_is_left(s: Context, own: Json) -> str:
    """`12 model calls and $0.31 left`"""
    money = ""
    with suppress(BadInput):  # the status names a bad budget
        if (allowance := s.call("budget")) and (spent := allowance.spent()[allowance.limit.key]) is not None:
            left = max(allowance.limit.limit - spent, 0)
            money = f" and ${budget.dollars(round(left, 4))}" if allowance.limit.key == "usd" else f" and {left} tokens"
    return f"{counted(own['calls_left'], 'model call')}{money} left"
