"""An episode with programs: running one, reviewing its changes and undoing them, all under faults."""

import os
import signal
import time
from contextlib import suppress
from pathlib import Path

from benchmarks.faults import checker
from benchmarks.faults.episode import SUPERVISOR_KILLED
from benchmarks.faults.in_a_folder import PATHS, FolderEpisode
from mirrorbot import Json


class MirrorEpisode(FolderEpisode):
    def _round(self) -> None:
        before = checker.snapshot(self._folder)
        if self.chance.random() < 0.4:
            self._offer(
                {"cmd": "shell.start", "name": "server", "argv": ["sh", "-c", "echo up; sleep 600", self._mark]}
            )
            self._decide_a_program(before)
            if self.chance.random() < 0.3:
                self._kill_the_supervisor()
        if not self._state()["pending"]:
            self._offer({"cmd": "shell.run", "argv": ["sh", "-c", self._any_script(), self._mark]})
            self._decide_a_program(before)
        if self._state()["pending"]:
            self._review(before)
        self._settle()
        self._require_no_program()

    def _require_no_program(self) -> None:
        if not _ends(self._mark):  # a new task has begun by now
            self.found.add(checker.LEFT_BEHIND)

    @property
    def _mark(self) -> str:
        """It stands in the command line of each of our programs."""
        return str(self._folder / "a program")

    def _offer(self, command: Json) -> None:
        self.world.will_propose(command)
        if self._plainly(["propose"]).code:
            self.found.add(checker.UNREADABLE)

    def _any_script(self) -> str:
        lines = [f"echo . >> ~/run-{self._any_text()}"]
        for _ in range(self.chance.choice([2, 4, 8])):
            path, other = self.chance.sample(PATHS, 2)
            forms = (
                f"mkdir -p $(dirname {path}); echo {self._any_text()} > {path}",
                f"mv {path} {other}",
                f"rm {path}",
            )
            lines.append(self.chance.choice([*forms, forms[0], "mv in/deep out/"]))
        return "; ".join([*lines, "true"])

    def _decide_a_program(self, before: checker.Snapshot) -> None:
        if pending := self._pending():
            self.ledger.shown[pending["id"]] = pending
            self._under_a_fault(["approve", pending["id"]])
            if self._state()["started"]:
                self._plainly(["resolve", self.chance.choice(["ran", "not-ran"])])
            if self._state()["pending"] == pending["id"]:
                self._plainly(["deny", pending["id"]])
        if checker.snapshot(self._folder) != before:
            self.found.add(checker.UNAPPROVED)
        if any(len(path.read_bytes()) > 2 for path in self.home.glob(".mirror-sandbox/home/run-*")):
            self.found.add(checker.TWICE)

    def _review(self, before: checker.Snapshot) -> None:
        review = self._pending()
        id, self.ledger.shown[review["id"]] = review["id"], review
        shown = checker.as_a_review_shows(before, review["calls"])
        self._under_a_fault(["approve", id])
        old, now = checker.files_of(before), checker.files_of(checker.snapshot(self._folder))
        if any(now.get(path) not in (old.get(path), shown.get(path)) for path in {*old, *shown, *now}):
            self.found.add(checker.HALF_CHANGED)
        if ("approved", id) in self.ledger.acknowledged and now != shown:
            self.found.add(checker.NOT_AS_SHOWN)
        self._settle()
        if self.chance.random() < 0.5:
            self._take_back(id)
            if checker.snapshot(self._folder) != before:
                self.found.add(checker.NOT_UNDONE)

    def _kill_the_supervisor(self) -> None:
        for parent in set(_processes_with(self._mark).values()):
            with suppress(OSError):
                if b"mirror.supervisor" in Path(f"/proc/{parent}/cmdline").read_bytes():
                    os.kill(parent, signal.SIGKILL)
                    self._count(SUPERVISOR_KILLED)
                    self.found.update([] if _ends(self._mark) else [checker.LEFT_BEHIND])


def _processes_with(mark: str) -> dict[int, int]:
    """Each with its parent."""
    found = {}
    for folder in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if mark.encode() in (folder / "cmdline").read_bytes():
                found[int(folder.name)] = int((folder / "stat").read_text().rpartition(")")[2].split()[1])
    return found


def _ends(mark: str) -> bool:
    deadline = time.monotonic() + 10
    while _processes_with(mark) and time.monotonic() < deadline:
        time.sleep(0.02)
    return not _processes_with(mark)
