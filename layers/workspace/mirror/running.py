"""Starting programs in a mirror: what each is given, and its limits."""

import hashlib
import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import IO, NamedTuple

from ..folder import FILE
from . import connection, hosts, repository, sandbox, toolchains
from .connection import Connection
from .copy import Copy, copy_limit
from .program import Launch, Limits
from .sandbox import Mount, Network, Sandbox
from .scanning import MAX_NAMES
from .toolchains import Toolchains
from mirrorbot import Failed, Json
from mirrorbot.lib.hosts import Host
from mirrorbot.lib.settings import Settings
from mirrorbot.lib.user_files import MIB
from mirrorbot.store import files

FOLDER, DRAFTS = ".mirror-sandbox", ".mirror-drafts"  # in the team's home
MAX_OUTPUT, MAX_PROCESSES, DISK_PER_COPY = 100 * MIB, 1024, 4
# For a started program that is doing nothing. The kernel caps everyone's processes but root's.
QUIET_SECONDS, QUIET_SECONDS_OF_ROOT = 8, 1
GIT_SECONDS = 30


class Request(NamedTuple):
    argv: Sequence[str]
    cwd: str = ""
    """From the workspace."""
    hosts: Sequence[Host] = ()
    secrets: Sequence[str] = ()
    has_network: bool = False
    seconds: float | None = None
    """None for a program that the supervisor is to keep."""
    options: Sequence[str] = ()
    """More of bubblewrap's."""


class WayIn(NamedTuple):
    launch: Launch
    supervisor: Connection | None
    problems: list[str]
    """With its hosts."""


class Mirror:
    def __init__(self, settings: Settings, draft: str | None = None) -> None:
        """The one that all tasks share; or with a task's ID, that of its draft."""
        self._settings, self._root = settings, settings.workspace or ""
        folder = os.path.join(os.path.realpath(settings.team_home), *([DRAFTS, draft] if draft else [FOLDER]))
        self.copy = Copy(settings, folder, outlasts_a_restart=bool(draft))
        self._link = os.path.join(self.copy.folder, "supervisor")

    # The supervisor

    def supervisor(self) -> Connection | None:
        """None unless one is running."""
        return connection.to_a_running_one(self._link)

    def started(self) -> list[Json]:
        """Each with its `name`, `argv`, `task`, `agent` and `exit_code`."""
        if not (supervisor := self.supervisor()):
            return []
        with supervisor:
            return list(supervisor.ask("listing"))

    def stop(self, names: Sequence[str], why: str) -> None:
        if names and (supervisor := self.supervisor()):
            with supervisor:
                for name in {each["name"] for each in supervisor.ask("listing")}.intersection(names):
                    supervisor.ask("stop", name=name, why=why)

    def discard(self) -> None:
        """Stop its programs, and give its disk back. It is made again when it is next needed."""
        self.stop([each["name"] for each in self.started()], "stopped, since the mirror was discarded")
        self.copy.clear()

    def remove(self) -> None:
        """With all that its reviews offer."""
        if os.path.isdir(self.copy.folder):
            self.discard()
            files.remove(self.copy.folder)

    # Launching

    @contextmanager
    def launching(self, request: Request, box: Sandbox | None, halt_pipe: str) -> Iterator[WayIn]:
        """With no `box`, the program is to run in the workspace itself. Its hosts can be reached within the block."""
        routes, problems = (
            hosts.routes_to(request.hosts, self._settings) if box and not request.has_network else ({}, [])
        )
        with ExitStack() as held:
            supervisor = self.supervisor()
            if not supervisor and (routes or request.seconds is None):
                files.make_own_folder(self.copy.folder)
                supervisor = connection.to_a_new_one(self._link)
            if supervisor:
                held.enter_context(supervisor)
            limits = self._limits(request.seconds)
            if not box:
                folder = os.path.join(self._root, request.cwd)
                launch = Launch(list(request.argv), self._settings.for_a_child(), [], folder, halt_pipe, limits)
                yield WayIn(launch, supervisor, [])
                return
            network = Network(request.has_network)
            if supervisor:
                joined = supervisor.ask("join", bubblewrap=box.holder(self.copy.folder), routes=routes)
                is_local = any(host.is_loopback for host in request.hosts)
                network = Network(request.has_network, joined["pid"], joined["proxy"], is_local)
            tools = Toolchains(self._settings, request.argv)
            cwd = os.path.join(self._root, request.cwd)
            words = box.command_line(self._mounts(request.secrets), cwd, network, tools.paths) + [*request.options]
            variables = box.environment(tools, self.project_environment(), network)
            argv = box.limited(request.argv, limits.disk)
            yield WayIn(Launch(argv, variables, words, self.copy.folder, halt_pipe, limits), supervisor, problems)

    def project_environment(self) -> str | None:
        """The workspace's own virtual environment, which may exist only in the mirror."""
        for name in toolchains.ENVIRONMENTS:
            for folder in (self.copy.files, self.copy.real):
                if (node := folder.glance(f"{name}/pyvenv.cfg")) and node.kind == FILE:
                    return os.path.join(self._root, name)
        return None

    def has_program(self, name: str, is_confined: bool) -> bool:
        if shutil.which(name, path=os.pathsep.join(toolchains.search_path(self._settings))):
            return True
        if not is_confined:
            return False
        own = os.path.basename(self.project_environment() or ".")
        places = ((self.copy.real, own), (self.copy.files, own))
        return any(folder.glance(f"{path}/bin/{name}") for folder, path in places if path != ".")

    def pack_commits(self, box: Sandbox, revisions: Sequence[str], target: str) -> None:
        """Write the objects that only the mirror has into a file."""
        with open(target, "wb") as pack:
            if not self._git(box, ["pack-objects", "--quiet", "--revs", "--local", "--stdout"], revisions, pack):
                raise Failed("git cannot read them in the mirror")

    def has_staged_anything(self, box: Sandbox) -> bool:
        """Since the last time that this was asked. Git also rewrites its index when it has only looked."""
        with tempfile.TemporaryFile(dir=self.copy.folder) as listing:
            self._git(box, ["ls-files", "-s", "-z", "--full-name", ":/"], [], listing)
            listing.seek(0)
            known, digest = self.copy.manifest.git, hashlib.sha256(listing.read(MAX_OUTPUT)).hexdigest()
        before, known["staged"] = known["staged"], digest
        return bool(before != digest)

    def _git(self, box: Sandbox, arguments: list[str], lines: Sequence[str], output: IO[bytes]) -> bool:
        """In the sandbox, since the mirror's git may have been told to run anything. Returns whether it succeeded."""
        tools, argv = Toolchains(self._settings, ["git"]), box.limited(["git", *arguments], copy_limit(self._settings))
        words = box.command_line(self._mounts([], with_files=False), self._root, Network(), tools.paths)
        with suppress(subprocess.TimeoutExpired):
            return not subprocess.run(
                [*words, "--", *argv], input="".join(f"{line}\n" for line in lines).encode(), stdout=output,
                stderr=subprocess.DEVNULL, env=box.environment(tools, None, Network()), timeout=GIT_SECONDS,
            ).returncode  # fmt: skip
        return False

    def _mounts(self, secrets: Sequence[str], with_files: bool = True) -> list[Mount]:
        copy, git = self.copy, self.copy.git
        mounts = [Mount("--bind", os.path.join(copy.folder, "home"), sandbox.HOME)]
        if git:
            mounts.append(Mount("--ro-bind", copy.history(git).objects, repository.OBJECTS))
        if git and git.prefix:
            mounts += [Mount("--tmpfs", "", git.top), Mount("--bind", copy.git_folder, os.path.join(git.top, ".git"))]
        mounts.append(Mount("--bind", copy.files.root, self._root))
        if git and git.prefix:
            mounts.append(Mount("--remount-ro", "", git.top))
        places = copy.mounts_for(secrets).items() if with_files else ()
        return mounts + [Mount("--ro-bind", f"{self._root}/{path}", f"{self._root}/{place}") for path, place in places]

    def _limits(self, seconds: float | None) -> Limits:
        disk = min(DISK_PER_COPY * copy_limit(self._settings), shutil.disk_usage(self._settings.team_home).free // 2)
        limits = Limits(MAX_OUTPUT, MAX_PROCESSES, disk, MAX_NAMES, seconds)
        return (
            limits
            if seconds
            else limits._replace(quiet_seconds=QUIET_SECONDS if os.getuid() else QUIET_SECONDS_OF_ROOT)
        )
