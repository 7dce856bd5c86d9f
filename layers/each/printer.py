"""Answers on stdout, in the items' order."""

import sys

from .asking import Answer
from .planning import Work
from mirrorbot.ui import terminal


class Printer:
    """Prints each answer as soon as all the earlier ones have come."""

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
