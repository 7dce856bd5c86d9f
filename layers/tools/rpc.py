"""JSON-RPC with a server, over any transport. Several requests may be open at once."""

import itertools
import json
import queue
import time
from collections.abc import Callable, Mapping
from typing import Any

from .oversized import IS_CUT
from mirrorbot import Json
from mirrorbot.data.text import brief
from mirrorbot.lib.mcp import MAX_MESSAGE_MIB, METHOD_NOT_FOUND

LONGEST_WAIT = 10  # times the timeout: how long progress can keep a call alive
WATCH_SECONDS = 0.5
Progress = Callable[[Json], None]


class Lost(Exception):
    """No answer will come. The text completes "the server ..."."""


class TimedOut(Lost):
    """The server did not answer in time."""


class NotRun(Lost):
    """The request is known not to have been carried out."""


class Rejected(Exception):
    """The server answered with an error."""

    def __init__(self, error: Any) -> None:
        self.details: Json = error if isinstance(error, dict) else {"message": error}
        super().__init__(str(self.details.get("message") or "no message"))
        self.code, self.data = self.details.get("code"), self.details.get("data")


class Channel:
    """The base of the transports. Each implements `_send`, and passes every incoming message to `_take`."""

    def __init__(self) -> None:
        self.end_reason: str | None = None
        """Why it can no longer be used."""
        self.tools_have_changed = False
        self.version = ""
        """The legacy protocol version that was agreed, if any."""
        self._ids = itertools.count(1)
        self._open: dict[int, queue.SimpleQueue[Json | Lost]] = {}

    def notify(self, method: str, **params: Any) -> None:
        self._send({"jsonrpc": "2.0", "method": method, **({"params": params} if params else {})})

    def request(
        self,
        method: str,
        params: Json,
        seconds: float,
        on_progress: Progress | None = None,
        headers: Mapping[str, str] | None = None,
    ) -> Json:
        """Return a request's result. With `on_progress`, progress restarts the timeout, and giving up cancels it."""
        id = next(self._ids)
        if on_progress:
            params = {**params, "_meta": {**params.get("_meta", {}), "progressToken": id}}
        arrivals = self._open[id] = queue.SimpleQueue()
        try:
            self._send({"jsonrpc": "2.0", "id": id, "method": method, "params": params}, headers)
            answer = self._await(arrivals, seconds, on_progress)
        except (Lost, KeyboardInterrupt) as error:
            if on_progress and not isinstance(error, NotRun):
                self._cancel(id)
            raise
        finally:
            del self._open[id]
            self._forget_request(id)
        if IS_CUT in answer and method != "tools/call":
            raise Lost(f"answered {method} with over {MAX_MESSAGE_MIB} MiB")
        if answer.get("error") is not None:
            raise Rejected(answer["error"])
        if not isinstance(answer.get("result"), dict):
            raise Lost(f"answered {method} with {brief(answer.get('result'))}, which is not a result")
        return dict(answer["result"])

    def close(self, politely: bool = True) -> None:
        self._end("was stopped")

    def _send(self, message: Json, headers: Mapping[str, str] | None = None) -> None:
        raise NotImplementedError

    def _cancel(self, id: int) -> None:
        self.notify("notifications/cancelled", requestId=id)

    def _forget_request(self, id: int) -> None:
        pass

    def _is_gone(self) -> bool:
        return False

    def _failure_details(self, has_ended: bool) -> str:
        """Return text to append to a failure's message."""
        return ""

    def _await(self, arrivals: "queue.SimpleQueue[Json | Lost]", seconds: float, on_progress: Progress | None) -> Json:
        deadline, limit = time.monotonic() + seconds, time.monotonic() + seconds * LONGEST_WAIT
        while not self.end_reason or not arrivals.empty():
            was_gone = self._is_gone()
            if (left := deadline - time.monotonic()) <= 0 and (arrivals.empty() or deadline == limit):
                waited = seconds * LONGEST_WAIT if deadline == limit else seconds
                raise TimedOut(f"gave no answer in {waited:g} s (MIRROR_TOOL_TIMEOUT){self._failure_details(False)}")
            try:
                arrival = arrivals.get(timeout=min(max(left, 0), WATCH_SECONDS))
            except queue.Empty:
                if was_gone:  # a child of the server's may keep its output open
                    self._end("exited")
                continue
            if isinstance(arrival, Lost):
                raise arrival
            if "id" in arrival:
                return arrival
            if arrival and on_progress:
                deadline = min(time.monotonic() + seconds, limit)
                on_progress(arrival)
        raise Lost(f"{self.end_reason}{self._failure_details(True)}")

    def _take(self, data: bytes | str) -> str | None:
        """Handle a message. Return "answer", "progress" or "other", or None if the data is not a message."""
        try:
            message = json.loads(data if isinstance(data, str) else data.decode("utf-8-sig", "replace"))
        except (ValueError, RecursionError):
            return None
        if not isinstance(message, dict) or not message.keys() & {"method", "id"}:
            return None
        params = message["params"] if isinstance(message.get("params"), dict) else {}
        if "method" not in message:  # the id alone is not enough, since the server's own requests have ids too
            return "answer" if self._deliver(message["id"], message) else "other"
        if message["method"] == "notifications/progress":
            progress = {key: params.get(key) for key in ("progress", "total", "message")}
            return "progress" if self._deliver(params.get("progressToken"), progress) else "other"
        if message["method"] == "notifications/tools/list_changed":
            self.tools_have_changed = True
        elif "id" in message:
            refusal = {"error": {"code": METHOD_NOT_FOUND, "message": "Mirror Bot offers no such method"}}
            self._send(
                {"jsonrpc": "2.0", "id": message["id"], **({"result": {}} if message["method"] == "ping" else refusal)}
            )
        return "other"

    def _deliver(self, id: object, arrival: Json | Lost) -> bool:
        """Pass something to the request that has this id. Return False if no such request is open."""
        arrivals = self._open.get(id) if type(id) is int else None
        if arrivals is None:
            return False
        arrivals.put(arrival)
        return True

    def _end(self, end_reason: str) -> None:
        self.end_reason = self.end_reason or end_reason
        for arrivals in list(self._open.values()):
            arrivals.put({})  # wakes the waiting thread
