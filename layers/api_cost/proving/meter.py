"""Every paid call: counted against the limits, and journalled so that it is never paid for twice."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from .catalog import Catalog
from mirrorbot import Json
from mirrorbot.lib.errors import Interrupted
from mirrorbot.model import budget, paid_replies, prices, spending
from mirrorbot.model.api_errors import ApiError
from mirrorbot.model.budget import Budget, BudgetSpent
from mirrorbot.model.client import Client
from mirrorbot.model.replies import Reply

# These change how an answer is delivered, not what it is or costs.
_DELIVERY_KEYS = ("stream", "stream_options", "deferred")
_RESUME = "raise it and run the same command again; finished calls are not paid for twice"


class Meter:
    def __init__(
        self, client: Client, catalog: Catalog, journal_path: str, limit: Budget | None, max_calls: int
    ) -> None:
        self.max_calls = max_calls
        self.paid: list[Json] = []
        """The usage of each call that this process made."""
        self.failed: list[Json] = []
        """The usage of those that failed, but were billed."""
        self.used: dict[str, Reply] = {}
        """Every reply that this search has used, including those from the journal of an earlier run."""
        self.journalled = paid_replies.PaidReplies(journal_path)
        self._client, self._catalog, self._limit = client, catalog, limit
        self._totals = budget.no_usage()
        self._estimator = spending.Estimator(limit, client, {}) if limit else None
        self._begun, self._reserved = 0, 0.0
        self._closed = False
        self._lock = threading.Lock()

    def ask(self, request: Json, attempt: int = 0) -> Reply:
        """Return the reply, paying only if it is not known yet. To get a fresh reply, pass another `attempt`."""
        body = {key: value for key, value in request.items() if key not in _DELIVERY_KEYS}
        key = paid_replies.key_of(self._client.endpoint.url, body, attempt)
        if (reply := self.used.get(key) or self.journalled.get(key)) is None:
            with self._paying_for(body) as prompt:
                reply = self._client.measure(body)
                self._count(reply.usage, prompt, body)
                self.journalled.add(key, reply)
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
                if not (price := self._catalog.price(model := str(body.get("model")))):
                    spending.require_a_price(self._limit, self._client, model)
                cost = self._estimator.cost(prompt, price, self._totals)
                self._limit.require_room(self._totals, _RESUME, cost, self._reserved)
            self._begun += 1
            self._reserved += cost
        try:
            yield prompt
        except ApiError as error:
            if error.usage:
                self.failed.append(error.usage)
                self._count(error.usage, prompt, body)
            raise
        finally:
            with self._lock:
                self._reserved -= cost

    def _count(self, usage: Json, prompt: int, body: Json) -> None:
        usage = prices.with_its_cost(self._catalog.prices, usage, body)
        with self._lock:
            if self._estimator:
                self._estimator.learn(prompt, usage)
            self.paid.append(usage)
            budget.add(self._totals, usage)
