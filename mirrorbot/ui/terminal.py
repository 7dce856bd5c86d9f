"""Everything that is printed goes through here, escaped."""

import os
import re
import shutil
import sys
import textwrap
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import TextIO

from mirrorbot.data.text import clip, escape, escape_lines

BOLD, DIM, RED, GREEN, YELLOW, CYAN = "1", "2", "31", "32", "33", "36"
LINES_OF_A_REPLY = 6
CLEAR_BELOW = "\r\x1b[J"


def is_terminal(stream: TextIO) -> bool:
    return stream.isatty() and os.environ.get("TERM") != "dumb"


def write(stream: TextIO, text: str, style: str | Callable[[str], str] = "") -> None:
    """`style` is one for the whole text, or a function that gives each line its own."""
    lines = _encodable(escape_lines(text), stream).split("\n")
    progress("", passing=True)  # an indicator may be on this line
    if is_terminal(stream) and not os.environ.get("NO_COLOR"):
        styles = [style if isinstance(style, str) else style(line) for line in lines]
        lines = [f"\x1b[{each}m{line}\x1b[0m" if each else line for each, line in zip(styles, lines, strict=True)]
    print("\n".join(lines), file=stream, flush=True)


def has_stdout() -> bool:
    """Not under --json, which keeps it for its one object."""
    return sys.stdout is not sys.stderr


def write_data(text: str) -> None:
    """To stdout. Another program gets the text as it is, less only what could steer a terminal behind it."""
    if sys.stdout.isatty():
        return write(sys.stdout, text.replace("\r\n", "\n"))
    plain = re.sub(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f]", lambda found: escape(found[0]), text)
    return print(_encodable(plain, sys.stdout), flush=True)


def write_piece(text: str) -> None:
    """To stdout, with no line end: a part of a text that is still arriving."""
    print(_encodable(escape_lines(text), sys.stdout), end="", flush=True)


def _encodable(text: str, stream: TextIO) -> str:
    encoding = stream.encoding or "utf-8"
    return text.encode(encoding, "backslashreplace").decode(encoding)


def error(message: str, *more_lines: str) -> None:
    write(sys.stderr, escape(message), RED)
    for line in more_lines:
        write(sys.stderr, escape(line))


def warn(message: str) -> None:
    if sys.stderr:
        with suppress(OSError):  # the library warns through this too, and must not fail for it
            write(sys.stderr, f"warning: {escape(message)}", YELLOW)


def progress(message: str, passing: bool = False) -> None:
    """A stage of long work. A passing one is for terminals only, where the next line replaces it."""
    if not passing:
        write(sys.stderr, escape(message), DIM)
    elif is_terminal(sys.stderr):
        _show_in_passing([escape(message)])


def _show_in_passing(lines: list[str]) -> None:
    """The cursor is left on the first line, so that whatever is written next replaces them all."""
    back_up = f"\x1b[{len(lines) - 1}A\r" if len(lines) > 1 else ""
    sys.stderr.write(CLEAR_BELOW + _encodable("\n".join(lines), sys.stderr) + back_up)
    sys.stderr.flush()


def hint(message: str) -> None:
    if sys.stdout.isatty() and sys.stderr.isatty():
        write(sys.stderr, message, DIM)


@contextmanager
def waiting(label: str) -> Iterator[Callable[[str], None]]:
    """Show on a terminal that something slow is still going on. Yields a function for saying how far it has got.

    The first line of that goes beside the label. Any others, such as a program's latest output, go below it.
    """
    how_far = ""

    def say_how_far(text: str) -> None:
        nonlocal how_far
        how_far = text

    if not is_terminal(sys.stderr):
        yield say_how_far
        return
    over, began = threading.Event(), time.monotonic()

    def tick() -> None:
        while not over.wait(0.2):
            columns, rows = 80, 24
            with suppress(OSError):
                columns, rows = (size or usual for size, usual in zip(os.get_terminal_size(2), (80, 24), strict=True))
            # A line that wraps or has scrolled away could not be replaced.
            first, *below = how_far.split("\n")
            doing = _narrowed(f"{label} {first}".strip(), columns - 12)
            below = [_narrowed(f"| {line}", columns - 1) for line in below[-max(rows - 2, 1) :]]
            _show_in_passing([f"{doing}... {time.monotonic() - began:.0f} s", *below])

    ticker = threading.Thread(target=tick, daemon=True)
    ticker.start()
    try:
        yield say_how_far
    finally:
        over.set()
        ticker.join()
        progress("", passing=True)


@contextmanager
def asking(model: str) -> Iterator[Callable[[str], None]]:
    """As `waiting`. Yields a function for each piece of the model's words, of which the latest show below the label."""
    words = ""

    def on_text(piece: str) -> None:
        nonlocal words
        words = (words + piece)[-2000:]
        width = (shutil.get_terminal_size().columns or 80) - 4  # a terminal may not know its size
        lines = [part for line in words.split("\n") for part in textwrap.wrap(line, max(width, 10))]
        say_how_far("\n".join(["", *lines[-LINES_OF_A_REPLY:]]))

    with waiting(f"asking {model}") as say_how_far:
        yield on_text


def _narrowed(line: str, columns: int) -> str:
    """Escaped, and cut to fit. A character beyond ASCII may take two columns."""
    line = escape(line[:columns].expandtabs())
    return clip(line, max(columns if line.isascii() else columns // 2, 10))
