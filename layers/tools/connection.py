"""A connection to one MCP server, over the modern protocol or a legacy one."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager

from . import argument_headers, masking
from .expanding import Server
from .over_stdio import StdioChannel
from .rpc import Channel, Lost, NotRun, Progress, Rejected, TimedOut
from mirrorbot import Json
from mirrorbot.data.text import brief, escape
from mirrorbot.lib.errors import Failed
from mirrorbot.lib.keys import Keys
from mirrorbot.lib.mcp import LEGACY, META, MODERN, UNSUPPORTED_VERSION, about_us
from mirrorbot.lib.settings import Settings
from mirrorbot.lib.signals import uninterrupted

PROBE_SECONDS = 3
DEFAULT_TIMEOUT, DEFAULT_IF_WRAPPED = 60, 600
MAX_PAGES = 100
FIRST_PAUSE, LONGEST_PAUSE = 0.05, 1  # seconds between the parts of one call


class Connection:
    def __init__(self, server: Server, settings: Settings) -> None:
        self.instance, self.instructions = os.urandom(8).hex(), ""
        self.server, self._settings = server, settings
        self._timeout = settings.seconds("MIRROR_TOOL_TIMEOUT") or (
            DEFAULT_IF_WRAPPED if settings.wrapped else DEFAULT_TIMEOUT
        )
        self._modern = True
        self._tools: dict[str, Json] | None = None
        self._running_calls: set[object] = set()
        self._channel = Channel()
        with self._closing_on_error():
            self._open()
            self._negotiate()

    @property
    def alive(self) -> bool:
        return self._channel.end_reason is None

    def tools(self, use_cache: bool = False) -> dict[str, Json]:
        """Return the tools by name. While a call is running the cached list is used, since the server may be busy."""
        is_current = use_cache and not self._channel.tools_have_changed
        if self._tools is None or not (is_current or self._running_calls):
            self._channel.tools_have_changed = False
            with self._closing_on_error():
                listed = self._list()
            if listed != self._tools:  # keeping the same object makes later comparisons fast
                self._tools = listed
        assert self._tools is not None
        return self._tools

    def call(self, tool: str, arguments: Json, on_progress: Progress) -> Json:
        """Call a tool once. A local server that gives no answer is stopped, so it cannot act after a person checks."""
        headers = {}
        if self.server.url and self._modern:
            rules = (self._tools or {}).get(tool, {}).get("inputSchema")
            headers = argument_headers.headers_for(rules, arguments)
        self._running_calls.add(this := object())
        try:
            params = self._with_meta({"name": tool, "arguments": arguments})
            result = self._channel.request("tools/call", params, self._timeout, on_progress, headers)
            deadline, pause = time.monotonic() + self._timeout, FIRST_PAUSE
            while _is_paused(result):
                if time.monotonic() > deadline:
                    raise Lost(f"had not finished after {self._timeout:g} s (MIRROR_TOOL_TIMEOUT)")
                time.sleep(pause)
                pause, again = min(2 * pause, LONGEST_PAUSE), {**params, "requestState": result["requestState"]}
                try:
                    result = self._channel.request("tools/call", again, self._timeout, on_progress, headers)
                except NotRun as error:  # the first part of the call did run, so the outcome is unknown
                    raise Lost(str(error)) from error
            return result
        except (Lost, KeyboardInterrupt):
            if not self.server.url:
                self._channel.close(politely=False)
            raise
        finally:
            self._running_calls.remove(this)

    def close(self) -> None:
        self._channel.close()

    def without_secrets(self, text: str) -> str:
        """Mask secrets in a server's error text, which often repeats the arguments that it was started with."""
        return masking.without_passwords(Keys(self.server.secrets).scrub(text))

    def _open(self) -> None:
        if self.server.url:
            from .over_http import HttpChannel

            self._channel = HttpChannel(self.server, self._settings)
        else:
            with uninterrupted():
                self._channel = StdioChannel(self.server, self._settings)

    def _list(self) -> dict[str, Json]:
        found: dict[str, Json] = {}
        position: Json = {}
        for _ in range(MAX_PAGES):
            page = self._request("tools/list", position, self._timeout)
            if not isinstance(page.get("tools"), list):
                raise Lost("answered tools/list with no list")
            named = (tool for tool in page["tools"] if isinstance(tool, dict) and isinstance(tool.get("name"), str))
            found.update((tool["name"], tool) for tool in named)
            if page.get("nextCursor") is None:  # an empty string is a cursor
                return found
            position = {"cursor": page["nextCursor"]}
        raise Lost(f"lists its tools on over {MAX_PAGES} pages")

    def _negotiate(self) -> None:
        try:
            if self._discover(self._timeout if self.server.url else min(PROBE_SECONDS, self._timeout / 2)):
                return
        except Rejected as error:
            if error.code == UNSUPPORTED_VERSION and not _offers_legacy(error.data):
                raise
        except TimedOut:
            if self.server.url:
                raise
        except NotRun:
            pass
        except Lost:  # some older servers crash on an unknown method
            self._channel.close(politely=False)
            self._open()
        try:
            self._initialize()
        except Rejected as error:  # a modern server that was merely slow to start
            if error.code != UNSUPPORTED_VERSION or not self._discover(self._timeout):
                raise

    def _discover(self, seconds: float) -> bool:
        self._modern = True
        versions = self._greet("server/discover", {}, seconds).get("supportedVersions")
        return isinstance(versions, list) and MODERN in versions

    def _initialize(self) -> None:
        self._modern = False
        # Declare no capabilities, because `roots` would replace the folders on a file server's command line.
        greeting = {"protocolVersion": LEGACY[0], "capabilities": {}, "clientInfo": about_us()}
        version = self._greet("initialize", greeting, self._timeout).get("protocolVersion")
        if version not in LEGACY:
            raise Lost(f"speaks protocol version {brief(version)}, which Mirror Bot does not")
        self._channel.version = version
        self._channel.notify("notifications/initialized")

    def _greet(self, method: str, params: Json, seconds: float) -> Json:
        answer = self._request(method, params, seconds)
        self.instructions = answer["instructions"] if isinstance(answer.get("instructions"), str) else ""
        return answer

    def _request(self, method: str, params: Json, seconds: float) -> Json:
        return self._channel.request(method, self._with_meta(params), seconds)

    def _with_meta(self, params: Json) -> Json:
        client = {"protocolVersion": MODERN, "clientCapabilities": {}, "clientInfo": about_us()}
        return {**params, "_meta": {META + key: value for key, value in client.items()}} if self._modern else params

    @contextmanager
    def _closing_on_error(self) -> Iterator[None]:
        try:
            yield
        except BaseException as error:
            self._channel.close(politely=False)
            if not isinstance(error, Lost | Rejected):
                raise
            what = self.without_secrets(str(error) if isinstance(error, Lost) else f"refused: {brief(str(error), 200)}")
            advice = "check the command after `--`" if self._settings.wrapped else "check its entry in the MCP config"
            raise Failed(escape(f"server {self.server.name} {what}; {advice}")) from error


def _is_paused(result: Json) -> bool:
    """Return whether the server paused the call without asking for input. Sending its state back resumes it."""
    is_paused = result.get("resultType") == "input_required" and isinstance(result.get("requestState"), str)
    return is_paused and not result.get("inputRequests")


def _offers_legacy(data: object) -> bool:
    supported = data.get("supported") if isinstance(data, dict) else None
    return isinstance(supported, list) and any(version in LEGACY for version in supported)
