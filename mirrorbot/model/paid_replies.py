"""A file of the replies that have been paid for, so that work which is cut short can go on without paying again."""

import hashlib
import json
import os
import threading
from collections.abc import Collection
from contextlib import suppress

from mirrorbot.lib.types import Json
from mirrorbot.model.replies import Reply
from mirrorbot.store import files


def key_of(url: str, body: Json, attempt: int = 0) -> str:
    return hashlib.sha256(json.dumps([url, attempt, body]).encode()).hexdigest()


class PaidReplies:
    """An append-only file of replies by key. Only each reply's offset in the file is held in memory."""

    def __init__(self, path: str) -> None:
        self._path, self._lock = path, threading.Lock()
        self._offsets: dict[str, int] = {}
        self.rejected: set[str] = set()
        """The keys of replies that the person has been told were of no use."""
        with suppress(FileNotFoundError), open(path, "rb") as file:
            for line in iter(file.readline, b""):
                with suppress(ValueError, TypeError, KeyError):
                    self._index(json.loads(line), file.tell() - len(line))

    def __len__(self) -> int:
        return len(self._offsets)

    def get(self, key: str) -> Reply | None:
        """Return the reply for a key, or None.

        The key is checked again, since another process may have replaced the file.
        """
        with suppress(OSError, ValueError, TypeError, KeyError):
            offset = self._offsets[key]
            with open(self._path, "rb") as file:
                file.seek(offset)
                entry = json.loads(file.readline())
            return Reply(**entry["reply"]) if entry["key"] == key else None
        return None

    def add(self, key: str, reply: Reply) -> None:
        self._append({"key": key, "reply": reply._replace(opaque=None)._asdict()})

    def reject(self, key: str) -> None:
        self._append({"key": key})

    def drop(self, keys: Collection[str]) -> None:
        if self._offsets.keys() <= set(keys):
            self.forget()
        else:
            self._append({"dropped": list(keys)})

    def forget(self) -> None:
        with suppress(FileNotFoundError):
            os.unlink(self._path)

    def _append(self, entry: Json) -> None:
        line = json.dumps({"format": files.FORMAT, **entry}).encode()
        try:
            with self._lock, open(self._path, "ab", opener=files.private) as file:
                file.write(b"\n" + line)  # each entry starts a line, so that one torn by a kill cannot spoil the next
                file.flush()
                self._index(entry, file.tell() - len(line))
        except OSError as error:
            raise files.cannot_write(self._path, error) from error

    def _index(self, entry: Json, offset: int) -> None:
        if "reply" in entry:
            self._offsets[entry["key"]] = offset
            self.rejected.discard(entry["key"])
        elif "dropped" in entry:
            for key in entry["dropped"]:
                self._offsets.pop(key, None)
        else:
            self.rejected.add(entry["key"])
