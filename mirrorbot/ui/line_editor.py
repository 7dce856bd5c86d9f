"""Type a message, with `readline`'s editing and history. It may have several lines, and a paste waits for Enter."""

import importlib
import os
import select
import sys
import time
from types import ModuleType

BURST_SECONDS = 0.03  # what arrives within this time was pasted, not typed
_BINDINGS = ("set enable-bracketed-paste on", r'"\e\C-m": "\C-v\C-j"', r'"\e\C-j": "\C-v\C-j"')


class LineEditor:
    def __init__(self) -> None:
        # Importing it changes `input` for the whole program, so that is put off until a person is to type.
        try:
            self._readline: ModuleType | None = importlib.import_module("readline")
        except ImportError:
            self._readline = None
            return
        self._readline.set_auto_history(False)
        for binding in () if "libedit" in (self._readline.__doc__ or "") else _BINDINGS:
            self._readline.parse_and_bind(binding)

    @property
    def can_edit(self) -> bool:
        return self._readline is not None

    @property
    def has_text(self) -> bool:
        """Whether the line held any when Ctrl-C was pressed."""
        return bool(self._readline and self._readline.get_line_buffer())

    def remember(self, text: str) -> None:
        if self._readline and text.strip():
            self._readline.add_history(text.encode(errors="replace").decode().replace("\0", ""))

    def read(self, prompt: str, start: str = "") -> str:
        """`start` is there already. A backslash before Enter adds a line. Raises EOFError for Ctrl-D."""
        lines = list[str]()
        while True:
            began = time.monotonic()
            line = self._one_line("  " if lines else prompt, "" if lines else start)
            # Not every terminal marks a paste. Then it is known by lines that follow one another at once.
            is_pasted = bool(lines and line) and time.monotonic() - began < BURST_SECONDS
            if is_pasted or (os.name == "posix" and select.select([sys.stdin], [], [], BURST_SECONDS)[0]):
                lines.append(line)
            elif line.endswith("\\"):
                lines.append(line[:-1])
            else:
                return "\n".join([*lines, line]).rstrip()

    def _one_line(self, prompt: str, start: str) -> str:
        if not (readline := self._readline):
            return start + input(prompt + start)
        readline.set_startup_hook(lambda: readline.insert_text(start))
        try:
            return input(prompt)
        finally:
            readline.set_startup_hook(None)
