"""The notices at the top of every tab: warnings, and the result of Halt. Each stays until it is dismissed or stale."""

import threading
import time

from mirrorbot import Json
from mirrorbot.data.text import clip
from mirrorbot.store import ids

WARNING, HALTING, HALTED, NOT_HALTED = "warning", "halting", "halted", "not-halted"
MOST_WARNINGS, LONGEST = 20, 1000
STALE_SECONDS = 10 * 60


class Alerts:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._warnings: list[Json] = []
        self._halt: list[Json] = []
        """The latest halt's alert, if any. It is kept apart so that no number of warnings can push it out."""

    def warn(self, text: str) -> None:
        alert = _alert(text, WARNING)
        with self._lock:
            others = [each for each in self._warnings if each["text"] != alert["text"]]
            self._warnings = [*others, alert][-MOST_WARNINGS:]

    def about_a_halt(self, text: str, kind: str, instead_of: Json | None = None) -> Json:
        """Show a halt's alert, and return it. The result of an earlier halt never replaces the alert of a later one."""
        alert = _alert(text, kind)
        with self._lock:
            if not (instead_of and self._halt and self._halt != [instead_of]):
                self._halt = [alert]
        return alert

    def after_an_approval(self) -> None:
        """Remove "halted", which is no longer true. A failed halt stays until it is dismissed."""
        with self._lock:
            self._halt = [each for each in self._halt if each["kind"] != HALTED]

    def after_any_act(self) -> None:
        """Remove stale warnings. Doing so only when the person acts means that none expires while they are away."""
        with self._lock:
            self._warnings = [each for each in self._warnings if not _is_old(each)]

    def dismiss(self, id: str) -> None:
        with self._lock:
            self._halt = [each for each in self._halt if each["id"] != id]
            self._warnings = [each for each in self._warnings if each["id"] != id]

    def listed(self) -> list[Json]:
        return [*(each for each in self._halt if not (each["kind"] == HALTED and _is_old(each))), *self._warnings]


def _alert(text: str, kind: str) -> Json:
    return {"id": ids.new(), "kind": kind, "text": clip(text, LONGEST), "at": time.time()}


def _is_old(alert: Json) -> bool:
    return bool(time.time() - alert["at"] > STALE_SECONDS)
