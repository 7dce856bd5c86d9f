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
from ..git import as_lines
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
# The time between checks of an idle started program. It is shorter for root, whose processes the kernel does not cap.
QUIET_SECONDS, QUIET_SECONDS_OF_ROOT = 8, 1
GIT_SECONDS = 30


class Request(NamedTuple):
    argv: Sequence[str]
    cwd: str = ""
    """Relative to the workspace."""
    hosts: Sequence[Host] = ()
    secrets: Sequence[str] = ()
    has_network: bool = False
    seconds: float | None = None
    """None for a program that the supervisor is to keep."""
    options: Sequence[str] = ()
    """Extra options for bubblewrap."""


class PreparedLaunch(NamedTuple):
    """A launch that is ready to start, with the connection that keeps its proxy open."""

    launch: Launch
    supervisor: Connection | None
    problems: list[str]
    """Why some of its hosts cannot be reached."""


class Mirror:
    def __init__(self, settings: Settings, draft: str | None = None) -> None:
        """Open the mirror that all tasks share, or with a task's ID, that of its draft."""
        self._settings, self._root = settings, settings.workspace or ""
        folder = os.path.join(os.path.realpath(settings.team_home), *([DRAFTS, draft] if draft else [FOLDER]))
        self.copy = Copy(settings, folder, outlasts_a_restart=bool(draft))
        self._link = os.path.join(self.copy.folder, "supervisor")

    # The supervisor

    def supervisor(self) -> Connection | None:
        """Connect to the supervisor, or return None if none is running."""
        return connection.connect_if_running(self._link)

    def started(self) -> list[Json]:
        """Return the started programs, each with its `name`, `argv`, `task`, `agent` and `exit_code`."""
        if not (supervisor := self.supervisor()):
            return []
        with supervisor:
            return list(supervisor.ask("listing"))

    def stop(self, names: Sequence[str], why: str) -> None:
        if names and (supervisor := self.supervisor()):
            with supervisor:
                for name in {each["name"] for each in supervisor.ask("listing")}.intersection(names):
                    supervisor.ask("stop", name=name, why=why)

    def stop_all(self, why: str) -> None:
        self.stop([each["name"] for each in self.started()], why)

    def is_running(self, name: str) -> bool:
        return any(each["name"] == name and each["exit_code"] is None for each in self.started())

    def discard(self) -> None:
        """Stop its programs, and give its disk back. It is made again when it is next needed."""
        self.stop_all("stopped, since the mirror was discarded")
        self.copy.clear()

    def remove(self) -> None:
        """Remove the mirror, with everything that its reviews offer."""
        if os.path.isdir(self.copy.folder):
            self.discard()
            files.remove(self.copy.folder)

    # Launching

    @contextmanager
    def launching(self, request: Request, box: Sandbox | None, halt_pipe: str) -> Iterator[PreparedLaunch]:
        """Prepare a program's launch.

        Its hosts can be reached within the block. With no `box`, it runs in the workspace itself.
        """
        routes, problems = (
            hosts.routes_to(request.hosts, self._settings) if box and not request.has_network else ({}, [])
        )
        with ExitStack() as held:
            supervisor = self.supervisor()
            if not supervisor and (routes or request.seconds is None):
                files.make_own_folder(self.copy.folder)
                supervisor = connection.start_and_connect(self._link)
            if supervisor:
                held.enter_context(supervisor)
            limits, cwd = self._limits(request.seconds), os.path.join(self._root, request.cwd)
            if not box:
                launch = Launch(list(request.argv), self._settings.for_a_child(), [], cwd, halt_pipe, limits)
                yield PreparedLaunch(launch, supervisor, [])
                return
            network = Network(request.has_network)
            if supervisor:
                joined = supervisor.ask("join", bubblewrap=box.holder(self.copy.folder), routes=routes)
                is_local = any(host.is_loopback for host in request.hosts)
                network = Network(request.has_network, joined["pid"], joined["proxy"], is_local)
            tools = Toolchains(self._settings, request.argv)
            words = box.command_line(self._mounts(request.secrets), cwd, network, tools.paths) + [*request.options]
            variables = box.environment(tools, self.project_environment(), network)
            argv = box.limited(request.argv, limits.disk)
            yield PreparedLaunch(
                Launch(argv, variables, words, self.copy.folder, halt_pipe, limits), supervisor, problems
            )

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
        if not (is_confined and (environment := self.project_environment())):
            return False
        path = f"{os.path.basename(environment)}/bin/{name}"
        return bool(self.copy.real.glance(path) or self.copy.files.glance(path))

    def pack_commits(self, box: Sandbox, revisions: Sequence[str], target: str) -> None:
        """Write the objects that only the mirror has into a file."""
        with open(target, "wb") as pack:
            if not self._git(box, ["pack-objects", "--quiet", "--revs", "--local", "--stdout"], revisions, pack):
                raise Failed("git cannot read them in the mirror")

    def has_staged_anything(self, box: Sandbox) -> bool:
        """Whether the staged entries have changed since the last call.

        The index file's time cannot tell, because git also rewrites it when it only reads.
        """
        with tempfile.TemporaryFile(dir=self.copy.folder) as listing:
            self._git(box, ["ls-files", "-s", "-z", "--full-name", ":/"], [], listing)
            listing.seek(0)
            known, digest = self.copy.manifest.git, hashlib.sha256(listing.read(MAX_OUTPUT)).hexdigest()
        before, known["staged"] = known["staged"], digest
        return bool(before != digest)

    def _git(self, box: Sandbox, arguments: list[str], lines: Sequence[str], output: IO[bytes]) -> bool:
        """Run the mirror's git and return whether it succeeded.

        It runs in the sandbox, since a program may have configured it to run anything.
        """
        tools, argv = Toolchains(self._settings, ["git"]), box.limited(["git", *arguments], copy_limit(self._settings))
        words = box.command_line(self._mounts([], with_files=False), self._root, Network(), tools.paths)
        with suppress(subprocess.TimeoutExpired):
            return not subprocess.run(
                [*words, "--", *argv], input=as_lines(lines), stdout=output,
                stderr=subprocess.DEVNULL, env=box.environment(tools, None, Network()), timeout=GIT_SECONDS,
            ).returncode  # fmt: skip
        return False

    def _mounts(self, secrets: Sequence[str], with_files: bool = True) -> list[Mount]:
        copy, git = self.copy, self.copy.git
        mounts = [Mount("--bind", os.path.join(copy.folder, "home"), sandbox.HOME)]
        if git:
            mounts.append(Mount("--ro-bind", copy.git_copy.history(git).objects, repository.OBJECTS))
        if git and git.prefix:
            mounts += [
                Mount("--tmpfs", "", git.top),
                Mount("--bind", copy.git_copy.folder, os.path.join(git.top, ".git")),
            ]
        mounts.append(Mount("--bind", copy.files.root, self._root))
        if git and git.prefix:
            mounts.append(Mount("--remount-ro", "", git.top))
        places = copy.mounts_for(secrets).items() if with_files else ()
        return mounts + [Mount("--ro-bind", f"{self._root}/{path}", f"{self._root}/{place}") for path, place in places]

    def _limits(self, seconds: float | None) -> Limits:
        disk = min(DISK_PER_COPY * copy_limit(self._settings), shutil.disk_usage(self._settings.team_home).free // 2)
        limits = Limits(MAX_OUTPUT, MAX_PROCESSES, disk, MAX_NAMES, seconds)
        if seconds:
            return limits
        return limits._replace(quiet_seconds=QUIET_SECONDS if os.getuid() else QUIET_SECONDS_OF_ROOT)
