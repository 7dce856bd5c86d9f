"""Single keys and lines from a POSIX terminal. Only a key pressed on purpose may count."""

import codecs
import os
import re
import select
import signal
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property

from mirrorbot.lib.errors import BadInput
from mirrorbot.ui import cards, terminal
from mirrorbot.ui.line_editor import BURST_SECONDS, LineEditor

if sys.platform != "win32":
    import termios
    import tty

QUIET_SECONDS = 0.6  # longer than the delay before a held key repeats
WATCH_SECONDS = 0.25
APPROVE, GONE, ESCAPE = "a", "gone", "\x1b"
_SPECIAL_KEY = re.compile(r"\x1b(\[[0-?]*[ -/]*[@-~]|O.|.?)")


def is_available() -> bool:
    """Whether stdin and stdout are a POSIX terminal."""
    return os.name == "posix" and sys.stdin.isatty() and sys.stdout.isatty()


def require_a_terminal(what: str, remedy: str) -> None:
    if not is_available():
        raise BadInput(f"{what} needs a POSIX terminal", remedy)


class TypedAhead:
    """What a person types while there is no prompt. It can become a message, but never a decision."""

    def __init__(self) -> None:
        self._unfinished, self._finished = "", list[str]()

    @property
    def texts(self) -> list[str]:
        return list(filter(None, [*self._finished, self._unfinished]))

    def add(self, typed: str) -> None:
        is_a_paste = "\n" in typed.strip("\n")
        if not is_a_paste:
            typed = typed.replace(f"{ESCAPE}\n", "\\\n")  # Alt-Enter does what a backslash before Enter does
        for char in _SPECIAL_KEY.sub("", typed):
            if char == "\n" and not is_a_paste and self._unfinished.endswith("\\"):  # as at the prompt
                self._unfinished = self._unfinished[:-1] + char
            elif char == "\n" and not is_a_paste:
                self._finished.append(self.take_unfinished())
            elif char in "\x7f\b":
                self._unfinished = self._unfinished[:-1]
            elif char == "\x15":  # Ctrl-U
                self._unfinished = ""
            elif char >= " " or char in "\n\t":
                self._unfinished += char

    def take_unfinished(self) -> str:
        """Return and clear the text that has not been ended with Enter.

        Text that is only presses of `a`, `d` or `q` was meant as a decision, and is dropped.
        """
        text, self._unfinished = self._unfinished, ""
        return "" if re.fullmatch(r"(?i)[a\s]*|[d\s]*|[q\s]*", text) else text

    def take_messages(self) -> list[str]:
        """Return and clear the texts that were ended with Enter."""
        finished, self._finished = self._finished, []
        return list(filter(None, finished))


class CtrlC(KeyboardInterrupt):
    """Ctrl-C at a prompt. Unlike a plain KeyboardInterrupt, it cannot have come from `kill` or a closed terminal."""


class Keyboard:
    def __init__(self) -> None:
        self._descriptor = sys.stdin.fileno()
        self._cooked = termios.tcgetattr(self._descriptor)
        self._last_key_at = float("-inf")
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self.ahead = TypedAhead()

    @cached_property
    def editor(self) -> LineEditor:
        return LineEditor()

    def __enter__(self) -> "Keyboard":
        self._take_single_keys(termios.TCSAFLUSH)
        return self

    def __exit__(self, *_: object) -> None:
        with suppress(termios.error):  # the terminal may have been closed
            # Flushed, so that stray keys do not land in the shell.
            termios.tcsetattr(self._descriptor, termios.TCSAFLUSH, self._cooked)

    def choose(self, prompt: str, keys: str, until: Callable[[], bool] | None = None) -> str:
        """Show the prompt once typing has stopped, and return one of `keys`.

        Return GONE as soon as `until()` is true.
        """
        self._wait_until_still()
        terminal.write(sys.stdout, prompt, cards.styles(), wraps=True)
        while True:
            while until and not self._has_input(WATCH_SECONDS):
                if until():
                    # Start the quiet period, so that a key meant for this prompt does not answer the next.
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

    def line(self, prompt: str, start: str = "") -> str | None:
        """Read a message, perhaps of several lines.

        Return None for Ctrl-D. Ctrl-C clears the message, or raises CtrlC if it is empty.
        """

        def on_ctrl_c() -> None:
            raise CtrlC

        terminal.clear_indicator()
        while True:
            try:
                with self._echoing(by_lines=not self.editor.can_edit), _on_ctrl_c(on_ctrl_c):
                    return self.editor.read(prompt, start)
            except EOFError:
                print()
                return None
            except CtrlC:
                print()
                if not self.editor.has_text:
                    raise
                start = ""
            except UnicodeError:
                terminal.error("that holds bytes which are not text in this terminal's encoding; type it again")
            finally:
                self._last_key_at = time.monotonic() - QUIET_SECONDS / 2  # half the wait, since Enter decides nothing

    @contextmanager
    def listening(self) -> Iterator[Callable[[float], bool]]:
        """Yield a function that collects typing for up to some seconds, and returns True after Esc or Ctrl-C."""
        was_interrupted = False

        def on_ctrl_c() -> None:
            nonlocal was_interrupted
            was_interrupted = True

        def listen(seconds: float) -> bool:
            typed = self._read_burst() if self._has_input(seconds) else ""
            self.ahead.add(typed)
            return was_interrupted or typed.endswith(ESCAPE)

        with _on_ctrl_c(on_ctrl_c):
            yield listen

    def catch_up(self) -> None:
        """Collect what is being typed, until typing stops."""
        while self._is_still_in_use():
            self.ahead.add(self._read_burst())

    @contextmanager
    def handed_over(self) -> Iterator[None]:
        """Hand the terminal to a pager or an editor, which then also handles Ctrl-C."""
        with self._echoing(by_lines=True), _on_ctrl_c(lambda: None):
            yield
        self._last_key_at = time.monotonic()  # a second `q` must not reach us

    @contextmanager
    def _echoing(self, by_lines: bool) -> Iterator[None]:
        """Turn echo on. Line mode is used only if asked for, since in it the system would cut off a long paste."""
        mode = list(self._cooked) if by_lines else termios.tcgetattr(self._descriptor)
        mode[tty.LFLAG] |= termios.ECHO
        termios.tcsetattr(self._descriptor, termios.TCSANOW, mode)
        try:
            yield
        finally:
            self._take_single_keys(termios.TCSANOW)

    def _take_single_keys(self, when: int) -> None:
        tty.setcbreak(self._descriptor, when)
        mode = termios.tcgetattr(self._descriptor)
        mode[tty.LFLAG] |= termios.NOFLSH  # or Ctrl-C would throw away what has been typed
        termios.tcsetattr(self._descriptor, termios.TCSANOW, mode)

    def _wait_until_still(self) -> None:
        """Keys typed ahead, held down or tapped twice are thrown away."""
        while self._is_still_in_use() and self._read():
            pass

    def _is_still_in_use(self) -> bool:
        return self._has_input(max(self._last_key_at + QUIET_SECONDS - time.monotonic(), 0))

    def _has_input(self, seconds: float) -> bool:
        return bool(select.select([self._descriptor], [], [], seconds)[0])

    def _read(self) -> str:
        """Returns "" only if the terminal has been closed."""
        while (data := os.read(self._descriptor, 4096)) and not (typed := self._decoder.decode(data)):
            pass
        self._last_key_at = time.monotonic()
        return typed.replace("\r\n", "\n").replace("\r", "\n") if data else ""

    def _read_burst(self) -> str:
        if not (typed := self._read()):
            raise KeyboardInterrupt  # the terminal has been closed, which counts as Ctrl-C
        while self._has_input(BURST_SECONDS / 3) and (more := self._read()):
            typed += more
        return typed


@contextmanager
def _on_ctrl_c(listener: Callable[[], None]) -> Iterator[None]:
    usual = signal.signal(signal.SIGINT, lambda *_: listener())
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, usual)
