"""Bubblewrap's command line: no network, the person's home hidden, and the mirror in the place of the workspace."""

import os
import resource
import subprocess
from collections.abc import Sequence
from typing import NamedTuple

from ..guard import holds, users_home
from . import toolchains
from .toolchains import Toolchains
from mirrorbot.lib import bubblewrap
from mirrorbot.lib.errors import Refused
from mirrorbot.lib.settings import Settings
from mirrorbot.lib.user_files import MIB

HOME = "/run/home"  # nothing is mounted beneath it, since programs can plant links there
MAX_THREADS, MAX_TMP = 4096, 1024 * MIB
_ROOTS_SECRETS = ("/etc/shadow", "/etc/gshadow", "/etc/shadow-", "/etc/gshadow-")
_PASSED_ON = ("LANG", "LC_ALL", "TZ")
_PROXIES = ("http_proxy", "https_proxy", "no_proxy", "HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY")
_CERTIFICATES = ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "NODE_EXTRA_CA_CERTS", "CARGO_HTTP_CAINFO", "GIT_SSL_CAINFO")


class Mount(NamedTuple):
    option: str
    source: str
    target: str


class Network(NamedTuple):
    """What a program can reach. By default, only a loopback of its own."""

    is_open: bool = False
    holder: int = 0
    """The process whose namespaces it joins, so that it shares a loopback with the mirror's other programs."""
    proxy: str | None = None
    proxies_loopback: bool = False
    """Whether one of its hosts is the person's own machine."""


class Sandbox:
    def __init__(self, settings: Settings) -> None:
        """Try the sandbox out. Raises Refused, with a remedy, if it does not work here."""
        self._settings = settings
        self._bubblewrap = bubblewrap.require("bwrap", "bubblewrap", settings.get("PATH"))
        if holds(settings.workspace or "", users_home(settings)):
            cause = "the workspace holds your whole home, which no program may see"
            raise Refused(f"{cause}; work in a folder of it, {bubblewrap.UNCONFINED_ADVICE}")
        self._prlimit = bubblewrap.require("prlimit", "util-linux", os.defpath)
        self._nsenter = bubblewrap.require("nsenter", "util-linux", os.defpath)
        for self._is_recent in (True, False):  # --disable-userns and --size need bubblewrap 0.8
            command = [*self.command_line([], "/", Network(), []), "--", *self.limited(["true"], MIB)]
            tried = subprocess.run(command, env={}, stdin=subprocess.DEVNULL, capture_output=True, timeout=30)
            if b"Unknown option" not in tried.stderr:
                break
        if tried.returncode:
            raise bubblewrap.does_not_work(self._bubblewrap, tried.stderr)

    def command_line(self, mounts: Sequence[Mount], cwd: str, network: Network, readable: Sequence[str]) -> list[str]:
        settings = self._settings
        words = [*self._joining(network), self._bubblewrap, *bubblewrap.first_options()]
        if self._is_recent:
            words.append("--disable-userns")
        if network.is_open or network.holder:
            words.append("--share-net")
        words += [*self._tmpfs("/dev/shm"), "--remount-ro", "/dev", *self._tmpfs("/tmp")]
        for path in filter(os.path.exists, _ROOTS_SECRETS):
            words += ["--ro-bind", "/dev/null", path]
        private = (users_home(settings), settings.team_home, settings.user_folder, settings.state_folder)
        for path in sorted(set(map(os.path.realpath, private))):
            if os.path.isdir(path) and toolchains.is_system(path):
                words += self._tmpfs(path)
        for path in (*readable, *self._for_the_network(network)):
            words += ["--ro-bind-try", path, path]
        for option, source, target in mounts:
            words += self._tmpfs(target) if option == "--tmpfs" else [option, *filter(None, [source]), target]
        return [*words, "--remount-ro", "/", "--chdir", cwd]

    def limited(self, argv: Sequence[str], file_size: int) -> list[str]:
        """Wrap a command in prlimit.

        Set inside the sandbox, the thread limit counts only the sandbox's threads. It does not apply to root.
        """
        threads, size = _at_most(resource.RLIMIT_NPROC, MAX_THREADS), _at_most(resource.RLIMIT_FSIZE, file_size)
        return [self._prlimit, f"--nproc={threads}", f"--fsize={size}", "--core=0", "--", *argv]

    def holder(self, mirror: str) -> list[str]:
        """Return the command line of the process whose namespaces programs join when several run at once.

        One of them could swap a folder for a link just as bubblewrap mounts a file in it for another. So to
        bubblewrap itself, all but the mirror is read-only.
        """
        words = [self._bubblewrap, "--unshare-user", "--unshare-net", "--ro-bind", "/", "/", "--bind", mirror, mirror]
        return [*words, "--dev-bind", "/dev", "/dev", "--bind", "/proc", "/proc"]

    def environment(self, tools: Toolchains, project: str | None, network: Network) -> dict[str, str]:
        """`project` is the workspace's own virtual environment."""
        outer = self._settings.for_a_child()
        passed_on = [*_PASSED_ON, *(_PROXIES if network.is_open else ())]
        passed_on += _CERTIFICATES if network.is_open or network.proxy else ()
        path = [*([os.path.join(project, "bin")] if project else []), *toolchains.search_path(self._settings)]
        variables = {"LANG": "C.UTF-8", **{name: outer[name] for name in passed_on if name in outer}, **tools.variables}
        variables.update(
            PATH=os.pathsep.join([*path, f"{HOME}/.local/bin"]), HOME=HOME, TERM="dumb", NO_COLOR="1", PAGER="cat"
        )
        variables.update(
            PYTHONUNBUFFERED="1", PYTHONDONTWRITEBYTECODE="1", **({"VIRTUAL_ENV": project} if project else {})
        )
        variables.update(GIT_DISCOVERY_ACROSS_FILESYSTEM="1")  # a subfolder is a mount of its own
        if network.proxy:
            direct = "" if network.proxies_loopback else "localhost,127.0.0.1,::1"
            variables.update({name: direct if name.lower() == "no_proxy" else network.proxy for name in _PROXIES})
            variables.update(NODE_USE_ENV_PROXY="1")
        return variables

    def _joining(self, network: Network) -> list[str]:
        if not network.holder:
            return []
        namespaces = ["--user", "--mount", *([] if network.is_open else ["--net"])]
        return [self._nsenter, f"--target={network.holder}", *namespaces, "--preserve-credentials", "--"]

    def _tmpfs(self, path: str) -> list[str]:
        return [*(["--size", str(MAX_TMP)] if self._is_recent else []), "--tmpfs", path]

    def _for_the_network(self, network: Network) -> list[str]:
        named = [self._settings.get(name) or "" for name in _CERTIFICATES] if network.is_open or network.proxy else []
        paths = [*named, *([os.path.realpath("/etc/resolv.conf")] if network.is_open else [])]
        outside = (
            path for path in paths if not (toolchains.is_system(path) or holds(self._settings.workspace or "", path))
        )
        return [path for path in outside if os.path.isabs(path) and os.path.isfile(path)]


def _at_most(which: int, wanted: int) -> int:
    _, ours = resource.getrlimit(which)
    return wanted if ours == resource.RLIM_INFINITY else min(ours, wanted)
