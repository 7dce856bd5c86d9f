"""Layer 12: the gate in front of any other agent, as an MCP server on stdio. It needs no model and no key."""

import os
from contextlib import suppress

from mirrorbot import Bot, Json
from mirrorbot.lib.errors import BadInput
from mirrorbot.plugin.verbs import Verb

COUNTS_CALLS = False
DEFAULT_HOLD, LONGEST_HOLD = 50, 7 * 24 * 3600


def cli() -> list[Verb]:
    arguments: dict[str, Json] = {
        "command": {"nargs": "*", "metavar": "COMMAND", "help": "after --: the one server to stand in front of"},
        "--hold": {
            "type": float,
            "default": DEFAULT_HOLD,
            "metavar": "SECONDS",
            "help": "how long a call waits for a decision before its client is told to call again (%(default)s)",
        },
    }
    return [
        Verb("proxy", "offer this home's commands to an MCP client, each call through the inbox", arguments, _proxy)
    ]


def _proxy(bot: Bot, command: list[str] | None = None, hold: float = DEFAULT_HOLD) -> str:
    from . import stdio

    if not 0 <= hold <= LONGEST_HOLD:
        raise BadInput(f"--hold must be from 0 to {LONGEST_HOLD} seconds, not {hold}")
    if command and "tools" not in bot.verbs():
        raise BadInput("wrapping a server needs the tools layer; add it to MIRROR_LAYERS")
    bot.settings.use_as_a_proxy(command or [])
    bot.resettle()
    with suppress(OSError):  # a failure is reported at the first call, where the client can see it
        os.makedirs(bot.home, 0o700, exist_ok=True)  # its history will hold whatever the tools return
    bot.stay("proxy", preload=False)
    stdio.serve(bot, hold)
    return ""
