"""The body of OpenAI's Responses API."""

from types import MappingProxyType
from typing import Any

from .forms import BREAKPOINT, Translated, Unmeasurable, message_of, only
from mirrorbot import Json
from mirrorbot.data.text import brief

_KEPT_ON_THE_SERVER = ("previous_response_id", "conversation", "prompt")


class Responses(Translated):
    NAME = "OpenAI Responses"
    PLACES = MappingProxyType(
        {
            **{key: (key,) for key in ("model", "temperature", "top_p", "tools", "tool_choice", "parallel_tool_calls")},
            "max_tokens": ("max_output_tokens",),
            "response_format": ("text", "format"),
            "verbosity": ("text", "verbosity"),
            "reasoning_effort": ("reasoning", "effort"),
        }
    )
    UNSENT = (
        *("stream", "stream_options", "background", "store", "include", "truncation", "reasoning.summary"),
        *("metadata", "user", "safety_identifier", "service_tier", "prompt_cache_key", "prompt_cache_retention"),
    )
    MESSAGE_KEYS = ("instructions", "input")

    def _as_chat(self, body: Json) -> Json:
        for key in only(body, *_KEPT_ON_THE_SERVER):
            raise Unmeasurable(f'this {self.NAME} body has "{key}", whose text is on the server and not in the file')
        return super()._as_chat(body)

    def _setting(self, key: str, value: Any) -> Any:
        if key == "tools":
            return [self._function(tool) for tool in value]
        if key == "tool_choice" and not isinstance(value, str):
            return self._function(value)
        return _nested(value) if key == "response_format" and value["type"] == "json_schema" else value

    def _setting_written(self, key: str, value: Any) -> Any:
        is_nested = key == "response_format" and "json_schema" in value
        return {"type": "json_schema", **value["json_schema"]} if is_nested else value

    def _function(self, tool: Json) -> Json:
        if tool["type"] != "function":
            raise self._cannot_measure(f"the built-in tool {brief(tool['type'])}")
        return _nested(tool)

    def _messages(self, body: Json) -> list[Json]:
        messages: list[Json] = [{"role": "system", "content": body["instructions"]}] if body.get("instructions") else []
        given = body["input"]
        for item in [{"role": "user", "content": given}] if isinstance(given, str) else given:
            kind = item.get("type", "message")
            if kind == "message":
                messages.append(message_of(item["role"], self._parts(item["content"])))
            elif kind == "function_call":
                if not messages or messages[-1]["role"] != "assistant":
                    messages.append(message_of("assistant", []))
                call = {"id": item["call_id"], "type": "function", "function": only(item, "name", "arguments")}
                messages[-1].setdefault("tool_calls", []).append(self._remember_original(call, item))
            elif kind == "function_call_output" and isinstance(item["output"], str):
                result = {"role": "tool", "tool_call_id": item["call_id"], "content": item["output"]}
                messages.append(self._remember_original(result, item))
            else:
                raise self._cannot_measure(f"an item of type {brief(kind)}")
        return messages

    def _parts(self, content: Any) -> list[Json]:
        return [{"type": "text", "text": content}] if isinstance(content, str) else list(map(self._part, content))

    def _part(self, part: Json) -> Json:
        if part["type"] in ("input_text", "output_text"):
            return {"type": "text", "text": part["text"], **only(part, BREAKPOINT)}
        if part["type"] == "input_image" and part.get("image_url"):
            image = {"url": part["image_url"], **only(part, "detail")}
            return self._remember_original({"type": "image_url", "image_url": image}, part)
        raise self._cannot_measure(f"a part of type {brief(part['type'])}")

    def _messages_written(self, messages: list[Json]) -> Json:
        was_text = isinstance(self.body["input"], str)
        first = messages[0]
        is_instruction = first["role"] == "system" and isinstance(first["content"], str) and len(messages) > 1
        instructions = first["content"] if is_instruction and (was_text or self.body.get("instructions")) else None
        items = [item for message in messages[1 if instructions else 0 :] for item in self._items(message)]
        is_text = was_text and len(items) == 1 and items[0]["role"] == "user" and isinstance(items[0]["content"], str)
        return {"instructions": instructions, "input": items[0]["content"] if is_text else items}

    def _items(self, message: Json) -> list[Json]:
        if message["role"] == "tool":
            return [self._original(message)]
        kind, content = "output_text" if message["role"] == "assistant" else "input_text", message.get("content")
        if isinstance(content, list):
            content = self._parts_written(content, lambda part: {"type": kind, **only(part, "text", BREAKPOINT)})
        said = [{"role": message["role"], "content": content}] if content or not message.get("tool_calls") else []
        return [*said, *map(self._original, message.get("tool_calls", ()))]


def _nested(flat: Json) -> Json:
    """A chat request has a tool's or a schema's details under the name of its type."""
    return {"type": flat["type"], flat["type"]: {key: value for key, value in flat.items() if key != "type"}}
