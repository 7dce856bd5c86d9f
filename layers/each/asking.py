"""The model calls, side by side. Threads only wait for the server; hooks and the state stay with the caller's."""

import time
from collections import Counter, deque
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import suppress

from .composing import Composer
from .filters import Chain
from .planning import Work
from mirrorbot import Json
from mirrorbot.data.errors import BadInput, Broken, Failed, MirrorError, Refused
from mirrorbot.gate.plain_calls import PlainCalls
from mirrorbot.hints import NamedTuple
from mirrorbot.model import paid_replies, parallel
from mirrorbot.model.api_errors import ApiError
from mirrorbot.model.client import Reply
from mirrorbot.process import signals

FAILURES_OF_AN_OUTAGE = 8  # in a row
GRACE_SECONDS = 5  # after Ctrl-C, for calls that are paid for already
COUNTING_SECONDS = 0.25  # saving the count takes the disk a while, so with no limit it is done for many calls at once
_OF_EVERY_CALL = ("key", "credit", "rate", "path", "redirect", "page")  # kinds of ApiError


class Answer(NamedTuple):
    work: Work
    text: str = ""
    error: str = ""
    key: str = ""
    """That of the kept reply that it was made of, if there is one."""


class Asker:
    def __init__(self, s: PlainCalls, composer: Composer, kept: paid_replies.PaidReplies, filters: Chain) -> None:
        self._s, self._composer, self._kept, self._filters = s, composer, kept, filters
        self._in_flight: dict[Future[Reply], tuple[Work, str]] = {}
        self._uncounted: deque[Json] = deque()
        self._times_seen: Counter[str] = Counter()
        self._counted_at, self._failures = 0.0, 0
        self.paid = self.reused = 0
        self.stop: MirrorError | None = None
        """Why no more calls are started."""

    def answers(self, works: list[Work], jobs: int, say: Callable[[str], None]) -> Generator[Answer, None, None]:
        """As they come. Close it, so that what is in flight is kept."""
        waiting = deque(works)
        try:
            while self._in_flight or (waiting and not self.stop):
                while waiting and not self.stop and len(self._in_flight) < self._s.most_at_once(jobs):
                    yield from self._begin(waiting.popleft())
                finished = wait(self._in_flight, COUNTING_SECONDS, FIRST_COMPLETED).done
                if self._s.has_limits or time.monotonic() > self._counted_at + COUNTING_SECONDS:
                    self._count()
                for future in finished:
                    yield self._outcome(future, *self._in_flight.pop(future))
                say(f"rate limit: waiting {left:.0f} s" if (left := self._s.client.pace.seconds_left) >= 1 else "")
        finally:
            if self._in_flight:
                self._s.warn(f"waiting up to {GRACE_SECONDS} s for the calls in flight; Ctrl-C drops them")
                with suppress(KeyboardInterrupt):
                    wait(self._in_flight, GRACE_SECONDS)
            self._count()

    def _begin(self, work: Work) -> Iterator[Answer]:
        """Yields the answer if no call is needed for it."""
        try:
            messages = self._composer.messages(work.item)
        except (BadInput, Failed) as error:  # a page that cannot be fetched, or a file that has changed
            yield Answer(work, error=str(error))
            return
        request = self._s.request(messages, self._composer.model_of(work.item))
        key = self._key_of(request)
        if reply := self._kept.get(key):
            answer = self._judged(work, key, reply)
            # A bad reply is paid for again only once the person has been told of it, or if a higher cap may mend it.
            is_worth_asking_again = answer.error and (key in self._kept.rejected or reply.finish_reason == "length")
            if not is_worth_asking_again:
                self.reused += 1
                yield answer
                return
        try:
            self._s.require_leave()
            with signals.uninterrupted():  # or a call could be under way that nobody waits for
                self._in_flight[parallel.start(lambda _: self._ask(key, request), None)] = work, key
        except Refused as error:
            self.stop = error

    def _key_of(self, request: Json) -> str:
        """Raising the token cap after a cut-off answer does not make the whole ones worthless. Twins differ."""
        endpoint = self._s.client.endpoint
        key = paid_replies.key_of(endpoint.url, {**request, endpoint.output_cap_name: None})
        self._times_seen[key] += 1
        return f"{key}-{self._times_seen[key]}"

    def _ask(self, key: str, request: Json) -> Reply:
        try:
            reply = self._s.client.chat(request)
        except ApiError as error:
            self._uncounted += [error.usage] if error.usage else []
            raise
        self._uncounted.append(reply.usage)
        self._kept.add(key, reply)
        return reply

    def _count(self) -> None:
        self._counted_at, usages = time.monotonic(), [self._uncounted.popleft() for _ in range(len(self._uncounted))]
        if usages:
            self.paid += len(usages)
            self._s.count(usages)

    def _outcome(self, future: Future[Reply], work: Work, key: str) -> Answer:
        try:
            reply, self._failures = future.result(), 0
        except Failed as error:
            kind = error.kind if isinstance(error, ApiError) else ""
            self._failures += kind not in ("request", "model")  # those two may well be this item's own
            is_everyones = kind in _OF_EVERY_CALL or (kind == "model" and not work.item.picks_a_model)
            if is_everyones or isinstance(error, Broken) or self._failures >= FAILURES_OF_AN_OUTAGE:
                self.stop = self.stop or error
            return Answer(work, error=str(error))
        return self._judged(work, key, reply)

    def _judged(self, work: Work, key: str, reply: Reply) -> Answer:
        try:
            return Answer(work, self._filters(reply.text()), key=key)
        except Refused as error:
            return Answer(work, error=str(error), key=key)
