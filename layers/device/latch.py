"""How `halt` holds back a process that cannot hear it, because it is suspended.

The holder of a link shares a small file with `halt`, as memory. Its first bytes change with every halt, and the
holder looks at them before each unit. But a process can be suspended between looking and sending. So each unit is
sent straight out of that memory, where `halt` overwrites it with a `stop`.
"""

import mmap
import os

MARK_BYTES, SIZE = 8, 256
_STOP = b'{"id":"h","cmd":"stop"}\n'  # shorter than any unit


class Latch:
    def __init__(self, path: str) -> None:
        with open(os.open(path, os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o600), "r+b", buffering=0) as file:
            file.write(bytes(SIZE))
            self._memory = mmap.mmap(file.fileno(), SIZE)

    @property
    def mark(self) -> int:
        return int.from_bytes(self._memory[:MARK_BYTES], "big")

    def load(self, line: bytes) -> memoryview:
        """Copy a line into the shared memory, and return that part of it to send. Call this before reading `mark`."""
        self._memory[-len(line) :] = line
        return memoryview(self._memory)[-len(line) :]


def trip(path: str) -> bool:
    """Keep the latch's holder from sending any more units of its current item. Return whether that worked."""
    try:
        with open(path, "r+b") as file, mmap.mmap(file.fileno(), SIZE) as memory:
            memory[:MARK_BYTES] = os.urandom(MARK_BYTES)
            memory[MARK_BYTES:] = _STOP.rjust(SIZE - MARK_BYTES)
    except (OSError, ValueError):
        return False
    return True
