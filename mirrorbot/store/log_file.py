"""driver.log: a readable line for each event, appended after the commit that saves the event.

Before each commit, a note records which lines are to be appended, and where. It is removed once they are written. So if
the process is killed in between, the next writer can finish the job without reading the log.
"""

import json
import os
import time
from contextlib import suppress

from mirrorbot.lib.types import Json
from mirrorbot.store import files, ids

FILE = "driver.log"
TIME_FORMAT = "%Y-%m-%dT%H:%M:%SZ"
_PLAIN = frozenset("abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_.,:/+@-")


def timestamp(seconds: float | None = None) -> str:
    return time.strftime(TIME_FORMAT, time.gmtime(seconds))


def as_written(fields: Json) -> dict[str, str]:
    """Return the current time and a line's fields, each as text."""
    return {"time": timestamp(), **{key: _text_of(value) for key, value in fields.items()}}


def line(fields: Json, marker: str = "") -> str:
    pairs = [f"{key}={_quoted(_text_of(value))}" for key, value in fields.items()]
    # JSON's escapes keep a marker on its line, but its quotes are not wanted.
    ending = [f"[{json.dumps(marker)[1:-1]}]"] if marker else []
    return " ".join([timestamp(), *pairs, *ending]) + "\n"


def _text_of(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, separators=(",", ":"), default=str)


def _quoted(text: str) -> str:
    return text if text and _PLAIN.issuperset(text) else json.dumps(text)


class OwedLines:
    """The note of lines that are still to be appended. Use it only under the database's write lock.

    Its methods raise OSError.
    """

    def __init__(self, home: str, note: str, spent: ids.Spent) -> None:
        self._home, self._note, self._spent = home, note, spent

    def exist(self) -> bool:
        return os.path.exists(self._note)

    def plan(self, commit: str, lines: list[tuple[str, str]], claimed: list[str]) -> None:
        """Write the note, before the commit. Each log is opened now, so an unwritable one fails with nothing saved."""
        texts: dict[str, list[str]] = {}
        for folder, text in lines:
            texts.setdefault(folder, []).append(text)
        appends = {folder: _plan_append(self._path(folder), "".join(parts)) for folder, parts in texts.items()}
        if appends or claimed:
            with open(self._note, "wb", opener=files.private) as note:
                note.write(json.dumps({"commit": commit, "appends": appends, "claimed": claimed}).encode())

    def write(self, latest_commit: str) -> None:
        """Append the note's lines and spent IDs, if its commit took place. It is safe to repeat."""
        with suppress(FileNotFoundError, ValueError):  # if the note is incomplete, its commit never began
            with open(self._note, "rb") as note:
                owed = json.load(note)
            if owed["commit"] == latest_commit:
                for id in owed["claimed"]:
                    self._spent.add(id, ids.RAN)
                for folder, append in owed["appends"].items():
                    finish_append(self._path(folder), append)
        files.remove(self._note)

    def _path(self, folder: str) -> str:
        return os.path.join(self._home, folder, FILE)


def finish_append(path: str, append: Json) -> None:
    """Write whatever part of `append["text"]` is missing at offset `append["at"]`. A rotated log gets all of it."""
    start, wanted = append["at"], append["text"].encode(errors="replace")
    size = os.path.getsize(path) if os.path.exists(path) else 0
    there = _read(path, start, len(wanted)) if size > start else b""
    if size < start or not wanted.startswith(there):
        there, wanted = b"", _plan_append(path, append["text"].lstrip("\n"))["text"].encode(errors="replace")
    if there != wanted:
        with open(path, "ab", opener=files.private) as log:
            log.write(wanted[len(there) :])
            log.flush()
            os.fsync(log.fileno())


def _plan_append(path: str, text: str) -> Json:
    os.makedirs(os.path.dirname(path), 0o700, exist_ok=True)
    with open(path, "ab", opener=files.private) as log:
        size = log.tell()
    ends_in_mid_line = size and _read(path, size - 1, 1) != b"\n"
    return {"at": size, "text": f"\n{text}" if ends_in_mid_line else text}


def _read(path: str, start: int, count: int) -> bytes:
    with open(path, "rb") as log:
        log.seek(start)
        return log.read(count)
