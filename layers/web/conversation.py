"""Which entries the conversation has, and in what order: items, notes, and the cards of layers' verbs.

A poll lists only each entry's name and a stamp. A tab fetches an entry when its stamp is new to it.
"""

import os
import time
from contextlib import suppress

from . import entries
from mirrorbot import Json
from mirrorbot.disk import history
from mirrorbot.disk.history import NOTE, RECORDS, History
from mirrorbot.gate import audit, rechecking
from mirrorbot.gate.operation import Operation

MOST_ENTRIES = 3000
# A folder's time is coarse, so a listing made this soon after a change may have missed another with the same time.
SETTLED_SECONDS = 2


class Conversation:
    def __init__(self, kept: History) -> None:
        self._kept = kept
        self._listing: tuple[int | None, list[str]] = None, []

    def latest(self, s: Operation, count: int, is_running: bool) -> tuple[list[Json], bool]:
        """Oldest first, and whether there are earlier ones. A name starts with its time, so that is the order."""
        files = self._files()
        stamps = {file: str(self._size(file)) for file in files[-count:]}
        if started := s.state["started"]:
            stamp = f"{'running' if is_running else 'unknown'} {started.get('call', 1)}"
            stamps[history.name_of(started["item"]) + RECORDS] = stamp
        if pending := s.state["pending"]:
            stamp = "spent" if rechecking.why_spent(pending, s.store.spent) else "pending"
            stamps[history.name_of(pending) + RECORDS] = stamp
        listed = [{"name": file, "stamp": stamps[file]} for file in sorted(stamps)]
        older = [] if len(files) > count else _only_in_the_log(s, [*files, *stamps])
        return [*older, *listed], len(files) > count and count < MOST_ENTRIES

    def has_words_since(self, s: Operation, seconds: float) -> bool:
        since = history.name_of({"id": "", "at": seconds})
        later = (file for file in self._files()[-20:] if file > since and file.endswith(NOTE))
        return any((entries.read(s, file, False) or {}).get("kind") == "words" for file in later)

    def _files(self) -> list[str]:
        try:
            changed = os.stat(self._kept.folder).st_mtime_ns
        except OSError:
            return []
        listed_at, files = self._listing
        if listed_at != changed:
            is_settled = abs(time.time() - changed / 1e9) > SETTLED_SECONDS
            self._listing = changed if is_settled else None, (files := self._kept.items_and_notes())
        return files

    def _size(self, file: str) -> int:
        with suppress(OSError):  # pruned just now
            return os.path.getsize(os.path.join(self._kept.folder, file))
        return 0


def _only_in_the_log(s: Operation, files: list[str]) -> list[Json]:
    """Decisions from before there was a history, or whose files are gone. Little is known of them."""
    known = {file.partition("-")[2].removesuffix(RECORDS) for file in files}
    notes = {
        entry["id"]: {"kind": "logged", "label": f"{entry['decision']}, {entry['time']}", "text": entry["text"]}
        for entry in audit.from_the_log(s.store.log_path)
        if entry["id"] not in known
    }
    return [{"name": id, "stamp": "0", "content": note} for id, note in list(notes.items())[-10:]]
