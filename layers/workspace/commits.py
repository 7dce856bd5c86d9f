"""Commits on their way from the mirror into the person's repository, and back out with `undo`.

Their objects wait in a folder of the review's, which git has checked. Approving one moves a branch and brings the index
along. It touches no file, since those have calls of their own.
"""

import hashlib
import os
import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from functools import cached_property
from typing import NamedTuple

from . import applying
from .flagged import Flags
from .folder import FILE, Folder, first_few, shown
from .git import BRANCHES, HEAD, Git, commit_of, short
from .mirror import Mirror, Sandbox
from .mirror.history import LARGEST_WITH_STAND_INS, has_a_stand_in, sizes_of, small_objects
from .mirror.repository import GitNews
from .text import LARGEST_TEXT
from mirrorbot import Failed, Json, Preview, Refused
from mirrorbot.data.text import clip, counted, first_line
from mirrorbot.plugin.commands import CHANGES
from mirrorbot.plugin.context import Approving, Context
from mirrorbot.store.records import Event

MOST_CALLS, MOST_BRANCHES = 50, 20  # the last call of a longer line of commits stands for all the rest
MOST_COMPARED = 200  # files of a commit, with their own calls
LONGEST_MESSAGES, LONGEST_PATCH, LARGEST_LISTING = 20_000, 100_000, 4_000_000
KEY = "mirror.git"  # in a call's record, and in its event
HOLDS = "mirror.holds"  # in a commit's record: the numbers of the calls for the files that it changes
STAGED = "mirror.staged"  # there too: what the person had staged for those paths, when it was shown


class Move(NamedTuple):
    """A branch goes from one commit to another, where None is no branch; or HEAD from one branch to another."""

    ref: str
    old: str | None
    new: str | None
    spare: str = ""
    """The new branch to use instead, if this one has moved meanwhile."""
    needs: str = ""
    """An earlier commit of the same review, which cannot be struck out without this one."""
    entries: dict[str, list[str | None]] | None = None
    """Once it has been made on the current branch: each path's entry in the index, before and after."""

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
    """A picture of the repository's branches, on which moves can be tried."""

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
        """The move as it can be made now. Raises Refused if it cannot."""
        if not (reason := self._misfit(move)):
            return move
        if move.spare and self.values.get(move.spare) in (None, move.old):
            return Move(move.spare, self.values.get(move.spare), move.new)
        raise Refused(reason)

    def make(self, move: Move) -> None:
        self.values[move.ref] = move.new
        self.landed.add(move.new or "")

    def _misfit(self, move: Move) -> str | None:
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


class Incoming:
    """The commits and branches that programs have made, as a review's calls."""

    def __init__(self, mirror: Mirror, box: Sandbox, news: GitNews, folder: str) -> None:
        """Raises Failed if git does not accept them."""
        assert mirror.copy.git
        self._git, self._news = mirror.copy.git.with_objects_in(folder), news
        self._refs, self._flags = Refs(mirror.copy.git), Flags(mirror.copy.real.root, mirror.copy.git)
        self._paths: dict[str, list[str]] = {}
        self._copy = mirror.copy
        self.shown_apart: Collection[str] = ()
        """The files whose changes have calls of their own."""
        self._known = sorted({id for id in news.refs_before.values() if "/" not in id})
        if len(news.branches) > MOST_BRANCHES:
            raise Failed(f"more than {MOST_BRANCHES} branches have changed")
        os.makedirs(os.path.join(folder, "objects/pack"), exist_ok=True)
        if news.branches:
            pack = os.path.join(folder, "incoming.pack")
            span = [*news.branches.values(), *(f"^{id}" for id in self._known)]
            mirror.pack_commits(box, span, pack)
            self._git.run("index-pack", "--stdin", "--strict", data=pack)
            os.unlink(pack)
            self._require_no_stand_in(span)

    def _require_no_stand_in(self, span: list[str]) -> None:
        listing = self._git.run("rev-list", "--objects", "--stdin", data="\n".join([*span, ""]).encode())
        paths = dict(re.findall(r"(?m)^(\w+) (.+)$", os.fsdecode(listing)))
        for id, content in small_objects(self._git, sizes_of(self._git, paths), LARGEST_WITH_STAND_INS):
            if has_a_stand_in(content):
                raise Failed(f"{shown(paths[id])} would be committed with the line that stands in for a secret")

    def paths_in(self, move: Move) -> list[str]:
        """Those of the workspace that a commit of this review changes."""
        return self._paths.get(move.new or "", [])

    def staged_for(self, move: Move) -> dict[str, str | None]:
        paths = (self._git.prefix + path for path in self.paths_in(move))
        return {path: self._staged.get(path) for path in paths}

    @cached_property
    def _staged(self) -> dict[str, str]:
        return self._git.index()

    def _require_a_sane_tree(self, commit: str) -> None:
        """A few small trees, each named many times in the next, can stand for more paths than any memory holds."""
        most = 4 * sum(len(path) + 1 for path in self._staged) + LARGEST_LISTING
        if len(self._git.run("ls-tree", "-r", "-t", "--name-only", commit, limit=most)) > most:
            raise Failed(f"{short(commit)} has too many files")

    def calls(self) -> Iterator[tuple[Json, Preview, Move]]:
        news = self._news
        for ref, tip in sorted(news.branches.items()):
            self._git.text("rev-parse", "--verify", f"{tip}^{{commit}}")
            self._require_a_sane_tree(tip)
            yield from self._of_a_branch(ref, tip)
        old, new = news.refs_before[HEAD], news.refs.get(HEAD, "")
        if new != old and new.startswith(BRANCHES) and self._refs.values.get(new) == news.refs.get(new) is not None:
            move = Move(HEAD, old, new)
            if not self._leaves_the_workspace(commit_of(self._refs.values, HEAD), news.refs[new]):
                yield {"cmd": "review.branch", "branch": short(new)}, Preview(move.in_words(), effect=CHANGES), move

    def _of_a_branch(self, ref: str, tip: str) -> Iterator[tuple[Json, Preview, Move]]:
        old, spare = self._news.refs_before.get(ref), f"{BRANCHES}mirror-{short(tip)}"
        if why := self._why_not_onto(ref, old, tip):
            ref, old = spare, None
        stops = [old] if old else [*self._known, *self._refs.landed - {""}]
        span = "".join([f"{tip}\n", *(f"^{id}\n" for id in stops if "/" not in id)]).encode()
        listing = self._git.run("rev-list", "--first-parent", "--reverse", "--parents", "--stdin", data=span)
        lines = [line.split() for line in listing.decode().splitlines()]
        base = old or (lines[0][1] if lines and len(lines[0]) > 1 else None)
        # A first parent of an early commit may lie before the branch, if that was merged into another.
        is_a_line = not old or (lines and lines[0][1:2] == [old])
        steps = [line[0] for line in lines[:-1] if is_a_line][: MOST_CALLS - 1]
        needs = ""
        for commit in (*steps, tip):
            if commit != tip:
                self._require_a_sane_tree(commit)
            move = Move(ref, old, commit, "" if ref == spare else spare, needs)
            if lines:
                command = {"cmd": "review.commit", "commit": commit, "branch": short(ref)}
                yield command, self._preview(move, base, why), move
            else:
                title = f"make the branch {short(ref)}, at {short(tip)}{why and f' ({why})'}"
                yield {"cmd": "review.branch", "branch": short(ref)}, Preview(title, effect=CHANGES), move
            self._refs.make(move)
            base = old = needs = commit

    def _why_not_onto(self, ref: str, old: str | None, tip: str) -> str:
        name = short(ref)
        if ref == HEAD:
            return "no branch is checked out"
        if self._git.text("check-ref-format", "--normalize", ref, ok=(0, 1)) != ref or name.startswith("-"):
            return "git does not allow the name of its branch"
        if self._refs.values.get(ref) != old or ref in self._refs.busy:
            return f"{name} has moved meanwhile, or is in use"
        if old and self._git.text("merge-base", old, tip, ok=(0, 1)) != old:
            return f"it would rewrite {name}"
        if self._refs.values[HEAD] == ref and self._leaves_the_workspace(old, tip):
            return "it changes files outside the workspace"
        return ""

    def _leaves_the_workspace(self, old: str | None, new: str) -> bool:
        prefix = self._git.prefix
        return bool(prefix) and not all(path.startswith(prefix) for path in self._git.changes_between(old, new))

    def _preview(self, move: Move, base: str | None, why: str) -> Preview:
        git, new = self._git, move.new or ""
        span, trees = [new, *([f"^{base}"] if base else [])], [base or git.empty_tree, new]
        count = int(self._git.text("rev-list", "--count", *span))
        subject = first_line(self._cut(LONGEST_MESSAGES, "log", "-1", "--format=%s", new))
        messages = self._cut(LONGEST_MESSAGES, "log", "--format=%h by %an <%ae>%n%w(0,4,4)%B", *span)
        before, after = git.changes_between(new, base), git.changes_between(base, new)
        paths = self._paths[new] = [path.removeprefix(git.prefix) for path in after]
        above = [path for path in list(after)[:MOST_COMPARED] if self._is_shown_apart(path, before[path], after[path])]
        options = ("diff-tree", "-r", "-M", "--no-ext-diff", "--no-textconv")
        patch = self._cut(LONGEST_PATCH, *options, "--stat=72", *trees)
        if len(above) < len(after):
            others = (":/", *(f":(top,exclude,literal){path}" for path in above))
            patch += f"\n{self._cut(LONGEST_PATCH, *options, '-p', *trees, '--', *others)}"
        patch += f"\nThe changes to {counted(len(above), 'file')} are exactly those above." if above else ""
        flagged = [shown(path) for path in paths if self._flags.of(path)]
        what = f"commit {short(new)}" if count == 1 else f"{counted(count, 'commit')} up to {short(new)}"
        onto = (
            short(move.ref) if move.old or self._refs.values[HEAD] == move.ref else f"the new branch {short(move.ref)}"
        )
        title = f"{what} on {onto}: {clip(subject, 100)}" + (f" ({why})" if why else "")
        title += f" (WARNING: other tools obey {', '.join(first_few(flagged, 5))})" if flagged else ""
        remarks = (
            [f"If {short(move.ref)} has moved by then, it goes on the new branch {short(move.spare)}."]
            if move.old and move.spare
            else []
        )
        remarks += ["Your git hooks have not run."] if git.hooks() else []
        remarks += ["It is not signed."] if git.config.get("commit.gpgsign") == "true" else []
        return Preview(title, "\n".join([messages, *remarks, patch]).strip(), "diff", CHANGES)

    def _is_shown_apart(self, path: str, before: str | None, after: str | None) -> bool:
        """Whether the commit changes a file from what the folder has to what the mirror has, as its own call does."""
        inner = path.removeprefix(self._git.prefix)
        if not (path.startswith(self._git.prefix) and inner in self.shown_apart):
            return False
        is_sha1 = len(self._git.empty_tree) == 40
        return (before, after) == tuple(_entry_of(each, inner, is_sha1) for each in (self._copy.real, self._copy.files))

    def _cut(self, limit: int, *arguments: str) -> str:
        output = self._git.run(*arguments, limit=limit)
        return output[:limit].decode(errors="replace").rstrip() + (
            "\n[the rest is left out]" if len(output) > limit else ""
        )


def _entry_of(folder: Folder, path: str, is_sha1: bool) -> str | None:
    """Return a file as git's index would have it; None if there is none, and "" if that is not known."""
    with suppress(OSError):
        if not (node := folder.glance(path)):
            return None
        if node.kind == FILE and node.size <= LARGEST_TEXT:
            with folder.open(path) as file:
                blob = b"blob %d\0%s" % (node.size, file.read(node.size))
            id = hashlib.new("sha1" if is_sha1 else "sha256", blob).hexdigest()
            return f"{'100755' if node.mode & 0o100 else '100644'} {id}"
    return ""


def recheck(s: Approving) -> None:
    if not s.is_rehearsal:  # `run` looks once more
        return
    refs: Refs = s.scratch.get("refs") or s.scratch.setdefault("refs", Refs.of(s))
    move = Move(*s.item[KEY])
    if move.needs and move.needs not in refs.landed:
        raise Refused(f"it builds on the commit {short(move.needs)}, which is struck out")
    if struck := set(s.item.get(HOLDS, ())) - {call.number for call in s.calls_to_run}:
        held = s.approved.calls[min(struck) - 1]
        raise Refused(f"this commit holds call {held.number} ({held.preview.title}), which is struck out")
    refs.make(refs.fitted(move))


def run(s: Approving, folder: str | None, undoes: Event | None = None) -> str:
    """`folder` is the review's. Returns a word on anything unexpected."""
    refs, planned = Refs.of(s), Move(*s.item[KEY])
    git, move = refs.git, refs.fitted(planned)
    entries = _entries_for(move, refs, git.with_objects_in(folder) if folder else git, s.item.get(STAGED, {}))
    move = Move(move.ref, move.old, move.new, entries=entries)
    if entries and os.path.exists(lock := os.path.join(git.folder, "index.lock")):
        raise Failed(f"another git command is at work, or has left {lock} behind")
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
    """Only those that this commit needs."""
    span = "".join([f"{commit}\n", *(f"^{id}\n" for id in set(refs.values.values()) if id and "/" not in id)]).encode()
    start = os.path.join(folder, "approved")
    name = refs.git.with_objects_in(folder).run("pack-objects", "--quiet", "--revs", "--local", start, data=span)
    refs.git.run("unpack-objects", "-q", data=f"{start}-{name.decode().strip()}.pack")


def _entries_for(move: Move, refs: Refs, git: Git, shown_with: Json) -> dict[str, list[str | None]] | None:
    """None unless it changes what is checked out. What the person has staged since it was shown stays."""
    if move.ref not in (HEAD, refs.values[HEAD]):
        return None
    staged = git.index()
    if move.entries is not None:
        return {path: pair for path, pair in move.entries.items() if staged.get(path) == pair[0]}
    old, new = (commit_of(values, HEAD) for values in (refs.values, {**refs.values, move.ref: move.new}))
    before, after = git.changes_between(new, old), git.changes_between(old, new)
    untouched = (path for path in after if staged.get(path) in (before[path], shown_with.get(path, before[path])))
    return {path: [staged.get(path), after[path]] for path in untouched}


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
