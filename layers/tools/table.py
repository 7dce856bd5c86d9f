"""The servers' tools as commands. Each shows its arguments, makes sure that its server is the same, and calls it."""

import json
from dataclasses import replace
from functools import partial

from . import calling, config, expanding, masking, schemas, signatures, trust
from .config import Config
from .servers import HOW_TO_CHOOSE, Listing, listing, obstacle
from mirrorbot import BadInput, Command, Failed, Json, Preview, Refused, Result
from mirrorbot.data.text import did_you_mean, escape
from mirrorbot.lib import schema
from mirrorbot.plugin import previews
from mirrorbot.plugin.command_schemas import ANY_OBJECT
from mirrorbot.plugin.commands import Table
from mirrorbot.plugin.context import Approving, Context

ALL_SCHEMAS = 60_000  # characters; past this the model is not sent them, though calls are still checked
MOST_NAMED = 5  # missing tools that get a "did you mean", which is slow because it compares every name


def offered(s: Context, configured: Config) -> Table:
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
                listings.append(listing(s, server, use_cache=bool(s.caller)))
            except Failed as error:
                failures.append(error)
    if failures and not listings:
        raise failures[0]
    # Rebuild the table only when a list has changed, because a proxy asks for it on every call.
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
    lines, table = signatures.lines(definitions), {}
    are_sent = len(json.dumps(rules)) <= ALL_SCHEMAS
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
        parameters = schemas.checkable(definitions[command].get("inputSchema"), with_remarks=True)
        table[command] = replace(
            TOOL,
            signature=lines[command],
            arguments={"args": rules[command] if are_sent else dict(ANY_OBJECT)},
            preview=partial(_preview, rules=None if are_sent else rules[command]),
            item={"tool": relies_on},
            description=signatures.description(definitions[command]) or name,
            tool={**about[server.name], "definition": definitions[command], "parameters": parameters},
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
    if any("*" in name for name in missing):
        warnings.append(f'server {server.name}: "allow" takes no wildcards; name each tool')
    obstacles = {name: obstacle(server, tools[name]) for name in allowed if name in tools}
    warnings += [f"{server.name}.{name} is not offered: {why}" for name, why in obstacles.items() if why]
    return [name for name, why in obstacles.items() if not why]


def _recheck(s: Context, command: Json) -> str | None:
    """Return why a proposed call is stale. If it is not, leave its connection in `s.scratch` for `_run`."""
    tool = s.item["tool"]
    configured, name = config.load(s.settings), escape(tool["server"])
    trusted, untrusted = trust.servers(s.settings, configured)
    server = trusted.get(tool["server"]) or untrusted.get(tool["server"])
    if server is None or server.fingerprint != tool["entry"]:
        return f"the config of server {name} has changed"
    if server.name in untrusted:
        raise trust.refusal(server, configured)
    ended = f"it was made for a process of server {name} that has ended, or that belongs to another `drive` or `serve`"
    running = s.memo.get("connections", {}).get(server.name)
    if server.written.stateful and not (running and running.alive):
        return ended
    listings = s.scratch.setdefault("listings", {})  # once for each connection, however many calls a batch makes
    if not (listed := listings.get(server.name)) or not listed.connection.alive:
        listed = listings[server.name] = listing(s, server, use_cache=bool(s.caller) and not server.url)
    s.scratch["connection"] = listed.connection
    if server.written.stateful and listed.connection.instance != tool["process"]:
        return ended
    if expanding.fingerprint_of(listed.tools.get(tool["name"], {}).get("inputSchema")) != tool["schema"]:
        return f"the schema of {escape(tool['name'])} has changed"
    return None


def _preview(s: Context, command: Json, rules: Json | None = None) -> Preview:
    """Show the call's arguments. `rules` is the tool's schema, if the schemas were too large for the table."""
    if rules and (problem := schema.problem(command["args"], rules, is_foreign=True)):
        raise Refused(f"{escape(command['cmd'])}: {problem}")
    return previews.of_arguments(command["cmd"], command["args"])


def _run(s: Approving, command: Json) -> Result:
    return calling.call(s, s.scratch["connection"], command)


TOOL = Command("", preview=_preview, recheck=_recheck, run=_run)
