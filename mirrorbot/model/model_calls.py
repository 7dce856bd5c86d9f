"""Model calls within the budget. The hooks limit and count each, whether it asks for a command or for text."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from threading import Event

from mirrorbot.lib.types import Json
from mirrorbot.model import prompt, spending
from mirrorbot.model.api_errors import ApiError
from mirrorbot.model.budget import Allowance
from mirrorbot.model.client import Client
from mirrorbot.model.replies import Reply
from mirrorbot.model.wire.codec import Conversation
from mirrorbot.plugin import hooks
from mirrorbot.plugin.context import Proposing
from mirrorbot.store.transaction import Transaction

Release = Callable[[Json | None], None]


class ModelCalls:
    """Makes and counts model calls. `client` is thread-safe; everything else must be used from one thread."""

    def __init__(self, s: Proposing, warn_of_a_cut_prompt: Callable[[str], None], cancel: Event | None) -> None:
        self.context, self.client = s, Client(s.settings, warn_of_a_cut_prompt, cancel)

    @cached_property
    def has_limits(self) -> bool:
        """Whether the cost of one call can stop the next from being made."""
        return bool(self._budget or any(each.counts_calls for each in hooks.having(self.context.layers, "before_ask")))

    def request(self, messages: list[Json], model: str) -> Json:
        """Return the body of a request for text."""
        return prompt.body_for_text(self.context, messages, model)

    def check_limits(self, tag: str) -> None:
        self.context.call("before_ask", tag)

    def send(
        self,
        request: Json,
        tag: str,
        on_text: Callable[[str], None] | None = None,
        conversation: Conversation | None = None,
        with_its_count: Callable[[Transaction], object] | None = None,
    ) -> Reply:
        """Make one call and count it. `on_text` gets the reply's words as they come."""
        with self._paying_for(request, tag):
            reply = self.client.send(request, conversation, on_text)
            self.context.count_usage([reply.usage], tag, with_its_count)
        if self._estimator:
            self._estimator.learn(spending.prompt_tokens(request), reply.usage)
        return reply

    def search(self, request: Json, tag: str) -> Json:
        """Make one call to the provider's own web search, count it, and return the response."""
        self.check_limits(tag)
        with self._paying_for({**request, "messages": request["input"]}, tag):
            response, used = self.client.search(request)
            self.context.count_usage([used], tag)
            return response

    @contextmanager
    def _paying_for(self, request: Json, tag: str) -> Iterator[None]:
        """Reserve a call's cost while it is made, and count it if it fails but is billed."""
        release = self.reserve(request)
        try:
            yield
        except ApiError as error:
            if error.usage:
                self.context.count_usage([error.usage], tag)
            raise
        finally:
            release(None)

    def reserve(self, request: Json) -> Release:
        """Reserve the request's estimated cost, or raise BudgetSpent.

        Once the call has been counted, call the returned function with its usage.
        """
        s, allowance, estimator = self.context, self._budget, self._estimator
        if not (allowance and estimator):
            return lambda used: None
        tokens, price = spending.prompt_tokens(request), estimator.price_of(request.get("model"))
        spending.require_a_price(allowance.limit, self.client, str(request.get("model")))

        def amount_given(reserved: float) -> float:
            totals = allowance.spent()
            cost = estimator.cost(tokens, price, totals)
            allowance.limit.require_room(totals, allowance.way_out, cost, reserved)
            return cost

        def release(used: Json | None) -> None:
            reservation.release()
            if used:
                estimator.learn(tokens, used)

        reservation = spending.Reservation(s.store, amount_given)
        return release

    def most_at_once(self, wanted: int) -> int:
        """Return how many calls may run at once. Under a budget the first runs alone, to learn how long a reply is."""
        return 1 if self._estimator and self._estimator.extra_tokens is None else wanted

    @cached_property
    def _budget(self) -> Allowance | None:
        allowance: Allowance | None = self.context.call("budget")
        return allowance

    @cached_property
    def _estimator(self) -> spending.Estimator | None:
        """Each step of a task makes its own calls, so what they have shown is kept for as long as the Bot lives."""
        s = self.context
        learned = {} if s.wants_text else s.memo.setdefault(f"replies of {s.task_id}", {})
        return spending.Estimator(self._budget.limit, self.client, learned) if self._budget else None
