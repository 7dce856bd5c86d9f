"""Go through the workspace's names, within bounds, leaving out what .gitignore names. Git itself is never started."""

import itertools
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from fnmatch import fnmatchcase

from .folder import Folder, joined, parent_of
from mirrorbot.hints import NamedTuple

# Listed by name, but only entered when asked for.
_HEAPS = (".git", "node_modules", "__pycache__", ".venv", "venv")
MAX_RULES, LARGEST_IGNORE_FILE = 2000, 200_000


class Found(NamedTuple):
    path: str
    is_folder: bool
    size: int | None
    """Of a regular file."""


class _Rule(NamedTuple):
    base: str
    pattern: str
    folders_only: bool
    ignores: bool


def matches(pattern: str, path: str) -> bool:
    """As in .gitignore: with no slash a pattern is for the name alone, and `**` stands for any folders."""
    if "/" not in pattern:
        return fnmatchcase(path.rpartition("/")[2], pattern)
    parts, reached = path.split("/"), {0}
    for piece in pattern.removeprefix("./").strip("/").split("/"):
        if piece == "**" and reached:
            reached = set(range(min(reached), len(parts) + 1))
        else:
            reached = {at + 1 for at in reached if at < len(parts) and fnmatchcase(parts[at], piece)}
    return len(parts) in reached


class Walk:
    def __init__(self, folder: Folder, most: int, hidden: tuple[str, ...] = ()) -> None:
        """`most` bounds the names that are looked at, so that a huge folder costs no more than a large one."""
        self._folder, self._left, self._hidden = folder, most, hidden
        self.is_complete = True

    def beneath(self, start: str, deep: bool = True) -> Iterator[Found]:
        """Shallow names first. A link is never followed, and a folder that cannot be read counts as empty."""
        waiting = deque([(start, self._rules_above(start))])
        while waiting and self.is_complete:
            path, rules = waiting.popleft()
            rules = [*rules, *self._rules_in(path)][-MAX_RULES:]
            for found in self._entries(path):
                if found.path not in self._hidden and not _is_ignored(found, rules):
                    yield found
                    if deep and found.is_folder and found.path.rpartition("/")[2] not in _HEAPS:
                        waiting.append((found.path, rules))

    def _entries(self, path: str) -> list[Found]:
        listed = []
        with suppress(OSError), self._folder.scanning(path) as entries:
            for entry in itertools.islice(entries, self._left):
                with suppress(FileNotFoundError):
                    size = entry.stat(follow_symlinks=False).st_size if entry.is_file(follow_symlinks=False) else None
                    listed.append(Found(joined(path, entry.name), entry.is_dir(follow_symlinks=False), size))
            self.is_complete = next(entries, None) is None
        self._left -= len(listed)
        return sorted(listed)

    def _rules_above(self, path: str) -> list[_Rule]:
        return [*self._rules_above(parent_of(path)), *self._rules_in(parent_of(path))] if path else []

    def _rules_in(self, path: str) -> list[_Rule]:
        try:
            with self._folder.open(joined(path, ".gitignore")) as file:
                lines = file.read(LARGEST_IGNORE_FILE).decode("utf-8-sig", "surrogateescape").splitlines()
        except OSError:
            return []
        patterns = [line.rstrip() for line in lines if line.strip() and not line.startswith("#")]
        return [
            _Rule(path, _glob_of(pattern), pattern.endswith("/"), not pattern.startswith("!")) for pattern in patterns
        ]


def _glob_of(line: str) -> str:
    """`folder/**` means what is in the folder, not the folder itself."""
    pattern = line.removeprefix("!").removesuffix("/").replace("\\", "")
    return pattern + "/*" if pattern.endswith("/**") else pattern


def _is_ignored(found: Found, rules: list[_Rule]) -> bool:
    for rule in reversed(rules):  # the last one that matches decides
        within = found.path[len(rule.base) :].lstrip("/")
        if (found.is_folder or not rule.folders_only) and matches(rule.pattern, within):
            return rule.ignores
    return False
