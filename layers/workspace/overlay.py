"""Read what a program changed out of its overlay's upper folder."""

import itertools
import os
import stat
from contextlib import suppress

from . import plan
from .access import Access
from .folder import FILE, FOLDER, SPECIAL, Folder, Node, joined, same, shown
from .guard import Guard
from .open_files import Writers
from .tree import Change, Tree

# Editors, shells and agents run what these say, later and outside any sandbox. file.write may change them, with a diff.
_RUN_LATER = (
    ".vscode",
    ".idea",
    ".claude",
    ".mcp.json",
    ".envrc",
    ".bashrc",
    ".zshrc",
    ".profile",
    ".gitconfig",
    ".gitmodules",
    "agents.md",
)
_PACKAGES = ("node_modules", "site-packages")  # many ship such files by accident, and nothing obeys them there


class TooMuch(Exception):
    pass


class Overlay:
    def __init__(self, upper: str, root: str, guard: Guard, began: int) -> None:
        """`began`: when the program was started, in nanoseconds."""
        self.upper, self._tree, self._guard, self._began = Folder(upper), Tree(root), guard, began
        self.changes: list[Change] = []
        self.objections: list[str] = []
        """If there is any, no change may be applied: the rest could be half of a move."""
        self._writers = Writers(self._tree.folder)
        self._old_bytes = 0
        self._last: list[Change] = []
        self._read_all()

    def _read_all(self) -> None:
        waiting = [("", False)]
        while waiting:
            folder, is_opaque = waiting.pop()
            names = self.upper.names(folder)
            for name in sorted(set(self._tree.names(folder)) - set(names)) if is_opaque else ():
                self._remove(joined(folder, name))
            for path in (joined(folder, name) for name in names):
                if self._read(path):
                    waiting.append((path, is_opaque or self._is_opaque(path)))
        for change in reversed(self._last):  # a folder is closed only once all that it holds is in place
            self._add(change)

    def _read(self, path: str) -> bool:
        """Whether it is a folder to be gone into."""
        place = os.path.join(self.upper.root, path)
        found = os.lstat(place)
        if stat.S_ISCHR(found.st_mode) and found.st_rdev == 0:  # how an overlay says "deleted"
            self._remove(path)
            return False
        if stat.S_ISREG(found.st_mode) or stat.S_ISDIR(found.st_mode):
            os.chmod(place, found.st_mode & 0o777 | (0o700 if stat.S_ISDIR(found.st_mode) else 0o400))
        new, old = self.upper.node(path), self._tree.node(path)
        assert new
        if new.kind == SPECIAL and old is None:  # the socket of a process that has ended
            return False
        new = new._replace(mode=found.st_mode & 0o777)  # no set-user-ID bit leaves the sandbox
        if old and (old.kind == FOLDER) != (new.kind == FOLDER):
            self._remove(path)
            old = self._tree.node(path)
        if new.kind != FOLDER:
            if not same(old, new):
                self._add(Change(path, old, new))
            return False
        new = new._replace(modified=0)  # a new folder, not one that is being restored
        opened = new._replace(mode=new.mode | 0o700)
        if not same(old, opened) and not self._add(Change(path, old, opened)):
            return bool(old and old.kind == FOLDER)
        self._last += [] if same(opened, new) else [Change(path, opened, new)]
        return True

    def _remove(self, path: str) -> None:
        for count, _ in enumerate(self._tree.beneath(path)):
            self._require_room(count)
        for change in self._tree.removal(path) if self._tree.glance(path) else ():
            self._add(change)

    def _add(self, change: Change) -> bool:
        if change.path.endswith("-shm") and self._writers.objection(change):
            return False  # a live database's index, which even a reader writes to, and which holds no data
        if reason := self._objection(change):
            self.objections.append(reason)
            return False
        self._tree.make(change)
        self.changes.append(change)
        self._old_bytes += change.before.size if change.before and change.before.kind == FILE else 0
        self._require_room(0)
        return True

    def _objection(self, change: Change) -> str | None:
        parts = itertools.takewhile(lambda part: part not in _PACKAGES, change.path.casefold().split("/"))
        if not set(_RUN_LATER).isdisjoint(parts):
            return f"{shown(change.path)} is obeyed by other programs, so only file.write may change it"
        if any(node and node.kind == SPECIAL for node in (change.before, change.after)):
            return f"{shown(change.path)} is a {SPECIAL}"
        if change.after and ~change.after.mode & (0o500 if change.after.kind == FOLDER else 0o400):
            return f"{shown(change.path)} would be unreadable, so this could not be undone"
        if reason := self._writers.objection(change):
            return reason
        if (
            _is_file(change.before)
            and os.lstat(os.path.join(self._tree.folder.root, change.path)).st_ctime_ns > self._began
        ):
            return f"{shown(change.path)} was changed by someone else while the program ran"
        return self._guard.objection(change.path) or self._tree.misfit(change)

    def access(self) -> dict[str, Access]:
        """For each new file that has an ACL, without which its mode would open it to the whole group."""
        made = (each.path for each in self.changes if _is_file(each.after) and not each.before)
        found = {path: self.upper.access(path) for path in made}
        return {path: access.only_its_acl() for path, access in found.items() if access.only_its_acl().attributes}

    def _is_opaque(self, path: str) -> bool:
        """A folder that was deleted and made again hides all that the old one held."""
        with suppress(OSError):
            return os.getxattr(os.path.join(self.upper.root, path), "user.overlay.opaque") == b"y"
        return False

    def _require_room(self, more: int) -> None:
        if too_much := plan.too_much(len(self.changes) + more, self._old_bytes):
            raise TooMuch(too_much)


def _is_file(node: Node | None) -> bool:
    return node is not None and node.kind == FILE
