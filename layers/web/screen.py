"""A layer's screen on the page: watching it, and taking over."""

from contextlib import suppress
from typing import TYPE_CHECKING

from mirrorbot import GateClosed, Json, MirrorError
from mirrorbot.plugin.context import Context
from mirrorbot.plugin.controls import Screen

if TYPE_CHECKING:
    from mirrorbot import Bot


def described(s: Context) -> Json | None:
    screen: Screen | None = s.call("screen")
    return {"is_taken": screen.is_taken} if screen else None


def picture(bot: "Bot") -> bytes | None:
    with suppress(MirrorError):
        return _of(bot).picture()
    return None


def take(bot: "Bot", is_taken: bool) -> None:
    if is_taken:
        _of(bot).take()
    else:
        _of(bot).give_back(bot)


def use(bot: "Bot", command: Json) -> None:
    _of(bot).use(command)


def _of(bot: "Bot") -> Screen:
    screen: Screen | None = bot.read(lambda s: s.call("screen"))
    if not screen:
        raise GateClosed("the desktop has ended")
    return screen
