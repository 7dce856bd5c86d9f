"""A tool's schema made strict and self-contained, and its one line in the prompt."""

import re

from mirrorbot import Json
from mirrorbot.data import schema
from mirrorbot.data.text import brief, clip, escape
from mirrorbot.hints import Any

MAX_DEPTH, MAX_NODES = 16, 2000
DESCRIPTION_CHARACTERS, ARGUMENT_CHARACTERS = 80, 400
_TYPES = ("null", "boolean", "integer", "number", "string", "array", "object")
_REMARKS = (
    *("$schema", "$id", "$comment", "$defs", "definitions", "title", "description", "default", "examples"),
    *(
        "example",
        "format",
        "deprecated",
        "readOnly",
        "writeOnly",
        "discriminator",
        "contentEncoding",
        "contentMediaType",
    ),
)
_COUNTS = ("minLength", "maxLength", "minItems", "maxItems", "minProperties", "maxProperties")
_BOUNDS = ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum")
_ONE_SCHEMA = ("items", "additionalItems", "additionalProperties", "propertyNames", "not")
_COMBINED = ("allOf", "anyOf", "oneOf")


class Uncheckable(Exception):
    pass


def strict(rules: Any) -> Json:
    """References written out, remarks dropped, and undeclared arguments forbidden in all but free-form objects."""
    if not isinstance(rules, dict):
        raise Uncheckable("it has no input schema")
    closed = _Copier(rules).copy({"properties": {}, **rules}, 0)
    if closed.get("type", "object") != "object":
        raise Uncheckable("its arguments are not an object")
    return {**closed, "type": "object", "additionalProperties": False}


class _Copier:
    def __init__(self, root: Json) -> None:
        self._root, self._nodes = root, 0

    def copy(self, rules: Any, depth: int) -> Any:
        self._nodes += 1
        if depth > MAX_DEPTH or self._nodes > MAX_NODES:
            raise Uncheckable("its schema is recursive or too large")
        if isinstance(rules, bool):
            return rules
        if not isinstance(rules, dict):
            raise Uncheckable(f"{brief(rules)} is no schema")
        kept = {key: value for key, value in rules.items() if key not in _REMARKS and not key.startswith("x-")}
        if "$ref" in kept:
            return self.copy(self._written_out(kept), depth + 1)
        copied = {key: self._value(key, value, depth + 1) for key, value in kept.items()}
        owners = [
            part for key in _COMBINED for part in copied.get(key, ()) if isinstance(part, dict) and "properties" in part
        ]
        if owners and ("properties" in copied or len(copied.get("allOf", ())) > 1):
            raise Uncheckable("its properties are spread over several schemas")
        is_free_form = not copied.get("properties") and ("properties" not in copied or "additionalProperties" in copied)
        if not is_free_form and copied.get("additionalProperties", True) in (True, {}):
            copied["additionalProperties"] = False
        return copied

    def _written_out(self, rules: Json) -> Json:
        reference = rules.pop("$ref")
        target = schema.resolve(reference, self._root) if isinstance(reference, str) else None
        if not isinstance(target, dict) or any(
            rules[key] != target[key] for key in rules.keys() & target.keys() if rules[key]
        ):
            raise Uncheckable(f"the reference {brief(reference)} cannot be followed")
        return {**rules, **target}

    def _value(self, keyword: str, value: Any, depth: int) -> Any:
        if keyword == "properties" and isinstance(value, dict):
            return {name: self.copy(member, depth) for name, member in value.items()}
        if keyword in (*_COMBINED, "prefixItems", "items") and isinstance(value, list) and value:
            return [self.copy(member, depth) for member in value]
        if keyword in _ONE_SCHEMA:
            return self.copy(value, depth)
        if not _is_checkable(keyword, value):
            raise Uncheckable(f"{brief(keyword)} in its schema cannot be checked")
        return value


def _is_checkable(keyword: str, value: Any) -> bool:
    is_number = type(value) in (int, float) and abs(value) < float("inf")
    if keyword == "pattern":
        try:
            return isinstance(value, str) and bool(re.compile(value))
        except (re.error, OverflowError, RecursionError):
            return False
    return {
        "type": value in _TYPES or (isinstance(value, list) and all(each in _TYPES for each in value)),
        "enum": isinstance(value, list) and bool(value),
        "const": True,
        "required": isinstance(value, list) and all(isinstance(each, str) for each in value),
        "uniqueItems": isinstance(value, bool),
        "multipleOf": is_number and value > 0,
        **dict.fromkeys((*_COUNTS, *_BOUNDS), is_number),
    }.get(keyword, False)


def signature(name: str, rules: Json, description: object) -> str:
    first_sentence = re.split(r"(?<=\.)\s|\n", description.strip())[0] if isinstance(description, str) else ""
    arguments = clip(schema.sketch_members(rules), ARGUMENT_CHARACTERS)
    return escape(f"{name}({arguments}) {clip(first_sentence, DESCRIPTION_CHARACTERS)}".strip())
