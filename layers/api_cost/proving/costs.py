"""What replies cost: with a warm cache, at the prices of the model that answered, and with reasoning included."""

import math
import statistics
from collections.abc import Callable
from functools import partial

from . import caching, stats
from .caching import Sent
from .catalog import Catalog
from mirrorbot import Json
from mirrorbot.data.text import brief
from mirrorbot.lib.errors import Refused
from mirrorbot.model import budget, prices
from mirrorbot.model.replies import Reply

_ROUNDING = 1e-9
SHARE = "share"  # in a usage: how much of the call is this input's, when several inputs share it


def dollars(catalog: Catalog, usage: Json) -> float | None:
    """Return a call's cost at uncached rates, or None if that is unknown."""
    price = catalog.price(usage["model"] or "")
    return price.of(usage["prompt"], usage["output"]) if price and usage["output"] is not None else None


def total(amounts: list[float | None]) -> float | None:
    return None if None in amounts else math.fsum(amount or 0 for amount in amounts)


def money(amount: float | None) -> str:
    return "unknown" if amount is None else f"${budget.dollars(float(f'{amount:.4g}'))}"


def in_words(cost: float, basis: str) -> str:
    return money(cost) if basis == "usd" else f"{cost:.0f} tokens"


def require_usage(replies: list[Reply]) -> None:
    if any(reply.usage["total"] is None for reply in replies):
        raise Refused("the server reports no usage, so no saving can be measured")


def compare(
    catalog: Catalog,
    originals: list[Reply],
    candidates: list[Reply],
    requests: tuple[list[Json], list[Json]],
) -> Json:
    """The saving over paired calls: in dollars if every one has a price, else in tokens."""
    require_usage([*originals, *candidates])
    old, new = ([reply.usage for reply in arm] for arm in (originals, candidates))
    unpriced = [usage["model"] for usage in (*old, *new) if dollars(catalog, usage) is None]
    if unpriced and all(dollars(catalog, usage) is not None for usage in old):
        raise Refused(f"the candidate's model {brief(unpriced[0])} has no known price; add it to MIRROR_COST_PRICES")
    cached = [0.0] * len(old), [0.0] * len(new)
    # Without prices, one model's cached token cannot be weighed against another's.
    if not unpriced or old[0]["model"] == new[0]["model"]:
        cached = caching.cached_tokens(list(map(Sent, requests[0], old)), list(map(Sent, requests[1], new)))
    has_hits = any(usage["cached"] for usage in (*old, *new))
    # A rate that nobody knows is guessed only against a candidate, never in its favour.
    if_unknown = caching.USUAL_RATE if has_hits and sum(cached[1]) < sum(cached[0]) else 1
    rate_of = partial(catalog.cached_rate, has_hits=has_hits, if_unknown=if_unknown)
    before, after = (_Arm(catalog, *arm, not unpriced, rate_of) for arm in zip((old, new), cached, strict=True))
    if not sum(before.steady):
        raise Refused("no saving found: the original costs nothing at these prices")
    saving, low, high = stats.saving(before.steady, after.steady)
    price_sources = {price.source for usage in (*old, *new) if (price := catalog.price(usage["model"] or ""))}
    return {
        "basis": "tokens" if unpriced else "usd",
        "prices": None if unpriced else " and ".join(sorted(price_sources)),
        "before": before.average(),
        "after": after.average(),
        "saving": {"share": saving, "low": low, "high": high} if len(old) > 1 else {"share": saving},
    }


def why_no_saving(comparison: Json, changes: Json) -> str | None:
    saving, before, after, basis = (comparison[key] for key in ("saving", "before", "after", "basis"))
    if changes.keys() == {"model"} and after["models"] and after["models"] == before["models"]:
        return f"no saving found: both names are answered by {', '.join(after['models'])}"
    if saving["share"] <= _ROUNDING and after["cost"] < before["cost"]:
        return (
            f"no saving found: uncached, the candidate is {1 - after['cost'] / before['cost']:.0%} cheaper, "
            f"but it loses the prompt cache, so a call would cost {in_words(after['steady'], basis)} "
            f"instead of {in_words(before['steady'], basis)}"
        )
    if saving["share"] <= _ROUNDING:
        measure = "at steady rates" if basis == "usd" else "in tokens (no prices are known)"
        return f"no saving found: {measure} the candidate is not cheaper, at {1 - saving['share']:.0%} of the original"
    if saving.get("low", 1) <= _ROUNDING:
        return f"no saving found: its 95% interval, {saving['low']:.0%} to {saving['high']:.0%}, includes zero"
    return None


class _Arm:
    """The costs of one side of the comparison. `steady` has each call's cost with a warm cache."""

    def __init__(
        self,
        catalog: Catalog,
        usages: list[Json],
        cached: list[float],
        in_dollars: bool,
        rate_of: Callable[[str], float],
    ) -> None:
        self._catalog, self._usages, self._cached = catalog, usages, cached
        self._in_dollars, self._rate_of = in_dollars, rate_of
        self.steady = list(map(self._cost, usages, cached))

    def _cost(self, usage: Json, cached: float, is_steady: bool = True) -> float:
        spared = cached * (1 - self._rate_of(usage["model"] or ""))
        # Once the traffic is steady, what is read from the cache is no longer written to it.
        unread = max((usage["prompt"] or 0) - cached, 0) if is_steady else 0
        spared -= min(usage.get("cache_written", 0), unread) * prices.WRITING_SURCHARGE
        price = self._catalog.price(usage["model"] or "") if self._in_dollars else None
        whole = price.of(usage["prompt"], usage["output"], spared) if price else usage["total"] - spared
        return float(whole * usage.get(SHARE, 1))

    def average(self) -> Json:
        def mean(amounts: list[float] | list[float | None]) -> float | None:
            shares = [each and each * usage.get(SHARE, 1) for each, usage in zip(amounts, self._usages, strict=True)]
            return None if (summed := total(shares)) is None else summed / len(shares)

        reported = {
            key: mean([usage[key] for usage in self._usages]) for key in ("prompt", "output", "reasoning", "cached")
        }
        return {
            "models": sorted({usage["model"] for usage in self._usages} - {None}),
            **reported,
            "cost": statistics.fmean(self._cost(usage, 0, is_steady=False) for usage in self._usages),
            "billed": mean([usage["usd"] for usage in self._usages]),
            "steady": statistics.fmean(self.steady),
            "steady_cached": mean(self._cached),
        }
