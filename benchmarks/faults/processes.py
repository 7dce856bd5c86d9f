"""Real processes, forked from one that has the code loaded, so that kills land in the work and not in start-up."""

import gc
import http.client
import importlib
import io
import json
import os
import signal
import sys
import time
from collections.abc import Callable
from contextlib import redirect_stderr, redirect_stdout
from types import SimpleNamespace
from typing import NamedTuple

import mirror
import mirrorbot
from benchmarks.faults import inject
from layers.flows import runs
from layers.team import members
from layers.workspace import applying
from mirrorbot import Json
from mirrorbot.gate import items, owned, running
from mirrorbot.plugin import loader
from mirrorbot.store import ids, locks, state, store

TOKEN = "a-token-for-the-campaign"


def preload(without: str | None) -> None:
    """`without` takes a safeguard out of this copy of the code, to show that the checker notices."""
    loader.preload([mirrorbot, importlib.import_module("layers")])
    gc.freeze()  # or each child's collector would touch, and so copy, all that is loaded
    if without == "lock":
        type.__setattr__(locks.Lock, "secure", lambda _: None)
        vars(store).update(_combined=lambda base, ours, theirs: ours)
    if without in ("lock", "record"):
        type.__setattr__(ids.Spent, "has", lambda *_: False)
    if without == "skip":
        type.__setattr__(items.Item, "struck_out", lambda *_: frozenset())
    if without == "copy":
        vars(applying).update(_write_down=lambda s, folder, changes, about: changes)
    if without == "outbox":  # the words are handed over only by the process that closed the task
        type.__setattr__(members.Member, "endings", property(_own_endings))
        vars(members).update(ids=SimpleNamespace(new=lambda: f"{os.getpid()} {ids.new()}", names=ids.names))
    if without == "runs":
        vars(runs).update(earlier=lambda *_: [])
    if without == "mark":
        type.__setattr__(running.Running, "outside", lambda s: setattr(s, "went_outside", True))
        type.__setattr__(owned.OwnedRunning, "_mark", lambda *_, **__: None)


def _own_endings(member: members.Member) -> list[Json]:
    endings = member.state.get(state.KEPT, {}).get("endings", ())
    return [each for each in endings if each["id"].startswith(f"{os.getpid()} ")]


class Ending(NamedTuple):
    code: int
    output: str


class Process:
    def __init__(self, work: Callable[[], int]) -> None:
        reading, writing = os.pipe()
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])  # or the child could leave before its `finally`
        self.began, self.pid = time.monotonic(), os.fork()
        if not self.pid:
            code = 99
            try:
                for descriptor in (1, 2):
                    os.dup2(writing, descriptor)
                signal.signal(signal.SIGINT, signal.default_int_handler)
                signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGINT])
                code = work()
                sys.stdout.flush()
            finally:
                os._exit(code)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGINT])
        os.close(writing)
        self.output = open(reading, errors="replace")  # noqa: SIM115

    def kill(self, number: int = signal.SIGKILL) -> None:
        os.kill(self.pid, number)

    def wait(self) -> Ending:
        with self.output:
            text = self.output.read()
        return Ending(os.waitstatus_to_exitcode(os.waitpid(self.pid, 0)[1]), text)


def command(arguments: list[str], fault: tuple[str, int] | None = None, not_before: float = 0) -> Process:
    def work() -> int:
        if fault:
            inject.arm(*fault)
        time.sleep(max(not_before - time.monotonic(), 0))
        return mirror.main(arguments)

    return Process(work)


def here(arguments: list[str]) -> Ending:
    """For a command that meets no fault. It is several times quicker than a process of its own."""
    with redirect_stdout(said := io.StringIO()), redirect_stderr(said):
        return Ending(mirror.main(arguments), said.getvalue())


def click(port: int, verb: str, body: Json, not_before: float) -> Process:
    """A request from the page. Exits 0 if it was granted."""

    def work() -> int:
        connection = http.client.HTTPConnection("127.0.0.1", port, timeout=60)
        time.sleep(max(not_before - time.monotonic(), 0))
        connection.request("POST", f"/api/{verb}", json.dumps(body), {"Authorization": f"Bearer {TOKEN}"})
        response = connection.getresponse()
        print(response.read().decode())
        return 0 if response.status == 200 else 4

    return Process(work)
