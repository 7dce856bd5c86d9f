"""The record of where approved moves have taken secret files, so that a new name does not make one ordinary."""

import glob
import os
from collections import ChainMap
from collections.abc import Iterator, Mapping

from mirrorbot.lib.settings import Settings
from mirrorbot.store import files
from mirrorbot.store.folder_identity import are_same, identity_of

VANISHED_PATHS_KEPT = 1000  # an undo may bring one back, and git's history may have it
_RECORD = ".mirror-moved-secrets"


def is_within(path: str, folder: str) -> bool:
    return f"{path}/".startswith(f"{folder}/")


def after_a_move(path: str, folder: str, to: str) -> str:
    return to + path[len(folder) :] if is_within(path, folder) else path


def and_its_folders(path: str) -> Iterator[str]:
    yield path
    while path != (path := os.path.dirname(path)):
        yield path


class Origins:
    """Original paths by present ones, all absolute. What is said of a folder holds for everything in it."""

    def __init__(self, own: dict[str, str], of_other_homes: dict[str, str]) -> None:
        self.own = own
        """The part that this home saves."""
        self.all = ChainMap(own, of_other_homes)
        self._folders: set[str] | None = None
        """Every folder with a recorded path in it, once a move has needed them."""

    def around(self, path: str) -> list[str]:
        """Return the recorded paths that are this one or hold it, nearest first."""
        return [each for each in and_its_folders(path) if each in self.all] if self.all else []

    def of(self, path: str) -> list[str]:
        """Return what each of those makes of the path's origin. A nearer one may be left from an earlier file."""
        return [after_a_move(path, each, self.all[each]) for each in self.around(path)]

    def moved(self, path: str, to: str) -> dict[str, str]:
        """Return the entries at or beneath a path, as they are once it has been moved."""
        if self._folders is None:
            self._folders = {folder for each in self.all for folder in and_its_folders(os.path.dirname(each))}
        affected = self.all if path in self._folders else {path} & self.all.keys()
        return {after_a_move(each, path, to): self.all[each] for each in affected if is_within(each, path)}

    def add(self, entries: Mapping[str, str]) -> None:
        for path, origin in entries.items():
            self.own.pop(path, None)  # the latest come last
            self.own[path] = origin
            if self._folders is not None:
                self._folders.update(and_its_folders(os.path.dirname(path)))

    def forget_what_vanished_long_ago(self) -> None:
        if len(self.own) > VANISHED_PATHS_KEPT:
            for path in [path for path in self.own if not os.path.lexists(path)][:-VANISHED_PATHS_KEPT]:
                del self.own[path]


class MovedSecrets:
    """What all homes know. One workspace may lie inside another, and each home records only its own moves."""

    def __init__(self, root: str, settings: Settings) -> None:
        self._root, self._path = root, os.path.join(settings.team_home, _RECORD)
        paths = glob.glob(os.path.join(glob.escape(settings.state_folder), "workspaces", "*", _RECORD))
        others = [files.load_or_empty(path) for path in paths if os.path.realpath(path) != os.path.realpath(self._path)]
        self._saved = own = files.load_or_empty(self._path)

        def part(name: str) -> Origins:
            theirs = {path: origin for each in others for path, origin in each.get(name, {}).items()}
            return Origins(dict(own.get(name, {})), theirs)

        self.origins = part("origins")
        """Each moved secret, and each moved folder, since it may hold one."""
        self.cut_off = part("cut_off")
        """What a link with a secret's name led to until a move broke it."""
        self._roots: dict[str, str] = own.get("roots", {})
        """The path of each root folder in which secrets were moved, by that folder's identity."""
        for identity, path in self._roots.items():
            if path != root and are_same(identity, identity_of(root)):  # it has been renamed since
                for each in (self.origins, self.cut_off):
                    each.add({now: after_a_move(first, path, root) for now, first in each.moved(path, root).items()})

    def origin_of(self, path: str) -> str:
        """Return the path that something had before any approved move."""
        return next(iter(self.origins.of(path)), path)

    def save(self) -> None:
        """Write the record, unless nothing in it has changed."""
        parts = {"origins": dict(self.origins.own), "cut_off": dict(self.cut_off.own)}
        if any(entries != self._saved.get(name, {}) for name, entries in parts.items()):
            files.save_record(self._path, {**parts, "roots": {**self._roots, identity_of(self._root): self._root}})
            self._saved = parts
