"""Cut a stream of bytes into lines, in bounded memory."""

import io
from collections.abc import Callable, Iterator
from typing import Any

PIECE_BYTES = 1024 * 1024


def split(read: Callable[[], bytes], limit: int) -> Iterator[bytes | None]:
    """Yield each complete line until the stream ends or fails. Yield None for a line that is over the limit."""
    reader, is_skipping = io.BufferedReader(_Stream(read)), False
    while line := reader.readline(limit + 1):
        is_whole = line.endswith(b"\n")
        if not is_skipping and (is_whole or len(line) > limit):
            yield line[:-1] if is_whole else None
        is_skipping = not is_whole


def in_pieces(read: Callable[[], bytes]) -> Iterator[Iterator[bytes]]:
    """Yield lines of any length, each as an iterator of pieces. Read a line to its end before taking the next."""
    reader = io.BufferedReader(_Stream(read))
    while first := reader.readline(PIECE_BYTES):
        yield line_from(first, reader.readline)


def line_from(piece: bytes, readline: Callable[[int], bytes]) -> Iterator[bytes]:
    """Yield the pieces of the line that starts with `piece`."""
    yield piece
    while not piece.endswith(b"\n") and (piece := readline(PIECE_BYTES)):
        yield piece


class _Stream(io.RawIOBase):
    def __init__(self, read: Callable[[], bytes]) -> None:
        self._read, self._chunk = read, io.BytesIO()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        try:
            if not (count := self._chunk.readinto(buffer)):
                self._chunk = io.BytesIO(self._read())
                count = self._chunk.readinto(buffer)
        except (OSError, ValueError):  # ValueError: closed from our side
            return 0
        return count
