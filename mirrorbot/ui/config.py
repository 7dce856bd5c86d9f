"""The verb `config`. It needs no Bot, since a bad saved setting may be what stops a Bot from being made."""

import json
import os
import re
import shlex
from collections.abc import Sequence
from contextlib import suppress

from mirrorbot.data.text import brief, clip, did_you_mean, escape
from mirrorbot.lib import keys, providers, saved_settings
from mirrorbot.lib.errors import BadInput, MirrorError
from mirrorbot.lib.settings import CORE_SETTINGS, Settings, tidy
from mirrorbot.lib.types import Json
from mirrorbot.model import prices, transcript
from mirrorbot.model.budget import Budget
from mirrorbot.model.endpoint import DEFAULT_TIMEOUT, Endpoint
from mirrorbot.plugin import loader
from mirrorbot.plugin.verbs import Verb
from mirrorbot.store import files, locks, pruning

NAME = "config"
_PATHS = ("MIRROR_HOME", "MIRROR_WORKSPACE", "MIRROR_MCP", "MIRROR_MAP", "MIRROR_COST")
_COMMANDS = ("MIRROR_NOTIFY", "MIRROR_DEVICE", "MIRROR_BROWSER")
_LOOKS_LIKE_A_KEY = r"(?<![\w-])(sk-|xai-|gsk_|AIza)[\w-]{20,}|://[^/\s]*:[^/\s]*@"


def declared(settings: Settings, built_in: Sequence[str]) -> Verb:
    def config(_: object, action: str | None, name: str | None, value: str | None, here: bool) -> Json:
        if action is None:
            return _listing(settings, built_in)
        if name is None or (value is None) == (action == "set"):
            raise BadInput("say `config set NAME VALUE` or `config unset NAME`")
        return {"result": _change(settings, built_in, name, value, here), "next_step": ""}

    arguments: dict[str, Json] = {
        "action": {"nargs": "?", "choices": ("set", "unset"), "help": "without one, every setting is listed"},
        "name": {"nargs": "?", "metavar": "NAME", "help": "such as model, or MIRROR_MODEL"},
        "value": {"nargs": "?", "metavar": "VALUE"},
        "--here": {"action": "store_true", "help": "for this folder and those in it, not for all your work"},
    }
    return Verb(NAME, "show the settings, or save one", arguments, config)


def _names(settings: Settings, built_in: Sequence[str]) -> list[str]:
    layers = list(filter(None, map(loader.load_built_in, built_in)))
    with suppress(MirrorError):
        layers += loader.load(settings, built_in)[1]
    declared = (name for layer in layers for name in layer.settings if not name.endswith("*"))
    return list(dict.fromkeys([*CORE_SETTINGS, *declared]))


def _listing(settings: Settings, built_in: Sequence[str]) -> Json:
    if settings.problem:
        raise settings.problem
    names, usual, rows = _names(settings, built_in), _defaults(settings), dict[str, Json]()
    for name in dict.fromkeys([*names, *filter(settings.get, keys.VARIABLES), *settings.unread(names)]):
        value = settings.get(name)
        shown = keys.MASK if value and keys.is_secret_name(name) else value or usual.get(name)
        rows[name] = {
            "value": shown and re.sub(_LOOKS_LIKE_A_KEY, keys.MASK, shown),
            "source": settings.source_of(name),
        }
    values = {name: clip(escape(row["value"] or "-"), 200) for name, row in rows.items()}
    widths = max(map(len, rows)), min(max(map(len, values.values())), 40)
    ordered = sorted(rows, key=lambda name: (rows[name]["source"] == "default", rows[name]["value"] is None))
    lines = [f"{name:{widths[0]}}  {values[name]:{widths[1]}}  {escape(rows[name]['source'])}" for name in ordered]
    lines += ["", "a - is not set; docs/settings.md says what holds then"]
    text = "\n".join([*lines, f"`config set NAME VALUE` saves one in {settings.saved_path}"])
    return {"settings": rows, "file": settings.saved_path, "result": text, "next_step": ""}


def _defaults(settings: Settings) -> dict[str, str]:
    """Return the defaults of the core's settings. Those of the layers are only in the manual."""
    provider = settings.provider
    return {
        "MIRROR_PROVIDER": provider.name.lower() if provider.url else "",
        "MIRROR_MODEL": settings.model,
        "MIRROR_BASE_URL": provider.url,
        "MIRROR_FORMAT": f"tools; {provider.json_format} for the robot" if provider.hosts else provider.json_format,
        "MIRROR_API": provider.api if provider.api == providers.CHAT else f"{provider.api} with tools, else chat",
        "MIRROR_CAP_NAME": provider.cap_name,
        "MIRROR_CONTEXT": str(provider.context),
        "MIRROR_LAYERS": "all",
        "MIRROR_STREAM": "on",
        "MIRROR_TIMEOUT": str(DEFAULT_TIMEOUT),
        "MIRROR_HISTORY_MB": str(pruning.DEFAULT_MB),
    }


def _change(settings: Settings, built_in: Sequence[str], given: str, value: str | None, here: bool) -> str:
    """Save a setting, or unset it if `value` is None. Return what to tell the person."""
    name = f"MIRROR_{given.upper().replace('-', '_').removeprefix('MIRROR_')}"
    if value is not None:
        value = _with_absolute_paths(settings, name, _checked(settings, built_in, name, tidy(value)))
        _validate(Settings({name: value}), built_in)
    folder = os.path.realpath(settings.locate(".")) if here else None
    was_saved = _save(settings.saved_path, folder, name, value)
    where = f"for {folder}" if here else "for you"
    if value is None:
        done = f"{name} is no longer saved {where}" if was_saved else f"{name} was not saved {where}"
    else:
        done = f"saved {where}: {name}={value}"
    now = Settings(os.environ, with_saved=True)
    if now.get(name) != value and now.get(name):
        done += f"\nin this folder it is {now.get(name)} ({now.source_of(name)})"
    elif name == "MIRROR_PROVIDER" and value:
        done += f"\n{_about_the_provider(now)}"
    return settings.keys.scrub(done)


def _about_the_provider(settings: Settings) -> str:
    variable = settings.provider.key_variable
    needs_a_key = variable and not (settings.get(variable) or settings.get("MIRROR_API_KEY"))
    about = f"the model is {settings.model}"
    return f"{about}; export {variable} to use it" if needs_a_key else about


def _checked(settings: Settings, built_in: Sequence[str], name: str, value: str) -> str:
    if keys.is_secret_name(name) or settings.keys.are_in(value) or re.search(_LOOKS_LIKE_A_KEY, value):
        raise BadInput("a key, token or password is never saved", "export it in your shell instead")
    if name not in (known := _names(settings, built_in)):
        raise BadInput(escape(f"{brief(name)} is not a setting{did_you_mean(name, known, 0.8)}"), "`config` lists them")
    if not value or not value.isprintable():
        raise BadInput(f"the value of {name} must be one line of text", f"to remove it, say `config unset {name}`")
    return value


def _with_absolute_paths(settings: Settings, name: str, value: str) -> str:
    """Make the paths in a value absolute.

    A relative one would name a different file, and perhaps run a different program, in each folder.
    """
    if name in _PATHS:
        return settings.locate(value)
    if name == "MIRROR_LAYERS":
        entries = map(tidy, value.split(","))
        return ",".join(settings.locate(each) if each.lower().endswith(".py") else each for each in entries)
    if name not in _COMMANDS:
        return value
    prefix = "exec:" if value.lower().startswith("exec:") else ""
    try:
        words = shlex.split(value[len(prefix) :])
    except ValueError:
        return value
    located = [settings.locate(word) if re.search("[./]", word) and os.path.isfile(word) else word for word in words]
    return value if located == words else prefix + shlex.join(located)


def _validate(settings: Settings, built_in: Sequence[str]) -> None:
    """Raise for a value that the core would refuse. A layer validates its own settings when it uses them."""
    endpoint = Endpoint(settings)
    endpoint.api(with_tools=endpoint.wants_tools)
    settings.choice("MIRROR_CAP_NAME", providers.CAP_NAMES)
    settings.number("MIRROR_TEMPERATURE", 0, 2)
    for name in ("MIRROR_ROBOT", "MIRROR_STREAM"):
        settings.switch(name)
    for name in ("MIRROR_TIMEOUT", "MIRROR_TTL"):
        settings.seconds(name)
    for read in (transcript.limit_in, pruning.limit_in, prices.given_in, Budget.of):
        read(settings)
    loader.load(settings, built_in)


def _save(path: str, folder: str | None, name: str, value: str | None) -> bool:
    """Save or remove one setting, and return whether it had a value before."""
    files.make_folder(os.path.dirname(path))
    with locks.exclusive(f"{path}.lock"):
        saved = saved_settings.load(path)
        group = saved.folders.setdefault(folder, {}) if folder else saved.user
        before = group.pop(name, None)
        if value is not None:
            group[name] = value
        files.replace(path, [json.dumps(saved.as_json(), indent=2).encode(), b"\n"])
    return before is not None
