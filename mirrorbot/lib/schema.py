"""Check a value against a JSON Schema."""

import json
from collections.abc import Iterator
from contextlib import ExitStack
from fractions import Fraction
from typing import Any

from mirrorbot.data.text import brief, did_you_mean, escape
from mirrorbot.lib import bounded_regex
from mirrorbot.lib.types import Json

MAX_STEPS = 200_000  # references let a small schema describe an enormous check
MAX_DEPTH = 100

_TYPES = (
    ("null", type(None)),
    ("boolean", bool),
    ("integer", int),
    ("number", float),
    ("string", str),
    ("array", list),
    ("object", dict),
)


def type_of(value: object) -> str:
    return next((name for name, kind in _TYPES if isinstance(value, kind)), "unknown")


def problem(value: Any, schema: Any, is_foreign: bool = False) -> str | None:
    """Return the first way in which `value` breaks `schema`, or None.

    A schema that `is_foreign` was written for another language, so it is checked leniently: `2.0` counts as an integer,
    and a pattern is skipped where languages might disagree about it.
    """
    try:
        with ExitStack() as closing:
            return _Checker(schema, closing, is_foreign).first(value, schema, "", 0)
    except _Uncheckable as error:
        return str(error)


def resolve(reference: str, root: Any) -> Any:
    """Follow a reference within the schema itself.

    Return None if it leads nowhere; other documents are never fetched.
    """
    if reference != "#" and not reference.startswith("#/"):
        return None
    for part in reference.split("/")[1:]:
        key = part.replace("~1", "/").replace("~0", "~")
        if isinstance(root, list):
            root = {str(index): each for index, each in enumerate(root)}
        root = root.get(key) if isinstance(root, dict) else None
    return root


def same(one: Any, other: Any) -> bool:
    """JSON equality, in which `true` is not `1`."""
    if isinstance(one, dict) and isinstance(other, dict):
        return one.keys() == other.keys() and all(same(one[key], other[key]) for key in one)
    if isinstance(one, list) and isinstance(other, list):
        return len(one) == len(other) and all(map(same, one, other))
    return isinstance(one, bool) == isinstance(other, bool) and bool(one == other)


class _Uncheckable(Exception):
    """Ends the whole check, so that a `not` around it cannot turn it into a pass."""


class _Checker:
    def __init__(self, root: Any, closing: ExitStack, is_foreign: bool) -> None:
        self._root, self._closing, self._is_foreign = root, closing, is_foreign
        self._steps = 0
        self._matcher: bounded_regex.Matcher | None = None

    def first(self, value: Any, schema: Any, path: str, depth: int) -> str | None:
        self._steps += 1
        if self._steps > MAX_STEPS or depth > MAX_DEPTH:
            raise _Uncheckable("its schema is too complex to check")
        if not isinstance(schema, dict):
            return None if schema is True else f"{path or 'the value'} is not allowed"
        if self._is_foreign and isinstance(value, float) and value.is_integer():
            value = int(value)
        if rule := next(_broken_rules(value, schema), None):
            return f"{path or 'the value'} must {rule}, not {brief(value)}"
        if isinstance(value, str) and "pattern" in schema and not self._fits(value, schema["pattern"], path):
            return f"{path or 'the value'} must match {brief(schema['pattern'])}, not {brief(value)}"
        return next(filter(None, self._nested(value, schema, path, depth + 1)), None)

    def _fits(self, text: str, pattern: str, path: str) -> bool:
        if self._is_foreign and bounded_regex.may_differ_on(pattern, text):
            return True
        if self._matcher is None:
            self._matcher = bounded_regex.Matcher()
            self._closing.callback(self._matcher.close)
        try:
            return self._matcher.finds(pattern, text)
        except bounded_regex.TooSlow:
            raise _Uncheckable(
                f"{path or 'the value'} must match the pattern {brief(pattern)}, which takes too long to check "
                f"on {brief(text)}; that usually means that it does not match"
            ) from None

    def _nested(self, value: Any, schema: Json, path: str, depth: int) -> Iterator[str | None]:
        if isinstance(value, dict):
            yield from self._members(value, schema, path, depth)
        if isinstance(value, list):
            yield from self._elements(value, schema, path, depth)
        if "$ref" in schema:
            yield self.first(value, resolve(schema["$ref"], self._root), path, depth)
        for part in schema.get("allOf", ()):
            yield self.first(value, part, path, depth)
        for keyword in ("anyOf", "oneOf"):
            problems = [self.first(value, part, path, depth) for part in schema.get(keyword, ())]
            if problems and all(problems):
                yield problems[0]
            if keyword == "oneOf" and problems.count(None) > 1:
                yield f"{path or 'the value'} fits more than one of its alternatives"
        if "not" in schema and not self.first(value, schema["not"], path, depth):
            yield f"{path or 'the value'} may not be {brief(value)}"

    def _members(self, value: Json, schema: Json, path: str, depth: int) -> Iterator[str | None]:
        declared, others = schema.get("properties", {}), schema.get("additionalProperties", True)
        within = f" in {path}" if path else ""
        for key, member in value.items():
            if key not in declared and others is False:
                yield f"the key {brief(key)} is not allowed{within}{escape(did_you_mean(key, declared))}"
            yield self.first(key, schema.get("propertyNames", True), f"a key{within}", depth)
            yield self.first(member, declared.get(key, others), f"{path}.{escape(key)}".lstrip("."), depth)
        for key in schema.get("required", ()):
            if key not in value:
                yield f"the key {brief(key)} is missing{within}"

    def _elements(self, value: list[Any], schema: Json, path: str, depth: int) -> Iterator[str | None]:
        leading, rest = schema.get("prefixItems", []), schema.get("items", True)
        if isinstance(rest, list):  # how drafts before 2020 spell a tuple
            leading, rest = rest, schema.get("additionalItems", True)
        for index, element in enumerate(value):
            yield self.first(element, leading[index] if index < len(leading) else rest, f"{path}[{index}]", depth)


def _broken_rules(value: Any, schema: Json) -> Iterator[str]:
    """Yield the rules that the value itself breaks, each worded to follow "must"."""
    kind = type_of(value)
    allowed = schema.get("type", kind)
    allowed = [allowed] if isinstance(allowed, str) else allowed
    if "enum" in schema and not any(same(value, option) for option in schema["enum"]):
        yield "be one of " + ", ".join(map(brief, schema["enum"][:12]))
    if "const" in schema and not same(value, schema["const"]):
        yield f"be {brief(schema['const'])}"
    if kind not in allowed and not (kind == "integer" and "number" in allowed):
        yield "be of type " + " or ".join(allowed)
    if kind in ("integer", "number"):
        yield from _broken_number_rules(value, schema)
    for sized, suffix, unit in (
        ("string", "Length", "characters"),
        ("array", "Items", "items"),
        ("object", "Properties", "keys"),
    ):
        if kind == sized and len(value) < schema.get("min" + suffix, 0):
            yield f"have at least {schema['min' + suffix]} {unit}"
        if kind == sized and len(value) > schema.get("max" + suffix, len(value)):
            yield f"have at most {schema['max' + suffix]} {unit}"
    if kind == "array" and schema.get("uniqueItems") and _repeats(value):
        yield "have no item twice"


def _broken_number_rules(value: float, schema: Json) -> Iterator[str]:
    if value < schema.get("minimum", value):
        yield f"be at least {schema['minimum']}"
    if value > schema.get("maximum", value):
        yield f"be at most {schema['maximum']}"
    if "exclusiveMinimum" in schema and value <= schema["exclusiveMinimum"]:
        yield f"be over {schema['exclusiveMinimum']}"
    if "exclusiveMaximum" in schema and value >= schema["exclusiveMaximum"]:
        yield f"be under {schema['exclusiveMaximum']}"
    if "multipleOf" in schema and Fraction(str(value)) % Fraction(str(schema["multipleOf"])):
        yield f"be a multiple of {schema['multipleOf']}"


def _repeats(values: list[Any]) -> bool:
    alike = json.loads(json.dumps(values), parse_float=_whole_if_possible)  # 1.0 is the same item as 1
    return len({json.dumps(value, sort_keys=True) for value in alike}) < len(values)


def _whole_if_possible(text: str) -> float:
    return int(number) if (number := float(text)).is_integer() else number
