"""`{{name}}` in a call's values. It is filled in one pass, so a cell that holds braces stays as it is."""

import re
from collections.abc import Callable, Mapping
from typing import Any
from urllib.parse import quote, quote_plus

from .flow import is_for_the_browser
from mirrorbot import Json
from mirrorbot.data.text import brief
from mirrorbot.lib import strictjson
from mirrorbot.lib.errors import Refused

_PLACEHOLDER = r"\{\{([^{}:\s]+)(:url|:number)?\}\}"
# A browser call's other keys, such as `nth`, `role` and `selectors`, equal a parameter's value only by chance.
_BROWSERS_DATA = ("url", "origin", "title", "name", "text", "option", "path", "reply")


def filled(call: Json, values: Mapping[str, str]) -> Json:
    """Fill in the placeholders. Braces around any other name stay, since a saved file may be somebody's template."""

    def value_for(found: re.Match[str]) -> str:
        if found[1] not in values:
            return found[0]
        return quote(values[found[1]], safe="", errors="replace") if found[2] == ":url" else values[found[1]]

    def fill(key: str, value: Any) -> Any:
        if not isinstance(value, str):
            return value
        whole = re.fullmatch(_PLACEHOLDER, value)
        if whole and whole[2] == ":number" and whole[1] in values:
            return _number(whole[1], values[whole[1]])
        return re.sub(_PLACEHOLDER, value_for, value)

    return _changed(call, fill)


def names_in(call: Json) -> set[str]:
    return {found[1] for found in re.finditer(_PLACEHOLDER, strictjson.compact(call))}


def with_parameters(call: Json, values: Mapping[str, str]) -> Json:
    """The reverse of `filled`. A value counts where it is not part of a longer word or number."""
    plain = {value: f"{{{{{name}}}}}" for name, value in values.items()}
    in_urls = {spell(value): f"{{{{{name}:url}}}}" for name, value in values.items() for spell in _URL_SPELLINGS}

    def replace(key: str, value: Any) -> Any:
        if is_for_the_browser(call) and key not in _BROWSERS_DATA:
            return value
        if isinstance(value, str):
            site = re.match(r"https?://[^/?#]*", value)
            if not site or any(each.startswith(site[0]) for each in plain):
                return _with_placeholders(value, plain)
            return site[0] + _with_placeholders(value[site.end() :], {**plain, **in_urls})
        spelling = strictjson.compact(value)
        return plain[spelling][:-2] + ":number}}" if type(value) in (int, float) and spelling in plain else value

    return _changed(call, replace)


_URL_SPELLINGS: tuple[Callable[[str], str], ...] = (quote_plus, lambda value: quote(value, safe=""))


def _with_placeholders(text: str, placeholders: Mapping[str, str]) -> str:
    if not placeholders:
        return text
    longest_first = "|".join(map(re.escape, sorted(placeholders, key=len, reverse=True)))
    return re.sub(rf"(?<![^\W_])(?:{longest_first})(?![^\W_])", lambda found: placeholders[found[0]], text)


def _changed(call: Json, change: Callable[[str, Any], Any]) -> Json:
    """Apply `change(key, value)` to every value, however deep, except the command's name."""
    return {key: each if key == "cmd" else strictjson.mapped(each, change, key) for key, each in call.items()}


def _number(name: str, text: str) -> int | float:
    if not re.fullmatch(r"-?[0-9]{1,30}(\.[0-9]{1,30})?", text.strip()):
        raise Refused(f"{name} must be a number such as 12 or 1.5, not {brief(text)}")
    return float(text) if "." in text else int(text)
