"""The real folder. Each path is walked from its root without following any link, so no access can end up outside it.

Paths here are relative, with `/` between their parts, and have had their links resolved; "" is the root.
"""

import errno
import hashlib
import io
import itertools
import os
import stat
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple

from .access import Access
from mirrorbot.data.text import escape, first_few
from mirrorbot.lib import user_files
from mirrorbot.lib.errors import MirrorError
from mirrorbot.plugin.previews import word

FILE, FOLDER, LINK, PIPE, SPECIAL = "file", "folder", "link", "named pipe", "socket or device"
LARGEST_HASHED = 16 * user_files.MIB  # a larger file is known by its size and time
NAMES_ON_A_LINE = 10
OPEN_FOLDER = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
OPEN_FILE = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK  # without O_NONBLOCK, a named pipe would wait for a writer
_KINDS = ((stat.S_ISREG, FILE), (stat.S_ISDIR, FOLDER), (stat.S_ISLNK, LINK), (stat.S_ISFIFO, PIPE))


class Node(NamedTuple):
    """What is at a path: a file, a folder, a link or something special."""

    kind: str
    mode: int = 0
    mark: str = ""
    """A file's hash (or its size and time, if it is large), or a link's target."""
    size: int = 0
    modified: int = 0
    """In nanoseconds."""

    @classmethod
    def holding(cls, data: bytes, mode: int) -> "Node":
        return cls(FILE, mode, hashlib.sha256(data).hexdigest(), len(data))

    @property
    def fingerprint(self) -> str:
        """Equal for two nodes that are the `same`."""
        return f"{self.kind} {0 if self.kind == LINK else self.mode & 0o777:o} {self.mark}"


def same(one: Node | None, other: Node | None) -> bool:
    """Compare two nodes, ignoring their times and the mode bits that a folder inherits from its parent."""
    if one is None or other is None:
        return one is other
    modes_agree = one.kind == LINK or (one.mode ^ other.mode) & 0o777 == 0
    return (one.kind, one.mark) == (other.kind, other.mark) and modes_agree


def shown(path: str) -> str:
    """Return a path as messages show it, quoted if need be."""
    return word(path or ".")


def named(paths: Iterable[str]) -> str:
    """List the first few paths on one line."""
    return ", ".join(first_few(list(map(shown, paths)), NAMES_ON_A_LINE))


def joined(folder: str, name: str) -> str:
    return f"{folder}/{name}" if folder else name


def parent_of(path: str) -> str:
    return path.rpartition("/")[0]


def ancestors_of(path: str) -> Iterator[str]:
    """Yield the folders on the way to a path, starting with the root."""
    yield ""
    yield from itertools.accumulate(path.split("/")[:-1], joined)


def amount(size: int) -> str:
    return f"{size} bytes" if size < user_files.MIB else f"{size / user_files.MIB:.1f} MiB"


@contextmanager
def explained(kind: type[MirrorError]) -> Iterator[None]:
    """Raise any OSError as `kind`, with a message that names the file."""
    try:
        yield
    except OSError as error:
        where = f"{shown(os.fsdecode(error.filename))}: " if isinstance(error.filename, str | bytes) else ""
        raise kind(escape(f"{where}{error.strerror or error}")) from error


class Folder:
    def __init__(self, root: str) -> None:
        self.root = root

    @contextmanager
    def at(self, path: str) -> Iterator[tuple[int, str]]:
        """Yield a descriptor of the path's parent folder, and its name there. An OSError names the whole path."""
        *parents, name = path.split("/")
        descriptor = os.open(self.root, OPEN_FOLDER)
        try:
            for part in parents:
                outer, descriptor = descriptor, os.open(part, OPEN_FOLDER, dir_fd=descriptor)
                os.close(outer)
            yield descriptor, name or "."
        except OSError as error:
            error.filename = path
            raise
        finally:
            os.close(descriptor)

    def glance(self, path: str) -> Node | None:
        """Return the node at a path without reading it, so a file's `mark` is empty."""
        try:
            with self.at(path) as (parent, name):
                found = os.stat(name, dir_fd=parent, follow_symlinks=False)
                kind = next((kind for has_it, kind in _KINDS if has_it(found.st_mode)), SPECIAL)
                target = os.readlink(name, dir_fd=parent) if kind == LINK else ""
        except (FileNotFoundError, NotADirectoryError):
            return None
        return Node(kind, stat.S_IMODE(found.st_mode), target, found.st_size, found.st_mtime_ns)

    def node(self, path: str) -> Node | None:
        node = self.glance(path)
        if node is None or node.kind != FILE:
            return node
        if node.size > LARGEST_HASHED:
            return node._replace(mark=f"{node.size} bytes at {node.modified}")
        with self.open(path) as file:
            return node._replace(mark=hashlib.sha256(file.read(node.size + 1)).hexdigest())

    def open(self, path: str) -> io.BufferedReader:
        with self.at(path) as (parent, name):
            descriptor = os.open(name, OPEN_FILE, dir_fd=parent)
            if not stat.S_ISREG(os.fstat(descriptor).st_mode):
                os.close(descriptor)
                raise OSError(errno.EINVAL, "not a regular file")
        return open(descriptor, "rb")

    @contextmanager
    def scanning(self, path: str) -> Iterator[Iterator[os.DirEntry[str]]]:
        with self.at(joined(path, "")) as (descriptor, _), os.scandir(descriptor) as entries:
            yield entries

    def names(self, path: str) -> list[str]:
        with self.scanning(path) as entries:
            return sorted(entry.name for entry in entries)

    def access(self, path: str) -> Access:
        """Return the owner, group and extended attributes of a file or a folder."""
        with self.at(path) as (parent, name):
            descriptor = os.open(name, OPEN_FILE, dir_fd=parent)
        try:
            return Access.of(descriptor)
        finally:
            os.close(descriptor)

    # Changes. None is durable until its file and its folder have been synced.

    def write_temporary(self, path: str, new: Node, content: Iterable[bytes], access: Access | None) -> None:
        """Create a file, a link or a pipe at a path that does not exist yet."""
        with self.at(path) as (parent, name):
            if new.kind == LINK:
                os.symlink(new.mark, name, dir_fd=parent)
            elif new.kind == PIPE:
                os.mkfifo(name, dir_fd=parent)
                os.chmod(name, new.mode, dir_fd=parent)
            else:
                _write_file(parent, name, new, content, access)

    def put_folder(self, path: str, old: Node | None, new: Node, access: Access | None) -> None:
        with self.at(path) as (parent, name):
            if old is None:
                os.mkdir(name, new.mode | 0o700, dir_fd=parent)
            _set_mode_of_folder(parent, name, new, access)

    def remove(self, path: str, old: Node | None) -> None:
        """Remove a file, or an empty folder."""
        with self.at(path) as (parent, name):
            (os.rmdir if old and old.kind == FOLDER else os.unlink)(name, dir_fd=parent)

    def rename(self, path: str, to: str) -> None:
        with self.at(path) as (source, old_name), self.at(to) as (target, new_name):
            os.replace(old_name, new_name, src_dir_fd=source, dst_dir_fd=target)

    def remove_temporary(self, path: str) -> None:
        with suppress(OSError):
            self.remove(path, None)

    def sync_file(self, path: str) -> None:
        with self.open(path) as file:
            os.fsync(file.fileno())

    def sync_folder(self, path: str) -> None:
        with suppress(OSError), self.at(joined(path, "")) as (descriptor, _):  # it may be gone, or not support fsync
            os.fsync(descriptor)


def _write_file(parent: int, name: str, new: Node, content: Iterable[bytes], access: Access | None) -> None:
    with open(os.open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=parent), "wb") as file:
        file.writelines(content)
        file.flush()
        if access:
            access.give_to(file.fileno(), new.mode)
        os.fchmod(file.fileno(), new.mode)
        if new.modified or new.size > LARGEST_HASHED:
            os.utime(file.fileno(), ns=(new.modified, new.modified))


def _set_mode_of_folder(parent: int, name: str, new: Node, access: Access | None) -> None:
    """Set a folder's mode.

    A new one keeps its inherited group bit; a restored one, which has a time, gets the exact mode.
    """
    descriptor = os.open(name, OPEN_FOLDER, dir_fd=parent)
    try:
        if access:
            access.give_to(descriptor, new.mode)
        os.fchmod(descriptor, new.mode | (0 if new.modified else os.fstat(descriptor).st_mode & stat.S_ISGID))
    finally:
        os.close(descriptor)
