"""`mirror.py tools`: what each server reads, what it has, and what is allowed."""

from collections.abc import Iterator

from . import config, masking, servers, signatures, trust
from .expanding import Server
from mirrorbot import Json
from mirrorbot.data.text import escape
from mirrorbot.lib.errors import Failed
from mirrorbot.plugin.context import Context


def report(s: Context, grant: bool) -> str:
    configured = config.load(s.settings)
    for warning in configured.skipped:
        s.warn(warning)
    if not configured.entries:
        return f"no tools are configured in {configured.path}; docs/tools.md shows how"
    if grant:  # start nothing, so that the person can read these lines before any program runs
        lines = [line for server in trust.grant(s.settings, configured) for line in _entry(s, server, "trusted ")]
        return "\n".join([*lines, "`tools` starts them and lists their tools"])
    trusted, untrusted = trust.servers(s.settings, configured)
    lines = []
    failures: list[Failed] = []
    for name in configured.entries:
        lines += _entry(s, trusted.get(name) or untrusted[name])
        if name in untrusted:
            lines.append("  not trusted, so not started; if that is what you want, say `tools --trust`")
        else:
            lines += [f"  {line}" for line in _tools_of(s, trusted[name], failures)]
    if len(failures) == len(configured.entries):  # otherwise the others' tools are still worth seeing
        raise failures[0]
    return "\n".join(lines)


def _entry(s: Context, server: Server, opening: str = "") -> list[str]:
    for hazard in trust.hazards(s.settings, server):
        s.warn(hazard)
    if server.obstacle:
        return [f"skipped {escape(server.name)}"]
    reads = [escape(f"  reads {each}") for each in server.reads]
    return [f"{opening}{escape(server.name)}: {masking.one_line(server)}", *reads]


def _tools_of(s: Context, server: Server, failures: list[Failed]) -> Iterator[str]:
    try:
        tools, allowed = servers.listing(s, server).tools, dict.fromkeys(server.written.allow or ())
    except Failed as error:
        failures.append(error)
        yield str(error)
        return
    for name, tool in tools.items():
        if obstacle := servers.obstacle(server, tool):
            yield escape(f"{'never':7}  {name}: {obstacle}")
        else:
            yield f"{'allowed' if name in allowed else '-':7}  {signatures.short(name, tool)}{_hints(tool)}"
    yield from (escape(f"{'missing':7}  {name}") for name in allowed if name not in tools)
    if not allowed.keys() & tools.keys():
        yield 'none is offered: name each in its "allow" list, then `tools --trust`'


def _hints(tool: Json) -> str:
    hints = tool.get("annotations")
    return " [says it only reads]" if isinstance(hints, dict) and hints.get("readOnlyHint") else ""
