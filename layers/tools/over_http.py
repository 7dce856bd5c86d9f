"""The Streamable HTTP transport. Each message is one POST, never sent twice, and answered with JSON or with events."""

import base64
import http.client
import json
import re
import threading
import time
import urllib.request
from collections.abc import Iterator, Mapping
from contextlib import suppress
from urllib.parse import urljoin, urlsplit

from . import oversized
from .argument_headers import HEADER_NAME
from .config import OAUTH, OLD_SSE
from .expanding import Server
from .rpc import Channel, Lost, NotRun
from mirrorbot import Json, __version__
from mirrorbot.data.text import brief
from mirrorbot.lib.line_reader import PIECE_BYTES, line_from
from mirrorbot.lib.mcp import MAX_MESSAGE_MIB, META
from mirrorbot.lib.settings import Settings
from mirrorbot.model.endpoint import is_loopback
from mirrorbot.model.transport import EVENTS, Attempt

FAILED_RESUMPTIONS = 8  # in a row, before a broken stream is given up
LONGEST_PAUSE = 10  # seconds between resumptions
SHORT_TIMEOUT = 5  # seconds, for requests that need no answer
_HANDSHAKES = ("server/discover", "initialize")


class HttpChannel(Channel):
    def __init__(self, server: Server, settings: Settings) -> None:
        super().__init__()
        self._url, self._session = settings.own_keys.scrub(server.url).strip(), ""
        self._own_headers = {name: value.strip() for name, value in settings.own_keys.withhold(server.headers).items()}
        self._attempts: dict[int, Attempt] = {}
        if not re.fullmatch(r"(?i)https?://[^\s/@]+(/[!-~]*|\?[!-~]*)?", self._url):
            raise NotRun("has no usable address: it must start with http:// or https://, and hold no space or login")
        for name, value in self._own_headers.items():
            if not (re.fullmatch(HEADER_NAME, name) and re.fullmatch(r"[ -~]*", value)):
                raise NotRun(f"has a header, {brief(name)}, that is not plain ASCII on one line")

    def close(self, politely: bool = True) -> None:
        super().close()
        for attempt in list(self._attempts.values()):
            attempt.hang_up()
        if self._session:
            with suppress(Exception), self._attempt("DELETE", None, self._headers({}), SHORT_TIMEOUT).open():
                pass
            self._session = ""

    def _send(self, message: Json, headers: Mapping[str, str] | None = None) -> None:
        sent = {**self._headers(message), **{name: _as_header(value) for name, value in (headers or {}).items()}}
        if "method" in message and "id" in message:
            threading.Thread(target=self._exchange, args=(message, sent), daemon=True).start()
            return
        # Send notifications synchronously, so that the first request cannot overtake `initialized`.
        with suppress(Exception), self._attempt("POST", message, sent, SHORT_TIMEOUT).open():
            pass

    def _cancel(self, id: int) -> None:
        if self.version:  # only legacy servers have one; the modern protocol cancels by closing the connection
            super()._cancel(id)

    def _forget_request(self, id: int) -> None:
        if attempt := self._attempts.pop(id, None):
            attempt.hang_up()

    def _headers(self, message: Json) -> dict[str, str]:
        params = message.get("params", {})
        modern = params.get("_meta", {}).get(f"{META}protocolVersion")
        ours = {
            "Content-Type": "application/json",
            "Accept": "application/json, text/event-stream",
            "MCP-Protocol-Version": modern or self.version,
            "Mcp-Session-Id": self._session,
            "Mcp-Method": modern and message["method"],
            "Mcp-Name": modern and _as_header(params.get("name", "")),
        }
        given = {name: value for name, value in ours.items() if value}
        return {"User-Agent": f"mirror-bot/{__version__}", **self._own_headers, **given}

    def _attempt(self, method: str, message: Json | None, headers: dict[str, str], seconds: float | None) -> Attempt:
        data = None if message is None else json.dumps(message).encode()
        request = urllib.request.Request(self._url, data, headers, method=method)
        return Attempt(request, seconds, use_proxy=not is_loopback(urlsplit(self._url).hostname or ""))

    def _exchange(self, message: Json, headers: dict[str, str], may_redirect: bool = True) -> None:
        id, attempt = message["id"], None
        try:
            attempt = self._attempts[id] = self._attempt("POST", message, headers, None)
            if id not in self._open:  # given up before this thread began
                return None
            with attempt.open() as response:
                if may_redirect and message["method"] in _HANDSHAKES and self._follow_redirect(response):
                    return self._exchange(message, headers, may_redirect=False)
                self._read(response, message)
            raise Lost("closed the connection before it answered")
        except Lost as error:
            self._deliver(id, error)
        except Exception as error:
            cause = getattr(error, "reason", error)
            was_sent = attempt and attempt.connected
            self._deliver(id, Lost(f"was cut off ({cause})") if was_sent else NotRun(f"cannot be reached ({cause})"))

    def _follow_redirect(self, response: http.client.HTTPResponse) -> bool:
        """Adopt a redirect only within the same server, as from /mcp/ to /mcp, since the headers may hold a token."""
        target = urljoin(self._url, response.headers.get("Location", ""))
        if is_same_server := response.status in (307, 308) and urlsplit(target)[:2] == urlsplit(self._url)[:2]:
            self._url = target
        return is_same_server

    def _read(self, response: http.client.HTTPResponse, message: Json) -> None:
        """Read the response and deliver its answer. An error that the caller delivers after an answer is ignored."""
        if response.status != 200:
            return self._read_refusal(response, message)
        if message["method"] == "initialize":
            self._session = response.headers.get("Mcp-Session-Id", "")
        if response.headers.get_content_type() == EVENTS:
            return self._follow_events(response, message["id"])
        data = _within_the_limit(iter(lambda: response.read(PIECE_BYTES), b""))
        if self._take(data) is None:
            raise Lost(f"answered with {brief(data[:200].decode(errors='replace'))}, which is not MCP")
        return None

    def _follow_events(self, response: http.client.HTTPResponse, id: int) -> None:
        """Read events until the answer. If the stream ends early, resume it from the last id without resending."""
        events, failures = _Events(), 0
        try:
            if self._is_answered_in(events.of(response)):
                return None
        except (OSError, http.client.HTTPException):
            if not events.last_id:
                raise
        while events.last_id and failures < FAILED_RESUMPTIONS:
            time.sleep(max(events.pause, min(events.pause * 2**failures, LONGEST_PAUSE)))
            headers = {**self._headers({}), "Accept": EVENTS, "Last-Event-ID": events.last_id}
            attempt = self._attempts[id] = self._attempt("GET", None, headers, None)
            if id not in self._open:
                return self._forget_request(id)
            failures += 1
            with suppress(OSError, http.client.HTTPException), attempt.open() as resumed:
                if 400 <= resumed.status < 500 and resumed.status not in (408, 409, 429):
                    break
                if resumed.status == 200 and resumed.headers.get_content_type() == EVENTS:
                    failures = 0
                    if self._is_answered_in(events.of(resumed)):
                        break
        return None

    def _is_answered_in(self, messages: Iterator[bytes]) -> bool:
        return any(self._take(data) == "answer" for data in messages)

    def _read_refusal(self, response: http.client.HTTPResponse, message: Json) -> None:
        status, body = response.status, response.read(65536)
        if status == 401:
            raise NotRun(f"wants a login, or did not accept ours (HTTP 401). {OAUTH}")
        if status in (400, 404) and self._session:
            self.end_reason = "has ended its session"
        error = None
        with suppress(ValueError, LookupError, TypeError, RecursionError):
            error = json.loads(body)["error"]
        if 400 <= status < 500 and isinstance(error, dict) and "code" in error:
            self._deliver(message["id"], {"id": message["id"], "error": error})
        elif status in (404, 405) and message["method"] == "initialize" and self._is_old_sse():
            raise NotRun(f"cannot be used: {OLD_SSE}")
        else:
            kind = NotRun if 300 <= status < 500 and status != 408 else Lost
            said = "a redirect, which is not followed" if status // 100 == 3 else brief(body.decode(errors="replace"))
            raise kind(f"answered HTTP {status}: {said}")

    def _is_old_sse(self) -> bool:
        headers = {**self._own_headers, "Accept": EVENTS}
        with suppress(Exception), self._attempt("GET", None, headers, SHORT_TIMEOUT).open() as response:
            return any(re.match(rb"event: ?endpoint", response.readline(200)) for _ in range(4))
        return False


def _as_header(value: str) -> str:
    if re.fullmatch(r"[ -~]*", value) and value == value.strip() and not re.fullmatch(r"=\?base64\?.*\?=", value):
        return value
    return f"=?base64?{base64.b64encode(value.encode(errors='replace')).decode()}?="


def _within_the_limit(pieces: Iterator[bytes]) -> bytes:
    if (data := oversized.message_in(pieces)) is None:
        raise Lost(f"sent a message of over {MAX_MESSAGE_MIB} MiB")
    return data


class _Events:
    """One request's server-sent events, over as many connections as they take."""

    def __init__(self) -> None:
        self.last_id, self.pause = "", 1.0
        self._has_ended = False

    def of(self, response: http.client.HTTPResponse) -> Iterator[bytes]:
        """Yield each event's data. An event that is cut short by the end of the stream is dropped."""
        self._has_ended = False
        while (data := _within_the_limit(self._next_event_data(response))) or not self._has_ended:
            if data.strip() and not self._has_ended:  # a stream may open with an event that has no data
                yield data

    def _next_event_data(self, response: http.client.HTTPResponse) -> Iterator[bytes]:
        id = self.last_id
        while (line := response.readline(PIECE_BYTES)).strip():
            field, _, value = line.partition(b":")
            if field == b"data":
                yield from line_from(value, response.readline)
            elif field == b"id":
                id = value.decode("latin-1").strip()
            elif field == b"retry" and value.strip().isdigit():
                self.pause = min(max(float(value) / 1000, 0.05), 60)
        self._has_ended = not line
        if line:
            self.last_id = id
