"""Apply a review's commits to the person's repository, and take them back with `undo`.

Their objects wait in a folder of the review's, which git has checked. Approving one moves a branch and brings the index
along. It touches no file, since file changes have calls of their own.
"""

import os
from functools import cached_property
from typing import NamedTuple

from . import applying
from .caching import cached
from .git import BRANCHES, HEAD, Git, as_lines, commit_of, short
from mirrorbot import Failed, Json, Refused
from mirrorbot.plugin.context import Approving, Context
from mirrorbot.store.records import Event

KEY = "mirror.git"  # in a call's record, and in its event
HOLDS = "mirror.holds"  # in a commit's record: the numbers of the calls for the files that it changes
STAGED = "mirror.staged"  # in a commit's record: what the person had staged for those paths when it was shown


class Move(NamedTuple):
    """A move of a branch between two commits, or of HEAD between two branches. None means that there is no branch."""

    ref: str
    old: str | None
    new: str | None
    spare: str = ""
    """The new branch to use instead, if this one has moved meanwhile."""
    needs: str = ""
    """An earlier commit of the same review, which cannot be struck out without this one."""
    entries: dict[str, list[str | None]] | None = None
    """Each path's index entry before and after. It is set once the move has been made on the current branch."""

    def reversed(self) -> "Move":
        entries = None if self.entries is None else {path: pair[::-1] for path, pair in self.entries.items()}
        return Move(self.ref, self.new, self.old, entries=entries)

    def in_words(self) -> str:
        if self.ref == HEAD:
            return f"switch from {short(self.old)} to {short(self.new)}"
        if not self.new:
            return f"remove the branch {short(self.ref)}, with its commit {short(self.old)}"
        return f"move the branch {short(self.ref)} from {short(self.old) or 'nothing'} to {short(self.new)}"


class Refs:
    """An in-memory copy of the repository's branches, on which moves can be tried."""

    def __init__(self, git: Git) -> None:
        self.git, self.landed = git, set[str]()
        self.values: dict[str, str | None] = {**git.refs()}

    @classmethod
    def of(cls, s: Context) -> "Refs":
        if not (git := Git.of(s.settings)):
            raise Refused("the folder is no longer in a git repository, or git is not installed")
        return cls(git)

    @cached_property
    def busy(self) -> set[str]:
        return self.git.busy_branches()

    def fitted(self, move: Move) -> Move:
        """Return the move, redirected to its spare branch if need be. Raises Refused if it cannot be made."""
        if not (reason := self.misfit(move)):
            return move
        if move.spare and self.values.get(move.spare) in (None, move.old):
            return Move(move.spare, self.values.get(move.spare), move.new)
        raise Refused(reason)

    def make(self, move: Move) -> None:
        self.values[move.ref] = move.new
        self.landed.add(move.new or "")

    def misfit(self, move: Move) -> str | None:
        """Why the move cannot be made as it is."""
        name = short(move.ref)
        if self.values.get(move.ref) != move.old:
            return "another branch is checked out by now" if move.ref == HEAD else f"the branch {name} has moved"
        if not self.busy.isdisjoint([move.old, move.new] if move.ref == HEAD else [move.ref]):
            return f"{'that branch' if move.ref == HEAD else name} is in use by a merge or another worktree"
        if move.ref == HEAD and move.entries is None and not commit_of({**self.values, HEAD: move.new}, HEAD):
            return f"there is no branch {short(move.new)}"
        if not move.new and move.entries is None and self.values[HEAD] == move.ref:
            return f"the branch {name} is checked out"
        return None


def recheck(s: Approving) -> None:
    if not s.is_rehearsal:  # `run` looks once more
        return
    refs = cached(s.scratch, "refs", lambda: Refs.of(s))
    move = Move(*s.item[KEY])
    if move.needs and move.needs not in refs.landed:
        raise Refused(f"it builds on the commit {short(move.needs)}, which is struck out")
    if struck := set(s.item.get(HOLDS, ())) - {call.number for call in s.calls_to_run}:
        held = s.approved.calls[min(struck) - 1]
        raise Refused(f"this commit holds call {held.number} ({held.preview.title}), which is struck out")
    refs.make(refs.fitted(move))


def run(s: Approving, folder: str | None, undoes: Event | None = None) -> str:
    """Make the current call's move. `folder` is the review's. Return a note if it went on another branch."""
    refs, planned = Refs.of(s), Move(*s.item[KEY])
    git, move = refs.git, refs.fitted(planned)
    entries = _entries_for(move, refs, git.with_objects_in(folder) if folder else git, s.item.get(STAGED, {}))
    move = Move(move.ref, move.old, move.new, entries=entries)
    if entries and os.path.exists(lock := os.path.join(git.folder, "index.lock")):
        raise Failed(f"another git command is running, or has left {lock} behind")
    applying.add_event(s, s.approved.calls[s.call_number - 1], lambda: {"changes": [], KEY: move}, undoes)
    s.outside()
    if folder and move.ref != HEAD:
        _take_objects(refs, folder, move.new or "")
    _set(git, move)
    git.stage({path: after for path, (_, after) in (entries or {}).items()})
    if move.ref == planned.ref:
        return ""
    return f"{short(planned.ref)} has moved, so this is on the new branch {short(move.ref)}"


def _take_objects(refs: Refs, folder: str, commit: str) -> None:
    """Copy the objects that this commit needs from the review's folder into the repository."""
    span = as_lines([commit, *(f"^{id}" for id in set(refs.values.values()) if id and "/" not in id)])
    start = os.path.join(folder, "approved")
    name = refs.git.with_objects_in(folder).run("pack-objects", "--quiet", "--revs", "--local", start, data=span)
    refs.git.run("unpack-objects", "-q", data=f"{start}-{name.decode().strip()}.pack")


def _entries_for(move: Move, refs: Refs, git: Git, shown_with: Json) -> dict[str, list[str | None]] | None:
    """Return the index entries to change, or None if the move does not affect what is checked out.

    Whatever the person has staged since the preview is kept.
    """
    if move.ref not in (HEAD, refs.values[HEAD]):
        return None
    staged = git.index()
    if move.entries is not None:
        return {path: pair for path, pair in move.entries.items() if staged.get(path) == pair[0]}
    old, new = (commit_of(values, HEAD) for values in (refs.values, {**refs.values, move.ref: move.new}))
    before, after = git.changes_between(new, old), git.changes_between(old, new)
    untouched = (path for path in after if staged.get(path) in (before[path], shown_with.get(path, before[path])))
    intended = git.intended(old)  # an undo would stage these as empty files
    return {path: [None if path in intended else staged.get(path), after[path]] for path in untouched}


def _set(git: Git, move: Move) -> None:
    why = ("-m", "Mirror Bot: approved")
    if (move.new or "").startswith(BRANCHES):
        git.run("symbolic-ref", *why, HEAD, move.new or "")
    elif move.ref == HEAD:
        git.run("update-ref", *why, "--no-deref", HEAD, move.new or "")
    elif move.new:
        git.run("update-ref", *why, move.ref, move.new, move.old or "")
    else:
        git.run("update-ref", *why, "-d", move.ref, move.old or "")
