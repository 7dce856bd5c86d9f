"""`flow import`: find the recording in a file, whatever it is wrapped in."""

import os
import zlib
from typing import Any

from . import flow, recorder, rrweb
from .flow import Flow
from .steps import ImportOptions
from mirrorbot import Json
from mirrorbot.data.text import clip, escape
from mirrorbot.lib import strictjson, user_files
from mirrorbot.lib.errors import BadInput

MAX_MIB, MAX_UNPACKED_MIB = 50, 200
DEEPEST = 800  # levels of JSON; each level of a page's elements takes two
_WRAPPERS = ("events", "snapshots", "data")
_GZIP_OR_ZLIB = 32 + zlib.MAX_WBITS


def imported(path: str, name: str | None, options: ImportOptions) -> Flow:
    data = user_files.read_input_bytes(path, MAX_MIB)
    try:
        values = _as_json(data)
        if len(values) == 1 and isinstance(values[0], dict) and isinstance(values[0].get("steps"), list):
            steps, about = recorder.read(values[0]), clip(str(values[0].get("title") or ""), 200)
        elif recordings := _Unpacker().recordings(values[0] if len(values) == 1 else values):
            steps, about = rrweb.read(recordings), ""
        else:
            raise ValueError("it is neither an export of Chrome's Recorder nor an rrweb recording")
        stem = os.path.splitext(os.path.basename(path))[0]
        return steps.as_flow(flow.name_from(stem) if name is None else name, about, options)
    except (ValueError, BadInput) as error:
        raise BadInput(escape(f"{path}: {error}")) from error
    except (LookupError, TypeError, AttributeError, zlib.error) as error:
        what = f"{error} is missing" if isinstance(error, KeyError) else "a value is not of its usual kind"
        raise BadInput(escape(f"{path}: the recording is damaged: {what}; export it again")) from error


def _as_json(data: bytes) -> list[Any]:
    try:
        text = user_files.without_fence(user_files.decode(data))
        if text.lstrip().startswith(("const ", "import ", "//", "describe(")):
            raise ValueError("it is a script; export the recording as JSON")
        return strictjson.parse_one_or_lines(text, DEEPEST)
    except ValueError as error:
        raise ValueError(f"it is not a recording, or not a whole one: {error}") from error


class _Unpacker:
    def __init__(self) -> None:
        self._room = MAX_UNPACKED_MIB * user_files.MIB

    def recordings(self, whole: Any) -> list[list[Json]]:
        """Return each recording's events. Inner lists are separate recordings if each has a page, else parts of one."""
        pieces = [self._events(each) for each in whole] if isinstance(whole, list) else []
        is_several = pieces and all(isinstance(each, list) for each in whole) and all(map(_has_a_page, pieces))
        if is_several:
            return pieces
        events = [event for piece in pieces for event in piece] if pieces else self._events(whole)
        if events and not _has_a_page(events):
            raise ValueError("the recording has no address and snapshot of a page; its start is missing")
        return [events] if events else []

    def _events(self, value: Any) -> list[Json]:
        if isinstance(value, str) and value.startswith(("x", "\x1f")) and not value.isprintable():
            return self._events(self._unpacked(value))  # by rrweb's packer
        if isinstance(value, list):
            return [event for each in value for event in self._events(each)]
        if not isinstance(value, dict):
            return []
        if type(value.get("type")) is int and "timestamp" in value:
            return [{**value, "data": self._data(value.get("data"))}]
        return next(filter(None, (self._events(value.get(key)) for key in _WRAPPERS)), [])

    def _data(self, data: Any) -> Any:
        """Unpack an event's data. PostHog compresses a snapshot whole, and each list of a mutation separately."""
        if isinstance(data, str):
            return self._unpacked(data)
        packed = [key for key in ("adds", "removes", "texts", "attributes") if isinstance((data or {}).get(key), str)]
        return {**data, **{key: self._unpacked(data[key]) for key in packed}} if packed else data

    def _unpacked(self, text: str) -> Any:
        data = zlib.decompressobj(_GZIP_OR_ZLIB).decompress(text.encode("latin-1"), self._room + 1)
        self._room -= len(data)
        if self._room < 0:
            raise ValueError(f"unpacked, it is over the limit of {MAX_UNPACKED_MIB} MiB")
        return strictjson.parse(data.decode(), DEEPEST)


def _has_a_page(events: list[Json]) -> bool:
    return {rrweb.META, rrweb.SNAPSHOT} <= {event["type"] for event in events}
