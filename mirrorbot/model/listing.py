"""The models that a server lists."""

import re

from mirrorbot import Json
from mirrorbot.data.errors import Failed
from mirrorbot.model.client import Client


def entries(client: Client, path: str = "/models", key: str = "data") -> list[Json]:
    try:
        listed = client.get(path).get(key)
    except Failed:  # not every server has a list; a real fault shows at the first chat call
        return []
    listed = listed if isinstance(listed, list) else []
    return [entry for entry in listed if isinstance(entry, dict) and isinstance(entry.get("id"), str)]


def is_for_chat(entry: Json) -> bool:
    return not re.search("imagine|image|video|embed", entry["id"], re.IGNORECASE)


def by_name(listed: list[Json]) -> dict[str, Json]:
    """The chat models, under each plain name that they go by."""
    return {plain_name(name): entry for entry in filter(is_for_chat, listed) for name in _names(entry)}


def plain_name(model: str) -> str:
    return model.removesuffix(":latest")


def _names(entry: Json) -> list[str]:
    aliases = entry["aliases"] if isinstance(entry.get("aliases"), list) else []
    return [entry["id"], *(alias for alias in aliases if isinstance(alias, str))]
