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
    """Only each reply's place in the file is held in memory."""

    def __init__(self, path: str) -> None:
        self._path, self._lock = path, threading.Lock()
        self._places: dict[str, int] = {}
        self.rejected: set[str] = set()
        """The keys of replies that the person has been told were of no use."""
        with suppress(FileNotFoundError), open(path, "rb") as file:
            for line in iter(file.readline, b""):
                with suppress(ValueError, TypeError, KeyError):
                    self._note(json.loads(line), file.tell() - len(line))

    def __len__(self) -> int:
        return len(self._places)

    def get(self, key: str) -> Reply | None:
        """The same command in another process may have replaced the file meanwhile."""
        with suppress(OSError, ValueError, TypeError, KeyError):
            place = self._places[key]
            with open(self._path, "rb") as file:
                file.seek(place)
                entry = json.loads(file.readline())
            return Reply(**entry["reply"]) if entry["key"] == key else None
        return None

    def add(self, key: str, reply: Reply) -> None:
        self._append({"key": key, "reply": reply._replace(opaque=None)._asdict()})

    def reject(self, key: str) -> None:
        self._append({"key": key})

    def drop(self, keys: Collection[str]) -> None:
        if self._places.keys() <= set(keys):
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
                self._note(entry, file.tell() - len(line))
        except OSError as error:
            raise files.cannot_write(self._path, error) from error

    def _note(self, entry: Json, place: int) -> None:
        if "reply" in entry:
            self._places[entry["key"]] = place
            self.rejected.discard(entry["key"])
        elif "dropped" in entry:
            for key in entry["dropped"]:
                self._places.pop(key, None)
        else:
            self.rejected.add(entry["key"])
