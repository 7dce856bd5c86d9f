"""Which servers are configured. Nothing is expanded here."""

import os
import re

from mirrorbot.data.errors import BadInput
from mirrorbot.data.settings import Settings
from mirrorbot.disk import files
from mirrorbot.hints import NamedTuple

_LAUNCHERS = r"-.*|npx|uvx?|pipx|bunx?|deno|node|python[\d.]*|docker|npm|run|exec|cmd|/c"
OLD_SSE = "the old SSE transport is not supported; try the server's /mcp address"
OAUTH = 'OAuth is not supported; if the server takes a token, give it under "headers" in mcp.json'


class Entry(NamedTuple):
    """One server, as it is written."""

    name: str
    command: list[str]
    env: dict[str, str]
    cwd: str = ""
    allow: list[str] | None = None
    """None is every tool, for the server that a proxy wraps."""
    stateful: bool = False
    url: str = ""
    headers: tuple[tuple[str, str], ...] = ()
    env_file: str = ""


class Config(NamedTuple):
    path: str
    entries: dict[str, Entry]
    robot: bool = False
    skipped: tuple[str, ...] = ()
    """A warning for each entry that needs something unsupported."""

    @property
    def servers(self) -> dict[str, Entry]:
        """A remote entry counts only once it has an `allow`: editors' files are full of them."""
        return {name: entry for name, entry in self.entries.items() if entry.allow != [] or not entry.url}


def load(settings: Settings) -> Config:
    if settings.wrapped:
        return Config("", {(entry := _wrapped(settings.wrapped, settings.folder)).name: entry})
    named = settings.get("MIRROR_MCP")
    path = settings.locate(named) if named else os.path.join(settings.team_home, "mcp.json")
    if not named and not os.path.lexists(path):
        return Config(path, {})
    try:
        return parse(files.without_fence(files.read_input(path, limit_mib=1)), os.path.realpath(path))
    except ValueError as error:
        raise BadInput(f"{path}: {error}") from None


def parse(text: str, path: str) -> Config:
    from . import config_text  # most homes have no config, and `approve` must start fast

    return config_text.parse(text, path)


def skipping(name: str, obstacle: str) -> str:
    return f"server {name} is skipped: {obstacle}"


def _wrapped(words: list[str], folder: str) -> Entry:
    """It is named after its program: `npx -y @scope/server-filesystem@1 .` is `filesystem`."""
    if len(words) == 1 and (address := re.match(r"https?://(?:[^/]*@)?([^/:?]+)", words[0])):
        return Entry(address[1], [], {}, url=words[0])
    program = next((word for word in words if not re.fullmatch(_LAUNCHERS, os.path.basename(word) or word)), "")
    name = re.sub(r"(?<=.)@.*|\.\w+$", "", program).removesuffix("/mcp").replace("\\", "/").rpartition("/")[2]
    name = re.sub(r"^((mcp|server)[-_])+|([-_](mcp|server))+$|[^\w-]", "", name)
    return Entry(name[:40] or "server", words, {}, folder, stateful=True)
