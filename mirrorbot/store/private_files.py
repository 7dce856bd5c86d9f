"""A home's files that hold content: what was read, typed or paid for, and the browser's logins.

A home may be any folder, even a project's top. So these files are kept from other accounts and from git, and no
workspace shows them, whichever home they belong to.
"""

import glob
import itertools
import os
from collections.abc import Iterator
from contextlib import suppress
from fnmatch import fnmatchcase
from typing import NamedTuple

from mirrorbot.lib.errors import Failed
from mirrorbot.lib.git import Repository
from mirrorbot.lib.git_ignore import Rules, escaped
from mirrorbot.store import files, locks


class Group(NamedTuple):
    marker: str
    """The names are ours only in a folder that has this file. Elsewhere, a `state.json` is somebody else's."""
    names: tuple[str, ...]
    """Glob patterns. A project may have a `history` folder of its own, so only our files in it are listed."""


OF_AN_AGENT = Group(
    locks.STATE_LOCK,
    (
        *("state.json", "driver.log", ".mirror-*", "browser-profile", "tool-results", "mirror-agents"),
        *("history/????????T?????????-*", "history/transcript-?.json", "history/.mirror-*"),
    ),
)
OF_THE_DATABASE = Group(".mirror/mirror.db", (".mirror", ".mirror-*"))
OF_THE_COST_OPTIMIZER = Group("cost_state.json.d", ("cost_state.json.d", "cost_state.json", "cost_state.json.*"))
_GROUPS = (OF_AN_AGENT, OF_THE_DATABASE, OF_THE_COST_OPTIMIZER, Group("mirror-agents", ("mirror-agents",)))
_MAY_BE_SHARED = ("browser-profile", "tool-results")  # a project may have had such a folder before we wrote to it


def found_in(home: str) -> list[str]:
    """Return the paths of a home's private files, relative to the home."""
    return sorted({path for group in _groups_in(home) for path in _found_in(home, group)})


def to_move(home: str) -> tuple[list[str], list[str]]:
    """For a home that is being moved, return the paths to move with its database, and those to copy only."""
    found = [path for path in found_in(home) if path not in (".mirror", "state.json")]
    copied = [path for path in found if path in _MAY_BE_SHARED]
    staying = (*copied, OF_AN_AGENT.marker) if copied else ()  # the marker keeps them hidden from the model
    return [path for path in found if path not in staying], copied


def saved_work_in(home: str) -> list[str]:
    """Return the paths of a home's flows and saved functions. They are worth committing, and so are not hidden."""
    found = []
    for path in (*glob.glob("flows/*.json", root_dir=home), "functions.json"):
        with suppress(Failed):  # the file is another program's
            if files.load_record(os.path.join(home, path)):
                found.append(path)
    return found


def _groups_in(folder: str) -> list[Group]:
    return [group for group in _GROUPS if os.path.lexists(os.path.join(folder, group.marker))]


def protect(home: str, group: Group) -> None:
    """Hide a group's files from git and from other accounts. Call it before a command's first write.

    New files are private anyway, so the change of mode is for older ones.
    """
    with suppress(OSError):  # a home that cannot be written is reported by the write itself
        if repository := Repository.around(os.path.realpath(home)):
            _keep_from_git(os.path.realpath(home), group, repository)
    with suppress(OSError):
        if os.name == "posix" and os.stat(os.path.join(home, group.names[0])).st_mode & 0o077:
            for path in (os.path.join(home, name) for name in (*_found_in(home, group), group.marker)):
                if not os.path.islink(path):
                    os.chmod(path, os.stat(path).st_mode & 0o700)


def _keep_from_git(home: str, group: Group, repository: Repository) -> None:
    """List the group in `.git/info/exclude`, which unlike `.gitignore` is not part of the project."""
    rules = Rules.from_the_top(home, repository)
    missing = [name for name in group.names if not rules.excludes_file(name)]
    if missing:
        start = escaped(home.removeprefix(repository.top))
        lines = ["", "# Mirror Bot's runtime files", *(f"{start}/{name}" for name in missing), ""]
        os.makedirs(os.path.dirname(repository.exclude_file), exist_ok=True)
        with open(repository.exclude_file, "ab") as file:
            file.write(os.fsencode("\n".join(lines)))


def _found_in(home: str, group: Group) -> Iterator[str]:
    for folder in ("", "history"):
        with suppress(OSError):
            paths = [os.path.join(folder, name) for name in os.listdir(os.path.join(home, folder))]
            yield from (path for path in paths if any(fnmatchcase(path, name) for name in group.names))


class PrivateFiles:
    """Recognizes the private files of any home in or around a folder."""

    def __init__(self, root: str) -> None:
        self._root = root
        self._names: dict[str, list[str]] = {}

    def holds(self, path: str) -> bool:
        """Return whether a path, relative to the root, is a private file or lies in a private folder."""
        return any(map(self.is_one, itertools.accumulate(path.split("/"), "{}/{}".format)))

    def is_one(self, path: str) -> bool:
        folder, _, name = path.rpartition("/")
        if folder.rpartition("/")[2].lower() == "history" and self._matches(os.path.dirname(folder), f"history/{name}"):
            return True
        return self._matches(folder, name)

    def _matches(self, home: str, path: str) -> bool:
        return any(fnmatchcase(path.lower(), name.lower()) for name in self._names_in(home))

    def _names_in(self, folder: str) -> list[str]:
        if folder not in self._names:
            groups = _groups_in(os.path.join(self._root, folder))
            self._names[folder] = [name for group in groups for name in group.names]
        return self._names[folder]
