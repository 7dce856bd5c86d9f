"""The live servers of one Bot."""

import threading
from typing import NamedTuple

from . import config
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
