"""A model's reply, and how it is read. Nothing is searched for, trimmed off or repaired."""

import json
from typing import NamedTuple

from mirrorbot.data.text import brief
from mirrorbot.lib import strictjson
from mirrorbot.lib.errors import Refused, Remedy
from mirrorbot.lib.types import Json
from mirrorbot.model import api_errors, reasoning, usage
from mirrorbot.model.wire.codec import OPAQUE, member, objects, text_of

_GOOD_ENDINGS = ("stop", "end_turn", "stop_sequence", "eos", "eos_token", "complete", "tool_calls", "function_call")
_CAP = "MIRROR_MAX_TOKENS if the token budget is on, else the server's limit"
_FORMAT_ADVICE = "try MIRROR_FORMAT=schema or, if that is in force, another MIRROR_MODEL"


class Reply(NamedTuple):
    message: Json
    finish_reason: object
    usage: Json
    opaque: Json | None = None
    """Data to send back with this message, such as signed reasoning. Only the codec that made it can read it."""

    @classmethod
    def of(cls, response: Json) -> "Reply":
        choice = api_errors.first_choice(response)
        message = member(choice, "message")
        if isinstance(message.get("content"), list):
            message = {**message, "content": text_of(message["content"])}
        return cls(message, choice.get("finish_reason"), usage.normalise(response), response.get(OPAQUE))

    @property
    def is_cut_off(self) -> bool:
        return str(self.finish_reason).lower() in ("length", "max_tokens")

    @property
    def has_ended_well(self) -> bool:
        """Whether the reply ended normally. A missing finish reason counts as normal."""
        return not self.finish_reason or str(self.finish_reason).lower() in _GOOD_ENDINGS

    @property
    def calls(self) -> list[Json]:
        """Each native call's `id`, `name` and `arguments`, all as text. Nothing has been checked."""
        found = []
        for call in objects(self.message.get("tool_calls")):
            function = member(call, "function")
            arguments = function.get("arguments") or "{}"
            as_text = arguments if isinstance(arguments, str) else json.dumps(arguments)
            found.append({"id": text_of(call.get("id")), "name": text_of(function.get("name")), "arguments": as_text})
        return found

    def words(self, prompt: str) -> str:
        """Return the text that comes with the reply's native calls, or its answer if it has no calls."""
        if not self.calls:
            return self.answer(prompt).strip()
        self.require_a_good_end()
        return reasoning.removed_from(text_of(self.message.get("content")), prompt).strip()

    def answer(self, prompt: str) -> str:
        """Return the text without reasoning, for a person. A command is never repaired, so it is read from `text`."""
        if not (answer := reasoning.removed_from(self.text(), prompt)).strip():
            raise Refused(f"the reply is all reasoning, with no answer; raise {_CAP}, or lower MIRROR_REASONING")
        return answer

    def require_a_good_end(self) -> None:
        if self.is_cut_off:
            raise Refused("the reply was cut off at its token limit", Remedy(f"raise {_CAP}", "cap"))
        if self.message.get("refusal") or self.finish_reason == "content_filter":
            words = self.message.get("refusal")
            raise Refused(
                f"the model declined: {brief(words)}" if words else "the model or its content filter declined"
            )
        if not self.has_ended_well:
            raise Refused(f"the reply did not end normally ({brief(self.finish_reason)}), so it is not used; try again")

    def text(self) -> str:
        """Return the whole content, or raise Refused. A reasoning field is never used in its place."""
        self.require_a_good_end()
        content = self.message.get("content")
        if self.message.get("tool_calls"):
            raise Refused("the reply is a tool call, not one JSON object; try another MIRROR_FORMAT")
        if not isinstance(content, str) or not content.strip():
            if self.finish_reason == "stop" and (
                self.message.get("reasoning_content") or self.message.get("reasoning")
            ):
                raise Refused("the reply is empty, and its reasoning is never read as one; set MIRROR_FORMAT=text")
            raise Refused(f"the reply is empty; raise {_CAP}, or lower MIRROR_REASONING")
        return content


def one_object(text: str) -> Json:
    body = text.strip(" \t\r\n")
    try:
        value = strictjson.parse(body)
    except strictjson.JsonError as error:
        raise Refused(_why_not_json(body, error)) from None
    if not isinstance(value, dict):
        raise Refused(f"the reply is {brief(value)}, not a JSON object")
    return value


def _why_not_json(body: str, error: strictjson.JsonError) -> str:
    if body.startswith("```"):
        return f"the reply is inside a Markdown fence; {_FORMAT_ADVICE}"
    if body.startswith("<think>") or "</think>" in body:
        return f"the reply has <think> reasoning mixed into it; {_FORMAT_ADVICE}"
    if error.cause.startswith("extra data") and body.startswith("{"):
        return "the reply has more after its JSON object, and only one command is allowed"
    if not body.startswith(("{", "[")):
        return f"the reply is text, not a JSON object: {brief(body)}; {_FORMAT_ADVICE}"
    return f"the reply is not valid JSON: {error.cause}"
