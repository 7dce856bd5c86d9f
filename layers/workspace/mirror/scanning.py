"""List every path of a folder with a signature that shows later whether it has changed. No link is followed."""

import os
import stat
from collections.abc import Callable
from contextlib import suppress

from ..folder import OPEN_FOLDER
from mirrorbot import Failed

MAX_NAMES, MAX_DEPTH, LONGEST_PATH = 1_000_000, 100, 3500
Listing = dict[str, int]
"""Each path with its signature. That of a folder is negative, and does not depend on what the folder holds."""


class TooMuch(Failed):
    pass


def signature(found: os.stat_result) -> int:
    """Return a number that changes with the file.

    It includes the `ctime`, which no program can set, so even an edit that keeps the size and the date shows.
    """
    if stat.S_ISDIR(found.st_mode):
        return ~(found.st_ino << 9 | found.st_mode & 0o077)
    return abs(hash((found.st_ino, found.st_ctime_ns, found.st_mtime_ns, found.st_size, found.st_mode)))


def is_folder(listing: Listing, path: str) -> bool:
    return listing.get(path, 0) < 0


def mode_in(listing: Listing, folder: str) -> int:
    """Return a listed folder's mode in the mirror, where it is always open to its owner."""
    return ~listing[folder] & 0o077 | 0o700


def differing(one: Listing, other: Listing) -> set[str]:
    if one == other:
        return set()
    return {path for path, mark in one.items() if other.get(path) != mark} | (other.keys() - one.keys())


class Scan:
    def __init__(self, root: str, is_closed: Callable[[str], bool], large: float = 0, unlocks: bool = False) -> None:
        """A folder that `is_closed` is listed, but not entered.

        With `unlocks`, the owner is given all rights to each folder that is entered.
        """
        self.listing: Listing = {}
        self.closed: set[str] = set()
        """The folders that were not entered, or could not be."""
        self.links: list[str] = []
        self.size = 0
        self.large: dict[str, int] = {}
        """The sizes of the files that have more bytes than `large`."""
        self._is_closed, self._large, self._unlocks = is_closed, large or float("inf"), unlocks
        self._enter(None, root, "", os.lstat(root).st_mode, 0)

    def _enter(self, parent: int | None, name: str, prefix: str, mode: int, depth: int) -> None:
        if depth > MAX_DEPTH or len(prefix) > LONGEST_PATH:
            raise TooMuch(f"its folders go more than {MAX_DEPTH} deep, or have paths of over {LONGEST_PATH} characters")
        try:
            if self._unlocks and mode & 0o700 != 0o700:
                unlock(parent, name)
            descriptor = os.open(name, OPEN_FOLDER, dir_fd=parent)
        except (PermissionError, FileNotFoundError, NotADirectoryError):
            if parent is None:
                raise
            self.closed.add(prefix[:-1])
            return
        try:
            for inner, inner_mode in self._read(descriptor, prefix):
                if self._is_closed(prefix + inner):
                    self.closed.add(prefix + inner)
                else:
                    self._enter(descriptor, inner, f"{prefix}{inner}/", inner_mode, depth + 1)
        finally:
            os.close(descriptor)

    def _read(self, descriptor: int, prefix: str) -> list[tuple[str, int]]:
        """List one folder. Returns the folders in it, with their modes."""
        folders, listing = [], self.listing
        with os.scandir(descriptor) as entries:
            for entry in entries:
                try:
                    found = entry.stat(follow_symlinks=False)
                except (FileNotFoundError, PermissionError):
                    continue
                mark = listing[prefix + entry.name] = signature(found)
                if mark < 0:
                    folders.append((entry.name, found.st_mode))
                    continue
                if entry.is_symlink():
                    self.links.append(prefix + entry.name)
                self.size += found.st_size
                if found.st_size > self._large:
                    self.large[prefix + entry.name] = found.st_size
        if len(listing) > MAX_NAMES:
            raise TooMuch(f"it has more than {MAX_NAMES:,} files")
        return folders


def unlock(parent: int | None, name: str) -> None:
    """Give a folder's owner all rights to it, through a descriptor, since a program may swap it for a link."""
    descriptor = os.open(name, OPEN_FOLDER | os.O_PATH, dir_fd=parent)
    try:
        with suppress(PermissionError):
            os.chmod(f"/proc/self/fd/{descriptor}", os.fstat(descriptor).st_mode & 0o777 | 0o700)
    finally:
        os.close(descriptor)
