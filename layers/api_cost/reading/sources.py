"""Read the person's files: one request, a batch, or a list of inputs."""

import hashlib
import io
import itertools
import json
import os
import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from . import curl_and_http, dialects
from .forms import Unmeasurable
from mirrorbot import Json
from mirrorbot.lib import strictjson, table_files, table_warnings, user_files
from mirrorbot.lib.errors import BadInput
from mirrorbot.ui import terminal

LIMIT_MIB = 256
LISTED = "requests"  # an Anthropic batch is one object, with its lines under this key
# Other APIs that have an "input" too.
_NO_RESPONSES = re.compile(r'"messages"|"voice"|"model"\s*:\s*"[^"]*(?:embed|moderation)')


@contextmanager
def _reading(path: str) -> Iterator[io.BufferedReader]:
    try:
        if os.path.exists(path) and not os.path.isfile(path):
            raise BadInput(f"{path} is not an ordinary file")
        if os.path.getsize(path) > LIMIT_MIB * user_files.MIB:
            raise BadInput(f"{path}: over the limit of {LIMIT_MIB} MiB; split it")
        with open(path, "rb") as file:
            yield file
    except OSError as error:
        raise user_files.cannot_read(path, error) from error


def digest(path: str) -> str:
    total = hashlib.sha256()
    with _reading(path) as file:
        while chunk := file.read(user_files.MIB):
            total.update(chunk)
    return total.hexdigest()


def lines(path: str) -> Iterator[tuple[int, str]]:
    """The lines that are not blank, with their numbers, one in memory at a time."""
    with _reading(path) as file:
        encoding = user_files.encoding_of(file.peek(4)[:4])
        errors = "surrogateescape" if encoding == "utf-8-sig" else "strict"
        number = 0
        with io.TextIOWrapper(file, encoding, errors) as text:
            try:
                for number, line in enumerate(text, 1):
                    line.encode()  # fails on the very line that holds a bad byte
                    if content := line.lstrip("\ufeff").strip():  # files joined with `cat` have a BOM at each join
                        yield number, content
            except UnicodeError:
                raise BadInput(f"{path}: line {number or 1}: not UTF-8 or UTF-16 text; save it as UTF-8") from None


def inputs(path: str, column: str | None, sheet: str | None = None) -> Iterable[str]:
    """Return the inputs: a table's column, or the whole lines of any other file."""
    if column is None and sheet is None and not path.lower().endswith(table_files.ENDINGS):
        return (line for _, line in lines(path))
    table = table_files.read(path, [column] if column else [], sheet)
    with table_files.blamed_on(path):
        if column is None and len(table.columns) != 1:
            # One column whose cells hold unquoted commas looks like a wider table below a title.
            doubt = f"; or, if its header is above line {table.header.number}, a name from there" if table.title else ""
            raise ValueError(f"pick one of its columns with --column: {table.listed}{doubt}")
        name = table.columns[0] if column is None else column
        for warning in table_warnings.of(table, [column] if column else []):
            terminal.warn(warning)
        return [row[name] for row in table.values([name]) if row[name].strip()]


def is_batch(path: str) -> bool:
    """Return whether the file is JSON Lines."""
    head = [line for _, line in itertools.islice(lines(path), 2)]
    if not head:
        raise BadInput(f"{path} is empty")
    try:
        first = strictjson.parse(head[0])
    except strictjson.JsonError:
        return path.lower().endswith((".jsonl", ".ndjson")) and head[0] != "{"
    return isinstance(first, dict) and (len(head) > 1 or dialects.envelope_of(first) is not None)


def batch(path: str) -> Iterator[tuple[str, Any]]:
    for number, line in lines(path):
        yield line, _parse(path, line, number)


def records(path: str, recipe: Json) -> Iterator[tuple[str, Any]]:
    """A batch's lines, each as text and parsed, whichever way the file holds them."""
    if not recipe.get("is_listed"):
        return batch(path)
    return ((json.dumps(record, ensure_ascii=False), record) for record in single(path, recipe["pick"], ())[LISTED])


def single(path: str, pick: int | None, left_open: Collection[str] | None = None) -> Json:
    """The one request in a file, or its one listed batch.

    An `.http` file's variables are filled in, less those `left_open`. None leaves them all, as 0.9.1 did.
    """
    text = user_files.without_fence(user_files.read_input(path, LIMIT_MIB))
    try:
        found = None if text.lstrip().startswith(("{", "[")) else curl_and_http.bodies(text)
        line, body = _picked(path, [(1, text)] if found is None else found, pick)
        if found and left_open is not None:
            body = curl_and_http.with_variables(body, text, left_open)
    except ValueError as error:
        raise BadInput(f"{path}: {error}") from None
    request: Json = _parse(path, body, line)
    if not is_listed(request) and (cause := why_not_a_request(request, as_chat=left_open is None)):
        raise BadInput(f"{path}: {cause}")
    return request


def is_listed(document: Any) -> bool:
    return isinstance(document, dict) and isinstance(document.get(LISTED), list) and "messages" not in document


def _picked(path: str, found: list[tuple[int, str]], pick: int | None) -> tuple[int, str]:
    chats = [(line, body) for line, body in found if '"messages"' in body]
    chats += [(line, body) for line, body in found if '"input"' in body and not _NO_RESPONSES.search(body)]
    chats = chats or found[:1]
    if not chats:
        raise BadInput(f"{path} holds no request with a JSON body")
    if (pick is None and len(chats) > 1) or (pick is not None and not 1 <= pick <= len(chats)):
        listing = ", ".join(f"{count} (line {line})" for count, (line, _) in enumerate(chats[:20], 1))
        raise BadInput(f"{path} holds {len(chats)} chat request(s); choose with --pick {listing}")
    return chats[(pick or 1) - 1]


def why_not_a_request(record: Any, as_chat: bool = False) -> str | None:
    try:
        dialects.read(record, as_chat)
    except Unmeasurable as error:
        return str(error)
    return None


def _parse(path: str, text: str, first_line: int) -> Any:
    try:
        return strictjson.parse(text)
    except strictjson.JsonError as error:
        is_known = error.line or "\n" not in text.strip()
        where = f" at line {first_line + (error.line or 1) - 1}" if is_known else ""
        raise BadInput(f"{path}: broken JSON{where}: {error.cause}") from None
