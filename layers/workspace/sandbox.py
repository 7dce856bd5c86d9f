"""Bubblewrap's command line: no network, the user's home hidden, and the workspace under an overlay."""

import os
import shutil
import stat
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from . import toolchains
from .guard import Guard, holds, users_home
from mirrorbot.data.text import brief
from mirrorbot.lib.errors import Refused
from mirrorbot.lib.settings import Settings

# How a program is confined: its changes caught by an overlay, made in the workspace itself, or not confined at all.
OVERLAY, DIRECT, OFF = "overlay", "direct", "off"
_SYSTEM = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/etc", "/opt", "/nix/store")
_ROOTS_SECRETS = ("/etc/shadow", "/etc/gshadow", "/etc/shadow-", "/etc/gshadow-")
_PASSED_ON = ("LANG", "LC_ALL", "TZ")
_FOR_THE_NETWORK = ("http_proxy", "https_proxy", "no_proxy", "HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY", "SSL_CERT_FILE")
_OR_ELSE = "MIRROR_SANDBOX=off runs programs unconfined"


def best_confinement(settings: Settings) -> str:
    """Found by trying, since a version number says nothing of what the kernel allows."""
    if not shutil.which("bwrap", path=settings.get("PATH")):
        raise Refused(f"shell.run needs bubblewrap: `apt install bubblewrap`, or `dnf install bubblewrap`; {_OR_ELSE}")
    if holds(settings.workspace or "", users_home(settings)):
        raise Refused(
            f"the workspace holds your whole home, which a program may not see; work in a folder of it. {_OR_ELSE}"
        )
    for confinement in (OVERLAY, DIRECT):
        with scratch_folders(settings) as scratch:
            command = [*command_line(settings, confinement, scratch, None, network=False), "--", "true"]
            tried = subprocess.run(command, env={}, stdin=subprocess.DEVNULL, capture_output=True, timeout=30)
        if tried.returncode == 0:
            return confinement
    raise Refused(f"bubblewrap does not work here: {brief(os.fsdecode(tried.stderr).strip(), 200)}; {_OR_ELSE}")


def command_line(settings: Settings, confinement: str, scratch: str, program: str | None, network: bool) -> list[str]:
    root, guard, hidden_home = settings.workspace or "", Guard(settings), users_home(settings)
    words = [shutil.which("bwrap", path=settings.get("PATH")) or "bwrap", "--unshare-all", "--unshare-user"]
    words += ["--cap-drop", "ALL", "--die-with-parent", "--new-session", *(["--share-net"] if network else [])]
    words += ["--disable-userns"] if confinement == OVERLAY else []  # versions without overlays may lack it
    for path in filter(os.path.lexists, _SYSTEM):
        words += ["--symlink", os.readlink(path), path] if os.path.islink(path) else ["--ro-bind", path, path]
    words += ["--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp"]
    for path in filter(os.path.exists, _ROOTS_SECRETS):
        words += ["--ro-bind", "/dev/null", path]
    private = [hidden_home, *map(os.path.realpath, (settings.team_home, settings.user_folder, settings.state_folder))]
    for path in filter(os.path.isdir, private):
        words += ["--tmpfs", path] if any(holds(system, path) for system in _SYSTEM) else []
    resolver = [os.path.realpath("/etc/resolv.conf")] if network else []
    for path in (*toolchains.needed_by(program, root, hidden_home), *resolver):
        is_there = any(holds(system, path) for system in _SYSTEM) and not holds(hidden_home, path)
        words += [] if is_there else ["--ro-bind-try", path, path]
    if confinement == OVERLAY:
        words += [
            "--overlay-src",
            root,
            "--overlay",
            os.path.join(scratch, "upper"),
            os.path.join(scratch, "work"),
            root,
        ]
    else:
        words += ["--bind", root, root]
    for path in sorted(guard.places):
        if os.path.exists(path) and not os.path.islink(path):
            path = path if holds(root, path) else root
            words += ["--tmpfs", path] if path in private and path != root else ["--ro-bind", path, path]
    empty = os.path.join(scratch, "empty")
    for path in guard.private_files.everywhere():
        if not (os.path.islink(path) or any(holds(each, path) for each in private if holds(root, each))):
            words += ["--tmpfs", path, "--remount-ro", path] if os.path.isdir(path) else ["--ro-bind", empty, path]
    for name, value in _environment(settings, network).items():
        words += ["--setenv", name, value]
    return [*words, "--remount-ro", "/", "--chdir", root]


@contextmanager
def scratch_folders(settings: Settings) -> Iterator[str]:
    """The overlay's two folders, outside the workspace. The home is preferred, since /tmp may be in memory."""
    is_inside = holds(settings.workspace or "", os.path.realpath(settings.home))
    os.makedirs(settings.home, exist_ok=True)
    scratch = tempfile.mkdtemp(prefix=".mirror-sandbox-", dir=None if is_inside else settings.home)
    try:
        for name in ("upper", "work"):
            os.mkdir(os.path.join(scratch, name))
        open(os.path.join(scratch, "empty"), "x").close()  # stands in for each file that is hidden
        yield scratch
    finally:
        remove(scratch)


def remove(scratch: str) -> None:
    """A program, and the overlay itself, leave folders that even their owner cannot enter."""
    for parent, folders, _ in os.walk(scratch):
        for path in (os.path.join(parent, name) for name in folders):
            with suppress(OSError):
                if not os.path.islink(path):
                    os.chmod(path, stat.S_IRWXU)
    shutil.rmtree(scratch, ignore_errors=True)


def _environment(settings: Settings, network: bool) -> dict[str, str]:
    outer, project = settings.for_a_child(), toolchains.project_environment(settings.workspace or "")
    return {
        "LANG": "C.UTF-8",
        **{name: outer[name] for name in (*_PASSED_ON, *(_FOR_THE_NETWORK if network else ())) if name in outer},
        **({"VIRTUAL_ENV": project} if project else {}),
        "PATH": os.pathsep.join(toolchains.search_path(settings, with_project=True)),
        "HOME": "/tmp",
        "TERM": "dumb",
        "PYTHONDONTWRITEBYTECODE": "1",  # or every test run would be a list of changes
    }
