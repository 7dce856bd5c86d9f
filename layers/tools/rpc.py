"""JSON-RPC with a child process, a line a message."""

import json
import queue
import threading
import time
from contextlib import suppress

from mirrorbot import Json
from mirrorbot.data.text import brief
from mirrorbot.disk import files
from mirrorbot.hints import Any
from mirrorbot.process import line_reader
from mirrorbot.process.child import Child

MAX_LINE_MIB = 32
# Per request. A banner or some progress is normal; this much is not.
MAX_RUBBISH_LINES = 100
MAX_OTHER_MESSAGES = 20_000
WATCH_SECONDS = 0.5
METHOD_NOT_FOUND = -32601


class Lost(Exception):
    """No answer will come. The text completes "the server ..."."""


class Silent(Lost):
    pass


class Rejected(Exception):
    """The server answered with an error."""

    def __init__(self, error: Any) -> None:
        details = error if isinstance(error, dict) else {"message": error}
        super().__init__(str(details.get("message") or "no message"))
        self.code, self.data = details.get("code"), details.get("data")


class Channel:
    def __init__(self, child: Child) -> None:
        self.fate: str | None = None
        """Why it can no longer be used."""
        self.last_id = 0
        self._child = child
        self._answers: queue.SimpleQueue[Json] = queue.SimpleQueue()
        self._outbox: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        self._rubbish: list[str] = []
        self._others = 0
        self._one_at_a_time = threading.Lock()
        # Writing has a thread too: a server that does not read would block us past any timeout.
        self._writer = threading.Thread(target=self._write, daemon=True)
        self._writer.start()
        threading.Thread(target=self._read, daemon=True).start()

    def send(self, **message: Any) -> None:
        self._outbox.put(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")

    def request(self, method: str, params: Json, seconds: float) -> Json:
        with self._one_at_a_time:
            self.last_id += 1
            self._others, self._rubbish = 0, self._rubbish[-1:]
            self.send(id=self.last_id, method=method, params=params)
            answer = self._await(seconds)
        if answer.get("error") is not None:
            raise Rejected(answer["error"])
        if not isinstance(answer.get("result"), dict):
            raise Lost(f"answered {method} with {brief(answer.get('result'))}, which is no result")
        return dict(answer["result"])

    def close(self, politely: bool = True) -> None:
        self.fate = self.fate or "was stopped"
        self._outbox.put(b"")
        self._writer.join(0.2)
        if politely:
            self._child.close()
        else:
            self._child.close(patience=0.1)

    def _await(self, seconds: float) -> Json:
        deadline = time.monotonic() + seconds
        while not self.fate or not self._answers.empty():
            was_gone = self._child.has_exited
            try:
                answer = self._answers.get(timeout=min(max(deadline - time.monotonic(), 0), WATCH_SECONDS))
            except queue.Empty:
                if was_gone:  # a child of the server's may keep its output open
                    self.fate = "exited"
                elif time.monotonic() >= deadline:
                    raise Silent(f"gave no answer in {seconds:g} s (MIRROR_TOOL_TIMEOUT){self._printed()}") from None
                continue
            if answer.get("id") == self.last_id:
                return answer
        raise Lost(f"{self.fate}{self._printed()}{self._child.last_words()}")

    def _printed(self) -> str:
        return f", after printing {brief(self._rubbish[-1])}, which is not MCP" if self._rubbish else ""

    def _write(self) -> None:
        with suppress(OSError, ValueError):  # the reader finds out that the server is gone
            while data := self._outbox.get():
                self._child.write(data)

    def _read(self) -> None:
        fate = "exited"
        for line in line_reader.split(self._child.read, MAX_LINE_MIB * files.MIB):
            if line is None:
                fate = f"sent a line of over {MAX_LINE_MIB} MiB"
                break
            self._take(line)
            if len(self._rubbish) > MAX_RUBBISH_LINES or self._others > MAX_OTHER_MESSAGES:
                fate = "floods its output"
                break
        self.fate = self.fate or fate
        self._answers.put({})

    def _take(self, line: bytes) -> None:
        text = line.decode("utf-8-sig", "replace")
        try:
            message = json.loads(text)
        except (ValueError, RecursionError):
            message = None
        if not isinstance(message, dict) or not message.keys() & {"method", "id"}:
            self._rubbish.append(text[:200])
            return
        self._others += 1
        if "method" not in message:  # first, because a server's own requests have ids of their own
            if message["id"] == self.last_id:
                self._answers.put(message)
        elif message["method"] == "ping" and "id" in message:
            self.send(id=message["id"], result={})
        elif "id" in message:
            self.send(id=message["id"], error={"code": METHOD_NOT_FOUND, "message": "Mirror Bot offers no such method"})
