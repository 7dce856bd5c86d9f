"""The live servers of one Bot, and the commands that their tools become."""

import json
import threading
from functools import partial
from typing import NamedTuple

from . import behaviour, config, expanding, masking, schemas, signatures, trust
from .config import Config
from .connection import Connection
from .expanding import Server
from mirrorbot import Json
from mirrorbot.data.text import did_you_mean, escape
from mirrorbot.lib.errors import BadInput, Failed
from mirrorbot.plugin.commands import ANY_OBJECT, Table
from mirrorbot.plugin.context import Context

HOW_TO_CHOOSE = 'run `tools` to see its tools, name some in its "allow" list, then `tools --trust`'
ALL_SCHEMAS = 60_000  # characters; past this the model is not sent them, though calls are still checked
MOST_NAMED = 5  # missing tools, each with a guess, since a guess looks at every name


class Listing(NamedTuple):
    server: Server
    connection: Connection
    tools: dict[str, Json]


def listing(s: Context, server: Server, may_be_known: bool = False) -> Listing:
    """It starts on first use, and is kept until the Bot closes or its entry changes. The caller has checked trust."""
    if server.obstacle:
        raise Failed(escape(config.skipping(server.name, server.obstacle)))
    with s.memo.setdefault("lock", threading.Lock()):
        running: dict[str, tuple[Server, Connection]] = s.memo.setdefault("connections", {})
        if server.name in running and (running[server.name][0] != server or not running[server.name][1].alive):
            running.pop(server.name)[1].close()
        if is_new := server.name not in running:
            running[server.name] = server, Connection(server, s.settings)
        connection = running[server.name][1]
    try:
        return Listing(server, connection, connection.tools(may_be_known))
    except Failed:
        if is_new or not server.url:
            raise
        return listing(s, server)  # its session has ended, and a list is safe to ask for again


def offered_commands(s: Context, configured: Config) -> Table:
    trusted, untrusted = trust.servers(s.settings, configured)
    for name, server in untrusted.items():
        if name in configured.servers and not server.obstacle:
            raise trust.refusal(server, configured)
    listings, failures, left_out = [], [], list(configured.skipped)
    for server in {**trusted, **untrusted}.values():
        if server.written.allow == []:
            left_out.append(f"server {server.name} offers nothing yet; {HOW_TO_CHOOSE}")
        elif server.written.stateful and not s.lasting:
            left_out.append(f"server {server.name} is stateful, so it works only in `drive` and `serve`")
        else:
            try:
                listings.append(listing(s, server, may_be_known=bool(s.caller)))
            except Failed as error:
                failures.append(error)
    if failures and not listings:
        raise failures[0]
    # Made anew only when a list has changed: a proxy needs the table for every call.
    known, table, remarks = s.memo.get("table", (None, {}, []))
    if known != listings:
        table, remarks = _commands_of(listings)
        remarks += [hazard for each in listings for hazard in trust.hazards(s.settings, each.server)]
        s.memo["table"] = listings, table, remarks
    if not table and not s.robot and (configured.servers or configured.skipped):
        raise BadInput(escape(next(iter([*left_out, *remarks]), "the server has no tools")))
    for warning in (*left_out, *map(str, failures), *remarks):
        if warning not in s.memo.setdefault("warned", set()):
            s.memo["warned"].add(warning)
            s.warn(warning)
    return dict(table)


def _commands_of(listings: list[Listing]) -> tuple[Table, list[str]]:
    warnings: list[str] = []
    chosen = {f"{each.server.name}.{name}": (each, name) for each in listings for name in _chosen(each, warnings)}
    definitions = {command: each.tools[name] for command, (each, name) in chosen.items()}
    rules = {command: schemas.checkable(tool.get("inputSchema")) for command, tool in definitions.items()}
    lines, are_sent, table = signatures.lines(definitions), len(json.dumps(rules)) <= ALL_SCHEMAS, {}
    about = {
        server.name: {
            "server": server.name,
            "origin": masking.one_line(server),
            "instructions": connection.instructions,
        }
        for server, connection, _ in listings
    }
    for command, ((server, connection, _), name) in chosen.items():
        relies_on = {
            "server": server.name,
            "name": name,
            "entry": server.fingerprint,
            "schema": expanding.fingerprint_of(definitions[command].get("inputSchema")),
            "process": connection.instance if server.written.stateful else None,
        }
        table[command] = behaviour.BEHAVIOUR._replace(
            signature=lines[command],
            arguments={"args": rules[command] if are_sent else dict(ANY_OBJECT)},
            preview=partial(behaviour.preview, rules=None if are_sent else rules[command]),
            item={"tool": relies_on},
            tool={**about[server.name], "definition": definitions[command]},
        )
    return table, warnings


def _chosen(listed: Listing, warnings: list[str]) -> list[str]:
    server, tools = listed.server, listed.tools
    allowed = list(tools) if server.written.allow is None else server.written.allow
    missing = [name for name in allowed if name not in tools]
    warnings += [f"server {server.name} has no tool {name}{did_you_mean(name, tools)}" for name in missing[:MOST_NAMED]]
    if len(missing) > MOST_NAMED:
        warnings.append(
            f"server {server.name} lacks {len(missing) - MOST_NAMED} more allowed tools; `tools` lists them"
        )
    warnings += [f'server {server.name}: "allow" takes no wildcards; name each tool'] * any(
        "*" in name for name in missing
    )
    obstacles = {name: obstacle(server, tools[name]) for name in allowed if name in tools}
    warnings += [f"{server.name}.{name} is not offered: {why}" for name, why in obstacles.items() if why]
    return [name for name, why in obstacles.items() if not why]


def obstacle(server: Server, tool: Json) -> str | None:
    """Why a tool cannot be called."""
    if isinstance(tool.get("execution"), dict) and tool["execution"].get("taskSupport") == "required":
        return "it runs only as a task, which is not supported"
    if server.url:
        from .over_http import marked_arguments

        try:
            list(marked_arguments(tool.get("inputSchema")))
        except ValueError as error:
            return str(error)
    return None


def what_changed(s: Context, tool: Json) -> str | None:
    """Why a proposed call no longer holds. If it does, its server is ready in `s.scratch`."""
    configured, name = config.load(s.settings), escape(tool["server"])
    trusted, untrusted = trust.servers(s.settings, configured)
    server = trusted.get(tool["server"]) or untrusted.get(tool["server"])
    if server is None or server.fingerprint != tool["entry"]:
        return f"the config of server {name} has changed"
    if server.name in untrusted:
        raise trust.refusal(server, configured)
    ended = f"it was made for a process of server {name} that has ended, or that belongs to another `drive` or `serve`"
    _, running = s.memo.get("connections", {}).get(server.name, (None, None))
    if server.written.stateful and not (running and running.alive):
        return ended
    listings = s.scratch.setdefault("listings", {})  # once for each connection, however many calls a batch makes
    if not (listed := listings.get(server.name)) or not listed.connection.alive:
        listed = listings[server.name] = listing(s, server, may_be_known=bool(s.caller) and not server.url)
    s.scratch["connection"] = listed.connection
    if server.written.stateful and listed.connection.instance != tool["process"]:
        return ended
    if expanding.fingerprint_of(listed.tools.get(tool["name"], {}).get("inputSchema")) != tool["schema"]:
        return f"the schema of {escape(tool['name'])} has changed"
    return None
