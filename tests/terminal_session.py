"""A program on a real pseudo-terminal."""

import os
import select
import signal
import struct
import subprocess
import sys
import time

from support import ROOT, wait_for


class Terminal:
    def __init__(self, case, *arguments, program="mirror.py", columns=0, piped=None, **env):
        import fcntl
        import pty
        import termios

        def take_the_terminal():
            fcntl.ioctl(1, termios.TIOCSCTTY, 0)  # so that Ctrl-C is a signal
            signal.signal(signal.SIGHUP, signal.SIG_DFL)  # the tests may be running under nohup

        self.keyboard, child_end = pty.openpty()
        fcntl.ioctl(child_end, termios.TIOCSWINSZ, struct.pack("4H", 40 if columns else 0, columns, 0, 0))
        self.process = subprocess.Popen(
            [sys.executable, str(ROOT / program), *arguments],
            env={**os.environ, "TERM": "xterm", "NO_COLOR": "", "INPUTRC": os.devnull, **env},
            stdin=piped or child_end,
            stdout=child_end,
            stderr=child_end,
            start_new_session=True,
            preexec_fn=take_the_terminal,
        )
        self._their_end = child_end
        self.screen, self._matched = "", 0
        case.addCleanup(
            lambda: (self.process.kill(), self.process.wait(), os.close(self.keyboard), os.close(child_end))
        )

    def type(self, keys):
        os.write(self.keyboard, keys.encode())

    def type_slowly(self, keys):
        """Pause before typing, so that the program does not take the keys for part of a paste."""
        time.sleep(0.2)
        self.type(keys)

    def wait_until_read(self):
        """Wait until the program has read what was typed, so that the next keys do not arrive in the same burst."""
        time.sleep(0.02)
        wait_for(lambda: not select.select([self._their_end], [], [], 0)[0])

    def expect(self, text, seconds=30):
        """Wait for text that has not been expected before."""
        deadline = time.monotonic() + seconds
        while (found := self.screen.find(text, self._matched)) < 0:
            if time.monotonic() > deadline or not self._read():
                raise AssertionError(f"{text!r} did not appear after:\n{self.screen}")
        self._matched = found + len(text)

    def play(self, *exchanges):
        """Each is a text to wait for, and the keys to type then."""
        for text, keys in exchanges:
            self.expect(text)
            # Python misses a signal that comes between readline's prompt and its wait for a key.
            if keys == "\x03":
                self.type_slowly(keys)
            else:
                self.type(keys)
        return self

    def exit_code(self, seconds=30):
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline and self._read():
            pass
        return self.process.wait(5)

    def _read(self):
        if not select.select([self.keyboard], [], [], 0.05)[0]:
            return self.process.poll() is None
        try:
            data = os.read(self.keyboard, 65536)
        except OSError:
            return False
        self.screen += data.decode(errors="replace")
        return bool(data)
