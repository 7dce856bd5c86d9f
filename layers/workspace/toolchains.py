"""Find a program, and the folders that it needs in order to run where the user's home is hidden."""

import glob
import os
import shutil
import sys
from contextlib import suppress

from .guard import holds
from mirrorbot.lib.settings import Settings

_SYSTEM_PATH = ("/usr/local/bin", "/usr/bin", "/bin")


def project_environment(root: str) -> str | None:
    """The workspace's own virtual environment."""
    folders = (os.path.join(root, name) for name in (".venv", "venv", "env"))
    return next((folder for folder in folders if os.path.isfile(os.path.join(folder, "pyvenv.cfg"))), None)


def search_path(settings: Settings, with_project: bool) -> list[str]:
    """pyenv's shims need the hidden home, so the Python that they stand for takes their place."""
    project = with_project and project_environment(settings.workspace or "")
    folders = [os.path.join(project, "bin")] if project else []
    for folder in filter(os.path.isabs, (settings.get("PATH") or "").split(os.pathsep)):
        folders += _behind_shims(folder) if os.path.basename(folder) == "shims" else [folder]
    return list(dict.fromkeys([*folders, *_SYSTEM_PATH]))


def find(program: str, path: list[str], root: str) -> str | None:
    return shutil.which(os.path.join(root, program) if "/" in program else program, path=os.pathsep.join(path))


def needed_by(program: str | None, root: str, users_home: str) -> list[str]:
    """A file in the workspace can point anywhere, so what it points to is let in only if it is a Python."""
    project = project_environment(root)
    pythons = [sys.executable, *([os.path.join(project, "bin", "python")] if project else [])]
    needed = []
    if program:
        pythons += [program, _interpreter_of(program)]
    if program and not holds(root, program):
        prefixes = [os.path.dirname(os.path.dirname(path)) for path in _chain(program)]
        marks = ("pyvenv.cfg", "lib/node_modules")
        needed += [prefix for prefix in prefixes if any(os.path.exists(os.path.join(prefix, mark)) for mark in marks)]
        needed += _chain(program)[-1:] if needed else _chain(program)
    prefixes = [os.path.dirname(os.path.dirname(path)) for python in pythons for path in _chain(python)]
    needed += [prefix for prefix in prefixes if glob.glob(os.path.join(glob.escape(prefix), "lib/python3*/os.py"))]
    too_wide = (users_home, os.path.join(users_home, ".local"))
    return [
        path
        for path in dict.fromkeys(needed)
        if not holds(root, path) and not any(holds(path, each) for each in too_wide)
    ]


def _behind_shims(shims: str) -> list[str]:
    manager = os.path.dirname(shims)
    if holds(manager, sys.base_prefix):
        return [os.path.join(sys.base_prefix, "bin")]
    with suppress(OSError), open(os.path.join(manager, "version")) as file:
        return [os.path.join(manager, "versions", file.readline().strip(), "bin")]
    return []


def _chain(path: str) -> list[str]:
    """A path, and each that its links lead through."""
    chain = [path]
    while os.path.islink(chain[-1]) and len(chain) < 20:
        chain.append(os.path.normpath(os.path.join(os.path.dirname(chain[-1]), os.readlink(chain[-1]))))
    return list(dict.fromkeys([*chain, os.path.realpath(path)])) if os.path.exists(path) else []


def _interpreter_of(program: str) -> str:
    with suppress(OSError, IndexError):
        if os.path.isfile(program):
            with open(program, "rb") as file:
                return os.fsdecode(file.readline(500).split(b"#!")[1].split()[0].replace(b"\0", b""))
    return ""
