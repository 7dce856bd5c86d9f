"""One running program: its input, both ends of its output, and the limits past which it is stopped.

The supervisor uses this file too, so it imports only the standard library.
"""

import json
import os
import queue
import select
import signal
import subprocess
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from typing import IO, NamedTuple

OUTPUT_KEPT = 512 * 1024  # bytes, at each end
GRACE_SECONDS = 2
BUSY_SECONDS = 0.1  # between two checks of its limits
HALTED, TOO_MUCH_DISK = "stopped by halt", "stopped: it used too much disk"
_WATCHDOG = 'read _; kill -9 "-$0"'  # ends a process group once our end of its input closes, even if we are killed
# If its parent dies as it starts, bubblewrap leaves a child waiting for ever. So start it only after the watchdog.
_ONCE_WATCHED = ("/bin/sh", "-c", 'read _ && exec "$@"', "sh")


class Limits(NamedTuple):
    output: int
    processes: int
    disk: int
    files: int
    seconds: float | None = None
    quiet_seconds: float = BUSY_SECONDS
    """While the program is idle, the time between two checks grows to this."""


class Launch(NamedTuple):
    argv: list[str]
    env: dict[str, str]
    sandbox: list[str]
    """Bubblewrap's command line, or nothing for a program that runs unconfined."""
    folder: str
    """The mirror; or for an unconfined program, the folder that it starts in."""
    halt_pipe: str
    limits: Limits


class Program:
    def __init__(self, launch: Launch, on_end: Callable[[], None] = lambda: None) -> None:
        """Raises OSError if it cannot be started."""
        self.stopped_by, self.has_started = "", True
        self.exit_code: int | None = None
        self.changed = threading.Condition()
        """Notified of each output, and of its end."""
        self.spoke_at = 0.0
        self._launch, self._on_end, self._first_pid = launch, on_end, 0
        self._head, self._tail, self._unread, self._total = bytearray(), bytearray(), 0, 0
        self._input: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
        started: queue.SimpleQueue[Exception | None] = queue.SimpleQueue()
        # Bubblewrap dies with the thread that has started it, so that thread must last as long as the program.
        threading.Thread(target=self._keep, args=(started,), daemon=True).start()
        if error := started.get():
            raise error

    @property
    def is_over(self) -> bool:
        return self.exit_code is not None

    @property
    def has_news(self) -> bool:
        return self._unread > 0

    def wait(self, seconds: float | None = None) -> bool:
        with self.changed:
            return self.changed.wait_for(lambda: self.is_over, seconds)

    def write(self, data: bytes | None) -> None:
        """Send input to the program. None closes its input."""
        self._input.put(data)

    def latest(self, count: int) -> str:
        with self.changed:
            return (self._head[-count:] + self._tail[-count:])[-count:].decode(errors="replace")

    def take_output(self) -> str:
        """Return what the program has printed since the last call."""
        with self.changed:
            head, tail = self._head, self._tail[-OUTPUT_KEPT:]
            left_out = self._unread - len(head) - len(tail)
            self._head, self._tail, self._unread = bytearray(), bytearray(), 0
        gap = f"\n[{left_out} bytes are left out]\n".encode() if left_out else b""
        return (head + gap + tail).decode(errors="replace")

    def stop(self, why: str, gently: bool = False) -> None:
        """Kill the program. With `gently`, first ask it to end, and give it a moment to save its work."""
        if self._process.poll() is not None:
            return
        self.stopped_by = self.stopped_by or why
        if gently:
            self._signal(self._first_pid or self._process.pid, signal.SIGTERM)
            if self.wait(GRACE_SECONDS):
                return
        self._kill()

    def _keep(self, started: "queue.SimpleQueue[Exception | None]") -> None:
        with ExitStack() as held:
            try:
                halts, status = self._start(held)
            except Exception as error:
                started.put(error)
                return
            started.put(None)
            reader = _in_a_thread(self._read)
            _in_a_thread(self._write)
            report = status.readline() if self._launch.sandbox else b""
            if report.endswith(b"\n"):  # bubblewrap writes the line in pieces, and may be killed between them
                self._first_pid = json.loads(report).get("child-pid", 0)
            guard = _in_a_thread(lambda: self._guard(halts))
            code = self._process.wait()
            # Kill whatever it left running. A sandbox ends by itself, with everything in it.
            self._signal(self._process.pid, signal.SIGKILL)
            os.write(halts, b"e")
            self.write(None)
            guard.join()
            reader.join(GRACE_SECONDS)
            # Bubblewrap's own failure has the exit code of a failing program, but it reports no program's end.
            self.has_started = bool(self.stopped_by or not self._launch.sandbox or b"exit-code" in status.readline())
        with self.changed:
            self.exit_code = code
            self.changed.notify_all()
        self._on_end()

    def _start(self, held: ExitStack) -> tuple[int, IO[bytes]]:
        launch, pipe = self._launch, subprocess.PIPE
        os.mkfifo(launch.halt_pipe, 0o600)
        held.callback(_remove, launch.halt_pipe)
        held.callback(os.close, halts := os.open(launch.halt_pipe, os.O_RDWR))
        self._disk_at_start = os.statvfs(launch.folder)
        reading, writing = os.pipe()
        status = held.enter_context(os.fdopen(reading, "rb"))
        wrapper = [*_ONCE_WATCHED, *launch.sandbox, "--json-status-fd", str(writing), "--"] if launch.sandbox else []
        try:
            self._process = subprocess.Popen(
                [*wrapper, *launch.argv], cwd=launch.folder, env=launch.env, pass_fds=[writing] if wrapper else [],
                stdin=pipe, stdout=pipe, stderr=subprocess.STDOUT, bufsize=0, start_new_session=True,
            )  # fmt: skip
        finally:
            os.close(writing)
        watch = ["/bin/sh", "-c", _WATCHDOG, str(self._process.pid)]
        watchdog = subprocess.Popen(watch, stdin=pipe, stderr=subprocess.DEVNULL, env={}, start_new_session=True)
        held.callback(held.enter_context(watchdog).kill)
        if wrapper:
            self.write(b"\n")
        return halts, status

    def _read(self) -> None:
        assert self._process.stdout
        with self._process.stdout as pipe:
            while chunk := pipe.read(65536):
                with self.changed:
                    room = OUTPUT_KEPT - len(self._head)
                    self._head += chunk[:room]
                    self._tail += chunk[room:]
                    if len(self._tail) > 2 * OUTPUT_KEPT:
                        del self._tail[:-OUTPUT_KEPT]
                    self._unread, self._total = self._unread + len(chunk), self._total + len(chunk)
                    self.spoke_at = time.monotonic()
                    self.changed.notify_all()
                if self._total > self._launch.limits.output:
                    self.stop(f"stopped: it printed more than {self._launch.limits.output >> 20} MiB")

    def _write(self) -> None:
        assert self._process.stdin
        with suppress(OSError), self._process.stdin as pipe:
            while (data := self._input.get()) is not None:
                rest = memoryview(data)
                while rest:
                    rest = rest[pipe.write(rest) :]

    def _guard(self, halts: int) -> None:
        """Watch for a halt and poll the limits, often while the program is busy and seldom if not.

        Polling is needed because the kernel has no limit on a folder's size.
        """
        limits, pause, seconds, last_seen = self._launch.limits, BUSY_SECONDS, 0.0, None
        listening = select.poll()
        listening.register(halts, select.POLLIN)
        while self._process.poll() is None:
            began = time.monotonic()
            if listening.poll(pause * 1000):
                return self.stop(HALTED)
            seconds += min(time.monotonic() - began, pause + 1)  # the time for which we were suspended does not count
            if limits.seconds and seconds > limits.seconds:
                return self.stop(f"stopped after {limits.seconds:g} s (MIRROR_RUN_TIMEOUT)")
            seen = self._look() if self._launch.sandbox else None
            pause = min(2 * pause, limits.quiet_seconds) if seen == last_seen else BUSY_SECONDS
            last_seen = seen
        return None

    def _look(self) -> tuple[int, int, int] | None:
        """Stop the program if it is past a limit. Return its usage, rounded, since others use the disk too."""
        limits, start = self._launch.limits, self._disk_at_start
        try:
            disk = os.statvfs(self._launch.folder)
        except OSError:
            self.stop("stopped: its mirror has been removed")
            return None
        size, files = (start.f_bavail - disk.f_bavail) * disk.f_frsize, start.f_ffree - disk.f_ffree
        if size > limits.disk or files > limits.files:
            self.stop(f"{TOO_MUCH_DISK}, over {limits.disk >> 20} MiB or {limits.files:,} files")
        if (processes := self._count_processes()) > limits.processes:
            self.stop(f"stopped: it had more than {limits.processes} processes")
        return size >> 26, files >> 12, processes

    def _count_processes(self) -> int:
        inside = f"/proc/{self._first_pid}/root/proc"
        with suppress(OSError):
            if os.stat(inside).st_dev != os.stat("/proc").st_dev:  # they are equal while the sandbox is being set up
                return sum(name.isdigit() for name in os.listdir(inside))
        return 0

    def _kill(self) -> None:
        """Kill the process group, and the sandbox's first process, which takes all the others in it along."""
        self._signal(self._process.pid, signal.SIGKILL)
        with suppress(OSError):
            if self._first_pid:
                os.kill(self._first_pid, signal.SIGKILL)

    @staticmethod
    def _signal(group: int, number: int) -> None:
        with suppress(OSError):
            os.killpg(group, number)


def _in_a_thread(work: Callable[[], None]) -> threading.Thread:
    thread = threading.Thread(target=work, daemon=True)
    thread.start()
    return thread


def _remove(path: str) -> None:
    with suppress(OSError):
        os.unlink(path)
