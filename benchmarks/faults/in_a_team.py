"""An episode with agents: tasks are handed out, stopped, resumed and closed, all under faults."""

import json
import os
from collections.abc import Callable

from benchmarks.faults import checker
from benchmarks.faults.episode import API, CTRL_C, FULL_DISK, KILL, KILL_AT_WRITE, RACE, RESTORED, UNLOCKED, Episode
from mirrorbot import Json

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

    def _share_out(self, giver: str, agents: list[str | None]) -> None:
        tasks = [self._any_words() for _ in agents]
        calls = [
            {"cmd": "delegate", "task": task, "agent": agent or ""} for task, agent in zip(tasks, agents, strict=True)
        ]
        self._see_through(
            giver, {"cmd": "batch", "calls": calls}, lambda state: tasks[0] in json.dumps(state.get("mirror.given"))
        )
        self._plainly(["tasks"])
        workers = {each["text"]: each["agent"] for each in self._state_of(giver)["mirror.given"].values()}
        tasks, closings = [task for task in tasks if task in workers], {}  # Ctrl-C may have ended the batch early
        for task in self.chance.sample(tasks, len(tasks)):
            if giver == "main" and self.chance.random() < 0.2:
                self._share_out(workers[task], [None])
            if self.chance.random() < 0.3:
                self._under_a_fault(["tasks", "stop", self.chance.choice([giver, workers[task]])])
                for name in (giver, workers[task]):
                    self._plainly(["tasks", "resume", name])
            closings[task] = words = self._any_words()
            self._see_through(
                workers[task], {"cmd": "done", "text": words}, lambda state: state["task"]["outcome"] == "done"
            )
        self._plainly(["tasks"])
        self.found.update(checker.of_a_team(self.home, giver, closings, self.ledger))

    def _see_through(self, agent: str, command: Json, has_run: Callable[[Json], bool]) -> None:
        """A fault may lose a proposal or turn an approval into a denial. The person then tries again."""
        self.world.will_propose(command)
        for _ in range(MOST_TRIES):
            if has_run(state := self._state_of(agent)):
                return
            pending = state["pending"]
            self._under_a_fault(["approve", pending["id"]] if pending else ["propose", "--agent", agent], agent)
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
            self.faults[fault] += 1

    def _state_of(self, agent: str) -> Json:
        state: Json = json.loads((checker.home_of(self.home, agent) / "state.json").read_text())
        return state

    def _any_words(self) -> str:
        return f"w{self.chance.getrandbits(48):015}"
