"""Find a program, and the folders that it needs in order to run where the person's home is hidden."""

import glob
import os
import re
import shutil
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress

from ..guard import holds, users_home
from mirrorbot.lib.bubblewrap import SYSTEM
from mirrorbot.lib.settings import Settings

ENVIRONMENTS = (".venv", "venv", "env")  # names of a workspace's own virtual environment
_SYSTEM_PATH = ("/usr/local/bin", "/usr/bin", "/bin")
# A folder such as ~/bin may hold private scripts. Of its programs, only these and those that a call names are let in.
_USUAL = "python python3 pip pytest uv uvx poetry ruff node npm npx pnpm yarn bun deno cargo go java git make"
_MARKS_OF_AN_INSTALLATION = ("pyvenv.cfg", "conda-meta", "lib/node_modules", "lib/python3*/os.py", "pkg/tool", "jmods")
_CHOICES = ("PYENV_VERSION", "RUSTUP_TOOLCHAIN", "JAVA_HOME", "GOROOT")


def search_path(settings: Settings) -> list[str]:
    folders = filter(os.path.isabs, (settings.get("PATH") or "").split(os.pathsep))
    return list(dict.fromkeys([*folders, *_SYSTEM_PATH]))


def is_system(path: str) -> bool:
    return any(holds(folder, path) for folder in SYSTEM)


class Toolchains:
    """The folders and variables that one call's programs need. The folders are mounted read-only at their own paths."""

    def __init__(self, settings: Settings, argv: Sequence[str]) -> None:
        self._settings, self._home, self._root = settings, users_home(settings), settings.workspace or ""
        self._path = search_path(settings)
        self.variables = {name: value for name in _CHOICES if (value := settings.get(name))}
        wanted = [*self._of_version_managers(), *self._of_programs(argv)]
        too_wide = (self._home, os.path.join(self._home, ".local"), settings.team_home, settings.user_folder)
        self.paths: list[str] = []
        for path in sorted(set(filter(os.path.exists, wanted))):
            is_there = any(holds(each, path) for each in (*self.paths, self._root))
            is_there = is_there or (is_system(path) and not holds(self._home, path))
            if not (is_there or any(holds(path, each) for each in too_wide)):
                self.paths.append(path)

    def _of_version_managers(self) -> Iterator[str]:
        """Yield the folders with the version managers' programs. Their settings and credentials stay hidden."""
        get, home = self._settings.get, self._home
        data = get("XDG_DATA_HOME") or os.path.join(home, ".local/share")
        pyenvs = [os.path.dirname(each) for each in self._path if os.path.isfile(f"{each}/../libexec/pyenv")]
        cargos = [each for each in self._path if os.path.isfile(f"{each}/rustup") and each.endswith(".cargo/bin")]
        beside_cargo = [each.removesuffix(".cargo/bin") + ".rustup" for each in cargos]
        usual = {
            "PYENV_ROOT": [*pyenvs, os.path.join(home, ".pyenv")],
            "RUSTUP_HOME": [os.path.join(home, ".rustup"), *beside_cargo],
            "UV_PYTHON_INSTALL_DIR": [os.path.join(data, "uv/python")],
        }
        for name, folders in usual.items():
            if folder := next(filter(os.path.isdir, filter(None, [get(name), *folders])), None):
                self.variables[name] = folder
                yield folder
        yield from cargos
        yield os.path.join(get("CARGO_HOME") or os.path.join(home, ".cargo"), "bin")
        yield os.path.join(get("NVM_DIR") or os.path.join(home, ".nvm"), "versions")
        if users_packages := glob.glob(os.path.join(glob.escape(home), ".local/lib/python3*")):
            self.variables["PYTHONUSERBASE"] = os.path.join(home, ".local")
            yield from users_packages

    def _of_programs(self, argv: Sequence[str]) -> Iterator[str]:
        names = {*_USUAL.split(), *re.findall(r"[\w.+-]+", " ".join(argv)[:10_000])}
        programs = [argv[0]] if argv and os.path.isabs(argv[0]) and shutil.which(argv[0]) else []
        for folder in (each for each in self._path if not is_system(each) or holds(self._home, each)):
            with suppress(OSError):
                programs += [os.path.join(folder, name) for name in names.intersection(os.listdir(folder))]
        for program in (each for each in programs if not holds(self._root, each) and os.path.isfile(each)):
            chain = _chain(program)
            yield from (*chain, *_installations_of([*chain, *_chain(_interpreter_of(program))]))
        # A file in the workspace can point anywhere, so what it points to is let in only if it is a Python.
        pythons = [sys.executable, *(os.path.join(self._root, name, "bin/python") for name in ENVIRONMENTS)]
        yield from _installations_of([path for python in pythons for path in _chain(python)], ["lib/python3*/os.py"])


def _installations_of(programs: Sequence[str], marks: Sequence[str] = _MARKS_OF_AN_INSTALLATION) -> Iterator[str]:
    for prefix in {os.path.dirname(os.path.dirname(program)) for program in programs}:
        if any(glob.glob(mark, root_dir=prefix) for mark in marks):
            yield prefix


def _chain(path: str) -> list[str]:
    """A path, and each that its links lead through."""
    chain = [path]
    while os.path.islink(chain[-1]) and len(chain) < 20:
        chain.append(os.path.normpath(os.path.join(os.path.dirname(chain[-1]), os.readlink(chain[-1]))))
    return list(dict.fromkeys([*chain, os.path.realpath(path)])) if os.path.exists(path) else []


def _interpreter_of(program: str) -> str:
    with suppress(OSError), open(program, "rb") as file:
        if found := re.match(rb"#!\s*(/[^\s\0]+)", file.read(500)):
            return os.fsdecode(found[1])
    return ""
