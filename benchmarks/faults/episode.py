"""One home's life under faults: a person proposes and decides, something goes wrong, and the checker looks."""

import json
import os
import random
import re
import signal
import sys
import time
from collections import Counter
from pathlib import Path
from typing import ClassVar

from benchmarks.faults import checker, processes
from benchmarks.faults.processes import Ending
from benchmarks.faults.world import World
from bot import ALL_LAYERS
from mirrorbot import Json

FAULTS = (
    KILL := "kill at a random instant",
    KILL_AT_WRITE := "kill at a write",
    FULL_DISK := "full disk, simulated",
    REALLY_FULL := "full disk, real",
    RACE := "simultaneous commands",
    API := "failing API",
    DYING := "dying peer",
    UNLOCKED := "deleted locks",
    RESTORED := "restored database",
    ROTATED := "rotated log",
    HALT := "halt",
    CTRL_C := "Ctrl-C",
    CLIENT_KILLED := "client killed",
    APPROVER_KILLED := "approver killed",
    SUPERVISOR_KILLED := "supervisor killed",
    IN_RECOVERY := "kill or full disk in the next command",
)
TIMED = 0.03
EVENTS = (("approve", "approved"), ("deny", "denied"), ("resolve", "resolved"))


class Reach:
    """How far into a command a fault is aimed, in seconds or in writes.

    It grows after a fault that has struck, and shrinks after one that came too late. So about three in four strike, and
    the command's very end stays within reach.
    """

    def __init__(self, limit: float) -> None:
        self.limit = limit

    def learn(self, has_struck: bool) -> bool:
        self.limit *= 1.05 if has_struck else 0.86
        return has_struck


class Episode:
    _reaches: ClassVar[dict[object, Reach]] = {}
    """What all the homes of this process have learned."""

    def __init__(self, world: World, home: Path, kind: str, chance: random.Random) -> None:
        self.world, self.home, self.kind, self.chance = world, home, kind, chance
        self.ledger = checker.Ledger()
        self.faults, self.found = Counter[str](), set[str]()
        self._seconds: dict[str, float] = {}
        self._has_met_a_fault = False
        self._filler = os.environ.get("FAULTS_FILLER")
        """Set if the home is on a small disk of its own."""
        self._set_up()

    def play(self, wanted: int) -> None:
        server = processes.command(["serve", "--port", "0"])
        self._port = int(re.findall(r":(\d+)/", server.output.readline())[0])
        try:
            while self.faults.total() < wanted and not self.found:
                self._round()
        finally:
            server.kill()
            server.wait()

    def _set_up(self) -> None:
        layers = [name for name in ALL_LAYERS if self.kind == "sandbox" or name != "hidden_grid"]
        device = f"tcp://127.0.0.1:{self.world.device_port}" if self.kind == "device" else ""
        os.environ.update(MIRROR_HOME=str(self.home), MIRROR_LAYERS=",".join(layers), MIRROR_DEVICE=device)
        self.world.forget()
        (self.home / "functions.json").write_text('{"format":1,"functions":{}}')
        if self.kind in ("tools", "flows"):
            arguments = ["-SI", str(Path(__file__).with_name("tool_server.py")), str(self.world.folder)]
            server = {"command": sys.executable, "args": arguments, "allow": ["note"]}
            (self.home / "mcp.json").write_text(json.dumps({"mcpServers": {"out": server}}))
            self._plainly(["tools", "--trust"])
        self._plainly(["reset"])

    def _round(self) -> None:
        arguments = self._next_move()
        possible = [KILL, KILL, KILL_AT_WRITE, KILL_AT_WRITE, FULL_DISK, RACE, ROTATED, None]
        if arguments[0] == "propose":
            possible += [API, API, *[None] * 8]
        elif arguments[0] == "approve" and self.kind != "sandbox":
            possible += [DYING, DYING]
        if arguments[0] == "approve":
            possible += [UNLOCKED, RESTORED, HALT, CTRL_C]
        fault = self.chance.choice(possible) if arguments[0] in self._seconds else None
        if fault is None:
            self._plainly(arguments)
        elif self._with_fault(fault, arguments):
            self._count(fault)
            self._check(settled=False)
            if not self.found:
                self._recover()

    def _count(self, fault: str) -> None:
        self._has_met_a_fault = True
        self.faults[REALLY_FULL if fault == FULL_DISK and self._filler else fault] += 1

    def _mode_for(self, fault: str) -> str | None:
        return {KILL_AT_WRITE: "kill", FULL_DISK: "fill" if self._filler else "full"}.get(fault)

    def _next_move(self) -> list[str]:
        state = self._state()
        if started := state["started"]:  # the person looks at the real thing
            call = self.ledger.calls(started["id"])[started["call"]]
            unit = call.get("args", {}).get("text") or f"{started['id']}.{started['units_done']}"
            return ["resolve", "ran" if any(unit == id for id, _ in self.world.receipts()) else "not-ran"]
        if state["pending"]:
            return self._decide(self._pending())
        calls = [self._any_call() for _ in range(self.chance.choice([1, 1, 2, 5, 12]))]
        self.world.will_propose(calls[0] if len(calls) == 1 else {"cmd": "batch", "calls": calls})
        return ["propose"]

    def _any_call(self) -> Json:
        if self.kind == "tools":
            return {"cmd": "out.note", "args": {"text": f"n{self.chance.getrandbits(48)}"}}
        names = ["left", "right", f"trick_{self.chance.choice('ab')}"]
        moves: list[Json] = [*({"cmd": name} for name in names), *({"cmd": "forward", "n": n} for n in (1, 3))]
        return self.chance.choice(moves)

    def _decide(self, pending: Json) -> list[str]:
        id, count = pending["id"], len(pending["calls"])
        self.ledger.shown[id] = pending
        if self.chance.random() < 0.2:
            return ["deny", id]
        some = self.chance.sample(range(1, count + 1), self.chance.choice([0, count // 2]))
        struck = self.ledger.struck_out.setdefault(id, some)
        return ["approve", id, *(["--skip", ",".join(map(str, struck))] if struck else [])]

    def _with_fault(self, fault: str, arguments: list[str]) -> bool:
        """Whether the fault struck: a kill or a full disk may come too late."""
        if fault == RACE:
            self._race(arguments)
            return True
        if accident := {UNLOCKED: self._unlock, RESTORED: self._restore, ROTATED: self._rotate}.get(fault):
            accident(arguments)
            return True
        if fault in (API, DYING):
            kinds = ["500", "429", "401", "nonsense", "cut"] if fault == API else ["die before", "die after"]
            self.world.set_fault(self.chance.choice(kinds))
            ending = self._finish(arguments, processes.command(arguments))
            self.world.set_fault("")
            return ending.code != 0
        if fault in (KILL, CTRL_C, HALT):
            reach = self._reach(arguments, KILL, self._seconds[arguments[0]])
            process = processes.command(arguments)
            time.sleep(self.chance.uniform(0, reach.limit))
            if fault == HALT:
                processes.command(["halt"]).wait()
            else:
                process.kill(signal.SIGKILL if fault == KILL else signal.SIGINT)
            has_struck = self._finish(arguments, process).code != 0
            return reach.learn(has_struck) if fault == KILL else has_struck  # the others may rightly change nothing
        reach = self._reach(arguments, KILL_AT_WRITE, 20)
        at_write = self._mode_for(fault) or "", 1 + int(self.chance.uniform(0, reach.limit))
        return reach.learn("fault\n" in self._finish(arguments, processes.command(arguments, at_write)).output)

    def _reach(self, arguments: list[str], fault: str, at_first: float) -> Reach:
        """Commands are alike if their items have the same command and the same number of calls."""
        item = self.ledger.shown.get(arguments[1]) if arguments[1:] else None
        alike = (self.kind, fault, arguments[0], item and (item["command"]["cmd"], len(item["calls"])))
        return self._reaches.setdefault(alike, Reach(at_first))

    def _race(self, arguments: list[str]) -> None:
        verb, *rest = arguments
        verbs = [verb, verb, verb, "deny" if verb == "approve" else verb]
        self.chance.shuffle(verbs)
        body = {"id": self._state()["started"]["id"], "outcome": rest[0]} if verb == "resolve" else {}
        body = body or dict(zip(["id"], rest, strict=False))
        skip = {"skip": self.ledger.struck_out.get(rest[0], [])} if verb == "approve" else {}
        together = time.monotonic() + 0.015
        racers = [
            processes.command([each, *rest[: 1 if each == "deny" else None]], not_before=together) for each in verbs[:2]
        ]
        # A fresh process takes a moment to reach the lock, and the page's server does not.
        racers += [
            processes.click(
                self._port, each, body if each == "deny" else {**body, **skip}, together + self.chance.uniform(0, 0.02)
            )
            for each in verbs[2:]
        ]
        for each, racer in zip(verbs, racers, strict=True):
            self._finish([each, *rest], racer)

    def _unlock(self, arguments: list[str]) -> None:
        """The lock files are deleted during an approval, and the person says something and approves again."""
        first, words = processes.command(arguments), f"m{self.chance.getrandbits(48)}"
        time.sleep(self.chance.uniform(0, self._seconds["approve"]))
        self._delete_locks()
        saying, second = processes.command(["say", words]), processes.command(arguments)
        was_heard = saying.wait().code == 0
        for process in (first, second):
            self._finish(arguments, process)
        if was_heard and words not in self._state()["own"]:
            self.found.add(checker.LOST)

    def _delete_locks(self) -> None:
        for lock in (*self.home.glob(".mirror-*.lock"), *self.home.glob(".mirror/locks/*")):
            lock.unlink(missing_ok=True)

    def _restore(self, arguments: list[str]) -> None:
        """An approval is repeated on the database from before it. The person then puts the right one back."""
        path = self.home / ".mirror/mirror.db"
        earlier = path.read_bytes()
        self._plainly(arguments)
        later = path.read_bytes()
        path.write_bytes(earlier)
        self._finish(arguments, processes.command(arguments))
        path.write_bytes(later)

    def _rotate(self, arguments: list[str]) -> None:
        for next_command in (arguments, ["task", "Go on."]):
            log = self.home / "driver.log"
            log.touch()
            log.rename(f"{log}.{time.time_ns()}")
            if self.chance.random() < 0.5:
                log.touch()
            self._plainly(next_command)

    def _recover(self) -> None:
        """The next command that writes must leave state and log in agreement, even if its first try is cut short."""
        next_command, fault = ["task", "Carry on."], self.chance.choice([KILL, KILL_AT_WRITE, KILL_AT_WRITE, FULL_DISK])
        if self._has_met_a_fault and "task" in self._seconds and self._with_fault(fault, next_command):
            self._count(IN_RECOVERY)
            self._check(settled=False)
        self._has_met_a_fault = False
        if self._plainly(next_command).code:
            self.found.add(checker.UNREADABLE)
        self._check(settled=not self.found and not self._state()["started"])

    def _plainly(self, arguments: list[str]) -> Ending:
        """Now and then it is timed in a process of its own, to know when a kill would land."""
        if arguments[0] in self._seconds and self.chance.random() > TIMED:
            return self._heard(arguments, processes.here(arguments))
        process = processes.command(arguments)
        ending = self._finish(arguments, process)
        self._seconds[arguments[0]] = time.monotonic() - process.began
        return ending

    def _finish(self, arguments: list[str], process: processes.Process) -> Ending:
        ending = process.wait()
        if self._filler:
            Path(self._filler).unlink(missing_ok=True)
        return self._heard(arguments, ending)

    def _heard(self, arguments: list[str], ending: Ending) -> Ending:
        if arguments[0] == "approve":
            self.ledger.asked_to_approve.add(arguments[1])
        event = dict(EVENTS).get(arguments[0], "proposed")
        word = "pending" if event == "proposed" else event
        if ending.code == 0 and (said := re.search(rf"\b{word} ([0-9a-f]{{10}})\b", ending.output)):
            self.ledger.acknowledged.append((event, said[1]))
        if "Traceback" in ending.output or "unexpected" in ending.output:
            self.found.add(f"crash: {ending.output[-200:]}")
        return ending

    def _check(self, settled: bool) -> None:
        self.found.update(checker.violations(self.home, self.kind, self.ledger, self.world.receipts(), settled))

    def _report(self, verb: str) -> Json:
        return dict(json.loads(self._plainly([verb, "--json"]).output.splitlines()[-1]))

    def _pending(self) -> Json:
        pending: Json = self._report("status")["pending"]
        return pending

    def _state(self, agent: str = "main") -> Json:
        return checker.saved(self.home, agent)
