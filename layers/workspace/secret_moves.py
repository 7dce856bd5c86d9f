"""Record a run of moves, so that each secret stays secret: before the moves, and again after them."""

import os
from typing import NamedTuple

from .folder import FILE
from .tree import Change
from mirrorbot.store.moved_secrets import after_a_move, is_in_any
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
    record.origins.forget_what_vanished_long_ago()
    record.cut_off.forget_what_vanished_long_ago()
    record.cut_off.add({target: target for target in secrets.live_targets() if target not in record.cut_off.all})
    for move in moves:
        _follow(secrets, move)
    record.save()


def _follow(secrets: Secrets, move: Move) -> None:
    """Add the entries for a move's new path. Those for the old one stay, since the move may fail."""
    record = secrets.moved
    origins, targets = record.origins.moved(move.path, move.to), record.cut_off.moved(move.path, move.to)
    earlier = origins.pop(move.to, [])
    if earlier[:1] == [move.to]:  # it goes back, so it is again what it was there
        if earlier[1:]:
            origins[move.to] = earlier[1:]
    else:
        old_targets, new_targets = (record.cut_off.around(os.path.dirname(path)) for path in (move.path, move.to))
        if not move.is_a_file or secrets.by_name(move.path) or targets or old_targets != new_targets:
            origins[move.to] = _without_repeats([move.path, *record.earlier_paths_of(move.path)])
        # What was brought into a target, and only moves about in it, may still go back as it came.
        if old_targets and not (earlier and old_targets == new_targets):
            targets.setdefault(move.to, after_a_move(move.path, old_targets[0], record.cut_off.all[old_targets[0]]))
    record.origins.add(origins)
    record.cut_off.add(targets)


def _without_repeats(paths: list[str]) -> list[str]:
    """Keep the latest path first, and the original last."""
    return [*dict.fromkeys(paths[:-1]), paths[-1]]


def settle(secrets: Secrets, moves: list[Move]) -> None:
    """After the moves, forget the paths that they have emptied, and the targets that links still reach."""
    record, targets, origins = secrets.moved, secrets.moved.cut_off.own, secrets.moved.origins.own
    left, undone = {move.path for move in moves}, {move.path for move in moves if move.is_an_undo}
    reached = set(secrets.live_targets()) if targets else set()

    def is_reached(now: str, first: str) -> bool:
        # What was brought into a target may go back, and a secret in it then needs its own entry.
        may_go_back = any(is_in_any(os.path.dirname(each), reached) for each in record.origins.around(now))
        return is_in_any(now, reached) and is_in_any(first, reached) and not may_go_back

    for now, first in list(targets.items()):
        if (is_in_any(now, left) and not os.path.lexists(now)) or is_reached(now, first):
            del targets[now]
    for path in [path for path in origins if is_in_any(path, undone) and not os.path.lexists(path)]:
        del origins[path]
    record.save()
