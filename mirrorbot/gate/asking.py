"""One Bot's model calls under a front end, so that a person can see one going on, and cancel it."""

import threading
import time
from collections.abc import Callable
from typing import Any

from mirrorbot.lib.errors import MirrorError, as_mirror_error
from mirrorbot.lib.types import Json


class Asking:
    def __init__(self, bot: Any) -> None:
        self._bot, self._lock = bot, threading.Lock()
        self._under_way: set[threading.Event] = set()
        self._owed: Callable[[], bool] | None = None
        self.asked_at: dict[str, float] = {}
        """By its ID: when the model was asked for the latest item. It knew of nothing that was said after that."""
        self.error: MirrorError | None = None
        """Why the latest call in the background brought no item."""

    @property
    def is_under_way(self) -> bool:
        return bool(self._under_way)

    def ask(self) -> Json:
        """One call, for a client that waits for it."""
        with self._lock:
            self._under_way.add(cancel := threading.Event())
        try:
            return self._propose(cancel)
        finally:
            self._end(cancel)

    def start(self, again_if: Callable[[], bool] | None = None) -> None:
        """One call, in the background.

        If one is under way, it was sent before what the person has just done. `again_if` then says, at its end,
        whether another is wanted.
        """
        with self._lock:
            if self._under_way:
                self._owed = again_if or self._owed
                return
            self._under_way.add(cancel := threading.Event())
            self.error = None
        threading.Thread(target=self._in_the_background, args=(cancel,), daemon=True).start()

    def cancel(self) -> None:
        with self._lock:
            self._owed = None
            for call in self._under_way:
                call.set()

    def _in_the_background(self, cancel: threading.Event) -> None:
        try:
            self._propose(cancel)
        except Exception as error:
            self.error = as_mirror_error(error)
        finally:
            self._end(cancel)

    def _propose(self, cancel: threading.Event) -> Json:
        began = time.time()
        report: Json = self._bot.propose(cancel)
        self.asked_at = {(report.get("pending") or {}).get("id", ""): began}
        return report

    def _end(self, cancel: threading.Event) -> None:
        with self._lock:
            self._under_way.discard(cancel)
            is_wanted, self._owed = self._owed, None
        if is_wanted and is_wanted():
            self.start()
