"""A device on loopback that notes when each request arrives."""

import json
import socketserver
import threading
import time
from collections.abc import Callable
from contextlib import suppress

from mirrorbot import Json


class RecordingDevice(socketserver.ThreadingTCPServer):
    """`behave` gets each unit, and returns the seconds that it takes, or None to drop the link instead."""

    daemon_threads = True
    request_queue_size = 64

    def __init__(self, behave: Callable[[Json], float | None]) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.behave = behave
        self.received: list[tuple[float, Json]] = []
        self.address = f"tcp://127.0.0.1:{self.server_address[1]}"
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    @property
    def units(self) -> list[Json]:
        return [request for _, request in self.received if "." in request["id"]]

    def __exit__(self, *_: object) -> None:
        self.shutdown()
        self.server_close()


class _Handler(socketserver.StreamRequestHandler):
    server: RecordingDevice
    disable_nagle_algorithm = True

    def handle(self) -> None:
        with suppress(OSError):
            for line in self.rfile:
                request = json.loads(line)
                self.server.received.append((time.perf_counter(), request))
                seconds = self.server.behave(request) if "." in request["id"] else 0
                if seconds is None:
                    return
                if seconds:
                    threading.Timer(seconds, self._acknowledge, [request]).start()
                else:
                    self._acknowledge(request)

    def _acknowledge(self, request: Json) -> None:
        with suppress(OSError, ValueError):
            self.wfile.write(json.dumps({"id": request["id"], "ok": True}).encode() + b"\n")
