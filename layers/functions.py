"""Layer 1: the model may name a new command, and define it from primitives."""

import os
import re
from typing import Any

from mirrorbot import Bot, Json, hook
from mirrorbot.data.text import brief, did_you_mean
from mirrorbot.lib import strictjson
from mirrorbot.lib.errors import BadInput, Refused
from mirrorbot.model import prompt, replies
from mirrorbot.plugin.command_schemas import closed_object, response_schema, schema_in, validate
from mirrorbot.plugin.commands import FUNCTION, Command, Table, describe
from mirrorbot.plugin.context import Context, Proposing
from mirrorbot.plugin.verbs import Verb
from mirrorbot.robot.moves import MOVES, are_moves
from mirrorbot.store import files

COUNTS_CALLS = False
NAME = "[a-z][a-z0-9_]{0,31}"
MAX_STEPS = 8
MAX_REPEAT = 5
MAX_OFFERED = 20


def fresh(s: Context) -> None:
    s.keep("recent_functions", [])


def commands(table: Table, s: Context) -> Table:
    saved = _load(s)["functions"] if s.robot else {}
    latest_first = dict.fromkeys([*s.state["recent_functions"], *reversed(saved)])
    offered = [name for name in latest_first if name in saved][:MAX_OFFERED]
    for name in sorted(saved):  # a fixed order keeps the prompt cacheable
        text = _in_words(saved[name])
        steps = saved[name]["steps"] * saved[name].get("repeat", 1)
        item = {"function": True, "steps": steps, "text": f"{name} = {text}"}
        signature = f'{{"cmd":"{name}"}} runs {text}'
        table[name] = Command(
            signature, offered=name in offered, item=item, kind=FUNCTION, run=_steps_shown, description=f"runs {text}"
        )
    return table


@hook
def find_command(s: Context, name: str) -> Command:
    return Command("", kind=FUNCTION, run=_steps_shown)


def sys(s: Proposing, compact: bool) -> str | None:
    if not s.robot or s.uses_tools:  # a native call cannot have a new name
        return None
    if compact:
        return "Any other cmd starts a new function."  # a small model would copy a sample name
    return (
        'You may also reply with a new name of your own, as in {"cmd":"new_name"}. You are then asked to '
        "define it as a sequence of moves, and can use it as one command from then on."
    )


def body(request: Json, s: Context) -> Json:
    if s.robot and (schema := schema_in(request, "propose")):
        schema["anyOf"].append(closed_object({"cmd": {"type": "string", "pattern": f"^{NAME}$"}}))
    return request


def parse_name(reply: Json, s: Context) -> str | None:
    name: str = reply["cmd"]
    if not s.robot or not _is_free_name(name):
        return None
    if len(reply) > 1:
        raise Refused(f"{name} is not a command, and a new function takes no arguments")
    return name


def define(s: Proposing, name: str) -> Json | None:
    if not _is_free_name(name):
        return None
    instructions = [
        "Define a function for a robot on a grid. Reply with exactly one JSON object, such as",
        f'{{"name":"{name}","steps":[{{"cmd":"forward","n":1}},{{"cmd":"left"}}],"repeat":2}}',
        f"with 1 to {MAX_STEPS} steps and a repeat of 1 to {MAX_REPEAT}. Each step is one of:",
        *(entry.short for entry in MOVES.values()),
        prompt.task_line(s),
    ]
    messages = [
        {"role": "system", "content": "\n".join(instructions)},
        {"role": "user", "content": strictjson.compact({"define": name, **s.pose.as_json()})},
    ]
    reply = s.ask(messages, "define", _definition_schema(name))
    try:
        definition = replies.one_object(reply)
        _validate_definition(definition, name)
    except Refused as error:
        raise Refused(f"the definition of {name} is not valid: {error}") from None
    return {
        "function": True,
        "steps": definition["steps"],
        "repeat": definition.get("repeat", 1),
        "text": f"new function {name} = {_in_words(definition)}; approving saves it and moves nothing",
    }


def recheck(s: Context, item: Json) -> str | None:
    name = item["command"]["cmd"]
    if item.get("function") and item.get("new") and name in _load(s)["functions"]:
        return f"a function {name} has been saved since"
    return None


def approve_define(s: Context, command: Json) -> bool | None:
    if not s.item.get("function"):
        return None
    record = _load(s)
    record["functions"].setdefault(command["cmd"], {"steps": s.item["steps"], "repeat": s.item["repeat"]})
    _save(s, record)
    _mark_used(s, command["cmd"])
    return True


def cli() -> list[Verb]:
    forget = {"--forget": {"metavar": "NAME", "help": "remove this one"}}
    return [Verb("functions", "list the saved functions", forget, _list_or_forget)]


def _steps_shown(s: Context, command: Json) -> list[Json]:
    """Return the steps that the person approved, rather than those in the file, which may have been edited since."""
    _mark_used(s, command["cmd"])
    return list(s.item["steps"])


def _list_or_forget(bot: Bot, forget: str | None = None) -> str:
    if forget is not None:
        return bot.update(lambda s: _forget(s, forget))
    saved = bot.read(_load)["functions"]
    return "\n".join(f"{name} = {_in_words(saved[name])}" for name in sorted(saved)) or "no functions are saved"


def _forget(s: Context, name: str) -> str:
    record = _load(s, forgetting=name)
    if name not in record["functions"]:
        raise BadInput(f"no function {brief(name)} is saved{did_you_mean(name, record['functions'])}")
    del record["functions"][name]
    _save(s, record)
    s.log(name, marker="forgotten")
    return f"forgot {brief(name)}"


def _is_free_name(name: str) -> bool:
    # `look` is the person's verb, whether or not its layer is on.
    return re.fullmatch(NAME, name) is not None and name not in (*MOVES, "look")


def _validate_definition(definition: Json, name: str) -> None:
    if definition.get("name") != name:
        raise Refused(f'"name" must be "{name}", not {brief(definition.get("name"))}')
    if extra := definition.keys() - {"name", "steps", "repeat"}:
        raise Refused(f"the key {brief(min(extra))} is not allowed")
    _validate_steps(definition)


def _validate_steps(definition: Any) -> None:
    steps = definition.get("steps") if isinstance(definition, dict) else None
    if not isinstance(steps, list) or not 1 <= len(steps) <= MAX_STEPS:
        raise Refused(f'"steps" must be a list of 1 to {MAX_STEPS} primitives')
    if not are_moves(steps):
        for step in steps:
            validate(step, MOVES)
    repeat = definition.get("repeat", 1)
    if type(repeat) is not int or not 1 <= repeat <= MAX_REPEAT:
        raise Refused(f'"repeat" must be a whole number from 1 to {MAX_REPEAT}, not {brief(repeat)}')


def _definition_schema(name: str) -> Json:
    return closed_object(
        {
            "name": {"type": "string", "enum": [name]},
            "steps": {"type": "array", "items": response_schema(MOVES), "minItems": 1, "maxItems": MAX_STEPS},
            "repeat": {"type": "integer", "enum": list(range(1, MAX_REPEAT + 1))},
        }
    )


def _in_words(definition: Json) -> str:
    return f"{definition.get('repeat', 1)} x ({', '.join(map(describe, definition['steps']))})"


def _mark_used(s: Context, name: str) -> None:
    s.state["recent_functions"] = list(dict.fromkeys([name, *s.state["recent_functions"]]))[:MAX_OFFERED]


def _path(s: Context) -> str:
    return os.path.join(s.settings.home, "functions.json")


def _load(s: Context, forgetting: str | None = None) -> Json:
    record = files.load_record(_path(s)) or {"functions": {}}
    if not isinstance(record.get("functions"), dict):
        raise files.damaged(_path(s), 'it needs an object under "functions"')
    if forgetting in record["functions"]:  # forgetting is how a bad entry is fixed
        return record
    for name, definition in record["functions"].items():
        try:
            if not _is_free_name(name):
                raise Refused(f"a name must match {NAME} and be no other command's")
            _validate_steps(definition)
            # Other keys are kept, but a misspelled "repeat" would silently mean 1.
            for key in definition.keys() - {"steps", "repeat"}:
                if advice := did_you_mean(key, ["repeat"], 0.75):
                    raise Refused(f"the key {brief(key)} means nothing{advice}")
        except Refused as error:
            raise files.damaged(_path(s), f"function {brief(name)}: {error}") from None
    return record


def _save(s: Context, record: Json) -> None:
    files.save_record(_path(s), record, indent=2)
