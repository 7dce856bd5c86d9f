"""A verb that runs in the background, and whose text every tab shows as it streams in."""

import threading
from collections.abc import Callable

from . import remedies
from mirrorbot import GateClosed

HEAD_START_SECONDS = 0.5


class Speaking:
    def __init__(self) -> None:
        self.text: str | None = None
        """The text so far, or None if no verb is running."""
        self.problem = ""
        self.is_a_chat = False
        self._lock, self._cancel = threading.Lock(), threading.Event()

    def start(self, verb: Callable[..., object], is_a_chat: bool, has_kept_the_words: Callable[[], bool]) -> None:
        """Start the verb in a thread.

        If it fails at once without having saved the person's message, raise, so that the message stays in the box.
        """
        if not self._lock.acquire(blocking=False):
            raise GateClosed("the last reply is still coming; wait for it, or cancel it")
        self.text, self.problem, self.is_a_chat = "", "", is_a_chat
        self._cancel, is_under_way = threading.Event(), threading.Event()
        threading.Thread(target=self._run, args=(verb, is_under_way), daemon=True).start()
        is_under_way.wait(HEAD_START_SECONDS)
        if (problem := self.problem) and not has_kept_the_words():
            self.problem = ""
            raise GateClosed(problem)

    def cancel(self) -> None:
        self._cancel.set()

    def _run(self, verb: Callable[..., object], is_under_way: threading.Event) -> None:
        def on_text(piece: str) -> None:
            if self.text is not None:
                self.text += piece
            is_under_way.set()

        try:
            verb(on_text=on_text, cancel=self._cancel)
        except Exception as error:
            self.problem = remedies.worded(error)
        finally:
            self.text = None
            self._lock.release()
            is_under_way.set()
