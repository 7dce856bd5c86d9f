"""What a model is told about itself and its team."""

from . import agents, memory, tasks
from mirrorbot import Json
from mirrorbot.data.text import clip, show
from mirrorbot.plugin.context import Context, Proposing
from mirrorbot.store.records import Agent

MOST_LISTED = 40


def for_a_task(s: Proposing) -> str:
    parents = s.current_task.parents if s.current_task and s.task else []
    lines = [_role(s.agent), *_notes([s.echo(note) for note in memory.notes_in(s.state)])]
    if parents:
        lines.append(f"{parents[0]} gave you your task, and gets only the words with which you end it.")
    if "delegate" in s.table and s.table["delegate"].offered:
        others = [each for each in agents.named(s.history).values() if each.name not in (s.agent.name, *parents)]
        lines += [f"Agent {each.name}: {show(each.about)}" for each in others[:MOST_LISTED]]
    return "\n".join(filter(None, lines))


def for_a_chat(s: Context) -> str:
    lines = [
        _role(s.agent),
        "You are talking with a person. In this conversation you cannot act, nor change your memory.",
        *_notes(memory.notes_in(s.state)),
    ]
    if (task := s.current_task) and task.text:
        lines.append(f"Apart from it you have a task ({task.status}): {task.text}")
    return "\n".join(filter(None, lines))


def unfinished_delegations(s: Context) -> Json:
    children = tasks.unfinished_children(s.history, s.task_id)
    return {"at_work": {task.agent: clip(task.text or "", 100) for task in children}} if children else {}


def _role(agent: Agent) -> str:
    return f"You are {agent.name}. {agent.about}".strip() if agent.is_named else ""


def _notes(notes: list[str]) -> list[str]:
    heading = (
        "Your memory, which is full; forget a note before you add one:" if memory.is_full(notes) else "Your memory:"
    )
    return [heading, *(f"{number}. {note}" for number, note in enumerate(notes, 1))] if notes else []
