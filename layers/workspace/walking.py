"""Go through the workspace's names, within bounds, leaving out what git ignores and Mirror Bot's own files."""

import itertools
import os
from collections import deque
from collections.abc import Collection, Iterator
from contextlib import suppress
from typing import NamedTuple

from .folder import Folder, joined
from .guard import Guard
from .mirror.manifest import ENVIRONMENT_MARKERS
from .mirroring import active_draft, folder_in_use, mirror_of
from mirrorbot.lib.git_ignore import Rules
from mirrorbot.lib.globs import Glob
from mirrorbot.lib.settings import Settings
from mirrorbot.plugin.context import Context

# Listed by name, but only entered when asked for.
_DEPENDENCY_FOLDERS = ("node_modules", "__pycache__", ".venv", "venv")


class Found(NamedTuple):
    path: str
    is_folder: bool
    size: int | None
    """None for anything but a regular file, which is also the only kind with a time."""
    modified: float = 0


def walk_in(s: Context, most: int) -> "Walk":
    """Return a walk through the folder that file commands work in."""
    mounted = mirror_of(s).copy.manifest.stand_ins if active_draft(s) else []
    return Walk(s.settings, most, folder_in_use(s), mounted)


class Walk:
    def __init__(self, settings: Settings, most: int, folder: Folder, mounted: Collection[str] = ()) -> None:
        """`most` bounds the names that are looked at, so that a huge folder costs no more than a large one.

        `mounted` are the workspace's files for which a mirror has only an empty stand-in.
        """
        self._mounted, self._real = set(mounted), Folder(settings.workspace or "")
        self._settings, self._folder, self._guard = settings, folder, Guard(settings)
        self._left, self.is_complete = most, True
        self.ignored: list[Found] = []
        """What git's rules have left out. A folder stands for all that it holds."""

    def beneath(self, start: str, deep: bool = True, glob: Glob | None = None) -> Iterator[Found]:
        """Yield the paths breadth first. A link is never followed, and a folder that cannot be read counts as empty."""
        # Even for a mirror, since a program could make its git rules name any file to read.
        root = self._settings.workspace or ""
        waiting = deque([(start, Rules.of(os.path.normpath(os.path.join(root, start)), root, self._settings.get))])
        while waiting and self.is_complete:
            path, rules = waiting.popleft()
            rules = rules if path == start else rules.inside(os.path.basename(path))
            for found in self._entries(path):
                name = os.path.basename(found.path)
                if name == ".git" or self._guard.is_private(found.path):
                    continue
                if rules.hides(name, found.is_folder):
                    self.ignored.append(found)
                    continue
                yield found
                if deep and found.is_folder and ((glob and glob.names(name)) or not self._has_dependencies(found.path)):
                    waiting.append((found.path, rules))

    def folder_with(self, path: str) -> Folder:
        return self._real if path in self._mounted else self._folder

    def _has_dependencies(self, folder: str) -> bool:
        markers = (os.path.join(self._folder.root, folder, name) for name in ENVIRONMENT_MARKERS)
        return os.path.basename(folder) in _DEPENDENCY_FOLDERS or any(map(os.path.lexists, markers))

    def _entries(self, path: str) -> list[Found]:
        listed = []
        with suppress(OSError), self._folder.scanning(path) as entries:
            for entry in itertools.islice(entries, self._left):
                with suppress(FileNotFoundError):
                    found = Found(joined(path, entry.name), entry.is_dir(follow_symlinks=False), None)
                    if found.path in self._mounted and (node := self._real.glance(found.path)):
                        found = found._replace(size=node.size, modified=node.modified / 1e9)
                    elif entry.is_file(follow_symlinks=False):
                        facts = entry.stat(follow_symlinks=False)
                        found = found._replace(size=facts.st_size, modified=facts.st_mtime)
                    listed.append(found)
            self.is_complete = next(entries, None) is None
        self._left -= len(listed)
        return sorted(listed)
