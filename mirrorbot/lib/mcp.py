"""What Mirror Bot's MCP client and its MCP server both know of the protocol."""

MODERN = "2026-07-28"
LEGACY = ("2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05")
META = "io.modelcontextprotocol/"  # the prefix of the keys by which each MODERN request identifies its client
METHOD_NOT_FOUND, UNSUPPORTED_VERSION = -32601, -32022
MAX_MESSAGE_MIB = 32
