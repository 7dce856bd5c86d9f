"""`--mode tools`: a task for each item. The steer layer keeps the queue, and starts each when the last has closed."""

from .composing import Composer
from .planning import Work
from mirrorbot import Bot
from mirrorbot.data.text import show
from mirrorbot.lib.errors import BadInput


def texts(composer: Composer, works: list[Work]) -> list[str]:
    return [
        composer.text(work.item, composer.own_inputs(work.item))
        + (f"\n\nWrite the result to {show(work.destination)}." if work.destination else "")
        for work in works
    ]


def begin(bot: Bot, tasks: list[str]) -> str:
    if not {"task", "drive", "do"} <= bot.verbs().keys():
        raise BadInput("--mode tools needs the steer and workspace layers; add them to MIRROR_LAYERS")
    return str(bot.call("do", text=tasks[0], then=tasks[1:])["result"])
