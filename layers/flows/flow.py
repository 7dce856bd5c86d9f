"""A flow, and its file: `flows/NAME.json` in the home."""

import json
import os
import re
from contextlib import suppress
from typing import NamedTuple

from mirrorbot import Json
from mirrorbot.data.text import brief, did_you_mean, escape
from mirrorbot.lib import schema, strictjson, user_files
from mirrorbot.lib.errors import BadInput, MirrorError
from mirrorbot.lib.settings import Settings
from mirrorbot.lib.tables import key_of
from mirrorbot.store import files

FOLDER = "flows"
LONGEST_NAME, MAX_MIB = 50, 20
TAKEN = ("cmd", "why")  # a parameter is an argument of `flow.NAME`, and these mean something else there


class Flow(NamedTuple):
    name: str
    about: str
    parameters: dict[str, str]
    """Each parameter's default, by name."""
    calls: list[Json]
    left_out: list[str]
    """The steps of its recording that cannot be replayed, in words."""

    @property
    def command(self) -> str:
        return f"flow.{self.name}"

    @property
    def secrets(self) -> list[str]:
        return list(dict.fromkeys(str(call["secret"]) for call in self.calls if _is_secret(call)))


def is_for_the_browser(call: Json) -> bool:
    """An MCP server may be named `browser` too, but its tools take `args`."""
    return str(call.get("cmd")).startswith("browser.") and "args" not in call


def _is_secret(call: Json) -> bool:
    return call["cmd"] == "browser.type" and "secret" in call


def clicks(call: Json, name: str) -> bool:
    """Return whether the call clicks an element with that name."""
    target = call.get("target") if call["cmd"] == "browser.click" else None
    return isinstance(target, dict) and key_of(str(target.get("name"))) == key_of(name) != ""


def name_from(text: str) -> str:
    return key_of(text)[:LONGEST_NAME].strip("_")


def path_of(settings: Settings, name: str) -> str:
    if not _is_a_name(name):
        raise BadInput(f"a flow's name is up to {LONGEST_NAME} letters, digits, _ and -, not {brief(name)}")
    return os.path.join(settings.team_home, FOLDER, f"{name}.json")


def _is_a_name(name: str) -> bool:
    return len(name) <= LONGEST_NAME and bool(re.fullmatch(r"\w[\w-]*", name))


def names(settings: Settings) -> list[str]:
    with suppress(OSError):
        stems = (file[:-5] for file in os.listdir(os.path.join(settings.team_home, FOLDER)) if file.endswith(".json"))
        return sorted(filter(_is_a_name, stems))
    return []


class NotAFlow(BadInput):
    """A file in `flows/` is something else. Another program may keep a folder of that name."""


def load(settings: Settings, name: str) -> Flow:
    path = path_of(settings, name)
    if not os.path.isfile(path):
        raise BadInput(f"there is no flow {brief(name)}{did_you_mean(name, names(settings))}; `flow list` shows them")
    text = user_files.read_input(path, MAX_MIB)
    if '"calls"' not in text:
        raise NotAFlow(f"{path} is not a flow; if it is a recording, `flow import` it")
    record = files.parse_record(path, text.encode())
    if problem := schema.problem(record, _rules()) or _bad_parameter(record.get("parameters", {})):
        raise files.damaged(path, problem)
    defaults = {key: _as_text(value) for key, value in record.get("parameters", {}).items()}
    return Flow(name, record.get("about", ""), defaults, record["calls"], record.get("left_out", []))


def load_all(settings: Settings) -> tuple[list[Flow], list[str]]:
    """Return the flows, and an error message for each that is damaged."""
    found, errors = [], []
    for name in names(settings):
        try:
            found.append(load(settings, name))
        except NotAFlow:
            continue
        except MirrorError as error:
            errors.append(str(error))
    return found, errors


def save(settings: Settings, flow: Flow) -> str:
    """Write the flow's file and return its path. Each call gets one line, for people who edit it."""
    path = path_of(settings, flow.name)
    if os.path.lexists(path):
        raise BadInput(f"{path} is there already; choose another name, or `flow forget {flow.name}` first")
    if settings.keys.are_in(list(flow)):
        raise BadInput("the flow would hold your API key, which is never saved")
    head = {"format": files.FORMAT, "about": flow.about, "parameters": flow.parameters, "left_out": flow.left_out}
    calls = ",\n".join(f"    {json.dumps(call, ensure_ascii=False)}" for call in flow.calls)
    text = f'{json.dumps(head, ensure_ascii=False, indent=2)[:-2]},\n  "calls": [\n{calls}\n  ]\n}}\n'
    data = text.encode(errors="backslashreplace")
    if len(data) > MAX_MIB * user_files.MIB:
        raise BadInput(f"the flow would be over the limit of {MAX_MIB} MiB")
    files.make_folder(os.path.dirname(path))
    files.replace(path, [data])
    return path


def is_a_parameter(name: str) -> bool:
    return bool(name) and name == key_of(name) and name not in TAKEN


def _bad_parameter(parameters: Json) -> str | None:
    bad = next((name for name in parameters if not is_a_parameter(name)), None)
    return None if bad is None else escape(f"{brief(bad)} cannot be a parameter; use lower case, digits and _")


def _as_text(value: object) -> str:
    return value if isinstance(value, str) else strictjson.compact(value)


def _rules() -> Json:
    text = {"type": "string"}
    call = {"type": "object", "properties": {"cmd": text}, "required": ["cmd"]}
    members = {
        "about": text,
        "parameters": {"type": "object", "additionalProperties": {"type": ["string", "number"]}},
        "calls": {"type": "array", "minItems": 1, "items": call},
        "left_out": {"type": "array", "items": text},
    }
    return {"type": "object", "properties": members, "required": ["calls"]}
