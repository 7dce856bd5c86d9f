"""Where answers go: to stdout in the items' order, or into one pending item."""

import sys
from typing import TYPE_CHECKING, NamedTuple

from . import WRITE
from .asking import Answer
from .planning import Work
from mirrorbot import Json
from mirrorbot.gate.plain_calls import PlainCalls
from mirrorbot.ui import terminal

if TYPE_CHECKING:
    from mirrorbot import Bot


class Printer:
    """Each answer as soon as all before it are there."""

    def __init__(self, works: list[Work]) -> None:
        self._due, self._is_labelled = [work.item.number for work in reversed(works)], len(works) > 1
        self._early: dict[int, Answer] = {}

    def add(self, answer: Answer) -> None:
        self._early[answer.work.item.number] = answer
        while self._due and self._due[-1] in self._early:
            self._print(self._early.pop(self._due.pop()))

    def finish(self) -> None:
        for number in sorted(self._early):
            self._print(self._early.pop(number))

    def _print(self, answer: Answer) -> None:
        if not answer.error:
            if self._is_labelled and sys.stdout.isatty():
                terminal.write(sys.stderr, f"{answer.work.item.label}:", terminal.BOLD)
            terminal.write_data(answer.text.removesuffix("\n"))


class Offer(NamedTuple):
    writes: list[Json]
    remarks: list[str]
    job: Json

    def make(self, bot: "Bot", replaces: str | None, paid_by: PlainCalls) -> Json:
        memo = bot.read(lambda s: s.memo)
        memo["offer"] = self
        try:
            return bot.offer({"cmd": WRITE}, replaces, paid_by=paid_by)
        finally:
            del memo["offer"]


def write(path: str, text: str) -> Json:
    return {"cmd": "file.write", "path": path, "text": text}
