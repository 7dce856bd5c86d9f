"""What the benchmarks share: a scripted model, a clean environment and a stopwatch for processes."""

import json
import os
import socket
import statistics
import subprocess
import sys
import tempfile
import threading
import time
import urllib.request
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import NamedTuple

from mirrorbot import Json

TOKEN = "a-token-for-the-benchmark"
ROOT = Path(__file__).resolve().parent.parent
RELEASE = "290dddfd778c23d96203f0e2abd6884e7dbb7e90"  # v0.16.1


def completion(content: str, prompt_tokens: int = 100, completion_tokens: int = 10, model: str = "scripted") -> Json:
    return {
        "model": model,
        "choices": [{"index": 0, "finish_reason": "stop", "message": {"role": "assistant", "content": content}}],
        "usage": {
            "prompt_tokens": prompt_tokens,
            "completion_tokens": completion_tokens,
            "total_tokens": prompt_tokens + completion_tokens,
        },
    }


class ScriptedModel(ThreadingHTTPServer):
    """A chat server on loopback. `answer` maps a request to a response, the bytes of a stream, or an HTTP status."""

    request_queue_size = 128

    def __init__(self, answer: Callable[[Json], Json | bytes | int]) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.answer = answer
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.last_request = b""
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *_: object) -> None:
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    server: ScriptedModel
    disable_nagle_algorithm = True

    def do_GET(self) -> None:
        self._send(404)

    def do_POST(self) -> None:
        self.server.last_request = data = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self._send(self.server.answer(json.loads(data)))

    def _send(self, answer: Json | bytes | int) -> None:
        body = {"error": "scripted failure"} if isinstance(answer, int) else answer
        data = body if isinstance(body, bytes) else json.dumps(body).encode()
        kind = "text/event-stream" if isinstance(body, bytes) else "application/json"
        self.send_response(answer if isinstance(answer, int) else 200)
        for name, value in (("Content-Type", kind), ("Content-Length", len(data)), ("Retry-After", 0)):
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(data)

    def handle(self) -> None:
        with suppress(OSError, json.JSONDecodeError):  # clients are killed in mid-request
            super().handle()

    def log_message(self, *_: object) -> None:
        pass


@cache
def no_model() -> str:
    """The address of a server of ours that refuses every call, for a benchmark that should make none."""
    return ScriptedModel(lambda request: 404).url


def clean_environment(**settings: str) -> dict[str, str]:
    """No inherited key, saved setting, device or tool set-up; and bytecode is cached, as it is for users."""
    return {
        **{
            name: value
            for name, value in os.environ.items()
            if not name.startswith(("MIRROR_", "XAI_", "PYTHONDONTWRITE")) and not name.endswith("_API_KEY")
        },
        "XDG_CONFIG_HOME": os.path.join(tempfile.gettempdir(), f"mirror-benchmark-{os.getpid()}"),
        **settings,
    }


def has_a_network() -> bool:
    return [name for _, name in socket.if_nameindex()] != ["lo"]


def leave_the_network() -> None:
    """Start this program again in a namespace that has only loopback, so that no peer can call home."""
    if has_a_network():
        apart = ["bwrap", "--dev-bind", "/", "/", "--unshare-net", "--die-with-parent"]
        rights = ["--cap-add", "ALL"] if os.geteuid() == 0 else []  # root needs them for the agents' own sandboxes
        raise SystemExit(subprocess.call([*apart, *rights, sys.executable, *sys.orig_argv[1:]]))


def unpack_the_release(folder: Path) -> Path:
    folder.mkdir(exist_ok=True)
    archive = subprocess.check_output(["git", "archive", RELEASE], cwd=ROOT)
    subprocess.run(["tar", "x", "-C", folder], input=archive, check=True)
    return folder


class Cost(NamedTuple):
    seconds: float
    mib: float

    @classmethod
    def median(cls, costs: Sequence["Cost"]) -> "Cost":
        return cls(statistics.median(cost.seconds for cost in costs), statistics.median(cost.mib for cost in costs))


def measure(command: Sequence[str | Path], env: dict[str, str], folder: Path) -> Cost:
    """One whole process. GNU time reads its peak memory, which a child of Python would inherit."""
    began = time.perf_counter()
    done = subprocess.run(["time", "-f", "%M", *command], env=env, cwd=folder, input="", capture_output=True, text=True)
    seconds = time.perf_counter() - began
    if done.returncode:
        raise SystemExit(f"{command} failed: {done.stderr[-500:]}")
    return Cost(seconds, int(done.stderr.split()[-1]) / 1024)


def seconds_for(command: Sequence[str | Path], env: dict[str, str], folder: Path) -> float:
    """The same without GNU time, whose own start would be a twentieth of a short command."""
    began = time.perf_counter()
    subprocess.run(command, env=env, cwd=folder, capture_output=True, check=True)
    return time.perf_counter() - began


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    for row in (header, ["---"] * len(header)):
        print("| " + " | ".join(row) + " |")
    for cells in rows:
        print("| " + " | ".join(map(str, cells)) + " |", flush=True)
    print()


def poll(address: str, since: str) -> tuple[float, int, str]:
    """Poll the page. Return its seconds, the bytes of its answer with the headers, and the version."""
    request = urllib.request.Request(f"{address}/api/ui/view?since={since}", None, {"Authorization": f"Bearer {TOKEN}"})
    time.sleep(0.4)  # as the page does
    began = time.perf_counter()
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as response:
        body = response.read()
    return time.perf_counter() - began, len(body) + len(response.headers.as_bytes()), json.loads(body)["version"]
