"""An item's ID, and the record of IDs that can never be approved again.

The record is a file of its own, so that restoring an earlier database does not take it back.
"""

import os
import time
from contextlib import suppress

from mirrorbot.store import files

SHORTEST = 6
RAN, EXPIRED = "ran", "expired"
CLOCK_SLACK_SECONDS = 5


def new() -> str:
    """Random, not counted: a home restored from a backup must not give an old ID to another command."""
    return os.urandom(5).hex()


def names(given: str, id: str) -> bool:
    return given == id or (len(given) >= SHORTEST and id.startswith(given.lower()))


class Spent:
    def __init__(self, path: str) -> None:
        self._path = path

    def add(self, id: str, fate: str) -> None:
        """Raises OSError. The leading line break keeps an entry apart from one that a crash cut short."""
        with open(self._path, "ab") as record:
            record.write(_entry(id, fate))

    def has(self, id: str, fate: str) -> bool:
        return _entry(id, fate) in (files.read_bytes(self._path) or b"")

    def has_expired(self, id: str, proposed_at: float, expires: float) -> bool:
        """Once this has said yes, it always does, wherever the clock is set."""
        if self.has(id, EXPIRED):
            return True
        # A clock that stands before the proposal was set back, so the item's age is unknown.
        if proposed_at - CLOCK_SLACK_SECONDS <= time.time() <= expires:
            return False
        with suppress(OSError):
            self.add(id, EXPIRED)
        return True


def _entry(id: str, fate: str) -> bytes:
    return f"\n{id} {fate}".encode(errors="replace")
