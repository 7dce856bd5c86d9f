"""Kill this process, or fill its disk, at its Nth write.

A write is a rename, a sync or a write to a file. A failed write to a file leaves half its bytes.
The line "fault" on stderr tells that the process got as far as that write.
"""

import builtins
import errno
import os
import signal
from collections.abc import Callable, Iterable
from typing import Any


class Fuse:
    def __init__(self, mode: str, writes: int) -> None:
        self._kills, self._left = mode == "kill", writes

    def burn(self, tear: Callable[[], object] = lambda: None, needs_space: bool = False) -> None:
        self._left -= 1
        if self._left == 0:
            os.write(2, b"fault\n")
        if self._left == 0 or (self._left < 0 and needs_space):  # a full disk stays full
            tear()
            if self._kills:
                os.kill(os.getpid(), signal.SIGKILL)
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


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
    fuse, real_open, real_replace = Fuse(mode, writes), builtins.open, os.replace

    def fragile_open(path: Any, mode: str = "r", *rest: Any, **keywords: Any) -> Any:
        file = real_open(path, mode, *rest, **keywords)
        return _Fragile(file, fuse) if mode in ("wb", "xb", "ab") else file

    def fragile_replace(source: str, target: str, **folders: int) -> None:
        fuse.burn()
        real_replace(source, target, **folders)

    vars(builtins).update(open=fragile_open)
    vars(os).update(replace=fragile_replace, fsync=lambda descriptor: fuse.burn())
