"""A client's two ways to a server, and a bridge from one to the other."""

import http.client
import itertools
import json
import subprocess
import threading
import time
from concurrent.futures import Future
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

from mirrorbot import Json

VERSION = "2025-11-25"
Answer = Future[tuple[float, Json]]  # with the time at which it came


class OverStdio:
    def __init__(self, command: list[str], env: dict[str, str], folder: Path) -> None:
        pipe = subprocess.PIPE
        self.process = subprocess.Popen(
            command, env=env, cwd=folder, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL
        )
        self._ids, self._open = itertools.count(1), dict[int, Answer]()
        threading.Thread(target=self._read, daemon=True).start()
        client = {"name": "bench", "version": "1"}
        self.send("initialize", protocolVersion=VERSION, capabilities={}, clientInfo=client).result(60)
        self.notify("notifications/initialized")
        self.send("tools/list").result(60)

    def send(self, method: str, **params: Any) -> Answer:
        self.last_id = next(self._ids)
        answer = self._open[self.last_id] = Answer()
        self._write({"id": self.last_id, "method": method, "params": params})
        return answer

    def notify(self, method: str, **params: Any) -> None:
        self._write({"method": method, "params": params})

    def _write(self, message: Json) -> None:
        assert self.process.stdin
        self.process.stdin.write(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")
        self.process.stdin.flush()

    def _read(self) -> None:
        for message in map(json.loads, self.process.stdout or ()):
            if answer := self._open.pop(message.get("id"), None):
                answer.set_result((time.perf_counter(), message))


def over_http(port: int, method: str, **params: Any) -> Answer:
    answer = Answer()

    def post() -> None:
        headers = {"Content-Type": "application/json", "Accept": "application/json, text/event-stream"}
        body = json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params})
        connection = http.client.HTTPConnection("127.0.0.1", port, timeout=60)
        try:
            connection.request("POST", "/mcp", body.encode(), {**headers, "MCP-Protocol-Version": VERSION})
            message = json.load(connection.getresponse())
            answer.set_result((time.perf_counter(), message))
        except (OSError, ValueError, http.client.HTTPException) as error:
            answer.set_exception(error)
        connection.close()

    threading.Thread(target=post, daemon=True).start()
    return answer


def bridge(server: OverStdio) -> ThreadingHTTPServer:
    """For a proxy that cannot start a stdio server."""

    class Handler(BaseHTTPRequestHandler):
        disable_nagle_algorithm = True

        def do_POST(self) -> None:
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            _, answer = server.send(request["method"], **request.get("params", {})).result()
            data = json.dumps({**answer, "id": request["id"]}).encode()
            with suppress(OSError):  # the proxy may have been killed
                self.send_response(200)
                self.send_header("Content-Type", "application/json")
                self.send_header("Content-Length", str(len(data)))
                self.end_headers()
                self.wfile.write(data)

        def log_message(self, *_: object) -> None:
            pass

    listener = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=listener.serve_forever, daemon=True).start()
    return listener
