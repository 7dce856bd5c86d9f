"""The running servers of one Bot, and the commands that their tools become."""

import threading

from . import config, signatures, trust
from .behaviour import BEHAVIOUR
from .config import Config, Server
from .connection import Connection
from mirrorbot import Json
from mirrorbot.data.errors import BadInput
from mirrorbot.data.text import did_you_mean, escape
from mirrorbot.plugin.commands import Table
from mirrorbot.plugin.context import Context

HOW_TO_CHOOSE = 'run `tools` to see its tools, name some in its "allow" list, then `tools --trust`'


def connection(s: Context, server: Server) -> Connection:
    """Started on first use, and kept until the Bot closes or the entry changes. The caller has checked trust."""
    with s.memo.setdefault("lock", threading.Lock()):
        running: dict[str, tuple[Server, Connection]] = s.memo.setdefault("connections", {})
        if server.name in running and (running[server.name][0] != server or not running[server.name][1].alive):
            running.pop(server.name)[1].close()
        if server.name not in running:
            running[server.name] = server, Connection(server, s.settings)
        return running[server.name][1]


def offered_commands(s: Context, configured: Config) -> Table:
    if unknown := trust.untrusted(s.settings, configured):
        raise trust.refusal(unknown[0], configured)
    table: Table = {}
    left_out: list[str] = []
    for server in configured.servers.values():
        if not server.allow:
            left_out.append(f"server {server.name} offers nothing yet; {HOW_TO_CHOOSE}")
        elif server.stateful and not s.lasting:
            left_out.append(f"server {server.name} is stateful, so it works only in `drive` and `serve`")
        else:
            table.update(_commands_of(s, server, left_out))
    if configured.servers and not table and not s.robot:
        raise BadInput(escape(left_out[0]))
    hazards = [hazard for server in configured.servers.values() for hazard in trust.hazards(s.settings, server)]
    for warning in (*configured.skipped, *left_out, *hazards):
        if warning not in s.memo.setdefault("warned", set()):
            s.memo["warned"].add(warning)
            s.warn(warning)
    return table


def _commands_of(s: Context, server: Server, left_out: list[str]) -> Table:
    running = connection(s, server)
    tools, table = running.tools(), {}
    for tool in server.allow:
        name = f"{server.name}.{tool}"
        if tool not in tools:
            left_out.append(f"server {server.name} has no tool {tool}{did_you_mean(tool, tools)}")
            continue
        own_rules = tools[tool].get("inputSchema")
        try:
            rules = signatures.strict(own_rules)
        except signatures.Uncheckable as error:
            left_out.append(f"{name} is not offered: {error}")
            continue
        relies_on: Json = {
            "server": server.name,
            "name": tool,
            "entry": server.fingerprint,
            "schema": config.fingerprint_of(own_rules),
            "process": running.instance if server.stateful else None,
        }
        line = signatures.signature(name, rules, tools[tool].get("description"))
        table[name] = BEHAVIOUR._replace(signature=line, arguments={"args": rules}, item={"tool": relies_on})
        s.scratch.setdefault("schemas", {})[relies_on["schema"]] = own_rules
    return table


def what_changed(s: Context, tool: Json) -> str | None:
    """Why a proposed call no longer holds. If it does, its server is ready in `s.scratch`."""
    configured = config.load(s.settings)
    server, name = configured.servers.get(tool["server"]), escape(tool["server"])
    if server is None or server.fingerprint != tool["entry"]:
        return f"the config of server {name} has changed"
    if server in trust.untrusted(s.settings, configured):
        raise trust.refusal(server, configured)
    _, running = s.memo.get("connections", {}).get(server.name, (None, None))
    if server.stateful and not (running and running.alive and running.instance == tool["process"]):
        return (
            f"it was made for a process of server {name} that has ended, or that belongs to another `drive` or `serve`"
        )
    s.scratch["connection"] = running if server.stateful else connection(s, server)
    listings = s.scratch.setdefault("listings", {})  # once for each process, however many calls a batch makes
    if (process := s.scratch["connection"].instance) not in listings:
        listings[process] = s.scratch["connection"].tools()
    listed = listings[process].get(tool["name"], {})
    if config.fingerprint_of(listed.get("inputSchema")) != tool["schema"]:
        return f"the schema of {escape(tool['name'])} has changed"
    return None
