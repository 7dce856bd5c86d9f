"""Chat completions, which nearly every server speaks, each with habits of its own."""

import base64
import json

from mirrorbot.lib import providers
from mirrorbot.lib.errors import Failed
from mirrorbot.lib.providers import Provider
from mirrorbot.lib.types import Json
from mirrorbot.model import api_errors
from mirrorbot.model.wire.codec import OPAQUE, Codec, Conversation, member, objects, parts_of, text_of, tool_call

MOST_CALLS = 1000
_REASONING_TEXTS = ("reasoning_content", "reasoning")
_SIGNATURE, _DETAILS = "extra_content", "reasoning_details"
# Gemini takes this in place of a signature, on a call that it did not make itself.
_UNSIGNED = base64.b64encode(b"skip_thought_signature_validator").decode()


class Chat(Codec):
    PATH = "/chat/completions"

    def __init__(self, provider: Provider, conversation: Conversation | None) -> None:
        super().__init__(provider, conversation)
        self._response: Json = {}
        self._message: Json = {"role": "assistant", "content": ""}
        self._calls: list[Json] = []
        self._by_index: dict[int, Json] = {}
        self._finish_reason: object = None

    def encode(self, body: Json) -> Json:
        if not self.conversation:
            return body
        self._hash_sent(body.get("model"), body.get("tools"))
        messages = []
        for message in body["messages"]:
            is_a_reply = message.get("role") == "assistant" and "tools" in body
            messages.append(self._with_reasoning(message) if is_a_reply else message)
            self._hash_sent(messages[-1])
        marks: Json = {}
        if self.provider is providers.OPENROUTER:
            marks["session_id"] = self.conversation.id
            if "claude" in str(body.get("model")):
                marks["cache_control"] = {"type": "ephemeral"}
        return {**marks, **body, "messages": with_plain_results(messages)}

    def _with_reasoning(self, message: Json) -> Json:
        """Return a message with its reasoning put back. DeepSeek and Gemini need that even after an earlier change."""
        is_needed = self.provider in (providers.DEEPSEEK, providers.GEMINI)
        opaque = self._opaque_for(message, if_unchanged=not is_needed) or {}
        calls = message.get("tool_calls") or []
        usual = {"reasoning_content": ""} if self.provider is providers.DEEPSEEK else {}
        signatures = opaque.get("calls") or [{} for _ in calls]
        if calls and self.provider is providers.GEMINI and not any(signatures):
            signatures = [{_SIGNATURE: {"google": {"thought_signature": _UNSIGNED}}}, *signatures[1:]]
        signed = [{**call, **signature} for call, signature in zip(calls, signatures, strict=True)]
        return {**usual, **message, **opaque.get("message", {}), **({"tool_calls": signed} if calls else {})}

    def add(self, event: Json) -> str:
        self._response.update((key, event[key]) for key in ("model", "usage") if event.get(key))
        self._response.update((key, value) for key, value in member(event, "x_groq").items() if value)
        if complaint := api_errors.complaint_in(event):
            self._response["error"] = event.get("error") or api_errors.first_choice(event).get("error") or complaint
        choice = next((each for each in objects(event.get("choices")) if not each.get("index")), {})
        self._finish_reason = choice.get("finish_reason") or self._finish_reason
        self.has_ended |= bool(self._finish_reason)
        delta = member(choice, "delta")
        for key in ("refusal", *_REASONING_TEXTS):
            self._extend(self._message, key, delta.get(key))
        for piece in objects(delta.get(_DETAILS)):
            self._add_detail(piece)
        for piece in objects(delta.get("tool_calls")):
            self._add_to_a_call(piece)
        for key, piece_of_text in member(delta, "function_call").items():  # the form before tool calls
            self._extend(self._message.setdefault("function_call", {}), key, piece_of_text)
        if delta.get(_SIGNATURE):
            self._message[_SIGNATURE] = delta[_SIGNATURE]
        return self._extend(self._message, "content", text_of(delta.get("content")))

    def add_end_mark(self) -> None:
        """Accept `[DONE]` without a finish reason only after a call or usage. Otherwise the text may be cut off."""
        self.has_ended |= bool(self._calls or "usage" in self._response)

    def _add_detail(self, piece: Json) -> None:
        """Merge a piece into the reasoning details.

        OpenRouter sends a block in many pieces, with its signature last.
        """
        details = self._message.setdefault(_DETAILS, [])
        key = {"reasoning.text": "text", "reasoning.summary": "summary"}.get(str(piece.get("type")))
        last = details[-1] if details else {}
        is_same_block = all(last.get(each) == piece.get(each) for each in ("type", "index"))
        if key and is_same_block and not last.get("signature"):
            self._extend(last, key, piece.get(key))
            last.update((name, value) for name, value in piece.items() if name != key and value)
        else:
            details.append(dict(piece))

    def _add_to_a_call(self, piece: Json) -> None:
        """Merge a piece into its tool call. Servers may omit or repeat the index, so a new ID starts a new call."""
        index, id, function = piece.get("index"), piece.get("id"), member(piece, "function")
        call = self._by_index.get(index) if isinstance(index, int) else next(reversed(self._calls), None)
        is_another = call and call["id"] and id and id != call["id"]
        is_named_anew = call and index is None and not id and call["function"]["name"] and function.get("name")
        if not call or is_another or is_named_anew:
            self._calls.append(call := tool_call("", "", ""))
        if len(self._calls) > MOST_CALLS:
            raise Failed(f"the reply has over {MOST_CALLS:,} tool calls; set MIRROR_MAX_TOKENS")
        if isinstance(index, int):
            self._by_index[index] = call
        call["id"] = id or call["id"]
        call["function"]["name"] = function.get("name") or call["function"]["name"]
        arguments = function.get("arguments")
        self._extend(call["function"], "arguments", json.dumps(arguments) if isinstance(arguments, dict) else arguments)
        if piece.get(_SIGNATURE):
            call[_SIGNATURE] = piece[_SIGNATURE]

    def assembled(self) -> Json:
        calls = [call for call in self._calls if any(call["function"].values())]
        # Gemini's signature may come in a delta of its own. It belongs to the first call.
        for holder in (self._message, *(call for call in self._calls if not any(call["function"].values()))):
            if calls and _SIGNATURE in holder:
                calls[0].setdefault(_SIGNATURE, holder.pop(_SIGNATURE))
        message = {**self._message, **({"tool_calls": calls} if calls else {})}
        return {**self._response, "choices": [{"message": message, "finish_reason": self._finish_reason}]}

    def decode(self, response: Json) -> Json:
        message = member(api_errors.first_choice(response), "message")
        opaque = {
            "message": _only(message, *_REASONING_TEXTS, _DETAILS, _SIGNATURE),
            "calls": [_only(call, _SIGNATURE) for call in objects(message.get("tool_calls"))],
        }
        if opaque["message"] or any(opaque["calls"]):
            return {**response, OPAQUE: self._with_prefix_hash(opaque)}
        return response


def with_plain_results(messages: list[Json]) -> list[Json]:
    """Move the images of tool results into a user message after them, since this route takes only text in a result."""
    plain: list[Json] = []
    images: list[Json] = []
    for message, following in zip(messages, [*messages[1:], {}], strict=True):
        if message.get("role") != "tool":
            plain.append(message)
            continue
        if own := [part for part in parts_of(message["content"]) if part["type"] == "image_url"]:
            images += [{"type": "text", "text": f"From the result of {message['tool_call_id']}:"}, *own]
        plain.append({"role": "tool", "tool_call_id": message["tool_call_id"], "content": text_of(message["content"])})
        if images and following.get("role") != "tool":
            plain.append({"role": "user", "content": images})
            images = []
    return plain


def _only(holder: Json, *keys: str) -> Json:
    return {key: holder[key] for key in keys if holder.get(key)}
