"""When a server says that calls come too fast, all of a client's threads wait, not only the one that was told."""

import random
import threading
import time

MOST_DOUBLINGS = 6


class Pace:
    def __init__(self, first_pause: float) -> None:
        self._first_pause = first_pause
        self._lock, self._quiet_until, self._rounds = threading.Lock(), 0.0, 0

    @property
    def seconds_left(self) -> float:
        return max(self._quiet_until - time.monotonic(), 0)

    def pause_after(self, failures: int) -> float:
        return self._first_pause * 2.0 ** min(failures, MOST_DOUBLINGS) * random.uniform(1, 1.5)

    def back_off(self, asked_for: float) -> float:
        """Calls that were in flight together are turned away together, which counts as one round. Returns the wait."""
        with self._lock:
            is_new_round = not self.seconds_left
            own = self.pause_after(self._rounds) if is_new_round else 0
            self._rounds += is_new_round
            self._quiet_until = max(self._quiet_until, time.monotonic() + (asked_for or own))
        return self.seconds_left

    def note_success(self) -> None:
        self._rounds = 0

    def wait(self, cancel: threading.Event | None) -> None:
        while (left := self.seconds_left) and not (cancel and cancel.is_set()):
            (cancel.wait if cancel else time.sleep)(left)
