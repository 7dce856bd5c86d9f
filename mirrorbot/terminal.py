"""Everything that is printed goes through here, escaped."""

import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TextIO

from mirrorbot.text import escape, escape_lines

BOLD, DIM, RED, YELLOW = "1", "2", "31", "33"
CLEAR_LINE = "\r\x1b[K"


def is_terminal(stream: TextIO) -> bool:
    return stream.isatty() and os.environ.get("TERM") != "dumb"


def write(stream: TextIO, text: str, style: str = "") -> None:
    encoding = stream.encoding or "utf-8"
    text = escape_lines(text).encode(encoding, "backslashreplace").decode(encoding)
    progress("", passing=True)  # an indicator may be on this line
    if style and is_terminal(stream) and not os.environ.get("NO_COLOR"):
        text = f"\x1b[{style}m{text}\x1b[0m"
    print(text, file=stream, flush=True)


def error(message: str) -> None:
    write(sys.stderr, escape(message), RED)


def warn(message: str) -> None:
    if sys.stderr:
        with suppress(OSError):  # the library warns through this too, and must not fail for it
            write(sys.stderr, f"warning: {escape(message)}", YELLOW)


def progress(message: str, passing: bool = False) -> None:
    """A stage of long work. A passing one is for terminals only, where the next line replaces it."""
    if not passing:
        write(sys.stderr, escape(message), DIM)
    elif is_terminal(sys.stderr):
        sys.stderr.write(CLEAR_LINE + escape(message))
        sys.stderr.flush()


def hint(message: str) -> None:
    if sys.stdout.isatty() and sys.stderr.isatty():
        write(sys.stderr, message, DIM)


@contextmanager
def waiting(label: str) -> Iterator[None]:
    """Show on a terminal that something slow is still going on."""
    if not is_terminal(sys.stderr):
        yield
        return
    import threading

    over, began = threading.Event(), time.monotonic()

    def tick() -> None:
        while not over.wait(0.2):
            progress(f"{label}... {time.monotonic() - began:.0f} s", passing=True)

    ticker = threading.Thread(target=tick, daemon=True)
    ticker.start()
    try:
        yield
    finally:
        over.set()
        ticker.join()
        progress("", passing=True)
