"""What each home's state says about the team's work.

task        a delegated one also has its `id`, and whom it is `from`: its giver, that one's giver, and so on
ASSIGNMENT  that task's `id`, and the `rights` of its giver
GIVEN       by ID, the tasks that it has given: see `Given`
KEPT        past a `reset` too, the IDs of those that it has `taken`, and the `endings` that it has yet to deliver
"""

from contextlib import suppress
from typing import NamedTuple

from . import GIVEN
from mirrorbot import Json
from mirrorbot.gate.journal import TRANSCRIPT
from mirrorbot.gate.operation import Operation
from mirrorbot.gate.parts import Parts
from mirrorbot.lib.errors import MirrorError
from mirrorbot.lib.settings import MAIN
from mirrorbot.plugin.context import Context
from mirrorbot.store import agents, files, ids
from mirrorbot.store.state import KEPT, STOPPED

MAX_DEPTH, MAX_AT_ONCE = 3, 8


class Given(NamedTuple):
    id: str
    agent: str
    text: str
    of: str
    """The `task_id` of its giver at the time. Once that has another task, this one is nobody's."""
    call: Json
    """Its `delegate`: the `id` and time (`at`) of the item, and the call's `number`."""
    rights: Json
    heard: list[str]
    """The IDs of the endings that have been delivered. A task that is taken up again has several."""
    outcome: str | None = None


class Member(NamedTuple):
    parts: Parts
    state: Json

    @classmethod
    def of(cls, parts: Parts) -> "Member":
        member = cls(parts, parts.store.outline())
        try:
            member._read_every_key()
        except (LookupError, TypeError, AttributeError):
            raise files.damaged(parts.store.state_path, "its task, or what it has delegated, is impossible") from None
        return member

    @classmethod
    def in_hand(cls, s: Operation) -> "Member":
        return cls(s.parts, s.state)

    @property
    def name(self) -> str:
        return self.parts.settings.agent

    @property
    def task(self) -> Json:
        """Open or not; empty if there is none."""
        task = self.state.get("task")
        return task if isinstance(task, dict) else {}

    @property
    def is_open(self) -> bool:
        return bool(self.task) and not self.task.get("outcome")

    @property
    def is_stopped(self) -> bool:
        return self.task.get("outcome") == STOPPED

    @property
    def is_free(self) -> bool:
        return not (self.is_open or self.state["pending"] or self.state["started"])

    @property
    def givers(self) -> list[str]:
        return list(self.task.get("from", ()))

    @property
    def given(self) -> dict[str, Given]:
        """Those that belong to its present task."""
        present = (self.state.get(TRANSCRIPT) or {}).get("id")
        return {id: Given(**each) for id, each in self.state.get(GIVEN, {}).items() if each["of"] == present}

    @property
    def taken(self) -> list[str]:
        return list(self.state.get(KEPT, {}).get("taken", ()))

    @property
    def endings(self) -> list[Json]:
        return list(self.state.get(KEPT, {}).get("endings", ()))

    def other(self, name: str) -> "Member | None":
        """As it is now. None if it has been removed; raises if its home is damaged."""
        is_there = name == MAIN or agents.exists(self.parts.settings.team_home, name)
        return Member.of(self.parts.of_agent(name)) if is_there else None

    def at_work(self) -> list[Given]:
        """The tasks that it has given and has yet to hear the end of."""
        return [each for each in self.given.values() if not each.outcome]

    def woken_by(self, id: str) -> list[str]:
        workers = [each.agent for each in self.given.values() if ids.names(id, each.call["id"])]
        return workers + (self.givers[:1] if ids.names(id, self.task.get("closed_by", "")) else [])

    def _read_every_key(self) -> list[object]:
        """So that one home's damage is found here, and not in the midst of another's work."""
        of_the_task = [self.task[key] for key in ("text", "outcome", *["id"] * bool(self.givers)) if self.task]
        of_endings = [ending[key] for ending in self.endings for key in ("id", "task", "to", "outcome", "words")]
        return [*of_the_task, *of_endings, *self.taken, *(each.call["id"] for each in self.given.values())]


def everyone(parts: Parts) -> dict[str, Member]:
    """Less those whose homes are damaged."""
    team = {}
    for name in (MAIN, *agents.names(parts.settings.team_home)):
        with suppress(MirrorError):
            team[name] = Member.of(parts.of_agent(name))
    return team


def count_at_work(team: dict[str, Member]) -> int:
    return sum(len(member.at_work()) for member in team.values() if not member.is_stopped)


def note_the_ending(s: Context) -> None:
    """In the same write as the ending itself, so that no crash can come between the two."""
    task, kept = s.state["task"], s.state.setdefault(KEPT, {})
    task["closed_by"] = s.item.get("id", "")
    ending = {"id": ids.new(), "task": task["id"], "to": task["from"][0], "outcome": task["outcome"]}
    kept["endings"] = [*kept.get("endings", ()), {**ending, "words": task.get("closing", "")}]
