"""Record a run of moves, so that each secret stays secret: before the moves, and again after them."""

import os
from typing import NamedTuple

from .folder import FILE
from .tree import Change
from mirrorbot.store.moved_secrets import MovedSecrets, after_a_move, earlier_paths, is_in_any
from mirrorbot.store.secret_files import Secrets


class Move(NamedTuple):
    path: str
    to: str
    is_a_file: bool
    is_an_undo: bool


def among(changes: list[Change], root: str, are_undos: bool) -> list[Move]:
    """Return the moves in order, with absolute paths. A deletion and a new file with the same bytes count as one."""
    gone = {
        each.before.mark: each.path for each in changes if each.before and each.before.kind == FILE and not each.after
    }
    made = [(each.path, each.after) for each in changes if each.after and each.after.kind == FILE and not each.to]
    found = [
        *((gone[file.mark], path, True) for path, file in made if file.size and file.mark in gone),
        *((each.path, each.to, bool(each.before and each.before.kind == FILE)) for each in changes if each.to),
    ]
    return [
        Move(os.path.join(root, path), os.path.join(root, to), is_a_file, are_undos) for path, to, is_a_file in found
    ]


def note(secrets: Secrets, moves: list[Move]) -> None:
    """Call this before making the moves, so that a crash cannot hide one.

    Any link may break, so every target is recorded as cut off until `settle`.
    """
    record = secrets.moved
    record.cut_off.add({target: target for target in secrets.live_targets() if target not in record.cut_off.all})
    for move in moves:
        _follow(secrets, move)
    record.save()


def _follow(secrets: Secrets, move: Move) -> None:
    """Add the entries for a move's new path. Those for the old one stay, since the move may fail."""
    record = secrets.moved
    origins, cut_off = record.origins.moved(move.path, move.to), record.cut_off.moved(move.path, move.to)
    targets_left, targets_entered = (record.cut_off.around(os.path.dirname(path)) for path in (move.path, move.to))
    earlier = origins.pop(move.to, [])
    if move.is_an_undo and earlier[:1] == [move.to]:  # it becomes again what it was there
        if earlier[1:]:
            origins[move.to] = earlier[1:]
        if targets_entered and cut_off.get(move.to) == move.to and move.to not in earlier[1:]:
            del cut_off[move.to]  # the undone move made this entry, and the target's own covers the path again
    else:
        if not move.is_a_file or secrets.by_name(move.path) or cut_off or targets_left != targets_entered:
            origins[move.to] = [move.path, *_without_repeats(earlier_paths(move.path, record.origins))]
        for target in targets_left:
            cut_off.setdefault(move.to, after_a_move(move.path, target, record.cut_off.all[target]))
    for path in origins:
        record.retire_origins(path)
    record.origins.add(origins)
    record.cut_off.add(cut_off)


def _without_repeats(paths: list[str]) -> list[str]:
    """The original path stays last."""
    return [*dict.fromkeys(paths[:-1]), *paths[-1:]]


def settle(secrets: Secrets, moves: list[Move]) -> None:
    """After the moves, retire the entries of paths that they have emptied, and drop the targets that links reach."""
    record, cut_off = secrets.moved, secrets.moved.cut_off.own
    left, undone = {move.path for move in moves}, {move.path for move in moves if move.is_an_undo}
    reached = set(secrets.live_targets()) if cut_off else set()
    for now, first in list(cut_off.items()):
        if is_in_any(now, left) and not os.path.lexists(now):
            record.former_cut_off.add({now: cut_off.pop(now)})
        elif is_in_any(now, reached) and is_in_any(first, reached) and not _was_moved_into(reached, now, record):
            del cut_off[now]
    for path in [path for path in record.origins.own if is_in_any(path, undone) and not os.path.lexists(path)]:
        record.retire_origins(path)
    record.save()


def _was_moved_into(targets: set[str], path: str, record: MovedSecrets) -> bool:
    """Whether an undo could take this path out of the targets again, so that a secret there needs its own entry."""
    return any(is_in_any(os.path.dirname(moved), targets) for moved in record.origins.around(path))
