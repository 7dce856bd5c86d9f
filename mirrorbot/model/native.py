"""Native tool calls: the commands as tools, and a reply's calls as one command."""

import re
import zlib
from typing import Any

from mirrorbot.data.text import brief, did_you_mean, escape
from mirrorbot.lib import strictjson
from mirrorbot.lib.errors import GIVE_A_TASK, Refused
from mirrorbot.lib.types import Json
from mirrorbot.model.endpoint import Endpoint
from mirrorbot.plugin import command_schemas
from mirrorbot.plugin.commands import BATCH, FINAL_ANSWER, LONGEST_WHY, CallRefused, Command, Table
from mirrorbot.plugin.context import Proposing

MOST_TOOLS, LONGEST_NAME, LONGEST_DESCRIPTION = 128, 64, 1024  # what every provider takes
_OBVIOUS = (("minLength", 1), ("minItems", 1))  # rules that are not worth their tokens in every request
# How a call begins when a server has failed to read it, and has passed it on as text.
_CALL_AS_TEXT = (
    r'<tool_call>|<function=|\[TOOL_CALLS\]|(```\w*\s*)?\{\s*"(name"\s*:\s*"[\w.-]+"\s*,\s*"(arg|param)|cmd")'
)


def is_in_use(s: Proposing) -> bool:
    endpoint = Endpoint(s.settings)
    suits_the_job = endpoint.chosen_format or (s.has_work and len(_offered(s.table)) <= MOST_TOOLS)
    return endpoint.wants_tools and bool(suits_the_job)


class Tools:
    """The command table as tool definitions, under names that every provider accepts."""

    def __init__(self, table: Table) -> None:
        self._table, self._offered = table, _offered(table)
        self._commands: dict[str, str] = {}
        for command in sorted(table, key=lambda name: name != _plain(name)):  # a plain name is never changed
            name = _plain(command)
            self._commands[_made_unique(command) if name in self._commands else name] = command
        self._names = {command: name for name, command in self._commands.items()}
        self.takes_several = BATCH in table and table[BATCH].offered and bool(table[BATCH].expand)

    def name_of(self, command: str) -> str:
        return self._names.get(command) or _plain(command)

    def request_part(self) -> Json:
        tools = [{"type": "function", "function": self._definition(*each)} for each in self._offered.items()]
        return {"tools": tools, **({} if self.takes_several else {"parallel_tool_calls": False})}

    def command_of(self, calls: list[Json], text: str) -> Json:
        """Return the one command that a reply stands for, or raise Refused."""
        if not calls:
            return self._final_answer(text)
        if len(calls) == 1:
            return self._command_of(calls[0])
        if not self.takes_several:
            raise Refused(f"the reply has {len(calls)} tool calls, and only one at a time is allowed")
        members = []
        for number, call in enumerate(calls, 1):
            try:
                members.append(self._command_of(call))
            except Refused as error:
                raise CallRefused(number, BATCH, error) from None
        return {"cmd": BATCH, **({"why": text[:LONGEST_WHY]} if text else {}), "calls": members}

    def as_written(self, call: Json) -> Json:
        """Return a call as the transcript keeps it, even one that has been refused."""
        try:
            return {"name": self._commands.get(call["name"], call["name"]), "arguments": _arguments_of(call)}
        except Refused:
            return {"name": call["name"], "arguments": {}, "is_unreadable": True}

    def _command_of(self, call: Json) -> Json:
        name: str = self._commands.get(call["name"]) or call["name"]
        if name not in self._table:
            hint = did_you_mean(name, map(self.name_of, self._offered))
            raise Refused(f"there is no tool {brief(name)}{escape(hint)}")
        arguments = _arguments_of(call)
        if self._table[name].tool:
            return {"cmd": name, "args": arguments}
        if "cmd" in arguments:
            raise Refused(f'{escape(name)} has no argument "cmd"')
        return {"cmd": name, **arguments}

    def _final_answer(self, text: str) -> Json:
        if re.match(_CALL_AS_TEXT, text) or re.search(r'<tool_call>\s*\{\s*"name"', text):
            raise Refused("the reply has a tool call written as text, which the server did not read as one")
        if not (FINAL_ANSWER in self._table and self._table[FINAL_ANSWER].offered):
            raise Refused(
                f"the reply is only text, and there is no task for it to end: {brief(text, 2000)}", GIVE_A_TASK
            )
        return {"cmd": FINAL_ANSWER, "text": text}

    def _definition(self, command: str, entry: Command) -> Json:
        description = (entry.description or entry.signature)[:LONGEST_DESCRIPTION]
        rules = entry.tool["parameters"] if entry.tool else command_schemas.parameters_of(entry)
        # Providers refuse these at the root. Every call is checked here against the whole schema.
        root = {key: value for key, value in rules.items() if key not in ("anyOf", "oneOf", "allOf", "enum", "not")}
        return {"name": self.name_of(command), "description": description, "parameters": _explicit(root)}


def _offered(table: Table) -> Table:
    """Return the commands to offer as tools. A batch is just several calls, and the final answer a reply with none."""
    return {name: entry for name, entry in table.items() if entry.offered and name not in (BATCH, FINAL_ANSWER)}


def _plain(command: str) -> str:
    """Return a command's name in the characters and length that providers allow."""
    name = re.sub(r"[^A-Za-z0-9_-]", "_", command)
    name = name if re.match("[A-Za-z_]", name) else f"_{name}"
    return name if len(name) <= LONGEST_NAME else _made_unique(command)


def _made_unique(command: str) -> str:
    return f"{_plain(command[: LONGEST_NAME - 10])}_{zlib.crc32(ascii(command).encode()):08x}"


def _arguments_of(call: Json) -> Json:
    try:
        arguments = strictjson.parse(call["arguments"].strip() or "{}")
    except strictjson.JsonError as error:
        raise Refused(f"the arguments of {brief(call['name'])} are not valid JSON: {error.cause}") from None
    if not isinstance(arguments, dict):
        raise Refused(f"the arguments of {brief(call['name'])} are {brief(arguments)}, not a JSON object")
    return arguments


def _explicit(rules: Any) -> Any:
    """Return a schema with its defaults written out.

    xAI closes an object that does not say that it is open, and OpenAI refuses an array without `items`.
    """
    if not isinstance(rules, dict):
        return [_explicit(each) for each in rules] if isinstance(rules, list) else rules
    inner = {key: _explicit(rules[key]) for key in ("items", "anyOf", "allOf", "additionalProperties") if key in rules}
    if isinstance(rules.get("properties"), dict):
        inner["properties"] = {name: _explicit(member) for name, member in rules["properties"].items()}
    if rules.get("type") == "object":
        inner.setdefault("additionalProperties", True)
    if rules.get("type") == "array":
        inner.setdefault("items", {})
    return {**{key: value for key, value in rules.items() if (key, value) not in _OBVIOUS}, **inner}
