"""The models that a server lists, and their prices."""

import re
from urllib.parse import quote

from mirrorbot.lib.errors import Failed
from mirrorbot.lib.types import Json
from mirrorbot.model.client import Client
from mirrorbot.model.prices import Price, plain_name
from mirrorbot.model.wire.codec import objects

MAX_PAGES = 50
XAI_UNITS_PER_DOLLAR_A_MILLION = 10_000
LISTED = "the server's prices"
_NOT_FOR_CHAT = (
    r"imagine|image|video|embed|rerank|moderation|whisper|transcribe|realtime|dall-e|nano-banana|native-audio"
    r"|\b(tts|ocr|sora|veo|voice|live|bge)\b|^(babbage|davinci)-|turbo-instruct"
)


def entries(client: Client, path: str = "/models", key: str = "data") -> list[Json]:
    """Return the entries on all pages of a list. Anthropic's cursor is named `after_id`, and OpenAI's `after`."""
    found: dict[str, Json] = {}
    query, cursor_names = "", ["after_id", "after"]
    for _ in range(MAX_PAGES):
        try:
            page = client.get(path + query)
        except Failed:  # not every server has a list; a real fault shows at the first chat call
            page = {}
        named = {each["id"]: each for each in objects(page.get(key)) if isinstance(each.get("id"), str)}
        if named.keys() - found.keys():
            found.update(named)
            cursor = str(page.get("last_id") or next(reversed(named)))
            if not page.get("has_more"):
                break
        elif found and len(cursor_names) > 1:
            del cursor_names[0]  # nothing new came, so try the cursor's other name
        else:
            break
        query = f"?{cursor_names[0]}={quote(cursor, safe='', errors='replace')}"
    return list(found.values())


def is_of_xai(client: Client, listed: list[Json]) -> bool:
    return client.endpoint.is_xai or (bool(listed) and all("grok" in entry["id"] for entry in listed))


def with_prices(client: Client) -> list[Json]:
    """Return the listed models with their prices, which xAI may give only in a second list."""
    listed = entries(client)
    if is_of_xai(client, listed) and not any(map(price_in, listed)):
        listed += entries(client, "/language-models", "models")
    return listed


def price_in(entry: Json) -> Price | None:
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
    is_plausible = all(0 <= rate < 1e9 for rate in (*rates, cached))
    return Price(rates[0], rates[1], LISTED, threshold, cached or None) if is_plausible else None


def is_for_chat(entry: Json) -> bool:
    return not re.search(_NOT_FOR_CHAT, f"{entry['id']} {entry.get('type', '')}", re.IGNORECASE)


def by_name(listed: list[Json]) -> dict[str, Json]:
    """Return the chat models by name, with an entry for each alias too."""
    return {plain_name(name): entry for entry in filter(is_for_chat, listed) for name in _names(entry)}


def _names(entry: Json) -> list[str]:
    aliases = entry["aliases"] if isinstance(entry.get("aliases"), list) else []
    return [entry["id"], *(alias for alias in aliases if isinstance(alias, str))]
