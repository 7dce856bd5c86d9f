"""A line of a provider's batch results: OpenAI's, for either of its APIs, or Anthropic's."""

from contextlib import suppress
from typing import Any

from mirrorbot import Json
from mirrorbot.lib import strictjson
from mirrorbot.model import reasoning
from mirrorbot.model.wire import codec

_PARTS_OF_THE_TOTAL = ("prompt_tokens", "completion_tokens", "input_tokens", "output_tokens")


def is_a_result(record: Any) -> bool:
    is_named = isinstance(record, dict) and isinstance(record.get("custom_id"), str)
    return is_named and any(key in record for key in ("response", "error", "result"))


def has_succeeded(result: Json) -> bool:
    return any(key in _body(result) for key in ("choices", "output", "content"))


def text_of(result: Json) -> str | None:
    body = _body(result)
    with suppress(LookupError, TypeError, AttributeError):
        if "choices" in body:
            return reasoning.removed_from(codec.text_of(body["choices"][0]["message"]["content"]))
        if "output" in body:
            parts = [part for item in body["output"] if item["type"] == "message" for part in item["content"]]
            return "".join(part["text"] for part in parts if part["type"] == "output_text")
        return codec.text_of(body["content"])
    return None


def for_one_input(result: Json, custom_id: str, text: str, place: int, count: int) -> Json:
    """Return one input's part of a packed result. The usages of all `count` parts add up to the pack's."""
    own = {**strictjson.copy(result), "custom_id": custom_id}
    body = _body(own)
    if "choices" in body:
        body["choices"][0]["message"]["content"] = text
    elif "output" in body:
        message = next(item for item in body["output"] if item["type"] == "message")
        body["output"] = [{**message, "content": [{"type": "output_text", "text": text, "annotations": []}]}]
        if "output_text" in body:
            body["output_text"] = text
    else:
        body["content"] = [{"type": "text", "text": text}]
    if isinstance(usage := body.get("usage"), dict):
        body["usage"] = share = _share(usage, place, count)
        parts = [key for key in _PARTS_OF_THE_TOTAL if type(usage.get(key)) is int]
        if usage.get("total_tokens") == sum(usage[key] for key in parts):  # rounding must not spoil the sum
            share["total_tokens"] = sum(share[key] for key in parts)
    return own


def _body(result: Json) -> Json:
    """Return the response's body, which is empty if the request failed."""
    body = None
    with suppress(LookupError, TypeError, AttributeError):
        if "result" in result:
            body = result["result"]["type"] == "succeeded" and result["result"]["message"]
        elif not result.get("error") and result["response"].get("status_code", 200) == 200:
            body = result["response"]["body"]
    return body if isinstance(body, dict) else {}


def _share(value: Any, place: int, count: int) -> Any:
    if isinstance(value, dict):
        return {key: _share(member, place, count) for key, member in value.items()}
    if type(value) is int:
        return (value + place) // count
    return value / count if type(value) is float else value
