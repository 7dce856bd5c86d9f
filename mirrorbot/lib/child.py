"""Run a user's program as a child process that we talk to over pipes, and that never outlives us."""

import os
import re
import signal
import subprocess
import sys
import threading
from contextlib import suppress

from mirrorbot.data.text import brief
from mirrorbot.lib.signals import uninterrupted

GRACE_SECONDS = 2
_NAMES_AN_ERROR = r"(?i)[\s|]*(?:[\w.$]*(?:error|exception)(?: \[\w+\])?:|panic:|fatal\b|exception in )"
# Ends a process group once our end of its stdin closes, which even SIGKILL cannot prevent.
_WATCHDOG = f"import os, sys, time; os.read(0, 1); time.sleep({GRACE_SECONDS}); os.killpg(int(sys.argv[1]), 9)"


class Child:
    def __init__(self, command: list[str], env: dict[str, str], folder: str | None = None) -> None:
        """Raises OSError if the program cannot be started. No shell is involved."""
        pipe = subprocess.PIPE
        with uninterrupted():
            # In a session of its own, it does not receive our Ctrl-C, and its descendants can be ended as one group.
            self._process = subprocess.Popen(
                command, stdin=pipe, stdout=pipe, stderr=pipe, env=env, cwd=folder, bufsize=0, start_new_session=True
            )
            self._watchdog = None if sys.platform == "win32" else _watchdog_of(self._process.pid)
        assert self._process.stdin and self._process.stdout and self._process.stderr
        self._stdin, self._stdout, self._stderr = self._process.stdin, self._process.stdout, self._process.stderr
        self._stderr_tail = b""
        self._draining = threading.Thread(target=self._drain, daemon=True)
        self._draining.start()

    @property
    def has_exited(self) -> bool:
        return self._process.poll() is not None

    def read(self) -> bytes:
        return self._stdout.read(65536)

    def write(self, data: bytes | memoryview) -> None:
        rest = memoryview(data)
        while rest:
            rest = rest[self._stdin.write(rest) :]

    def error_line(self) -> str:
        """Return the line of its stderr that names the error, as a suffix for a message.

        That need not be the last line, since a stack trace may follow it.
        """
        self._draining.join(0.2)
        lines = self._stderr_tail.decode(errors="replace").strip().splitlines()
        naming = [line for line in lines if re.match(_NAMES_AN_ERROR, line)]
        return f" (its last words: {brief((naming or lines)[-1].strip(), 200)})" if lines else ""

    def close(self, patience: float = GRACE_SECONDS) -> None:
        """Close its stdin and give it `patience` seconds to exit.

        Then terminate its process group, and finally kill it.
        """
        with suppress(OSError):
            self._stdin.close()
        for force in (False, True):
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(GRACE_SECONDS / 2 if force else patience)
            self._end_group(force)
        self._process.wait()
        self._stdout.close()
        if self._watchdog:
            self._watchdog.kill()
            self._watchdog.communicate()

    def _end_group(self, force: bool) -> None:
        with suppress(OSError):
            if sys.platform == "win32":
                self._process.kill()
            else:
                os.killpg(self._process.pid, signal.SIGKILL if force else signal.SIGTERM)

    def _drain(self) -> None:
        """Keep reading stderr, since a full pipe would block the program. Only the end is kept."""
        with self._stderr:
            while data := self._stderr.read(65536):
                self._stderr_tail = (self._stderr_tail + data)[-16_000:]


def _watchdog_of(group: int) -> "subprocess.Popen[bytes]":
    watch, nowhere = [sys.executable, "-I", "-S", "-c", _WATCHDOG, str(group)], subprocess.DEVNULL
    return subprocess.Popen(
        watch, stdin=subprocess.PIPE, stdout=nowhere, stderr=nowhere, env={}, start_new_session=True
    )
