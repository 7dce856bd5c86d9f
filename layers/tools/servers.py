"""Start the servers of one Bot, keep their connections, and list their tools."""

import threading
from typing import NamedTuple

from . import argument_headers, config
from .connection import Connection
from .expanding import Server
from mirrorbot import Json
from mirrorbot.data.text import escape
from mirrorbot.lib.errors import Failed
from mirrorbot.plugin.context import Context

HOW_TO_CHOOSE = 'run `tools` to see its tools, name some in its "allow" list, then `tools --trust`'


class Listing(NamedTuple):
    server: Server
    connection: Connection
    tools: dict[str, Json]


def listing(s: Context, server: Server, use_cache: bool = False) -> Listing:
    """List a trusted server's tools. It starts on first use, and runs until the Bot closes or its entry changes."""
    if server.obstacle:
        raise Failed(escape(config.skip_warning(server.name, server.obstacle)))
    with s.memo.setdefault("lock", threading.Lock()):
        running: dict[str, Connection] = s.memo.setdefault("connections", {})
        if (old := running.get(server.name)) and (old.server != server or not old.alive):
            running.pop(server.name).close()
        if is_new := server.name not in running:
            running[server.name] = Connection(server, s.settings)
        connection = running[server.name]
    try:
        return Listing(server, connection, connection.tools(use_cache))
    except Failed:
        if is_new or not server.url:
            raise
        return listing(s, server)  # its session has ended, and a list is safe to ask for again


def obstacle(server: Server, tool: Json) -> str | None:
    """Return why a tool cannot be called, or None if it can."""
    if isinstance(tool.get("execution"), dict) and tool["execution"].get("taskSupport") == "required":
        return "it runs only as a task, which is not supported"
    if server.url:
        try:
            list(argument_headers.marked_arguments(tool.get("inputSchema")))
        except ValueError as error:
            return str(error)
    return None
