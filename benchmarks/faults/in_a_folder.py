"""An episode in a workspace: batches of file changes and their undoing, both under faults."""

import os

from benchmarks.faults import checker
from benchmarks.faults.episode import (
    CTRL_C,
    FULL_DISK,
    HALT,
    KILL,
    KILL_AT_WRITE,
    RACE,
    RESTORED,
    ROTATED,
    UNLOCKED,
    Episode,
)
from mirrorbot import Json

PATHS = ("a", "b", "c", "d", "in/a", "in/b", "in/deep/c", "out/d")
POSSIBLE = (*[KILL, KILL_AT_WRITE] * 3, FULL_DISK, FULL_DISK, RACE, ROTATED, UNLOCKED, RESTORED, HALT, CTRL_C)


class FolderEpisode(Episode):
    def _set_up(self) -> None:
        self._folder = self.home.with_name("work")
        self._folder.mkdir()
        os.environ.update(MIRROR_WORKSPACE=str(self._folder))
        super()._set_up()

    def _round(self) -> None:
        before = checker.snapshot(self._folder)
        self.world.will_propose({"cmd": "batch", "calls": self._any_calls()})
        if self._plainly(["propose"]).code:
            self.found.add(checker.UNREADABLE)
            return
        decision = self._decide(self._pending())
        id = decision[1]
        possible = checker.folders_on_the_way(before, self.ledger.calls(id).values() if "approve" in decision else ())
        self._under_a_fault(decision)
        if checker.files_of(checker.snapshot(self._folder)) not in possible:
            self.found.add(checker.HALF_CHANGED)
        self._settle()
        if self.chance.random() < 0.6:
            self._take_back(id)
            if checker.snapshot(self._folder) != before:
                self.found.add(checker.NOT_UNDONE)

    def _any_calls(self) -> list[Json]:
        """No path is used twice, so any of the calls can be struck out."""
        paths, calls = self.chance.sample(PATHS, len(PATHS)), list[Json]()
        for _ in range(self.chance.choice([2, 3, 4])):
            path, other = paths.pop(), paths.pop()
            choices: list[Json] = [{"cmd": "file.write", "path": path, "text": self._any_text() * 500}]
            if (self._folder / path).exists():
                choices.append({"cmd": "file.delete", "path": path})
                if not (self._folder / other).exists():
                    choices += [{"cmd": "file.move", "path": path, "to": other}] * 2
            calls.append(self.chance.choice(choices))
        return calls

    def _any_text(self) -> str:
        return f"n{self.chance.getrandbits(48)}"

    def _take_back(self, id: str) -> None:
        """The first try meets a fault, and the second takes back whatever that left."""
        for approve in (self._under_a_fault, self._plainly):
            if self._plainly(["undo", id]).code == 0:
                pending = self._pending()
                self.ledger.shown[pending["id"]] = pending
                approve(["approve", pending["id"]])
                self._settle()

    def _under_a_fault(self, decision: list[str]) -> None:
        if decision[0] != "approve" or "approve" not in self._seconds:
            self._plainly(decision)
        elif self._with_fault(fault := self.chance.choice(POSSIBLE), decision):
            self._count(fault)
            self._check(settled=False)

    def _settle(self) -> None:
        """The person's word on an unknown outcome may be wrong: undo must not depend on it."""
        if self._state()["started"]:
            self._plainly(["resolve", self.chance.choice(["ran", "not-ran"])])
        if pending := self._state()["pending"]:
            self._plainly(["deny", pending])
        self._recover()
