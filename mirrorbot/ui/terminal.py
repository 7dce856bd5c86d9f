"""Everything that is printed goes through here, escaped."""

import os
import re
import sys
import textwrap
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import TextIO

from mirrorbot.data.text import clip, escape, escape_lines, rows_of, width_of

BOLD, DIM, ITALIC, RED, GREEN, YELLOW, CYAN = "1", "2", "3", "31", "32", "33", "36"
LINES_OF_A_REPLY, USUAL_SIZE = 6, (80, 24)
CLEAR_BELOW = "\r\x1b[J"
Span = tuple[str, str]  # a piece of a line, and its style
Style = str | Callable[[str], str]  # one for a whole text, or a function that gives each line its own


def is_terminal(stream: TextIO) -> bool:
    return stream.isatty() and os.environ.get("TERM") != "dumb"


def has_colour(stream: TextIO) -> bool:
    return is_terminal(stream) and not os.environ.get("NO_COLOR")


def size_of(stream: TextIO) -> os.terminal_size | None:
    """Return the terminal's size, or None if the stream is not a terminal or its size is unknown."""
    try:
        size = os.get_terminal_size(stream.fileno())
    except (OSError, ValueError):
        return None
    return size if size.columns and size.lines else None


def write(stream: TextIO, text: str, style: Style = "", wraps: bool = False) -> None:
    """Print escaped text. With `wraps`, long lines break between words, except in a diff."""
    size = size_of(stream) if wraps else None
    write_spans(stream, [[span] for span in styled(text, style, size.columns if size else 0)])


def styled(text: str, style: Style, columns: int = 0) -> Iterator[Span]:
    """Yield each escaped line with its style, wrapped to `columns` if that is given."""
    for line in escape_lines(text).split("\n"):
        own = style if isinstance(style, str) else style(line)
        if len(line) * 2 <= columns or not columns or "\t" in line or re.match(r" *\| [-+ ]", line):
            yield line, own
            continue
        indent = len(found[0]) if (found := re.match(r" *(\| | \d+ [ !] )", line)) else 2
        for number, row in enumerate(rows_of(line, columns, indent)):
            yield (" " * indent if number else "") + line[row], own


def write_spans(stream: TextIO, lines: Sequence[Sequence[Span]]) -> None:
    """Print lines whose text has been escaped already."""
    clear_indicator()
    print(_encodable(painted(lines, has_colour(stream)), stream), file=stream, flush=True)


def painted(lines: Sequence[Sequence[Span]], in_colour: bool) -> str:
    return "\n".join(
        "".join(f"\x1b[{style}m{text}\x1b[0m" if style and in_colour else text for text, style in line)
        for line in lines
    )


def has_stdout() -> bool:
    """Whether stdout is free to print to. Under --json it is not, since it is reserved for the one JSON object."""
    return sys.stdout is not sys.stderr


def write_data(text: str) -> None:
    """Print data to stdout. A pipe gets it unchanged, except for control characters that could steer a terminal."""
    if sys.stdout.isatty():
        write(sys.stdout, text.replace("\r\n", "\n"))
    else:
        plain = re.sub(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f]", lambda found: escape(found[0]), text)
        print(_encodable(plain, sys.stdout), flush=True)


def write_piece(text: str) -> None:
    """Print a part of a text that is still arriving to stdout, with no line end."""
    print(_encodable(escape_lines(text), sys.stdout), end="", flush=True)


def _encodable(text: str, stream: TextIO) -> str:
    encoding = stream.encoding or "utf-8"
    return text.encode(encoding, "backslashreplace").decode(encoding)


def error(message: str, *more_lines: str) -> None:
    write(sys.stderr, escape(message), RED, wraps=True)
    for line in more_lines:
        write(sys.stderr, escape(line))


def warn(message: str) -> None:
    if sys.stderr:
        with suppress(OSError):  # the library warns through this too, and must not fail for it
            write(sys.stderr, f"warning: {escape(message)}", YELLOW, wraps=True)


def progress(message: str, passing: bool = False) -> None:
    """Report a stage of long work. A `passing` message shows only on a terminal, where the next line replaces it."""
    if passing:
        show_in_passing([message])
    else:
        write(sys.stderr, escape(message), DIM)


def clear_indicator() -> None:
    """Erase whatever `show_in_passing` has left on the screen."""
    show_in_passing([""])


def step(line: str) -> None:
    """Print a line about one call of a draft.

    A line that starts with a line break only reports progress, and is skipped.
    """
    if not line.startswith("\n"):
        write(sys.stderr, line, DIM, wraps=True)


def show_in_passing(lines: list[str]) -> None:
    """Show temporary lines, on a terminal only.

    The cursor is left on the first line, so that whatever is written next replaces them all.
    """
    if not is_terminal(sys.stderr):
        return
    # A line that wraps or has scrolled away could not be replaced.
    columns, rows = size_of(sys.stderr) or USUAL_SIZE
    lines = [_narrowed(line, columns - 1) for line in lines[-max(rows - 1, 1) :]]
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
            columns, rows = size_of(sys.stderr) or USUAL_SIZE
            first, *below = how_far.split("\n")
            doing = _narrowed(f"{label} {first}".strip(), columns - 12)
            below = [f"| {line}" for line in below[-max(rows - 2, 1) :]]
            show_in_passing([f"{doing}... {time.monotonic() - began:.0f} s", *below])

    ticker = threading.Thread(target=tick, daemon=True)
    ticker.start()
    try:
        yield say_how_far
    finally:
        over.set()
        ticker.join()
        clear_indicator()


@contextmanager
def asking(model: str) -> Iterator[Callable[[str], None]]:
    """Like `waiting`, but yield a function that takes each piece of the model's reply.

    Its last lines show below the label.
    """
    words = ""

    def on_text(piece: str) -> None:
        nonlocal words
        words = (words + piece)[-2000:]
        width = (size_of(sys.stderr) or USUAL_SIZE)[0] - 4
        lines = [part for line in words.split("\n") for part in textwrap.wrap(line, max(width, 10))]
        say_how_far("\n".join(["", *lines[-LINES_OF_A_REPLY:]]))

    with waiting(f"asking {model}") as say_how_far:
        yield on_text


def _narrowed(line: str, columns: int) -> str:
    """Return a line escaped and cut to fit."""
    line, length = escape(line[: columns + 1].expandtabs()), max(columns, 10)
    while width_of(clip(line, length)) > max(columns, 10):
        length -= 1
    return clip(line, length)
