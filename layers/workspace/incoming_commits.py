"""Turn the commits and branches that programs have made in the mirror into calls of a review."""

import hashlib
import itertools
import os
import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from functools import cached_property

from .commits import Move, Refs
from .flagged import Flags
from .folder import FILE, Folder, shown
from .git import BRANCHES, HEAD, as_lines, commit_of, short
from .mirror import Mirror, Sandbox
from .mirror.history import LARGEST_WITH_STAND_INS, has_a_stand_in, sizes_of, small_objects
from .mirror.repository import GitNews
from .text import LARGEST_TEXT
from mirrorbot import Failed, Json, Preview
from mirrorbot.data.text import clip, counted, first_few, first_line
from mirrorbot.plugin.commands import CHANGES

MOST_CALLS, MOST_BRANCHES = 50, 20  # if a branch has more commits, its last call covers all the rest
MOST_COMPARED = 200  # how many of a commit's files are compared with their own calls
LONGEST_MESSAGES, LONGEST_PATCH, LARGEST_LISTING = 20_000, 100_000, 4_000_000


class Incoming:
    """The commits and branches that programs have made, as a review's calls."""

    def __init__(self, mirror: Mirror, box: Sandbox, news: GitNews, folder: str) -> None:
        """Copy the new objects into the review's `folder`. Raises Failed if git does not accept them."""
        assert mirror.copy.git
        self._git, self._news = mirror.copy.git.with_objects_in(folder), news
        self._refs, self._flags = Refs(mirror.copy.git), Flags(mirror.copy.real.root, mirror.copy.git)
        self._paths: dict[str, list[str]] = {}
        self._switched: Collection[str] = ()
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
        listing = self._git.run("rev-list", "--objects", "--stdin", data=as_lines(span))
        paths = dict(re.findall(r"(?m)^(\w+) (.+)$", os.fsdecode(listing)))
        for id, content in small_objects(self._git, sizes_of(self._git, paths), LARGEST_WITH_STAND_INS):
            if has_a_stand_in(content):
                raise Failed(f"{shown(paths[id])} would be committed with the line that stands in for a secret")

    def paths_in(self, move: Move) -> list[str]:
        """Return the workspace paths that a commit of this review changes."""
        return self._paths.get(move.new or "", [])

    def staged_for(self, move: Move) -> dict[str, str | None]:
        """Return what the person has staged for the paths whose index entries a commit or a switch will set."""
        paths = self._switched if move.ref == HEAD else [self._git.prefix + path for path in self.paths_in(move)]
        return {path: self._staged.get(path) for path in paths}

    @cached_property
    def _staged(self) -> dict[str, str]:
        return self._git.index()

    def _require_a_sane_tree(self, commit: str) -> None:
        """Refuse a commit with too many paths. A few small trees that repeat each other can expand past any memory."""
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
            move, commits = Move(HEAD, old, new), (commit_of(self._refs.values, HEAD), news.refs[new])
            if not (self._refs.misfit(move) or self._leaves_the_workspace(*commits)):
                self._switched = self._git.changes_between(*commits)
                yield {"cmd": "review.branch", "branch": short(new)}, Preview(move.in_words(), effect=CHANGES), move

    def _of_a_branch(self, ref: str, tip: str) -> Iterator[tuple[Json, Preview, Move]]:
        endings = itertools.chain([""], (f"-{number}" for number in itertools.count(2)))
        names = (f"{BRANCHES}mirror-{short(tip)}{ending}" for ending in endings)
        old, spare = self._news.refs_before.get(ref), next(name for name in names if not self._refs.values.get(name))
        if why := self._why_not_onto(ref, old, tip):
            ref, old = spare, None
        stops = [old] if old else [*self._known, *self._refs.landed - {""}]
        span = as_lines([tip, *(f"^{id}" for id in stops if "/" not in id)])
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
                title = f"make the branch {short(ref)}, at {short(tip)}" + (f" ({why})" if why else "")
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
        if above:
            patch += f"\nThe changes to {counted(len(above), 'file')} are exactly those above."
        flagged = [shown(path) for path in paths if self._flags.of(path)]
        what = f"commit {short(new)}" if count == 1 else f"{counted(count, 'commit')} up to {short(new)}"
        is_new_branch = not move.old and self._refs.values[HEAD] != move.ref
        onto = f"the new branch {short(move.ref)}" if is_new_branch else short(move.ref)
        title = f"{what} on {onto}: {clip(subject, 100)}"
        if why:
            title += f" ({why})"
        if flagged:
            title += f" (WARNING: other tools obey {', '.join(first_few(flagged, 5))})"
        remarks = []
        if move.old and move.spare:
            remarks.append(f"If {short(move.ref)} has moved by then, it goes on the new branch {short(move.spare)}.")
        if git.hooks():
            remarks.append("Your git hooks have not run.")
        if git.config.get("commit.gpgsign") == "true":
            remarks.append("It is not signed.")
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
        text = output[:limit].decode(errors="replace").rstrip()
        return f"{text}\n[the rest is left out]" if len(output) > limit else text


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
