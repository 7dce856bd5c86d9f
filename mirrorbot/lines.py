"""Cut a stream of bytes into lines, in bounded memory."""

from collections.abc import Callable, Iterator


def split(read: Callable[[], bytes], limit: int) -> Iterator[bytes | None]:
    """Each line, cut at `\\n` alone, until the stream ends or breaks. None stands for one over the limit."""
    line, too_long = bytearray(), False
    while chunk := _or_end(read):
        *ends, beginning = chunk.split(b"\n")
        for end in ends:
            if not too_long:
                yield bytes(line + end) if len(line) + len(end) <= limit else None
            line, too_long = bytearray(), False
        if not too_long:
            line += beginning
            if len(line) > limit:
                line, too_long = bytearray(), True
                yield None


def _or_end(read: Callable[[], bytes]) -> bytes:
    try:
        return read()
    except (OSError, ValueError):  # ValueError: closed from our side
        return b""
