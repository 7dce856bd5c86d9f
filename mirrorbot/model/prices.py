"""What tokens cost, and the prices that the person gives for a server that reports no cost."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from mirrorbot.data.text import brief
from mirrorbot.lib.errors import BadInput
from mirrorbot.lib.settings import Settings
from mirrorbot.lib.types import Json

WRITING_SURCHARGE = 0.25  # of the input price, for each token that the server says it has put into its cache
# A server answers with a dated name, which costs what its alias does; but an early GPT-4o and GPT-3.5 cost more.
_DATE = r"(?!-2024-05-13|-1106)[-@](\d{4}-\d\d-\d\d|\d{8}|[01]\d[0-3]\d)$"


class Price(NamedTuple):
    """Dollars per million tokens."""

    input: float
    output: float
    source: str
    doubles_from: float = float("inf")
    cached: float | None = None

    def of(self, prompt: int, output: int, spared: float = 0) -> float:
        """Return a call's cost in dollars.

        `spared` is the cache's discount, expressed as prompt tokens at full price.
        """
        return ((prompt - spared) * self.input + output * self.output) * (2 if prompt >= self.doubles_from else 1) / 1e6

    def of_usage(self, used: Json) -> float | None:
        """Return the cost of a usage, or None if its counts are unknown. Cached tokens with no price count in full."""
        if used["prompt"] is None or used["output"] is None:
            return None
        discount = 1 - self.cached / self.input if self.cached is not None and self.input else 0
        spared = min(used["cached"] or 0, used["prompt"]) * discount - used.get("cache_written", 0) * WRITING_SURCHARGE
        return self.of(used["prompt"], used["output"], spared)


def given_in(settings: Settings, name: str = "MIRROR_PRICES") -> dict[str, Price]:
    prices, number = {}, r"\s*(\d{0,9}\.?\d{1,9})\s*"
    for entry in settings.entries(name):
        match = re.fullmatch(rf"(\S+?)\s*={number}/{number}(?:/{number})?", entry)
        if not match:
            raise BadInput(f"{name} takes model=in/out or in/out/cached in dollars per million, not {brief(entry)}")
        cached = float(match[4]) if match[4] else None
        prices[plain_name(match[1])] = Price(float(match[2]), float(match[3]), name, cached=cached)
    return prices


def find(prices: Mapping[str, Price], model: str) -> Price | None:
    return prices.get(plain_name(model)) or prices.get(re.sub(_DATE, "", model))


def with_its_cost(prices: Mapping[str, Price], used: Json, request: Json) -> Json:
    """Return a call's usage, with a cost worked out from the prices if the server reported none."""
    price = find(prices, str(request.get("model"))) or find(prices, used["model"] or "")
    return {**used, "usd": price.of_usage(used)} if price and used["usd"] is None else used


def plain_name(model: str) -> str:
    """Return a model's name without what Gemini's list puts before it and Ollama's after it."""
    return model.removeprefix("models/").removesuffix(":latest")
