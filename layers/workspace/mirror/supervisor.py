"""The process that keeps a mirror's started programs, from one command line to the next.

It is asked over a Unix socket, in lines of JSON. It ends once it has no program and nobody is connected, and its
programs die with it, however it ends. It imports only the standard library, so that it stays small.
"""

import json
import os
import socket
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from . import network
from .network import Namespace, Proxy, Route, Server
from .program import HALTED, Launch, Limits, Program

Json = dict[str, Any]
SETTLE_SECONDS = 0.5  # of silence, after which a program is taken to have said what it had to say


@dataclass
class _Started:
    program: Program
    about: Json
    """Its `name`, `argv`, `task` and `agent`."""
    proxy: Proxy | None
    idle_seconds: float
    halt_pipe: str
    is_listening: bool = False
    """Whether the program has ended with its output unread, so that the supervisor listens for a halt instead."""
    used_at: float = field(default_factory=time.monotonic)


class _Supervisor:
    def __init__(self) -> None:
        self.changed = threading.Condition()
        self.programs: dict[str, _Started] = {}
        self.ports: dict[int, Server] = {}
        self.namespace: Namespace | None = None
        self._connections = 0

    def run(self, listener: socket.socket) -> None:
        self._admit(listener.accept()[0])  # the process that started the supervisor
        threading.Thread(target=self._accept, args=(listener,), daemon=True).start()
        with self.changed:
            while self.programs or self._connections:
                deadlines = [each.used_at + each.idle_seconds for each in self.programs.values()]
                self.changed.wait(min(deadlines) - time.monotonic() if deadlines else None)
                for name, started in list(self.programs.items()):
                    is_idle = time.monotonic() >= started.used_at + started.idle_seconds
                    if is_idle or (started.program.is_over and started.program.stopped_by == HALTED):
                        started.program.stop("stopped, since nobody used it")
                        self.forget(name)
                    elif started.program.is_over and not started.is_listening:
                        started.is_listening = True
                        threading.Thread(target=self._await_a_halt, args=(name, started), daemon=True).start()
            with suppress(OSError):
                os.unlink(address := listener.getsockname())
                os.rmdir(os.path.dirname(address))
            os._exit(0)  # with the lock held, so that no request is half served

    def notify(self) -> None:
        with self.changed:
            self.changed.notify_all()

    def note_use(self) -> None:
        for started in list(self.programs.values()):
            started.used_at = time.monotonic()

    def forget(self, name: str) -> None:
        with self.changed:
            if (started := self.programs.pop(name, None)) and started.proxy:
                started.proxy.close()
            with suppress(OSError):
                if started and started.is_listening:
                    os.unlink(started.halt_pipe)
            while self.ports and not self.programs:
                self.ports.popitem()[1].close()

    def _await_a_halt(self, name: str, started: _Started) -> None:
        """Forget an ended program on a halt, or its unread output would keep the supervisor alive after that."""
        with suppress(OSError), self.changed:
            if self.programs.get(name) is not started:
                return
            os.mkfifo(started.halt_pipe, 0o600)
        with suppress(OSError), open(started.halt_pipe, "r+b", buffering=0) as halts:
            halts.read(1)
            with self.changed:
                if self.programs.get(name) is started:
                    self.forget(name)
                    self.changed.notify_all()

    def _accept(self, listener: socket.socket) -> None:
        while True:
            self._admit(listener.accept()[0])

    def _admit(self, connection: socket.socket) -> None:
        with self.changed:
            self._connections += 1
        threading.Thread(target=self._serve, args=(connection,), daemon=True).start()

    def _serve(self, connection: socket.socket) -> None:
        session = _Session(self)
        try:
            with suppress(OSError, ValueError), connection, connection.makefile("rb") as requests:
                for line in requests:
                    connection.sendall(json.dumps(session.answer(json.loads(line))).encode() + b"\n")
        finally:
            if session.proxy:
                session.proxy.close()
            with self.changed:
                self._connections -= 1
                self.changed.notify_all()


class _Session:
    """One connection. Each request names one of the public methods, and gives its arguments."""

    def __init__(self, supervisor: _Supervisor) -> None:
        self._all = supervisor
        self.proxy: Proxy | None = None

    def answer(self, request: Json) -> Json:
        try:
            return {"answer": getattr(self, request.pop("do"))(**request)}
        except OSError as error:
            return {"error": error.strerror or str(error)}

    def join(self, bubblewrap: list[str], routes: dict[str, Route]) -> Json:
        """Let a program into the shared network. Its proxy lasts as long as this connection, unless it is started."""
        with self._all.changed:
            namespace = self._all.namespace = self._all.namespace or Namespace(bubblewrap)
        self.proxy = Proxy(namespace, routes) if routes else None
        return {"pid": namespace.pid, "proxy": self.proxy and self.proxy.url}

    def refused(self) -> list[str]:
        return self.proxy.take_refused() if self.proxy else []

    def start(self, about: Json, launch: list[Any], idle_seconds: float) -> None:
        self._all.forget(about["name"])  # one of that name that has ended
        given = Launch._make([*launch[:-1], Limits(*launch[-1])])
        started = _Started(Program(given, self._all.notify), about, self.proxy, idle_seconds, given.halt_pipe)
        with self._all.changed:
            self._all.programs[about["name"]], self.proxy = started, None
            self._all.changed.notify_all()

    def note_use(self) -> None:
        self._all.note_use()

    def listing(self) -> list[Json]:
        with self._all.changed:
            ports = {port: server.port for port, server in self._all.ports.items()}  # they are the whole mirror's
            started = self._all.programs.values()
            return [{**each.about, "exit_code": each.program.exit_code, "ports": ports} for each in started]

    def wait(self, name: str, seconds: float) -> Json:
        """Wait until the program has ended, or has printed something and then been quiet for a moment."""
        program, deadline = self._named(name).program, time.monotonic() + seconds
        with program.changed:
            while not program.is_over:
                settled_at = program.spoke_at + SETTLE_SECONDS if program.has_news else float("inf")
                if (left := min(settled_at, deadline) - time.monotonic()) <= 0:
                    return {"is_settled": settled_at <= deadline, "latest": program.latest(4096)}
                program.changed.wait(left)
        return {"is_settled": True, "latest": ""}

    def read(self, name: str) -> Json:
        """Return a program's state and new output. Once its end has been reported, it is forgotten."""
        started = self._named(name)
        program, exit_code = started.program, started.program.exit_code
        refused = started.proxy.take_refused() if started.proxy else []
        if exit_code is not None:
            self._all.forget(name)
        ending = {"exit_code": exit_code, "stopped_by": program.stopped_by, "has_started": program.has_started}
        return {**ending, "output": program.take_output(), "refused": refused}

    def write(self, name: str, text: str, close: bool) -> None:
        program = self._named(name).program
        program.write(text.encode(errors="replace"))
        if close:
            program.write(None)

    def stop(self, name: str, why: str) -> Json:
        program = self._named(name).program
        program.stop(why, gently=True)
        program.wait()
        return self.read(name)

    def expose(self, port: int) -> int:
        if not (namespace := self._all.namespace):
            raise ConnectionRefusedError("no program is running in the sandbox")
        namespace.connect(port).close()
        with self._all.changed:
            if port not in self._all.ports:
                self._all.ports[port] = network.forward(namespace, port, self._all.note_use)
            return self._all.ports[port].port

    def _named(self, name: str) -> _Started:
        if not (started := self._all.programs.get(name)):
            raise ProcessLookupError(f"{name} is no longer running")
        started.used_at = time.monotonic()
        return started


def main() -> None:
    """Serve the listening socket on stdin. The parent of the fork exits at once, so nobody has to wait for it."""
    if os.fork() == 0:
        _Supervisor().run(socket.socket(fileno=0))
