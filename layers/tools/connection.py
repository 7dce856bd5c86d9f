"""One running MCP server, in either era of the protocol."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager

from .config import Server
from .rpc import Channel, Lost, Rejected, Silent
from mirrorbot import Json, __version__
from mirrorbot.data.errors import Failed
from mirrorbot.data.settings import Settings
from mirrorbot.data.text import brief, escape
from mirrorbot.process.child import Child

MODERN = "2026-07-28"
LEGACY = ("2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05")
UNSUPPORTED_VERSION = -32022
PROBE_SECONDS = 3
DEFAULT_TIMEOUT = 60
MAX_PAGES = 100
# All that a server inherits, so that no API key reaches it.
INHERITED = ("HOME", "LOGNAME", "PATH", "SHELL", "TERM", "USER", "LANG", "TMPDIR")
INHERITED_ON_WINDOWS = ("APPDATA", "LOCALAPPDATA", "PATHEXT", "SYSTEMROOT", "TEMP", "USERPROFILE")


class Connection:
    def __init__(self, server: Server, settings: Settings) -> None:
        self.instance = os.urandom(8).hex()
        self._server, self._settings = server, settings
        self._timeout = settings.seconds("MIRROR_TOOL_TIMEOUT") or DEFAULT_TIMEOUT
        self._modern = True
        self._channel = self._start()
        with self._failing_cleanly():
            self._negotiate()

    @property
    def alive(self) -> bool:
        return self._channel.fate is None

    def tools(self) -> dict[str, Json]:
        found: dict[str, Json] = {}
        position: Json = {}
        with self._failing_cleanly():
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

    def call(self, tool: str, arguments: Json) -> Json:
        """Sent once. With no answer the server is stopped, so that it cannot act after the person has looked."""
        try:
            return self._request("tools/call", {"name": tool, "arguments": arguments}, self._timeout)
        except (Lost, KeyboardInterrupt):
            self._channel.send(method="notifications/cancelled", params={"requestId": self._channel.last_id})
            self._channel.close(politely=False)
            raise

    def close(self) -> None:
        self._channel.close()

    def _start(self) -> Channel:
        inherited = {name: self._settings.get(name) for name in (*INHERITED, *INHERITED_ON_WINDOWS)}
        env = {**{name: value for name, value in inherited.items() if value}, **self._server.env}
        env = self._settings.keys.withhold(env)
        program, *arguments = self._settings.keys.scrub(self._server.command)
        if os.name == "nt":  # finds npx.cmd for npx
            program = shutil.which(program) or program
        try:
            return Channel(Child([os.path.expanduser(program), *arguments], env, self._server.folder))
        except (OSError, ValueError) as error:
            raise self._failure(f"cannot be started: {error}") from error

    def _negotiate(self) -> None:
        try:
            if self._discover(min(PROBE_SECONDS, self._timeout / 2)):
                return
        except Rejected as error:
            if error.code == UNSUPPORTED_VERSION and not _offers_legacy(error.data):
                raise
        except Silent:
            pass
        except Lost:  # some older servers die of a method that they do not know
            self._channel.close(politely=False)
            self._channel = self._start()
        try:
            self._initialize()
        except Rejected as error:  # a modern server that was merely slow to start
            if error.code != UNSUPPORTED_VERSION or not self._discover(self._timeout):
                raise

    def _discover(self, seconds: float) -> bool:
        self._modern = True
        versions = self._request("server/discover", {}, seconds).get("supportedVersions")
        return isinstance(versions, list) and MODERN in versions

    def _initialize(self) -> None:
        self._modern = False
        # No capabilities: `roots` would replace the folders on a file server's command line.
        greeting = {"protocolVersion": LEGACY[0], "capabilities": {}, "clientInfo": _client_info()}
        version = self._request("initialize", greeting, self._timeout).get("protocolVersion")
        if version not in LEGACY:
            raise Lost(f"speaks protocol version {brief(version)}, which Mirror Bot does not")
        self._channel.send(method="notifications/initialized")

    def _request(self, method: str, params: Json, seconds: float) -> Json:
        about_us = {"protocolVersion": MODERN, "clientCapabilities": {}, "clientInfo": _client_info()}
        meta = {"_meta": {f"io.modelcontextprotocol/{key}": value for key, value in about_us.items()}}
        return self._channel.request(method, {**params, **meta} if self._modern else params, seconds)

    @contextmanager
    def _failing_cleanly(self) -> Iterator[None]:
        try:
            yield
        except BaseException as error:
            self._channel.close(politely=False)
            if isinstance(error, Lost | Rejected):
                raise self._failure(
                    str(error) if isinstance(error, Lost) else f"refused: {brief(str(error), 200)}"
                ) from error
            raise

    def _failure(self, what: str) -> Failed:
        return Failed(escape(f"server {self._server.name} {what}; check its entry in mcp.json"))


def _client_info() -> Json:
    return {"name": "mirror-bot", "version": __version__}


def _offers_legacy(data: object) -> bool:
    supported = data.get("supported") if isinstance(data, dict) else None
    return isinstance(supported, list) and any(version in LEGACY for version in supported)
