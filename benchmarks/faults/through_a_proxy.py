"""An episode behind a proxy: a client calls and retries, while the proxy, the client or the approver is killed."""

import json
import os
import select
import sys
import time
from pathlib import Path

import mirror
from benchmarks.faults import checker, inject, processes
from benchmarks.faults.episode import (
    APPROVER_KILLED,
    CLIENT_KILLED,
    DYING,
    FULL_DISK,
    KILL,
    KILL_AT_WRITE,
    RACE,
    UNLOCKED,
    Episode,
)
from mirrorbot import Json

POSSIBLE = (*[KILL, KILL_AT_WRITE] * 2, FULL_DISK, CLIENT_KILLED, APPROVER_KILLED, RACE, DYING, UNLOCKED)
MOST_RETRIES = 4


class Proxy:
    """A forked `mirror.py proxy`, and the client's ends of its pipes."""

    def __init__(self, server: list[str], hold: str, at_write: tuple[str, int] | None = None) -> None:
        (theirs_in, self._to), (self._from, theirs_out) = os.pipe(), os.pipe()

        def work() -> int:
            os.dup2(theirs_in, 0)
            os.dup2(theirs_out, 1)
            for descriptor in (self._to, self._from, theirs_out):
                os.close(descriptor)
            if at_write:
                inject.arm(*at_write)
            return mirror.main(["proxy", "--hold", hold, "--", *server])

        self.process, self._is_open = processes.Process(work), True
        os.close(theirs_in)
        os.close(theirs_out)

    def call(self, text: str) -> None:
        params = {"name": "note", "arguments": {"text": text}}
        os.write(self._to, json.dumps({"id": 1, "method": "tools/call", "params": params}).encode() + b"\n")

    def answer(self, seconds: float) -> str | None:
        """Empty if the proxy has ended, and None if it is silent."""
        return os.read(self._from, 65536).decode() if self.has_spoken(seconds) else None

    def has_spoken(self, seconds: float) -> bool:
        return self._is_open and bool(select.select([self._from], [], [], seconds)[0])

    def hang_up(self) -> None:
        if self._is_open:
            self._is_open = False
            os.close(self._to)
            os.close(self._from)


class ProxyEpisode(Episode):
    def _round(self) -> None:
        self._server = [sys.executable, "-S", str(Path(__file__).with_name("tool_server.py")), str(self.world.folder)]
        self._text, fault = f"n{self.chance.getrandbits(48)}", self.chance.choice(POSSIBLE)
        mode = self._mode_for(fault)
        proxy = Proxy(self._server, "60", (mode, self.chance.randint(1, 24)) if mode else None)
        proxy.call(self._text)
        if card := self._card(proxy):
            self._decide_under(fault, proxy, card["id"])
            self._hear(proxy.answer(0.05))
        output = self._end(proxy)
        if not mode or "fault\n" in output:
            self._count(fault)
        time.sleep(0.02)  # a killed proxy's server may still be at its last line
        self._retry()

    def _decide_under(self, fault: str, proxy: Proxy, id: str) -> None:
        verbs = ["approve", "approve", "deny", "approve"] if fault == RACE else ["approve"]
        self.world.set_fault(self.chance.choice(["die before", "die after"]) if fault == DYING else "")
        approvers = [processes.command([verb, id]) for verb in verbs]
        time.sleep(self.chance.uniform(0, self._seconds.get("approve", 0.03)))
        if fault == KILL:
            proxy.process.kill()
        elif fault == CLIENT_KILLED:
            proxy.hang_up()
        elif fault == APPROVER_KILLED:
            approvers[0].kill()
        elif fault == UNLOCKED:
            self._delete_locks()
            approvers.append(processes.command([verbs[0], id]))
        for verb, approver in zip([*verbs, "approve"], approvers, strict=False):
            self._finish([verb, id], approver)
        self.world.set_fault("")

    def _retry(self) -> None:
        """As an agent would, on a new proxy. The person approves unless told that it ran, and resolves truthfully."""
        proxy = Proxy(self._server, "60")
        for _ in range(MOST_RETRIES):
            proxy.call(self._text)
            if card := self._card(proxy):
                has_run = "already ran" in card["text"]
                if has_run and not self._runs():
                    self.found.add(checker.DISAGREE)
                self._plainly(["deny" if has_run else "approve", card["id"]])
                if has_run:
                    break
            if self._hear(proxy.answer(20)):
                break
            for item in self._inbox()["in_doubt"]:
                self._plainly(["resolve", "ran" if self._runs() else "not-ran", "--id", item["id"]])
        else:
            self.found.add(checker.LOST)
        self._end(proxy)
        self.found.update(checker.of_a_proxied_call(self.home, self.ledger, self._runs()))

    def _hear(self, answer: str | None) -> bool:
        """Whether the client got a result. Whatever it is told must be true."""
        is_result = bool(answer and "isError" not in answer)
        if (is_result and not self._runs()) or (answer and "nothing ran" in answer.lower() and self._runs()):
            self.found.add(checker.DISAGREE)
        return is_result

    def _card(self, proxy: Proxy) -> Json | None:
        """None if the proxy answers or ends without making one."""
        while not proxy.has_spoken(0.005):
            if checker.rows(self.home, "SELECT id FROM items WHERE status = 'pending'") and (
                cards := self._inbox()["inbox"]
            ):
                self.ledger.shown[cards[0]["id"]] = cards[0]
                return dict(cards[0])
        return None

    def _end(self, proxy: Proxy) -> str:
        proxy.hang_up()
        return self._finish(["proxy"], proxy.process).output

    def _runs(self) -> int:
        return sum(text == self._text for text, _ in self.world.receipts())

    def _inbox(self) -> Json:
        listing: Json = json.loads(self._plainly(["inbox", "--json"]).output.splitlines()[-1])
        return listing
