"""The record of where approved moves have taken secret files, so that a new name does not make one ordinary.

It has no limit: a path that has vanished may come back by an undo, and git's history may have it.
"""

import glob
import os
from collections import ChainMap
from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from typing import Any, Generic, TypeVar

from mirrorbot.lib.settings import Settings
from mirrorbot.lib.types import Json
from mirrorbot.store import files
from mirrorbot.store.folder_identity import are_same, identity_of

_RECORD = ".mirror-moved-secrets"
T = TypeVar("T")


def is_within(path: str, folder: str) -> bool:
    return f"{path}/".startswith(f"{folder}/")


def is_in_any(path: str, places: set[str]) -> bool:
    return not places.isdisjoint(_and_its_folders(path))


def after_a_move(path: str, folder: str, to: str) -> str:
    return to + path[len(folder) :] if is_within(path, folder) else path


def _and_its_folders(path: str) -> Iterator[str]:
    yield path
    while path != (path := os.path.dirname(path)):
        yield path


class ByPath(Generic[T]):
    """Entries by absolute path, which can follow a move. An entry for a folder holds for everything in it."""

    def __init__(self, own: dict[str, T], *of_other_homes: dict[str, T]) -> None:
        self.own = own
        """The part that this home saves."""
        self.all = ChainMap(own, *of_other_homes)
        self._folders: set[str] | None = None
        """Every folder with an entry beneath it, once a move has needed them."""

    def around(self, path: str) -> list[str]:
        """Return the recorded paths that are this one or hold it, nearest first."""
        return [each for each in _and_its_folders(path) if each in self.all] if self.all else []

    def moved(self, path: str, to: str) -> dict[str, T]:
        """Return the entries at or beneath a path, as they are once it has been moved."""
        if self._folders is None:
            self._folders = {folder for each in self.all for folder in _and_its_folders(os.path.dirname(each))}
        affected = self.all if path in self._folders else {path} & self.all.keys()
        return {after_a_move(each, path, to): self.all[each] for each in affected if is_within(each, path)}

    def add(self, entries: Mapping[str, T]) -> None:
        self.own.update(entries)
        if self._folders is not None:
            self._folders.update(folder for path in entries for folder in _and_its_folders(os.path.dirname(path)))


def _origins_in(record: Json) -> dict[str, list[str]]:
    """The file has each original path under `origins`, and any later ones under `between`."""
    between = record.get("between", {})
    return {path: [*between.get(path, ()), first] for path, first in record.get("origins", {}).items()}


def _add_earlier_paths(origins: ByPath[list[str]], path: str, more: Iterable[str]) -> None:
    known = origins.own.get(path, [])
    origins.add({path: [*known, *(each for each in more if each not in known)]})


def earlier_paths(path: str, origins: ByPath[list[str]]) -> list[str]:
    """Return where something has been, by its own moves and by those of its folders. The original comes last."""
    return [
        after_a_move(path, moved, earlier)
        for moved in reversed(origins.around(path))
        for of_a_home in reversed(origins.all.maps)
        for earlier in of_a_home.get(moved, ())
    ]


class MovedSecrets:
    """What all homes know. One workspace may lie inside another, and each home records only its own moves."""

    def __init__(self, root: str, settings: Settings) -> None:
        self._root, self._path = root, os.path.join(settings.team_home, _RECORD)
        paths = glob.glob(os.path.join(glob.escape(settings.state_folder), "workspaces", "*", _RECORD))
        others = [path for path in paths if os.path.realpath(path) != os.path.realpath(self._path)]
        records = [files.load_or_empty(path) for path in (self._path, *others)]
        self._saved = records[0]

        def part(name: str) -> ByPath[Any]:
            return ByPath(*(dict(record.get(name, {})) for record in records))

        self.origins = ByPath(*map(_origins_in, records))
        """The earlier paths, latest first, of each moved secret, and of each moved folder, since it may hold one."""
        self.cut_off: ByPath[str] = part("cut_off")
        """What a link with a secret's name led to until a move broke it, with the path that it had then."""
        self.former_origins: ByPath[list[str]] = part("former_origins")
        self.former_cut_off: ByPath[str] = part("former_cut_off")
        """These two keep the entries that no longer hold in the folder, since git may have committed those files."""
        for record in records:
            for identity, old in record.get("roots", {}).items():
                if old != root and (record is self._saved or not os.path.exists(old)):
                    self._follow_a_renamed_root(identity, old)

    def _follow_a_renamed_root(self, identity: str, old: str) -> None:
        """A home has moved secrets in the folder `old`. That may since have become our root, or one in or above it."""
        inner = (after_a_move(old, folder, self._root) for folder in _and_its_folders(old))
        places = (place for place in (*inner, *_and_its_folders(self._root)) if place != old)
        if new := next((place for place in places if are_same(identity, identity_of(place))), None):
            renamed = partial(after_a_move, folder=old, to=new)
            for origins in (self.origins, self.former_origins):
                for now, paths in origins.moved(old, new).items():
                    _add_earlier_paths(origins, now, map(renamed, paths))
            for cut_off in (self.cut_off, self.former_cut_off):
                cut_off.add({now: renamed(first) for now, first in cut_off.moved(old, new).items()})

    def retire_origins(self, path: str) -> None:
        """Take a path's entry out of this home's `origins`, and keep it for git's history."""
        if earlier := self.origins.own.pop(path, None):
            _add_earlier_paths(self.former_origins, path, earlier)

    def revive(self, folders: list[str]) -> None:
        """Bring back the former entries in folders that were moved away, and that an undo is about to put files in."""
        for folder in folders:
            self.origins.add(self.former_origins.moved(folder, folder))
            self.cut_off.add(self.former_cut_off.moved(folder, folder))
        self.save()

    def save(self) -> None:
        """Write the record, unless nothing in it has changed."""
        parts: Json = {
            "origins": {path: earlier[-1] for path, earlier in self.origins.own.items()},
            "between": {path: earlier[:-1] for path, earlier in self.origins.own.items() if earlier[:-1]},
            "cut_off": dict(self.cut_off.own),
            "former_origins": dict(self.former_origins.own),
            "former_cut_off": dict(self.former_cut_off.own),
        }
        if any(entries != self._saved.get(name, {}) for name, entries in parts.items()):
            parts["roots"] = {**self._saved.get("roots", {}), identity_of(self._root): self._root}
            files.save_record(self._path, parts)
            self._saved = parts
