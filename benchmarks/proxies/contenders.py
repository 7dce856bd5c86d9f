"""Each proxy, set up as its own documentation says, behind one interface."""

import json
import os
import socket
import subprocess
import sys
import time
import venv
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from benchmarks.harness import ROOT, clean_environment
from benchmarks.proxies.links import Answer, OverStdio, bridge, over_http
from mirrorbot import Bot
from mirrorbot.model.ollama import cache_folder
from mirrorbot.store.database import Database
from mirrorbot.store.queries import History

T = TypeVar("T")


def until(look: Callable[[], T | None], seconds: float = 30) -> T | None:
    deadline = time.monotonic() + seconds
    while not (found := look()) and time.monotonic() < deadline:
        time.sleep(0.0002)
    return found


class Contender:
    name, requirement, tool = "", "", "send"
    process: subprocess.Popen[bytes]

    def __init__(self, folder: Path) -> None:
        self.folder, self.programs = folder, self._install()
        self.server = [sys.executable, "-S", str(Path(__file__).with_name("server.py")), str(folder / "runs")]
        self.env = clean_environment(XDG_STATE_HOME=str(folder), XDG_CONFIG_HOME=str(folder), SHUGO_HOME=str(folder))
        self.env["MIRROR_BASE_URL"] = "http://127.0.0.1:9/v1"
        (folder / "runs").touch()
        self.bare = OverStdio(self.server, self.env, folder)
        self._seen: set[str] = set()
        self.start()

    def start(self) -> None:
        self.link = OverStdio(self._command(), self.env, self.folder)
        self.process = self.link.process

    def call(self, text: str) -> Answer:
        return self.link.send("tools/call", name=self.tool, arguments={"text": text})

    def call_directly(self, text: str) -> Answer:
        return self.bare.send("tools/call", name="send", arguments={"text": text})

    def give_up(self) -> None:
        """As a client does when its timeout comes."""
        self.link.notify("notifications/cancelled", requestId=self.link.last_id)

    def new_card(self, answer: Answer) -> str | None:
        """Its ID, once the call waits for a person; None if it is answered instead."""
        until(lambda: answer.done() or self._cards() - self._seen)
        new = self._cards() - self._seen
        self._seen |= new
        return new.pop() if new else None

    def approve(self, id: str) -> None:
        subprocess.run([*self._program(), "approve", id], env=self.env, cwd=self.folder, capture_output=True)

    def go_ahead(self, id: str) -> float:
        """Approve. Returns the time from which the proxy's own work is counted."""
        self.approve(id)
        return time.perf_counter()

    def after_approval(self, answer: Answer, text: str) -> Answer:
        return answer

    def runs(self, text: str) -> int:
        return (self.folder / "runs").read_text().split().count(text)

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()

    def _install(self) -> Path:
        place = cache_folder() / "proxies" / self.name.replace(" ", "-")
        if not (place / "installed").exists():
            venv.create(place, symlinks=True, with_pip=bool(self.requirement))
            if self.requirement:
                subprocess.run([place / "bin/python", "-m", "pip", "install", "-q", self.requirement], check=True)
            (place / "installed").touch()
        return place / "bin"

    def _program(self) -> list[str]:
        return [str(self.programs / self.name.lower())]

    def _command(self) -> list[str]:
        raise NotImplementedError

    def _cards(self) -> set[str]:
        raise NotImplementedError


class MirrorBot(Contender):
    name = "Mirror Bot"
    _waiting: tuple[int, set[str]] = 0, set()

    def go_ahead(self, id: str) -> float:
        """From the library, as the page does: here the approval and the call cannot be told apart."""
        bot, began = Bot(env=self.env), time.perf_counter()
        bot.approve(id)
        return began

    def _program(self) -> list[str]:
        return [str(self.programs / "python"), str(ROOT / "mirror.py")]

    def _command(self) -> list[str]:
        return [*self._program(), "proxy", "--hold", "600", "--", *self.server]

    def _cards(self) -> set[str]:
        """A query would contend with the proxy for the database, so there is one only once a commit is complete."""
        database = Database(str(self.folder / "mirror-bot/proxy"))
        changed_at, journal = (
            os.stat(database.path).st_mtime_ns if database.exists() else 0,
            Path(f"{database.path}-journal"),
        )
        if changed_at != self._waiting[0] and not (journal.exists() and journal.stat().st_size):
            self._waiting = changed_at, {item.id for item in History(database).open_items() if item.status == "pending"}
        return self._waiting[1]


class Shugo(Contender):
    name, requirement, tool = "shugo", "shugo==0.1.0", "demo__send"

    def go_ahead(self, id: str) -> float:
        """From when the command takes the card away: the answer may come before that command has ended."""
        with ThreadPoolExecutor() as pool:
            pool.submit(self.approve, id)
            until(lambda: id not in self._cards())
            return time.perf_counter()

    def _command(self) -> list[str]:
        rule = {"id": "ask", "match": {"server": "demo"}, "decision": "escalate", "approval": {"timeout_seconds": 600}}
        upstream = {"command": self.server[0], "args": self.server[1:]}
        config = {"version": "0.1", "upstreams": {"demo": upstream}, "rules": [rule]}
        (self.folder / "guardrails.yaml").write_text(json.dumps(config))
        return [*self._program(), "serve", "--config", "guardrails.yaml"]

    def _cards(self) -> set[str]:
        return {card.stem for card in (self.folder / "pending").glob("*.json")}


class CtrlRun(Contender):
    name, requirement = "CTRLRun", "ctrlrun[gateway]==0.12.2"

    def start(self) -> None:
        actions = {"mcp.demo.send": {"effect": "send:{text}", "decision": "approve"}}
        (self.folder / "ctrlrun.yaml").write_text(json.dumps({"schema": "ctrlrun.policy/v2", "actions": actions}))
        self._bridge = bridge(self.bare).server_port
        with socket.create_server(("127.0.0.1", 0)) as free:
            self._port = free.getsockname()[1]
        places = ["--upstream", f"http://127.0.0.1:{self._bridge}/mcp", "--listen", f"127.0.0.1:{self._port}"]
        command = [*self._program(), "gateway", *places, "--alias", "demo", "--principal", "bench"]
        quiet = subprocess.DEVNULL
        self.process = subprocess.Popen(command, env=self.env, cwd=self.folder, stdout=quiet, stderr=quiet)
        while over_http(self._port, "tools/list").exception():
            time.sleep(0.05)

    def call(self, text: str) -> Answer:
        return over_http(self._port, "tools/call", name="send", arguments={"text": text})

    def call_directly(self, text: str) -> Answer:
        return over_http(self._bridge, "tools/call", name="send", arguments={"text": text})

    def give_up(self) -> None:
        """It holds no call open."""

    def new_card(self, answer: Answer) -> str | None:
        with suppress(LookupError):
            error = answer.result()[1]["error"]
            return str(error["data"]["request_id"]) if error["code"] == -41002 else None
        return None

    def after_approval(self, answer: Answer, text: str) -> Answer:
        return self.call(text)
