"""Hand a request to another process of this user's, and get its answer: JSON lines over loopback.

The address includes a secret, and is kept in a file that only the user can read.
"""

import hmac
import json
import os
import socket
import threading
from collections.abc import Callable
from contextlib import suppress

from mirrorbot.lib.types import Json

GREETING_SECONDS = 5
LONGEST_REQUEST = 1024 * 1024
Send = Callable[[Json], None]


class Unreachable(Exception):
    """The request was not sent."""


class CutOff(Exception):
    """The request was sent, but no answer came."""


class Listener:
    """Serves each request in a thread of its own.

    `handle(request, send)` may send any number of {"news": ...}, and then sends one {"answer": ...}.
    """

    def __init__(self, handle: Callable[[Json, Send], None]) -> None:
        self._handle, self._socket = handle, socket.create_server(("127.0.0.1", 0), backlog=128)
        self.address = {"port": self._socket.getsockname()[1], "secret": os.urandom(16).hex()}
        accept_in_threads(self._socket, self._answer)

    def close(self) -> None:
        stop_accepting(self._socket)

    def _answer(self, connection: socket.socket) -> None:
        def send(message: Json) -> None:
            with suppress(OSError):  # the request is carried out even if its sender has gone
                _write(connection, message)

        with connection, connection.makefile("rb") as lines, suppress(OSError, ValueError):
            connection.settimeout(GREETING_SECONDS)
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            send({})
            secret, _, request = lines.readline(LONGEST_REQUEST).partition(b" ")
            if hmac.compare_digest(secret, self.address["secret"].encode()):
                self._handle(json.loads(request), send)


def ask(address: Json, request: Json, on_news: Send) -> Json:
    """Send a request and return its answer.

    It is sent only after the listener's greeting, so that a suspended process cannot act on it much later.
    """
    was_sent = False
    try:
        connection = socket.create_connection(("127.0.0.1", address["port"]), GREETING_SECONDS)
        with connection, connection.makefile("rb") as lines:
            if json.loads(lines.readline(100)) == {}:
                connection.settimeout(None)
                was_sent = True
                _write(connection, request, f"{address['secret']} ")
                for message in map(json.loads, lines):
                    if "answer" in message:
                        return dict(message["answer"])
                    on_news(message["news"])
    except (OSError, ValueError):
        pass
    raise CutOff if was_sent else Unreachable


def _write(connection: socket.socket, message: Json, prefix: str = "") -> None:
    connection.sendall(f"{prefix}{json.dumps(message)}\n".encode())


def accept_in_threads(listener: socket.socket, answer: Callable[[socket.socket], None]) -> None:
    """Answer each connection in a thread of its own, until `stop_accepting`."""

    def accept() -> None:
        with suppress(OSError):
            while True:
                with suppress(ConnectionError):  # one caller that hangs up must not end it for the others
                    threading.Thread(target=answer, args=(listener.accept()[0],), daemon=True).start()

    threading.Thread(target=accept, daemon=True).start()


def stop_accepting(listener: socket.socket) -> None:
    with suppress(OSError):
        listener.shutdown(socket.SHUT_RDWR)  # wakes the thread in `accept`
    listener.close()
