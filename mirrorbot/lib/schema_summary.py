"""A schema in a few words, for a prompt: `[{old?: string}]`."""

from typing import Any

from mirrorbot.data.text import show
from mirrorbot.lib.types import Json


def sketch(rules: Any) -> str:
    if not isinstance(rules, dict):
        return "any"
    if "enum" in rules:
        return "|".join(map(show, rules["enum"]))
    if "const" in rules:
        return show(rules["const"])
    if alternatives := next(filter(None, map(rules.get, ("allOf", "anyOf", "oneOf"))), None):
        return "|".join(map(sketch, alternatives))
    if rules.get("properties"):
        return f"{{{sketch_members(rules)}}}"
    if tuple_items := rules.get("prefixItems"):
        return f"[{', '.join(map(sketch, tuple_items))}]"
    if "items" in rules:
        return f"[{sketch(rules['items'])}]"
    kind = rules.get("type", "any")
    return kind if isinstance(kind, str) else "|".join(kind)


def sketch_members(rules: Json) -> str:
    required, members = rules.get("required", ()), rules["properties"].items()
    return ", ".join(f"{name}{'' if name in required else '?'}: {sketch(member)}" for name, member in members)
