"""The verbs `do` and `undo`."""

import sys

from . import homes
from mirrorbot import Json
from mirrorbot.data.errors import BadInput
from mirrorbot.gate.items import already_pending
from mirrorbot.gate.running import in_doubt
from mirrorbot.hints import TYPE_CHECKING
from mirrorbot.plugin.verbs import Verb
from mirrorbot.ui import terminal

if TYPE_CHECKING:
    from mirrorbot import Bot


def declared() -> list[Verb]:
    which: dict[str, Json] = {
        "id": {"nargs": "?", "metavar": "ID", "help": "this item, rather than the latest that changed files"},
        "--task": {"action": "store_true", "help": "every item of the task"},
    }
    return [
        Verb("do", "carry out a task in the current folder", {"text": {"metavar": "TEXT"}}, do),
        Verb("undo", "propose the reverse of an item's file changes", which, undo),
    ]


def do(bot: "Bot", text: str) -> str:
    if not {"task", "drive"} <= bot.verbs().keys():
        raise BadInput("do needs the steer layer; add it to MIRROR_LAYERS")
    if not text.strip():
        raise BadInput('say what to do, as in: do "Sort these files by kind"')
    if not bot.settings.unclaimed.get("MIRROR_WORKSPACE"):
        from .guard import require_usable

        require_usable(bot.settings.folder, bot.settings.named_home)
        homes.remember(bot.settings)
        bot.resettle()
    info = bot.status()
    if info["unknown"]:
        raise in_doubt(info["unknown"])
    if info["pending"]:  # before the task is replaced, so that the earlier one can still be carried on
        raise already_pending(info["pending"])
    bot.call("task", text=text)
    if sys.stdin.isatty() and sys.stdout.isatty():
        return str(bot.call("drive")["result"])
    with terminal.waiting(f"asking {bot.settings.model}"):
        return str(bot.propose()["result"])


def undo(bot: "Bot", id: str | None = None, task: bool = False) -> str:
    from . import undo

    if not bot.settings.workspace:
        raise BadInput("there is no workspace here; go to a folder where `do` was used, or set MIRROR_WORKSPACE")
    if id is not None and task:
        raise BadInput("give an ID or --task, not both")
    if pending := bot.status()["pending"]:
        raise already_pending(pending)
    return str(bot.offer(bot.read(lambda s: undo.choose(s, id, task)))["result"])
