"""The stdio transport. The server is a child process, and each message is one line."""

import json
import os
import queue
import shutil
import threading
from collections.abc import Mapping
from contextlib import suppress

from . import oversized
from .expanding import Server
from .rpc import Channel, NotRun
from mirrorbot import Json
from mirrorbot.data.text import brief
from mirrorbot.lib import line_reader
from mirrorbot.lib.child import Child
from mirrorbot.lib.mcp import MAX_MESSAGE_MIB
from mirrorbot.lib.settings import Settings

# The limit on unrelated messages while a request is open, and on plain lines before the server has spoken MCP.
# Later plain lines are a tool's own prints, which only the timeout limits.
MAX_UNRELATED_LINES = 20_000
# A configured server inherits only these variables, so that no API key reaches it.
INHERITED = (
    *("HOME", "LOGNAME", "PATH", "SHELL", "TERM", "USER", "LANG", "TMPDIR"),
    *("APPDATA", "LOCALAPPDATA", "PATHEXT", "SYSTEMROOT", "TEMP", "USERPROFILE"),
    *("DISPLAY", "WAYLAND_DISPLAY", "XAUTHORITY", "XDG_RUNTIME_DIR", "DBUS_SESSION_BUS_ADDRESS"),
    *("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY", "http_proxy", "https_proxy", "all_proxy", "no_proxy"),
    *("SSL_CERT_FILE", "SSL_CERT_DIR", "NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"),
)


class StdioChannel(Channel):
    def __init__(self, server: Server, settings: Settings) -> None:
        super().__init__()
        self._child = _start(server, settings)
        self._outbox: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        self._last_rubbish, self._unrelated = "", 0
        # Writing has a thread too: a server that does not read would block us past any timeout.
        self._writer = threading.Thread(target=self._write, daemon=True)
        self._writer.start()
        threading.Thread(target=self._read, daemon=True).start()

    def close(self, politely: bool = True) -> None:
        super().close()
        self._outbox.put(b"")
        self._writer.join(0.2)
        if politely:
            self._child.close()
        else:
            self._child.close(patience=0.1)

    def _send(self, message: Json, headers: Mapping[str, str] | None = None) -> None:
        if "id" in message and "method" in message:
            self._unrelated = 0
            if message["method"] == "tools/call":  # what it printed earlier did not cause this call to fail
                self._last_rubbish = ""
        self._outbox.put(json.dumps(message).encode() + b"\n")

    def _is_gone(self) -> bool:
        return self._child.has_exited

    def _failure_details(self, has_ended: bool) -> str:
        printed = f", after printing {brief(self._last_rubbish)}, which is not MCP" if self._last_rubbish else ""
        return printed + (self._child.error_line() if has_ended else "")

    def _write(self) -> None:
        with suppress(OSError, ValueError):  # the reader finds out that the server is gone
            while data := self._outbox.get():
                self._child.write(data)

    def _read(self) -> None:
        end_reason, speaks_mcp = "exited", False
        for line in map(oversized.message_in, line_reader.in_pieces(self._child.read)):
            if line is None:
                end_reason = f"sent a line of over {MAX_MESSAGE_MIB} MiB"
                break
            if (kind := self._take(line)) is None:
                self._last_rubbish = line[:200].decode(errors="replace").removesuffix("\n")
            speaks_mcp |= kind is not None
            # Count only during a request, since a server that runs for days may log all the time.
            if self._open and (kind == "other" or not speaks_mcp):
                self._unrelated += 1
            if self._unrelated > MAX_UNRELATED_LINES:
                end_reason = "floods its output"
                break
        self._end(end_reason)


def _start(server: Server, settings: Settings) -> Child:
    """Start the program. A wrapped server inherits the proxy's whole environment, which the client meant for it."""
    if settings.wrapped:
        inherited = settings.for_a_child(is_a_tool_server=True)
    else:
        inherited = {name: value for name in INHERITED if (value := settings.get(name))}
    env = settings.own_keys.withhold({**inherited, **server.env})
    program, *arguments = settings.own_keys.scrub(server.command)
    if os.name == "nt":  # finds npx.cmd for npx
        program = shutil.which(program) or program
    try:
        return Child([os.path.expanduser(program), *arguments], env, server.folder)
    except (OSError, ValueError) as error:
        raise NotRun(f"cannot be started: {error}") from error
