"""Kill this process, or fill its disk, at its Nth write.

A write is a rename, a sync, a write to a file, or either side of a commit to the database. The modes are:

    kill   SIGKILL. A write to a file that it cuts short leaves half its bytes.
    full   That write fails, and so does each later one that needs space. This works on any disk.
    fill   The disk that holds the file FAULTS_FILLER is really filled, with that file. It must be a small one.

The line "fault" on stderr tells that the process got as far as that write.
"""

import builtins
import errno
import os
import signal
import sqlite3
import stat
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any

from mirrorbot.store import database


class Fuse:
    def __init__(self, mode: str, writes: int) -> None:
        self._mode, self._left = mode, writes

    def burn(self, tear: Callable[[], object] = lambda: None, needs_space: bool = False, can_fail: bool = True) -> None:
        self._left -= 1
        if self._left == 0:
            os.write(2, b"fault\n")
        if self._mode == "fill":
            if self._left == 0:
                _fill(os.environ["FAULTS_FILLER"])
        elif self._left == 0 or (self._left < 0 and needs_space):
            tear()
            if self._mode == "kill":
                os.kill(os.getpid(), signal.SIGKILL)
            if can_fail:
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


def _fill(path: str) -> None:
    with suppress(OSError):
        descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND)
        while os.write(descriptor, bytes(1 << 16)):
            pass


class _Fragile:
    def __init__(self, file: Any, fuse: Fuse) -> None:
        self._file, self._fuse = file, fuse

    def write(self, data: bytes) -> None:
        self._fuse.burn(lambda: (self._file.write(data[: len(data) // 2]), self._file.flush()), needs_space=True)
        self._file.write(data)

    def writelines(self, chunks: Iterable[bytes]) -> None:
        self.write(b"".join(chunks))

    def __getattr__(self, name: str) -> Any:
        return getattr(self._file, name)

    def __enter__(self) -> "_Fragile":
        return self

    def __exit__(self, *_: object) -> None:
        self._file.close()


def arm(mode: str, writes: int) -> None:
    fuse, real_open, real_replace, real_commit = Fuse(mode, writes), builtins.open, os.replace, database.commit

    def fragile_open(path: Any, mode: str = "r", *rest: Any, **keywords: Any) -> Any:
        file = real_open(path, mode, *rest, **keywords)
        is_on_disk = stat.S_ISREG(os.fstat(file.fileno()).st_mode)  # a proxy's pipe to its client is not
        return _Fragile(file, fuse) if is_on_disk and mode in ("wb", "xb", "ab") else file

    def fragile_replace(source: str, target: str, **folders: int) -> None:
        fuse.burn()
        real_replace(source, target, **folders)

    def fragile_commit(db: sqlite3.Connection) -> None:
        try:
            fuse.burn(needs_space=True)
        except OSError as error:
            raise sqlite3.OperationalError("database or disk is full") from error
        real_commit(db)
        fuse.burn(can_fail=False)

    vars(database).update(commit=fragile_commit)
    vars(builtins).update(open=fragile_open)
    vars(os).update(replace=fragile_replace, fsync=lambda descriptor: fuse.burn())
