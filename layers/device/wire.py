"""The protocol of JSON lines over one open link: send a request, and wait for the reply with its id."""

import json
import os
import threading
import time
from collections.abc import Callable

from .links import Link
from mirrorbot import Json
from mirrorbot.lib import line_reader

MAX_LINE = 64 * 1024
REPEAT_SECONDS = 0.5


class Wire:
    def __init__(self, link: Link, resets: bool) -> None:
        """`resets` means that opening the link may reboot the device, which then misses the first requests."""
        self.link, self._resets = link, resets
        self.lost = False
        self._awaited: dict[str, Json | None] = {}
        self._changed = threading.Condition()
        self._sending = threading.Lock()
        threading.Thread(target=self._read, daemon=True).start()

    def send(
        self,
        request: Json,
        unless: Callable[[], bool] = lambda: False,
        through: Callable[[bytes], memoryview] = memoryview,
    ) -> bool:
        """Send the request, or return False if `unless()` is true.

        That is checked under the lock, so no unit can follow a `stop`. `through` copies the line into the memory that
        it is sent from.
        """
        with self._sending:
            line = through(json.dumps(request, separators=(",", ":")).encode() + b"\n")
            if unless():
                return False
            self._awaited.setdefault(request["id"], None)
            try:
                self.link.write(line)
            except (OSError, ValueError):
                self._lose()
        return True

    def reply_to(self, id: str, seconds: float) -> Json | None:
        with self._changed:
            self._changed.wait_for(lambda: self._awaited[id] or self.lost, seconds)
            return self._awaited.pop(id) if self._awaited[id] else None

    def ask_harmless(self, command: str, seconds: float) -> Json | None:
        """Send `hello` or `stop` and return the reply. These are the only requests that may be sent twice."""
        request, deadline = harmless(command), time.monotonic() + seconds
        while not self.lost and (left := deadline - time.monotonic()) > 0:
            self.send(request)
            if reply := self.reply_to(request["id"], min(left, REPEAT_SECONDS) if self._resets else left):
                return reply
        return None

    def close(self) -> None:
        self._lose()
        self.link.close()

    def _read(self) -> None:
        for line in line_reader.split(self.link.read, MAX_LINE):
            reply = parse_reply(line or b"")
            with self._changed:
                if reply and self._awaited.get(reply["id"], True) is None:
                    self._awaited[reply["id"]] = reply
                    self._changed.notify_all()
        self._lose()

    def _lose(self) -> None:
        with self._changed:
            self.lost = True
            self._changed.notify_all()


def harmless(command: str) -> Json:
    """Make a request with a random id, so that a late reply to an earlier process is not mistaken for ours."""
    return {"id": f"{command[0]}{int.from_bytes(os.urandom(3), 'big')}", "cmd": command}


def parse_reply(line: bytes) -> Json | None:
    """Return the reply on a line, or None for anything else, such as a boot message, a debug print or an echo."""
    try:
        reply = json.loads(line[line.index(b"{") :].decode(errors="replace"))
    except (ValueError, RecursionError):
        return None
    # A reply that does not say plainly what happened is not a reply. Small JSON libraries write 0 and 1.
    is_plain = reply.get("ok") in (True, False) and reply.get("moved", True) in (True, False)
    return reply if is_plain and isinstance(reply.get("id"), str) else None
