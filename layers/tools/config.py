"""Read mcp.json, in the forms that other MCP clients use. Variables are not expanded here."""

import os
import re
from itertools import pairwise
from typing import Any, NamedTuple

from mirrorbot import Json
from mirrorbot.data.text import brief
from mirrorbot.lib import strictjson, user_files
from mirrorbot.lib.errors import BadInput
from mirrorbot.lib.settings import Settings

_LAUNCHERS = r"npx|uvx?|pipx|bunx?|deno|node|python[\d.]*|docker|npm|env|run|exec|cmd"
_OPTIONS = r"-.*|/c|\w+=(?!=).*"  # and variables, as in `env NAME=value`
_FLAGS_BEFORE_A_SECRET = r"(?i)-e|--env|--[\w-]*(key|token|secret|password)"
OLD_SSE = "the old SSE transport is not supported; try the server's /mcp address"
OAUTH = 'OAuth is not supported; if the server takes a token, give it under "headers" in mcp.json'
# Editors that write this file allow comments and trailing commas in it.
_STRING = r'("[^"\\\n]*(?:\\.[^"\\\n]*)*"?)'
_LENIENCIES = (_STRING + r"|//[^\n]*|/\*.*?(?:\*/|\Z)", _STRING + r"|,(?=\s*[}\]])")
_ADDRESS_KEYS = ("httpUrl", "serverUrl", "url")


class Entry(NamedTuple):
    """One server's entry as written in the config, with no variable expanded."""

    name: str
    command: list[str]
    env: dict[str, str]
    cwd: str = ""
    allow: list[str] | None = None
    """The tools to offer. None means all of them, and is used for the server that a proxy wraps."""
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
        """The entries in use. A remote one counts only if it has an `allow`, because editors' files list many."""
        return {name: entry for name, entry in self.entries.items() if entry.allow != [] or not entry.url}


def load(settings: Settings) -> Config:
    if settings.wrapped:
        return Config("", {(entry := _wrapped(settings.wrapped, settings.folder)).name: entry})
    named = settings.get("MIRROR_MCP")
    path = settings.locate(named) if named else os.path.join(settings.team_home, "mcp.json")
    if not named and not os.path.lexists(path):
        return Config(path, {})
    try:
        return parse(user_files.without_fence(user_files.read_input(path, limit_mib=1)), os.path.realpath(path))
    except ValueError as error:
        raise BadInput(f"{path}: {error}") from None


def skip_warning(name: str, obstacle: str) -> str:
    return f"server {name} is skipped: {obstacle}"


def _wrapped(words: list[str], folder: str) -> Entry:
    """Make the entry for a proxy's server, named after its program: `npx @scope/server-git@1` becomes `git`."""
    if len(words) == 1 and (address := re.match(r"https?://(?:[^/]*@)?([^/:?]+)", words[0])):
        return Entry(address[1], [], {}, url=words[0])
    name = re.sub(r"\.\w+$", "", _program_in(words)).removesuffix("/mcp").replace("\\", "/").rpartition("/")[2]
    name = re.sub(r"^((mcp|server)[-_])+|([-_](mcp|server))+$|[^\w-]", "", name)
    return Entry(name[:40] or "server", words, {}, folder, stateful=True)


def _program_in(words: list[str]) -> str:
    """Return the word that names the server, without a version or anything that may be secret. The name is logged."""
    for before, word in pairwise(["", *words]):
        is_an_option = re.fullmatch(_OPTIONS, word, re.DOTALL) or re.fullmatch(_FLAGS_BEFORE_A_SECRET, before)
        if not (is_an_option or re.fullmatch(_LAUNCHERS, os.path.basename(word))):
            without_login = re.sub(r"(?<=://)[^/]*@", "", word)
            return re.sub(r"(?s)(?<=.)[@=?].*", "", without_login)
    return ""


def parse(text: str, path: str) -> Config:
    for pattern in _LENIENCIES:  # replace each match with spaces, so that errors keep their lines and columns
        text = re.sub(pattern, lambda found: found[1] or re.sub(r"[^\n]", " ", found[0]), text, flags=re.DOTALL)
    if not text.strip():
        raise ValueError("it is empty; fill it in or delete it")
    top = strictjson.parse(text, numbers_as_text=True)  # a version such as 3.10 keeps its spelling
    holder = top.get("mcp", top) if isinstance(top, dict) and not top.keys() & {"mcpServers", "servers"} else top
    given = holder.get("mcpServers", holder.get("servers")) if isinstance(holder, dict) else None
    if not isinstance(given, dict) or not all(isinstance(entry, dict) for entry in given.values()):
        raise ValueError('it must look like {"mcpServers":{"NAME":{"command":...}}}')
    active = {name: entry for name, entry in given.items() if not _flag(entry, "disabled")}
    obstacles = {name: obstacle for name, entry in active.items() if (obstacle := _unsupported(entry))}
    entries = {name: _entry(name, entry) for name, entry in active.items() if name not in obstacles}
    skipped = tuple(skip_warning(name, obstacle) for name, obstacle in obstacles.items())
    return Config(path, entries, _flag(top, "robot"), skipped)


def _unsupported(entry: Json) -> str | None:
    """Return why a remote entry cannot be used, or None if it can."""
    if entry.get("command"):
        return None
    kind = str(entry.get("type", "")).lower()
    if kind == "sse":
        return OLD_SSE
    if kind == "ws":
        return "WebSocket servers are not supported"
    headers = entry.get("headers") or {}
    if not (
        isinstance(headers, dict)
        and all(_is_usable_text(_scalar_as_text(each)) for each in (*headers, *filter(None, headers.values())))
    ):
        return '"headers" must map names to text'
    if any(entry.get(key) for key in ("oauth", "auth", "authProviderType")):
        return OAUTH
    return '"headersHelper" is not supported; write the "headers" out' if entry.get("headersHelper") else None


def _entry(name: str, entry: Json) -> Entry:
    def require(condition: object, what: str) -> None:
        if not condition:
            raise ValueError(f"server {brief(name)}: {what}")

    def mapping(key: str) -> dict[str, str]:
        given = entry.get(key) or {}
        require(isinstance(given, dict), f'"{key}" must map names to text')
        kept = {each: _scalar_as_text(value) for each, value in given.items() if value is not None}
        require(all(map(_is_usable_text, [*kept, *kept.values()])), f'"{key}" must map names to text')
        return kept

    program, arguments, allow = entry.get("command"), entry.get("args") or [], entry.get("allow") or []
    url = "" if program else next(filter(None, map(entry.get, _ADDRESS_KEYS)), "")
    folder, env_file = entry.get("cwd") or "", entry.get("envFile") or ""
    require(0 < len(name) <= 80 and name.isprintable(), "its name must be 1 to 80 printable characters")
    require(isinstance(program or url or None, str), '"command" must name a program, or "url" an address')
    require(isinstance(allow, list) and all(isinstance(tool, str) for tool in allow), '"allow" must list tool names')
    if url:
        return Entry(name, [], {}, "", allow, _flag(entry, "stateful"), url, tuple(mapping("headers").items()))
    require(
        isinstance(arguments, list) and all(_is_usable_text(_scalar_as_text(word)) for word in (program, *arguments)),
        '"args" must be a list of text',
    )
    require(isinstance(folder, str) and _is_usable_text(folder), '"cwd" must be a folder')
    command = [_scalar_as_text(word) for word in (program, *arguments)]
    if not (isinstance(env_file, str) and _is_usable_text(env_file)):
        env_file = brief(env_file)  # reported later as a missing file, which skips only this server
    return Entry(name, command, mapping("env"), folder, allow, _flag(entry, "stateful"), env_file=env_file)


def _scalar_as_text(value: Any) -> Any:
    return strictjson.compact(value) if isinstance(value, bool) else value


def _is_usable_text(value: Any) -> bool:
    """Return whether the value can be passed to a program: text with no NUL or lone surrogate."""
    return isinstance(value, str) and re.search("[\0\ud800-\udfff]", value) is None


def _flag(holder: Json, key: str) -> bool:
    if not isinstance(holder.get(key), bool | None):
        raise ValueError(f'"{key}" must be true or false, not {brief(holder[key])}')
    return bool(holder.get(key))
