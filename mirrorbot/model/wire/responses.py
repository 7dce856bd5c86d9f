"""The Responses API of OpenAI and xAI. Nothing is stored there, so each request holds the whole conversation."""

import re

from mirrorbot.lib import providers
from mirrorbot.lib.providers import Provider
from mirrorbot.lib.types import Json
from mirrorbot.model.wire.codec import Codec, Conversation, as_completion, member, objects, parts_of, text_of, tool_call

_ENDINGS = ("response.completed", "response.incomplete", "response.failed")
_TAKES_A_BREAKPOINT = r"gpt-(5\.[6-9]|[6-9])"


class Responses(Codec):
    PATH = "/responses"

    def __init__(self, provider: Provider, conversation: Conversation | None) -> None:
        super().__init__(provider, conversation)
        self._response: Json = {}
        self._items: dict[int, Json] = {}
        self._shown: Json = {}

    def encode(self, body: Json) -> Json:
        request = {"store": False, **body}
        if tools := request.pop("tools", None):
            request["tools"] = [_tool(each) for each in tools]
            request.setdefault("include", ["reasoning.encrypted_content"])
        if isinstance(choice := request.get("tool_choice"), dict) and "function" in choice:
            request["tool_choice"] = {"type": "function", **choice["function"]}
        for name in providers.CAP_NAMES:
            if name in request:
                request["max_output_tokens"] = request.pop(name)
        if effort := request.pop("reasoning_effort", None):
            request["reasoning"] = {"effort": effort, **request.get("reasoning", {})}
        if wanted := request.pop("response_format", None):
            request["text"] = {"format": {"type": wanted["type"], **wanted.get("json_schema", {})}}
        if self.conversation:
            request.setdefault("prompt_cache_key", self.conversation.id)
        self._hash_sent(request.get("model"), request.get("tools"))
        request["input"] = []
        for message in request.pop("messages"):
            self._hash_sent(*(items := self._items_of(message)))
            request["input"] += items
        self._mark_the_system_prompt(request)
        return request

    def _mark_the_system_prompt(self, request: Json) -> None:
        """Add a cache breakpoint after the system prompt.

        OpenAI's own is at the end, which is of no use to the next task or to an abridged transcript.
        """
        takes_marks = self.provider is providers.OPENAI and re.match(_TAKES_A_BREAKPOINT, str(request.get("model")))
        first = request["input"][0] if request["input"] else {}
        if self.conversation and takes_marks and first.get("role") == "system" and isinstance(first["content"], str):
            mark = {"prompt_cache_breakpoint": {"mode": "explicit"}}
            first["content"] = [{"type": "input_text", "text": first["content"], **mark}]

    def _items_of(self, message: Json) -> list[Json]:
        role, content = message["role"], message.get("content")
        if role != "assistant":
            content = content if isinstance(content, str) else [_input_part(part) for part in parts_of(content)]
            if role == "tool":
                return [{"type": "function_call_output", "call_id": message["tool_call_id"], "output": content}]
            return [{"type": "message", "role": role, "content": content}]
        if received := self._opaque_for(message):
            return list(received)
        words = [{"type": "message", "role": role, "content": text_of(content)}] if text_of(content) else []
        calls = message.get("tool_calls") or ()
        return [*words, *({"type": "function_call", "call_id": call["id"], **call["function"]} for call in calls)]

    def add(self, event: Json) -> str:
        kind = event.get("type")
        if kind == "response.output_text.delta":
            return self._extend(self._shown, "text", event.get("delta"))
        if kind == "response.output_item.done":  # the copy in `.added` may hold only a part of the reasoning
            index = event.get("output_index")
            self._items[index if isinstance(index, int) else len(self._items)] = member(event, "item")
        elif kind in _ENDINGS:
            self._response = {"status": str(kind).removeprefix("response."), **member(event, "response")}
        elif kind == "error" or event.get("error"):
            self._response = {"error": event.get("error") or event}
        self.has_ended = bool(self._response)
        return ""

    def assembled(self) -> Json:
        streamed, listed = [self._items[index] for index in sorted(self._items)], objects(self._response.get("output"))
        return {**self._response, "output": listed if len(listed) > len(streamed) else streamed}

    def decode(self, response: Json) -> Json:
        if "output" not in response:
            return response
        items = objects(response["output"])
        said = [objects(item.get("content")) for item in items if item.get("type") == "message"]
        calls = [item for item in items if item.get("type") == "function_call"]
        message = {
            "content": "\n\n".join(filter(None, (_joined(parts, "output_text", "text") for parts in said))),
            "refusal": "".join(_joined(parts, "refusal", "refusal") for parts in said),
            "tool_calls": [tool_call(each.get("call_id"), each.get("name"), each.get("arguments")) for each in calls],
        }
        used = member(response, "usage")
        usage = {
            **used,
            "prompt_tokens": used.get("input_tokens"),
            "completion_tokens": used.get("output_tokens"),
            "prompt_tokens_details": used.get("input_tokens_details"),
            "completion_tokens_details": used.get("output_tokens_details"),
        }
        # The server keeps nothing, so it could not look up reasoning that came as an ID alone.
        is_whole = all(each.get("encrypted_content") or each.get("content") for each in items if _is_reasoning(each))
        phases = {item.get("phase") for item in items if item.get("type") == "message"}
        ending = _ending(response)
        if ending == "stop" and phases == {"commentary"} and not calls:
            ending = "commentary, with no call and no answer"
        return as_completion(response, message, ending, usage, self._with_prefix_hash(items) if is_whole else {})


def _is_reasoning(item: Json) -> bool:
    return item.get("type") == "reasoning"


def _tool(tool: Json) -> Json:
    """Return a tool in this API's form. By default OpenAI makes it strict, which makes optional arguments required."""
    return {"type": "function", "strict": False, **tool["function"]} if "function" in tool else tool


def _input_part(part: Json) -> Json:
    if part["type"] == "image_url":
        image = part["image_url"]
        return {"type": "input_image", "image_url": image["url"], "detail": image.get("detail", "auto")}
    if part["type"] == "file":
        return {"type": "input_file", **part["file"]}
    return {**part, "type": "input_text"} if part["type"] == "text" else part


def _joined(parts: list[Json], kind: str, key: str) -> str:
    return "".join(text_of(part.get(key)) for part in parts if part.get("type") == kind)


def _ending(response: Json) -> object:
    reason = member(response, "incomplete_details").get("reason") or response.get("status")
    if reason == "max_output_tokens":
        return "length"
    return "stop" if reason == "completed" else reason
