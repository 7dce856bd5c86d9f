"""Chromium's debugging pipe: JSON messages, each ended by a zero byte. A thread reads them as they come."""

import itertools
import json
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from mirrorbot import Json
from mirrorbot.lib import line_reader
from mirrorbot.lib.child import Child
from mirrorbot.lib.user_files import MIB

MAX_MESSAGE_MIB = 256
_POLL_SECONDS = 0.05  # a condition may depend on the clock, which sends no event


class Gone(Exception):
    """The browser has died or hangs."""


class Unresponsive(Gone):
    """The browser did not answer in time."""


class Rejected(Exception):
    """The browser turned a call down, mostly because the page changed under it."""


class Pipe:
    def __init__(self, child: Child, seconds: float) -> None:
        """`seconds` is how long an answer may take."""
        self._child, self._seconds = child, seconds
        self._ids = itertools.count(1)
        self._awaited: dict[int, str] = {}
        """The session of each call that waits for its answer, by the call's ID."""
        self._answers: dict[int, Json] = {}
        self._changed, self._writing = threading.Condition(), threading.Lock()
        self.why_gone = ""
        """Why the browser is gone. Empty while it lives."""
        self.on_event: Callable[[str, Json, str], None] = lambda *_: None
        """Gets the method, parameters and session, on the reading thread: it may `send`, but not `call`."""
        threading.Thread(target=self._read, daemon=True).start()

    def send(self, method: str, session: str = "", /, **params: Any) -> None:
        """Make a call without waiting for its answer. Calls to one page are carried out in order."""
        self._write(next(self._ids), method, session, params)

    def call(self, method: str, session: str = "", seconds: float | None = None, /, **params: Any) -> Json:
        id, seconds = next(self._ids), seconds or self._seconds
        with self._changed:
            self._awaited[id] = session
        try:
            self._write(id, method, session, params)
            if not self.wait_until(lambda: id in self._answers, seconds):
                raise Unresponsive(f"the browser did not answer for {seconds:g} s")
        finally:
            with self._changed:
                del self._awaited[id]
                answer = self._answers.pop(id, {})
        if "error" in answer:
            raise Rejected(answer["error"].get("message"))
        return dict(answer["result"])

    def wait_until(self, condition: Callable[[], object], seconds: float) -> bool:
        """Return whether the condition came true in time. No event is handled while it is being evaluated."""
        deadline = time.monotonic() + seconds
        with self._changed:
            while not condition():
                if self.why_gone:
                    raise Gone(self.why_gone)
                if (left := deadline - time.monotonic()) <= 0:
                    return False
                self._changed.wait(min(left, _POLL_SECONDS))
        return True

    def _write(self, id: int, method: str, session: str, params: Json) -> None:
        message = {"id": id, "method": method, "params": params, **({"sessionId": session} if session else {})}
        with self._writing, suppress(OSError, ValueError):  # the reader finds out that it is gone
            self._child.write(json.dumps(message).encode() + b"\0")

    def _read(self) -> None:
        try:
            # Chromium's JSON holds no line breaks, so each message can become one line.
            for line in line_reader.split(lambda: self._child.read().replace(b"\0", b"\n"), MAX_MESSAGE_MIB * MIB):
                with self._changed:
                    if line is None:
                        self.why_gone = f"the page is too large: it takes over {MAX_MESSAGE_MIB} MiB to describe"
                    else:
                        self._take(json.loads(line.decode(errors="replace")))
                    self._changed.notify_all()
        finally:
            with self._changed:
                self.why_gone = self.why_gone or "the browser has exited"
                self._changed.notify_all()

    def _take(self, message: Json) -> None:
        if message.get("id") in self._awaited:
            self._answers[message["id"]] = message
        if message.get("method") == "Target.detachedFromTarget":  # calls to a page that has closed get no answer
            for id in (id for id, session in self._awaited.items() if session == message["params"]["sessionId"]):
                self._answers.setdefault(id, {"error": {"message": "the page has closed"}})
        if "method" in message:
            self.on_event(message["method"], message.get("params", {}), message.get("sessionId", ""))
