"""The operating system's file locks: they exclude threads too, and a dead process frees them."""

import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from mirrorbot.files import cannot_write

POLL_SECONDS = 0.005

if sys.platform == "win32":
    import msvcrt

    def _try_lock(descriptor: int, shared: bool) -> bool:
        try:
            msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)
        except PermissionError:
            return False
        return True

else:
    import fcntl

    def _try_lock(descriptor: int, shared: bool) -> bool:
        try:
            fcntl.flock(descriptor, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
        return True


@contextmanager
def exclusive(path: str, while_busy: Callable[[], None] = lambda: None) -> Iterator[None]:
    """Wait for the lock. `while_busy` gives up by raising."""
    descriptor = None
    try:
        try:
            os.makedirs(os.path.dirname(path), exist_ok=True)
            descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o666)
            while not _try_lock(descriptor, shared=False):
                while_busy()
                time.sleep(POLL_SECONDS)
        except OSError as error:
            raise cannot_write(path, error) from error
        yield
    finally:
        if descriptor is not None:
            os.close(descriptor)


@contextmanager
def probe(path: str) -> Iterator[bool]:
    """Whether someone holds the lock, without waiting. If not, nobody takes it during the block."""
    try:
        descriptor = os.open(path, os.O_RDONLY)
    except OSError:
        descriptor = None
    try:
        yield descriptor is not None and not _try_lock(descriptor, shared=True)
    finally:
        if descriptor is not None:
            os.close(descriptor)
