"""Whether another process has a file open for writing. If we replaced that file, what it writes later would be lost."""

import errno
import fcntl
import glob
import os
import re
import signal
import sys
from contextlib import suppress
from functools import cached_property

from .folder import FILE, Folder, shown
from .tree import Change

_SQLITE = b"SQLite format 3"
_SIDE_FILES = ("-wal", "-shm", "-journal")  # SQLite's, which belong to whoever has the database open


class Writers:
    def __init__(self, folder: Folder, is_private: bool = False) -> None:
        """A private folder is our own account's, and on a local disk."""
        self._folder, self._is_private = folder, is_private

    def objection(self, change: Change) -> str | None:
        if not any(node and node.kind == FILE for node in (change.before, change.after)):
            return None
        database = re.sub(f"({'|'.join(_SIDE_FILES)})$", "", change.path)
        if database != change.path and self._is_open(database):
            return f"{shown(change.path)} belongs to {shown(database)}, which another process has open for writing"
        # An open file may be moved, and its writer follows it; but SQLite finds its side files by its name.
        if change.before and self._is_open(change.path) and (not change.to or self._is_a_database(change.path)):
            return f"another process has {shown(change.path)} open for writing (close it first, or work on a copy)"
        return None

    def _is_a_database(self, path: str) -> bool:
        with self._folder.open(path) as file:
            return file.read(len(_SQLITE)) == _SQLITE

    def _is_open(self, path: str) -> bool:
        """Whether the file is open for writing.

        Linux grants a read lease only on a file with no writer, in any account or container.
        """
        if sys.platform != "linux":
            return False
        with suppress(OSError), self._folder.open(path) as file:
            try:
                fcntl.fcntl(file, fcntl.F_SETSIG, signal.SIGURG)  # the usual signal for a broken lease would kill us
                fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_RDLCK)  # closing the file gives it back
            except OSError as error:
                # Only a file's owner can ask, and a network's file system refuses a lease for reasons of its own.
                is_local = self._is_private or os.major(os.fstat(file.fileno()).st_dev) != 0
                is_sure = error.errno == errno.EAGAIN and is_local
                return is_sure or _identity(os.fstat(file.fileno())) in self._seen_in_proc
        return False

    @cached_property
    def _seen_in_proc(self) -> set[tuple[int, int]]:
        """The files that our own account's processes are writing, and those on which anyone holds a lock."""
        found = set()
        for link in glob.iglob("/proc/[0-9]*/fd/*"):
            with suppress(OSError):
                if os.lstat(link).st_mode & 0o200 and os.readlink(link).startswith(self._folder.root):
                    found.add(_identity(os.stat(link)))
        with suppress(OSError), open("/proc/locks") as locks:
            for major, minor, inode in re.findall(r"(?:POSIX|OFDLCK|FLOCK) .* (\w+):(\w+):(\d+) ", locks.read()):
                found.add((os.makedev(int(major, 16), int(minor, 16)), int(inode)))
        return found


def _identity(found: os.stat_result) -> tuple[int, int]:
    return found.st_dev, found.st_ino
