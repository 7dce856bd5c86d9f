"""The person's own repository, through git itself. No hook and no monitor is run, and nothing is fetched."""

import copy
import os
import shutil
import subprocess
import tempfile
import threading
from collections.abc import Iterable, Mapping
from functools import cached_property

from .guard import holds, users_home
from mirrorbot import Failed
from mirrorbot.data.text import brief
from mirrorbot.lib.git import Repository
from mirrorbot.lib.settings import Settings
from mirrorbot.lib.user_files import MIB

HEAD, BRANCHES = "HEAD", "refs/heads/"
MAX_OUTPUT, MAX_SECONDS = 256 * MIB, 120
_OPTIONS = """core.hooksPath=/dev/null core.fsmonitor=false protocol.allow=never gc.auto=0 maintenance.auto=false
    log.showSignature=false core.quotePath=false color.ui=never core.fsync=committed,reference"""
_KEPT_VARIABLES = ("GIT_CONFIG_", "GIT_AUTHOR_", "GIT_COMMITTER_")
_UNDER_WAY = ("MERGE_HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD", "rebase-merge", "rebase-apply")


class Git:
    def __init__(self, program: str, settings: Settings) -> None:
        """Raises Failed if git does not accept the repository."""
        outer = settings.for_a_child().items()
        self._env = {
            name: value for name, value in outer if not name.startswith("GIT_") or name.startswith(_KEPT_VARIABLES)
        }
        self._env.update(GIT_NO_REPLACE_OBJECTS="1", GIT_OPTIONAL_LOCKS="0", GIT_ALLOC_LIMIT="1g", LC_ALL="C")
        self.variable = settings.get
        self._program, self.top = program, settings.workspace or ""
        places = self.text("rev-parse", "--path-format=absolute", "--show-toplevel", "--git-dir", "--git-common-dir")
        if places.count("\n") != 2:
            raise Failed("git 2.31 or later is needed")
        self.top, self.folder, self.shared_folder = places.split("\n")
        self.prefix = os.path.join(settings.workspace or "", "").removeprefix(os.path.join(self.top, ""))
        """The workspace's path in the repository, with a slash at its end; or "" at the top."""

    @classmethod
    def of(cls, settings: Settings) -> "Git | None":
        """Return the workspace's repository, if any.

        One that covers the person's whole home is ignored, since it holds what programs may not see.
        """
        found, program = Repository.around(settings.workspace or ""), shutil.which("git", path=_path_of(settings))
        return cls(program, settings) if program and found and not holds(found.top, users_home(settings)) else None

    def using(self, **variables: str) -> "Git":
        other = copy.copy(self)
        other._env = {**self._env, **variables}
        return other

    def with_objects_in(self, folder: str) -> "Git":
        """Return a git that also sees the objects of this folder of ours, and adds any new ones to those."""
        quoted = '"' + self.objects.replace("\\", "\\\\").replace('"', '\\"') + '"'
        return self.using(GIT_OBJECT_DIRECTORY=os.path.join(folder, "objects"), GIT_ALTERNATE_OBJECT_DIRECTORIES=quoted)

    def run(self, *arguments: str, data: bytes | str = b"", limit: int = 0, ok: Iterable[int] = (0,)) -> bytes:
        """Run git and return its output.

        `data` is the input, or the path of a file that holds it. Past `limit` bytes, the output is cut without an
        error.
        """
        options = [word for option in _OPTIONS.split() for word in ("-c", option)]
        with (
            tempfile.TemporaryFile() if isinstance(data, bytes) else open(data, "rb") as given,
            tempfile.TemporaryFile() as errors,
        ):
            if isinstance(data, bytes):
                given.write(data)
                given.seek(0)
            # In a session of its own, Ctrl-C cannot make it leave a lock behind.
            with subprocess.Popen(
                [self._program, *options, *arguments], cwd=self.top, env=self._env,
                stdin=given, stdout=subprocess.PIPE, stderr=errors, start_new_session=True,
            ) as git:  # fmt: skip
                assert git.stdout
                (timer := threading.Timer(MAX_SECONDS, git.terminate)).start()
                try:
                    output = git.stdout.read((limit or MAX_OUTPUT) + 1)
                    if len(output) > (limit or MAX_OUTPUT):
                        git.terminate()
                    git.wait()
                finally:
                    timer.cancel()
            if git.returncode not in ok and not (limit and len(output) > limit):
                said = os.fsdecode(os.pread(errors.fileno(), 1000, 0)).strip() or "it took or gave too much"
                raise Failed(f"git {arguments[0]} failed: {brief(said, 300)}")
        return output

    def text(self, *arguments: str, ok: Iterable[int] = (0,)) -> str:
        return os.fsdecode(self.run(*arguments, ok=ok)).removesuffix("\n")

    @cached_property
    def config(self) -> dict[str, str]:
        """The repository's settings, by names such as `user.name`, without the options that we pass."""
        entries = os.fsdecode(self.run("config", "--list", "-z", "--show-scope")).split("\0")
        pairs = (
            entry.partition("\n")
            for scope, entry in zip(entries[::2], entries[1::2], strict=False)
            if scope != "command"
        )
        return {name: value if has_one else "true" for name, has_one, value in pairs}

    @property
    def format_as_config(self) -> str:
        """The settings that another repository needs to hold this one's objects."""
        format = self.config.get("extensions.objectformat")
        return f"[core] repositoryformatversion = 1\n[extensions] objectformat = {format}\n" if format else "[core]\n"

    def refs(self) -> dict[str, str]:
        """Map branches and tags to their objects, and HEAD to its branch, or to its commit if it is detached."""
        listing = self.text(
            "for-each-ref", "--format=%(refname) %(objectname)", "refs/heads", "refs/tags", "refs/remotes"
        )
        head = self.text("symbolic-ref", "-q", HEAD, ok=(0, 1)) or self.text("rev-parse", HEAD)
        return {**dict(line.split(" ") for line in listing.split("\n") if line), HEAD: head}

    def busy_branches(self) -> set[str]:
        """Return the branches that must not be moved, because another worktree or an unfinished merge is using them."""
        is_under_way = any(os.path.exists(os.path.join(self.folder, name)) for name in _UNDER_WAY)
        lines = self.text("for-each-ref", "--format=%(refname) %(worktreepath)", "refs/heads").split("\n")
        places = (line.partition(" ") for line in lines)
        ours = () if is_under_way else (self.top, self.folder)  # for a submodule, git names the second
        return {ref for ref, _, place in places if place and os.path.realpath(place) not in ours}

    def index(self) -> dict[str, str]:
        """Map each staged path to its mode and object ID."""
        entries = (
            entry.partition("\t") for entry in os.fsdecode(self.run("ls-files", "-s", "-z")).split("\0") if entry
        )
        return {path: entry.removesuffix(" 0") for entry, _, path in entries if entry.endswith(" 0")}

    def stage(self, entries: Mapping[str, str | None]) -> None:
        """Set entries of the index, where None removes a path. No file is touched."""
        nothing = f"0 {'0' * len(self.empty_tree)}"
        lines = sorted(f"{entry or nothing}\t{path}\0" for path, entry in entries.items())
        if lines:
            self.run("update-index", "-z", "--index-info", data=os.fsencode("".join(lines)))

    def changes_between(self, old: str | None, new: str | None) -> dict[str, str | None]:
        """Map each path that differs between two commits to its index entry in the second."""
        return self._changes("diff-tree", "-r", old or self.empty_tree, new or self.empty_tree)

    def staged_since(self, commit: str | None, *options: str) -> dict[str, str | None]:
        """Map each path that differs between a commit and the index to its entry in the index."""
        return self._changes("diff-index", "--cached", *options, commit or self.empty_tree)

    def intended(self, commit: str | None) -> set[str]:
        """Return the paths that were added with `git add -N`. `commit` is the one that is checked out."""
        staged = self.staged_since(commit)
        with_content = self.staged_since(commit, "--ita-invisible-in-index") if staged else {}
        return {path for path, entry in staged.items() if entry and not with_content.get(path)}

    def _changes(self, command: str, *arguments: str) -> dict[str, str | None]:
        fields = self.text(command, "-z", "--no-renames", *arguments, "--").split("\0")
        pairs = ((path, about.split(" ")) for about, path in zip(fields[::2], fields[1::2], strict=False))
        return {path: None if how == "D" else f"{mode} {id}" for path, (_, mode, _, id, how) in pairs}

    @cached_property
    def empty_tree(self) -> str:
        return self.text("hash-object", "-t", "tree", "--stdin")

    @property
    def objects(self) -> str:
        return os.path.join(self.shared_folder, "objects")

    @property
    def hooks_folder(self) -> str:
        named = os.path.expanduser(self.config.get("core.hookspath", ""))
        return os.path.normpath(os.path.join(self.top, named) if named else os.path.join(self.shared_folder, "hooks"))

    def hooks(self) -> list[str]:
        """Return the paths of the active git hooks."""
        names = os.listdir(self.hooks_folder) if os.path.isdir(self.hooks_folder) else []
        paths = (os.path.join(self.hooks_folder, name) for name in sorted(names) if not name.endswith(".sample"))
        return [path for path in paths if os.path.isfile(path) and os.access(path, os.X_OK)]


def commit_of(refs: Mapping[str, str | None], ref: str) -> str | None:
    """Return the commit that a ref leads to, or None for a branch that has no commit yet."""
    value = refs.get(ref)
    return refs.get(value) if value and value.startswith("refs/") else value


def short(ref: str | None) -> str:
    """A branch's name, or the start of a commit's ID."""
    ref = ref or ""
    return ref.removeprefix(BRANCHES) if ref.startswith("refs/") else ref[:7]


def as_lines(words: Iterable[str]) -> bytes:
    return "".join(f"{word}\n" for word in words).encode()


def _path_of(settings: Settings) -> str:
    """Return PATH without the folders in the workspace, where a program may have put its own `git`."""
    folders = filter(os.path.isabs, (settings.get("PATH") or os.defpath).split(os.pathsep))
    return os.pathsep.join(folder for folder in folders if not holds(settings.workspace or "", folder))
