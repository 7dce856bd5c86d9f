"""The settings, as they were when the Bot was made.

Flags win over the environment, which wins over what `config` has saved. A value is validated only when it is used, so a
bad one never blocks `deny` or `halt`.
"""

import copy
import os
import time
from collections.abc import Iterable, Mapping

from mirrorbot.data.text import brief
from mirrorbot.lib import keys, providers, saved_settings
from mirrorbot.lib.errors import BadInput
from mirrorbot.lib.keys import SECRET

CORE_SETTINGS = (
    "MIRROR_PROVIDER",
    "MIRROR_MODEL",
    "MIRROR_BASE_URL",
    "MIRROR_API_KEY",
    "MIRROR_GOAL",
    "MIRROR_LAYERS",
    "MIRROR_HOME",
    "MIRROR_FORMAT",
    "MIRROR_API",
    "MIRROR_PRICES",
    "MIRROR_STREAM",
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
MAIN = "main"  # the name of a home's first agent
FROM_A_FLAG, FROM_LOCAL = "a flag", "`local`"
_CHOOSE_THE_MODEL = ("MIRROR_PROVIDER", "MIRROR_MODEL")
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
    def __init__(
        self, environment: Mapping[str, str], home: str | os.PathLike[str] | None = None, with_saved: bool = False
    ) -> None:
        self.made_at = time.time()
        self._environment = dict(environment)
        self._sources: dict[str, str] = {}
        self.folder = _current_folder()
        self.problem: BadInput | None = None
        """Why the saved settings could not be read.

        They may include a limit, so no model is asked until that is fixed.
        """
        if with_saved:
            self._add_saved()
        self.keys = self._keys_in(keys.VARIABLES)
        self.model_has_tools = False
        """Whether a model of our own server is known to make native tool calls."""
        named = os.fspath(home) if home else self.get("MIRROR_HOME")
        self.named_home = self.locate(named) if named else None
        self.team_home = self.named_home or self.locate(".")
        """The folder of the database, which all agents share."""
        self.agent, self.agent_folder = MAIN, ""
        self.workspace: str | None = None
        """The folder that the model works in, if there is one."""
        self.subfolder = ""
        """The current folder, relative to a workspace that was found above it."""
        self.is_proxy = False
        self.wrapped: list[str] = []
        """The command line of the one server that a proxy wraps, if it was given one."""

    def _add_saved(self) -> None:
        try:
            saved = saved_settings.load(self.saved_path).for_folder(self.folder)
        except BadInput as error:
            self.problem, saved = error, {}
        for name, (value, source) in saved.items():
            if not self.get(name):
                self._environment[name], self._sources[name] = value, source

    def override(self, source: str, **values: str) -> None:
        self._environment = {**self._environment, **values}
        self._sources = {**self._sources, **dict.fromkeys(values, source)}

    def source_of(self, name: str) -> str:
        return self._sources.get(name) or ("the environment" if self.get(name) else "default")

    @property
    def variables(self) -> dict[str, str]:
        """A copy of all the variables, keys included, for making another Bot."""
        return dict(self._environment)

    def get(self, name: str) -> str | None:
        """Return a variable's value, or None if it is unset or empty."""
        return tidy(self._environment.get(name, "")) or None

    def entries(self, name: str) -> list[str]:
        """Return the entries of a comma-separated variable."""
        return list(filter(None, map(tidy, (self.get(name) or "").split(","))))

    @property
    def home(self) -> str:
        """The folder of this agent's own files. For the main agent it is the team's."""
        return os.path.join(self.team_home, self.agent_folder) if self.agent_folder else self.team_home

    def locate(self, path: str) -> str:
        """Return an absolute path, relative to the folder in which the Bot was made."""
        located = os.path.normpath(os.path.join(self.folder, os.path.expanduser(path)))
        if not os.path.isabs(located):
            raise BadInput("the current folder has been deleted; change to another one")
        return located

    def from_the_workspace(self, typed: str) -> str:
        """Turn a path that a person has typed in a subfolder into one that is relative to the workspace."""
        return os.path.normpath(os.path.join(self.subfolder, typed)) if self.subfolder else typed

    def only(self, *names: str) -> "Settings":
        """Return a copy that has no `MIRROR_*` variables but these."""
        other = copy.copy(self)
        other._environment = {
            name: value for name, value in self._environment.items() if name in names or not name.startswith("MIRROR_")
        }
        return other

    def use_server(self, has_tools: bool, **values: str) -> None:
        """Use a model server that we have started ourselves. It is sent no key."""
        self.override(FROM_LOCAL, **values)
        self.model_has_tools = has_tools

    def use_as_a_proxy(self, wrapped: list[str]) -> None:
        """Switch to the home that proxies share, unless one was named.

        A client may start a proxy in any folder, so the current folder is ignored.
        """
        self.is_proxy, self.wrapped, self.workspace, self.subfolder = True, wrapped, None, ""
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
    def provider(self) -> providers.Provider:
        return providers.choose(self.get("MIRROR_PROVIDER"), self.get("MIRROR_BASE_URL"))

    @property
    def model(self) -> str:
        """The model to ask. A saved model is ignored if its name shows that it belongs to another provider."""
        chosen, is_saved = self.get("MIRROR_MODEL"), self.source_of("MIRROR_MODEL").startswith("saved")
        if chosen and not (is_saved and providers.belongs_to_another(chosen, self.provider)):
            return chosen
        return self.provider.model or providers.XAI.model

    @property
    def task_budget(self) -> str | None:
        """The value of `--budget`, which is stored with the task."""
        return self.get("MIRROR_BUDGET") if self.source_of("MIRROR_BUDGET") == FROM_A_FLAG else None

    @property
    def model_flags(self) -> dict[str, str]:
        return {name: self._environment[name] for name in _CHOOSE_THE_MODEL if self.source_of(name) == FROM_A_FLAG}

    def for_a_task(self, model_flags: Mapping[str, str]) -> "Settings":
        """Return the settings with a task's stored model flags applied.

        A task stays with the provider that it began on, so that what it has read is not sent to another.
        """
        if not model_flags or self.source_of("MIRROR_PROVIDER") in (FROM_A_FLAG, FROM_LOCAL):
            return self
        other = copy.copy(self)
        other.override(
            "a flag of the task", **{name: each for name, each in model_flags.items() if name not in self.model_flags}
        )
        return other

    @property
    def saved_path(self) -> str:
        return os.path.join(self.user_folder, saved_settings.FILE)

    @property
    def user_folder(self) -> str:
        usual = self.get("APPDATA") if os.name == "nt" else os.path.join(self.get("HOME") or "~", ".config")
        return self.locate(os.path.join(self.get("XDG_CONFIG_HOME") or usual or "~", "mirror-bot"))

    @property
    def state_folder(self) -> str:
        return self._state_folder(self.get("XDG_STATE_HOME") or "")

    @property
    def shared_homes(self) -> list[str]:
        """The homes that proxies share.

        A proxy uses the first. Its client may not pass XDG_STATE_HOME on to it, so an inbox also looks in the default
        place.
        """
        return [os.path.join(folder, "proxy") for folder in dict.fromkeys([self.state_folder, self._state_folder("")])]

    def _state_folder(self, named: str) -> str:
        usual = os.path.join(self.get("HOME") or "~", ".local", "state")
        return os.path.join(os.path.expanduser(named if os.path.isabs(named) else usual), "mirror-bot")

    @property
    def secrets(self) -> dict[str, str]:
        """The MIRROR_SECRET_* values, by the rest of their names.

        Spaces and quotes may be part of a password, so they are kept.
        """
        ours = (name for name in self._environment if name.startswith(SECRET))
        return {name.removeprefix(SECRET): self._environment[name].strip("\r\n") for name in ours if self.get(name)}

    @property
    def own_key_variables(self) -> tuple[str, ...]:
        """The key variables that Mirror Bot itself may use. Other providers' keys are there for other programs."""
        of_the_search = dict(keys.OF_SEARCHES).get((self.get("MIRROR_SEARCH") or "").lower(), "")
        return "MIRROR_API_KEY", providers.XAI.key_variable, self.provider.key_variable, of_the_search

    @property
    def own_keys(self) -> keys.Keys:
        return self._keys_in(self.own_key_variables)

    def _keys_in(self, names: Iterable[str]) -> keys.Keys:
        return keys.Keys(key for key in map(self.get, names) if key and key != self.model)

    def for_a_child(self, is_a_tool_server: bool = False) -> dict[str, str]:
        """Return the environment without keys and secrets. A tool server still gets the keys that we do not use."""
        names = self.own_key_variables if is_a_tool_server else keys.VARIABLES
        harmless = (self.own_keys if is_a_tool_server else self.keys).withhold(self._environment)
        private = {*names, "MIRROR_WEB_TOKEN", *(SECRET + name for name in self.secrets)}
        return {name: value for name, value in harmless.items() if name not in private}

    def unread(self, declared: Iterable[str]) -> list[str]:
        """Return the `MIRROR_*` variables that are set, but that neither the core nor `declared` names."""
        known = {*CORE_SETTINGS, *declared}
        known.update(SECRET + name for name in self.secrets if f"{SECRET}*" in known)
        ours = (name for name in self._environment if name.startswith("MIRROR_"))
        return sorted(name for name in ours if name not in known and self.get(name))
