"""The body of Anthropic's Messages API."""

import itertools
from types import MappingProxyType
from typing import Any

from .forms import CACHE_MARK, Translated, message_of, only
from mirrorbot import Json
from mirrorbot.data.text import brief
from mirrorbot.lib import strictjson
from mirrorbot.model.wire.codec import is_system, objects, tool_call

_OWN_KEYS = ("system", "stop_sequences", "output_config", "anthropic_version")
_OWN_BLOCKS = ("image", "document", "tool_use", "tool_result", "thinking")
_EFFORTS = (None, "low", "medium", "high", "xhigh", "max")


class Messages(Translated):
    NAME = "Anthropic Messages"
    TAKES_JSON_OBJECT = False
    PLACES = MappingProxyType(
        {
            **{key: (key,) for key in ("model", "max_tokens", "temperature", "top_p", "tools", "tool_choice")},
            CACHE_MARK: (CACHE_MARK,),
            "stop": ("stop_sequences",),
            "response_format": ("output_config", "format"),
            "reasoning_effort": ("output_config", "effort"),
        }
    )
    UNSENT = ("stream", "metadata", "service_tier", "anthropic_version", "thinking")
    MESSAGE_KEYS = ("system", "messages")

    @staticmethod
    def recognises(body: Json) -> bool:
        """Return whether a body has anything that only this API has. If not, it is read as a chat request."""
        blocks = [block for message in objects(body["messages"]) for block in objects(message.get("content"))]
        tools = objects(body.get("tools"))
        return (
            any(key in body for key in _OWN_KEYS)
            or ("thinking" in body and str(body.get("model")).startswith("claude"))  # other makers have that key too
            or any("input_schema" in tool or ("name" in tool and tool.get("type") != "function") for tool in tools)
            or any(block.get("type") in _OWN_BLOCKS for block in blocks)
        )

    @classmethod
    def objection(cls, request: Json) -> str | None:
        if request.get("reasoning_effort") not in _EFFORTS:
            return f"it has no effort {brief(request['reasoning_effort'])}"
        rest = list(itertools.dropwhile(is_system, request["messages"]))
        return None if rest and not any(map(is_system, rest)) else "its system text must come before its messages"

    def _as_chat(self, body: Json) -> Json:
        if body.get("thinking") not in (None, {"type": "disabled"}):
            raise self._cannot_measure('"thinking"')
        return super()._as_chat(body)

    def _setting(self, key: str, value: Any) -> Any:
        if key == "tools":
            return [self._function(tool) for tool in value]
        if key == "tool_choice":
            if value.get("disable_parallel_tool_use"):
                raise self._cannot_measure('"disable_parallel_tool_use"')
            named = {"type": "function", "function": only(value, "name")}
            return {"auto": "auto", "any": "required", "none": "none", "tool": named}[value["type"]]
        if key == "response_format":
            return {"type": "json_schema", "json_schema": {"name": "answer", "strict": True, "schema": value["schema"]}}
        return value

    def _setting_written(self, key: str, value: Any) -> Any:
        return {"type": "json_schema", "schema": value["json_schema"]["schema"]} if key == "response_format" else value

    def _function(self, tool: Json) -> Json:
        if "input_schema" not in tool:
            raise self._cannot_measure(f"the built-in tool {brief(tool['type'])}")
        details = {**only(tool, "name", "description", "strict"), "parameters": tool["input_schema"]}
        return {"type": "function", "function": details}

    def _messages(self, body: Json) -> list[Json]:
        messages = [message_of("system", [self._part(block)]) for block in _blocks(body.get("system") or [])]
        for message in body["messages"]:
            blocks = _blocks(message["content"])
            messages += [self._result(block) for block in blocks if block["type"] == "tool_result"]
            calls = [self._call(block) for block in blocks if block["type"] == "tool_use"]
            parts = [self._part(block) for block in blocks if block["type"] not in ("tool_use", "tool_result")]
            if parts or calls:
                messages.append({**message_of(message["role"], parts), **({"tool_calls": calls} if calls else {})})
        return messages

    def _part(self, block: Json) -> Json:
        if block["type"] == "text":
            return {"type": "text", "text": block["text"], **only(block, CACHE_MARK)}
        if block["type"] != "image" or (source := block["source"])["type"] not in ("url", "base64"):
            raise self._cannot_measure(f"a block of type {brief(block['type'])}")
        url = source["url"] if source["type"] == "url" else f"data:{source['media_type']};base64,{source['data']}"
        part = {"type": "image_url", "image_url": {"url": url}, **only(block, CACHE_MARK)}
        return self._remember_original(part, block)

    def _call(self, block: Json) -> Json:
        return self._remember_original(tool_call(block["id"], block["name"], strictjson.compact(block["input"])), block)

    def _result(self, block: Json) -> Json:
        parts = _blocks(block.get("content") or [])
        if any(part["type"] != "text" for part in parts):
            raise self._cannot_measure("a tool result that is not text")
        text = "\n".join(part["text"] for part in parts)
        result = {"role": "tool", "tool_call_id": block["tool_use_id"], "content": text, **only(block, CACHE_MARK)}
        return self._remember_original(result, block)

    def _messages_written(self, messages: list[Json]) -> Json:
        system = [block for message in filter(is_system, messages) for block in self._blocks_written(message)]
        turns = itertools.groupby(
            itertools.filterfalse(is_system, messages),
            lambda message: "assistant" if message["role"] == "assistant" else "user",
        )
        written = [
            {"role": role, "content": _plain([block for message in turn for block in self._blocks_written(message)])}
            for role, turn in turns
        ]
        return {"system": _plain(system) or None, "messages": written}

    def _blocks_written(self, message: Json) -> list[Json]:
        if message["role"] == "tool":
            return [self._original(message)]
        blocks = self._parts_written(message.get("content"), dict)
        blocks[-1:] = [{**block, **only(message, CACHE_MARK)} for block in blocks[-1:]]
        return [*blocks, *map(self._original, message.get("tool_calls", ()))]


def _blocks(content: Any) -> list[Json]:
    return [{"type": "text", "text": content}] if isinstance(content, str) else list(content)


def _plain(blocks: list[Json]) -> Any:
    return blocks[0]["text"] if len(blocks) == 1 and blocks[0].keys() == {"type", "text"} else blocks
