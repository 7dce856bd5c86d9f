"""How the team's verbs show on the page."""

from collections.abc import Iterator

from . import agents, memory, tasks
from mirrorbot import Control, Field, Row
from mirrorbot.data.text import clip
from mirrorbot.plugin.context import Context
from mirrorbot.plugin.controls import CHAT
from mirrorbot.store.records import STOPPED

LONGEST_LINE = 160


def of_agents(s: Context) -> Iterator[Row | Control]:
    fields = Field("name", "Its name"), Field("about", "What it is for. The other agents see this", is_long=True)
    create = Control("New agent", {"action": "create"}, fields=fields)
    yield create
    if not s.has_team:
        return
    for name, agent in agents.named(s.history).items():
        buttons = []
        if name == s.agent.name:
            loss = f"Removing {name} loses {'; '.join(agents.what_would_be_lost(s.history, agent))}."
            buttons = [Control("Remove", {"action": "remove", "name": name, "yes": True}, confirm=loss)]
        yield Row("Agents", clip(agent.about, LONGEST_LINE), agent=name, buttons=tuple(buttons))
    yield Row("Agents", buttons=(create,))


def of_tasks(s: Context) -> Iterator[Row]:
    if not s.has_team:
        return
    tree, known = tasks.tree(s.history), s.history.agents()
    for row in tree:
        buttons = [Control("Stop", {"action": "stop", "id": row.id})] if row.is_open else []
        has_paused = row.is_open and any(each.state == tasks.PAUSED for each in tasks.branch_of(row, tree))
        if has_paused or (row.is_latest and row.state == STOPPED):
            buttons.append(Control("Resume", {"action": "resume", "id": row.id}))
        link, detail = (row.agent, row.state) if row.agent in known else ("", f"{row.agent}, {row.state}")
        yield Row("Delegated work", clip(row.text, LONGEST_LINE), detail, link, row.depth, tuple(buttons))


def of_memory(s: Context) -> Iterator[Row]:
    if not memory.is_in_use(s) or s.agent.is_worker:
        return
    panel = f"Memory of {s.settings.agent}"
    for note in memory.notes_in(s.state):
        edit = Control("Edit", {"action": "edit", "old": note}, fields=(Field("text", "The note", note, True),))
        forget = Control("Forget", {"action": "forget", "old": note}, confirm=f"Forget \u201c{note}\u201d?")
        yield Row(panel, note, buttons=(edit, forget))
    yield Row(panel, buttons=(Control("Add a note", {"action": "add"}, fields=(Field("text", "The note", "", True),)),))


def of_chat(s: Context) -> list[Control]:
    hint = f"Chat with {s.settings.agent}"
    return [Control("Send", typed="text", hint=hint, about=CHAT, is_main=True, streams=True)] if s.has_team else []
