"""Work on a few things at once, in threads that never hold up Ctrl-C."""

import threading
from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import Future, wait
from functools import partial
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")


def gather(work: Callable[[T], R], things: Iterable[T], jobs: int, enough: Callable[[list[R]], bool]) -> list[R]:
    """Return the results in order, stopping once `enough` is True of them.

    Work in flight is paid for, so it is awaited.
    """
    results: list[R] = []
    waiting, in_flight = deque(things), deque[Future[R]]()
    try:
        while waiting or in_flight:
            while waiting and len(in_flight) < jobs:
                in_flight.append(start(partial(work, waiting.popleft())))
            results.append(in_flight.popleft().result())
            if enough(results):
                break
    except Exception:
        wait(in_flight)
        raise
    wait(in_flight)
    return results


def start(work: Callable[[], R]) -> Future[R]:
    future: Future[R] = Future()

    def run() -> None:
        try:
            future.set_result(work())
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future
