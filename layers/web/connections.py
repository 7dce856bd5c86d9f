"""A bound on open connections, so that idle ones cannot use up the descriptors that Halt needs."""

import socket
import sys
import threading
import time
from contextlib import suppress

if sys.platform != "win32":
    import resource

MAX_OPEN = 64
GRACE_SECONDS = 0.2  # how long a client has to send its request once the limit is reached


class Connections:
    def __init__(self) -> None:
        self._limit, self._open = MAX_OPEN, 0
        if sys.platform != "win32":
            descriptors = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
            self._limit = min(MAX_OPEN, descriptors // 4) if descriptors > 0 else MAX_OPEN
        self._idle_since: dict[socket.socket, float] = {}
        self._change = threading.Condition()

    def opened(self, connection: socket.socket) -> None:
        """Count a new connection.

        At the limit, wait for a free slot, and drop the longest-idle connection to get one.
        """
        with self._change:
            while self._open >= self._limit:
                oldest = next(iter(self._idle_since), None)
                if oldest and time.monotonic() - self._idle_since[oldest] > GRACE_SECONDS:
                    del self._idle_since[oldest]
                    with suppress(OSError):
                        oldest.shutdown(socket.SHUT_RDWR)
                self._change.wait(GRACE_SECONDS / 4)
            self._open += 1
            self._idle_since[connection] = time.monotonic()

    def mark_busy(self, connection: socket.socket) -> None:
        """Protect a connection from being dropped, once it has sent a complete and authenticated request."""
        with self._change:
            self._idle_since.pop(connection, None)

    def closed(self, connection: socket.socket) -> None:
        with self._change:
            self._idle_since.pop(connection, None)
            self._open -= 1
            self._change.notify()
