"""The git objects that programs may read: a copy of the person's history, without the contents of its secret files.

The person's own objects are never mounted. They hold every secret that was ever committed, staged or stashed.
"""

import glob
import json
import os
import re
import zlib
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from typing import NamedTuple

from ..git import HEAD, Git, as_lines, commit_of
from mirrorbot import Failed
from mirrorbot.lib import git as git_files
from mirrorbot.lib.user_files import MIB
from mirrorbot.store import files

DEPTHS = (10_000, 100, 1)  # how many of the latest commits are copied: the first of these numbers that fits
MOST_PACKS = 50  # each update adds one, and past this many the copy is made anew
LARGEST_KEY_FILE, FILES_AT_ONCE = 16 * 1024, 1000
_SUBMODULE = "160000"
_A_PAIR_OR_A_CHANGE = re.compile(r"(\w+ \w+)\n|:\d+ (\d+) \w+ (\w+) (\w)\0([^\0]*)\0")
_A_RENAME = re.compile(r":\d+ \d+ \w+ \w+ R\d+\0([^\0]*)\0([^\0]*)\0")
_A_STAND_IN = re.compile(rb"(?m)^\[left out as secret: [0-9a-f]{40,64}]\r?$")
LARGEST_WITH_STAND_INS = 1024  # bytes; enough for a conflict between several


class SecretRule(NamedTuple):
    by_path: Callable[[str], bool]
    """Whether the versions at a path, from the top of the repository, may be secret."""
    is_secret_now: Callable[[str], bool]
    """Whether the file that is there now is. An ordinary one may have taken a secret's place."""
    by_content: Callable[[bytes, str], bool]
    unnamed: list[str]
    """The paths that are secret for another reason than their name. They may have been ordinary before."""


class Copied(NamedTuple):
    refs: dict[str, str]
    """The refs that point at copied commits."""
    shallow: list[str]
    """The commits whose parents are left out."""
    secret_paths: Collection[str]
    """The paths at which any commit has a stand-in."""


class Commit(NamedTuple):
    tree: str
    parents: list[str]


class Entries(NamedTuple):
    """What some commits change."""

    added: set[tuple[str, str]]
    """Each object with a path that it has had. A folder's path ends in a slash."""
    added_or_deleted: dict[str, list[str]]
    """For each path, the pairs of trees between which it was added or deleted."""


def has_a_stand_in(data: bytes) -> bool:
    """Whether the data holds the line that replaces a secret. Such a file must never replace the person's real one."""
    return bool(_A_STAND_IN.search(data))


def sizes_of(git: Git, ids: Iterable[str]) -> dict[str, tuple[int, int]]:
    """Return the size, and the size on disk, of each of these objects that exists."""
    wanted = "--batch-check=%(objectname) %(objectsize) %(objectsize:disk)"
    answer = git.run("cat-file", "--buffer", wanted, data=as_lines(ids)).decode()
    return {id: (int(size), int(disk)) for id, size, disk in re.findall(r"(\w+) (\d+) (\d+)\n", answer)}


def small_objects(git: Git, sizes: Mapping[str, tuple[int, int]], largest: int) -> Iterator[tuple[str, bytes]]:
    small = [id for id, (size, _) in sizes.items() if size <= largest]
    for start in range(0, len(small), FILES_AT_ONCE):
        some, end = small[start : start + FILES_AT_ONCE], -1
        contents = git.run("cat-file", "--buffer", "--batch=", data=as_lines(some))
        for id in some:
            begin = end + 2  # each object's bytes have a newline before and after them
            end = begin + sizes[id][0]
            yield id, contents[begin:end]


class History:
    """A bare repository with no branches. Programs see its objects, read-only."""

    def __init__(self, git: Git, folder: str) -> None:
        self._git, self._folder = git, folder
        self.objects, self._record = os.path.join(folder, "objects"), os.path.join(folder, "copied.json")
        # Under this folder's settings, git does not try to fetch an object that a partial clone lacks.
        self._plumbing = git.with_objects_in(folder).using(GIT_DIR=folder)

    def update(self, refs: Mapping[str, str], rule: SecretRule, room: float) -> Copied:
        """Add what is new. Raises Failed if not even the latest commit fits into `room` bytes."""
        self._load(rule)
        for depth in (depth for depth in DEPTHS[:-1] if depth <= self._depth):
            with suppress(Failed):
                return self._add(refs, depth, rule, room)
        return self._add(refs, DEPTHS[-1], rule, room)

    def _load(self, rule: SecretRule) -> None:
        packs = os.path.join(self.objects, "pack")
        record = {}
        with suppress(ValueError, OSError):
            if sum(name.endswith(".pack") for name in os.listdir(packs)) < MOST_PACKS:
                record = json.loads(files.read_bytes(self._record) or b"")
        if not set(rule.unnamed).issubset(record.get("unnamed", ())):  # their versions may have been copied
            record = {}
        if not record:
            self._start_anew()
        self._commits: dict[str, str] = record.get("commits", {})
        """Each copied commit with its tree. All of its objects are either here or withheld."""
        self._depth: int = record.get("depth", DEPTHS[0])
        self._secret_paths: list[str] = record.get("paths", [])
        self._withheld = {path.replace("/", "") for path in glob.glob("??/*", root_dir=self.objects)}
        """The IDs of the secrets. Their stand-ins are the only loose objects."""

    def _start_anew(self) -> None:
        """Empty the repository. The objects folder itself stays, since a running program may have it mounted."""
        files.remove(self._record)
        for name in os.listdir(self.objects) if os.path.isdir(self.objects) else ():
            files.remove(os.path.join(self.objects, name))
        for name in ("objects/pack", "refs"):
            os.makedirs(os.path.join(self._folder, name), exist_ok=True)
        for name, text in (("HEAD", "ref: refs/heads/none\n"), ("config", self._git.format_as_config)):
            files.replace(os.path.join(self._folder, name), [text.encode()])

    def _add(self, refs: Mapping[str, str], depth: int, rule: SecretRule, room: float) -> Copied:
        latest = self._latest_commits(refs, depth)
        kept_refs = self._refs_into(latest, refs)
        new = {id: commit for id, commit in latest.items() if id not in self._commits}
        changed = self._entries_of(new)
        other_names = self._other_names_of_secrets(changed, rule)
        if other_names and self._commits:  # their earlier versions have been copied
            self._start_anew()
            self._load(rule)
            return self._add(refs, depth, rule, room)
        entries = {*changed.added, *self._staged(commit_of(refs, HEAD))}
        tips = [id for id in kept_refs.values() if "/" not in id and id not in latest]
        tags = self._lines("rev-list", "--objects", "--no-walk", "--filter=tree:0", "--no-object-names", given=tips)
        sizes = sizes_of(
            self._plumbing, {*new, *tags, *(commit.tree for commit in new.values()), *(id for id, _ in entries)}
        )
        if sum(on_disk for _, on_disk in sizes.values()) > room:
            raise Failed("its latest commit is too large to copy", "raise MIRROR_COPY_MB, or free some disk")
        secret = self._withheld | self._secrets_among(entries, sizes, rule, other_names)
        withheld = secret - self._known_anyway(secret, rule)
        for id in withheld ^ self._withheld:  # do this first, or git would pack a stand-in instead of its file
            self._set_stand_in(id, id in withheld)
        if wanted := ({*sizes, *self._withheld} - withheld):
            start = os.path.join(self.objects, "pack/pack")
            self._plumbing.run("pack-objects", "-q", "--window=0", "--compression=1", start, data=as_lines(wanted))
        commits = {**self._commits, **{id: commit.tree for id, commit in new.items()}}
        paths = sorted({*self._secret_paths, *(path for id, path in entries if id in withheld)})
        record = {"commits": commits, "depth": depth, "paths": paths, "unnamed": rule.unnamed}
        files.replace(self._record, [json.dumps(record).encode()])
        cut = [id for id, commit in latest.items() if not all(parent in latest for parent in commit.parents)]
        return Copied(kept_refs, cut, paths)

    def _latest_commits(self, refs: Mapping[str, str], depth: int) -> dict[str, Commit]:
        """Return the latest `depth` commits of the current branch, and of all branches together.

        Older ones come first.
        """
        found, head = {}, commit_of(refs, HEAD)
        for tips in ([head] if head else [], [id for id in refs.values() if "/" not in id]):
            lines = self._lines("rev-list", f"--max-count={depth}", "--reverse", "--format=%T %P", given=tips)
            for header, line in zip(lines[::2], lines[1::2], strict=True):
                tree, *parents = line.split()
                found[header.removeprefix("commit ")] = Commit(tree, parents)
        return found

    def _refs_into(self, commits: Collection[str], refs: Mapping[str, str]) -> dict[str, str]:
        named = [ref for ref in refs if ref != HEAD]
        peeled = self._plumbing.run(
            "cat-file", "--batch-check=%(objectname)", data=as_lines(f"{refs[ref]}^{{}}" for ref in named)
        )
        kept = (ref for ref, id in zip(named, peeled.decode().splitlines(), strict=True) if id in commits)
        return {ref: refs[ref] for ref in (*kept, HEAD)}

    def _entries_of(self, commits: Mapping[str, Commit]) -> Entries:
        trees, previous, pairs = dict(self._commits), self._git.empty_tree, []
        for id, commit in commits.items():
            pairs.append(f"{trees.get(commit.parents[0], previous) if commit.parents else previous} {commit.tree}")
            previous = trees[id] = commit.tree
        raw = self._plumbing.run("diff-tree", "--stdin", "-r", "-t", "-z", "--no-renames", data=as_lines(pairs))
        entries, trees_compared = Entries(set(), {}), ""
        for pair, mode, id, how, path in (found.groups() for found in _A_PAIR_OR_A_CHANGE.finditer(os.fsdecode(raw))):
            trees_compared = pair or trees_compared
            if how in ("A", "D"):
                entries.added_or_deleted.setdefault(path, []).append(trees_compared)
            if how in ("A", "M", "T") and mode != _SUBMODULE:
                entries.added.add((id, f"{path}/" if mode.startswith("04") else path))
        return entries

    def _other_names_of_secrets(self, entries: Entries, rule: SecretRule) -> set[str]:
        """The paths that a secret was renamed from or to, unless an ordinary file has that name now."""
        latest, found = set(filter(rule.by_path, entries.added_or_deleted)), set[str]()
        in_use = self._git.index() if latest else {}
        while pairs := {pair for path in latest for pair in entries.added_or_deleted.get(path, ())}:
            # In a partial clone git fails at the first file that it lacks, and the renames before that are all we get.
            options = ("--stdin", "-r", "-z", "-M", "--diff-filter=R")
            raw = self._plumbing.run("diff-tree", *options, data=as_lines(pairs), ok=(0, 128))
            renames = (names for names in _A_RENAME.findall(os.fsdecode(raw)) if not latest.isdisjoint(names))
            latest = {path for names in renames for path in names if not (path in in_use or rule.by_path(path))} - found
            found |= latest
        return found

    def _staged(self, head: str | None) -> set[tuple[str, str]]:
        """What the index has and the latest commit lacks."""
        committed = self._git.text("ls-tree", "-r", "-z", head or self._git.empty_tree)
        return _entries_in(self._git.text("ls-files", "-s", "-z"), 1) - _entries_in(committed, 2)

    def _secrets_among(
        self,
        entries: Iterable[tuple[str, str]],
        sizes: Mapping[str, tuple[int, int]],
        rule: SecretRule,
        other_names: set[str],
    ) -> set[str]:
        versions = [(id, path) for id, path in entries if not path.endswith("/") and sizes.get(id, (0, 0))[0]]
        secret_paths, paths = other_names.union(filter(rule.by_path, {path for _, path in versions})), dict(versions)
        small = small_objects(self._plumbing, {id: sizes[id] for id in paths}, LARGEST_KEY_FILE)
        by_content = {id for id, content in small if rule.by_content(content, paths[id])}
        return by_content.union(id for id, path in versions if path in secret_paths)

    def _known_anyway(self, secret: Collection[str], rule: SecretRule) -> set[str]:
        """Return the secrets whose bytes are also in an ordinary file, as when `.env` copies `.env.example`."""
        staged = _entries_in(self._git.text("ls-files", "-s", "-z"), 1) if secret else set()
        known = set()
        for id, path in staged:
            whole = os.path.join(self._git.top, path)
            if id in secret and path.startswith(self._git.prefix) and not rule.is_secret_now(path):
                content = git_files.read(whole, MIB) if os.path.realpath(whole) == whole else b""
                if not rule.by_content(content, path):
                    known.add(self._git.run("hash-object", "--stdin", data=content).decode().strip())
        return known

    def _set_stand_in(self, id: str, is_wanted: bool) -> None:
        """Write or remove a one-line blob under a secret's ID, since git cannot commit a tree with a missing object.

        The line holds that ID, or git would merge two versions of a secret without a conflict.
        """
        path, line = os.path.join(self.objects, id[:2], id[2:]), f"[left out as secret: {id}]\n".encode()
        if is_wanted:
            os.makedirs(os.path.dirname(path), exist_ok=True)
            files.replace(path, [zlib.compress(b"blob %d\0%s" % (len(line), line))])
        else:
            files.remove(path)

    def _lines(self, *arguments: str, given: Collection[str]) -> list[str]:
        return self._git.run(*arguments, "--stdin", data=as_lines(given)).decode().splitlines() if given else []


def _entries_in(listing: str, column: int) -> set[tuple[str, str]]:
    """Each file's ID and path, from a listing that has the ID in this column."""
    entries = (entry.partition("\t") for entry in listing.split("\0") if entry and not entry.startswith(_SUBMODULE))
    return {(about.split(" ")[column], path) for about, _, path in entries}
