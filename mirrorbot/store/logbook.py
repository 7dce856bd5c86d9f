"""driver.log: one line an event, only ever appended to."""

import json
import os
import re
import time
from contextlib import suppress

from mirrorbot.lib.types import Json
from mirrorbot.store import files

TIME_FORMAT = "%Y-%m-%dT%H:%M:%SZ"
TAIL_BYTES = 32 * 1024
_PLAIN = frozenset("abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_.,:/+@-")


def line(fields: Json, marker: str = "") -> str:
    pairs = [f"{key}={_spell(value)}" for key, value in fields.items()]
    # JSON's escapes keep a marker on its line; its quotes are not wanted.
    ending = [f"[{json.dumps(marker)[1:-1]}]"] if marker else []
    return " ".join([time.strftime(TIME_FORMAT, time.gmtime()), *pairs, *ending]) + "\n"


def _spell(value: object) -> str:
    text = value if isinstance(value, str) else json.dumps(value, separators=(",", ":"), default=str)
    return text if text and _PLAIN.issuperset(text) else json.dumps(text)


def recent(path: str) -> list[Json]:
    """The fields of the lines at the log's end, oldest first."""
    try:
        start = max(os.path.getsize(path) - TAIL_BYTES, 0)
        lines = _read(path, start, TAIL_BYTES).decode(errors="replace").split("\n")
    except OSError:
        return []
    return [_parse(each) for each in lines[bool(start) : -1]]  # the ends may be parts of lines


def _parse(text: str) -> Json:
    fields = {"time": text.partition(" ")[0]}
    for key, value in re.findall(r' (\w+)=("(?:\\.|[^"\\])*"|\S+)', text):
        with suppress(ValueError):
            fields[key] = json.loads(value) if value.startswith('"') else value
    return fields


def plan_append(path: str, text: str) -> Json:
    """Where `text` will stand in the log. Saved with the state, it lets anyone finish the append."""
    with open(path, "ab", opener=files.private) as log:
        size = log.tell()
    if size and _read(path, size - 1, 1) != b"\n":
        text = "\n" + text
    return {"at": size, "text": text}


def finish_append(path: str, plan: Json, is_owed: bool = False) -> None:
    """Write whatever part of the planned text is not there yet. Safe to repeat.

    A rotated log no longer shows whether the text was written. It gets it only if it `is_owed` for certain.
    """
    start, wanted = plan["at"], plan["text"].encode(errors="replace")
    size = os.path.getsize(path) if os.path.exists(path) else 0
    there = _read(path, start, len(wanted)) if size > start else b""
    if size == 0 or size < start or not wanted.startswith(there):
        if not is_owed:
            return
        there, wanted = b"", plan_append(path, plan["text"].lstrip("\n"))["text"].encode(errors="replace")
    if there != wanted:
        with open(path, "ab", opener=files.private) as log:
            log.write(wanted[len(there) :])
            log.flush()
            os.fsync(log.fileno())


def _read(path: str, start: int, count: int) -> bytes:
    with open(path, "rb") as log:
        log.seek(start)
        return log.read(count)
