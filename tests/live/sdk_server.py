"""A server on the official Python SDK."""

import sys
from typing import Annotated

from mcp.server import MCPServer
from pydantic import BaseModel, Field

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


if sys.argv[1:]:
    server.run(sys.argv[1], host="127.0.0.1", port=int(sys.argv[2]))
else:
    server.run()
