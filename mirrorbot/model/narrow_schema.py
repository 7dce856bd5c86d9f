"""Rewrite a response schema in the subset that OpenAI, Azure, Groq and Anthropic all accept as strict.

Its root is one object, every object is closed and has only required keys, and values have no bounds or patterns.
Leaving a bound out loses nothing, since every reply is checked here against the whole schema.
"""

from typing import Any

from mirrorbot.lib import strictjson
from mirrorbot.lib.types import Json

WRAPPER = "command"
MAX_DEPTH, MAX_PROPERTIES, MAX_UNIONS = 5, 100, 16
_KEPT = ("type", "enum", "const", "description")
_SHAPING = ("allOf", "oneOf", "not", "$ref", "prefixItems", "if")


class _Inexpressible(Exception):
    pass


def of(schema: Json) -> Json | None:
    """Return the schema in the subset, or None if that cannot express it (an optional key, a free-form object)."""
    if "anyOf" in schema:
        schema = {"type": "object", "properties": {WRAPPER: schema}, "required": [WRAPPER]}
    counts = {"properties": 0, "unions": 0}
    try:
        narrowed = _narrow(schema, 1, counts)
    except _Inexpressible:
        return None
    fits = counts["properties"] <= MAX_PROPERTIES and counts["unions"] <= MAX_UNIONS
    return narrowed if fits and narrowed.get("type") == "object" else None


def unwrap(reply: str, request: Json) -> str:
    """Return the reply without the wrapper object that `of` puts around a union."""
    asked = (request.get("response_format") or {}).get("json_schema", {}).get("schema", {})
    if asked.get("required") != [WRAPPER] or "anyOf" not in asked["properties"][WRAPPER]:
        return reply
    try:
        value = strictjson.parse(reply)
    except strictjson.JsonError:
        return reply
    return strictjson.compact(value[WRAPPER]) if isinstance(value, dict) and list(value) == [WRAPPER] else reply


def _narrow(schema: Any, depth: int, counts: dict[str, int]) -> Json:
    if not isinstance(schema, dict) or any(keyword in schema for keyword in _SHAPING):
        raise _Inexpressible
    if "anyOf" in schema or isinstance(schema.get("type"), list):
        counts["unions"] += 1
    if "anyOf" in schema:
        return {"anyOf": [_narrow(option, depth, counts) for option in schema["anyOf"]]}
    kept = {keyword: schema[keyword] for keyword in _KEPT if keyword in schema}
    if "type" not in kept:
        raise _Inexpressible
    if "array" in kept["type"]:
        kept["items"] = _narrow(schema.get("items"), depth, counts)
    if "object" in kept["type"]:
        members = schema.get("properties")
        if members is None or set(members) != set(schema.get("required", ())) or depth > MAX_DEPTH:
            raise _Inexpressible
        counts["properties"] += len(members)
        narrowed = {name: _narrow(member, depth + 1, counts) for name, member in members.items()}
        kept.update(properties=narrowed, required=list(members), additionalProperties=False)
    return kept
