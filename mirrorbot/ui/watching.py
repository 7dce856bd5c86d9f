"""`inbox --watch`: each item as it arrives, and a key a decision."""

import sys
from typing import Any

from mirrorbot.lib.errors import MirrorError
from mirrorbot.lib.types import Json
from mirrorbot.ui import cards, deciding, terminal
from mirrorbot.ui.keyboard import GONE, Keyboard


def watch_the_inbox(bot: Any) -> None:
    bot.stay("watch")
    with Keyboard() as keyboard:
        _Watch(bot, keyboard).loop()


class _Watch:
    def __init__(self, bot: Any, keyboard: Keyboard) -> None:
        self._bot, self._keyboard = bot, keyboard
        self._put_off: list[str] = []
        self._struck: dict[str, list[int]] = {}
        self._doubts_shown: set[str] = set()

    def loop(self) -> None:
        while True:
            waiting = self._waiting()
            if not waiting:
                key = self._keyboard.choose("nothing is waiting; [q]uit", "q", until=lambda: bool(self._waiting()))
            else:
                try:
                    key = self._decide(waiting[0], len(waiting) - 1)
                except MirrorError as error:
                    deciding.show_error(error)
                    continue
            if key == "q":
                return

    def _waiting(self) -> list[Json]:
        """What was put off comes last."""
        listing = self._bot.inbox()
        for item in listing["in_doubt"]:
            if item["id"] not in self._doubts_shown:
                self._doubts_shown.add(item["id"])
                terminal.write(sys.stdout, cards.doubt(item), terminal.YELLOW)
        return sorted(listing["inbox"], key=lambda item: self._put_off.count(item["id"]))

    def _decide(self, item: Json, others: int) -> str:
        id, struck = item["id"], self._struck.get(item["id"], [])
        heading = f"\n{f'({others} more waiting) ' if others else ''}{cards.source(item)}\n"
        labels = "[a]pprove  [d]eny  [n]ext  [q]uit"
        key = deciding.choose(
            self._keyboard,
            item,
            struck,
            (heading, "\n", labels),
            lambda: all(id != each["id"] for each in self._waiting()),
        )
        if key == "a":
            with terminal.waiting("running") as say_how_far:
                report = self._bot.approve(id, struck, progress=say_how_far)
            deciding.show(report["result"])
        elif key == "d" and (reason := deciding.reason(self._keyboard)) is not None:
            deciding.show(self._bot.deny(id, reason)["result"])
        elif key == "x":
            self._struck = {id: deciding.strike_out(self._keyboard, self._bot, id, struck)}
        elif key == "n":
            self._put_off.append(id)
        elif key == GONE:
            terminal.write(sys.stdout, f"{id} no longer waits", terminal.DIM)
        return key
