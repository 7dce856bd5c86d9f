"""Find the files that a glob matches."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cache

from mirrorbot.data.text import brief, counted, first_few
from mirrorbot.lib import globs
from mirrorbot.lib.errors import BadInput
from mirrorbot.lib.git_ignore import Rules
from mirrorbot.lib.settings import Settings
from mirrorbot.store.private_files import PrivateFiles
from mirrorbot.store.secret_files import Secrets

MOST_NAMED = 20
_HIDDEN = (".", "~$")  # the second starts the lock file of a document that is open in Office


class Finder:
    """The files go to the model without review, so secret ones are skipped unless the person has typed their names."""

    def __init__(self, settings: Settings, root: str) -> None:
        self.root, self._secrets, self._private_files = root, Secrets(root, settings), PrivateFiles(root)
        self._variables = settings.get
        self._skipped: dict[str, None] = {}
        self._ignored: dict[str, None] = {}
        self._in_capitals: dict[str, None] = {}

    def files(self, pattern: str) -> list[str]:
        """Return the sorted matches, relative to the root. An existing name is taken literally, even with `[`."""
        pattern, root = os.path.expanduser(pattern), self.root
        if "\0" in pattern:
            return []
        if os.path.isfile(whole := os.path.join(root, pattern)):
            return [os.path.relpath(whole, root)]
        paths = self._matching(pattern)
        start = os.path.normpath(folder_named_by(re.split(globs.WILDCARD, pattern)[0], root))
        paths = self._without_ignored(paths, start) if pattern.endswith("*") else paths
        require_within(paths, [root, start], root)
        if ending := re.search(r"\*(\.[a-z0-9]+)$", pattern):  # scanners and cameras write `.PDF` and `.JPG`
            others = self._matching(pattern.removesuffix(ending[1]) + ending[1].upper())
            self._in_capitals.update(dict.fromkeys(path for path in others if path not in paths))
        wanted = self.without_secrets(paths) if globs.has_wildcards(pattern) else paths
        if paths and not wanted:
            raise BadInput(f"{brief(pattern, 200)} matches nothing to send: {self.warnings[0]}")
        return wanted

    def _matching(self, pattern: str) -> list[str]:
        try:
            found = {
                path
                for choice in globs.choices(pattern)
                for path in _matches(os.sep if os.path.isabs(choice) else self.root, globs.pieces(choice))
            }
        except ValueError as error:
            raise BadInput(str(error)) from None
        return sorted((os.path.relpath(path, self.root) for path in found if os.path.isfile(path)), key=_natural_order)

    def without_secrets(self, paths: list[str]) -> list[str]:
        secret = {path: None for path in paths if self._is_ours(path) or self._is_secret(path)}
        self._skipped.update(secret)
        return [path for path in paths if path not in secret]

    def _without_ignored(self, paths: list[str], start: str) -> list[str]:
        """Drop the files that git ignores, unless it ignores them all: then they must be what the person meant."""

        @cache
        def rules_in(folder: str) -> Rules:
            if len(folder) <= len(start):
                return Rules.of(folder, os.path.commonpath([folder, self.root]), self._variables)
            return rules_in(os.path.dirname(folder)).inside(os.path.basename(folder))

        def is_ignored(path: str) -> bool:
            folder, name = os.path.split(os.path.normpath(os.path.join(self.root, path)))
            return rules_in(folder).hides(name, is_folder=False)

        ignored = dict.fromkeys(filter(is_ignored, paths))
        if len(ignored) == len(paths):
            return paths
        self._ignored.update(ignored)
        return [path for path in paths if path not in ignored]

    @property
    def warnings(self) -> list[str]:
        reasons = (
            (self._skipped, "as secret or as Mirror Bot's own"),
            (self._ignored, "that git ignores"),
            (self._in_capitals, "whose ending is in capitals"),
        )
        return [
            f"skipped {counted(len(paths), 'file')} {why}: {_first_names(list(paths))}; "
            "to send one, type its name in full"
            for paths, why in reasons
            if paths
        ]

    def _is_secret(self, path: str) -> bool:
        return self._secrets.include(path) or self._secrets.is_behind_a_link(path)

    def _is_ours(self, path: str) -> bool:
        return self._private_files.holds(os.path.relpath(os.path.realpath(os.path.join(self.root, path)), self.root))


def _first_names(paths: list[str]) -> str:
    return ", ".join(first_few([brief(path, 100) for path in paths], MOST_NAMED))


def folder_named_by(start: str, root: str) -> str:
    return os.path.join(root, os.path.dirname(os.path.expanduser(start)))


def require_within(paths: list[str], folders: list[str], root: str) -> None:
    """Refuse a path that a link or a cell leads out of `folders`, since files go to the model without review."""
    allowed = tuple(os.path.join(os.path.realpath(folder), "") for folder in folders)
    for path in paths:
        if not os.path.realpath(os.path.join(root, path)).startswith(allowed):
            raise BadInput(f"{brief(path, 200)} leads outside the folder; to send it all the same, name it in full")


def _natural_order(path: str) -> tuple[str, str]:
    """Return a sort key by which 2 comes before 10."""
    return re.sub(r"[0-9]+", lambda number: number[0].zfill(20), path), path


def _matches(start: str, pieces: list[str]) -> Iterator[str]:
    """Yield the matching paths. A wildcard skips hidden names, and `**` also skips node_modules and follows no link."""
    if not pieces:
        yield start
        return
    piece, *rest = pieces
    if piece == "**":
        for folder, inner, _ in os.walk(start):
            inner[:] = [name for name in inner if not name.startswith(".") and name != "node_modules"]
            yield from _matches(folder, rest or ["*"])
    elif piece.isascii() and not globs.has_wildcards(piece):
        yield from _matches(os.path.join(start, piece), rest)
    else:
        with suppress(OSError):
            for name in os.listdir(start):
                if globs.fits(piece, name) and (piece.startswith(_HIDDEN) or not name.startswith(_HIDDEN)):
                    yield from _matches(os.path.join(start, name), rest)
