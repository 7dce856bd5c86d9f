"""An in-memory model of the workspace, loaded as it is looked at, on which changes can be tried without making them."""

import os
import unicodedata
from collections.abc import Iterator
from typing import NamedTuple

from .folder import FILE, FOLDER, LINK, Folder, Node, joined, parent_of, same, shown
from mirrorbot import Json
from mirrorbot.lib.errors import Refused

MAX_LINKS = 40


class Change(NamedTuple):
    """A change of `path` from `before` to `after`; or with `to`, a move that leaves it as it is."""

    path: str
    before: Node | None
    after: Node | None
    to: str = ""
    old_copy: str = ""
    """In the history: the file that holds the content of `before`, once it has been kept."""
    new_copy: str = ""
    """The same for `after`, when that is being restored."""

    @classmethod
    def of(cls, saved: Json) -> "Change":
        before, after = (saved.get(key) and Node(*saved[key]) for key in ("before", "after"))
        if saved.get("to"):
            return cls(saved["path"], before, before, saved["to"])
        return cls(saved["path"], before, after, "", saved.get("old_copy", ""), saved.get("new_copy", ""))

    def as_json(self) -> Json:
        fields = self._replace(after=None) if self.to else self
        return {key: value for key, value in zip(self._fields, fields, strict=True) if value}

    @property
    def removes_a_folder(self) -> bool:
        return bool(self.before and self.before.kind == FOLDER and self.after is None)

    def reversed(self) -> "Change":
        if self.to:
            return Change(self.to, self.before, self.after, self.path)
        return Change(self.path, self.after, self.before, new_copy=self.old_copy)


class _Entry:
    __slots__ = ("children", "data", "node", "origin")

    def __init__(self, node: Node, origin: str | None, data: bytes | None = None) -> None:
        self.node, self.data = node, data
        self.origin = origin
        """Its path in the real folder, if it is there."""
        self.children: dict[str, _Entry | None] = {}


class Tree:
    def __init__(self, root: str, known_as: str | None = None) -> None:
        """A mirror is `known_as` its workspace, in absolute paths and links."""
        self.folder, self._root, self._known_as = Folder(root), _Entry(Node(FOLDER), ""), known_as or root

    def resolve(self, given: str, follow: bool = True) -> str:
        """A path as the model wrote it, with its links resolved; the last one only if `follow`."""
        try:
            if 0 in os.fsencode(given) or len(given) > 4096:
                raise ValueError
        except ValueError:
            raise Refused(f"{shown(given[:200])} is not a possible path") from None
        parts: list[str] = []
        waiting, links = self._parts_of(given, given, parts), 0
        while waiting:
            if (part := self._as_stored(parts, waiting.pop())) == "..":
                if not parts:
                    raise _outside(given)
                parts.pop()
            elif (node := self.glance("/".join([*parts, part]))) and node.kind == LINK and (follow or waiting):
                if (links := links + 1) > MAX_LINKS:
                    raise Refused(f"{shown(given)} leads through links that go in a circle")
                waiting += self._parts_of(node.mark, given, parts)
            else:
                parts.append(part)
        return "/".join(parts)

    def glance(self, path: str) -> Node | None:
        entry = self._entry(path)
        return entry.node if entry else None

    def node(self, path: str) -> Node | None:
        entry = self._entry(path)
        if entry and entry.node.kind == FILE and not entry.node.mark and entry.origin is not None:
            entry.node = self.folder.node(entry.origin) or entry.node
        return entry.node if entry else None

    def read(self, path: str, limit: int) -> bytes:
        entry = self._entry(path)
        assert entry
        if entry.origin is None:
            return entry.data or b""
        with self.folder.open(entry.origin) as file:
            return file.read(limit)

    def names(self, path: str) -> list[str]:
        entry = self._entry(path)
        assert entry
        known = {name for name, child in entry.children.items() if child}
        real = [] if entry.origin is None else self.folder.names(entry.origin)
        return sorted(known.union(name for name in real if name not in entry.children))

    def beneath(self, path: str) -> Iterator[str]:
        """The path and all that it holds, each folder before its contents."""
        waiting = [path]
        while waiting:
            yield (path := waiting.pop())
            if (node := self.glance(path)) and node.kind == FOLDER:
                waiting += [joined(path, name) for name in reversed(self.names(path))]

    def usual_mode(self, path: str, of_folder: bool) -> int:
        """Return the mode that the system would give a new file or folder there."""
        origin = None
        while origin is None:  # find the nearest folder that really exists
            path = parent_of(path)
            origin = self.origin(path)
        mask = os.umask(0o077)  # the only way to read it is to set it
        os.umask(mask)
        inherited = self.folder.access(origin).inherited_mode
        return (0o777 if of_folder else 0o666) & (~mask if inherited is None else inherited)

    def missing_folders(self, change: Change) -> list[Change]:
        """Return the changes that make the missing parent folders, outermost first."""
        made, path = [], parent_of(change.to or change.path)
        while change.after and path and self.glance(path) is None:
            made.append(Change(path, None, Node(FOLDER, self.usual_mode(path, of_folder=True))))
            path = parent_of(path)
        return made[::-1]

    def misfit(self, change: Change) -> str | None:
        """Why a change cannot be made as it was planned."""
        target = change.to or change.path
        while target := parent_of(target):
            if (parent := self.glance(target)) and parent.kind != FOLDER:
                return f"{shown(target)} is a {parent.kind}, not a folder"
        now = self.node(change.path)
        if not same(now, change.before):
            fate = "is gone" if now is None else "has changed" if change.before else "has appeared"
            return f"{shown(change.path)} {fate}"
        if change.to and self.glance(change.to):
            return f"{shown(change.to)} exists, so {shown(change.path)} cannot go there"
        if now and now.kind == FOLDER and change.after is None and self.names(change.path):
            return f"{shown(change.path)} is not empty"
        return None

    def make(self, change: Change, data: bytes | None = None) -> None:
        """Make a change in memory only. `data` is a file's new content."""
        for folder in self.missing_folders(change):
            self.make(folder)
        entry = self._entry(change.path)
        if change.to:
            self._place(change.path, None)
            self._place(change.to, entry)
        elif entry and change.after and entry.node.kind == change.after.kind == FOLDER:
            entry.node = change.after
        else:
            self._place(change.path, change.after and _Entry(change.after, None, data))

    def removal(self, path: str) -> list[Change]:
        """The changes that delete a path: its contents first, once any read-only folder has been opened."""
        opening, removing = [], []
        for each in self.beneath(path):
            node = self.node(each)
            if node and node.kind == FOLDER and node.mode & 0o700 != 0o700:
                opened = node._replace(mode=node.mode | 0o700)
                opening.append(Change(each, node, opened))
                node = opened
            removing.append(Change(each, node, None))
        return opening + removing[::-1]

    def origin(self, path: str) -> str | None:
        """Return where a path is in the real folder, before the moves that were tried here."""
        entry = self._entry(path)
        return entry.origin if entry else None

    def _as_stored(self, parents: list[str], name: str) -> str:
        """Return a name as the folder spells it, since a letter and its accent may be one character or two."""
        if name.isascii():
            return name
        forms = (name, unicodedata.normalize("NFC", name), unicodedata.normalize("NFD", name))
        return next((form for form in forms if self.glance("/".join([*parents, form]))), name)

    def _entry(self, path: str) -> _Entry | None:
        entry: _Entry | None = self._root
        for name in path.split("/") if path else ():
            if entry is None or entry.node.kind != FOLDER:
                return None
            if name not in entry.children and entry.origin is not None:
                node = self.folder.glance(origin := joined(entry.origin, name))
                entry.children[name] = node and _Entry(node, origin)
            entry = entry.children.get(name)
        return entry

    def _place(self, path: str, entry: _Entry | None) -> None:
        parent = self._entry(parent_of(path))
        assert parent
        parent.children[path.rpartition("/")[2]] = entry

    def _parts_of(self, path: str, given: str, so_far: list[str]) -> list[str]:
        """Split a path into its parts, last first. An absolute path clears `so_far`, to start again from the root."""
        if os.path.isabs(path):
            if not f"{path}/".startswith(os.path.join(self._known_as, "")):
                raise _outside(given)
            path = path[len(self._known_as) :]
            so_far.clear()
        return [part for part in reversed(path.split("/")) if part not in ("", ".")]


def _outside(given: str) -> Refused:
    return Refused(f'{shown(given)} leads outside the workspace; give a path inside it, such as "docs/a.txt"')
