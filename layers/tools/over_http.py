"""A server over Streamable HTTP: one POST a message, answered with JSON or a stream of events. None is sent twice."""

import base64
import http.client
import json
import re
import threading
import time
import urllib.request
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any
from urllib.parse import urljoin, urlsplit

from . import oversized
from .config import OAUTH, OLD_SSE
from .expanding import Server
from .rpc import Channel, Lost, NotTaken
from mirrorbot import Json, __version__
from mirrorbot.data.text import brief
from mirrorbot.lib.line_reader import PIECE_BYTES, line_from
from mirrorbot.lib.mcp import MAX_MESSAGE_MIB, META
from mirrorbot.lib.settings import Settings
from mirrorbot.model.endpoint import is_loopback
from mirrorbot.model.transport import EVENTS, Attempt

FAILED_RESUMPTIONS, LONGEST_PAUSE = 8, 10  # in a row; seconds
BRIEFLY = 5  # seconds, for what needs no answer
_OPENINGS = ("server/discover", "initialize")
_TOKEN = r"[!#$%&'*+.^_`|~0-9A-Za-z-]+"


class HttpChannel(Channel):
    def __init__(self, server: Server, settings: Settings) -> None:
        super().__init__()
        self._url, self._session = settings.own_keys.scrub(server.url).strip(), ""
        self._own_headers = {name: value.strip() for name, value in settings.own_keys.withhold(server.headers).items()}
        self._attempts: dict[int, Attempt] = {}
        if not re.fullmatch(r"(?i)https?://[^\s/@]+(/[!-~]*|\?[!-~]*)?", self._url):
            raise NotTaken("has no usable address: it must start with http:// or https://, and hold no space or login")
        for name, value in self._own_headers.items():
            if not (re.fullmatch(_TOKEN, name) and re.fullmatch(r"[ -~]*", value)):
                raise NotTaken(f"has a header, {brief(name)}, that is not plain ASCII on one line")

    def close(self, politely: bool = True) -> None:
        super().close()
        for attempt in list(self._attempts.values()):
            attempt.hang_up()
        if self._session:
            with suppress(Exception), self._attempt("DELETE", None, self._headers({}), BRIEFLY).open():
                pass
            self._session = ""

    def _send(self, message: Json, headers: Mapping[str, str] | None = None) -> None:
        sent = {**self._headers(message), **{name: _as_header(value) for name, value in (headers or {}).items()}}
        if "method" in message and "id" in message:
            threading.Thread(target=self._exchange, args=(message, sent), daemon=True).start()
            return
        # Waited for, so that `initialized` cannot be overtaken by the first request.
        with suppress(Exception), self._attempt("POST", message, sent, BRIEFLY).open():
            pass

    def _cancel(self, id: int) -> None:
        if self.version:  # in the modern era, hanging up is the way to cancel
            super()._cancel(id)

    def _done_with(self, id: int) -> None:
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

    def _exchange(self, message: Json, headers: dict[str, str], may_move: bool = True) -> None:
        id, attempt = message["id"], None
        try:
            attempt = self._attempts[id] = self._attempt("POST", message, headers, None)
            if id not in self._open:  # given up before this thread began
                return None
            with attempt.open() as response:
                if may_move and message["method"] in _OPENINGS and self._follows(response):
                    return self._exchange(message, headers, may_move=False)
                self._read(response, message)
            raise Lost("closed the connection before it answered")
        except Lost as error:
            self._deliver(id, error)
        except Exception as error:
            cause = getattr(error, "reason", error)
            was_sent = attempt and attempt.connected
            self._deliver(id, Lost(f"was cut off ({cause})") if was_sent else NotTaken(f"cannot be reached ({cause})"))

    def _follows(self, response: http.client.HTTPResponse) -> bool:
        """Only to another path of the same server, as from /mcp/ to /mcp: the headers may hold a token."""
        target = urljoin(self._url, response.headers.get("Location", ""))
        if is_near := response.status in (307, 308) and urlsplit(target)[:2] == urlsplit(self._url)[:2]:
            self._url = target
        return is_near

    def _read(self, response: http.client.HTTPResponse, message: Json) -> None:
        """The answer is delivered from here. Whatever is delivered after it is never looked at."""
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
        """A stream that ends after an event with an id is taken up again from there. The call itself is not resent."""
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
                return self._done_with(id)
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
            raise NotTaken(f"wants a login, or did not accept ours (HTTP 401). {OAUTH}")
        if status in (400, 404) and self._session:
            self.fate = "has ended its session"
        error = None
        with suppress(ValueError, LookupError, TypeError, RecursionError):
            error = json.loads(body)["error"]
        if 400 <= status < 500 and isinstance(error, dict) and "code" in error:
            self._deliver(message["id"], {"id": message["id"], "error": error})
        elif status in (404, 405) and message["method"] == "initialize" and self._is_old_sse():
            raise NotTaken(f"cannot be used: {OLD_SSE}")
        else:
            kind = NotTaken if 300 <= status < 500 and status != 408 else Lost
            said = "a redirect, which is not followed" if status // 100 == 3 else brief(body.decode(errors="replace"))
            raise kind(f"answered HTTP {status}: {said}")

    def _is_old_sse(self) -> bool:
        headers = {**self._own_headers, "Accept": "text/event-stream"}
        with suppress(Exception), self._attempt("GET", None, headers, BRIEFLY).open() as response:
            return any(re.match(rb"event: ?endpoint", response.readline(200)) for _ in range(4))
        return False


def marked_arguments(rules: Any, path: tuple[str, ...] = ()) -> Iterator[tuple[str, tuple[str, ...]]]:
    """The arguments that must also go in a header: each header, and its path. Raises ValueError for a bad mark."""
    members = rules.get("properties") if isinstance(rules, dict) else None
    for name, member in members.items() if isinstance(members, dict) else ():
        if isinstance(member, dict) and "x-mcp-header" in member:
            if not (isinstance(mark := member["x-mcp-header"], str) and re.fullmatch(_TOKEN, mark)):
                raise ValueError(f"{brief(mark)} cannot be a header's name")
            yield f"Mcp-Param-{mark}", (*path, name)
        yield from marked_arguments(member, (*path, name))


def headers_for(rules: Any, arguments: Json) -> dict[str, str]:
    headers = {}
    for header, path in marked_arguments(rules):
        value: Any = arguments
        for key in path:
            value = value.get(key) if isinstance(value, dict) else None
        if value is not None:
            headers[header] = value if isinstance(value, str) else json.dumps(value)
    return headers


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
        """Each one's data. An event that the end of the stream cuts short does not count."""
        self._has_ended = False
        while (data := _within_the_limit(self._data_of_the_next(response))) or not self._has_ended:
            if data.strip() and not self._has_ended:  # a stream may open with an event that has no data
                yield data

    def _data_of_the_next(self, response: http.client.HTTPResponse) -> Iterator[bytes]:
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
