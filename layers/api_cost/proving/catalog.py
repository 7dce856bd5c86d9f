"""Which models the server has, and what they cost."""

import re

from . import caching
from mirrorbot import Json
from mirrorbot.data.errors import BadInput
from mirrorbot.data.settings import Settings, tidy
from mirrorbot.data.text import brief
from mirrorbot.hints import Any, NamedTuple
from mirrorbot.model import listing
from mirrorbot.model.client import Client
from mirrorbot.model.listing import plain_name

XAI_UNITS_PER_DOLLAR_A_MILLION = 10_000
LISTED = "the server's prices"


class Price(NamedTuple):
    """Dollars per million tokens."""

    input: float
    output: float
    source: str
    doubles_from: float = float("inf")
    cached: float | None = None

    def of(self, prompt: int, output: int, spared: float = 0) -> float:
        """`spared` is what a cache takes off the prompt, in tokens at the full price."""
        return ((prompt - spared) * self.input + output * self.output) * (2 if prompt >= self.doubles_from else 1) / 1e6


class Catalog:
    def __init__(self, settings: Settings, client: Client) -> None:
        self._prices = _own_prices(settings.get("MIRROR_COST_PRICES") or "")
        entries = listing.entries(client)
        self.is_xai = client.endpoint.is_xai or (bool(entries) and all("grok" in each["id"] for each in entries))
        if self.is_xai and not any(map(_listed_price, entries)):
            entries += listing.entries(client, "/language-models", "models")
        chat, self._entries = filter(listing.is_for_chat, entries), listing.by_name(entries)
        for name, entry in self._entries.items():
            if price := _listed_price(entry):
                own = self._prices.get(name, price)
                self._prices[name] = price._replace(cached=price.cached or own.cached)
        chosen = settings.entries("MIRROR_COST_MODELS")
        self.models = list(dict.fromkeys(map(plain_name, chosen or [entry["id"] for entry in chat])))
        self._allowed = {*self.models, *(() if chosen else self._entries)}

    def allows(self, model: str) -> bool:
        return plain_name(model) in self._allowed

    def price(self, model: str) -> Price | None:
        undated = re.sub(r"-\d{4}-\d\d-\d\d$", "", model)  # OpenAI answers with a dated name
        return self._prices.get(plain_name(model)) or self._prices.get(undated)

    def cached_rate(self, model: str, has_hits: bool, if_unknown: float = 1) -> float:
        """As a multiple of the input price. `has_hits` is whether the server has reported any cached tokens."""
        price = self.price(model)
        if price and price.input and price.cached is not None:
            return min(price.cached / price.input, 1)
        is_without_discount = price and price.source == LISTED and not has_hits
        return 1 if is_without_discount else caching.rule_for(model).read or if_unknown

    def efforts(self, model: str) -> list[Any] | None:
        capabilities = self._entries.get(plain_name(model), {}).get("capabilities")
        efforts = capabilities.get("reasoning_effort") if isinstance(capabilities, dict) else None
        return efforts if isinstance(efforts, list) else None


def _listed_price(entry: Json) -> Price | None:
    try:
        if "pricing" in entry:  # OpenRouter: dollars per token
            listed, keys, unit = entry["pricing"], ("prompt", "completion", "input_cache_read"), 1e-6
        else:
            listed, unit = entry, XAI_UNITS_PER_DOLLAR_A_MILLION
            keys = ("prompt_text_token_price", "completion_text_token_price", "cached_prompt_text_token_price")
        rates = [float(listed[key]) / unit for key in keys[:2]]
        cached = float(listed.get(keys[2]) or 0) / unit
        threshold = float(entry.get("long_context_threshold") or "inf")
    except (KeyError, TypeError, ValueError, OverflowError):
        return None
    is_sound = all(0 <= rate < 1e9 for rate in (*rates, cached))
    return Price(rates[0], rates[1], LISTED, threshold, cached or None) if is_sound else None


def _own_prices(setting: str) -> dict[str, Price]:
    prices, number = {}, r"\s*(\d{0,9}\.?\d{1,9})\s*"
    for entry in filter(None, map(tidy, setting.split(","))):
        match = re.fullmatch(rf"(\S+?)\s*={number}/{number}(?:/{number})?", entry)
        if not match:
            raise BadInput(
                f"MIRROR_COST_PRICES takes model=in/out or in/out/cached in dollars per million, not {brief(entry)}"
            )
        cached = float(match[4]) if match[4] else None
        prices[plain_name(match[1])] = Price(float(match[2]), float(match[3]), "MIRROR_COST_PRICES", cached=cached)
    return prices
