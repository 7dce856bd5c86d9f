"""One HTTP exchange with an overall deadline, a size cap and no redirects."""

import http.client
import socket
import ssl
import threading
import time
import urllib.error
import urllib.request
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

from mirrorbot.lib.errors import Failed, Interrupted
from mirrorbot.lib.user_files import MIB

MAX_RESPONSE_MIB = 4
WATCH_SECONDS = 0.1
KEPT_ALIVE = 4  # times the timeout: how long a stream may send only comments, as gateways do while they wait
EVENTS = "text/event-stream"


class Response(NamedTuple):
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    @property
    def is_a_stream(self) -> bool:
        return self.status == 200 and self.headers.get_content_type() == EVENTS


class Listener(NamedTuple):
    on_line: Callable[[bytes], bool]
    """Gets each line of an event stream, instead of the response's body. Returns False for a mere keep-alive."""
    silence: float
    """Each line puts the deadline this many seconds ahead, so that a long reply is not cut while it is coming."""


class NotConnected(Failed):
    """Nothing was sent, so nothing can have been billed."""


def exchange(
    request: urllib.request.Request,
    deadline: float,
    use_proxy: bool,
    cancel: threading.Event | None = None,
    listener: Listener | None = None,
) -> Response:
    """Send a request and return its response.

    The timeout of urllib is per read, so another thread does the work while this one watches the deadline and `cancel`.
    """
    if cancel and cancel.is_set():
        raise Interrupted("the model's call was cancelled before it was sent")
    attempt = Attempt(request, listener.silence if listener else max(deadline - time.monotonic(), 0.001), use_proxy)
    server, last_event_at = request.host, time.monotonic()

    def on_line(line: bytes) -> None:
        nonlocal deadline, last_event_at
        assert listener
        if listener.on_line(line):
            last_event_at = time.monotonic()
        deadline = min(time.monotonic() + listener.silence, last_event_at + listener.silence * KEPT_ALIVE)

    attempt.on_event_line = on_line if listener else None
    worker = threading.Thread(target=attempt.run, daemon=True)
    worker.start()
    try:
        while worker.is_alive() and (left := deadline - time.monotonic()) > 0:
            if cancel and cancel.is_set():
                raise Interrupted("the model's call was cancelled; it may still be billed")
            worker.join(min(left, WATCH_SECONDS))
        outcome = attempt.outcome
    finally:
        attempt.hang_up()
    if isinstance(outcome, Response):
        return outcome
    raise _explain(outcome, server, attempt.connected) from outcome


class Attempt(urllib.request.AbstractHTTPHandler):
    """One request. Another thread can abort it, and can tell whether it ever connected."""

    def __init__(self, request: urllib.request.Request, seconds: float | None, use_proxy: bool) -> None:
        super().__init__()
        self.request, self.seconds, self.use_proxy = request, seconds, use_proxy
        self.outcome: Response | Exception = TimeoutError()
        self.connected = False
        self.on_event_line: Callable[[bytes], None] | None = None
        self._abandoned = False
        self._socket: socket.socket | None = None

    def run(self) -> None:
        try:
            with self.open() as response:
                is_a_stream = Response(response.status, response.headers, b"").is_a_stream
                while is_a_stream and self.on_event_line and (line := response.readline(MAX_RESPONSE_MIB * MIB)):
                    if self._abandoned:
                        return
                    self.on_event_line(line)
                self.outcome = Response(response.status, response.headers, _read_capped(response))
        except Exception as error:
            self.outcome = error

    def open(self) -> http.client.HTTPResponse:
        # Without urllib's usual handlers, no redirect is followed and no file: URL is opened.
        opener = urllib.request.OpenerDirector()
        opener.add_handler(self)
        opener.add_handler(urllib.request.UnknownHandler())
        if self.use_proxy:
            opener.add_handler(urllib.request.ProxyHandler())
        response: http.client.HTTPResponse = opener.open(self.request, timeout=self.seconds)
        return response

    def hang_up(self) -> None:
        self._abandoned = True
        if self._socket:
            with suppress(OSError):
                self._socket.shutdown(socket.SHUT_RDWR)

    def http_open(self, request: urllib.request.Request) -> http.client.HTTPResponse:
        attempt = self
        plain = request.type == "http"
        base: Any = http.client.HTTPConnection if plain else http.client.HTTPSConnection

        class Watched(base):  # type: ignore[misc]
            def connect(self) -> None:
                super().connect()
                attempt.connected, attempt._socket = True, self.sock
                if attempt._abandoned:  # a late connection must not send a call that nobody awaits
                    raise TimeoutError

        return self.do_open(Watched, request)

    https_open = http_open
    http_request = https_request = urllib.request.AbstractHTTPHandler.do_request_


def _read_capped(response: http.client.HTTPResponse) -> bytes:
    limit, promised = MAX_RESPONSE_MIB * MIB, response.length or 0
    body = b"" if promised > limit else response.read(limit + 1)
    if max(promised, len(body)) > limit:
        raise Failed(f"the response is over {MAX_RESPONSE_MIB} MiB; check MIRROR_BASE_URL and MIRROR_MODEL")
    if len(body) < promised:  # read(n) returns short data without complaint
        raise http.client.IncompleteRead(body)
    return body


def _explain(error: Exception, server: str, connected: bool) -> Failed:
    cause = error.reason if isinstance(error, urllib.error.URLError) else error
    if isinstance(cause, Failed):
        return Failed(str(cause))
    if isinstance(cause, TimeoutError):
        return Failed(f"{server} did not answer in time and the call was not resent; raise MIRROR_TIMEOUT")
    if isinstance(cause, ssl.SSLCertVerificationError):
        return Failed(
            f"the certificate of {server} is not trusted ({cause.verify_message}); "
            "set SSL_CERT_FILE, or on macOS run Python's Install Certificates.command"
        )
    if not connected:
        reason = getattr(cause, "strerror", None) or cause
        return NotConnected(f"cannot connect to {server} ({reason}); start the server or check MIRROR_BASE_URL")
    if isinstance(cause, http.client.BadStatusLine) and not isinstance(cause, OSError):
        return Failed(f"{server} does not speak HTTP; check MIRROR_BASE_URL")
    return Failed(f"the response from {server} was cut off, and the call may have been billed; try again")
