"""The team's commands, and the functions behind each."""

from dataclasses import replace

from . import delegation, memory, tasks
from mirrorbot.plugin.commands import LAST, NOTE, Command, Table, Usage
from mirrorbot.plugin.context import Proposing

_OF_MEMORY = Command("", kind=NOTE, preview=memory.preview, recheck=memory.recheck, run=memory.run)
_OF_DELEGATION = Command("", preview=delegation.preview, recheck=delegation.recheck, run=delegation.run)


def implementation_of(name: str) -> Command:
    return _OF_MEMORY if name in ("remember", "forget") else _OF_DELEGATION


def offered(s: Proposing) -> Table:
    words = {"type": "string", "minLength": 1}
    note, task = {**words, "maxLength": memory.LONGEST_NOTE}, {**words, "maxLength": delegation.LONGEST_TASK}
    rows = {
        "remember": Usage("note", {"text": note}, {}, '"text":"..."', "keeps one short fact for your later tasks"),
        "forget": Usage(
            "", {"number": {"type": "integer", "minimum": 1}}, {}, '"number":2', "takes that note out of your memory"
        ),
        "delegate": Usage(
            "delegation", {"task": task}, {"agent": {"type": "string"}}, '"agent":"NAME","task":"..."',
            'gives a task to that agent, or without "agent" to a new worker. It sees only the task, so say all that '
            "it needs. Its closing words come to you later",
        ),
        "wait": Usage("", {}, {}, "", "rests until the next of your workers closes"),
    }  # fmt: skip
    table = {name: row.as_command(name, implementation_of(name)) for name, row in rows.items()}
    # The offered commands must not change during a task, because that would invalidate the server's prompt cache.
    may_delegate = delegation.is_possible(s) and len(delegation.parents_of(s)) < tasks.MAX_DEPTH
    return {
        **{name: replace(table[name], offered=not s.agent.is_worker) for name in ("remember", "forget")},
        "delegate": replace(table["delegate"], offered=may_delegate),
        "wait": replace(table["wait"], offered=may_delegate, kind=LAST),
    }
