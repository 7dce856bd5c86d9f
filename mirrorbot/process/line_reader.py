"""Cut a stream of bytes into lines, in bounded memory."""

import io
from collections.abc import Callable, Iterator

from mirrorbot.hints import Any


def split(read: Callable[[], bytes], limit: int) -> Iterator[bytes | None]:
    """Each whole line, until the stream ends or breaks. None stands for one over the limit."""
    reader, is_skipping = io.BufferedReader(_Stream(read)), False
    while line := reader.readline(limit + 1):
        is_whole = line.endswith(b"\n")
        if not is_skipping and (is_whole or len(line) > limit):
            yield line[:-1] if is_whole else None
        is_skipping = not is_whole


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
