"""What every sandbox starts from: bubblewrap, with the system's folders read-only and nothing else."""

import os
import shutil
import sys

from mirrorbot.data.text import brief
from mirrorbot.lib.errors import Refused

SYSTEM = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/etc", "/opt", "/nix/store")
UNCONFINED_ADVICE = "or MIRROR_SANDBOX=off runs programs unconfined"
_APPARMOR = "/proc/sys/kernel/apparmor_restrict_unprivileged_userns"
_PROFILE = "abi <abi/4.0>, profile bwrap {} flags=(unconfined) {{ userns, }}"


def on_path(program: str, path: str | None) -> str | None:
    """Find a program on `path`.

    Relative entries are ignored, since they could lead into a folder that the model writes to.
    """
    return shutil.which(program, path=os.pathsep.join(filter(os.path.isabs, (path or "").split(os.pathsep))))


def require(program: str, package: str, path: str | None) -> str:
    """Return a program that the sandbox needs, or raise Refused."""
    if sys.platform != "linux":
        raise Refused(f"the sandbox needs Linux, {UNCONFINED_ADVICE.removeprefix('or ')}")
    if found := on_path(program, path):
        return found
    raise Refused(
        f"the sandbox needs {package}: `apt install {package}` or `dnf install {package}`, {UNCONFINED_ADVICE}"
    )


def first_options() -> list[str]:
    """Return the options of bubblewrap that every sandbox starts with."""
    words = ["--unshare-all", "--unshare-user", "--cap-drop", "ALL", "--die-with-parent", "--new-session"]
    for path in filter(os.path.lexists, SYSTEM):
        words += ["--symlink", os.readlink(path), path] if os.path.islink(path) else ["--ro-bind", path, path]
    return [*words, "--proc", "/proc", "--dev", "/dev"]


def does_not_work(bubblewrap: str, stderr: bytes) -> Refused:
    """Return the error for a bubblewrap that failed to start, with advice on how to allow it."""
    if os.path.exists(_APPARMOR):
        remedy = (
            f"let it use user namespaces with `echo '{_PROFILE.format(os.path.realpath(bubblewrap))}' | "
            "sudo tee /etc/apparmor.d/bwrap && sudo systemctl reload apparmor`"
        )
    else:
        remedy = (
            "it needs user namespaces: `sudo sysctl user.max_user_namespaces=10000 kernel.unprivileged_userns_clone=1` "
            "allows them, and a container must be started with them"
        )
    return Refused(
        f"bubblewrap does not work here ({brief(os.fsdecode(stderr).strip(), 200)}); {remedy}, {UNCONFINED_ADVICE}"
    )
