"""What an answer goes through before it is used. A filter raises ValueError for an answer that does not pass."""

import json
import re
import unicodedata
from collections.abc import Callable
from typing import NamedTuple

from mirrorbot.data.text import brief, did_you_mean
from mirrorbot.lib import strictjson
from mirrorbot.lib.errors import BadInput, Refused

MOST_STARTS_TRIED = 1000
_TOKEN = r'"(?:[^"\\]|\\.)*"|[\[\]{},:]|[^\s"\[\]{},:]+'


class _Block(NamedTuple):
    language: str
    text: str


def _blocks(text: str) -> list[_Block]:
    """Return the fenced code blocks. Only a fence at least as long closes one, so a block may hold shorter fences."""
    blocks, lines = [], iter(text.split("\n"))
    for line in lines:
        if opening := re.fullmatch(r"([ \t]*)(`{3,}|~{3,})([^`]*)", line):
            inside = []
            for inner in lines:
                if re.fullmatch(rf"\s*{opening[2]}{opening[2][0]}*\s*", inner):
                    break
                inside.append(inner.removeprefix(opening[1]) + "\n")
            else:
                raise ValueError("a code block is never closed")
            blocks.append(_Block(opening[3].strip().lower(), "".join(inside)))
    return blocks


def code(text: str) -> str:
    """Return the longest code block, since the others tend to show its use. With no block, return the whole text."""
    return max((block.text for block in _blocks(text)), key=len, default=text)


def markdown(text: str) -> str:
    """Remove a fence that is around the whole answer."""
    whole = re.fullmatch(r"\s*(`{3,}|~{3,})([^`\n]*)\n(.*\n)[ \t]*\1\s*", text, re.DOTALL)
    # Without the label, a fence inside means that the answer only begins and ends with a block.
    if whole and (whole[2].strip().lower() in ("markdown", "md") or not re.search(rf"(?m)^\s*{whole[1]}", whole[3])):
        return whole[3]
    return text


def _tokens(text: str) -> list[str]:
    """Split valid JSON into tokens. The filters rearrange these, since parsing would round long numbers."""
    try:
        strictjson.parse(text, numbers_as_text=True)
    except strictjson.JsonError as error:
        raise ValueError(f"it is not JSON ({error.cause})") from None
    return re.findall(_TOKEN, text)


def compact(text: str) -> str:
    return "".join(_tokens(text))


def pretty(text: str) -> str:
    parts, depth, previous = [], 0, ""
    for token in _tokens(text):
        closes, follows_an_opening = token in ("]", "}"), previous in ("[", "{")
        if follows_an_opening:
            depth += 1
        if closes:
            depth -= 1
        if previous == "," or closes != follows_an_opening:  # an empty list or object stays on one line
            parts.append("\n" + "  " * depth)
        elif previous == ":":
            parts.append(" ")
        parts.append(token)
        previous = token
    return "".join(parts)


def json_within(text: str) -> str:
    """Return the longest JSON value in the text, so that a "[1]" in the prose is ignored.

    A valid part of a broken value does not count.
    """
    fenced = [block.text for block in _blocks(text) if block.language == "json"]
    text = max(fenced, key=len) if fenced else text
    try:
        _tokens(text)
        return text.strip()
    except ValueError:
        if fenced:
            raise
    best, reached = "", 0
    for start in [found.start() for found in re.finditer(r"[\[{]", text)][:MOST_STARTS_TRIED]:
        if start >= reached:
            try:
                reached = json.JSONDecoder().raw_decode(text, start)[1]
                best = max(best, text[start:reached], key=len)
            except (ValueError, RecursionError):
                if re.match(r"""\{\s*["']|\[\s*["'\[{]""", text[start : start + 200]):
                    raise ValueError("the JSON in it is broken") from None
    if not best and not _blocks(text):
        raise ValueError("it holds no JSON")
    best = best or code(text).strip()
    _tokens(best)
    return best


def unescaped(text: str) -> str:
    if not _tokens(text)[0].startswith('"'):
        raise ValueError("it is JSON, but no string")
    return str(json.loads(text))


def in_order(text: str) -> str:
    """Sort the members of a JSON array, or else the lines of the text."""
    try:
        tokens = _tokens(text)
    except ValueError:
        tokens = []
    if tokens[:1] != ["["]:
        lines = sorted(filter(str.strip, text.replace("\r\n", "\n").split("\n")), key=_alphabetically)
        return "\n".join(lines) + ("\n" if text.endswith("\n") else "")
    members, depth = [""], 0
    for token in tokens[1:-1]:
        if token in ("[", "{"):
            depth += 1
        elif token in ("]", "}"):
            depth -= 1
        if token == "," and not depth:
            members.append("")
        else:
            members[-1] += token
    joined = f"[{','.join(sorted(members, key=_as_a_member))}]"
    return pretty(joined) if "\n" in text.strip() else joined


def _alphabetically(text: str) -> tuple[str, str]:
    letters = unicodedata.normalize("NFKD", text.strip().casefold())
    return "".join(char for char in letters if not unicodedata.combining(char)), text


def _as_a_member(written: str) -> tuple[float, tuple[str, str]]:
    """Return the sort key of an array's member. Numbers come first, by value."""
    size = float(written) if re.match(r"-?[0-9]", written) else float("inf")
    return size, _alphabetically(json.loads(written) if written.startswith('"') else written)


_FILTERS: tuple[tuple[str, Callable[[str], str]], ...] = (
    ("trim", str.strip),
    ("code", code),
    ("markdown", markdown),
    ("JSON", compact),
    ("JSONPretty", pretty),
    ("JSONParse", json_within),
    ("JSONUnescape", unescaped),
    ("AlphaSort", in_order),
)


class Chain:
    def __init__(self, listed: str) -> None:
        known = {name.lower(): (name, function) for name, function in _FILTERS}
        names = listed.replace(",", " ").split()
        for name in names:
            if name.lower() not in known:
                all_names = dict(_FILTERS)
                raise BadInput(
                    f"{brief(name)} is not a filter{did_you_mean(name, all_names)}; there are {', '.join(all_names)}"
                )
        self._steps = [known[name.lower()] for name in names]

    def __call__(self, text: str) -> str:
        for name, function in self._steps:
            try:
                if not (text := function(text)).strip():
                    raise ValueError("nothing is left of it")
            except ValueError as error:
                raise Refused(f"the answer does not pass {name}: {error}") from None
        if re.search("[\0\ud800-\udfff]", text):
            raise Refused("the answer holds a NUL or half of a character, so it is not text")
        return text
