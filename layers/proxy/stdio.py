"""The proxy's stdio. Each message is one line, and each request has a thread, so a waiting call blocks no other."""

import json
import os
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from .holding import Holding, Request
from .session import Session, error
from mirrorbot import Bot, Json
from mirrorbot.lib import line_reader, strictjson, user_files
from mirrorbot.lib.mcp import MAX_MESSAGE_MIB
from mirrorbot.ui import terminal

PARSE_ERROR, INVALID_REQUEST = -32700, -32600
MOST_REQUESTS = 1000


def serve(bot: Bot, hold: float) -> None:
    """Answer the client's requests until stdin closes."""
    if sys.stdin.isatty():
        terminal.warn("this is for an MCP client to start; see docs/proxy.md. Ctrl-D ends it")
    # From here on, whatever a layer or a child prints goes to stderr, and cannot pass for a message.
    # Closing `out` writes what is left in its buffer, which fails if the client has gone.
    with suppress(BrokenPipeError), open(os.dup(1), "wb") as out:
        os.dup2(2, 1)
        server = _Server(bot, hold, out)
        try:
            for line in line_reader.split(lambda: os.read(0, 65536), MAX_MESSAGE_MIB * user_files.MIB):
                server.take(line)
        finally:
            server.close()


class _Server:
    def __init__(self, bot: Bot, hold: float, out: Any) -> None:
        self._out, self._keys, self._writing = out, bot.settings.keys, threading.Lock()
        self._holding = Holding(bot.owner(), hold, bot.settings)
        self._session = Session(
            bot.owner(), self._holding, lambda message: self._write(_framed(message)), terminal.warn
        )
        self._requests: dict[int | str, Request] = {}
        self._answering: list[threading.Thread] = []

    def take(self, line: bytes | None) -> None:
        if line is None:
            return self._write(_framed({"id": None, **error(INVALID_REQUEST, f"over {MAX_MESSAGE_MIB} MiB")}))
        if not line.strip():
            return None
        try:
            message = strictjson.parse(line.decode("utf-8-sig"))
        except ValueError as failure:
            return self._write(_framed({"id": _id_in(line), **error(PARSE_ERROR, f"not JSON: {failure}")}))
        if not (isinstance(message, list) and message):
            self._take_one(message, self._write)
            return None
        replies: list[Json] = []  # a batch, which the version of 2025-03-26 allows
        threads = [self._take_one(each, replies.append) for each in message]
        threading.Thread(target=self._write_together, args=(threads, replies), daemon=True).start()
        return None

    def close(self) -> None:
        for request in list(self._requests.values()):
            request.cancel()
        # A client sends SIGTERM soon after it closes stdin. Ignore that once, so that a running call can finish.
        with suppress(KeyboardInterrupt):
            self._holding.close()
        self._holding.close()
        for thread in self._answering:  # a script may have piped in its requests and closed stdin at once
            thread.join()

    def _take_one(self, message: Any, reply: Callable[[Json], None]) -> threading.Thread | None:
        fields = message if isinstance(message, dict) else {}
        id, method, params = fields.get("id"), fields.get("method"), fields.get("params") or {}
        if method is None and fields.keys() & {"result", "error"}:  # a response, though the proxy sends no requests
            return None
        if not (isinstance(method, str) and isinstance(params, dict) and isinstance(id, int | str | None)):
            reply(_framed({"id": id if isinstance(id, int | str) else None, **error(INVALID_REQUEST, "not a request")}))
        elif id is None:
            meant = params.get("requestId") if method == "notifications/cancelled" else None
            if isinstance(meant, int | str) and (request := self._requests.get(meant)):
                request.cancel()
        elif id in self._requests or len(self._requests) >= MOST_REQUESTS:
            reply(_framed({"id": id, **error(INVALID_REQUEST, "that id is in use, or too many requests are open")}))
        else:
            request = self._requests[id] = Request()
            thread = threading.Thread(target=self._answer, args=(id, method, params, request, reply), daemon=True)
            thread.start()
            self._answering = [*filter(threading.Thread.is_alive, self._answering), thread]
            return thread
        return None

    def _answer(
        self, id: int | str, method: str, params: Json, request: Request, reply: Callable[[Json], None]
    ) -> None:
        answer = self._session.answer(method, params, request)
        del self._requests[id]
        if answer is not None:
            reply(_framed({"id": id, **answer}))
            if method == "tools/call":
                self._session.notify_if_tools_changed()

    def _write_together(self, threads: list[threading.Thread | None], replies: list[Json]) -> None:
        for thread in filter(None, threads):
            thread.join()
        if replies:
            self._write(replies)

    def _write(self, message: Json | list[Json]) -> None:
        data = json.dumps(self._keys.scrub(message)).encode() + b"\n"
        with self._writing, suppress(OSError, ValueError):  # a client that has gone also closes our stdin
            self._out.write(data)
            self._out.flush()


def _framed(message: Json) -> Json:
    return {"jsonrpc": "2.0", **message}


def _id_in(line: bytes) -> int | str | None:
    """Find the id of a message that failed strict parsing, as with a repeated key, so its client stops waiting."""
    with suppress(ValueError, LookupError, TypeError, RecursionError):
        given = json.loads(line)["id"]
        return given if isinstance(given, int | str) else None
    return None
