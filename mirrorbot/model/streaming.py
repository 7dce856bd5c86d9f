"""Parse server-sent events for a codec, and show the reply's text as it arrives."""

import json
from collections.abc import Callable

from mirrorbot.lib.errors import Failed
from mirrorbot.lib.keys import Keys
from mirrorbot.lib.types import Json
from mirrorbot.lib.user_files import MIB
from mirrorbot.model import api_errors, reasoning
from mirrorbot.model.wire.codec import Codec

MAX_STREAM_MIB = 64


class Display:
    """Passes new text to a callback, without API keys or the model's reasoning. The text is for display only."""

    def __init__(self, on_text: Callable[[str], None], keys: Keys, prompt: str) -> None:
        self._on_text, self._keys, self._prompt = on_text, keys, prompt
        self.shown = ""

    def show_so_far(self, text: str) -> None:
        self._show(self._keys.scrub_so_far(reasoning.removed_so_far(text, self._prompt)))

    def show_the_rest(self, text: str) -> None:
        """Show what is left of the complete text, which is all of it if the server did not stream."""
        self._show(reasoning.removed_from(text, self._prompt))

    def _show(self, text: str) -> None:
        if text.startswith(self.shown) and (piece := text[len(self.shown) :]):
            self.shown = text
            self._on_text(piece)


class Stream:
    """One response's events."""

    def __init__(self, codec: Codec, display: Display | None) -> None:
        self._codec, self._display = codec, display
        self._data: list[str] = []
        self._words, self._bytes = "", 0
        self._has_lost_an_event = False

    def add(self, line: bytes) -> bool:
        """Take one line, and return whether it completed an event. Comments and pings do not count."""
        self._bytes += len(line)
        if self._bytes > MAX_STREAM_MIB * MIB:
            raise Failed(f"the reply is over {MAX_STREAM_MIB} MiB; set MIRROR_MAX_TOKENS")
        field, _, value = line.decode("utf-8-sig", "replace").rstrip("\r\n").partition(":")
        if not line.strip():
            self._has_lost_an_event |= bool(self._data)
            self._data = []
        if field != "data" or not value.strip():
            return False
        if value.strip() == "[DONE]":
            self._codec.add_end_mark()
            return False
        self._data.append(value)
        try:
            event = json.loads("\n".join(self._data))
        except (ValueError, RecursionError):  # an event may go on over several lines
            return False
        self._data = []
        return isinstance(event, dict) and self._take(event)

    def response(self) -> Json:
        response = self._codec.assembled()
        if response.get("error") or (self._codec.has_ended and not (self._has_lost_an_event or self._data)):
            return response
        return {**response, "error": api_errors.BROKE_OFF}

    def _take(self, event: Json) -> bool:
        if (words := self._codec.add(event)) and self._display:
            self._words += words
            self._display.show_so_far(self._words)
        return event.get("type") not in ("ping", "keepalive")
