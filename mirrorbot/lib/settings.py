"""The environment, as it was when the Bot was made.

A value is judged when it is used, so a bad one never stands in the way of `deny` or a brake.
"""

import copy
import os
import time
from collections.abc import Iterable, Mapping

from mirrorbot.data.text import brief
from mirrorbot.lib import keys
from mirrorbot.lib.errors import BadInput

CORE_SETTINGS = (
    "XAI_API_KEY",
    "MIRROR_BASE_URL",
    "MIRROR_API_KEY",
    "MIRROR_MODEL",
    "MIRROR_GOAL",
    "MIRROR_LAYERS",
    "MIRROR_HOME",
    "MIRROR_FORMAT",
    "MIRROR_CAP_NAME",
    "MIRROR_REASONING",
    "MIRROR_TEMPERATURE",
    "MIRROR_TIMEOUT",
    "MIRROR_TTL",
    "MIRROR_DEBUG",
    "MIRROR_ROBOT",
    "MIRROR_CONTEXT",
    "MIRROR_HISTORY_MB",
    "MIRROR_NOTIFY",
)
# Ignoring one of these would lift a limit that the person believes is in force.
LIMITS = ("MIRROR_BUDGET", "MIRROR_MAP", "MIRROR_DEVICE")
KEYS = keys.VARIABLES
SECRET = "MIRROR_SECRET_"  # starts the name of each value that a flow types and never saves
MAIN = "main"  # the name of a home's first agent
DEFAULT_MODEL = "grok-4.3"
MAX_SECONDS = 365 * 24 * 3600


def tidy(value: str) -> str:
    """Drop the spaces, line ends and quotes that a paste or an .env file leaves around a value."""
    value = value.strip()
    for opening, closing in ('""', "''", "\u201c\u201d"):
        inner = value[1:-1]
        if len(value) > 1 and value[0] == opening and value[-1] == closing and closing not in inner:
            return tidy(inner)
    return value


def _current_folder() -> str:
    try:
        return os.getcwd()
    except FileNotFoundError:
        return ""


class Settings:
    def __init__(self, environment: Mapping[str, str], home: str | os.PathLike[str] | None = None) -> None:
        self.made_at = time.time()
        self._environment = dict(environment)
        self.folder = _current_folder()
        self.keys = keys.Keys(key for key in map(self.get, KEYS) if key and key != self.model)
        named = os.fspath(home) if home else self.get("MIRROR_HOME")
        self.named_home = self.locate(named) if named else None
        self.team_home = self.named_home or self.locate(".")
        """The folder of the database, which all agents share."""
        self.agent, self.agent_folder = MAIN, ""
        self.workspace: str | None = None
        """The folder that the model works in, if there is one."""
        self.is_proxy = False
        self.wrapped: list[str] = []
        """The command line of the one server that a proxy stands in front of, if it was given one."""

    def get(self, name: str) -> str | None:
        """A variable's value, or None if it is unset or empty."""
        return tidy(self._environment.get(name, "")) or None

    def entries(self, name: str) -> list[str]:
        """Those of a list with commas."""
        return list(filter(None, map(tidy, (self.get(name) or "").split(","))))

    @property
    def home(self) -> str:
        """The folder of this agent's own files. For the main agent it is the team's."""
        return os.path.join(self.team_home, self.agent_folder) if self.agent_folder else self.team_home

    def locate(self, path: str) -> str:
        """An absolute path that a later change of folder does not move."""
        located = os.path.normpath(os.path.join(self.folder, os.path.expanduser(path)))
        if not os.path.isabs(located):
            raise BadInput("the current folder has been deleted; change to another one")
        return located

    def only(self, *names: str) -> "Settings":
        """A copy without any other `MIRROR_*` variable."""
        other = copy.copy(self)
        other._environment = {
            name: value for name, value in self._environment.items() if name in names or not name.startswith("MIRROR_")
        }
        return other

    def use_server(self, base_url: str, model: str) -> None:
        """Ask a server of our own, which gets no key."""
        self._environment = {name: value for name, value in self._environment.items() if name not in KEYS}
        self._environment.update(MIRROR_BASE_URL=base_url, MIRROR_MODEL=model)

    def use_as_a_proxy(self, wrapped: list[str]) -> None:
        """A client starts a proxy in any folder, so the current one says nothing about its home."""
        self.is_proxy, self.wrapped, self.workspace = True, wrapped, None
        self.team_home = self.named_home or self.shared_homes[0]

    def number(self, name: str, lowest: float, highest: float) -> float | None:
        text = self.get(name)
        if text is None:
            return None
        try:
            if lowest <= float(text) <= highest:
                return float(text)
        except ValueError:
            pass
        raise BadInput(f"{name} must be a number from {lowest} to {highest}, not {brief(text)}")

    def seconds(self, name: str) -> float | None:
        return self.number(name, 0.001, MAX_SECONDS)

    def choice(self, name: str, options: tuple[str, ...]) -> str | None:
        text = self.get(name)
        if text is not None and text.lower() not in options:
            raise BadInput(f"{name} must be one of {', '.join(options)}, not {brief(text)}")
        return text and text.lower()

    def switch(self, name: str) -> bool | None:
        chosen = self.choice(name, ("on", "off"))
        return None if chosen is None else chosen == "on"

    @property
    def model(self) -> str:
        return self.get("MIRROR_MODEL") or DEFAULT_MODEL

    @property
    def user_folder(self) -> str:
        usual = self.get("APPDATA") if os.name == "nt" else os.path.join(self.get("HOME") or "~", ".config")
        return self.locate(os.path.join(self.get("XDG_CONFIG_HOME") or usual or "~", "mirror-bot"))

    @property
    def state_folder(self) -> str:
        return self._state_folder(self.get("XDG_STATE_HOME") or "")

    @property
    def shared_homes(self) -> list[str]:
        """A proxy uses the first. A client may not pass XDG_STATE_HOME on to it, so an inbox looks in both places."""
        return [os.path.join(folder, "proxy") for folder in dict.fromkeys([self.state_folder, self._state_folder("")])]

    def _state_folder(self, named: str) -> str:
        usual = os.path.join(self.get("HOME") or "~", ".local", "state")
        return os.path.join(os.path.expanduser(named if os.path.isabs(named) else usual), "mirror-bot")

    def without_keys(self, text: str) -> str:
        return self.keys.scrub(text)

    @property
    def secrets(self) -> dict[str, str]:
        """By the rest of the variable's name. Spaces and quotes may be part of a password, so they stay."""
        ours = (name for name in self._environment if name.startswith(SECRET))
        return {name.removeprefix(SECRET): self._environment[name].strip("\r\n") for name in ours if self.get(name)}

    def for_a_child(self) -> dict[str, str]:
        """The environment without our secrets."""
        harmless = self.keys.withhold(self._environment)
        private = {*KEYS, "MIRROR_WEB_TOKEN", *(SECRET + name for name in self.secrets)}
        return {name: value for name, value in harmless.items() if name not in private}

    def unread(self, declared: Iterable[str]) -> list[str]:
        """The `MIRROR_*` variables that are set and that neither the core nor `declared` names."""
        known = {*CORE_SETTINGS, *declared}
        known.update(SECRET + name for name in self.secrets if f"{SECRET}*" in known)
        ours = (name for name in self._environment if name.startswith("MIRROR_"))
        return sorted(name for name in ours if name not in known and self.get(name))
