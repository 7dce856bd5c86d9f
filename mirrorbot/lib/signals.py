"""Ctrl-C, where it must not strike at once. The command line treats `kill` and a hang-up as Ctrl-C too."""

import signal
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress


@contextmanager
def diverted(listener: Callable[[], None]) -> Iterator[None]:
    """Call `listener` in place of raising KeyboardInterrupt."""

    def on_signal(number: int, _: object) -> None:
        listener()
        if number == getattr(signal, "SIGHUP", None):  # a closed terminal sends a second, which does not mean "give up"
            signal.signal(number, lambda *_: None)

    with ExitStack() as restore:
        for number in signal.valid_signals():
            if signal.getsignal(number) is signal.default_int_handler:
                with suppress(ValueError):  # not the main thread, so no signal strikes here
                    restore.callback(signal.signal, number, signal.signal(number, on_signal))
        yield


@contextmanager
def uninterrupted() -> Iterator[None]:
    """Put Ctrl-C off to the end of the block, so that a process which starts in it is known to whatever ends it."""
    heard: list[None] = []
    with diverted(lambda: heard.append(None)):
        yield
    if heard:
        raise KeyboardInterrupt
