"""The mirror's own git folder. It has the person's branches and index, a copy of their history, and no hooks.

It is built where no program can see it. After that it belongs to the programs, and we only read its files.
"""

import functools
import hashlib
import json
import os
import re
import tempfile
from collections.abc import Collection
from contextlib import suppress
from typing import NamedTuple

from ..folder import Folder, ancestors_of
from ..git import BRANCHES, HEAD, Git, commit_of
from . import scanning
from .history import Copied
from .scanning import Listing, Scan, TooMuch
from mirrorbot import Json
from mirrorbot.lib import git as git_files
from mirrorbot.lib.git_ignore import escaped
from mirrorbot.lib.user_files import MIB

OBJECTS = "/run/objects"  # where the sandbox has the copy of the person's
MOST_REFS = 100_000
_COPIED_SETTINGS = ("user.name", "user.email", "core.autocrlf", "core.eol", "core.filemode", "core.ignorecase")
_WATCHED = re.compile(r"HEAD|index|packed-refs|config|(refs|hooks)/.*", re.DOTALL)
_AN_ID = "(?:[0-9a-f]{40}|[0-9a-f]{64})"
_A_REF = r"refs/[^\0- ~^:?*\[\\\x7f]+"


class GitNews(NamedTuple):
    """What programs have done to the mirror's git folder."""

    refs: dict[str, str]
    """As `Git.refs` gives them."""
    refs_before: dict[str, str]
    staying: list[str]
    """The names of the hooks, settings, tags and so on that have changed, and that no review offers."""
    listing: Listing
    has_new_index: bool

    @property
    def branches(self) -> dict[str, str]:
        """The branches that are new or have moved."""
        moved = {ref: id for ref, id in self.refs.items() if id != self.refs_before.get(ref)}
        return {ref: id for ref, id in moved.items() if ref.startswith(BRANCHES) or (ref == HEAD and "/" not in id)}


class State:
    """All of the person's repository that the mirror's is made from."""

    def __init__(self, git: Git, left_out: Collection[str]) -> None:
        self._git, self._left_out = git, sorted(git.prefix + path for path in left_out)
        self.refs, self._index = git.refs(), git.run("ls-files", "-s", "-v", "-z")
        self._settings = {name: git.config[name] for name in _COPIED_SETTINGS if name in git.config}
        # A file that goes through a filter such as LFS or git-crypt must not be committed without it.
        self._filters = sorted(name[7:-6] for name in git.config if re.fullmatch(r"filter\.[\w.-]+\.clean", name))
        users = git.config.get("core.excludesfile") or git_files.user_file(git.variable, "ignore")
        ignore_files = (
            os.path.join(git.top, os.path.expanduser(users)),
            os.path.join(git.shared_folder, "info/exclude"),
        )
        self._ignored = b"\n".join(map(git_files.read, ignore_files))

    @property
    def digest(self) -> str:
        return self._digest_with(self.refs, self._index)

    def _digest_with(self, refs: dict[str, str], index: bytes) -> str:
        parts = [self._git.top, self._git.prefix, refs, self._left_out, self._settings, self._filters]
        return hashlib.sha256(json.dumps(parts).encode() + index + self._ignored).hexdigest()

    @property
    def staged(self) -> str:
        """The digest of what `git ls-files -s -z` gives."""
        return hashlib.sha256(self._entries()).hexdigest()

    def _entries(self, without: Collection[str] = ()) -> bytes:
        return os.fsencode("".join(f"{about[2:]}\t{path}\0" for about, path in self._tagged if path not in without))

    @functools.cached_property
    def _tagged(self) -> list[tuple[str, str]]:
        """Each entry of the index with its path. It starts with a letter, in lower case if it is assumed unchanged."""
        return re.findall(r"([^\t]+)\t([^\0]+)\0", os.fsdecode(self._index))

    @functools.cached_property
    def uncommitted(self) -> dict[str, str | None]:
        return self._git.staged_since(commit_of(self.refs, HEAD))

    @property
    def rest(self) -> str:
        """The digest of all that an approved commit leaves as it is."""
        refs = {ref: id for ref, id in self.refs.items() if not ref.startswith((BRANCHES, HEAD))}
        flags = [(about[0], path) for about, path in self._tagged if about[0] != "H"]
        return self._digest_with(refs, json.dumps(flags).encode())

    def has_caught_up_with(self, folder: str, known: Json) -> bool:
        """Whether the person's repository has gained the commits of the mirror's git folder, and nothing else."""
        theirs = _read_refs(Folder(folder), listing_of(folder))
        branches = (ref for ref in {*theirs, *self.refs} if ref.startswith((BRANCHES, HEAD)))
        if known.get("rest") != self.rest or any(theirs.get(ref) != self.refs.get(ref) for ref in branches):
            return False
        committed = self._git.changes_between(commit_of(known["refs"], HEAD), commit_of(self.refs, HEAD))
        return self.uncommitted == {path: each for path, each in known["uncommitted"].items() if path not in committed}

    def build(self, within: str, copied: Copied) -> str:
        """Build a git folder inside `within`, and return its path."""
        git, folder, head = self._git, tempfile.mkdtemp(prefix="git-", dir=within), self.refs[HEAD]
        for name in ("objects/info", "refs/heads", "refs/tags", "info", "hooks"):
            os.makedirs(os.path.join(folder, name))
        hidden = "".join(f"\n/{escaped(path)}" for path in self._left_out if "\n" not in path)
        cut = "".join(f"{id}\n" for id in copied.shallow)
        skipped = self._not_in_the_mirror()
        sparse = self._sparse_patterns(skipped, copied.secret_paths)
        contents = {
            "HEAD": os.fsencode(f"ref: {head}\n" if "/" in head else f"{head}\n"),
            "packed-refs": os.fsencode("".join(f"{id} {ref}\n" for ref, id in copied.refs.items() if ref != HEAD)),
            "config": os.fsencode(self._config(bool(sparse))),
            "info/sparse-checkout": os.fsencode(sparse),
            "objects/info/alternates": f"{OBJECTS}\n".encode(),
            "info/exclude": self._ignored + os.fsencode(hidden) + b"\n",
            "shallow": git_files.read(os.path.join(git.shared_folder, "shallow"), 64 * MIB) + cut.encode(),
        }
        for name, content in contents.items():
            if content:
                with open(os.path.join(folder, name), "wb") as file:
                    file.write(content)
        self._write_index(os.path.join(folder, "index"), skipped)
        return folder

    def _config(self, is_sparse: bool) -> str:
        settings = {"gc.auto": "0", "maintenance.auto": "false", **self._settings}
        if is_sparse:
            settings.update({"core.sparseCheckout": "true", "sparse.expectFilesOutsideOfPatterns": "true"})
        lines = [
            f"[{name.replace('.', '] ')} = {json.dumps(value, ensure_ascii=False)}" for name, value in settings.items()
        ]
        lines += [f'[filter "{name}"] required = true' for name in self._filters]
        return self._git.format_as_config + "\n".join([*lines, ""])

    def _not_in_the_mirror(self) -> list[str]:
        """Return the paths in the index that the mirror lacks."""
        git, absent = self._git, set(self._left_out)
        if self._filters:
            absent.update(git.text("ls-files", "-z", *(f":(attr:filter={name})" for name in self._filters)).split("\0"))
        named = ((about[0].upper(), path) for about, path in self._tagged if about[0] not in "Mm")
        return [path for tag, path in named if tag == "S" or path in absent or not path.startswith(git.prefix)]

    def _sparse_patterns(self, skipped: list[str], secret_paths: Collection[str]) -> str:
        """Return the patterns that keep git from writing what the mirror lacks.

        A stand-in that it wrote would look changed for ever.
        """
        prefix, in_use = self._git.prefix, self._git.index() if secret_paths else {}
        exists = functools.cache(lambda folder: os.path.isdir(os.path.join(self._git.top, folder)))
        # If the person's own checkout is sparse, a missing folder stands for its many files.
        missing = {
            next((folder for folder in sorted(ancestors_of(path), key=len) if folder and not exists(folder)), path)
            for path in skipped
        }
        missing.update(path for path in secret_paths if path not in in_use)
        lines = [f"!/{escaped(path)}" for path in sorted(missing) if path.startswith(prefix) and "\n" not in path]
        return "\n".join([f"/{escaped(prefix)}*", *lines, ""]) if lines or prefix else ""

    def _write_index(self, path: str, skipped: list[str]) -> None:
        """Write the index, with the `skipped` paths marked as not checked out, or git would take them for deleted."""
        git = self._git.using(GIT_INDEX_FILE=path)
        update = ("update-index", "--no-split-index", "--no-untracked-cache", "--no-fsmonitor", "-z")
        # Only `git add -N` can mark a path as intended. As a plain entry, it would be committed as an empty file.
        intended = self._git.intended(commit_of(self.refs, HEAD))
        if present := [each for each in intended.difference(skipped) if os.path.lexists(os.path.join(git.top, each))]:
            add = ("-c", "core.splitIndex=false", "--literal-pathspecs", "add", "-Nf", "--pathspec-file-nul")
            git.run(*add, "--pathspec-from-file=-", data=os.fsencode("\0".join(present)), ok=(0, 1, 128))
        git.run(*update, "--index-info", data=self._entries(without=intended))
        assumed = {each for about, each in self._tagged if about[0] in "hs"}
        for flag, paths in (("--skip-worktree", set(skipped) - intended), ("--assume-unchanged", assumed - intended)):
            if paths:
                git.run(*update, flag, "--stdin", data=os.fsencode("\0".join(paths)))


def listing_of(folder: str) -> Listing:
    """The files in a git folder that say where its branches are, and what it would run. Empty if it is gone."""
    with suppress(OSError, TooMuch):
        scan = Scan(folder, lambda path: not path.startswith(("refs", "hooks")), unlocks=True)
        return {path: mark for path, mark in scan.listing.items() if mark >= 0 and _WATCHED.fullmatch(path)}
    return {}


def unfinished_in(folder: str) -> str:
    """Name the unfinished work, such as a stash, that only this git folder has."""
    marks = (("refs/stash", "stash"), ("MERGE_HEAD", "merge"), ("rebase-merge", "rebase"), ("CHERRY_PICK_HEAD", "pick"))
    return " and ".join(words for path, words in marks if os.path.lexists(os.path.join(folder, path)))


def news_in(folder: str, known: Json) -> GitNews | None:
    listing = listing_of(folder)
    if not (known and (changed := scanning.differing(listing, known["listing"]))):
        return None
    before = known["refs"]
    refs = _read_refs(Folder(folder), listing) if HEAD in listing else before
    other = {ref for ref in {*refs, *before} if refs.get(ref) != before.get(ref) and ref != HEAD}
    staying = [f".git/{path}" for path in changed if path.startswith(("config", "hooks/"))]
    staying += [ref for ref in other if not (ref.startswith(BRANCHES) and ref in refs)]
    return GitNews(refs, before, sorted(staying), listing, "index" in changed)


def _read_refs(folder: Folder, listing: Listing) -> dict[str, str]:
    def read(path: str, limit: int = 4096) -> str:
        with suppress(OSError), folder.open(path) as file:
            return os.fsdecode(file.read(limit))
        return ""

    refs = {ref: id for id, ref in re.findall(rf"(?m)^({_AN_ID}) ({_A_REF})$", read("packed-refs", 32 * MIB))}
    for path in [each for each in listing if re.fullmatch(_A_REF, each)][:MOST_REFS]:
        if re.fullmatch(_AN_ID, id := read(path).strip()):
            refs[path] = id
    head = re.fullmatch(rf"ref: (?={BRANCHES})({_A_REF})|({_AN_ID})", read(HEAD).strip())
    return {**refs, **({HEAD: head[1] or head[2]} if head else {})}
