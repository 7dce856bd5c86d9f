"""How `halt` reaches the process that holds the link, with no lock and no state.

That process, the holder, listens on a loopback port, because the path of a Unix socket could be too long. It writes
the port and a secret to two contact files: one in the home, and one in the user's own folder, for a `halt` that is
typed somewhere else.
"""

import json
import os
import socket
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from .latch import Latch
from .links import address_in
from mirrorbot.lib import handover
from mirrorbot.lib.settings import Settings
from mirrorbot.store import files

PREFIX = ".mirror-brake-"
LATCH = ".latch"
LAST_HALT = "last-halt"
LOOPBACK = "127.0.0.1"
HEARD, ACKNOWLEDGED, UNANSWERED = b"h", b"y", b"n"
ANSWER_SECONDS = 15


class Contact(NamedTuple):
    port: int
    secret: str
    address: str


class Brake:
    def __init__(self, settings: Settings, halt: Callable[[], bool]) -> None:
        self._halt, self._listener = halt, socket.create_server((LOOPBACK, 0))
        self._contact = Contact(self._listener.getsockname()[1], os.urandom(16).hex(), address_in(settings) or "")
        self._answering: list[threading.Thread] = []
        name = f"{PREFIX}{os.urandom(4).hex()}"
        self._paths = [os.path.join(folder, name) for folder in (settings.team_home, settings.user_folder)]
        try:
            self._write_contact(self._paths[0])
            self.latch = Latch(self._paths[0] + LATCH)
        except OSError as error:
            self.close()
            raise files.cannot_write(self._paths[0], error) from error
        with suppress(OSError):
            self._write_contact(self._paths[1])
            os.symlink(self._paths[0] + LATCH, self._paths[1] + LATCH)
        handover.accept_in_threads(self._listener, self._answer)

    def close(self) -> None:
        """Stop listening. Wait for any halt in progress, since its caller needs the answer."""
        for path in self._paths:
            _remove(path)
        handover.stop_accepting(self._listener)
        for thread in self._answering:
            thread.join(ANSWER_SECONDS)

    def _write_contact(self, path: str) -> None:
        os.makedirs(os.path.dirname(path), exist_ok=True)
        with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "w") as file:
            json.dump(self._contact, file)

    def _answer(self, caller: socket.socket) -> None:
        with caller, suppress(OSError):
            caller.settimeout(5)
            if caller.recv(100) == self._contact.secret.encode():
                self._answering.append(threading.current_thread())
                with suppress(OSError):  # halt even if the caller has hung up
                    caller.sendall(HEARD)
                caller.sendall(ACKNOWLEDGED if self._halt() else UNANSWERED)


def _remove(contact_path: str) -> None:
    for path in (contact_path, contact_path + LATCH):
        with suppress(OSError):
            os.unlink(path)


def note_halt(settings: Settings) -> None:
    """Record the time of a halt, for an approval that has started but has no link or contact file yet."""
    with suppress(OSError):
        os.makedirs(settings.user_folder, exist_ok=True)
        with open(os.path.join(settings.user_folder, LAST_HALT), "w") as note:
            note.write(str(time.time()))


def was_halted_since(settings: Settings, moment: float) -> bool:
    with suppress(OSError, ValueError), open(os.path.join(settings.user_folder, LAST_HALT)) as note:
        return moment < float(note.read(100)) <= time.time()
    return False


def contacts_in(folder: str) -> dict[Contact, str]:
    """Return each contact in the folder, with the path of its file."""
    found = {}
    with suppress(OSError):
        for path in (os.path.join(folder, name) for name in os.listdir(folder) if name.startswith(PREFIX)):
            with suppress(OSError, ValueError, TypeError), open(path) as file:
                port, secret, address = json.loads(file.read(10_000))
                found[Contact(int(port), str(secret), str(address))] = path
    return found


def request_halt(contact: Contact, path: str) -> socket.socket | None:
    """Tell a holder to halt. Return the connection on which it answers, or None if it cannot be reached."""
    try:
        connection = socket.create_connection((LOOPBACK, contact.port), 1)
        connection.sendall(contact.secret.encode())
        return connection
    except ConnectionRefusedError:  # it was killed
        _remove(path)
    except (OSError, ValueError, OverflowError):
        pass
    return None


def says(connection: socket.socket, word: bytes, seconds: float) -> bool:
    connection.settimeout(seconds)
    try:
        return connection.recv(1) == word
    except OSError:
        return False
