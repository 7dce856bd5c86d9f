"""Ctrl-C while an item runs: the first lets the call in hand end, and a second gives up waiting for it."""

from collections.abc import Callable
from contextlib import ExitStack

from mirrorbot.lib import signals


class Interrupts:
    def __init__(self, until: ExitStack) -> None:
        self.was_pressed = False
        self.listeners: list[Callable[[], None]] = []
        self._restore = until.enter_context(ExitStack())
        self._restore.enter_context(signals.diverted(self._on_signal))

    def _on_signal(self) -> None:
        self._restore.close()
        self.was_pressed = True
        for listener in self.listeners:
            listener()
