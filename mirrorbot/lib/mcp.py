"""What Mirror Bot's MCP client and its MCP server both know of the protocol."""

from mirrorbot.lib.types import Json
from mirrorbot.lib.version import __version__

MODERN = "2026-07-28"
LEGACY = ("2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05")
META = "io.modelcontextprotocol/"  # the prefix of the keys by which each MODERN request identifies its client
METHOD_NOT_FOUND, INVALID_PARAMS, INTERNAL_ERROR, UNSUPPORTED_VERSION = -32601, -32602, -32603, -32022
MAX_MESSAGE_MIB = 32


def about_us() -> Json:
    return {"name": "mirror-bot", "version": __version__}


def failed_result(text: str) -> Json:
    """It has text only, since clients reject `structuredContent` that does not fit the tool's schema."""
    return {"content": [{"type": "text", "text": text}], "isError": True}
