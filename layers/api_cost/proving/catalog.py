"""Which models the server has, and what they cost."""

import re
from typing import Any

from . import caching
from mirrorbot.data.text import brief
from mirrorbot.lib.errors import BadInput
from mirrorbot.lib.settings import Settings, tidy
from mirrorbot.model import listing
from mirrorbot.model.client import Client
from mirrorbot.model.listing import LISTED, Price, plain_name

# A server answers with a dated name, which costs what its alias does; but an early GPT-4o and GPT-3.5 cost more.
_DATE = r"(?!-2024-05-13|-1106)[-@](\d{4}-\d\d-\d\d|\d{8}|[01]\d[0-3]\d)$"


class Catalog:
    def __init__(self, settings: Settings, client: Client) -> None:
        self._prices = _own_prices(settings.get("MIRROR_COST_PRICES") or "")
        entries = listing.with_prices(client)
        self.is_xai = listing.is_of_xai(client, entries)
        chat, self._entries = filter(listing.is_for_chat, entries), listing.by_name(entries)
        for name, entry in self._entries.items():
            if price := listing.price_in(entry):
                own = self._prices.get(name, price)
                self._prices[name] = price._replace(cached=price.cached or own.cached)
        chosen = settings.entries("MIRROR_COST_MODELS")
        self.models = list(dict.fromkeys(map(plain_name, chosen or [entry["id"] for entry in chat])))
        self._allowed = {*self.models, *(() if chosen else self._entries)}

    def allows(self, model: str) -> bool:
        return plain_name(model) in self._allowed

    def price(self, model: str) -> Price | None:
        return self._prices.get(plain_name(model)) or self._prices.get(re.sub(_DATE, "", model))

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
