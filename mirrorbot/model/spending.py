"""What a call is expected to cost, and the part of a budget that calls in flight have reserved."""

import os
from collections.abc import Callable
from functools import cached_property
from typing import Any

from mirrorbot.data.text import escape
from mirrorbot.lib import strictjson
from mirrorbot.lib.providers import REPORT_THEIR_COST
from mirrorbot.lib.types import Json
from mirrorbot.model import listing, prices, usage
from mirrorbot.model.budget import Budget, BudgetSpent
from mirrorbot.model.client import Client
from mirrorbot.store import files, ids, locks
from mirrorbot.store.store import Store

BYTES_A_TOKEN, TOKENS_A_PICTURE, PDF_CHARACTERS_A_TOKEN = 4, 1500, 100
GUESSED_DOLLARS_A_TOKEN = 3e-6  # for the first call of a run, to a server that lists no price
_RESERVED = "(reserved)"  # no agent's lock can start like this


def prompt_tokens(request: Json) -> int:
    return _tokens_in(request.get("messages")) + _tokens_in(strictjson.compact(request.get("tools") or ""))


def _tokens_in(part: Any) -> int:
    if isinstance(part, str):
        return max(usage.estimate(part), len(part.encode(errors="replace")) // BYTES_A_TOKEN)
    if isinstance(part, list):
        return sum(map(_tokens_in, part))
    if not isinstance(part, dict):
        return 0
    if part.get("type") == "image_url":
        return TOKENS_A_PICTURE
    if part.get("type") == "file":
        return max(TOKENS_A_PICTURE, len(str(part.get("file"))) // PDF_CHARACTERS_A_TOKEN)
    return sum(_tokens_in(part.get(key)) for key in ("content", "text", "tool_calls", "function", "arguments"))


def require_a_price(budget: Budget, client: Client, model: str) -> None:
    """Refuse a budget in dollars before any call, if it is known that nothing will say what a call has cost."""
    provider = client.endpoint.provider
    if (
        budget.key == "usd"
        and provider.hosts
        and provider not in REPORT_THEIR_COST
        and not prices.find(client.prices, model)
    ):
        raise BudgetSpent(
            f"{provider.name} reports no cost, so {budget.name} cannot be kept in dollars",
            escape(f"give it in tokens, or the dollars per million tokens with `config set prices {model}=IN/OUT`"),
        )


class Estimator:
    """Estimates a call as its prompt's tokens, plus the most that any call so far has used on top of its prompt."""

    def __init__(self, budget: Budget, client: Client, learned: dict[str, int]) -> None:
        """Estimators that are given the same `learned` share what they learn."""
        self._budget, self._client, self._learned = budget, client, learned

    @property
    def extra_tokens(self) -> int | None:
        return self._learned.get("extra tokens")

    def learn(self, prompt: int, used: Json) -> None:
        self._learned["extra tokens"] = max(self.extra_tokens or 0, (used["total"] or 0) - prompt)

    def price_of(self, model: object) -> prices.Price | None:
        if given := prices.find(self._client.prices, str(model)):
            return given
        entry = self._listed.get(prices.plain_name(str(model)))
        return listing.price_in(entry) if entry else None

    def cost(self, prompt: int, price: prices.Price | None, totals: Json) -> float:
        """Return the estimate in the budget's unit. Without a price, a token costs the run's average so far."""
        extra = self.extra_tokens or 0
        if self._budget.key != "usd":
            return prompt + extra
        if price:
            return price.of(prompt, extra)
        rate = (totals["usd"] or 0) / totals["total"] if totals["total"] else GUESSED_DOLLARS_A_TOKEN
        return float((prompt + extra) * rate)

    @cached_property
    def _listed(self) -> dict[str, Json]:
        return listing.by_name(listing.with_prices(self._client)) if self._budget.key == "usd" else {}


class Reservation:
    """A locked file whose name holds the amount. Every process of a team sees it, and a dead process frees it."""

    def __init__(self, store: Store, amount_given: Callable[[float], float]) -> None:
        """Call `amount_given` with the total that others have reserved, and reserve what it returns. It may raise."""
        with store.lock("budget"):
            amount = amount_given(_reserved_in(store.lock_path("")))
            self._path = store.lock_path(f"{_RESERVED}{ids.new()}-{amount:.10f}")
            self._lock = locks.Lock(self._path, lambda: None)
            self._lock.secure()

    def release(self) -> None:
        """Free the amount. Call this only after the call has been counted."""
        self._lock.remove()


def _reserved_in(folder: str) -> float:
    total = 0.0
    for name in (name for name in os.listdir(folder) if name.startswith(_RESERVED)):
        if locks.is_held(path := os.path.join(folder, name)):
            total += float(name.rpartition("-")[2])
        else:
            files.remove(path)
    return total
