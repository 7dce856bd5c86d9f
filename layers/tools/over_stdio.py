"""A server that is a child process, with a line a message."""

import json
import os
import queue
import shutil
import threading
from collections.abc import Mapping
from contextlib import suppress

from . import oversized
from .expanding import Server
from .rpc import Channel, NotTaken
from mirrorbot import Json
from mirrorbot.data.text import brief
from mirrorbot.lib import line_reader
from mirrorbot.lib.child import Child
from mirrorbot.lib.mcp import MAX_MESSAGE_MIB
from mirrorbot.lib.settings import Settings

# While a request is out. A banner or some logging is normal; this much is not.
MAX_RUBBISH_LINES, MAX_OTHER_MESSAGES = 100, 20_000
# All that a configured server inherits, so that no API key reaches it.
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
        self._last_rubbish, self._rubbish, self._others = "", 0, 0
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
            self._rubbish = self._others = 0
        self._outbox.put(json.dumps(message).encode() + b"\n")

    def _is_gone(self) -> bool:
        return self._child.has_exited

    def _clues(self, has_ended: bool) -> str:
        printed = f", after printing {brief(self._last_rubbish)}, which is not MCP" if self._last_rubbish else ""
        return printed + (self._child.last_words() if has_ended else "")

    def _write(self) -> None:
        with suppress(OSError, ValueError):  # the reader finds out that the server is gone
            while data := self._outbox.get():
                self._child.write(data)

    def _read(self) -> None:
        fate = "exited"
        for line in map(oversized.message_in, line_reader.in_pieces(self._child.read)):
            if line is None:
                fate = f"sent a line of over {MAX_MESSAGE_MIB} MiB"
                break
            if (kind := self._take(line)) is None:
                self._last_rubbish = line[:200].decode(errors="replace").removesuffix("\n")
            if self._open:  # a server that lives for days may log all the while
                self._rubbish, self._others = self._rubbish + (kind is None), self._others + (kind == "other")
            if self._rubbish > MAX_RUBBISH_LINES or self._others > MAX_OTHER_MESSAGES:
                fate = "floods its output"
                break
        self._end(fate)


def _start(server: Server, settings: Settings) -> Child:
    """A wrapped server gets all that the client gave the proxy, since that was meant for it."""
    inherited = (
        settings.for_a_child(is_a_tool_server=True)
        if settings.wrapped
        else {name: settings.get(name) for name in INHERITED}
    )
    env = settings.own_keys.withhold(
        {**{name: value for name, value in inherited.items() if value is not None}, **server.env}
    )
    program, *arguments = settings.own_keys.scrub(server.command)
    if os.name == "nt":  # finds npx.cmd for npx
        program = shutil.which(program) or program
    try:
        return Child([os.path.expanduser(program), *arguments], env, server.folder)
    except (OSError, ValueError) as error:
        raise NotTaken(f"cannot be started: {error}") from error
