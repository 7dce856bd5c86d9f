"""Which models the server has, and what they cost."""

import re

from mirrorbot import Json
from mirrorbot.data.errors import BadInput
from mirrorbot.data.settings import Settings, tidy
from mirrorbot.data.text import brief
from mirrorbot.hints import Any, NamedTuple
from mirrorbot.model import listing
from mirrorbot.model.client import Client
from mirrorbot.model.listing import plain_name

XAI_UNITS_PER_DOLLAR_A_MILLION = 10_000


class Price(NamedTuple):
    """Dollars per million tokens, uncached."""

    input: float
    output: float
    source: str
    doubles_from: float = float("inf")

    def of(self, prompt: int, output: int) -> float:
        return (prompt * self.input + output * self.output) * (2 if prompt >= self.doubles_from else 1) / 1e6


class Catalog:
    def __init__(self, settings: Settings, client: Client) -> None:
        self._prices = _own_prices(settings.get("MIRROR_COST_PRICES") or "")
        entries = listing.entries(client)
        self.is_xai = client.endpoint.is_xai or (bool(entries) and all("grok" in each["id"] for each in entries))
        if self.is_xai and not any(map(_listed_price, entries)):
            entries += listing.entries(client, "/language-models", "models")
        chat, self._entries = filter(listing.is_for_chat, entries), listing.by_name(entries)
        self._prices.update({name: price for name, entry in self._entries.items() if (price := _listed_price(entry))})
        chosen = settings.entries("MIRROR_COST_MODELS")
        self.models = list(dict.fromkeys(map(plain_name, chosen or [entry["id"] for entry in chat])))
        self._allowed = {*self.models, *(() if chosen else self._entries)}

    def allows(self, model: str) -> bool:
        return plain_name(model) in self._allowed

    def price(self, model: str) -> Price | None:
        undated = re.sub(r"-\d{4}-\d\d-\d\d$", "", model)  # OpenAI answers with a dated name
        return self._prices.get(plain_name(model)) or self._prices.get(undated)

    def efforts(self, model: str) -> list[Any] | None:
        capabilities = self._entries.get(plain_name(model), {}).get("capabilities")
        efforts = capabilities.get("reasoning_effort") if isinstance(capabilities, dict) else None
        return efforts if isinstance(efforts, list) else None


def _listed_price(entry: Json) -> Price | None:
    try:
        if "pricing" in entry:  # OpenRouter: dollars per token
            rates = [float(entry["pricing"][side]) * 1e6 for side in ("prompt", "completion")]
        else:
            rates = [
                entry[f"{side}_text_token_price"] / XAI_UNITS_PER_DOLLAR_A_MILLION for side in ("prompt", "completion")
            ]
        threshold = float(entry.get("long_context_threshold") or "inf")
    except (KeyError, TypeError, ValueError, OverflowError):
        return None
    return (
        Price(rates[0], rates[1], "the server's prices", threshold) if all(0 <= rate < 1e9 for rate in rates) else None
    )


def _own_prices(setting: str) -> dict[str, Price]:
    prices = {}
    for entry in filter(None, map(tidy, setting.split(","))):
        match = re.fullmatch(r"(\S+?)\s*=\s*(\d{0,9}\.?\d{1,9})\s*/\s*(\d{0,9}\.?\d{1,9})", entry)
        if not match:
            raise BadInput(f"MIRROR_COST_PRICES takes model=in/out in dollars per million, not {brief(entry)}")
        prices[plain_name(match[1])] = Price(float(match[2]), float(match[3]), "MIRROR_COST_PRICES")
    return prices
