"""`mirror.py tools`: what each server has, and what is allowed."""

from collections.abc import Iterator

from . import config, servers, signatures, trust
from .config import Server
from mirrorbot import Json
from mirrorbot.data.errors import Failed
from mirrorbot.data.text import escape
from mirrorbot.plugin.context import Context


def report(s: Context, grant: bool) -> str:
    configured = config.load(s.settings)
    for warning in configured.skipped:
        s.warn(warning)
    if not configured.servers:
        return f"no tools are configured in {configured.path}; docs/tools.md shows how"
    for server in configured.servers.values():
        for hazard in trust.hazards(s.settings, server):
            s.warn(hazard)
    if grant:  # starts nothing: the person reads these lines before any program runs
        trust.grant(s.settings, configured)
        trusted = [f"trusted {escape(name)}: {trust.command_line(each)}" for name, each in configured.servers.items()]
        return "\n".join([*trusted, "`tools` starts them and lists their tools"])
    untrusted, lines = trust.untrusted(s.settings, configured), []
    failures: list[Failed] = []
    for server in configured.servers.values():
        lines.append(f"{escape(server.name)}: {trust.command_line(server)}")
        if server in untrusted:
            lines.append("  not trusted, so not started; if that line is what you want, say `tools --trust`")
        else:
            lines += [f"  {line}" for line in _tools_of(s, server, failures)]
    if len(failures) == len(configured.servers):  # otherwise the others' tools are still worth seeing
        raise failures[0]
    return "\n".join(lines)


def _tools_of(s: Context, server: Server, failures: list[Failed]) -> Iterator[str]:
    try:
        tools = servers.connection(s, server).tools()
    except Failed as error:
        failures.append(error)
        yield str(error)
        return
    for name, tool in tools.items():
        try:
            line = signatures.signature(name, signatures.strict(tool.get("inputSchema")), tool.get("description"))
            yield f"{'allowed' if name in server.allow else '-':7}  {line}{_hints(tool)}"
        except signatures.Uncheckable as error:
            yield escape(f"{'never':7}  {name}: {error}")
    for name in server.allow:
        if name not in tools:
            yield escape(f"{'missing':7}  {name}")
    if not server.allow:
        yield 'none is offered: name some in its "allow" list, then `tools --trust`'


def _hints(tool: Json) -> str:
    hints = tool.get("annotations")
    return " [says it only reads]" if isinstance(hints, dict) and hints.get("readOnlyHint") else ""
