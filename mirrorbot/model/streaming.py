"""A reply that comes as server-sent events, put together again into the response that it would otherwise have been."""

import json
from collections.abc import Callable
from contextlib import suppress

from mirrorbot.lib.errors import Failed
from mirrorbot.lib.keys import Keys
from mirrorbot.lib.types import Json
from mirrorbot.model import api_errors, reasoning

LONGEST_TEXT = 1_000_000


class Stream:
    def __init__(self, on_text: Callable[[str], None], keys: Keys, prompt: str) -> None:
        """`on_text` gets each new piece."""
        self._on_text, self._keys, self._prompt = on_text, keys, prompt
        self._told = ""
        self.restart()

    def restart(self) -> bool:
        """For a retry. False once some of the reply has been shown."""
        self._text = self._refusal = ""
        self._rest: Json = {}
        self._finish_reason: object = None
        self._is_done = False
        return not self._told

    def add(self, line: bytes) -> None:
        field, _, data = line.decode(errors="replace").partition(":")
        if field == "data":
            self._is_done |= data.strip() == "[DONE]"
            with suppress(ValueError, RecursionError):
                if isinstance(chunk := json.loads(data), dict):
                    self._take(chunk)

    def as_response(self) -> bytes:
        if not (self._is_done or self._finish_reason or "error" in self._rest):
            self._rest["error"] = "the reply broke off, and the call may have been billed"
        message = {"content": self._text, "refusal": self._refusal}
        return json.dumps(
            {**self._rest, "choices": [{"message": message, "finish_reason": self._finish_reason}]}
        ).encode()

    def tell(self, text: str) -> None:
        """Whatever of it has not been told yet. A server that does not stream gives all of it at once."""
        if text.startswith(self._told) and (piece := text[len(self._told) :]):
            self._told = text
            self._on_text(piece)

    def _take(self, chunk: Json) -> None:
        choice = api_errors.first_choice(chunk)
        self._rest.update((key, chunk[key]) for key in ("model", "usage") if chunk.get(key))
        self._finish_reason = choice.get("finish_reason") or self._finish_reason
        if complaint := api_errors.complaint_in(chunk):
            self._rest["error"] = chunk.get("error") or choice.get("error") or complaint
        if isinstance(delta := choice.get("delta"), dict):
            self._refusal += text_of(delta.get("refusal"))
            self._text += text_of(delta.get("content"))
            if len(self._text) + len(self._refusal) > LONGEST_TEXT:
                raise Failed(f"the reply is over {LONGEST_TEXT:,} characters; set MIRROR_MAX_TOKENS")
            self.tell(self._keys.scrub_so_far(reasoning.removed_so_far(self._text, self._prompt)))


def text_of(content: object) -> str:
    """Some servers give a list of parts, perhaps with thinking among them."""
    if isinstance(content, list):
        return "".join(
            text_of(part.get("text")) for part in content if isinstance(part, dict) and part.get("type") == "text"
        )
    return content if isinstance(content, str) else ""
