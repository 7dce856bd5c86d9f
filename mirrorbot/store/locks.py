"""The operating system's file locks: they exclude threads too, and a dead process frees them."""

import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from mirrorbot.store.files import cannot_write

POLL_SECONDS = 0.005
STATE_LOCK = ".mirror-state.lock"  # in an agent's folder

WhileBusy = Callable[[], None]
"""Called again and again during a wait. It gives up by raising."""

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


class Lock:
    """An exclusive lock. It is on the file and not on its name, so once the file is deleted it keeps nobody out."""

    def __init__(self, path: str, while_busy: WhileBusy) -> None:
        self._path, self._while_busy = path, while_busy
        self._descriptor: int | None = None

    def secure(self) -> None:
        """Wait until we hold the lock on the file that has this name now."""
        try:
            while not self._is_ours():
                self.release()
                self._descriptor = _open(self._path)
                while not _try_lock(self._descriptor, shared=False):
                    self._while_busy()
                    time.sleep(POLL_SECONDS)
        except BaseException as error:
            self.release()
            if isinstance(error, OSError):
                raise cannot_write(self._path, error) from error
            raise

    def release(self) -> None:
        descriptor, self._descriptor = self._descriptor, None
        if descriptor is not None:
            os.close(descriptor)

    def remove(self) -> None:
        """Delete the file of a lock that will not be needed again, and release it."""
        if self._is_ours():
            with suppress(OSError):
                os.unlink(self._path)
        self.release()

    def _is_ours(self) -> bool:
        try:
            return self._descriptor is not None and os.path.samestat(os.fstat(self._descriptor), os.stat(self._path))
        except FileNotFoundError:
            return False


def _open(path: str) -> int:
    os.makedirs(os.path.dirname(path), 0o700, exist_ok=True)
    return os.open(path, os.O_RDWR | os.O_CREAT, 0o666)


def giving_up_after(seconds: float, error: Exception) -> WhileBusy:
    """Return a `while_busy` that raises `error` once that much time has passed from now."""
    deadline = time.monotonic() + seconds

    def give_up_in_time() -> None:
        if time.monotonic() > deadline:
            raise error

    return give_up_in_time


@contextmanager
def exclusive(path: str, while_busy: WhileBusy = lambda: None) -> Iterator[Lock]:
    lock = Lock(path, while_busy)
    try:
        lock.secure()
        yield lock
    finally:
        lock.release()


@contextmanager
def shared_under(path: str, name: str) -> Iterator[str]:
    """Hold a shared lock, whose first holder labels it with its `name`. Yield that label, for the caller to compare."""
    try:
        descriptor = _open(path)
    except OSError as error:
        raise cannot_write(path, error) from error
    with open(descriptor, "r+b", buffering=0) as file:
        if is_first := _try_lock(descriptor, shared=False):
            file.truncate()
            file.write(os.fsencode(name))
        if sys.platform == "win32":  # it has no shared locks
            yield name if is_first else "another process"
        else:
            fcntl.flock(descriptor, fcntl.LOCK_SH)
            yield os.fsdecode(os.pread(descriptor, 65536, 0))


def is_held(path: str) -> bool:
    """Whether someone holds the lock. It never waits."""
    try:
        descriptor = os.open(path, os.O_RDONLY)
    except OSError:
        return False
    try:
        return not _try_lock(descriptor, shared=True)
    finally:
        os.close(descriptor)
