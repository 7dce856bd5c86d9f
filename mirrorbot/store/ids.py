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
    """Return a random ID. A counter would let a home restored from a backup give an old ID to another command."""
    return os.urandom(5).hex()


def names(given: str, id: str) -> bool:
    """Return whether what a person typed is this ID, or a long enough prefix of it."""
    return given == id or (len(given) >= SHORTEST and id.startswith(given.lower()))


class Spent:
    """The file of IDs that have run or expired."""

    def __init__(self, folder: str) -> None:
        self._path = os.path.join(folder, ".mirror-spent")

    def add(self, id: str, fate: str) -> None:
        """Append an entry, or raise OSError. Its leading line break separates it from one that a crash cut short."""
        with open(self._path, "ab") as record:
            record.write(_entry(id, fate))

    def has(self, id: str, fate: str) -> bool:
        return _entry(id, fate) in (files.read_bytes(self._path) or b"")

    def has_expired(self, id: str, proposed_at: float, expires: float) -> bool:
        """Return whether an item has expired. That is recorded, so setting the clock back cannot revive it."""
        if self.has(id, EXPIRED):
            return True
        # If the time is earlier than the proposal, the clock was set back and the item's age is unknown.
        if proposed_at - CLOCK_SLACK_SECONDS <= time.time() <= expires:
            return False
        with suppress(OSError):
            self.add(id, EXPIRED)
        return True


def _entry(id: str, fate: str) -> bytes:
    return f"\n{id} {fate}".encode(errors="replace")
