"""An episode with agents: tasks are handed out, stopped, resumed and closed, all under faults."""

import json
import os
from collections.abc import Callable
from functools import partial

from benchmarks.faults import checker
from benchmarks.faults.episode import API, CTRL_C, FULL_DISK, KILL, KILL_AT_WRITE, RACE, RESTORED, UNLOCKED, Episode
from mirrorbot import Bot, Json

AT_ANY_STEP = (KILL, KILL, KILL_AT_WRITE, KILL_AT_WRITE, KILL_AT_WRITE, FULL_DISK, CTRL_C)
MOST_TRIES = 30


class TeamEpisode(Episode):
    def _set_up(self) -> None:
        os.environ.update(MIRROR_GOAL="", MIRROR_ROBOT="off")
        super()._set_up()
        self._plainly(["agents", "create", "ann"])

    def _round(self) -> None:
        self._plainly(["task", self._any_words()])
        self._share_out("main", ["ann", None, None][self.chance.randrange(3) :])

    def _share_out(self, parent: str, agents: list[str | None]) -> None:
        tasks = [self._any_words() for _ in agents]
        calls = [
            {"cmd": "delegate", "task": task, "agent": agent or ""} for task, agent in zip(tasks, agents, strict=True)
        ]
        self._see_through(parent, {"cmd": "batch", "calls": calls}, lambda: tasks[0] in self._given_by(parent))
        workers = {text: task["agent"] for text, task in self._given_by(parent).items()}
        tasks, closings = [task for task in tasks if task in workers], {}  # Ctrl-C may have ended the batch early
        for task in self.chance.sample(tasks, len(tasks)):
            if parent == "main" and self.chance.random() < 0.2:
                self._share_out(workers[task], [None])
            if self.chance.random() < 0.3:
                self._under_a_fault(["tasks", "stop", self.chance.choice([parent, workers[task]])])
                for name in (parent, workers[task]):
                    self._plainly(["tasks", "resume", name])
            closings[task] = words = self._any_words()
            self._see_through(workers[task], {"cmd": "done", "text": words}, partial(self._is_done, parent, task))
        self._plainly(["deny"])  # it takes the lock, and so finishes the logs
        with Bot(agent=parent) as bot:
            request = json.dumps(bot.request())
        self.found.update(checker.of_a_team(self.home, parent, closings, self.ledger, request))

    def _given_by(self, parent: str) -> Json:
        return checker.tasks_from(self.home, parent)

    def _is_done(self, parent: str, task: str) -> bool:
        return bool(self._given_by(parent)[task]["status"] == "done")

    def _see_through(self, agent: str, command: Json, has_run: Callable[[], bool]) -> None:
        """A fault may lose a proposal or turn an approval into a denial. The person then tries again."""
        self.world.will_propose(command)
        for _ in range(MOST_TRIES):
            if has_run():
                return
            pending = self._state(agent)["pending"]
            self._under_a_fault(["approve", pending] if pending else ["propose", "--agent", agent], agent)
        self.found.add(checker.UNREADABLE)

    def _under_a_fault(self, arguments: list[str], agent: str = "") -> None:
        more: dict[str, list[str | None]] = {
            "propose": [API, *[None] * 8],
            "approve": [RACE, *[RESTORED, UNLOCKED] * (agent == "main")],
        }
        fault = self.chance.choice([*AT_ANY_STEP, None, *more.get(arguments[0], [])])
        if fault is None or arguments[0] not in self._seconds:
            self._plainly(arguments)
        elif self._with_fault(fault, arguments):
            self._count(fault)

    def _any_words(self) -> str:
        return f"w{self.chance.getrandbits(48):015}"
