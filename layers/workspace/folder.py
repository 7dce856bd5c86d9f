"""The real folder. Each path is walked from its root without following any link, so no access can end up outside it.

Paths here are relative, with `/` between their parts, and have had their links resolved; "" is the root.
"""

import errno
import hashlib
import io
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple

from .access import Access
from mirrorbot.data.text import escape
from mirrorbot.lib import user_files
from mirrorbot.lib.errors import MirrorError
from mirrorbot.plugin.previews import word
from mirrorbot.store import files

FILE, FOLDER, LINK, PIPE, SPECIAL = "file", "folder", "link", "named pipe", "socket or device"
LARGEST_HASHED = 16 * user_files.MIB  # a larger file is known by its size and time
NAMES_SHOWN = 50
_KINDS = ((stat.S_ISREG, FILE), (stat.S_ISDIR, FOLDER), (stat.S_ISLNK, LINK), (stat.S_ISFIFO, PIPE))


class Node(NamedTuple):
    """What stands at a path."""

    kind: str
    mode: int = 0
    mark: str = ""
    """What tells a file's content from another's, or a link's target."""
    size: int = 0
    modified: int = 0
    """In nanoseconds."""

    @classmethod
    def holding(cls, data: bytes, mode: int) -> "Node":
        return cls(FILE, mode, hashlib.sha256(data).hexdigest(), len(data))


def same(one: Node | None, other: Node | None) -> bool:
    """Time does not count, nor the bits that a folder inherits from its parent."""
    if one is None or other is None:
        return one is other
    modes_agree = one.kind == LINK or (one.mode ^ other.mode) & 0o777 == 0
    return (one.kind, one.mark) == (other.kind, other.mark) and modes_agree


def shown(path: str) -> str:
    return word(path or ".")


def first_few(lines: list[str], most: int = NAMES_SHOWN) -> list[str]:
    return lines if len(lines) <= most else [*lines[:most], f"and {len(lines) - most} more"]


def joined(folder: str, name: str) -> str:
    return f"{folder}/{name}" if folder else name


def parent_of(path: str) -> str:
    return path.rpartition("/")[0]


@contextmanager
def explained(kind: type[MirrorError]) -> Iterator[None]:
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
        """The open folder that holds a path, and its name there. An error names the whole path."""
        *parents, name = path.split("/")
        flags = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
        descriptor = os.open(self.root, flags)
        try:
            for part in parents:
                outer, descriptor = descriptor, os.open(part, flags, dir_fd=descriptor)
                os.close(outer)
            yield descriptor, name or "."
        except OSError as error:
            error.filename = path
            raise
        finally:
            os.close(descriptor)

    def glance(self, path: str) -> Node | None:
        """Without a file's `mark`, which takes reading it."""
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
            return node._replace(mark=hashlib.sha256(file.read(LARGEST_HASHED + 1)).hexdigest())

    def open(self, path: str) -> io.BufferedReader:
        with self.at(path) as (parent, name):
            # Without O_NONBLOCK, opening a named pipe would wait for a writer.
            descriptor = os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=parent)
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
        """Of a file or a folder."""
        with self.at(path) as (parent, name):
            descriptor = os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=parent)
        try:
            return Access.of(descriptor)
        finally:
            os.close(descriptor)

    def put(
        self, path: str, old: Node | None, new: Node | None, content: io.BufferedIOBase | None, access: Access | None
    ) -> None:
        """One atomic step. A folder is only made where nothing is, and only removed if it is empty."""
        with self.at(path) as (parent, name):
            if new is None:
                (os.rmdir if old and old.kind == FOLDER else os.unlink)(name, dir_fd=parent)
            elif new.kind != FOLDER:
                _replace(parent, name, new, content, access)
            else:
                if old is None:
                    os.mkdir(name, new.mode | 0o700, dir_fd=parent)
                _set_mode_of_folder(parent, name, new, access)
            _sync(parent)

    def rename(self, path: str, to: str) -> None:
        with self.at(path) as (source, old_name), self.at(to) as (target, new_name):
            os.rename(old_name, new_name, src_dir_fd=source, dst_dir_fd=target)
            _sync(target)

    def remove_draft(self, path: str) -> None:
        with suppress(OSError), self.at(path) as (parent, name):
            os.unlink(files.draft_for(name), dir_fd=parent)


def _replace(parent: int, name: str, new: Node, content: io.BufferedIOBase | None, access: Access | None) -> None:
    draft = files.draft_for(name)
    try:
        with suppress(FileNotFoundError):
            os.unlink(draft, dir_fd=parent)
        if new.kind == LINK:
            os.symlink(new.mark, draft, dir_fd=parent)
        elif new.kind == PIPE:
            os.mkfifo(draft, dir_fd=parent)
            os.chmod(draft, new.mode, dir_fd=parent)
        else:
            _write_draft(parent, draft, new, content, access)
        os.replace(draft, name, src_dir_fd=parent, dst_dir_fd=parent)
    except BaseException:
        with suppress(OSError):
            os.unlink(draft, dir_fd=parent)
        raise


def _write_draft(parent: int, draft: str, new: Node, content: io.BufferedIOBase | None, access: Access | None) -> None:
    assert content
    with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=parent), "wb") as file:
        while chunk := content.read(user_files.MIB):
            file.write(chunk)
        file.flush()
        if access:
            access.give_to(file.fileno(), new.mode)
        os.fchmod(file.fileno(), new.mode)
        if new.modified:
            os.utime(file.fileno(), ns=(new.modified, new.modified))
        os.fsync(file.fileno())


def _set_mode_of_folder(parent: int, name: str, new: Node, access: Access | None) -> None:
    """A new folder keeps the group bit that it inherits. One that is restored has a time, and gets its exact mode."""
    descriptor = os.open(name, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=parent)
    try:
        if access:
            access.give_to(descriptor, new.mode)
        os.fchmod(descriptor, new.mode | (0 if new.modified else os.fstat(descriptor).st_mode & stat.S_ISGID))
    finally:
        os.close(descriptor)


def _sync(folder: int) -> None:
    with suppress(OSError):  # some file systems cannot sync a folder
        os.fsync(folder)
