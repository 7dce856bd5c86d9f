"""Expand a config entry as editors do: fill in its variables and load its `envFile`."""

import hashlib
import json
import os
import re
from typing import NamedTuple

from .config import Config, Entry
from mirrorbot.lib import user_files
from mirrorbot.lib.errors import BadInput
from mirrorbot.lib.settings import Settings, tidy

# VS Code and Cursor write ${env:NAME}; Claude Code ${NAME} and ${NAME:-default}; Gemini CLI also $NAME.
_REFERENCE = r"\$\{([^{}]+)\}|\$([A-Z_][A-Z0-9_]*)\b"
_VARIABLE = r"(env:)?(\w+)(?::-(.*))?"
_ENV_LINE = r"""(?m)^[ \t]*(?:export[ \t]+)?([\w.-]+)[ \t]*=([ \t]*(?:"[^"]*"|'[^']*')|.*?)(?:[ \t]+#.*)?[ \t]*$"""
_EDITORS_FOLDERS = (".vscode", ".cursor", ".gemini")


class Server(NamedTuple):
    """One server, ready to be started or reached."""

    written: Entry
    command: list[str]
    env: dict[str, str]
    folder: str
    url: str
    headers: dict[str, str]
    fingerprint: str
    """The hash that `tools --trust` records."""
    reads: tuple[str, ...] = ()
    """Each variable and file that it reads, and where that goes."""
    secrets: tuple[str, ...] = ()
    """The values that were read, which no message may show."""
    warnings: tuple[str, ...] = ()
    obstacle: str = ""
    """Why it cannot be used."""

    @property
    def name(self) -> str:
        return self.written.name


def fingerprint_of(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def literally(entry: Entry, config: Config) -> Server:
    """Return the server with nothing expanded. Version 0.9.1 read entries so, and gave them the same fingerprint."""
    folder = _located(entry.cwd, os.path.dirname(config.path))
    parts = [entry.name, entry.command, entry.env, folder, entry.allow, entry.stateful]
    fingerprint = fingerprint_of([*parts, entry.url, entry.headers] if entry.url else parts)
    return Server(entry, entry.command, entry.env, folder, entry.url, dict(entry.headers), fingerprint)


def expanded(entry: Entry, config: Config, settings: Settings) -> Server:
    plain, reader = literally(entry, config), _Reader(entry, config, settings)
    folder = _located(reader.fill(entry.cwd, "its folder"), reader.project)
    from_file = reader.env_file() if entry.env_file else {}
    server = plain._replace(
        command=[reader.fill(word, "its command line", entry.env) for word in entry.command],
        env={**from_file, **{name: reader.fill(value, f"its variable {name}") for name, value in entry.env.items()}},
        folder=folder,
        url=reader.fill(entry.url, "its address"),
        headers={name: reader.fill(value, f"its header {name}") for name, value in entry.headers},
    )
    if not reader.reads and folder == plain.folder:
        return server._replace(obstacle=reader.obstacle)
    # The envFile's values are part of the fingerprint, since one such as NODE_OPTIONS can run code.
    # The values of the person's own variables are not, so those can change without new trust.
    reads = tuple(dict.fromkeys(reader.reads))
    return server._replace(
        fingerprint=fingerprint_of([plain.fingerprint, "expanded", reads, entry.env_file, from_file]),
        reads=reads,
        secrets=(*reader.secrets, *from_file.values()),
        warnings=tuple(f"server {entry.name}: {warning}" for warning in dict.fromkeys(reader.warnings)),
        obstacle=reader.obstacle,
    )


def _located(path: str, base: str) -> str:
    return os.path.normpath(os.path.join(base, os.path.expanduser(path)))


class _Reader:
    def __init__(self, entry: Entry, config: Config, settings: Settings) -> None:
        self._entry, self._settings, self._variables = entry, settings, settings.for_a_child(is_a_tool_server=True)
        folder = os.path.dirname(config.path)
        self.project = os.path.dirname(folder) if os.path.basename(folder) in _EDITORS_FOLDERS else folder
        self.reads: list[str] = []
        self.secrets: list[str] = []
        self.warnings: list[str] = []
        self.obstacle = ""

    def fill(self, text: str, where: str, own: dict[str, str] | None = None) -> str:
        """Expand the references in `text`. Those to `own`, the entry's own variables, are left for its program."""

        def value_of(found: re.Match[str]) -> str:
            reference = found[1] or found[2]
            if (place := self._place(reference)) is not None:
                self.reads.append(f"${{{reference}}}, which is {place}, for {where}")
                return place
            if not (variable := re.fullmatch(_VARIABLE, reference, re.DOTALL)):
                if re.match(r"(input|command|config|workspaceFolder):", reference):
                    self.obstacle = f"${{{reference}}} is not supported; set a variable, and write ${{env:NAME}}"
                return found[0]
            has_env_prefix, name, default = variable.groups()
            if name in (own or ()) and not has_env_prefix:
                return found[0]
            value = self._variable(name, where, may_be_missing=default is not None or bool(found[2]))
            if value:
                return value
            if default is not None:
                return default
            return "" if has_env_prefix else found[0]

        return re.sub(_REFERENCE, value_of, text)

    def env_file(self) -> dict[str, str]:
        path = _located(self.fill(self._entry.env_file, "the name of its envFile"), self.project)
        try:
            if not os.path.isfile(path):
                raise BadInput(f"its envFile {path} is not a file")
            text = user_files.read_input(path, limit_mib=1)
        except BadInput as error:
            self.obstacle, text = str(error), ""
        ours = (*self._settings.own_key_variables, "MIRROR_WEB_TOKEN")
        found = {name: tidy(value) for name, value in re.findall(_ENV_LINE, text) if name not in ours}
        self.reads.append(f"the file {path}, for its variables {', '.join(found) or '(none)'}")
        return found

    def _place(self, reference: str) -> str | None:
        home = self._settings.get("HOME") or os.path.expanduser("~")
        folders = {"workspaceFolder": self.project, "workspaceFolderBasename": os.path.basename(self.project)}
        return {**folders, "userHome": home, "pathSeparator": os.sep, "/": os.sep}.get(reference)

    def _variable(self, name: str, where: str, may_be_missing: bool) -> str:
        self.reads.append(f"your variable {name}, for {where}")
        value = self._variables.get(name, "")
        if not value and self._settings.get(name):
            self.warnings.append(f"{name} holds a key of Mirror Bot's own, which is never expanded")
        elif not value and not may_be_missing:
            self.warnings.append(f"{name} is not set")
        if name not in ("HOME", "USER", "PWD"):
            self.secrets.append(value)
        return value
