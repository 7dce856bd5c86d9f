"""An episode with drafts: their start, their work and their review, all under faults."""

from benchmarks.faults import checker
from benchmarks.faults.episode import CTRL_C, FULL_DISK, HALT, KILL, KILL_AT_WRITE, RACE
from benchmarks.faults.in_a_folder import PATHS
from benchmarks.faults.in_a_mirror import MirrorEpisode
from mirrorbot import Json

SECRET = "a-secret-of-the-campaign"
WHILE_IT_WORKS = (*[KILL, KILL_AT_WRITE] * 3, FULL_DISK, RACE, HALT, CTRL_C)


class DraftEpisode(MirrorEpisode):
    def _set_up(self) -> None:
        super()._set_up()
        (self._folder / ".env").write_text(SECRET)

    def _round(self) -> None:
        before, calls = checker.snapshot(self._folder), self.chance.choice([2, 4, 8])
        self.world.will_propose(*(self._any_step() for _ in range(5)), {"cmd": "done", "text": "Done."})
        if self._plainly(["draft", "Go", "--calls", str(calls)]).code:
            self.found.add(checker.UNREADABLE)
            return
        start, task = self._pending()["id"], self._report("tasks")["tasks"][-1]["id"]
        self._under_a_fault(["approve", start])
        if self._state()["pending"] == start:
            self._plainly(["approve", start])
        self._see_it_through()
        requests = self.world.requests()
        if checker.snapshot(self._folder) != before or any(SECRET in request for request in requests):
            self.found.add(checker.UNAPPROVED)
        if len(requests) > calls:
            self.found.add(checker.PAST_A_LIMIT)
        if any(len(path.read_bytes()) > 2 for path in self.home.glob(".mirror-drafts/*/home/run-*")):
            self.found.add(checker.TWICE)
        if self._state()["pending"] and not self.found:
            self._review(before)
        self._plainly(["draft", "--discard", task])
        self._settle()
        self._require_no_program()

    def _any_step(self) -> Json:
        steps: list[Json] = [
            {"cmd": "file.write", "path": self.chance.choice(PATHS), "text": f"{self._any_text()}\n"},
            {"cmd": "shell.run", "argv": ["sh", "-c", self._any_script(), self._mark]},
        ]
        server = {"cmd": "shell.start", "name": "server", "argv": ["sh", "-c", "echo up; sleep 600", self._mark]}
        return self.chance.choice([*steps, *steps, server, {"cmd": "file.read", "path": ".env"}])

    def _see_it_through(self) -> None:
        """Until its review waits, or it is known to have none. The person denies all else."""
        while not self.found and (info := self._report("status")).get("draft", {}).get("is_at_work"):
            if info["pending"] and info["pending"]["command"].get("path") == ".env":
                self._plainly(["deny", info["pending"]["id"]])
            elif "propose" not in self._seconds or self.chance.random() < 0.3:
                self._plainly(["propose"])
            elif self._with_fault(fault := self.chance.choice(WHILE_IT_WORKS), ["propose"]):
                self._count(fault)
                self._check(settled=False)
        if (pending := self._pending()) and pending["command"]["cmd"] == "draft.start":  # from a racing `propose`
            self._plainly(["deny", pending["id"]])
