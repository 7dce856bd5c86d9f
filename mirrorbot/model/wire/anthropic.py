"""Anthropic's Messages API."""

import json
from contextlib import suppress

from mirrorbot.lib import providers, strictjson
from mirrorbot.lib.providers import Provider
from mirrorbot.lib.types import Json
from mirrorbot.model.wire.codec import (
    Codec,
    Conversation,
    as_completion,
    is_system,
    member,
    objects,
    parts_of,
    text_of,
    tool_call,
)

VERSION = "2023-06-01"
USUAL_CAP = 16_384  # this API demands one
_ARGUMENTS = "partial_json"  # in a block that is being streamed: its input so far, as text
_PIECES = ("text", "thinking", "signature", _ARGUMENTS)
_ENDINGS = (("tool_use", "tool_calls"), ("refusal", "content_filter"))


class Messages(Codec):
    PATH = "/messages"

    def __init__(self, provider: Provider, conversation: Conversation | None) -> None:
        super().__init__(provider, conversation)
        self._response: Json = {}
        self._blocks: dict[str, Json] = {}

    def encode(self, body: Json) -> Json:
        request = dict(body)
        caps = [request.pop(name) for name in providers.CAP_NAMES if name in request]
        request["max_tokens"] = caps[0] if caps else USUAL_CAP
        if tools := request.pop("tools", None):
            request["tools"] = [_tool(each) for each in tools]
        if choice := _tool_choice(request.pop("tool_choice", None), request.pop("parallel_tool_calls", True)):
            request["tool_choice"] = choice
        if stop := request.pop("stop", None):
            request["stop_sequences"] = [stop] if isinstance(stop, str) else stop
        if effort := request.pop("reasoning_effort", None):
            request["output_config"] = {"effort": effort, **request.get("output_config", {})}
        if named := (request.pop("response_format", None) or {}).get("json_schema"):
            wanted = {"type": "json_schema", "schema": named["schema"]}
            request["output_config"] = {"format": wanted, **request.get("output_config", {})}
        system = [block for message in body["messages"] if is_system(message) for block in _blocks(message["content"])]
        self._hash_sent(request.get("model"), system, request.get("tools"))
        request["messages"] = self._turns([message for message in body["messages"] if not is_system(message)])
        if self.conversation:  # cache the system prompt, which all tasks share, and the conversation up to its end
            system[-1:] = [{**block, "cache_control": {"type": "ephemeral"}} for block in system[-1:]]
            request.setdefault("cache_control", {"type": "ephemeral"})
        return {**request, **({"system": system} if system else {})}

    def _turns(self, messages: list[Json]) -> list[Json]:
        turns: list[Json] = []
        for message in messages:
            role, blocks = "assistant" if message["role"] == "assistant" else "user", self._blocks_of(message)
            self._hash_sent(*([role, block] for block in blocks))
            if turns and turns[-1]["role"] == role:
                turns[-1]["content"] += blocks
            elif blocks:
                turns.append({"role": role, "content": list(blocks)})
        return turns

    def _blocks_of(self, message: Json) -> list[Json]:
        if message["role"] == "tool":
            result = {"type": "tool_result", "tool_use_id": message["tool_call_id"]}
            blocks = _blocks(message["content"])
            # The API refuses an error that holds an image. Its text says that it failed.
            is_error = message.get("is_error") and all(block["type"] == "text" for block in blocks)
            return [{**result, "content": blocks, **({"is_error": True} if is_error else {})}]
        if message["role"] == "assistant" and (received := self._opaque_for(message)):
            return list(received)
        return [*_blocks(message.get("content")), *map(_tool_use, message.get("tool_calls") or ())]

    def add(self, event: Json) -> str:
        kind, index, delta = event.get("type"), str(event.get("index")), member(event, "delta")
        if kind == "message_start":
            self._response.update(member(event, "message"))
        elif kind == "content_block_start":
            self._blocks[index] = dict(member(event, "content_block"))
            return text_of(self._blocks[index].get("text"))
        elif kind == "content_block_delta" and index in self._blocks:
            added = {key: self._extend(self._blocks[index], key, delta.get(key)) for key in _PIECES}
            return added["text"]
        elif kind == "message_delta":
            counts = {key: value for key, value in member(event, "usage").items() if value is not None}
            self._response.update(delta, usage={**member(self._response, "usage"), **counts})
        elif kind == "error":
            self._response["error"] = event.get("error") or event
        self.has_ended |= kind == "message_stop"
        return ""

    def assembled(self) -> Json:
        if "error" in self._response and not self._blocks:  # nothing was written, so it may be tried again
            return {"error": self._response["error"]}
        return {**self._response, "content": list(self._blocks.values())}

    def decode(self, response: Json) -> Json:
        if "content" not in response:
            return response
        blocks = objects(response["content"])
        calls = [
            tool_call(each.get("id"), each.get("name"), each.get(_ARGUMENTS) or json.dumps(each.get("input", {})))
            for each in blocks
            if each.get("type") == "tool_use"
        ]
        reason = response.get("stop_reason")
        ending = next((ours for theirs, ours in _ENDINGS if theirs == reason), reason)
        kept = [_as_sent_back(block) for block in blocks if block.get("type") != "text" or text_of([block]).strip()]
        message = {"content": text_of(blocks), "tool_calls": calls}
        return as_completion(response, message, ending, _usage(member(response, "usage")), self._with_prefix_hash(kept))


def _tool(tool: Json) -> Json:
    if "function" not in tool:
        return tool
    return {("input_schema" if key == "parameters" else key): value for key, value in tool["function"].items()}


def _tool_choice(given: str | Json | None, is_parallel: bool) -> Json:
    if isinstance(given, dict):
        choice = {"type": "tool", **given["function"]} if "function" in given else given
    else:
        choice = {"type": "any" if given == "required" else given} if given else {}
    return choice if is_parallel else {"type": "auto", **choice, "disable_parallel_tool_use": True}


def _blocks(content: object) -> list[Json]:
    """Return content as blocks, without blank text, which the API refuses."""
    return [_block(part) for part in parts_of(content) if part["type"] != "text" or part["text"].strip()]


def _block(part: Json) -> Json:
    if part["type"] == "image_url":
        return {"type": "image", "source": _source(part["image_url"]["url"])}
    return {"type": "document", "source": _source(part["file"]["file_data"])} if part["type"] == "file" else part


def _source(url: str) -> Json:
    kind, is_inline, data = url.removeprefix("data:").partition(";base64,")
    return {"type": "base64", "media_type": kind, "data": data} if is_inline else {"type": "url", "url": url}


def _tool_use(call: Json) -> Json:
    function = call["function"]
    return {"type": "tool_use", "id": call["id"], "name": function["name"], "input": _object(function["arguments"])}


def _as_sent_back(block: Json) -> Json:
    rest = {key: value for key, value in block.items() if key != _ARGUMENTS and value is not None}
    return {**rest, "input": _object(block[_ARGUMENTS])} if block.get(_ARGUMENTS) else rest


def _object(arguments: object) -> Json:
    """Parse a call's arguments. The API takes only an object, so anything else (a refused call) becomes `{}`."""
    with suppress(strictjson.JsonError):
        if isinstance(arguments, str) and isinstance(value := strictjson.parse(arguments), dict):
            return value
    return {}


def _usage(used: Json) -> Json:
    """Return usage in the chat form. This API alone leaves cache reads and writes out of the input tokens."""
    fresh, read, written = (used.get(f"{kind}input_tokens") for kind in ("", "cache_read_", "cache_creation_"))
    counts = [fresh, read or 0, written or 0]
    return {
        **used,
        "prompt_tokens": sum(counts) if all(isinstance(each, int) for each in counts) else None,
        "completion_tokens": used.get("output_tokens"),
        "prompt_tokens_details": {"cached_tokens": read, "cache_write_tokens": written},
        "completion_tokens_details": {"reasoning_tokens": member(used, "output_tokens_details").get("thinking_tokens")},
    }
