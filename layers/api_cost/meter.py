"""Every paid call: counted against the limits, and journalled so that it is never paid for twice."""

import hashlib
import json
import os
import threading
from contextlib import suppress

from mirrorbot import Json
from mirrorbot.data.errors import Interrupted
from mirrorbot.disk import files
from mirrorbot.model import budget
from mirrorbot.model.budget import Budget, BudgetSpent
from mirrorbot.model.client import Client, Reply

# These change how an answer is delivered, not what it is or costs.
_DELIVERY_KEYS = ("stream", "stream_options", "deferred")
_RESUME = "raise it and run the same command again; finished calls are not paid for twice"


class Meter:
    def __init__(self, client: Client, journal_path: str, limit: Budget | None, max_calls: int) -> None:
        self.max_calls = max_calls
        self.paid: list[Json] = []
        """The usage of each call that this process made."""
        self.used: dict[str, Reply] = {}
        """Every call that this search rests on, resumed ones too."""
        self.journalled = _read_journal(journal_path)
        self._client, self._path, self._limit = client, journal_path, limit
        self._totals = budget.no_usage()
        self._begun = 0
        self._closed = False
        self._lock = threading.Lock()

    def ask(self, request: Json, attempt: int = 0) -> Reply:
        """The same request and attempt always get the same reply, so reruns count their attempts."""
        body = {key: value for key, value in request.items() if key not in _DELIVERY_KEYS}
        key = hashlib.sha256(json.dumps([self._client.endpoint.url, attempt, body]).encode()).hexdigest()
        if key not in self.journalled:
            self._begin()
            self._record(key, self._client.chat(body))
        self.used[key] = self.journalled[key]
        return self.used[key]

    def close(self) -> None:
        with self._lock:
            self._closed = True

    def forget(self) -> None:
        """The search has its answer; another one starts from fresh calls."""
        with suppress(FileNotFoundError):
            os.unlink(self._path)

    def _begin(self) -> None:
        with self._lock:
            if self._closed:
                raise Interrupted("interrupted")
            if self._begun >= self.max_calls:
                raise BudgetSpent(f"--max-calls {self.max_calls} is used up; {_RESUME}")
            if self._limit:
                self._limit.require_room(self._totals, _RESUME)
            self._begun += 1

    def _record(self, key: str, reply: Reply) -> None:
        with self._lock:
            self.journalled[key] = reply
            self.paid.append(reply.usage)
            budget.add(self._totals, reply.usage)
            # Each entry starts a line, so that one torn by a kill cannot spoil the next.
            entry = "\n" + json.dumps({"format": files.FORMAT, "key": key, "reply": reply._asdict()})
            try:
                with open(self._path, "ab") as journal:
                    journal.write(entry.encode())
            except OSError as error:
                raise files.cannot_write(self._path, error) from error


def _read_journal(path: str) -> dict[str, Reply]:
    replies = {}
    for line in (files.read_bytes(path) or b"").splitlines():
        with suppress(ValueError, TypeError, KeyError):
            entry = json.loads(line)
            replies[entry["key"]] = Reply(**entry["reply"])
    return replies
