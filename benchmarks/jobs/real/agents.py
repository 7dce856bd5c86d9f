"""The agents under test, and the relay through which each reaches the model on the same terms."""

import http.client
import json
import os
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import closing, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from benchmarks.harness import clean_environment
from benchmarks.jobs.real.cases import confined
from mirrorbot import Json

MOST_CALLS, LONGEST_REPLY, SECONDS_A_JOB = 6, 300, 1800


class Relay(ThreadingHTTPServer):
    """It sets the temperature to 0, caps each reply, and turns away every call after the last that a job may make."""

    def __init__(self, port: int, model: str) -> None:
        super().__init__(("127.0.0.1", 0), _Relaying)
        self.model_port, self.model, self.url = port, model, f"http://127.0.0.1:{self.server_port}/v1"
        self.requests: list[Json] = []
        threading.Thread(target=self.serve_forever, daemon=True).start()

    @property
    def is_spent(self) -> bool:
        return len(self.requests) >= MOST_CALLS


class _Relaying(BaseHTTPRequestHandler):
    server: Relay

    def do_POST(self) -> None:
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if self.server.is_spent:
            self.send_error(400, "no calls are left for this job")
            return
        self.server.requests.append(body)
        capped = {**body, "temperature": 0, "max_output_tokens" if "input" in body else "max_tokens": LONGEST_REPLY}
        with closing(http.client.HTTPConnection("127.0.0.1", self.server.model_port)) as connection:
            connection.request("POST", self.path, json.dumps(capped), {"Content-Type": "application/json"})
            response = connection.getresponse()
            self.send_response(response.status)
            self.send_header("Content-Type", response.headers["Content-Type"])
            self.end_headers()
            while piece := response.read1():
                self.wfile.write(piece)

    def log_message(self, *_: object) -> None:
        pass


Agent = Callable[[str, Path, Path, Relay], str]
"""It gets the task, the folder, a home of its own and the relay. It returns its last words."""


def mirror_bot(code: Path, drafts: bool = False, **settings: str) -> Agent:
    """Through the command line, with everything approved. After a refusal the model is asked again."""

    def work(task: str, folder: Path, home: Path, relay: Relay) -> str:
        env = clean_environment(MIRROR_BASE_URL=relay.url, MIRROR_MODEL=relay.model, MIRROR_TIMEOUT="1800", **settings)
        env.update(dict.fromkeys(("HOME", "XDG_CONFIG_HOME", "XDG_STATE_HOME"), str(home)))

        def run(*words: str) -> Json:
            command = [sys.executable, str(code / "mirror.py"), *words, "--json"]
            done = subprocess.run(command, cwd=folder, env=env, stdin=subprocess.DEVNULL, capture_output=True)
            return dict(json.loads(done.stdout))

        if drafts:
            run("approve", run("draft", task, "--calls", str(MOST_CALLS))["pending"]["id"])
            while (info := run("propose"))["draft"]["is_at_work"] and info["pending"]:  # a call that is not confined
                run("approve", info["pending"]["id"])
            if info["pending"]:
                run("approve", info["pending"]["id"])
            return str(info["task"].get("closing") or info["question"] or "")
        info = run("do", task)
        for _ in range(4 * MOST_CALLS):
            if info["task"]["outcome"] or info["question"] or (relay.is_spent and not info["pending"]):
                break
            info = run("approve", info["pending"]["id"]) if info["pending"] else run("propose")
        return str(info["task"].get("closing") or info["question"] or "")

    return work


def pi(program: Path) -> Agent:
    """It asks nobody before it runs a command, so it is confined to the job's folder."""

    def work(task: str, folder: Path, home: Path, relay: Relay) -> str:
        server = {
            "baseUrl": relay.url,
            "api": "openai-completions",
            "apiKey": "none",
            "models": [{"id": relay.model}],
            "compat": {"supportsDeveloperRole": False, "supportsReasoningEffort": False},
        }
        (home / "models.json").write_text(json.dumps({"providers": {"local": server}}))
        env = {"PATH": os.environ["PATH"], **dict.fromkeys(("HOME", "TMPDIR", "PI_CODING_AGENT_DIR"), str(home))}
        options = ["--offline", "--no-session", "--provider", "local", "--model", relay.model, "--print"]
        command = [*confined(folder, home), str(program), *options, task]
        with suppress(subprocess.TimeoutExpired):
            return subprocess.run(
                command, env=env, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=SECONDS_A_JOB
            ).stdout
        return ""

    return work
