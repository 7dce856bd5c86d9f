"""The team's commands, and the functions behind each."""

from dataclasses import replace

from . import delegation, memory, tasks
from mirrorbot.plugin.commands import LAST, NOTE, Command, Table
from mirrorbot.plugin.context import Proposing

_OF_MEMORY = Command("", kind=NOTE, preview=memory.preview, recheck=memory.recheck, run=memory.run)
_OF_DELEGATION = Command("", preview=delegation.preview, recheck=delegation.recheck, run=delegation.run)


def behind(name: str) -> Command:
    return _OF_MEMORY if name in ("remember", "forget") else _OF_DELEGATION


def offered(s: Proposing) -> Table:
    words = {"type": "string", "minLength": 1}
    return {
        "remember": replace(
            _OF_MEMORY,
            signature='{"cmd":"remember","text":"..."} keeps one short fact for your later tasks',
            arguments={"text": {**words, "maxLength": memory.LONGEST_NOTE}},
            offered=not s.agent.is_worker,
            noun="note",
        ),
        "forget": replace(
            _OF_MEMORY,
            signature='{"cmd":"forget","number":2} takes that note out of your memory',
            arguments={"number": {"type": "integer", "minimum": 1}},
            offered=not s.agent.is_worker,
        ),
        "delegate": replace(
            _OF_DELEGATION,
            signature='{"cmd":"delegate","agent":"NAME","task":"..."} gives a task to that agent, or without "agent" '
            "to a new worker. It sees only the task, so say all that it needs. Its closing words come to you later",
            arguments={"agent": {"type": "string"}, "task": {**words, "maxLength": delegation.LONGEST_TASK}},
            optional=("agent",),
            offered=delegation.is_possible(s) and len(delegation.parents_of(s)) < tasks.MAX_DEPTH,
            noun="delegation",
        ),
        "wait": replace(
            _OF_DELEGATION,
            signature='{"cmd":"wait"} rests until the next of your workers closes',
            offered=bool(tasks.at_work_for(s.history, s.task_id)),
            kind=LAST,
        ),
    }
