"""A server on the official Python SDK."""

import asyncio
import sys
from typing import Annotated

import uvicorn
from mcp.server import MCPServer
from mcp.server.mcpserver import Context
from mcp.server.streamable_http import EventMessage, EventStore
from mcp.types import InputRequiredResult
from pydantic import BaseModel, Field
from starlette.responses import Response

server = MCPServer("shapes")


class Box(BaseModel):
    size: tuple[int, int]
    label: str | None = None


@server.tool()
def area(box: Box) -> int:
    """The area of a box."""
    if box.size[0] < 0:
        raise ValueError("a side is negative")
    return box.size[0] * box.size[1]


@server.tool()
def greet(name: Annotated[str, Field(json_schema_extra={"x-mcp-header": "Name"})]) -> str:
    return f"hello {name}"


@server.tool()
async def slow(ctx: Context) -> str:
    await ctx.close_sse_stream()
    await asyncio.sleep(0.3)
    return "worth the wait"


@server.tool()
def in_parts(ctx: Context) -> str | InputRequiredResult:
    return f"got {ctx.request_state}" if ctx.request_state else InputRequiredResult(request_state="the state")


@server.tool()
def huge() -> str:
    return "x" * 20_000_000  # it is sent twice: as text, and as structured content


class Events(EventStore):
    def __init__(self):
        self.kept = []

    async def store_event(self, stream_id, message):
        self.kept.append((stream_id, message))
        return str(len(self.kept))

    async def replay_events_after(self, last_event_id, send_callback):
        stream = self.kept[int(last_event_id) - 1][0]
        for number, (its_stream, message) in enumerate(self.kept, 1):
            if number > int(last_event_id) and its_stream == stream and message:
                await send_callback(EventMessage(message, str(number)))
        return stream


def only_2025(app):
    """A client that is refused the newer greeting falls back to the era in which streams are resumed."""

    async def filtered(scope, receive, send):
        is_newer = (b"mcp-method", b"server/discover") in scope.get("headers", ())
        await (Response(status_code=400) if is_newer else app)(scope, receive, send)

    return filtered


if sys.argv[1:2] == ["resumable"]:
    app = server.streamable_http_app(event_store=Events(), retry_interval=100)
    uvicorn.run(only_2025(app), host="127.0.0.1", port=int(sys.argv[2]), log_level="error")
elif sys.argv[1:]:
    server.run(sys.argv[1], host="127.0.0.1", port=int(sys.argv[2]))
else:
    server.run()
