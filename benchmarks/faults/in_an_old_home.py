"""An episode of migrations: the first command in a home that an earlier release wrote approves its pending item."""

import json
import os
import shutil
import time

from benchmarks.faults import checker, processes
from benchmarks.faults.episode import CTRL_C, FULL_DISK, KILL, KILL_AT_WRITE, RACE, Episode
from benchmarks.harness import ROOT

OLD_HOMES = [home for home in sorted((ROOT / "tests/homes").glob("v*")) if not (home / "mirror.sql").exists()]
POSSIBLE = (*[KILL, KILL_AT_WRITE] * 3, FULL_DISK, FULL_DISK, RACE, CTRL_C)


class MigrationEpisode(Episode):
    def play(self, wanted: int) -> None:
        """No page is served, since serving would migrate the home."""
        while self.faults.total() < wanted and not self.found:
            self._round()

    def _set_up(self) -> None:
        os.environ["MIRROR_HOME"] = str(self.home)

    def _round(self) -> None:
        shutil.rmtree(self.home)
        shutil.copytree(original := self.chance.choice(OLD_HOMES), self.home)
        status = json.loads((original / "status.json").read_text())
        os.environ["MIRROR_LAYERS"] = ",".join(status["layers"]) or "none"
        approve = ["approve", status["pending"]["id"]]
        self.ledger = checker.Ledger()
        if "approve" not in self._seconds:
            self._plainly(approve)
        elif self._with_fault(fault := self.chance.choice(POSSIBLE), approve):
            self._count(fault)
        if checker.two_versions_could_run_it(self.home):
            self.found.add(checker.TWICE)
        self._plainly(approve)
        self.found.update(checker.of_a_migration(self.home, original, self.ledger))

    def _race(self, arguments: list[str]) -> None:
        together = time.monotonic() + 0.015
        for racer in [processes.command(arguments, not_before=together) for _ in range(3)]:
            self._finish(arguments, racer)
