"""A pack holds the bytes of many files, end to end in one private file, so that saving them all takes one sync."""

import hashlib
import io
import os
from collections.abc import Iterable, Iterator

from .folder import LARGEST_HASHED, Folder, Node, shown
from mirrorbot.lib.errors import Failed
from mirrorbot.lib.user_files import MIB
from mirrorbot.store import files


class Changed(Failed):
    """A file's bytes are not those that were expected."""


class Pack:
    def __init__(self, path: str) -> None:
        self._path = path
        self._file: io.BufferedWriter | None = None

    def add(self, folder: Folder, path: str, node: Node) -> int:
        """Copy a file that must still be `node`. Returns where it starts in the pack."""
        if not self._file:
            os.makedirs(os.path.dirname(self._path), 0o700, exist_ok=True)
            self._file = open(self._path, "wb", opener=files.private)  # noqa: SIM115
        start = self._file.tell()
        with folder.open(path) as source:
            self._file.writelines(_verified(_chunks(source, node.size + 1), node, f"{shown(path)} has changed"))
        return start

    def __enter__(self) -> "Pack":
        return self

    def __exit__(self, *_: object) -> None:
        if self._file:
            with self._file:
                self._file.flush()
                os.fsync(self._file.fileno())
            files.sync_folder(os.path.dirname(self._path))


def read(pack: str, start: int, node: Node, path: str) -> Iterator[bytes]:
    with open(pack, "rb") as file:
        file.seek(start)
        yield from _verified(_chunks(file, node.size), node, f"the copy of {shown(path)} is damaged")


def _chunks(file: io.BufferedReader, count: int) -> Iterator[bytes]:
    while chunk := file.read(min(count, MIB)):
        count -= len(chunk)
        yield chunk


def _verified(chunks: Iterable[bytes], node: Node, complaint: str) -> Iterator[bytes]:
    digest, size, is_hashed = hashlib.sha256(), 0, node.size <= LARGEST_HASHED
    for chunk in chunks:
        size += len(chunk)
        if is_hashed:
            digest.update(chunk)
        yield chunk
    if size != node.size or (is_hashed and digest.hexdigest() != node.mark):
        raise Changed(complaint)
