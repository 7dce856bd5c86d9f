"""The client's side of the connection to a mirror's supervisor."""

import json
import os
import socket
import subprocess
import sys
import tempfile
from contextlib import suppress
from typing import Any

from mirrorbot import Failed
from mirrorbot.store import files

PATIENCE_SECONDS = 10
# This loads the folder as a package of its own, so that nothing else of Mirror Bot is imported.
_BOOTSTRAP = """
import importlib, sys, types
sys.modules["mirror"] = package = types.ModuleType("mirror")
package.__path__ = sys.argv[1:]
importlib.import_module("mirror.supervisor").main()
"""


class Gone(Failed):
    """The supervisor has ended."""


class Connection:
    """A connection to the supervisor, which keeps running while any is open."""

    def __init__(self, address: str) -> None:
        """Raises OSError if nobody listens there."""
        self._socket = socket.socket(socket.AF_UNIX)
        self._socket.settimeout(PATIENCE_SECONDS)
        self._answers = self._socket.makefile("rb")
        try:
            self._socket.connect(address)
        except OSError:
            self.close()
            raise

    def ask(self, do: str, **arguments: Any) -> Any:
        try:
            self._socket.sendall(json.dumps({"do": do, **arguments}).encode() + b"\n")
            reply = json.loads(self._answers.readline())
        except TimeoutError:
            raise Failed("the supervisor of the started programs does not answer, and may be suspended") from None
        except (OSError, ValueError):
            raise Gone("the supervisor of the started programs has ended, and so have they") from None
        if "error" in reply:
            raise Failed(reply["error"])
        return reply["answer"]

    def close(self) -> None:
        self._answers.close()
        self._socket.close()

    def __enter__(self) -> "Connection":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def connect_if_running(link: str) -> Connection | None:
    """Connect to the supervisor, if one is running.

    `link` leads to its socket, which is in /tmp because a socket's path must be short.
    """
    with suppress(OSError):
        if os.stat(link).st_uid == os.getuid():
            connection = Connection(os.readlink(link))
            try:
                connection.ask("refused")  # any request will do: after answering, it stays until we disconnect
                return connection
            except Failed as error:
                connection.close()
                if not isinstance(error, Gone):
                    raise
    return None


def start_and_connect(link: str) -> Connection:
    with suppress(OSError):  # clean up after a supervisor that was killed
        os.unlink(old := os.readlink(link))
        os.rmdir(os.path.dirname(old))
    files.remove(link)
    address = os.path.join(tempfile.mkdtemp(prefix="mirror-bot-", dir="/tmp"), "supervisor")
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(address)
        listener.listen()
        os.symlink(address, link)
        connection, nowhere = Connection(address), subprocess.DEVNULL
        command = [sys.executable, "-I", "-S", "-c", _BOOTSTRAP, os.path.dirname(os.path.abspath(__file__))]
        subprocess.run(
            command, stdin=listener.fileno(), stdout=nowhere, stderr=nowhere, cwd="/", env={}, start_new_session=True
        )
    return connection
