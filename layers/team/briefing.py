"""What a model is told about itself and its team."""

from . import memory
from .members import Member
from mirrorbot import Json
from mirrorbot.data.text import clip, show
from mirrorbot.gate.operation import Operation
from mirrorbot.lib.settings import MAIN, Settings
from mirrorbot.plugin.context import Proposing
from mirrorbot.store import agents

MOST_LISTED = 40


def for_a_task(s: Proposing) -> str:
    givers = s.state["task"].get("from", []) if s.task else []
    lines = [_role(s.settings), *_notes([s.echo(note) for note in memory.notes_in(s.state)])]
    if givers:
        lines.append(f"{givers[0]} gave you your task, and gets only the text of your done or give_up.")
    if "delegate" in s.table and s.table["delegate"].offered:
        home, taken = s.settings.team_home, (s.settings.agent, *givers)
        others = [name for name in agents.named(home) if name not in taken]
        lines += [f"Agent {name}: {show(agents.about(home, name))}" for name in others[:MOST_LISTED]]
    return "\n".join(filter(None, lines))


def for_a_chat(settings: Settings, state: Json) -> str:
    task = state.get("task")
    return "\n".join(
        filter(
            None,
            [
                _role(settings),
                "You are talking with a person. In this conversation you cannot act, nor change your memory.",
                *_notes(memory.notes_in(state)),
                f"Apart from it you have a task ({task['outcome'] or 'open'}): {task['text']}" if task else "",
            ],
        )
    )


def who_is_at_work(s: Operation) -> Json:
    at_work = Member.in_hand(s).at_work()
    return {"at_work": {each.agent: clip(each.text, 100) for each in at_work}} if at_work else {}


def _role(settings: Settings) -> str:
    if settings.agent == MAIN or agents.is_a_worker(settings.agent):
        return ""
    return f"You are {settings.agent}. {agents.about(settings.team_home, settings.agent)}".strip()


def _notes(notes: list[str]) -> list[str]:
    heading = (
        "Your memory, which is full; forget a note before you add one:" if memory.is_full(notes) else "Your memory:"
    )
    return [heading, *(f"{number}. {note}" for number, note in enumerate(notes, 1))] if notes else []
