"""How the team's verbs show on the page."""

from collections.abc import Iterator
from typing import Any

from . import has_agents
from mirrorbot.data.text import clip
from mirrorbot.lib.settings import MAIN
from mirrorbot.plugin.context import Context
from mirrorbot.plugin.controls import Control, Field, Row
from mirrorbot.store import agents
from mirrorbot.store.state import STOPPED

LONGEST_LINE = 160


def of_agents(s: Any) -> Iterator[Row | Control]:
    fields = Field("name", "Its name"), Field("about", "What it is for. The other agents see this", is_long=True)
    create = Control("New agent", {"action": "create"}, fields=fields)
    yield create
    if not has_agents(s):
        return
    from . import roster

    home = s.settings.team_home
    for name in agents.named(home):
        buttons = []
        if name == s.settings.agent:  # on its own page alone, since finding out what would be lost takes a while
            loss = f"Removing {name} loses {'; '.join(roster.what_would_be_lost(s.parts, name))}."
            buttons = [Control("Remove", {"action": "remove", "name": name, "yes": True}, confirm=loss)]
        yield Row("Agents", clip(agents.about(home, name), LONGEST_LINE), agent=name, buttons=tuple(buttons))
    yield Row("Agents", buttons=(create,))


def of_tasks(s: Any) -> Iterator[Row]:
    if not has_agents(s):
        return
    from . import tasks

    tree = tasks.tree(s.parts)
    for task in tree:
        buttons = [Control("Stop", {"action": "stop", "id": task.id})] if task.is_open else []
        has_paused = task.is_open and any(each.state == tasks.IDLE for each in tasks.branch_of(task, tree))
        if has_paused or (task.is_in_hand and task.state == STOPPED):
            buttons.append(Control("Resume", {"action": "resume", "id": task.id}))
        is_there = task.agent == MAIN or agents.exists(s.settings.team_home, task.agent)
        link, detail = (task.agent, task.state) if is_there else ("", f"{task.agent}, {task.state}")
        yield Row("Tasks", clip(task.text, LONGEST_LINE), detail, link, task.depth, tuple(buttons))


def of_memory(s: Context) -> Iterator[Row]:
    if not has_agents(s) or agents.is_a_worker(s.settings.agent):
        return
    from . import memory

    panel = f"Memory of {s.settings.agent}"
    for note in memory.notes_in(s.state):
        edit = Control("Edit", {"action": "edit", "old": note}, fields=(Field("text", "The note", note, True),))
        forget = Control("Forget", {"action": "forget", "old": note}, confirm=f"Forget \u201c{note}\u201d?")
        yield Row(panel, note, buttons=(edit, forget))
    yield Row(panel, buttons=(Control("Add a note", {"action": "add"}, fields=(Field("text", "The note", "", True),)),))


def of_chat(s: Context) -> list[Control]:
    return (
        [Control("Just chat", typed="text", hint=f"Chat with {s.settings.agent}", streams=True)]
        if has_agents(s)
        else []
    )
