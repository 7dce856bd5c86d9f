"""Turn the paths that have changed in the mirror into a review's changes, in an order that can be run."""

import bisect
import os
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

from . import plan
from .access import Access
from .flagged import Flags
from .folder import FILE, FOLDER, LARGEST_HASHED, SPECIAL, Node, ancestors_of, same
from .mirror import Changes, Copy
from .mirror.history import LARGEST_WITH_STAND_INS, has_a_stand_in
from .mirror.manifest import GONE, SECRET
from .mirror.scanning import is_folder, mode_in
from .open_files import Writers
from .packs import Changed, Pack
from .tree import Change, Tree
from mirrorbot.lib.user_files import MIB

CREATE, EDIT, MOVE, DELETE = "create", "edit", "move", "delete"
_UNUSUAL_FOLDERS, _FLAGGED, _OTHERS, _EMPTIED_FOLDERS, _INTO_VACATED_PATHS = range(5)  # the order of a review
MAX_HOLES = 64 * MIB
_TOO_LARGE = "the changes are larger in all than MIRROR_COPY_MB"


@dataclass(slots=True)
class Difference:
    action: str
    path: str
    changes: list[Change]
    to: str = ""
    obstacle: str = ""
    obeyed_by: str | None = None
    acl: Access | None = None
    """A new file's ACL. Without it, the file's mode would open it to the whole group."""


class Differences:
    def __init__(self, copy: Copy, found: Changes, tree: Tree, pack: Pack, room: int) -> None:
        """`tree` is a fresh model of the workspace. Up to `room` bytes of new content go into the `pack`."""
        self._copy, self._found, self._tree, self._pack, self._room = copy, found, tree, pack, room
        self._flags, self._writers = Flags(copy.real.root, copy.git), Writers(copy.files, is_private=True)
        self._left, self._bytes_to_read = set(found.paths), room + copy.manifest.size
        self.offered: dict[str, str] = {}
        """Each path that differs, with what the workspace will have there, as the manifest keeps it."""
        self.still_open: set[str] = set()
        """The files that a started program is still writing. They are left for a later review."""

    def in_order(self) -> list[Difference]:
        moves = [*self._moved_folders(), *self._moved_stand_ins(), *self._left_behind()]
        self._offer_what_moves({each.path: each.to for each in moves if each.to})
        singles = [each for path in self._found.paths if path in self._left and (each := self._at(path))]
        everything = [*moves, *self._with_moves([part for each in singles for part in self._split(each)])]
        everything = [each for each in everything if self._put_into_the_pack(each)]
        needed = {
            folder for each in everything if each.action != DELETE for folder in ancestors_of(each.to or each.path)
        }
        everything = [each for each in everything if not (each.path in needed and self._is_a_usual_folder(each))]
        for each in everything:
            each.obeyed_by = self._flags.of(each.to or each.path) or self._flags.of(each.path)
        vacated = {each.path for each in everything if each.action in (DELETE, MOVE)}
        return sorted(everything, key=lambda each: _place_of(each, vacated))

    # Moves that need no reading

    @cached_property
    def _new_folders(self) -> dict[int, str]:
        """The mirror's new folders by their signatures, which a move does not change."""
        now, before = self._found.now, self._found.before
        return {now[path]: path for path in self._found.paths if is_folder(now, path) and path not in before}

    def _moved_folders(self) -> Iterator[Difference]:
        """Yield the folders that moved whole. Moving one also takes along what the mirror lacks, such as a secret."""
        found, new = self._found, self._new_folders
        for path in found.paths if new else ():
            to = new.get(found.before.get(path, 0)) if path in self._left and path not in found.now else None
            if not (to and self._is_free(to) and (node := self._tree.glance(path)) and node.kind == FOLDER):
                continue
            olds, news = self._beneath(path), self._beneath(to)
            is_whole = [(each[len(path) :], found.before.get(each)) for each in olds] == [
                (each[len(to) :], found.now.get(each)) for each in news
            ]
            if olds and is_whole and not any(map(self._flags.of, news)):
                self._take(path, to, *olds, *news)
                self.offered.update(dict.fromkeys([path, *olds], GONE))
                yield Difference(MOVE, path, [Change(path, node, node, to)], to)

    def _moved_stand_ins(self) -> Iterator[Difference]:
        """Yield moves for the mounted files whose folders have moved.

        A mounted file cannot itself be moved or deleted, and its empty stand-in is never offered.
        """
        found = self._found
        gone = {
            found.before[path]: path
            for path in self._copy.manifest.stand_ins
            if path in self._left and path in found.before
        }
        for to in found.paths if gone else ():
            if to in self._left and (path := gone.get(found.now.get(to, 0))):
                self._take(to)
                if (node := self._tree.node(path)) and self._is_free(to):
                    yield Difference(MOVE, path, [Change(path, node, node, to)], to)
        self._take(*(path for path in gone.values() if path not in found.now))

    def _left_behind(self) -> Iterator[Difference]:
        """Yield the changes for secrets and dependency folders whose parent is gone, but has not moved whole.

        A secret follows a parent that was renamed. A dependency folder is moved or deleted, as it was in the mirror.
        """
        manifest, kept = self._copy.manifest, set(self._found.kept.values())
        for path in sorted({*manifest.left_out_as(SECRET), *kept}.difference(manifest.stand_ins)):
            parent, _, name = path.rpartition("/")
            if parent not in self._left or is_folder(self._found.now, parent) or path not in manifest.real:
                continue
            with suppress(OSError):
                if not (node := self._tree.node(path)):
                    continue
                if path in kept:
                    to = self._moved_dependencies.get(path)
                else:
                    to = f"{folder}/{name}" if (folder := self._new_name_of(parent)) else None
                if to:
                    if self._is_free(to) and (path in kept or to not in self._found.now):
                        yield Difference(MOVE, path, [Change(path, node, node, to)], to)
                elif path in kept and not any(each.startswith(f"{path}/") for each in manifest.left_out):
                    removal = self._tree.removal(path)
                    if not plan.too_much(len(removal), sum(each.before.size for each in removal if each.before)):
                        yield Difference(DELETE, path, removal)

    @cached_property
    def _moved_dependencies(self) -> dict[str, str]:
        """Where each dependency folder has moved. A new one may get its signature, so a file in it must agree too."""
        now, before, kept = self._found.now, self._found.before, self._found.kept
        holders = {now[path]: folder for path, folder in kept.items() if path in now and not is_folder(now, path)}
        pairs = ((folder, holders[before[path]]) for path, folder in kept.items() if before.get(path) in holders)
        return {folder: to for folder, to in pairs if before.get(folder) == now[to]}

    def _new_name_of(self, folder: str) -> str | None:
        """Return where a folder has moved. A new one may get a deleted one's signature, so a name must agree too."""
        if not (to := self._new_folders.get(self._found.before.get(folder, 0))):
            return None
        keeps_a_name = any(to + path[len(folder) :] in self._found.now for path in self._beneath(folder))
        return to if keeps_a_name or os.path.basename(to) == os.path.basename(folder) else None

    def _offer_what_moves(self, moves: dict[str, str]) -> None:
        """Record what these moves take along, so that it is not copied again over a program's newer dependencies."""
        manifest, starts = self._copy.manifest, tuple(f"{path}/" for path in moves)
        for path, signature in manifest.real.items() if moves else ():
            if f"{path}/".startswith(starts) and path not in manifest.left_out:
                moved = next(each for each in (*ancestors_of(path), path) if each in moves)
                self.offered[moves[moved] + path[len(moved) :]] = str(signature)

    def _beneath(self, folder: str) -> list[str]:
        paths = self._found.paths
        return paths[bisect.bisect_left(paths, f"{folder}/") : bisect.bisect_left(paths, f"{folder}0")]  # 0 follows /

    def _take(self, *paths: str) -> None:
        self._left.difference_update(paths)
        self.offered.update(dict.fromkeys(paths, ""))

    def _is_free(self, path: str) -> bool:
        return not self._tree.glance(path) and self._has_a_place(path)

    def _has_a_place(self, path: str) -> bool:
        return all(not (node := self._tree.glance(folder)) or node.kind == FOLDER for folder in ancestors_of(path))

    # One path

    def _at(self, path: str) -> Difference | None:
        try:
            if not self._may_read(path):
                self._take(path)
                return Difference(EDIT, path, [], obstacle=_TOO_LARGE)
            before, after = self._tree.node(path), self._in_the_mirror(path)
            is_as_it_was = self._are_same(path, before, path, after)
        except OSError as error:
            self._take(path)
            return Difference(EDIT, path, [], obstacle=f"it cannot be read: {error.strerror}")
        if before and after and before.kind == after.kind == FOLDER:
            was = self._found.before
            has_new_mode = is_folder(was, path) and mode_in(was, path) != after.mode
            after = before._replace(mode=before.mode & ~0o077 | after.mode & 0o077) if has_new_mode else before
            is_as_it_was = same(before, after)
        if is_as_it_was or (not before and after and after.kind == SPECIAL):  # the socket of an ended server
            return None
        change = Change(path, before, after)
        if after and after.kind == FILE and self._writers.objection(Change(path, after, after)):
            self.still_open.add(path)
            return None
        self.offered[path] = after.fingerprint if after else GONE
        action = DELETE if not after else EDIT if before else CREATE
        return Difference(action, path, [change], obstacle=self._obstacle(change))

    def _may_read(self, path: str) -> bool:
        """Whether the file may be hashed.

        Reading stops once more has been read than new and moved files could add up to.
        """
        node = self._copy.files.glance(path) if path in self._found.now else None
        size = node.size if node and node.size <= LARGEST_HASHED else 0
        self._bytes_to_read -= size
        return not size or self._bytes_to_read >= 0

    def _are_same(self, path: str, node: Node | None, in_the_mirror: str, other: Node | None) -> bool:
        """Compare two files, by content if they are large.

        A large file's node has only its size and time, which the parts of one archive can share.
        """
        if not (node and node.kind == FILE and node.size > LARGEST_HASHED and same(node, other)):
            return same(node, other)
        with self._copy.real.open(path) as ours, self._copy.files.open(in_the_mirror) as theirs:
            return all(ours.read(MIB) == theirs.read(MIB) for _ in range(0, node.size, MIB))

    def _in_the_mirror(self, path: str) -> Node | None:
        """Return the mirror's node for a path, without the set-user-ID and similar bits."""
        node = self._copy.files.node(path) if path in self._found.now else None
        if node and node.kind == FOLDER:
            return Node(FOLDER, node.mode & 0o777 | 0o700)
        return node and node._replace(mode=node.mode & 0o777)

    def _obstacle(self, change: Change) -> str:
        before, after = change.before, change.after
        if reason := self._copy.conflict(change.path):
            return reason
        if after and after.kind == SPECIAL:
            return f"it is a {SPECIAL}"
        if after and after.kind == FILE and not after.mode & 0o400:
            return "it would be unreadable, so this could not be undone"
        if self._copy.git and after and after.kind == FILE and 0 < after.size <= LARGEST_WITH_STAND_INS:
            with self._copy.files.open(change.path) as file:
                if has_a_stand_in(file.read(LARGEST_WITH_STAND_INS)):
                    return "git has written the line that stands in for a secret, and not the real file"
        if after and after.size > MAX_HOLES:
            with self._copy.files.open(change.path) as file:
                if after.size - os.fstat(file.fileno()).st_blocks * 512 > MAX_HOLES:
                    return "it is a sparse file, which would fill the disk"
        if before and before.size > plan.MAX_BYTES:
            return f"undo keeps no file of over {plan.MAX_BYTES // MIB} MiB"
        return ""

    @staticmethod
    def _split(each: Difference) -> list[Difference]:
        """Split a change from a file to a folder, or the reverse, into a deletion and a creation."""
        change = each.changes[0] if each.changes else None
        if not (change and change.before and change.after):
            return [each]
        if (change.before.kind == FOLDER) == (change.after.kind == FOLDER):
            return [each]
        return [
            Difference(DELETE, each.path, [change._replace(after=None)], obstacle=each.obstacle),
            Difference(CREATE, each.path, [change._replace(before=None)], obstacle=each.obstacle),
        ]

    def _with_moves(self, singles: list[Difference]) -> list[Difference]:
        """Pair each deleted file with a new one that has its bytes, and if possible its name or its date."""
        sources = [each for each in singles if each.action == DELETE and _is_movable(each.changes[0].before)]
        targets = [
            each for each in singles if each.action != DELETE and each.changes and _is_movable(each.changes[0].after)
        ]
        targets = [each for each in targets if sources and self._can_take_a_move(each.path)]
        moves, paired = [], set()
        for likeness in (_by_name_and_date, _by_date, _by_bytes):
            waiting = defaultdict[object, list[Difference]](list)
            for each in reversed(sources):
                if id(each) not in paired:
                    waiting[likeness(each.path, each.changes[0].before)].append(each)
            for target in (each for each in targets if id(each) not in paired):
                key, after = likeness(target.path, target.changes[0].after), target.changes[0].after
                candidates = waiting[key] if key else []
                for at in reversed(range(len(candidates))):
                    if self._are_same(candidates[at].path, candidates[at].changes[0].before, target.path, after):
                        source = candidates.pop(at)
                        paired.update([id(source), id(target)])
                        moves.append(self._move(source, target))
                        break
        return [*moves, *(each for each in singles if id(each) not in paired)]

    def _can_take_a_move(self, path: str) -> bool:
        return self._has_a_place(path) and not ((node := self._tree.glance(path)) and node.kind == FOLDER)

    def _move(self, source: Difference, target: Difference) -> Difference:
        """Join a deletion and a new file into a move.

        A move onto another file is a write and then a deletion, so that neither path is ever without its bytes.
        """
        node = source.changes[0].before
        if target.action == EDIT:
            changes, obstacle = [*target.changes, *source.changes], target.obstacle or source.obstacle
        else:  # no copy is kept, so its size does not matter
            changes = [Change(source.path, node, node, target.path)]
            obstacle = self._copy.conflict(source.path) or self._copy.conflict(target.path) or ""
        return Difference(MOVE, source.path, changes, target.path, obstacle)

    def _put_into_the_pack(self, each: Difference) -> bool:
        """Copy the new bytes out of the programs' reach. Return False if they are still changing."""
        change = each.changes[0] if each.changes else None
        if not (change and change.after and change.after.kind == FILE) or change.to:
            return True
        size = change.after.size + (change.before.size if change.before else 0)
        if size > self._room and not each.obstacle:
            each.obstacle = _TOO_LARGE
        if each.obstacle and change.after.size > min(LARGEST_HASHED, self._room):
            return True
        with suppress(Changed, FileNotFoundError):
            each.changes[0] = change._replace(
                new_copy=f"@{self._pack.add(self._copy.files, change.path, change.after)}"
            )
            self._room -= size
            if not change.before and change.after.mode & 0o070 & ~(change.after.mode << 3):
                acl = self._copy.files.access(change.path).only_its_acl()
                each.acl = acl if acl.attributes else None
            return True
        for path in filter(None, (each.path, each.to)):
            self.still_open.add(path)
            self.offered.pop(path, None)
        return False

    def _is_a_usual_folder(self, each: Difference) -> bool:
        """Whether this creates a folder with the default mode, as writing a file into it would do anyway."""
        node = each.changes[0].after if each.action == CREATE and not each.obstacle else None
        return bool(
            node
            and node.kind == FOLDER
            and self._has_a_place(each.path)
            and node.mode == self._tree.usual_mode(each.path, True)
        )


def _is_movable(node: Node | None) -> bool:
    return bool(node and node.kind not in (FOLDER, SPECIAL))


def _by_bytes(path: str, node: Node | None) -> tuple[object, ...] | None:
    """Return a key that matches by content, or None for an empty file, since two empty files are unrelated."""
    return (node.fingerprint,) if node and node.size else None


def _by_date(path: str, node: Node | None) -> tuple[object, ...] | None:
    return node and (node.fingerprint, node.modified)


def _by_name_and_date(path: str, node: Node | None) -> tuple[object, ...] | None:
    return node and (node.fingerprint, node.modified, path.rpartition("/")[2])


def _place_of(each: Difference, vacated: set[str]) -> tuple[int, int, str]:
    """Return the sort key. Folders with a call of their own precede their files; what needs a path vacated is last."""
    change, path = each.changes[0] if each.changes else None, each.to or each.path
    if change and change.removes_a_folder:
        return _EMPTIED_FOLDERS, -path.count("/"), path
    if each.action != DELETE and not vacated.isdisjoint([*ancestors_of(path), path]):
        return _INTO_VACATED_PATHS, 0, path
    if (
        each.action == CREATE
        and change
        and change.after
        and change.after.kind == FOLDER
        and change.after.mode & 0o077 != 0o055
    ):
        return _UNUSUAL_FOLDERS, 0, path
    return _FLAGGED if each.obeyed_by else _OTHERS, 0, path
