"""Calls that wait for a person. Repeats of a call share one item, and an answer that nobody awaits is kept."""

import threading
import time
from collections.abc import Callable

from . import answers
from mirrorbot import Json, MirrorError, Owner, Ticket
from mirrorbot.lib.settings import Settings
from mirrorbot.plugin import controls
from mirrorbot.store.records import DENIED, DONE

PROGRESS_SECONDS = 5


class Request:
    """One open request from the client."""

    def __init__(self) -> None:
        self.on_progress: Callable[[str], None] | None = None
        self.is_cancelled = False
        self.answer: Json | None = None
        self.changed = threading.Event()

    def cancel(self) -> None:
        self.is_cancelled = True
        self.changed.set()


class _Held:
    def __init__(self, ticket: Ticket, collector: list[str], first: Request) -> None:
        self.ticket, self.collector = ticket, collector
        self.requests = [first]
        self.thread: threading.Thread | None = None


class Holding:
    def __init__(self, owner: Owner, hold: float, settings: Settings) -> None:
        self._owner, self._hold, self._home = owner, hold, settings.team_home
        # Kept answers are tied to the folder and the variables, since those can change which server a command starts.
        self._environment = controls.digest([settings.folder, sorted(settings.for_a_child().items())])
        self._held: dict[str, _Held] = {}
        self._lock, self._offering = threading.Lock(), threading.Lock()  # an offer may be slow, so it has its own

    def call(self, command: Json, caller: str, request: Request) -> Json | None:
        """Offer or join the call, and wait for its answer or the end of the hold. Return None if it is cancelled."""
        deadline = time.monotonic() + self._hold
        digest, collector = self._owner.digest(command), [caller, self._environment]
        with self._offering:
            held = self._join(digest, request)
            is_joined = held is not None
            if held is None:
                try:
                    if answer := self._owner.collect_answer(digest, collector):
                        return answer
                    held = _Held(self._owner.offer(command, caller), collector, request)
                except MirrorError as error:
                    return answers.of_error(error)
                held.thread = threading.Thread(target=self._await_the_decision, args=(held, digest), daemon=True)
                with self._lock:
                    self._held[digest] = held
                    held.thread.start()
        answer = self._wait(held, request, deadline)
        return answers.with_note(answer, answers.JOINED.format(id=held.ticket.id)) if answer and is_joined else answer

    def close(self) -> None:
        """Withdraw every waiting item. A running call is left to finish, and its answer is kept for the next proxy."""
        self._owner.close()
        with self._lock:
            threads = [held.thread for held in self._held.values() if held.thread]
        for thread in threads:
            thread.join()

    def _join(self, digest: str, request: Request) -> _Held | None:
        with self._lock:
            if held := self._held.get(digest):
                if not held.requests:
                    held.ticket.show_as_awaited(True)
                held.requests.append(request)
            return held

    def _wait(self, held: _Held, request: Request, deadline: float) -> Json | None:
        ticket = held.ticket
        while not request.changed.is_set():
            left = deadline - time.monotonic()
            if left <= 0 and not ticket.is_being_decided:  # once it is approved, its result is worth waiting for
                break
            if request.on_progress:
                running = f"running {ticket.progress}".strip()
                request.on_progress(running if ticket.is_being_decided else f"waiting for a person, as {ticket.id}")
            if left <= 0:
                request.changed.wait(PROGRESS_SECONDS)
            else:
                request.changed.wait(min(left, PROGRESS_SECONDS) if request.on_progress else left)
        with self._lock:
            if request.answer is None:
                held.requests.remove(request)
                if request.is_cancelled and not held.requests:
                    ticket.show_as_awaited(False)
            return request.answer or (None if request.is_cancelled else answers.still_waiting(ticket))

    def _await_the_decision(self, held: _Held, digest: str) -> None:
        ending = held.ticket.wait()
        answer = answers.of_ending(held.ticket.first_id, ending, self._home)
        with self._lock:
            listening = [request for request in held.requests if not request.is_cancelled]
            if not listening and ending.status in (DONE, DENIED):
                self._owner.keep_answer(held.ticket, held.collector, answer)
            del self._held[digest]
            for request in listening:
                request.answer = answer
                request.changed.set()
