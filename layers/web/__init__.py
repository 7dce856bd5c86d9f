"""Layer 7: read, decide and see what happened on a page, from a desk or a phone."""

from mirrorbot import Bot, Json
from mirrorbot.plugin.verbs import Verb

SETTINGS = ("MIRROR_WEB_TOKEN",)
COUNTS_CALLS = False
DEFAULT_PORT = 8765
DEFAULT_HOST = "127.0.0.1"


def cli() -> list[Verb]:
    arguments: dict[str, Json] = {
        "--port": {"type": int, "default": DEFAULT_PORT, "metavar": "N", "help": "0 picks a free one (%(default)s)"},
        "--host": {"default": DEFAULT_HOST, "metavar": "H", "help": "the address to listen on (%(default)s)"},
        "--allow-host": {"action": "append", "metavar": "NAME", "help": "another name that this page goes by"},
    }
    return [Verb("serve", "serve the approval page", arguments, _serve)]


def _serve(bot: Bot, port: int = DEFAULT_PORT, host: str = DEFAULT_HOST, allow_host: list[str] | None = None) -> str:
    from . import server

    return server.serve(bot, host, port, allow_host or [])
