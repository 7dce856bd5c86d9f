""".mirror-inbox/: the items that live processes have offered in a home, and how to reach those owners.

    OWNER.owner      it holds this file's lock for as long as it lives
    OWNER.address    where it listens. Whoever can read this can approve, so the folder is the user's alone
    OWNER-ID.card    an item that waits
    ran/DIGEST       when a call last ran; perhaps with an answer that its caller has not had yet
    NAME.home        another home whose owned items show in this one's inbox

Nothing here is synced to disk. A card dies with its owner anyway, and decisions go to the home's state and history.
"""

import json
import os
import time
from collections.abc import Iterator
from contextlib import suppress

from mirrorbot.lib.errors import Broken
from mirrorbot.lib.keys import Keys
from mirrorbot.lib.types import Json
from mirrorbot.store import files, ids, locks

FOLDER = ".mirror-inbox"
REMEMBERED_SECONDS = 7 * 24 * 3600


class WaitingRoom:
    def __init__(self, home: str, keys: Keys) -> None:
        self._folder, self._keys = os.path.join(home, FOLDER), keys

    # Owners

    def enter(self, owner: str, address: Json) -> locks.Lock:
        """The owner counts as alive until it releases the lock, or dies."""
        self._make_folder()
        lock = locks.Lock(self._path(f"{owner}.owner"), lambda: None)
        lock.secure()
        try:
            self._save(f"{owner}.address", address)
        except Broken:
            lock.release()
            raise
        return lock

    def is_present(self, owner: str) -> bool:
        with locks.probe(self._path(f"{owner}.owner")) as is_held:
            return is_held

    def address_of(self, owner: str) -> Json | None:
        """None if it is gone."""
        return self._load(f"{owner}.address") if self.is_present(owner) else None

    def has_lost(self, mark: Json) -> bool:
        """Whether a call that is marked as under way will never have a result, rather than still running."""
        return bool(mark.get("is_lost")) or not self.is_present(mark["owner"])

    def owners(self) -> list[str]:
        return [name.removesuffix(".owner") for name in self._names(".owner")]

    def forget_owner(self, owner: str) -> None:
        for ending in ("address", "owner"):
            self._remove(f"{owner}.{ending}")

    # Cards

    def post(self, owner: str, item: Json, is_awaited: bool = True) -> None:
        self._save(f"{owner}-{item['id']}.card", {"item": item, "is_awaited": is_awaited})

    def take_down(self, owner: str, id: str) -> None:
        self._remove(f"{owner}-{id}.card")

    def cards(self) -> list[tuple[str, str]]:
        """The owner and the ID of each."""
        return [name.removesuffix(".card").partition("-")[::2] for name in self._names(".card")]

    def card(self, owner: str, id: str) -> Json | None:
        return self._load(f"{owner}-{id}.card")

    # Calls that are over

    def ending_of(self, digest: str) -> Json:
        return self._load(os.path.join("ran", digest)) or {}

    def note_ending(self, digest: str, ending: Json) -> None:
        self._save(os.path.join("ran", digest), ending)

    def forget_old_endings(self) -> None:
        with suppress(OSError), os.scandir(self._path("ran")) as found:
            for each in found:
                if time.time() - each.stat().st_mtime > REMEMBERED_SECONDS:
                    os.unlink(each.path)

    # Other homes

    def link(self, name: str, place: Json) -> None:
        self._save(f"{name}.home", place)

    def linked(self) -> Iterator[Json]:
        return filter(None, map(self._load, self._names(".home")))

    def _names(self, ending: str) -> list[str]:
        with suppress(OSError):
            return sorted(name for name in os.listdir(self._folder) if name.endswith(ending))
        return []

    def _load(self, name: str) -> Json | None:
        with suppress(OSError, ValueError), open(self._path(name), "rb") as file:
            return record if isinstance(record := json.load(file), dict) else None
        return None

    def _save(self, name: str, record: Json) -> None:
        self._make_folder()
        draft = self._path(f".mirror-draft-{ids.new()}")
        try:
            with open(draft, "x") as file:
                file.write(json.dumps(self._keys.scrub(record)))
            os.replace(draft, self._path(name))
        except OSError as error:
            self._remove(os.path.basename(draft))
            raise files.cannot_write(self._folder, error) from error

    def _make_folder(self) -> None:
        files.make_own_folder(self._folder)
        files.make_folder(self._path("ran"))

    def _remove(self, name: str) -> None:
        with suppress(OSError):
            os.unlink(self._path(name))

    def _path(self, name: str) -> str:
        return os.path.join(self._folder, name)
