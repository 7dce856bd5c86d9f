"""The model calls, made in parallel. Their threads only wait for the server: hooks and state stay on the caller's."""

import time
from collections import Counter, deque
from collections.abc import Callable, Generator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import suppress
from typing import NamedTuple

from .composing import Composer
from .filters import Chain
from .planning import Work
from mirrorbot import Json
from mirrorbot.lib import signals
from mirrorbot.lib.errors import BadInput, Broken, Failed, MirrorError, Refused
from mirrorbot.model import paid_replies, parallel
from mirrorbot.model.api_errors import ApiError
from mirrorbot.model.budget import BudgetSpent
from mirrorbot.model.model_calls import ModelCalls, Release
from mirrorbot.model.replies import Reply

TAG = "prompt"  # tells the hooks what the calls are for
FAILURES_OF_AN_OUTAGE = 8  # in a row
GRACE_SECONDS = 5  # after Ctrl-C, for calls that are paid for already
COUNTING_SECONDS = 0.25  # saving the usage is slow, so without a limit it is saved for many calls at once
# The kinds of ApiError that every other call would get too.
_OF_EVERY_CALL = ("key", "credit", "rate", "path", "redirect", "page")


class Answer(NamedTuple):
    work: Work
    text: str = ""
    error: str = ""
    key: str = ""
    """The key of the kept reply that the answer was made from, if there is one."""


class _Call(NamedTuple):
    work: Work
    key: str
    request: Json


class Asker:
    def __init__(self, calls: ModelCalls, composer: Composer, kept: paid_replies.PaidReplies, filters: Chain) -> None:
        self._calls, self._composer, self._kept, self._filters = calls, composer, kept, filters
        self._in_flight: dict[Future[Reply], _Call] = {}
        self._uncounted: deque[tuple[Json | None, Release]] = deque()
        self._times_seen: Counter[str] = Counter()
        self._counted_at, self._failures = 0.0, 0
        self.reused = 0
        self.stop: MirrorError | None = None
        """Why no more calls are started."""

    def answers(self, works: list[Work], jobs: int, say: Callable[[str], None]) -> Generator[Answer, None, None]:
        """Yield the answers as they come. The caller must close the generator, so that calls in flight are kept."""
        waiting = deque(works)
        ready: _Call | None = None
        may_replace_an_offer = bool(self._kept) and any(work.destination for work in works)
        try:
            while self._in_flight or ((waiting or ready) and not self.stop):
                while (waiting or ready) and not self.stop and len(self._in_flight) < self._calls.most_at_once(jobs):
                    step = ready or self._prepared(waiting.popleft())
                    if isinstance(step, Answer):
                        yield step
                    elif ready := self._try_to_start(step):
                        break
                finished = wait(self._in_flight, COUNTING_SECONDS, FIRST_COMPLETED).done
                if self._calls.has_limits or time.monotonic() > self._counted_at + COUNTING_SECONDS:
                    self._count()
                for future in finished:
                    yield self._outcome(future, self._in_flight.pop(future))
                left = self._calls.client.pace.seconds_left
                say(f"rate limit: waiting {left:.0f} s" if left >= 1 else "")
            # A run that has stopped still gives what an earlier one has paid for, since its offer replaces that one's.
            for step in map(self._prepared, waiting if may_replace_an_offer else ()):
                if isinstance(step, Answer) and not step.error:
                    yield step
        finally:
            if self._in_flight:
                self._calls.context.warn(f"waiting up to {GRACE_SECONDS} s for the calls in flight; Ctrl-C drops them")
                with suppress(KeyboardInterrupt):
                    wait(self._in_flight, GRACE_SECONDS)
            self._count()

    def _prepared(self, work: Work) -> Answer | _Call:
        """Return the call to make, or the answer if no call is needed."""
        try:
            messages = self._composer.messages(work.item)
        except (BadInput, Failed) as error:  # a page that cannot be fetched, or a file that has changed
            return Answer(work, error=str(error))
        request = self._calls.request(messages, self._composer.model_of(work.item))
        call = _Call(work, key := self._key_of(request), request)
        if reply := self._kept.get(key):
            answer = self._filtered(call, reply)
            # A bad reply is paid for again only once the person has been told of it, or if a higher cap may fix it.
            is_worth_asking_again = answer.error and (key in self._kept.rejected or reply.is_cut_off)
            if not is_worth_asking_again:
                self.reused += 1
                return answer
        return call

    def _try_to_start(self, call: _Call) -> _Call | None:
        """Start the call and return None, or return the call if it must wait for the budget.

        The calls in flight may turn out to cost less than they have reserved.
        """
        try:
            self._calls.check_limits(TAG)
            with signals.uninterrupted():  # otherwise Ctrl-C could leave a call that nobody waits for
                release = self._calls.reserve(call.request)
                self._in_flight[parallel.start(lambda: self._ask(call, release))] = call
        except Refused as error:
            if isinstance(error, BudgetSpent) and self._in_flight:
                return call
            self.stop = error
        return None

    def _key_of(self, request: Json) -> str:
        """Return the key under which the reply is kept. Identical requests are numbered, so each gets its own reply.

        The token cap is left out, so that raising it after a cut-off answer does not discard the complete ones.
        """
        endpoint = self._calls.client.endpoint
        key = paid_replies.key_of(endpoint.url, {**request, endpoint.output_cap_name: None})
        self._times_seen[key] += 1
        return f"{key}-{self._times_seen[key]}"

    def _ask(self, call: _Call, release: Release) -> Reply:
        usage = None
        try:
            reply = self._calls.client.send(call.request)
            usage = reply.usage
        except ApiError as error:
            usage = error.usage
            raise
        finally:
            self._uncounted.append((usage, release))
        self._kept.add(call.key, reply)
        return reply

    def _count(self) -> None:
        """Save the usage of the calls that have ended, and release what they had reserved."""
        self._counted_at = time.monotonic()
        ended = [self._uncounted.popleft() for _ in range(len(self._uncounted))]
        try:
            if usages := [usage for usage, _ in ended if usage]:
                self._calls.context.count_usage(usages, TAG)
        finally:
            for usage, release in ended:
                release(usage)

    def _outcome(self, future: Future[Reply], call: _Call) -> Answer:
        try:
            reply = future.result()
        except Failed as error:
            kind = error.kind if isinstance(error, ApiError) else ""
            is_its_own = isinstance(error, ApiError) and (error.blames_the_request or kind == "model")
            if not is_its_own:
                self._failures += 1
            is_everyones = kind in _OF_EVERY_CALL or (kind == "model" and not call.work.item.picks_a_model)
            if is_everyones or isinstance(error, Broken) or self._failures >= FAILURES_OF_AN_OUTAGE:
                self.stop = self.stop or error
            return Answer(call.work, error=str(error))
        self._failures = 0
        return self._filtered(call, reply)

    def _filtered(self, call: _Call, reply: Reply) -> Answer:
        try:
            return Answer(call.work, self._filters(reply.answer(str(call.request["messages"]))), key=call.key)
        except Refused as error:
            return Answer(call.work, error=str(error), key=call.key)
