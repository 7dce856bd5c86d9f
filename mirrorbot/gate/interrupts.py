"""Ctrl-C while an item runs: the first lets the call in hand end, and a second gives up waiting for it."""

import signal
from collections.abc import Callable
from contextlib import ExitStack, suppress


class Interrupts:
    def __init__(self, until: ExitStack) -> None:
        self.was_pressed = False
        self.listeners: list[Callable[[], None]] = []
        self._restore = until.enter_context(ExitStack())
        for number in signal.valid_signals():  # the command line treats `kill` and a hang-up as Ctrl-C too
            if signal.getsignal(number) is signal.default_int_handler:
                with suppress(ValueError):  # not the main thread
                    self._restore.callback(signal.signal, number, signal.signal(number, self._on_signal))

    def _on_signal(self, *_: object) -> None:
        self._restore.close()
        self.was_pressed = True
        for listener in self.listeners:
            listener()
