"""Which entries the person has agreed to start. The record is outside the home, so no folder brings its own."""

import os
import re
import shlex
import shutil
from collections.abc import Iterator

import mirrorbot
from .config import Config, Server
from mirrorbot import Json
from mirrorbot.data.errors import BadInput
from mirrorbot.data.settings import Settings
from mirrorbot.data.text import escape
from mirrorbot.disk import files, locks

_SECRET = re.compile("(^|_)(KEY|APIKEY|TOKEN|SECRET|PASSWORD)$", re.IGNORECASE)


def record_path(settings: Settings) -> str:
    return os.path.join(settings.user_folder, "trusted.json")


def _load(path: str) -> Json:
    record = files.load_record(path) or {}
    configs = record.setdefault("configs", {})
    if not isinstance(configs, dict) or not all(isinstance(trusted, list) for trusted in configs.values()):
        raise files.damaged(path, '"configs" must map files to lists')
    return record


def untrusted(settings: Settings, config: Config) -> list[Server]:
    trusted = _load(record_path(settings))["configs"].get(config.path, [])
    return [server for server in config.servers.values() if server.fingerprint not in trusted]


def refusal(server: Server, config: Config) -> BadInput:
    return BadInput(
        f"server {escape(server.name)} is new or changed, and is not started; read {config.path}, then `tools --trust`"
    )


def grant(settings: Settings, config: Config) -> None:
    path = record_path(settings)
    with locks.exclusive(path + ".lock"):
        record = _load(path)
        record["configs"][config.path] = [server.fingerprint for server in config.servers.values()]
        files.save_record(path, record, indent=2)


def command_line(server: Server) -> str:
    env = [f"{name}={'***' if _SECRET.search(name) else shlex.quote(value)}" for name, value in server.env.items()]
    return escape(f"{' '.join([*env, shlex.join(server.command)])}   (in {server.folder})")


def hazards(settings: Settings, server: Server) -> Iterator[str]:
    """The model's key in its entry, and folders through which an approved write could change the gate itself."""
    if settings.keys.are_in([server.command, server.env]):
        yield f"server {server.name} is not given the model's API key, which its entry holds; give it a key of its own"
    words = [word.rpartition("=")[2] if word.startswith("-") else word for word in server.command[1:]]
    paths = [os.path.realpath(os.path.join(server.folder, os.path.expanduser(word))) for word in words if word]
    program = shutil.which(server.command[0]) or os.path.join(server.folder, server.command[0])
    precious = {
        "the home": [settings.home],
        "the program": [os.path.dirname(mirrorbot.__file__)],
        "the record of trust": [record_path(settings)],
        "the server's own code": [program, *filter(os.path.isfile, paths)],
    }
    for folder in filter(os.path.isdir, paths):
        if held := [what for what, places in precious.items() if any(_holds(folder, place) for place in places)]:
            yield f"server {server.name} is given {folder}, which holds {' and '.join(held)}; a tool could rewrite that"


def _holds(folder: str, path: str) -> bool:
    return os.path.join(os.path.realpath(path), "").startswith(os.path.join(folder, ""))
