"""Record a run of moves, so that each secret stays secret: before the moves, and again after them."""

import os
from typing import NamedTuple

from .folder import FILE
from .tree import Change
from mirrorbot.store.moved_secrets import MovedSecrets, after_a_move, and_its_folders, is_within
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
        targets = _targets_after(record, move)
        goes_behind_a_link = not targets and bool(record.cut_off.around(move.to))
        origins = record.origins.moved(move.path, move.to)
        if secrets.by_name(move.path) or not move.is_a_file or goes_behind_a_link:
            origins[move.to] = _origin_to_keep(secrets, move)
        record.cut_off.add(targets)
        record.origins.add(origins)
    record.save()


def _targets_after(record: MovedSecrets, move: Move) -> dict[str, str]:
    """Return the new entries for the targets that a move takes along, or takes something out of."""
    entries = record.cut_off.moved(move.path, move.to)
    for target in record.cut_off.around(os.path.dirname(move.path)):
        if not _goes_back(record, move, target):
            entries.setdefault(move.to, after_a_move(move.path, target, record.cut_off.all[target]))
    return entries


def _goes_back(record: MovedSecrets, move: Move, target: str) -> bool:
    """Whether an undo returns something that was brought into a link's target from outside."""
    origin = record.origin_of(move.to)
    is_return = move.is_an_undo and record.origins.all.get(move.path) == origin
    return is_return and not is_within(origin, record.origin_of(target))


def _origin_to_keep(secrets: Secrets, move: Move) -> str:
    """Return the original path, unless only a name that it has been given since is a secret's."""
    first, of_the_new_path = secrets.moved.origin_of(move.path), secrets.moved.origin_of(move.to)
    if move.is_an_undo and (first == of_the_new_path or (first == move.to and secrets.is_a_secret_place(first))):
        return of_the_new_path
    return move.path if secrets.is_a_secret_place(move.path) and not secrets.is_a_secret_place(first) else first


def settle(secrets: Secrets, moves: list[Move]) -> None:
    """After the moves, forget the paths that they have emptied, and the targets that links still reach."""
    record, targets, origins = secrets.moved, secrets.moved.cut_off.own, secrets.moved.origins.own
    touched = {path for move in moves for path in (move.path, move.to)}
    undone = {move.path for move in moves if move.is_an_undo}
    reached = set(secrets.live_targets()) if targets else set()

    def is_reached(now: str, first: str) -> bool:
        # A folder that was brought into a target is ordinary again after an undo, so its secrets keep their entries.
        is_in_a_newcomer = any(
            _is_in(os.path.dirname(each), reached) for each in record.origins.around(os.path.dirname(now))
        )
        return _is_in(now, reached) and _is_in(first, reached) and not is_in_a_newcomer

    for now, first in list(targets.items()):
        if (_is_in(now, touched) and not os.path.lexists(now)) or is_reached(now, first):
            del targets[now]
    for path in [path for path in origins if _is_in(path, undone) and not os.path.lexists(path)]:
        del origins[path]
    record.save()


def _is_in(path: str, places: set[str]) -> bool:
    return not places.isdisjoint(and_its_folders(path))
