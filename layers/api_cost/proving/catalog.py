"""Which models the server has, and what they cost."""

from typing import Any

from . import caching
from mirrorbot.lib.settings import Settings
from mirrorbot.model import listing, prices
from mirrorbot.model.client import Client
from mirrorbot.model.listing import LISTED
from mirrorbot.model.prices import Price, plain_name
from mirrorbot.model.wire.codec import member


class Catalog:
    def __init__(self, settings: Settings, client: Client) -> None:
        self.prices = {**client.prices, **prices.given_in(settings, "MIRROR_COST_PRICES")}
        entries = listing.with_prices(client)
        self.is_xai = listing.is_of_xai(client, entries)
        chat, self._entries = filter(listing.is_for_chat, entries), listing.by_name(entries)
        for name, entry in self._entries.items():
            if price := listing.price_in(entry):
                own = self.prices.get(name, price)
                self.prices[name] = price._replace(cached=price.cached or own.cached)
        chosen = settings.entries("MIRROR_COST_MODELS")
        names = chosen or [entry["id"] for entry in chat]
        self.models = list(dict.fromkeys(name.removesuffix(":latest") for name in names))
        self._allowed = {*map(plain_name, names), *(() if chosen else self._entries)}

    def allows(self, model: str) -> bool:
        return plain_name(model) in self._allowed

    def price(self, model: str) -> Price | None:
        return prices.find(self.prices, model)

    def cached_rate(self, model: str, has_hits: bool, if_unknown: float = 1) -> float:
        """Return a cached token's price as a multiple of the input price.

        `has_hits` is whether the server has reported any cached tokens.
        """
        price = self.price(model)
        if price and price.input and price.cached is not None:
            return min(price.cached / price.input, 1)
        is_without_discount = price and price.source == LISTED and not has_hits
        return 1 if is_without_discount else caching.rule_for(model).read or if_unknown

    def efforts(self, model: str) -> list[Any] | None:
        efforts = member(self._entries.get(plain_name(model), {}), "capabilities").get("reasoning_effort")
        return efforts if isinstance(efforts, list) else None
