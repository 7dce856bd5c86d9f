"""Control when Ctrl-C takes effect. The command line treats `kill` and a hang-up as Ctrl-C too."""

import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress


@contextmanager
def diverted(listener: Callable[[], None]) -> Iterator[None]:
    """Call `listener` in place of raising KeyboardInterrupt."""

    def on_signal(number: int, _: object) -> None:
        if number == getattr(signal, "SIGHUP", None):  # a closed terminal sends a second, which does not mean "give up"
            signal.signal(number, lambda *_: None)
        listener()

    def put_back(number: int) -> None:
        if signal.getsignal(number) is on_signal:
            signal.signal(number, signal.default_int_handler)

    with ExitStack() as restore:
        for number in signal.valid_signals():
            if signal.getsignal(number) is signal.default_int_handler:
                with suppress(ValueError):  # not the main thread, so no signal is raised here
                    signal.signal(number, on_signal)
                    restore.callback(put_back, number)
        yield


@contextmanager
def uninterrupted() -> Iterator[None]:
    """Defer Ctrl-C to the end of the block, so that a process started in it is recorded before any clean-up runs."""
    was_interrupted = False

    def remember() -> None:
        nonlocal was_interrupted
        was_interrupted = True

    with diverted(remember):
        yield
    if was_interrupted:
        raise KeyboardInterrupt


@contextmanager
def ending_as_on_ctrl_c() -> Iterator[None]:
    """Treat `kill` and a closed terminal as Ctrl-C, so that the layers clean up. `nohup` is respected."""
    with ExitStack() as restore:
        for name in ("SIGTERM", "SIGHUP"):
            number = getattr(signal, name, None)
            if number and signal.getsignal(number) == signal.SIG_DFL:
                with suppress(ValueError):  # not the main thread
                    restore.callback(signal.signal, number, signal.signal(number, signal.default_int_handler))
        yield


@contextmanager
def never_losing_ctrl_c() -> Iterator[None]:
    """Raise a Ctrl-C again, at the next call, if it arrived in a finalizer. Python would print it and carry on."""

    def at_each_call(frame: object, event: str, _: object) -> None:
        if event in ("call", "c_call"):
            raise KeyboardInterrupt  # which also unsets this function

    def on_dropped(dropped: "sys.UnraisableHookArgs") -> None:
        if dropped.exc_type is KeyboardInterrupt:
            sys.setprofile(at_each_call)
        else:
            usual(dropped)

    usual, sys.unraisablehook = sys.unraisablehook, on_dropped
    try:
        yield
    finally:
        sys.unraisablehook = usual
