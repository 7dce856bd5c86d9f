"""What replies cost: at uncached rates, by the model that answered, with reasoning included."""

import math
import statistics

from . import stats
from .catalog import Catalog
from mirrorbot import Json
from mirrorbot.data.errors import Refused
from mirrorbot.data.text import brief
from mirrorbot.model.client import Reply

_ROUNDING = 1e-9


def dollars(catalog: Catalog, usage: Json) -> float | None:
    price = catalog.price(usage["model"] or "")
    return price.of(usage["prompt"], usage["output"]) if price and usage["output"] is not None else None


def total(amounts: list[float | None]) -> float | None:
    return None if None in amounts else math.fsum(amount or 0 for amount in amounts)


def require_usage(replies: list[Reply]) -> None:
    if any(reply.usage["total"] is None for reply in replies):
        raise Refused("the server reports no usage, so no saving can be measured")


def compare(catalog: Catalog, originals: list[Reply], candidates: list[Reply]) -> Json:
    """The saving over paired calls: in dollars if every one has a price, else in tokens."""
    usages = [reply.usage for reply in (*originals, *candidates)]
    require_usage([*originals, *candidates])
    in_dollars = all(dollars(catalog, usage) is not None for usage in usages)
    unpriced = [reply.usage["model"] for reply in candidates if dollars(catalog, reply.usage) is None]
    if unpriced and all(dollars(catalog, reply.usage) is not None for reply in originals):
        raise Refused(f"the candidate's model {brief(unpriced[0])} has no known price; add it to MIRROR_COST_PRICES")
    before, after = (
        [(dollars(catalog, reply.usage) or 0) if in_dollars else reply.usage["total"] for reply in arm]
        for arm in (originals, candidates)
    )
    if not sum(before):
        raise Refused("no saving found: the original costs nothing at these prices")
    saving, low, high = stats.saving(before, after)
    price_sources = {price.source for usage in usages if (price := catalog.price(usage["model"] or ""))}
    return {
        "basis": "usd" if in_dollars else "tokens",
        "prices": " and ".join(sorted(price_sources)) if in_dollars else None,
        "before": _average(originals, before),
        "after": _average(candidates, after),
        "saving": {"share": saving, "low": low, "high": high} if len(before) > 1 else {"share": saving},
    }


def why_no_saving(comparison: Json, changes: Json) -> str | None:
    saving, models = comparison["saving"], comparison["after"]["models"]
    if changes.keys() == {"model"} and models and models == comparison["before"]["models"]:
        return f"no saving found: both names are answered by {', '.join(models)}"
    if saving["share"] <= _ROUNDING:
        measure = "at uncached rates" if comparison["basis"] == "usd" else "in tokens (no prices are known)"
        return f"no saving found: {measure} the candidate is not cheaper, at {1 - saving['share']:.0%} of the original"
    if saving.get("low", 1) <= _ROUNDING:
        return f"no saving found: its 95% interval, {saving['low']:.0%} to {saving['high']:.0%}, includes zero"
    return None


def _average(replies: list[Reply], costs: list[float]) -> Json:
    def mean(key: str) -> float | None:
        summed = total([reply.usage[key] for reply in replies])
        return None if summed is None else summed / len(replies)

    return {
        "models": sorted({reply.usage["model"] for reply in replies} - {None}),
        **{key: mean(key) for key in ("prompt", "output", "reasoning", "cached")},
        "cost": statistics.fmean(costs),
        "billed": mean("usd"),
    }
