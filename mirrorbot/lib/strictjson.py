"""JSON without the leniencies of `json.loads`: no repeated key, NaN, infinity or deep nesting."""

import json
from collections.abc import Callable, Iterator
from typing import Any

from mirrorbot.data.text import brief
from mirrorbot.lib.types import Json

MAX_DEPTH = 64
MAX_DIGITS = 400
_ABSENT = object()


class JsonError(ValueError):
    def __init__(self, cause: str, line: int | None = None) -> None:
        super().__init__(cause if line is None else f"line {line}: {cause}")
        self.cause, self.line = cause, line


def parse(text: str, max_depth: int = MAX_DEPTH, numbers_as_text: bool = False) -> Any:
    fraction, whole = (str, str) if numbers_as_text else (_float, _integer)
    try:
        value = json.loads(
            text, object_pairs_hook=_object, parse_constant=_constant, parse_float=fraction, parse_int=whole
        )
    except json.JSONDecodeError as error:
        raise JsonError(f"{_cause_of(error)} at column {error.colno}", error.lineno) from None
    except RecursionError:
        raise JsonError(f"nested over {max_depth} deep") from None
    if text.count("{") + text.count("[") > max_depth and _deeper_than(value, max_depth):
        raise JsonError(f"nested over {max_depth} deep")
    return value


def parse_one_or_lines(text: str, max_depth: int = MAX_DEPTH, numbers_as_text: bool = False) -> list[Any]:
    """Parse one JSON value or JSON Lines, and return a list of the values."""
    try:
        return [parse(text, max_depth, numbers_as_text)] if text.strip() else []
    except JsonError as error:
        if not error.cause.startswith("extra data"):
            raise
    values = []
    for number, line in enumerate(text.split("\n"), 1):
        try:
            if line.strip():
                values.append(parse(line, max_depth, numbers_as_text))
        except JsonError as error:
            raise JsonError(error.cause, number) from None
    return values


def compact(value: object) -> str:
    """Return the shortest JSON, for text that a model is paid to read."""
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def copy(value: Json) -> Json:
    duplicate: Json = json.loads(json.dumps(value))
    return duplicate


def merge(base: Any, ours: Any, theirs: Any) -> Any:
    """Merge two edited copies of `base`. Where both have changed the same value, theirs wins."""
    if ours == base:
        return theirs
    if isinstance(ours, dict) and isinstance(theirs, dict):
        old = base if isinstance(base, dict) else {}
        merged = {
            key: merge(old.get(key, _ABSENT), ours.get(key, _ABSENT), theirs.get(key, _ABSENT))
            for key in {**theirs, **ours}
        }
        return {key: value for key, value in merged.items() if value is not _ABSENT}
    if isinstance(base, list) and all(isinstance(side, list) and side[: len(base)] == base for side in (ours, theirs)):
        return ours + theirs[len(base) :]
    return ours if theirs == base else theirs


def _cause_of(error: json.JSONDecodeError) -> str:
    here = error.doc[error.pos : error.pos + 2]
    if here in ("//", "/*"):
        return "JSON allows no comment"
    if here[:1] in ("}", "]") and error.doc[: error.pos].rstrip().endswith(","):
        return "there is a trailing comma before the bracket"
    if here[:1] in ("'", "\u201c"):
        return "text needs straight double quotes"
    cause = error.msg.removesuffix(" at").removesuffix(" starting")
    return cause[0].lower() + cause[1:]


def _object(pairs: list[tuple[str, Any]]) -> Json:
    result: Json = {}
    for key, value in pairs:
        if key in result:
            raise JsonError(f"the key {brief(key)} is repeated")
        result[key] = value
    return result


def _constant(name: str) -> None:
    raise JsonError(f"{name} is not a JSON number")


def _float(digits: str) -> float:
    number = float(digits)
    if abs(number) == float("inf"):
        raise JsonError("a number is too large")
    return number


def _integer(digits: str) -> int:
    if len(digits) > MAX_DIGITS:
        raise JsonError("a number is too large")
    return int(digits)


def _deeper_than(value: Any, limit: int) -> bool:
    level = [value]
    for _ in range(limit):
        groups = (each.values() if isinstance(each, dict) else each for each in level if _nests(each))
        level = [child for group in groups for child in group if _nests(child)]
        if not level:
            return False
    return True


def _nests(value: Any) -> bool:
    return isinstance(value, dict | list)


def mapped(value: Any, change: Callable[[str, Any], Any], key: str = "") -> Any:
    """Return a copy with `change(key, leaf)` in the place of each leaf. In a list, a leaf has the list's key."""
    if isinstance(value, dict):
        return {name: mapped(member, change, name) for name, member in value.items()}
    if isinstance(value, list):
        return [mapped(member, change, key) for member in value]
    return change(key, value)


def with_each_text(value: Any, change: Callable[[str], str]) -> Any:
    return mapped(value, lambda _, leaf: change(leaf) if isinstance(leaf, str) else leaf)


def texts(value: Any, key: str = "") -> Iterator[tuple[str, str]]:
    """Yield each text with its key, as `mapped` gives it. The keys are taken in sorted order."""
    if isinstance(value, dict):
        for name in sorted(value):
            yield from texts(value[name], name)
    elif isinstance(value, list):
        for member in value:
            yield from texts(member, key)
    elif isinstance(value, str):
        yield key, value
