"""A private Ollama server on loopback, with open models from Hugging Face kept in the user's cache."""

import http.client
import json
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
import zlib
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, suppress
from pathlib import Path

from mirrorbot.data.text import escape
from mirrorbot.lib.errors import BadInput, Failed
from mirrorbot.lib.settings import Settings
from mirrorbot.lib.signals import uninterrupted
from mirrorbot.lib.types import Json
from mirrorbot.model.hugging_face import fetch_weights, say
from mirrorbot.store import locks

SHORT_NAMES = (
    ("135m", "HuggingFaceTB/SmolLM2-135M-Instruct"),
    ("360m", "HuggingFaceTB/SmolLM2-360M-Instruct"),
    ("1.7b", "HuggingFaceTB/SmolLM2-1.7B-Instruct"),
)
DEFAULT_MODEL = "360m"
START_SECONDS = 60
RATTLER = "py-rattler>=0.30,<0.31"
# It runs in the private environment, since Mirror Bot itself imports only the standard library.
_INSTALLER = """
import asyncio, pathlib, sys
import rattler

class Progress(rattler.InstallerReporter):
    def on_link_start(self, operation, package_name):
        print("     ", package_name, flush=True)
        return 0

async def install(package, prefix, cache):
    gateway, system = rattler.Gateway(cache_dir=cache), rattler.VirtualPackage.detect()
    records = await rattler.solve(["conda-forge"], [package], gateway=gateway, virtual_packages=system)
    await rattler.install(records, prefix, cache_dir=cache, show_progress=False, reporter=Progress())

asyncio.run(install(sys.argv[1], sys.argv[2], pathlib.Path(sys.argv[3])))
"""
# Ollama's own default is 4,096 tokens, past which it drops the start of a prompt. It lowers this to a model's limit.
CONTEXT_TOKENS = 32_768


def cache_folder() -> Path:
    usual = Path.home() / ("Library/Caches" if sys.platform == "darwin" else ".cache")
    return Path(os.environ.get("XDG_CACHE_HOME") or usual) / "mirror-bot"


def without_keys() -> dict[str, str]:
    return Settings(os.environ, os.sep).for_a_child()


def repository_of(model: str) -> str:
    repository = dict(SHORT_NAMES).get(model.lower(), model)
    if not re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", repository):
        raise BadInput(
            f"--model takes {', '.join(dict(SHORT_NAMES))}, a Hugging Face OWNER/NAME or a .gguf file, not {model!r}"
        )
    return repository


def gguf_file(model: str) -> Path:
    if not (file := Path(model).expanduser().resolve()).is_file():
        raise BadInput(f"--model names {file}, which is not a file")
    return file


def find_ollama() -> str:
    prefix = cache_folder() / "ollama"
    program, finished = prefix / "bin" / "ollama", prefix / ".installed"
    if on_path := shutil.which("ollama"):
        return on_path
    if finished.exists():
        return str(program)
    say(f"installing Ollama from conda-forge into {prefix}")
    shutil.rmtree(prefix, ignore_errors=True)  # what an interrupted install left
    with tempfile.TemporaryDirectory(prefix="installer-", dir=cache_folder()) as scratch:
        _install(Path(scratch), prefix)
    finished.touch()
    return str(program)


def _install(scratch: Path, prefix: Path) -> None:
    """Install Ollama with py-rattler, conda's installer library, from a temporary virtual environment."""
    env, advice = without_keys(), "install Ollama from https://ollama.com/download, then run this again"
    python = str(scratch / "venv" / ("Scripts" if sys.platform == "win32" else "bin") / "python")
    say("  1/3 making a private Python environment")
    failure = f"Python cannot make a virtual environment; install python3-venv, or {advice}"
    _run([sys.executable, "-m", "venv", str(scratch / "venv")], env, failure)
    say("  2/3 fetching the installer, py-rattler")
    command = [python, "-m", "pip", "install", "--quiet", "--disable-pip-version-check", "--only-binary=:all:", RATTLER]
    _run(command, env, f"pip cannot fetch py-rattler; check the network, or {advice}")
    say("  3/3 fetching Ollama, about 80 MB")
    package = "ollama * cpu*" if sys.platform == "linux" else "ollama"
    command = [python, "-I", "-c", _INSTALLER, package, str(prefix), str(scratch / "cache")]
    _run(command, env, f"Ollama cannot be fetched from conda-forge; check the network, or {advice}")


def _run(command: list[str], env: dict[str, str], failure: str) -> None:
    """Run a command and show its output as progress. If it fails, raise Failed with the last line of its stderr."""
    with tempfile.TemporaryFile("w+", errors="replace") as complaints:
        with subprocess.Popen(
            command, env=env, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=complaints, errors="replace"
        ) as process:
            for line in process.stdout or ():
                say(escape(line.rstrip()))
        complaints.seek(0)
        last_line = escape((complaints.read().strip().splitlines() or ["no message"])[-1])
    if process.returncode:
        raise Failed(f"{failure} ({last_line[-200:]})")


class Server:
    def __init__(self, program: str) -> None:
        with socket.socket() as finder:
            finder.bind(("127.0.0.1", 0))
            self.port = finder.getsockname()[1]
        self.base_url = f"http://127.0.0.1:{self.port}/v1"
        self.program = program
        self.env = {
            "OLLAMA_CONTEXT_LENGTH": str(CONTEXT_TOKENS),
            **without_keys(),
            "HOME": str(cache_folder()),  # or Ollama would write into the user's own ~/.ollama
            "OLLAMA_HOST": f"127.0.0.1:{self.port}",
            "OLLAMA_MODELS": str(cache_folder() / "models"),
            "OLLAMA_NO_CLOUD": "1",
        }

    def models(self) -> list[str]:
        return [entry["id"] for entry in self._ask("/v1/models")["data"] or []]

    def abilities(self, name: str) -> tuple[bool, int]:
        """Return whether a model makes native tool calls, and the tokens of its context."""
        about = self._ask("/api/show", {"model": name})
        lengths = [value for key, value in about.get("model_info", {}).items() if key.endswith(".context_length")]
        return "tools" in about.get("capabilities", ()), min([CONTEXT_TOKENS, *lengths])

    def _ask(self, path: str, body: Json | None = None) -> Json:
        with closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=60)) as connection:
            connection.request("POST" if body else "GET", path, json.dumps(body) if body else None)
            return dict(json.load(connection.getresponse()))

    def provide(self, model: str) -> str:
        """Make sure that the server has a model, and return the name to ask for."""
        if model.lower().endswith(".gguf"):
            return self._provide_file(gguf_file(model))
        repository = repository_of(model)
        name = repository.removeprefix("HuggingFaceTB/").replace("/", "-").lower()
        with _setup_lock():
            if f"{name}:latest" not in self.models():
                folder = cache_folder() / "downloads" / name
                say(f"fetching {repository} into {cache_folder()}")
                fetch_weights(repository, folder / "weights")
                say("importing it into Ollama")
                (folder / "Modelfile").write_text("FROM ./weights\n")
                command = [self.program, "create", name, "--quantize", "q8_0", "-f", str(folder / "Modelfile")]
                _run(command, self.env, f"Ollama cannot import {repository}")
                shutil.rmtree(folder)
        return name

    def _provide_file(self, file: Path) -> str:
        """Import a GGUF file and return its name. A NAME.template file beside it is used as its chat template."""
        template = file.with_suffix(".template")
        recipe = f'FROM "{file}"\n' + (f'TEMPLATE """{template.read_text()}"""\n' if template.exists() else "")
        if ".Tools" in recipe:  # Ollama's usual penalty makes a model misspell the paths and words that it copies
            recipe += "PARAMETER repeat_penalty 1\n"
        version = zlib.crc32(ascii((recipe, file.stat().st_mtime_ns)).encode())
        name = f"{re.sub(r'[^a-z0-9]+', '-', file.stem.lower()).strip('-')[:40] or 'model'}-{version:08x}"
        with _setup_lock():
            if f"{name}:latest" not in self.models():
                say(f"importing {file} into Ollama")
                (modelfile := cache_folder() / "Modelfile").write_text(recipe)
                _run([self.program, "create", name, "-f", str(modelfile)], self.env, f"Ollama cannot import {file}")
        return name

    def wait_until_up(self, process: subprocess.Popen[bytes]) -> None:
        deadline = time.monotonic() + START_SECONDS
        while process.poll() is None and time.monotonic() < deadline:
            with suppress(OSError, http.client.HTTPException):
                self.models()
                return
            time.sleep(0.05)
        raise Failed(f"Ollama did not start; see {cache_folder() / 'ollama.log'}")


def _setup_lock() -> AbstractContextManager[object]:
    return locks.exclusive(str(cache_folder() / "setup.lock"))


@contextmanager
def running() -> Iterator[Server]:
    with ExitStack() as cleanup:
        # Ollama clears unused files as it starts, so it must not start during another copy's import.
        with _setup_lock(), (cache_folder() / "ollama.log").open("wb") as log:
            server = Server(find_ollama())
            with uninterrupted():
                # In its own session it does not get Ctrl-C, and it can be stopped as one group with its runners.
                process = subprocess.Popen(
                    [server.program, "serve"],
                    env=server.env,
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                    start_new_session=True,
                )
                cleanup.callback(_stop, process)
            server.wait_until_up(process)
        yield server


def _stop(process: subprocess.Popen[bytes]) -> None:
    process.terminate()
    with suppress(subprocess.TimeoutExpired):
        process.wait(5)
    if sys.platform != "win32":
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)
    process.wait()
