"""Real processes, forked from one that has the code loaded, so that kills land in the work and not in start-up."""

import gc
import http.client
import importlib
import io
import json
import os
import signal
import sqlite3
import sys
import time
from collections.abc import Callable
from contextlib import redirect_stderr, redirect_stdout
from typing import NamedTuple

import mirror
import mirrorbot
from benchmarks.faults import inject
from layers.draft import working
from layers.flows import runs
from layers.workspace.mirror import Mirror
from layers.workspace.mirror.sandbox import Mount
from layers.workspace.packs import Pack
from mirrorbot import Json
from mirrorbot.gate import checks
from mirrorbot.gate.approval import Approval
from mirrorbot.plugin import loader
from mirrorbot.store import database, ids, locks, state_copy
from mirrorbot.store.records import Item, Task
from mirrorbot.store.transaction import Transaction

TOKEN = "a-token-for-the-campaign"
_CLAIM_ANYWAY = "UPDATE items SET status = 'running' WHERE id = ?"


def preload(without: str | None) -> None:
    """`without` takes a safeguard out of this copy of the code, to show that the checker notices."""
    loader.preload([mirrorbot, importlib.import_module("layers")])
    gc.freeze()  # or each child's collector would touch, and so copy, all that is loaded
    if without == "lock":  # and the conditional updates, which would make up for it
        type.__setattr__(locks.Lock, "secure", lambda _: None)
        type.__setattr__(Transaction, "claim", lambda tx, id: tx.execute(_CLAIM_ANYWAY, id))
    if without in ("lock", "record"):
        type.__setattr__(ids.Spent, "has", lambda *_: False)
    if without == "skip":
        type.__setattr__(Item, "struck_out", lambda *_: frozenset())
    if without == "copy":
        type.__setattr__(Pack, "add", lambda *_: 0)
    if without == "mirror":
        mounts = Mirror._mounts
        type.__setattr__(Mirror, "_mounts", lambda it, *more: [*mounts(it, *more), Mount("--bind", it._root, it._root)])
    if without == "confinement":
        vars(checks).update(draft_that_covers=lambda s, item: s.call("draft"))
    if without == "count":
        vars(working).update(_count_a_model_call=lambda s: None if s.task else "")
    if without == "clearing":
        vars(state_copy).update(content=lambda history: None)
    if without == "report":
        _report_in_a_commit_of_its_own()
    if without == "runs":
        vars(runs).update(earlier=lambda *_: [])
    if without == "mark":
        type.__setattr__(Approval, "outside", lambda approval, through: setattr(approval._s, "went_outside", True))


def _report_in_a_commit_of_its_own() -> None:
    """Then a worker's end can be saved without its parent hearing of it."""
    owed: list[tuple[Transaction, Task]] = []
    report, commit = Transaction.report, database.commit

    def commit_and_report(db: sqlite3.Connection) -> None:
        commit(db)
        while owed:
            time.sleep(0.02)
            db.execute("BEGIN")
            report(*owed.pop())
            database.commit(db)

    type.__setattr__(Transaction, "report", lambda tx, task: owed.append((tx, task)))
    vars(database).update(commit=commit_and_report)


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
        try:
            with self.output:
                text = self.output.read()
        except BaseException:  # the home's time is up
            self.kill()
            raise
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
