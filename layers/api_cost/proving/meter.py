"""Every paid call: counted against the limits, and journalled so that it is never paid for twice."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from mirrorbot import Json
from mirrorbot.lib.errors import Interrupted
from mirrorbot.model import budget, paid_replies, spending
from mirrorbot.model.budget import Budget, BudgetSpent
from mirrorbot.model.client import Client
from mirrorbot.model.replies import Reply

# These change how an answer is delivered, not what it is or costs.
_DELIVERY_KEYS = ("stream", "stream_options", "deferred")
_RESUME = "raise it and run the same command again; finished calls are not paid for twice"


class Meter:
    def __init__(self, client: Client, journal_path: str, limit: Budget | None, max_calls: int) -> None:
        self.max_calls = max_calls
        self.paid: list[Json] = []
        """The usage of each call that this process made."""
        self.used: dict[str, Reply] = {}
        """Every reply that this search has used, including those from the journal of an earlier run."""
        self.journalled = paid_replies.PaidReplies(journal_path)
        self._client, self._limit = client, limit
        self._totals = budget.no_usage()
        self._estimator = spending.Estimator(limit, client) if limit else None
        self._begun, self._reserved = 0, 0.0
        self._closed = False
        self._lock = threading.Lock()

    def ask(self, request: Json, attempt: int = 0) -> Reply:
        """Return the reply, paying only if it is not known yet. To get a fresh reply, pass another `attempt`."""
        body = {key: value for key, value in request.items() if key not in _DELIVERY_KEYS}
        key = paid_replies.key_of(self._client.endpoint.url, body, attempt)
        if (reply := self.used.get(key) or self.journalled.get(key)) is None:
            with self._paying_for(body) as prompt:
                self._record(key, prompt, reply := self._client.measure(body))
        self.used[key] = reply
        return reply

    def allow(self, max_calls: int) -> None:
        self.max_calls = max(self.max_calls, max_calls)

    def close(self) -> None:
        with self._lock:
            self._closed = True

    def forget(self) -> None:
        """Delete the journal once the search has ended, so that the next one makes fresh calls."""
        self.journalled.forget()

    @contextmanager
    def _paying_for(self, body: Json) -> Iterator[int]:
        """Reserve a call within the limits, and yield the estimate of its prompt's tokens."""
        prompt, cost = spending.prompt_tokens(body) if self._limit else 0, 0.0
        with self._lock:
            if self._closed:
                raise Interrupted("interrupted")
            if self._begun >= self.max_calls:
                raise BudgetSpent(f"--max-calls {self.max_calls} is used up; {_RESUME}")
            if self._limit and self._estimator:
                cost = self._estimator.cost(prompt, self._estimator.price_of(body.get("model")), self._totals)
                self._limit.require_room(self._totals, _RESUME, cost, self._reserved)
            self._begun += 1
            self._reserved += cost
        try:
            yield prompt
        finally:
            with self._lock:
                self._reserved -= cost

    def _record(self, key: str, prompt: int, reply: Reply) -> None:
        with self._lock:
            if self._estimator:
                self._estimator.learn(prompt, reply.usage)
            self.paid.append(reply.usage)
            budget.add(self._totals, reply.usage)
            self.journalled.add(key, reply)
