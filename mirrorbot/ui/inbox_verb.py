"""The verb `inbox`."""

import os
import sys
from contextlib import suppress
from typing import Any

from mirrorbot.lib.errors import BadInput, Failed
from mirrorbot.lib.types import Json
from mirrorbot.ui import cards


def inbox(bot: Any, watch: bool = False) -> Json:
    if watch:
        if os.name != "posix" or not (sys.stdin.isatty() and sys.stdout.isatty()):
            raise BadInput("--watch needs a POSIX terminal; in a script, use `inbox --json`, approve and deny")
        from mirrorbot.ui.watching import watch_the_inbox

        watch_the_inbox(bot)
    listing = bot.inbox()
    lines = [*map(cards.in_one_line, listing["inbox"]), *map(cards.doubt, listing["in_doubt"])]
    info = {}
    with suppress(Failed):  # a damaged home must not hide its agents' items
        info = bot.status()
    return {**info, **listing, "result": "\n".join(lines) or f"nothing is waiting\n{info.get('notice', '')}".strip()}
