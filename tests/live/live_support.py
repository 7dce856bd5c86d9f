"""Shared by the tests that need a real model, browser or server.

`.ci/run` installs what they need. To run one module: `cd tests; PYTHONPATH=live python -m unittest test_page`.
"""

import atexit
import os
import socket
import sys
from contextlib import ExitStack
from functools import cache
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from support import Case

from mirrorbot.model import ollama

BROWSER_FLAGS = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]

# The tests' HOME is temporary, and the model must not be downloaded for each of them.
CACHE = {"XDG_CACHE_HOME": str(ollama.cache_folder().parent)}
OUTER_ENVIRONMENT = dict(os.environ)


def free_port():
    """Return a loopback port for a program of the test's own to listen on."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@cache
def local_model():
    """The settings for one server, started on first use and stopped when the tests end."""
    running = ExitStack()
    atexit.register(running.close)
    server = running.enter_context(ollama.running())
    return {"MIRROR_BASE_URL": server.base_url, "MIRROR_MODEL": server.provide(ollama.DEFAULT_MODEL)}


class RealModelCase(Case):
    def setUp(self):
        super().setUp()
        os.environ.update(CACHE)
        os.environ.update(local_model())

    def propose_until_valid(self, tries=8):
        """A small model is sometimes refused. Each try is a separate `propose`, as a person would run it."""
        for _ in range(tries):
            ran = self.cli("propose", "--json")
            self.assertIn(ran.code, (0, 3), ran.err)
            if ran.code == 0:
                return ran.json["pending"]
        raise AssertionError(f"no valid command in {tries} tries: {self.log()}")
