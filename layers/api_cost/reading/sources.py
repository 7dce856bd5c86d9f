"""Read the person's files: one request, a batch, or a list of inputs."""

import hashlib
import io
import itertools
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from . import transcripts
from mirrorbot import Json
from mirrorbot.data import strictjson
from mirrorbot.data.errors import BadInput
from mirrorbot.disk import files, table_files
from mirrorbot.hints import Any

LIMIT_MIB = 256


@contextmanager
def _reading(path: str) -> Iterator[io.BufferedReader]:
    try:
        if os.path.exists(path) and not os.path.isfile(path):
            raise BadInput(f"{path} is not an ordinary file")
        if os.path.getsize(path) > LIMIT_MIB * files.MIB:
            raise BadInput(f"{path}: over the limit of {LIMIT_MIB} MiB; split it")
        with open(path, "rb") as file:
            yield file
    except OSError as error:
        raise files.cannot_read(path, error) from error


def digest(path: str) -> str:
    total = hashlib.sha256()
    with _reading(path) as file:
        while chunk := file.read(files.MIB):
            total.update(chunk)
    return total.hexdigest()


def lines(path: str) -> Iterator[tuple[int, str]]:
    """The lines that are not blank, with their numbers, one in memory at a time."""
    with _reading(path) as file:
        encoding = files.encoding_of(file.peek(4)[:4])
        errors = "surrogateescape" if encoding == "utf-8-sig" else "strict"
        number = 0
        with io.TextIOWrapper(file, encoding, errors) as text:
            try:
                for number, line in enumerate(text, 1):
                    line.encode()  # fails on the very line that holds a bad byte
                    if content := line.lstrip("\ufeff").strip():  # `cat` leaves a BOM at each joint
                        yield number, content
            except UnicodeError:
                raise BadInput(f"{path}: line {number or 1}: not UTF-8 or UTF-16 text; save it as UTF-8") from None


def inputs(path: str, column: str | None) -> Iterable[str]:
    """A table's column; or of any other file its lines, commas and all."""
    if column is None and not path.lower().endswith(table_files.ENDINGS):
        return (line for _, line in lines(path))
    table = table_files.read(path, [column] if column else [])
    with table_files.blamed_on(path):
        if column is None and len(table.columns) != 1:
            raise ValueError(f"pick one of its columns with --column: {table.listed}")
        name = table.columns[0] if column is None else column
        return [row[name] for row in table.values([name]) if row[name].strip()]


def is_batch(path: str) -> bool:
    head = [line for _, line in itertools.islice(lines(path), 2)]
    if not head:
        raise BadInput(f"{path} is empty")
    try:
        first = strictjson.parse(head[0])
    except strictjson.JsonError:
        return path.lower().endswith((".jsonl", ".ndjson")) and head[0] != "{"
    return isinstance(first, dict) and (len(head) > 1 or body_of(first) is not first)


def batch(path: str) -> Iterator[tuple[str, Any]]:
    for number, line in lines(path):
        yield line, _parse(path, line, number)


def body_of(record: Any) -> Any:
    """The request in an OpenAI batch line; a bare body is its own."""
    return record["body"] if isinstance(record, dict) and isinstance(record.get("body"), dict) else record


def single(path: str, pick: int | None) -> Json:
    text = files.without_fence(files.read_input(path, LIMIT_MIB))
    try:
        found = None if text.lstrip().startswith(("{", "[")) else transcripts.bodies(text)
    except ValueError as error:
        raise BadInput(f"{path}: {error}") from None
    found = [(1, text)] if found is None else found
    chats = [(line, body) for line, body in found if '"messages"' in body] or found[:1]
    if not chats:
        raise BadInput(f"{path} holds no request with a JSON body")
    if (pick is None and len(chats) > 1) or (pick is not None and not 1 <= pick <= len(chats)):
        listing = ", ".join(f"{count} (line {line})" for count, (line, _) in enumerate(chats[:20], 1))
        raise BadInput(f"{path} holds {len(chats)} chat request(s); choose with --pick {listing}")
    line, body = chats[(pick or 1) - 1]
    request: Json = _parse(path, body, line)
    if cause := why_not_a_request(request):
        raise BadInput(f"{path}: {cause}")
    return request


def why_not_a_request(body: Any) -> str | None:
    if not isinstance(body, dict):
        return 'not a JSON object with "messages"; save several requests as JSON Lines, one a line'
    if "messages" not in body:
        if "input" in body:
            return 'this is a Responses API body ("input"); only Chat Completions ("messages") can be optimized'
        return 'it has no "messages", so it is not a Chat Completions request'
    messages = body["messages"]
    if not isinstance(messages, list) or not messages:
        return '"messages" must be a list with at least one message'
    if not all(isinstance(message, dict) and isinstance(message.get("role"), str) for message in messages):
        return 'each of the "messages" must be an object with a "role"'
    return None if isinstance(body.get("model", ""), str) else '"model" must be text'


def _parse(path: str, text: str, first_line: int) -> Any:
    try:
        return strictjson.parse(text)
    except strictjson.JsonError as error:
        is_known = error.line or "\n" not in text.strip()
        where = f" at line {first_line + (error.line or 1) - 1}" if is_known else ""
        raise BadInput(f"{path}: broken JSON{where}: {error.cause}") from None
