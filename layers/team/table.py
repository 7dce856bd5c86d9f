"""The team's commands, and the functions behind each."""

from collections.abc import Callable
from typing import Any

from . import delegating, memory
from .members import MAX_DEPTH, Member
from mirrorbot import Json
from mirrorbot.gate.operation import Operation
from mirrorbot.plugin.commands import LAST, NOTE, Command, Table
from mirrorbot.store import agents


def offered(s: Operation) -> Table:
    me, has_a_memory = Member.in_hand(s), not agents.is_a_worker(s.settings.agent)
    can_delegate = delegating.is_possible(s) and len(me.givers) < MAX_DEPTH
    words = {"type": "string", "minLength": 1}
    return {
        "remember": BEHAVIOUR._replace(
            signature='{"cmd":"remember","text":"..."} keeps one short fact for your later tasks',
            arguments={"text": {**words, "maxLength": memory.LONGEST_NOTE}},
            offered=has_a_memory,
            kind=NOTE,
            noun="note",
        ),
        "forget": BEHAVIOUR._replace(
            signature='{"cmd":"forget","number":2} takes that note out of your memory',
            arguments={"number": {"type": "integer", "minimum": 1}},
            offered=has_a_memory,
            kind=NOTE,
        ),
        "delegate": BEHAVIOUR._replace(
            signature='{"cmd":"delegate","agent":"NAME","task":"..."} gives a task to that agent, or without "agent" '
            "to a new worker. It sees only the task, so say all that it needs. Its closing words come to you later",
            arguments={"agent": {"type": "string"}, "task": {**words, "maxLength": delegating.LONGEST_TASK}},
            optional=("agent",),
            offered=can_delegate,
            noun="delegation",
        ),
        "wait": BEHAVIOUR._replace(
            signature='{"cmd":"wait"} rests until the next of your workers closes',
            offered=bool(me.at_work()),
            kind=LAST,
        ),
    }


def _step(name: str) -> Callable[[Any, Json], Any]:
    def of_its_command(s: Operation, command: Json) -> Any:
        module = memory if command["cmd"] in ("remember", "forget") else delegating
        return getattr(module, name)(s, command)

    return of_its_command


BEHAVIOUR = Command("", preview=_step("preview"), recheck=_step("recheck"), run=_step("run"))
