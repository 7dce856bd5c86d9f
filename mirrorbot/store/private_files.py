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
    """Where this stands, the names are ours. Elsewhere, a `state.json` is somebody else's."""
    names: tuple[str, ...]
    """As globs. A project may have a `history` folder of its own, which we then share."""


OF_AN_AGENT = Group(
    locks.OF_THE_STATE,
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
    """The paths, from the home, of those that it has."""
    return sorted({path for group in _groups_in(home) for path in _found_in(home, group)})


def to_move(home: str) -> tuple[list[str], list[str]]:
    """For a home that moves: the paths that go with its database, and those that are only copied."""
    found = [path for path in found_in(home) if path not in (".mirror", "state.json")]
    copied = [path for path in found if path in _MAY_BE_SHARED]
    staying = (*copied, OF_AN_AGENT.marker) if copied else ()  # the marker keeps them hidden from the model
    return [path for path in found if path not in staying], copied


def saved_work_in(home: str) -> list[str]:
    """The paths of its flows and saved functions. These are worth committing, and so are not hidden."""
    found = []
    for path in (*glob.glob("flows/*.json", root_dir=home), "functions.json"):
        with suppress(Failed):  # another program's
            found += [path] if files.load_record(os.path.join(home, path)) else []
    return found


def _groups_in(folder: str) -> list[Group]:
    return [group for group in _GROUPS if os.path.lexists(os.path.join(folder, group.marker))]


def protect(home: str, group: Group) -> None:
    """Before a command's first write. New files are private anyway; this also closes those that are not."""
    with suppress(OSError):  # a home that cannot be written is reported by the write itself
        if repository := Repository.around(os.path.realpath(home)):
            _keep_from_git(os.path.realpath(home), group, repository)
    with suppress(OSError):
        if os.name == "posix" and os.stat(os.path.join(home, group.names[0])).st_mode & 0o077:
            for path in (os.path.join(home, name) for name in (*_found_in(home, group), group.marker)):
                if not os.path.islink(path):
                    os.chmod(path, os.stat(path).st_mode & 0o700)


def _keep_from_git(home: str, group: Group, repository: Repository) -> None:
    """Through `.git/info/exclude`, which is no part of the project, as its `.gitignore` is."""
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
    """Those of any home in or around a folder."""

    def __init__(self, root: str) -> None:
        self._root = root
        self._names: dict[str, list[str]] = {}

    def holds(self, path: str) -> bool:
        """Whether a path from the root is one of them, or lies in one."""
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
