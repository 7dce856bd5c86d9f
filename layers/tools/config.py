"""mcp.json, in the form that other MCP clients use."""

import os
import re

from mirrorbot import Json
from mirrorbot.data import strictjson
from mirrorbot.data.errors import BadInput
from mirrorbot.data.settings import Settings
from mirrorbot.data.text import brief
from mirrorbot.disk import files
from mirrorbot.hints import Any, NamedTuple

# Editors that write this file allow comments and trailing commas in it.
_STRING = r'("[^"\\\n]*(?:\\.[^"\\\n]*)*"?)'
_LENIENCIES = (_STRING + r"|//[^\n]*|/\*.*?(?:\*/|\Z)", _STRING + r"|,(?=\s*[}\]])")


class Server(NamedTuple):
    name: str
    command: list[str]
    env: dict[str, str]
    folder: str
    allow: list[str]
    stateful: bool

    @property
    def fingerprint(self) -> str:
        return fingerprint_of(self)


class Config(NamedTuple):
    path: str
    servers: dict[str, Server]
    robot: bool = False
    remote: tuple[str, ...] = ()
    """Entries for servers over HTTP, which are not supported."""

    @property
    def skipped(self) -> list[str]:
        return [f"server {name} is skipped: only stdio servers are supported" for name in self.remote]


def fingerprint_of(value: object) -> str:
    import hashlib
    import json

    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def load(settings: Settings) -> Config:
    named = settings.get("MIRROR_MCP")
    path = settings.locate(named) if named else os.path.join(settings.home, "mcp.json")
    if not named and not os.path.lexists(path):
        return Config(path, {})
    try:
        return parse(files.without_fence(files.read_input(path, limit_mib=1)), os.path.realpath(path))
    except ValueError as error:
        raise BadInput(f"{path}: {error}") from None


def parse(text: str, path: str) -> Config:
    for pattern in _LENIENCIES:  # blanked, so that errors keep their lines and columns
        text = re.sub(pattern, lambda found: found[1] or re.sub(r"[^\n]", " ", found[0]), text, flags=re.DOTALL)
    if not text.strip():
        raise ValueError("it is empty; fill it in or delete it")
    top = strictjson.parse(text)
    entries = top.get("mcpServers", top.get("servers")) if isinstance(top, dict) else None
    if not isinstance(entries, dict) or not all(isinstance(entry, dict) for entry in entries.values()):
        raise ValueError('it must look like {"mcpServers":{"NAME":{"command":...}}}')
    active = {name: entry for name, entry in entries.items() if not _flag(entry, "disabled")}
    remote = tuple(name for name, entry in active.items() if "url" in entry and not {"command", "allow"} & entry.keys())
    servers = {name: _server(name, entry, path) for name, entry in active.items() if name not in remote}
    return Config(path, servers, _flag(top, "robot"), remote)


def _server(name: str, entry: Json, path: str) -> Server:
    def require(sound: object, what: str) -> None:
        if not sound:
            raise ValueError(f"server {brief(name)}: {what}")

    program, arguments, env = entry.get("command"), entry.get("args") or [], entry.get("env") or {}
    allow, folder = entry.get("allow") or [], entry.get("cwd") or "."
    require(0 < len(name) <= 80 and name.isprintable(), "its name must be 1 to 80 printable characters")
    require(program and isinstance(program, str), '"command" must name a program; only stdio servers are supported')
    require(isinstance(arguments, list) and all(map(_is_word, [program, *arguments])), '"args" must be a list of text')
    require(isinstance(env, dict) and all(map(_is_word, [*env, *env.values()])), '"env" must map names to text')
    require(isinstance(allow, list) and all(isinstance(tool, str) for tool in allow), '"allow" must list tool names')
    require(isinstance(folder, str) and _is_word(folder), '"cwd" must be a folder')
    folder = os.path.normpath(os.path.join(os.path.dirname(path), os.path.expanduser(folder)))
    command = [str(word) for word in (program, *arguments)]
    return Server(name, command, {key: str(env[key]) for key in env}, folder, allow, _flag(entry, "stateful"))


def _is_word(value: Any) -> bool:
    return type(value) is int or (isinstance(value, str) and re.search("[\0\ud800-\udfff]", value) is None)


def _flag(holder: Json, key: str) -> bool:
    if not isinstance(holder.get(key, False), bool):
        raise ValueError(f'"{key}" must be true or false, not {brief(holder[key])}')
    return bool(holder.get(key))
