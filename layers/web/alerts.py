"""What stays on every tab's screen until someone dismisses it: warnings, and what came of Halt."""

import threading

from mirrorbot import Json
from mirrorbot.data.text import clip
from mirrorbot.store import ids

WARNING, HALTED, NOT_HALTED = "warning", "halted", "not-halted"
MOST_WARNINGS, LONGEST = 20, 1000


class Alerts:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._shown: list[Json] = []

    def add(self, text: str, kind: str = WARNING) -> Json:
        with self._lock:
            alert = {"id": ids.new(), "kind": kind, "text": clip(text, LONGEST)}
            others = [each for each in self._shown if (each["kind"], each["text"]) != (kind, alert["text"])]
            warnings = [each for each in (*others, alert) if each["kind"] == WARNING]
            # However many warnings come, they never push out word of a robot that may still be moving.
            self._shown = [each for each in (alert, *others) if each["kind"] != WARNING] + warnings[-MOST_WARNINGS:]
        return alert

    def dismiss(self, id: str) -> None:
        with self._lock:
            self._shown = [each for each in self._shown if each["id"] != id]

    def listed(self) -> list[Json]:
        return self._shown
