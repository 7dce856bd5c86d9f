"""Run a program to its end, or to the timeout or Ctrl-C, and keep both ends of what it printed."""

import os
import signal
import subprocess
import threading
from collections import deque
from contextlib import suppress

from mirrorbot.plugin.commands import Result
from mirrorbot.plugin.context import Approving

OUTPUT_KEPT = 512 * 1024  # bytes, at each end


class Process:
    def __init__(self, s: Approving, argv: list[str], env: dict[str, str], seconds: float, *inherited: int) -> None:
        self.stopped_by, self._head, self._tail, self._total = "", bytearray(), deque[bytes](), 0
        self._is_over = False
        s.on_interrupt(lambda: None)  # from here on Ctrl-C waits until there is a process to stop
        self._process = subprocess.Popen(
            argv,
            cwd=s.settings.workspace,
            env=env,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            pass_fds=inherited,
            bufsize=0,
            start_new_session=True,
        )
        reader = threading.Thread(target=self._read, daemon=True)
        timer = threading.Timer(seconds, self._stop, [f"stopped after {seconds:g} s (MIRROR_RUN_TIMEOUT)"])
        try:
            reader.start()
            timer.start()
            s.on_interrupt(lambda: self._stop("stopped by Ctrl-C"))
            self._process.wait()
        finally:
            timer.cancel()
            self._stop("")  # whatever it left running
            self._is_over = True
            self._process.wait()
        reader.join(1)

    @property
    def output(self) -> str:
        tail = b"".join(self._tail.copy())[-OUTPUT_KEPT:]
        left_out = self._total - len(self._head) - len(tail)
        return (self._head + (f"\n[{left_out} bytes are left out]\n".encode() if left_out > 0 else b"") + tail).decode(
            errors="replace"
        )

    def result(self, notes: list[str]) -> Result:
        """The verdict comes first, since a long output is cut at its end."""
        code = self._process.returncode
        verdict = self.stopped_by or f"exit code {code}"
        text = "\n".join(filter(None, [f"[{verdict}]", *notes, self.output]))
        return Result("failed" if code or self.stopped_by else "done", text)

    def _stop(self, why: str) -> None:
        if not self._is_over:
            self.stopped_by = self.stopped_by or why
            with suppress(OSError):
                os.killpg(self._process.pid, signal.SIGKILL)

    def _read(self) -> None:
        assert self._process.stdout
        in_tail = 0
        with self._process.stdout as pipe:
            while chunk := pipe.read(65536):
                self._total += len(chunk)
                if len(self._head) < OUTPUT_KEPT:
                    self._head += chunk
                    continue
                self._tail.append(chunk)
                in_tail += len(chunk)
                while in_tail - len(self._tail[0]) >= OUTPUT_KEPT:
                    in_tail -= len(self._tail.popleft())
