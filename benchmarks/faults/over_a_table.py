"""An episode with a flow: a table's rows are sent under faults, and the person goes on just as they are told."""

import json
import re

from benchmarks.faults import checker
from benchmarks.faults.episode import DYING, Episode
from benchmarks.faults.in_a_folder import POSSIBLE

MOST_TRIES = 200


class FlowEpisode(Episode):
    def _set_up(self) -> None:
        super()._set_up()
        flow = {"format": 1, "parameters": {"text": "a"}, "calls": [{"cmd": "out.note", "args": {"text": "{{text}}"}}]}
        (self.home / "flows").mkdir()
        (self.home / "flows/notes.json").write_text(json.dumps(flow))

    def _round(self) -> None:
        rows = [f"n{self.chance.getrandbits(48)}" for _ in range(self.chance.choice([2, 5, 12]))]
        (table := self.home.with_name("rows.csv")).write_text("\n".join(["text", *rows]))
        for _ in range(MOST_TRIES):
            if self.found or not self._make_pending(["flow", "run", "notes", "--rows", str(table), "--execute"], rows):
                break
            pending = self._pending()
            self.ledger.shown[pending["id"]] = pending
            self._approve(["approve", pending["id"]])
        self.found.update(checker.of_a_table(rows, self._sent()))

    def _make_pending(self, run: list[str], rows: list[str]) -> bool:
        """False once the product says that no row is left."""
        if self._state()["pending"]:
            return True
        said = self._plainly(run)
        if said.code == 0 and "may have gone through already" in said.output:
            self._plainly(["deny"])
            return False
        if said.code == 0:
            return True
        ways_on = [int(row) for row in re.findall(r"go on with --from-row (\d+)", said.output)]
        # Of two ways on, the person picks by looking at the site.
        unsent = [row for row in ways_on if "if it did not" not in said.output or rows[row - 1] not in self._sent()]
        return bool(unsent) and self._plainly([*run, "--from-row", str(min(unsent))]).code == 0

    def _approve(self, arguments: list[str]) -> None:
        if "approve" not in self._seconds:
            self._plainly(arguments)
        elif self._with_fault(fault := self.chance.choice([*POSSIBLE, DYING, DYING]), arguments):
            self._count(fault)
        if self._state()["started"]:
            self._plainly(self._next_move())
        self._recover()

    def _sent(self) -> list[str]:
        return [text for text, _ in self.world.receipts()]
