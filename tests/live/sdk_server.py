"""A server on the official Python SDK."""

from mcp.server import MCPServer
from pydantic import BaseModel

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


server.run()
