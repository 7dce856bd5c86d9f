"""Which entries the conversation has, and in what order: items, notes, and the cards of layers' verbs.

A poll lists only each entry's name and a stamp. A tab fetches an entry when its stamp is new to it.
"""

import os
import time
from collections.abc import Iterator
from contextlib import suppress

from . import entries
from mirrorbot import Json
from mirrorbot.gate import audit, inbox, rechecking
from mirrorbot.gate.operation import Operation
from mirrorbot.store import history
from mirrorbot.store.history import NOTE, RECORDS, History

MOST_ENTRIES = 3000
OTHER_HOMES_SECONDS = 24 * 3600  # for how long other homes' decided items stay in the conversation
# A folder's time is coarse, so a listing made this soon after a change may have missed another with the same time.
SETTLED_SECONDS = 2


class Conversation:
    def __init__(self) -> None:
        self._listings: dict[str, tuple[int | None, list[str]]] = {}

    def latest(self, s: Operation, count: int, is_running: bool) -> tuple[list[Json], bool]:
        """Oldest first, and whether there are earlier ones. A name starts with its time, so that is the order."""
        files, since = self._files(s.history), history.name_of({"id": "", "at": time.time() - OTHER_HOMES_SECONDS})
        folders = dict.fromkeys(files[-count - 1 :], s.history.folder)
        for kept in (home.store.history for home in inbox.homes(s.parts)[1:]):
            theirs = self._files(kept)[-count - 1 :]
            folders.update({file: kept.folder for file in theirs if file > since and file.endswith(RECORDS)})
        stamps = {file: str(_size(folders[file], file)) for file in sorted(folders)[-count:]}
        stamps.update({history.name_of(item) + RECORDS: stamp for item, stamp in _in_hand(s, is_running)})
        listed = [{"name": file, "stamp": stamps[file]} for file in sorted(stamps)]
        older = [] if len(folders) > count else _only_in_the_log(s, [*files, *stamps])
        return [*older, *listed], len(folders) > count and count < MOST_ENTRIES

    def has_words_since(self, s: Operation, seconds: float) -> bool:
        since = history.name_of({"id": "", "at": seconds})
        later = (file for file in self._files(s.history)[-20:] if file > since and file.endswith(NOTE))
        return any((entries.note(s.history, file) or {}).get("kind") == "words" for file in later)

    def _files(self, kept: History) -> list[str]:
        try:
            changed = os.stat(kept.folder).st_mtime_ns
        except OSError:
            return []
        listed_at, files = self._listings.get(kept.folder, (None, []))
        if listed_at != changed:
            is_settled = abs(time.time() - changed / 1e9) > SETTLED_SECONDS
            self._listings[kept.folder] = changed if is_settled else None, (files := kept.items_and_notes())
        return files


def _in_hand(s: Operation, is_running: bool) -> Iterator[tuple[Json, str]]:
    """The items that wait, run or are in doubt, each with its stamp."""
    if started := s.state["started"]:
        yield started["item"], f"{'running' if is_running else 'unknown'} {started.get('call', 1)}"
    if pending := s.state["pending"]:
        yield pending, "spent" if rechecking.why_spent(pending, s.store.spent) else "pending"
    for found in inbox.agents_items(s.parts):
        is_spent = found.phase == inbox.WAITING and rechecking.why_spent(found.record, found.parts.store.spent)
        yield found.record, "spent" if is_spent else found.phase
    for found in inbox.owned_items(s.parts):
        if found.phase != inbox.ORPHANED:
            has_expired = found.parts.store.spent.has_expired(found.record)
            yield found.record, f"{found.phase}{', unawaited' * (not found.is_awaited)}{', expired' * has_expired}"


def _size(folder: str, file: str) -> int:
    with suppress(OSError):  # pruned just now
        return os.path.getsize(os.path.join(folder, file))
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
