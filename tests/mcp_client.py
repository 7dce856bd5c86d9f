"""A minimal MCP client on the pipes of a real `mirror.py proxy`."""

import itertools
import json
import os
import subprocess
import sys
import threading

from support import ROOT, wait_for

MODERN = {"io.modelcontextprotocol/protocolVersion": "2026-07-28"}


def text_of(answer):
    return "\n".join(block["text"] for block in answer["result"]["content"])


class Client:
    """`send` and `call` return a request's ID, and `answer` waits for its answer. `ask` does both."""

    def __init__(self, case, *arguments, name="tester", code=ROOT, **env):
        command = [sys.executable, code / "mirror.py", "proxy", *map(str, arguments)]
        pipe, self.errors = subprocess.PIPE, case.folder / "proxy-errors"
        with self.errors.open("a") as errors:
            self.process = subprocess.Popen(command, env={**os.environ, **env}, stdin=pipe, stdout=pipe, stderr=errors)
        self.received, self._ids = [], itertools.count()
        self._reader = threading.Thread(target=lambda: self.received.extend(map(json.loads, self.process.stdout)))
        self._reader.start()
        case.addCleanup(self.kill)
        if name:
            self.greeting = self.ask("initialize", protocolVersion="2025-06-18", clientInfo={"name": name})["result"]

    def write(self, message):
        self.process.stdin.write((message if isinstance(message, bytes) else json.dumps(message).encode()) + b"\n")
        self.process.stdin.flush()

    def send(self, method, **params):
        self.write({"jsonrpc": "2.0", "id": (id := next(self._ids)), "method": method, "params": params})
        return id

    def call(self, tool, meta=None, **arguments):
        return self.send("tools/call", name=tool, arguments=arguments, _meta=meta or {})

    def cancel(self, id):
        self.write({"method": "notifications/cancelled", "params": {"requestId": id}})

    def answer(self, id):
        return wait_for(lambda: [each for each in self.received if "id" in each and each["id"] == id])[0]

    def ask(self, method, **params):
        return self.answer(self.send(method, **params))

    def close(self):
        """Hang up, and return the proxy's exit code once all that it wrote is in `received`."""
        self.process.stdin.close()
        code = self.process.wait(20)
        self._reader.join()
        return code

    def kill(self):
        self.process.kill()
        self.close()
        self.process.stdout.close()
