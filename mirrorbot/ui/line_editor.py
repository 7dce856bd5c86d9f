"""Type a message, with `readline`'s editing and history. It may have several lines, and a paste waits for Enter."""

import importlib
import os
import re
import select
import string
import sys
import time
from types import ModuleType

from mirrorbot.data.text import counted, width_of
from mirrorbot.ui import terminal

if sys.platform != "win32":
    import termios

BURST_SECONDS = 0.03  # what arrives within this time was pasted, not typed
# Readline cannot draw a text that is taller than the screen, so a longer paste is shown by a label.
MOST_LINES, MOST_CHARACTERS = 10, 800
_PASTE_HERE, _END_OF_A_PASTE = "\x1c", b"\x1b[201~"
_BINDINGS = (
    "set enable-bracketed-paste on",
    r'"\e[200~": "\C-v\034\C-m"',  # marks the place and ends the line, so that we can read the paste ourselves
    r'"\e\C-m": "\C-v\C-j"',
    r'"\e\C-j": "\C-v\C-j"',
    # After Esc, readline waits for ever for a second key. These bindings make that key type as usual. Alt-B and Alt-F
    # still move the cursor.
    r'"\e\C-d": "\C-d"',
    *(rf'"\e{key}": "{key}"' for key in f"{string.ascii_letters}{string.digits}/ " if key not in "bfO"),
)


class LineEditor:
    def __init__(self) -> None:
        self._pastes: dict[str, str] = {}
        """The text of each long paste, by the label that is shown in its place."""
        # Importing it changes `input` for the whole program, so that is put off until a person is to type.
        try:
            self._readline: ModuleType | None = importlib.import_module("readline")
        except ImportError:
            self._readline = None
            return
        self._readline.set_auto_history(False)
        if "libedit" not in (self._readline.__doc__ or ""):
            for binding in _BINDINGS:
                self._readline.parse_and_bind(binding)

    @property
    def can_edit(self) -> bool:
        return self._readline is not None

    @property
    def has_text(self) -> bool:
        """Whether the line had any text when Ctrl-C was pressed."""
        return bool(self._readline and self._readline.get_line_buffer())

    def remember(self, text: str) -> None:
        if self._readline and text.strip():
            self._readline.add_history(self._as_shown(text.encode(errors="replace").decode()))

    def read(self, prompt: str, start: str = "") -> str:
        """Read a message that begins with `start`. A backslash before Enter adds a line. Raises EOFError for Ctrl-D."""
        lines = list[str]()
        while True:
            began = time.monotonic()
            line = self._one_line("  " if lines else prompt, "" if lines else start)
            # Not every terminal marks a paste, so lines that follow one another at once also count as one.
            is_pasted = bool(lines and line) and time.monotonic() - began < BURST_SECONDS
            if is_pasted or (os.name == "posix" and select.select([sys.stdin], [], [], BURST_SECONDS)[0]):
                lines.append(line)
            elif line.endswith("\\"):
                lines.append(line[:-1])
            else:
                whole = "\n".join([*lines, line]).rstrip()
                return re.sub(r"\[pasted text \d+, [\d,]+ lines?]", lambda at: self._pastes.get(at[0], at[0]), whole)

    def _one_line(self, prompt: str, start: str) -> str:
        if not (readline := self._readline):
            return start + input(prompt + start)
        line = self._as_shown(start)
        readline.set_startup_hook(lambda: readline.insert_text(line))
        try:
            while _PASTE_HERE in (line := input(prompt)):
                pasted = _rest_of_the_paste()
                _erase(prompt + line.replace(_PASTE_HERE, "^\\"))
                line = line.replace(_PASTE_HERE, self._as_shown(pasted))
            return line
        finally:
            readline.set_startup_hook(None)

    def _as_shown(self, text: str) -> str:
        if text.count("\n") < MOST_LINES and len(text) <= MOST_CHARACTERS and not re.search("[\0-\b\v-\x1f]", text):
            return text
        label = f"[pasted text {len(self._pastes) + 1}, {counted(len(text.splitlines()), 'line')}]"
        self._pastes[label] = text
        return label


def _rest_of_the_paste() -> str:
    """Read a paste up to its end marker, a byte at a time, so that what is typed after it is left for readline."""
    descriptor, data = sys.stdin.fileno(), bytearray()
    mode = termios.tcgetattr(descriptor)
    silent = [mode[0] & ~termios.ICRNL, *mode[1:3], mode[3] & ~(termios.ECHO | termios.ICANON), *mode[4:]]
    termios.tcsetattr(descriptor, termios.TCSANOW, silent)
    try:
        while not data.endswith(_END_OF_A_PASTE) and select.select([descriptor], [], [], 1)[0]:
            data += os.read(descriptor, 1) or _END_OF_A_PASTE
    finally:
        termios.tcsetattr(descriptor, termios.TCSANOW, mode)
    return re.sub(r"\r\n?", "\n", data.removesuffix(_END_OF_A_PASTE).decode(errors="replace"))


def _erase(shown: str) -> None:
    """Erase this text, which is just above the cursor."""
    columns, _ = terminal.size_of(sys.stdout) or terminal.USUAL_SIZE
    rows = sum(max(width_of(line.expandtabs()) - 1, 0) // columns + 1 for line in shown.split("\n"))
    print(f"\x1b[{rows}A{terminal.CLEAR_BELOW}", end="", flush=True)
