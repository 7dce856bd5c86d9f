"""The list of an agent's conversations."""

from mirrorbot import Json
from mirrorbot.plugin import controls
from mirrorbot.plugin.context import Context
from mirrorbot.store.records import NO_TASK, Kind, Task
from mirrorbot.ui import task_list


def latest(s: Context, count: int) -> Json:
    """Return the agent's latest tasks, newest first."""
    own = [task for task in s.history.tasks() if task.agent == s.agent.name][::-1]
    return {"rows": [_row(s, task) for task in own[:count]], "has_earlier": len(own) > count}


def stamp(s: Context) -> str:
    """Return a digest that changes whenever the list may have. The list itself is too slow to build at every poll."""
    changes = [event.id for kind in (Kind.CHANGES, Kind.UNDONE) for event in s.history.events(kind, last=1)]
    said = [event.id for event in s.history.conversation(s.agent.name, 1)]
    return controls.digest([s.current_task, s.pending and s.pending.id, changes, said])


def has_anything_outside(s: Context) -> bool:
    """Return whether anything has happened outside a task, so that the page should link to that conversation."""
    has_others = s.has_team or any(history.events(Kind.PROPOSED, last=1) for history in s.other_histories)
    return has_others or bool(s.history.conversation(s.agent.name, 1, NO_TASK))


def _row(s: Context, task: Task) -> Json:
    row = task_list.row_for(s, task, filter(None, map(s.history.task, s.history.family(task.id)[1:])))
    waits = s.pending and s.pending.task == task.id and s.history.waits_for_the_person(s.pending)
    facts = ["waits for you" if waits else row["state"], *task_list.facts_in_words(row)]
    return {"id": task.id, "text": " ".join((task.text or "")[:300].split()), "at": task.at, "facts": facts}
