"""Reading and writing a home's files, so that a crash leaves the old file or the new one."""

import json
import os
import shutil
import zlib
from collections.abc import Iterable
from contextlib import suppress

from mirrorbot.data.text import brief
from mirrorbot.lib import strictjson
from mirrorbot.lib.errors import Broken, Failed
from mirrorbot.lib.types import Json
from mirrorbot.lib.user_files import decode

FORMAT = 1
BLOCK = 4096
# Our own files wrap values that were themselves allowed the usual depth.
RECORD_DEPTH = 2 * strictjson.MAX_DEPTH


class Damaged(Failed):
    """One of our own files cannot be understood, and not because it is from a newer version."""


def read_bytes(path: str) -> bytes | None:
    """Return a file's content, or None if it does not exist."""
    try:
        with open(path, "rb") as file:
            return file.read()
    except FileNotFoundError:
        return None
    except OSError as error:
        raise Broken(f"cannot read {path}: {error.strerror}; check the folder and its rights") from error


def load_record(path: str) -> Json | None:
    """Load one of our own JSON files. Return None if it does not exist."""
    data = read_bytes(path)
    return None if data is None else parse_record(path, data)


def load_or_empty(path: str) -> Json:
    """Load any JSON object. Return an empty one if the file is missing, unreadable or damaged."""
    with suppress(Failed, ValueError):
        value = json.loads(decode(read_bytes(path) or b""))
        return value if isinstance(value, dict) else {}
    return {}


def parse_record(path: str, data: bytes) -> Json:
    try:
        record = strictjson.parse(decode(data), RECORD_DEPTH)
    except ValueError as error:
        raise damaged(path, str(error)) from error
    if not isinstance(record, dict) or "format" not in record:
        raise damaged(path, 'it has no "format": 1, so it may belong to another program')
    version = record["format"]
    if type(version) is int and version > FORMAT:
        raise Failed(f"{path} has format {version}, from a newer Mirror Bot; it is untouched, so upgrade")
    if type(version) is not int or version != FORMAT:
        raise damaged(path, f"its format is {brief(version)}")
    return record


def damaged(path: str, cause: str) -> Failed:
    return Damaged(f"{path} is damaged ({cause})", "it is untouched, so fix it or move it away")


def save_record(path: str, record: Json, indent: int | None = None) -> None:
    replace(path, [json.dumps({"format": FORMAT, **record}, indent=indent, allow_nan=False).encode(), b"\n"])


def draft_for(target: str) -> str:
    """Return the temporary path at which `target` is written. Names that start with `.mirror-` are ours to delete."""
    folder, name = os.path.split(target)
    return os.path.join(folder, f".mirror-draft-{zlib.crc32(os.fsencode(name)):08x}")


def private(path: str, flags: int) -> int:
    """An `opener` that creates files which only their owner can read."""
    return os.open(path, flags, 0o600)


def replace(path: str, chunks: Iterable[bytes], durably: bool = True) -> None:
    """Write a whole file atomically. A new one is private. The caller keeps other writers away."""
    target = os.path.realpath(path)
    draft = draft_for(target)
    try:
        with suppress(FileNotFoundError):
            os.unlink(draft)
        with open(draft, "xb", opener=private) as file:
            with suppress(FileNotFoundError):
                os.chmod(draft, os.stat(target).st_mode & 0o777)
            file.writelines(chunks)
            file.flush()
            if durably:
                os.fsync(file.fileno())
        os.replace(draft, target)
        if durably:
            sync_folder(os.path.dirname(target))
    except BaseException as error:
        with suppress(OSError):
            os.unlink(draft)
        if isinstance(error, OSError):
            raise cannot_write(path, error) from error
        raise


def make_folder(path: str) -> None:
    """Create a folder that only its owner can open, unless it exists."""
    try:
        os.makedirs(path, 0o700, exist_ok=True)
    except OSError as error:
        raise cannot_write(path, error) from error


def make_own_folder(path: str) -> None:
    """Create a private folder that git ignores. An existing folder may be the person's, so it is left as it is."""
    if not os.path.isdir(path):
        make_folder(path)
        with suppress(OSError), open(os.path.join(path, ".gitignore"), "x") as file:
            file.write("*\n")


def rename(source: str, target: str) -> None:
    try:
        os.replace(source, target)
    except OSError as error:
        raise cannot_write(target, error) from error
    sync_folder(os.path.dirname(target))


def copy(source: str, target: str) -> None:
    """Copy a file or a folder, if it exists. Raises OSError."""
    if os.path.lexists(source):
        os.makedirs(os.path.dirname(target), 0o700, exist_ok=True)
        if os.path.isdir(source) and not os.path.islink(source):
            shutil.copytree(source, target, symlinks=True, dirs_exist_ok=True)
        else:
            shutil.copy2(source, target)


def remove(path: str) -> None:
    """Remove a file or a folder, as far as that is possible."""
    with suppress(OSError):
        if os.path.isdir(path) and not os.path.islink(path):
            shutil.rmtree(path, ignore_errors=True)
        else:
            os.unlink(path)


def remove_if_empty(folder: str) -> None:
    """Remove a folder that `make_own_folder` made, if it holds only its .gitignore."""
    with suppress(OSError):
        if os.listdir(folder) == [".gitignore"]:
            remove(folder)


def size_of_folder(folder: str) -> int:
    """Return the bytes that a folder's files take up, adding one block for each. Subfolders are not searched."""
    with suppress(OSError), os.scandir(folder) as entries:
        return sum(entry.stat().st_size + BLOCK for entry in entries)
    return 0


def cannot_write(path: str, error: OSError) -> Broken:
    return Broken(f"cannot write {path}: {error.strerror}", "free some space or check the rights, then retry")


def sync_folder(folder: str) -> None:
    with suppress(OSError):  # Windows and some file systems cannot sync a folder
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
