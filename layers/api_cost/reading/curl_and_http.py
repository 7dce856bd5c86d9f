"""Find the request bodies in a `curl` command or an `.http` file. They are parsed, never run."""

import re
from collections import Counter
from collections.abc import Collection, Iterator

from .template import INPUT
from mirrorbot.lib.tables import key_of

_DATA_FLAG = re.compile(r"(?:--data(?:-raw|-binary|-ascii)?|--json)(?:=|$)|-d|-[sSLkvfiN]+d$")
_PIECE = re.compile(
    r"""(?P<joiner>[\\^`][ \t]*\n)
      | (?P<space>[\s;|&()]+)
      | '(?P<single>[^']*)'
      | \$'(?P<ansi>[^'\\]*(?:\\.[^'\\]*)*)'
      | "(?P<double>[^"\\]*(?:\\.[^"\\]*)*)"
      | \\(?P<escaped>.)
      | (?P<bare>[^\s;|&()'"\\$^`]+|[$^`\\])""",
    re.VERBOSE | re.DOTALL,
)
_ANSI_ESCAPE = re.compile(r"\\(u[0-9a-fA-F]{4}|x[0-9a-fA-F]{2}|.)", re.DOTALL)
_HERE_DOCUMENT = re.compile(r"""<<-?[ \t]*['"]?(\w+)['"]?[^\n]*\n(.*?)^[ \t]*\1[ \t]*$""", re.DOTALL | re.MULTILINE)
_CURL = re.compile(r"(?:^[ \t]*(?:[$>] )?|[|(] ?)curl(?:\.exe)?\s", re.MULTILINE)
_COMMENT = re.compile(r"^[ \t]*(?:#|//).*", re.MULTILINE)
_DEFINITION = re.compile(r"^[ \t]*@([\w.-]+)[ \t]*=(.*)$", re.MULTILINE)
_VARIABLE = re.compile(r"\{\{[ \t]*([\w$][^{}\n\"]{0,100}?)[ \t]*\}\}")
MOST_NESTED, MOST_FILLED_IN = 20, 16_000_000  # levels, and characters


def bodies(text: str) -> list[tuple[int, str]] | None:
    """Return each body with the line that it starts on, or None if the text is neither kind of file."""
    if _is_curl(text):
        found = _curl_bodies(text)
    elif re.search(r"^(?:###|(?:GET|POST|PUT) \S)", text, re.MULTILINE):
        found = _http_bodies(text)
    else:
        return None
    return [(text.count("\n", 0, offset) + 1, body) for offset, body in sorted(found)]


def with_variables(body: str, text: str, left_open: Collection[str]) -> str:
    """Return one of the text's bodies with its variables filled in, as an `.http` client would send it."""
    if _is_curl(text):
        return body
    if included := re.fullmatch(r"<@?\w*[ \t]+(.*)", body):
        raise ValueError(f"the request reads its body from {included[1]}; use that file instead")
    definitions = {(name, value.strip()) for name, value in _DEFINITION.findall(text)}
    defined, counts, room = dict(definitions), Counter(name for name, _ in definitions), MOST_FILLED_IN

    def value_of(use: re.Match[str], within: tuple[str, ...]) -> str:
        nonlocal room
        if key_of(use[0]) in map(key_of, left_open) or (use[0] == INPUT and use[1] not in defined):
            return use[0]
        if (name := use[1]) not in defined:
            advice = "put one in its place" if name.startswith("$") else f"add a line `@{name} = VALUE`"
            raise ValueError(f"the body uses {use[0]}, which has no value here; {advice}")
        if counts[name] > 1:
            raise ValueError(f"the variable {name} has {counts[name]} values, and clients differ on which counts")
        room -= len(defined[name]) + 100  # the 100 stops empty values from being filled in without end
        if name in within or len(within) > MOST_NESTED or room < 0:
            raise ValueError(f"the variable {name} refers to itself, or grows too large")
        return _VARIABLE.sub(lambda inner: value_of(inner, (*within, name)), defined[name])

    return _VARIABLE.sub(lambda use: value_of(use, ()), body)


def _is_curl(text: str) -> bool:
    return bool(_CURL.search(_COMMENT.sub("", text)))


def _http_bodies(text: str) -> Iterator[tuple[int, str]]:
    offset = 0
    for block in re.split(r"(?m)^(?=###)", text):
        if opening := re.search(r"(?m)^[ \t]*\{(?!\{)", block):
            body = re.split(r"(?m)^>", block[opening.start() :])[0]  # `>` starts a response handler
            yield offset + opening.start(), _COMMENT.sub("", body)
        elif included := re.search(r"(?m)^<@?\w*[ \t]+\S.*", block):
            yield offset + included.start(), included[0]
        offset += len(block)


def _curl_bodies(text: str) -> Iterator[tuple[int, str]]:
    for document in _HERE_DOCUMENT.finditer(text):
        yield document.start(2), document[2]
    wants_value = False
    for offset, word in _words(_HERE_DOCUMENT.sub(lambda document: " " * len(document[0]), text)):
        if wants_value:
            value, wants_value = word, False
        elif flag := _DATA_FLAG.match(word):
            value = word[flag.end() :]
            wants_value = not value
        else:
            continue
        if value.startswith("@") and value != "@-":
            raise ValueError(f"the command reads its body from {value[1:]}; use that file instead")
        if value and value != "@-":
            yield offset, value


def _words(text: str) -> Iterator[tuple[int, str]]:
    """Split as a shell would, expanding nothing."""
    position, start = 0, 0
    parts: list[str] = []
    text += "\n"
    while position < len(text):
        if not parts and text[position] == "#":
            position = text.index("\n", position)
        piece = _PIECE.match(text, position)
        if piece is None:
            raise ValueError(f"line {text.count(chr(10), 0, position) + 1}: a quote is never closed")
        kind = piece.lastgroup or ""
        if kind not in ("space", "joiner"):
            start = start if parts else position
            parts.append(_unquote(kind, piece[kind]))
        elif parts:
            yield start, "".join(parts)
            parts = []
        position = piece.end()


def _unquote(kind: str, text: str) -> str:
    if kind == "double":
        return re.sub(r'\\([$`"\\])|\\\n', lambda escape: escape[1] or "", text)
    if kind == "ansi":
        return _ANSI_ESCAPE.sub(lambda escape: _ansi_character(escape[1]), text)
    return text


def _ansi_character(code: str) -> str:
    return chr(int(code[1:], 16)) if len(code) > 1 else {"n": "\n", "r": "\r", "t": "\t"}.get(code, code)
