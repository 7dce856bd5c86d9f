"""A tool's schema, made self-contained and fit to check a call against.

The server checks each call too. So what cannot be checked here, or might be read otherwise there, is left out: a valid
call is never refused. One rule is added. Undeclared arguments are forbidden unless the schema provides for them,
because servers ignore them, and a misspelt `dry_run` would really edit the file.
"""

from typing import Any

from mirrorbot import Json
from mirrorbot.lib import schema
from mirrorbot.lib.bounded_regex import reads_the_same_everywhere

MAX_DEPTH, MAX_NODES = 16, 2000
REMARKS = ("description", "default")
_TYPES = ("null", "boolean", "integer", "number", "string", "array", "object")
_NUMBERS = (
    *("minLength", "maxLength", "minItems", "maxItems", "minProperties", "maxProperties"),
    *("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"),
)
_COMBINED = ("allOf", "anyOf", "oneOf")
# Each of these may provide for keys that `properties` does not list.
_OPENING = ("patternProperties", "unevaluatedProperties", "dependentSchemas", "dependencies", "then", "else", "$ref")
_EXACT = ("type", "enum", "const", "required")


def checkable(rules: Any, with_remarks: bool = False) -> Json:
    given = rules if isinstance(rules, dict) else {}
    copied = _Copier(given, with_remarks).copy(given, 0, may_close=True)
    return {"properties": {}, **(copied if isinstance(copied, dict) else {}), "type": "object"}


class _Copier:
    def __init__(self, root: Json, with_remarks: bool) -> None:
        self._root, self._nodes, self._remarks = root, 0, REMARKS if with_remarks else ()
        self._following: list[str] = ["#"]

    def copy(self, rules: Any, depth: int, may_close: bool = True) -> Any:
        """Copy the checkable rules. `may_close` allows forbidding unlisted keys; no other part may then list any."""
        self._nodes += 1
        if depth > MAX_DEPTH or self._nodes > MAX_NODES or not isinstance(rules, dict):
            return rules if isinstance(rules, bool) else {}
        if isinstance(reference := rules.get("$ref"), str):
            return self._follow(reference, rules, depth, may_close)
        parts = {key: rules[key] for key in _COMBINED if isinstance(rules.get(key), list) and rules[key]}
        members = rules["properties"] if isinstance(rules.get("properties"), dict) else None
        # Where several parts describe one object, none may forbid the keys that another lists, at any depth.
        naming = [part for listed in parts.values() for part in listed if _names_keys(part)]
        is_sole = may_close and not any(key in rules for key in _OPENING)
        is_own = is_sole and not any(_names_keys(part, apart_from=members or {}) for part in naming)
        copied = {key: value for key, value in rules.items() if key in self._remarks or _is_checkable(key, value)}
        copied.update(self._array_rules(rules, depth + 1, is_own))
        if members is not None:
            names = dict.fromkeys([*members, *copied.get("required", ())])
            copied["properties"] = {name: self.copy(members.get(name, {}), depth + 1, is_own) for name in names}
        is_whole = is_sole and len(naming) == 1 and not rules.keys() & {"properties", "additionalProperties", "items"}
        for key, each in parts.items():
            # With rules left out, more than one alternative of a `oneOf` may fit.
            copied[key.replace("oneOf", "anyOf")] = [self.copy(part, depth + 1, is_whole) for part in each]
        if "propertyNames" in rules:
            copied["propertyNames"] = self.copy(rules["propertyNames"], depth + 1)
        if "additionalProperties" in rules and "patternProperties" not in rules:
            copied["additionalProperties"] = self.copy(rules["additionalProperties"], depth + 1, is_own)
        elif members is not None and (members or not depth) and is_own:
            copied["additionalProperties"] = False
        return {"anyOf": [copied, {"type": "null"}]} if rules.get("nullable") is True and depth else copied

    def _follow(self, reference: str, rules: Json, depth: int, may_close: bool) -> Any:
        """Copy the target of a `$ref`. A circular reference, or one to another file, allows anything."""
        is_endless = reference in self._following or len(self._following) > MAX_DEPTH
        target = None if is_endless else schema.resolve(reference, self._root)
        beside = {key: value for key, value in rules.items() if key != "$ref"}
        if not isinstance(target, dict):
            return self.copy(beside, depth, may_close=False)
        self._following.append(reference)
        is_spread = beside.keys() & {"properties", "additionalProperties", "patternProperties", *_COMBINED}
        copied = self.copy({"allOf": [target, beside]} if is_spread else {**target, **beside}, depth, may_close)
        self._following.pop()
        return copied

    def _array_rules(self, rules: Json, depth: int, may_close: bool) -> Json:
        leading, rest = rules.get("prefixItems"), rules.get("items")
        if isinstance(rest, list):  # how drafts before 2020 spell a tuple
            leading, rest = rest, rules.get("additionalItems")
        copied = {}
        if isinstance(leading, list):
            copied["prefixItems"] = [self.copy(each, depth, may_close) for each in leading]
        if rest is not None:
            copied["items"] = self.copy(rest, depth, may_close)
        return copied


def _names_keys(part: Any, apart_from: Json | None = None) -> bool:
    """Whether a part of a combined schema may provide for keys of its own."""
    if not isinstance(part, dict):
        return False
    required = part["required"] if _is_checkable("required", part.get("required")) else []
    naming = {"properties", "additionalProperties", "items", "prefixItems", *_OPENING, *_COMBINED}
    return bool(naming & part.keys() or set(required).difference(apart_from or ()))


def _is_checkable(keyword: str, value: Any) -> bool:
    is_number = type(value) in (int, float) and abs(value) < float("inf")
    if keyword == "pattern":
        return isinstance(value, str) and reads_the_same_everywhere(value)
    if keyword == "not":  # kept only if all its rules are checkable, since leaving one out would forbid more
        return isinstance(value, dict) and all(key in _EXACT and _is_checkable(key, value[key]) for key in value)
    if keyword in _NUMBERS:
        return is_number
    return {
        "type": value in _TYPES or (isinstance(value, list) and bool(value) and all(each in _TYPES for each in value)),
        "enum": isinstance(value, list) and bool(value),
        "const": True,
        "required": isinstance(value, list) and all(isinstance(each, str) for each in value),
        "uniqueItems": isinstance(value, bool),
        "multipleOf": is_number and value > 0,
    }.get(keyword, False)
