"""Back off after a rate limit. All of a client's threads wait, not only the one whose call was refused."""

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
        """Start or extend the pause, and return the seconds left of it.

        Calls that were in flight together are refused together, so they double the pause only once.
        """
        with self._lock:
            pause = asked_for
            if not self.seconds_left:
                pause = asked_for or self.pause_after(self._rounds)
                self._rounds += 1
            self._quiet_until = max(self._quiet_until, time.monotonic() + pause)
        return self.seconds_left

    def note_success(self) -> None:
        self._rounds = 0

    def wait(self, cancel: threading.Event | None) -> None:
        sleep = cancel.wait if cancel else time.sleep
        while (left := self.seconds_left) and not (cancel and cancel.is_set()):
            sleep(left)
