"""What the three codecs share."""

import hashlib
import json
from abc import ABC, abstractmethod
from collections import defaultdict, deque
from collections.abc import Iterable
from typing import Any, NamedTuple

from mirrorbot.lib.errors import Failed
from mirrorbot.lib.providers import Provider
from mirrorbot.lib.types import Json

LONGEST_TEXT = 1_000_000
OPAQUE = "mirror.opaque"  # in a decoded response: what its provider wants back with the message


class Conversation(NamedTuple):
    """What a codec needs to know of a request that the next one will continue."""

    id: str
    replies: Iterable[tuple[Json, Json | None]] = ()
    """Each assistant message in order, with its opaque parts if they may be sent to this model."""


class Codec(ABC):
    """Translates one call: encodes the request, assembles the stream's events, and decodes the response."""

    PATH: str

    def __init__(self, provider: Provider, conversation: Conversation | None) -> None:
        self.provider, self.conversation = provider, conversation
        self.has_ended = False
        """Whether the stream has said that it is over."""
        self._opaque: defaultdict[str, deque[Json | None]] = defaultdict(deque)
        for message, parts in conversation.replies if conversation else ():
            self._opaque[_as_key(message)].append(parts)
        self._prefix_hash, self._length = hashlib.sha256(), 0

    @abstractmethod
    def encode(self, body: Json) -> Json:
        """Return the request for a body in the chat form."""

    @abstractmethod
    def add(self, event: Json) -> str:
        """Take one event of the stream, and return the words that it adds to the reply."""

    def add_end_mark(self) -> None:  # noqa: B027
        """Take the line `[DONE]`, which means something only on the chat route."""

    @abstractmethod
    def assembled(self) -> Json:
        """Return the response that the events so far add up to."""

    @abstractmethod
    def decode(self, response: Json) -> Json:
        """Return a response in the chat form. One that is not of this format is returned as it is."""

    # Reasoning is valid only after the exact prompt that led to it, so it is stored with a hash of that prompt.

    def _hash_sent(self, *parts: object) -> None:
        for part in parts:
            self._prefix_hash.update(json.dumps(part).encode())

    def _with_prefix_hash(self, parts: object) -> Json:
        return {"parts": parts, "follows": self._prefix_hash.hexdigest()}

    def _opaque_for(self, message: Json, if_unchanged: bool = True) -> Any:
        """Return the opaque parts to send back with an assistant message, or None.

        A message that a hook has changed gets none, so that the original text cannot slip past the hook.
        """
        waiting = self._opaque[_as_key(message)]
        opaque = waiting.popleft() if waiting else None
        is_usable = opaque and (not if_unchanged or opaque["follows"] == self._prefix_hash.hexdigest())
        return opaque["parts"] if opaque and is_usable else None

    def _extend(self, holder: Json, key: str, piece: object) -> str:
        """Add a piece of text to a field, and return that piece."""
        if not isinstance(piece, str):
            return ""
        self._length += len(piece)
        if self._length > LONGEST_TEXT:
            raise Failed(f"the reply is over {LONGEST_TEXT:,} characters; set MIRROR_MAX_TOKENS")
        holder[key] = text_of(holder.get(key)) + piece
        return piece


def _as_key(message: Json) -> str:
    return json.dumps(message, sort_keys=True)


def as_completion(response: Json, message: Json, finish_reason: object, usage: Json, opaque: Json) -> Json:
    choice = {"message": {"role": "assistant", **message}, "finish_reason": finish_reason}
    return {"model": response.get("model"), "choices": [choice], "usage": usage, OPAQUE: opaque}


def is_system(message: Json) -> bool:
    return message["role"] in ("system", "developer")


def tool_call(id: object, name: object, arguments: object) -> Json:
    return {"id": id, "type": "function", "function": {"name": name, "arguments": arguments}}


def parts_of(content: Any) -> list[Json]:
    """Return a message's content as a list of parts."""
    if isinstance(content, str):
        return [{"type": "text", "text": content}] if content else []
    return list(content or ())


def text_of(content: object) -> str:
    """Return a message's content as text. Some servers give a list of parts, perhaps with thinking among them."""
    if isinstance(content, list):
        return "".join(text_of(part.get("text")) for part in objects(content) if part.get("type") == "text")
    return content if isinstance(content, str) else ""


def objects(value: object) -> list[Json]:
    """Return the objects in what a server should have given as a list of them."""
    return [each for each in value if isinstance(each, dict)] if isinstance(value, list) else []


def member(holder: Json, key: str) -> Json:
    """Return the object under a key, or an empty one if the value is missing or is not an object."""
    value = holder.get(key)
    return value if isinstance(value, dict) else {}
