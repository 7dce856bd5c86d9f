"""The home's commands as MCP tools, and a tool's call as a command."""

import re
from collections import Counter

from mirrorbot import Json
from mirrorbot.lib.errors import Refused
from mirrorbot.plugin import command_schemas, commands
from mirrorbot.plugin.commands import Command, Table


class Catalogue:
    """The tools that the proxy offers: those of the home's servers, or if it has none, its own commands that act."""

    def __init__(self, table: Table) -> None:
        doing = (commands.TOOL, commands.MOVE, commands.FUNCTION)
        offered = {
            name: each for name, each in table.items() if each.offered and each.kind in doing and not each.expand
        }
        offered = {name: each for name, each in offered.items() if each.tool} or offered
        plain = {
            name: each.tool["definition"]["name"] if each.tool else _as_name(name) for name, each in offered.items()
        }
        counts = Counter(plain.values())
        self._by_tool: dict[str, tuple[str, Command]] = {}
        for name, entry in offered.items():
            tool = plain[name] if counts[plain[name]] == 1 else _as_name(name)
            while tool in self._by_tool or (tool != plain[name] and tool in counts):
                tool += "_"
            self._by_tool[tool] = name, entry

    def __contains__(self, tool: str) -> bool:
        return tool in self._by_tool

    def tools(self) -> list[Json]:
        return [{**_definition(*named), "name": tool} for tool, named in self._by_tool.items()]

    def instructions(self) -> list[str]:
        said = (entry.tool.get("instructions") for _, entry in self._by_tool.values())
        return list(dict.fromkeys(filter(None, said)))

    def command_for(self, tool: str, arguments: object) -> Json:
        name, entry = self._by_tool[tool]
        if not isinstance(arguments, dict):
            raise Refused("the arguments must be an object")
        if "cmd" in arguments and not entry.tool:
            raise Refused('the key "cmd" is not allowed')
        return {"cmd": name, **({"args": arguments} if entry.tool else arguments)}


def _as_name(command: str) -> str:
    return re.sub(r"[^A-Za-z0-9_-]", "_", command)


def _definition(name: str, entry: Command) -> Json:
    if entry.tool:  # leave out `execution`, which would offer to run the tool as a task
        return {key: value for key, value in entry.tool["definition"].items() if key != "execution"}
    return {
        "description": entry.description or entry.signature or name,
        "inputSchema": command_schemas.parameters_of(entry),
    }
