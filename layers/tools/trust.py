"""Which entries the person has agreed to start. The record is outside the home, so a download cannot supply one."""

import os
import shutil
from collections.abc import Iterator
from contextlib import suppress
from urllib.parse import urlsplit

import mirrorbot
from . import expanding
from .config import Config, skip_warning
from .expanding import Server
from mirrorbot import Json
from mirrorbot.data.text import escape
from mirrorbot.lib.errors import BadInput, Remedy
from mirrorbot.lib.settings import Settings
from mirrorbot.model.endpoint import is_loopback
from mirrorbot.store import files, locks


def record_path(settings: Settings) -> str:
    return os.path.join(settings.user_folder, "trusted.json")


def _load(path: str) -> Json:
    record = files.load_record(path) or {}
    configs = record.setdefault("configs", {})
    if not isinstance(configs, dict) or not all(isinstance(trusted, list) for trusted in configs.values()):
        raise files.damaged(path, '"configs" must map files to lists')
    return record


def servers(settings: Settings, config: Config) -> tuple[dict[str, Server], dict[str, Server]]:
    """Return the trusted servers and the untrusted ones, each by name."""
    if settings.wrapped:  # the person typed this one themselves
        return {name: expanding.literally(entry, config) for name, entry in config.entries.items()}, {}
    fingerprints = _load(record_path(settings))["configs"].get(config.path, [])
    trusted, others = {}, {}
    for name, entry in config.entries.items():
        server, plain = expanding.expanded(entry, config, settings), expanding.literally(entry, config)
        if server.fingerprint in fingerprints:
            trusted[name] = server
        elif plain.fingerprint in fingerprints and not entry.env_file:  # a grant from before 0.12
            warning = (
                f"server {name} is trusted only as it is typed, so nothing in it is expanded until `tools --trust`"
            )
            trusted[name] = plain._replace(warnings=(warning,))
        else:
            others[name] = server
    return trusted, others


def refusal(server: Server, config: Config) -> BadInput:
    return BadInput(
        f"server {escape(server.name)} is new or changed, and is not started",
        Remedy(f"read {config.path}, then `tools --trust`", "trust"),
    )


def grant(settings: Settings, config: Config) -> list[Server]:
    path = record_path(settings)
    granted = [expanding.expanded(entry, config, settings) for entry in config.entries.values()]
    with locks.exclusive(path + ".lock"):
        record = _load(path)
        record["configs"][config.path] = [server.fingerprint for server in granted]
        files.save_record(path, record, indent=2)
    return granted


def hazards(settings: Settings, server: Server) -> Iterator[str]:
    """Yield warnings about a server, such as the model's key in its entry, or a folder that holds the gate itself."""
    if settings.own_keys.are_in([server.command, server.env, server.url, server.headers]):
        yield f"server {server.name} is not given the model's API key, which its entry holds; give it a key of its own"
    yield from server.warnings
    if server.obstacle:
        yield skip_warning(server.name, server.obstacle)
    if server.url:
        if server.headers and _is_unencrypted(server.url):
            yield f"server {server.name} is reached over plain HTTP, so its headers can be read on the way"
        return
    words = [word.rpartition("=")[2] if word.startswith("-") else word for word in server.command[1:]]
    paths = [os.path.realpath(os.path.join(server.folder, os.path.expanduser(word))) for word in words if word]
    program = shutil.which(server.command[0]) or os.path.join(server.folder, server.command[0])
    sensitive = {
        "the home": [settings.team_home],
        "the program": [os.path.dirname(mirrorbot.__file__)],
        "the record of trust": [record_path(settings)],
        "the server's own code": [program, *filter(os.path.isfile, paths)],
    }
    for folder in filter(os.path.isdir, paths):
        if held := [what for what, places in sensitive.items() if any(_contains(folder, place) for place in places)]:
            yield f"server {server.name} is given {folder}, which holds {' and '.join(held)}; a tool could rewrite that"


def _is_unencrypted(url: str) -> bool:
    with suppress(ValueError):  # a bad address is reported when connecting
        return (parts := urlsplit(url)).scheme == "http" and not is_loopback(parts.hostname or "")
    return False


def _contains(folder: str, path: str) -> bool:
    return os.path.join(os.path.realpath(path), "").startswith(os.path.join(folder, ""))
