"""A request in its API's own form, beside the chat request that says the same.

All measuring and changing is done on the chat request. `written` carries the changes back.
"""

import json
from collections.abc import Callable, Mapping
from types import MappingProxyType
from typing import Any

from mirrorbot import Json
from mirrorbot.data.text import brief
from mirrorbot.lib import strictjson
from mirrorbot.lib.providers import OLD_CAP

CACHE_MARK, BREAKPOINT = "cache_control", "prompt_cache_breakpoint"  # Anthropic's, and OpenAI's


class Unmeasurable(ValueError):
    """Says what in a request cannot be measured."""


class Chat:
    """A chat request, which needs no translation. It is also the base class of the other forms."""

    NAME = "Chat Completions"
    TAKES_JSON_OBJECT = True

    def __init__(self, body: Json) -> None:
        self.body, self.chat = body, self._as_chat(body)
        messages = self.chat.get("messages")
        if not isinstance(messages, list) or not messages:
            raise Unmeasurable('"messages" must be a list with at least one message')
        if not all(isinstance(message, dict) and isinstance(message.get("role"), str) for message in messages):
            raise Unmeasurable('each of the "messages" must be an object with a "role"')
        if not isinstance(self.chat.get("model", ""), str):
            raise Unmeasurable('"model" must be text')

    def written(self, changed: Json) -> Json:
        """Return the body in its own form, with the changes that `changed` makes to `chat`."""
        return changed

    @classmethod
    def objection(cls, request: Json) -> str | None:
        """Return why a chat request cannot be written in this form, or None if it can."""
        return None

    @classmethod
    def sendable(cls, request: Json, cap_name: str) -> Json:
        """Return the request as it is sent to the server's chat route."""
        return request

    def _as_chat(self, body: Json) -> Json:
        return body


class Translated(Chat):
    """A request for another API. Every key is either translated, known not to affect the answer, or refused."""

    PLACES: Mapping[str, tuple[str, ...]] = MappingProxyType({})
    """For each key of a chat request, where this form has it."""
    UNSENT: tuple[str, ...] = ()
    """Keys, with dots, that change neither the answer nor its tokens."""
    MESSAGE_KEYS: tuple[str, ...] = ()

    def written(self, changed: Json) -> Json:
        body = strictjson.copy(self.body)
        for key, place in self.PLACES.items():
            if changed.get(key) != self.chat.get(key):
                _put(body, place, None if changed.get(key) is None else self._setting_written(key, changed[key]))
        if changed["messages"] != self.chat["messages"]:
            for key, value in self._messages_written(changed["messages"]).items():
                _put(body, (key,), value)
        return body

    @classmethod
    def sendable(cls, request: Json, cap_name: str) -> Json:
        plain = {**request, "messages": _unmarked(request["messages"])}
        return {cap_name if key == OLD_CAP else key: value for key, value in plain.items() if key != CACHE_MARK}

    def _as_chat(self, body: Json) -> Json:
        self._originals: dict[str, Json] = {}
        known = [*self.PLACES.values(), *(tuple(key.split(".")) for key in (*self.UNSENT, *self.MESSAGE_KEYS))]
        self._require_known(body, known, ())
        try:
            given = {key: _at(body, place) for key, place in self.PLACES.items()}
            settings = {key: self._setting(key, value) for key, value in given.items() if value is not None}
            return {**settings, "messages": self._messages(body)}
        except (LookupError, TypeError, AttributeError) as error:
            missing = f": {brief(error.args[0])} is missing" if isinstance(error, KeyError) else ""
            raise Unmeasurable(f"this {self.NAME} body is not well formed{missing}") from None

    def _require_known(self, holder: Json, known: list[tuple[str, ...]], above: tuple[str, ...]) -> None:
        for key, value in holder.items():
            if value is None or (place := (*above, key)) in known:
                continue
            if not isinstance(value, dict) or not any(each[: len(place)] == place for each in known):
                raise self._cannot_measure(brief(".".join(place)))
            self._require_known(value, known, place)

    def _cannot_measure(self, what: str) -> Unmeasurable:
        return Unmeasurable(f"this {self.NAME} body has {what}, which the chat route cannot measure")

    def _remember_original(self, piece: Json, original: Json) -> Json:
        """Return `piece`, and remember its original.

        No candidate may alter an image or a tool's call or result, so each is written back as it was found.
        """
        self._originals[_identity(piece)] = original
        return piece

    def _original(self, piece: Json) -> Json:
        return self._originals[_identity(piece)]

    def _parts_written(self, content: Any, text_part: Callable[[Json], Json]) -> list[Json]:
        parts = [{"type": "text", "text": content}] if content and isinstance(content, str) else content or []
        return [text_part(part) if part["type"] == "text" else self._original(part) for part in parts]

    # What each form supplies

    def _setting(self, key: str, value: Any) -> Any:
        raise NotImplementedError

    def _setting_written(self, key: str, value: Any) -> Any:
        raise NotImplementedError

    def _messages(self, body: Json) -> list[Json]:
        raise NotImplementedError

    def _messages_written(self, messages: list[Json]) -> Json:
        raise NotImplementedError


def message_of(role: str, parts: list[Json]) -> Json:
    """Return a message. A single text part becomes plain content, which every server takes and a search can shorten."""
    if len(parts) == 1 and parts[0]["type"] == "text" and BREAKPOINT not in parts[0]:
        return {"role": role, "content": parts[0]["text"], **only(parts[0], CACHE_MARK)}
    return {"role": role, "content": parts or None}


def only(holder: Json, *keys: str) -> Json:
    return {key: holder[key] for key in keys if holder.get(key) is not None}


def _identity(piece: Json) -> str:
    return json.dumps(piece, sort_keys=True)


def _at(body: Json, place: tuple[str, ...]) -> Any:
    return body.get(place[0]) if len(place) == 1 else _at(body.get(place[0]) or {}, place[1:])


def _put(body: Json, place: tuple[str, ...], value: Any) -> None:
    """Set the value at a path of keys. None removes the key."""
    if len(place) > 1:
        _put(inner := body.get(place[0]) or {}, place[1:], value)
        value = inner or None
    if value is None:
        body.pop(place[0], None)
    else:
        body[place[0]] = value


def _unmarked(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _unmarked(member) for key, member in value.items() if key != CACHE_MARK}
    return [_unmarked(member) for member in value] if isinstance(value, list) else value
