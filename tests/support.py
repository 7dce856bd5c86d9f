"""The base of every test: a clean environment, a temporary home and a scripted model."""

import io
import json
import os
import re
import shutil
import signal
import sqlite3
import subprocess
import sys
import tempfile
import textwrap
import threading
import time
import unittest
from contextlib import closing, redirect_stderr, redirect_stdout
from pathlib import Path
from typing import NamedTuple
from unittest import mock

ROOT = Path(__file__).resolve().parent.parent
sys.path.insert(0, str(ROOT))

from fake_model import FakeModel, is_a_state, state_in  # noqa: E402

import mirror  # noqa: E402
from bot import Bot  # noqa: E402

# A shell starts background jobs with Ctrl-C ignored, and the programs under test would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)

XDG_KINDS = ("CONFIG", "STATE", "CACHE", "DATA")
LEFT, RIGHT, STOP = {"cmd": "left"}, {"cmd": "right"}, {"cmd": "stop"}
thorough = unittest.skipUnless(os.environ.get("THOROUGH"), "a long test; THOROUGH=1 runs it, as .ci/run does")
posix_only = unittest.skipUnless(os.name == "posix", "needs POSIX")


def forward(n=1):
    return {"cmd": "forward", "n": n}


def batch(*calls, **more):
    return {"cmd": "batch", **more, "calls": list(calls)}


def talk(name, text="some words"):
    """A command whose only argument is a text, such as `done`, `ask` or `plan`."""
    return {"cmd": name, "text": text}


# These moves visit every cell of the default hidden grid.
TOUR = (forward(2), RIGHT, forward(2), RIGHT, forward(2), RIGHT, forward(1), RIGHT, forward(1))


class Ran(NamedTuple):
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


def finish(process, timeout=60):
    out, err = process.communicate(timeout=timeout)
    return Ran(process.returncode, out, err)


def wait_for(condition, seconds=20):
    """Poll until `condition()` is true, and return its value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise AssertionError(f"the condition was still false after {seconds} seconds")
        time.sleep(0.005)
    return value


def is_alive(pid):
    try:
        os.kill(pid, 0)
    except ProcessLookupError:
        return False
    return True


def parse_log_line(line):
    pairs = re.findall(r' (\w+)=("(?:\\.|[^"\\])*"|\S+)', line)
    return {key: json.loads(value) if value.startswith('"') else value for key, value in pairs}


class HeldReply:
    """A reply that the model gives only once the test lets it."""

    def __init__(self, reply):
        self.reply, self.asked, self.released = reply, threading.Event(), threading.Event()

    def __call__(self, body):
        self.asked.set()
        self.released.wait(20)
        return self.reply


class Case(unittest.TestCase):
    """`folder` is the test's temporary folder, `home` is in it, and MIRROR_BASE_URL is the address of `model`."""

    layers = "none"
    maxDiff = None

    def setUp(self):
        self.folder = Path(tempfile.mkdtemp(prefix="mirror-test-")).resolve()
        self.addCleanup(shutil.rmtree, self.folder, ignore_errors=True)
        self.home = self.folder / "home"
        self.home.mkdir()
        self.model = FakeModel()
        self.addCleanup(self.model.stop)
        env = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith(("MIRROR_", "XAI_")) and not name.lower().endswith(("_proxy", "_api_key"))
        }
        env.update(MIRROR_LAYERS=self.layers, MIRROR_HOME=str(self.home), MIRROR_BASE_URL=self.model.url)
        env.pop("PYTHONDONTWRITEBYTECODE", None)  # hundreds of processes would each compile everything
        env.update({f"XDG_{kind}_HOME": str(self.folder / kind.lower()) for kind in XDG_KINDS})
        env.update(HOME=str(self.folder / "user"))
        self.patch(mock.patch.dict(os.environ, env, clear=True))
        self.addCleanup(self.patch(mock.patch("sys.stdin", open(os.devnull))).close)  # noqa: SIM115
        self.patch(mock.patch("os.fsync"))  # in-process tests cannot lose power, and some disks sync slowly
        self.patch(mock.patch("os.sync", create=True))
        self.patch(mock.patch("mirrorbot.store.database.SYNCHRONOUS", "OFF"))

    def patch(self, patcher):
        self.addCleanup(patcher.stop)
        return patcher.start()

    def write(self, name, content):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    def add_layer(self, source, name="mine"):
        """Write a user's layer, or replace the one of that name, and turn it on. It can use the errors' classes."""
        path = self.write(f"{name}.py", "from mirrorbot.lib.errors import *\n" + textwrap.dedent(source))
        if str(path) not in os.environ["MIRROR_LAYERS"]:
            os.environ["MIRROR_LAYERS"] += f",{path}"
        return path

    def new_home(self):
        self.home = Path(tempfile.mkdtemp(dir=self.folder))
        os.environ["MIRROR_HOME"] = str(self.home)

    def bot(self, **keywords):
        bot = Bot(**keywords)
        self.addCleanup(bot.close)
        return bot

    def run_main(self, main, arguments, env):
        out, err = io.StringIO(), io.StringIO()
        with mock.patch.dict(os.environ, env), redirect_stdout(out), redirect_stderr(err):
            try:
                code = main([str(argument) for argument in arguments])
            except SystemExit as stop:  # --help
                code = stop.code
        return Ran(code, out.getvalue(), err.getvalue())

    def cli(self, *arguments, **env):
        """mirror.py, in this process."""
        return self.run_main(mirror.main, arguments, env)

    def ok(self, *arguments, **env):
        ran = self.cli(*arguments, **env)
        self.assertEqual(ran.code, 0, ran.err)
        return ran

    def spawn(self, *arguments, program="mirror.py", **env):
        """Start a program of this project as a real process."""
        process = subprocess.Popen(
            [sys.executable, str(ROOT / program), *map(str, arguments)],
            env={**os.environ, **env},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            encoding="utf-8",
        )
        self.addCleanup(lambda: (process.kill(), process.wait(), process.stdout.close(), process.stderr.close()))
        return process

    def propose(self, *replies, **env):
        """Script the model's replies, run `propose`, and return the pending item."""
        self.model.will_say(*replies)
        return self.ok("propose", "--json", **env).json["pending"]

    def try_propose(self, *replies, **env):
        self.model.will_say(*replies)
        return self.cli("propose", **env)

    def do(self, *commands):
        """Propose and approve each command, and return the JSON report of the last approval."""
        for command in commands:
            self.propose(command)
            report = self.ok("approve", "--json").json
        return report

    def status(self, **env):
        return self.ok("status", "--json", **env).json

    def pose(self):
        info = self.status()
        return (*info["position"], info["heading"])

    def view(self, bot=None):
        """The state that the model would be sent now."""
        return state_in((bot or self.bot()).request())

    def conversation(self, bot=None):
        """The messages of `past`, as one text."""
        return "\n".join(self.past(bot))

    def past(self, bot=None):
        """The text of each message that the model would be sent now, but for the prompt, the task and the states."""
        messages = (bot or self.bot()).request()["messages"][1:]
        said = [each["content"] for each in messages if not is_a_state(each) or "from_person" in each["content"]]
        return said[1:] if said and said[0].startswith("Task: ") else said

    @property
    def database(self):
        return self.home / ".mirror/mirror.db"

    def change_the_database(self, statement):
        with closing(sqlite3.connect(self.database, isolation_level=None)) as db:
            self.assertGreater(db.execute(statement).rowcount, 0)

    def state(self):
        """The copy of the state in state.json. It never has a pending item; for that, use `status`."""
        return json.loads((self.home / "state.json").read_text())

    def log(self):
        path = self.home / "driver.log"
        return path.read_text().splitlines() if path.exists() else []

    def events(self, event):
        """The fields of each line of driver.log that has this event."""
        return [fields for fields in map(parse_log_line, self.log()) if fields.get("event") == event]

    def files(self):
        """The files directly in the home that are not empty. The database, in .mirror, is not among them."""
        return {path.name: path.read_bytes() for path in self.home.iterdir() if path.is_file() and path.stat().st_size}

    def assert_fails(self, ran, code, *words):
        """The command exited with this code and, apart from warnings, one line on stderr that has all the words."""
        self.assertEqual(ran.code, code, ran)
        lines = [line for line in ran.err.splitlines() if not line.startswith("warning:")]
        self.assertEqual(len(lines), 1, ran.err)
        for word in words:
            self.assertIn(word, lines[0])

    def at_each_write(self, mode, prepare, *arguments, program="mirror.py"):
        """Yield the outcome of a command with a fault at its first write, then at its second, and so on.

        `mode` is "kill" or "full" (a full disk). Each run has a new home, which `prepare()` sets up.
        """
        for count in range(1, 100):
            self.new_home()
            self.model.queue.clear()
            prepare()
            ran = finish(self.spawn(mode, count, ROOT / program, *arguments, program="tests/crashing.py"))
            if not ran.err.startswith("fault\n"):
                self.assertEqual(ran.code, 0, ran.err)
                self.assertGreater(count, 3, "hardly any fault was injected")
                return
            yield ran._replace(err=ran.err.removeprefix("fault\n"))
        self.fail(f"the command makes at least {count} writes, and any later one has had no fault")
