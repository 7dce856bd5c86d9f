"""Single keys and lines from a POSIX terminal. Only a key pressed on purpose may count."""

import os
import select
import sys
import time
from collections.abc import Callable

from mirrorbot.lib.errors import BadInput
from mirrorbot.ui import cards, terminal

if sys.platform != "win32":
    import termios
    import tty

QUIET_SECONDS = 0.6  # longer than the delay before a held key repeats
WATCH_SECONDS = 0.25
APPROVE, GONE = "a", "gone"


def require_a_terminal(what: str, remedy: str) -> None:
    if os.name != "posix" or not (sys.stdin.isatty() and sys.stdout.isatty()):
        raise BadInput(f"{what} needs a POSIX terminal", remedy)


class Keyboard:
    def __init__(self) -> None:
        self._descriptor = sys.stdin.fileno()
        self._cooked = termios.tcgetattr(self._descriptor)
        self._last_key_at = float("-inf")

    def __enter__(self) -> "Keyboard":
        tty.setcbreak(self._descriptor)
        return self

    def __exit__(self, *_: object) -> None:
        # Flushed, so that stray keys do not land in the shell.
        termios.tcsetattr(self._descriptor, termios.TCSAFLUSH, self._cooked)

    def choose(self, prompt: str, keys: str, until: Callable[[], bool] | None = None) -> str:
        """Show the prompt once the keyboard is still, and wait for one of `keys`; or GONE, as soon as `until()`."""
        self._wait_until_still()
        terminal.write(sys.stdout, prompt, cards.styles())
        while True:
            while until and not self._has_input(WATCH_SECONDS):
                if until():
                    # As after a key: one that was meant for this prompt must not land on the next.
                    self._last_key_at = time.monotonic()
                    return GONE
            typed = self._read().lower()  # Caps Lock may be on
            if typed in ("", "\x04"):
                return "q"
            # A paste or an arrow key is several characters at once, and a word goes on after its first letter.
            if len(typed) == 1 and typed in keys and not (typed == APPROVE and self._has_input(QUIET_SECONDS / 3)):
                return typed
            if typed.strip():
                self._wait_until_still()
                terminal.write(
                    sys.stdout, "that was ignored; press one of the keys in brackets, by itself", terminal.DIM
                )

    def line(self, prompt: str) -> str | None:
        """A line, or several if they are pasted. None for Ctrl-D."""
        termios.tcsetattr(self._descriptor, termios.TCSANOW, self._cooked)
        print(prompt, end="", flush=True)
        try:
            typed = self._read()
        finally:
            tty.setcbreak(self._descriptor, termios.TCSANOW)
        while typed and self._has_input(0.02) and (more := self._read()):
            typed += more
        return typed.strip() if typed else None

    def _wait_until_still(self) -> None:
        """Keys typed ahead, held down or tapped twice are thrown away."""
        while self._has_input(max(self._last_key_at + QUIET_SECONDS - time.monotonic(), 0)) and self._read():
            pass

    def _has_input(self, seconds: float) -> bool:
        return bool(select.select([self._descriptor], [], [], seconds)[0])

    def _read(self) -> str:
        typed = os.read(self._descriptor, 4096).decode(errors="replace")
        self._last_key_at = time.monotonic()
        return typed
