"""Mocks of the hosted providers. Each streams its replies and rejects bad requests as its documentation says."""

import base64
import hashlib
import json
import os
import random
import re
from itertools import pairwise, takewhile
from typing import NamedTuple
from unittest import mock
from urllib.parse import urlsplit

from fake_model import Http, Raw
from support import Case

ROUTES = {"xai": "responses", "openai": "responses", "anthropic": "messages"}
PROVIDERS = (*ROUTES, "gemini", "openrouter", "groq", "deepseek")
KEY = "key-of-the-provider-0123456789"
PNG = base64.b64decode("iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAAAAAA6fptVAAAACklEQVR4nGNgAAAAAgABSK+kcQAAAABJRU5ErkJggg==")
UNSIGNED = base64.b64encode(b"skip_thought_signature_validator").decode()


class Says(NamedTuple):
    """One scripted reply. A call is a name and its arguments, which may be broken text."""

    text: str = ""
    calls: tuple = ()
    thought: str = "let me think"
    is_cut_off: bool = False


def calls(*made, text=""):
    return Says(text, made)


def digest(*parts):
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:24]


def random_pieces(text, chance):
    cuts = sorted(chance.sample(range(len(text) + 1), min(3, len(text))))
    return [text[start:end] for start, end in pairwise([0, *cuts, len(text)]) if start < end]


def as_text(arguments):
    return arguments if isinstance(arguments, str) else json.dumps(arguments, ensure_ascii=False)


def chat_events(says, ids, signature, chance, provider="openai"):
    thoughts = random_pieces(says.thought, chance)
    detail = {"type": "reasoning.text", "index": 0}
    deltas = [{"role": "assistant"}]
    if provider == "openrouter":
        deltas += [{"reasoning_details": [{**detail, "text": each}]} for each in thoughts]
        deltas += [{"reasoning_details": [{**detail, "signature": signature}]}]
    elif provider in ("deepseek", "groq"):
        deltas += [{"reasoning" if provider == "groq" else "reasoning_content": each} for each in thoughts]
    deltas += [{"content": each} for each in random_pieces(says.text, chance)]
    for index, (id, (name, arguments)) in enumerate(zip(ids, says.calls, strict=True)):
        opening = {"id": id, "type": "function", "function": {"name": name, "arguments": ""}}
        if provider == "gemini":  # no index, each call whole, and a signature in a delta of its own
            deltas += [{"tool_calls": [{**opening, "function": {"name": name, "arguments": as_text(arguments)}}]}]
            if index == 0:
                deltas += [{"tool_calls": [{"extra_content": {"google": {"thought_signature": signature}}}]}]
            continue
        deltas += [{"tool_calls": [{"index": index, **opening}]}]
        for each in random_pieces(as_text(arguments), chance):
            deltas += [{"tool_calls": [{"index": index, "function": {"arguments": each}}]}]
    ending = "length" if says.is_cut_off else "tool_calls" if says.calls and provider != "gemini" else "stop"
    choices = [[{"index": 0, "delta": delta, "finish_reason": None}] for delta in deltas]
    choices += [[{"index": 0, "delta": {}, "finish_reason": ending}]]
    usage = {"prompt_tokens": 9000, "completion_tokens": 100, "total_tokens": 9100}
    usage["prompt_tokens_details"] = {"cached_tokens": 8000}
    last = {"choices": [], **({"x_groq": {"usage": usage}} if provider == "groq" else {"usage": usage})}
    chunk = {"id": "c", "object": "chat.completion.chunk", "created": 1, "model": "m"}
    return [{**chunk, **each} for each in (*({"choices": each} for each in choices), last)]


def responses_events(says, ids, signature, chance):
    items = [{"type": "reasoning", "id": f"rs_{signature}", "summary": [], "encrypted_content": signature}]
    if says.text:
        content = [{"type": "output_text", "text": says.text, "annotations": []}]
        items += [
            {
                "type": "message",
                "id": f"msg_{signature}",
                "role": "assistant",
                "status": "completed",
                "content": content,
            }
        ]
    for id, (name, arguments) in zip(ids, says.calls, strict=True):
        items += [
            {"type": "function_call", "id": f"fc_{id}", "call_id": id, "name": name, "arguments": as_text(arguments)}
        ]
    response = {"id": "r", "object": "response", "created_at": 1, "model": "m", "status": "in_progress", "output": []}
    events = [{"type": "response.created", "response": response}]
    for index, item in enumerate(items):
        at = {"output_index": index, "item_id": item["id"]}
        empty = {key: value[:0] for key, value in item.items() if key in ("content", "arguments", "encrypted_content")}
        events += [{"type": "response.output_item.added", **at, "item": {**item, **empty}}]
        if item["type"] == "message":
            at["content_index"] = 0
            events += [{"type": "response.content_part.added", **at, "part": {**item["content"][0], "text": ""}}]
            deltas = random_pieces(says.text, chance)
            events += [{"type": "response.output_text.delta", **at, "delta": each, "logprobs": []} for each in deltas]
        for each in random_pieces(item.get("arguments", ""), chance):
            events += [{"type": "response.function_call_arguments.delta", **at, "delta": each}]
        events += [{"type": "response.output_item.done", **at, "item": item}]
    status = "incomplete" if says.is_cut_off else "completed"
    usage = {"input_tokens": 9000, "output_tokens": 100, "total_tokens": 9100}
    usage.update(input_tokens_details={"cached_tokens": 8000}, output_tokens_details={"reasoning_tokens": 60})
    details = {"reason": "max_output_tokens"} if says.is_cut_off else None
    whole = {
        **response,
        "status": status,
        "output": items,
        "usage": usage,
        "incomplete_details": details,
        "error": None,
    }
    events += [{"type": f"response.{status}", "response": whole}]
    return [{**event, "sequence_number": number} for number, event in enumerate(events)]


def messages_events(says, ids, signature, chance):
    def deltas(kind, key, text):
        return [{"type": f"{kind}_delta", key: each} for each in random_pieces(text, chance)]

    thinking = [*deltas("thinking", "thinking", says.thought), {"type": "signature_delta", "signature": signature}]
    blocks = [({"type": "thinking", "thinking": "", "signature": ""}, thinking)]
    blocks += [({"type": "text", "text": ""}, deltas("text", "text", says.text))] if says.text else []
    for id, (name, arguments) in zip(ids, says.calls, strict=True):
        written = deltas("input_json", "partial_json", as_text(arguments) if arguments else "")
        nothing = {"type": "input_json_delta", "partial_json": ""}
        blocks += [({"type": "tool_use", "id": id, "name": name, "input": {}}, [nothing, *written])]
    usage = {
        "input_tokens": 1000,
        "cache_read_input_tokens": 8000,
        "cache_creation_input_tokens": 0,
        "output_tokens": 1,
    }
    message = {"id": "m", "type": "message", "role": "assistant", "model": "m", "content": [], "usage": usage}
    events = [{"type": "message_start", "message": {**message, "stop_reason": None}}, {"type": "ping"}]
    for index, (block, changes) in enumerate(blocks):
        events += [{"type": "content_block_start", "index": index, "content_block": block}]
        events += [{"type": "content_block_delta", "index": index, "delta": each} for each in changes]
        events += [{"type": "content_block_stop", "index": index}]
    ending = "max_tokens" if says.is_cut_off else "tool_use" if says.calls else "end_turn"
    last = {"type": "message_delta", "delta": {"stop_reason": ending}, "usage": {"output_tokens": 100}}
    return [*events, last, {"type": "message_stop"}]


def as_bytes(events):
    named = [(f"event: {each['type']}\n" if "type" in each else "", as_text(each)) for each in events]
    end_mark = "data: [DONE]\n\n" if "object" in events[-1] else ""
    return ("".join(f"{name}data: {data}\n\n" for name, data in named) + end_mark).encode()


def streaming(data, chance):
    """A response that comes in pieces, cut anywhere, even inside a character."""

    def act(handler):
        handler.wfile.write(b"HTTP/1.0 200 OK\r\nContent-Type: text/event-stream\r\n\r\n")
        for piece in random_pieces(data, chance):
            handler.wfile.write(piece)

    return Raw(act)


class Rejected(Exception):
    pass


def require(condition, complaint):
    if not condition:
        raise Rejected(complaint)


def without_cache_control(value):
    if isinstance(value, dict):
        return {key: without_cache_control(member) for key, member in value.items() if key != "cache_control"}
    return list(map(without_cache_control, value)) if isinstance(value, list) else value


class Provider:
    """Use it as a FakeModel's `default`. A reply in its `script` is a Says, an Http or a Raw.

    The reasoning of each reply is signed with a digest of the request, by which it is checked when it comes back.
    """

    def __init__(self, name, model):
        self.name, self._model, self.route = name, model, ROUTES.get(name, "chat/completions")
        self.script, self.chance, self.sees_images = [], random.Random(name), name != "deepseek"
        self.echoed = 0
        """How many of its own pieces of reasoning came back in the latest request."""
        self._thoughts, self._count = {}, 0

    def __call__(self, body):
        request, self.echoed = self._model.requests[-1], 0
        try:
            require(request.path == f"/v1/{self.route}", f"no route {request.path}")
            header, value = ("x-api-key", KEY) if self.name == "anthropic" else ("Authorization", f"Bearer {KEY}")
            require(request.headers[header] == value and json.loads(request.data)["stream"], "no key, or no stream")
            require(self.sees_images or "image/png" not in json.dumps(body), "this model does not support image input")
            self._check_the_tools([tool.get("function", tool) for tool in body.get("tools", ())])
            check = {"responses": self._check_responses, "messages": self._check_messages}.get(self.route)
            signature = (check or self._check_chat)(body, request.headers)
        except Rejected as error:
            return Http(400, {"error": {"message": str(error)}})
        return self.reply(self.script.pop(0), signature)

    def reply(self, says, signature):
        if not isinstance(says, Says):
            return says
        return streaming(as_bytes(self.events(says, signature)), self.chance)

    def events(self, says, signature):
        self._count += 1
        self._thoughts[signature] = says.thought
        form = {"gemini": "function.call:{}", "anthropic": "toolu_{}"}.get(self.name, "call_{}")
        ids = [form.format(f"{self.name}{self._count}_{number}") for number in range(len(says.calls))]
        if self.route == "chat/completions":
            return chat_events(says, ids, signature, self.chance, self.name)
        return (responses_events if self.route == "responses" else messages_events)(says, ids, signature, self.chance)

    def _check_the_tools(self, tools):
        names = [tool["name"] for tool in tools]
        require(all(re.fullmatch(r"[A-Za-z_][A-Za-z0-9_-]{0,63}", name) for name in names), "a tool's name is invalid")
        require(len(set(names)) == len(names) <= 128, "tool names must be unique, and at most 128")
        for schema in (tool.get("parameters") or tool["input_schema"] for tool in tools):
            require(schema["type"] == "object" and not schema.keys() & {"anyOf", "oneOf", "allOf"}, "a bad schema")

    def _check_the_results(self, sequence):
        """Each entry is ("call", ID), ("result", ID), or anything else."""
        waiting, seen, previous = set(), set(), None
        for kind, id in sequence:
            require(not waiting or kind == "result" or kind == previous == "call", "a call has no result")
            require(kind != "result" or id in waiting, "a result has no call")
            require(kind != "call" or id not in seen, "the IDs of calls must be unique")
            require(kind != "call" or self.name == "gemini" or re.fullmatch(r"[\w-]{1,40}", id), "a bad ID")
            if kind == "call":
                waiting.add(id)
            else:
                waiting.discard(id)
            seen, previous = seen | {id}, kind
        require(not waiting, "a call has no result")

    def _check_chat(self, body, headers):
        sequence, own = [], {"deepseek": "reasoning_content", "groq": "reasoning", "openrouter": "reasoning_details"}
        for message in body["messages"]:
            known = {"role", "content", "tool_calls", "tool_call_id", own.get(self.name)}
            require(message.keys() <= known, f"unknown fields: {message.keys() - known}")
            require(message["role"] == "user" or isinstance(message["content"], str), "only a user sends parts")
            made = message.get("tool_calls", ())
            sequence += [("result" if message["role"] == "tool" else "other", message.get("tool_call_id"))]
            sequence += [("call", call["id"]) for call in made]
            require(all(isinstance(json.loads(call["function"]["arguments"]), dict) for call in made), "bad arguments")
            if message["role"] == "assistant":
                self._check_the_returned_reasoning(message, made)
        self._check_the_results(sequence)
        return digest(body["messages"])

    def _check_the_returned_reasoning(self, message, made):
        signature = made and made[0].get("extra_content", {}).get("google", {}).get("thought_signature")
        require(not made or (signature in (*self._thoughts, UNSIGNED)) == (self.name == "gemini"), "thought_signature")
        require(self.name != "deepseek" or "reasoning_content" in message, "reasoning_content must be passed back")
        details = message.get("reasoning_details", ())
        require(all(self._thoughts.get(each.get("signature")) == each["text"] for each in details), "a bad signature")
        thought = message.get("reasoning_content") or message.get("reasoning")
        self.echoed += bool(
            details or (signature and signature in self._thoughts) or thought in self._thoughts.values()
        )

    def _check_responses(self, body, headers):
        require(body["store"] is False and "messages" not in body and "max_tokens" not in body, "unknown parameters")
        require(all(tool["strict"] is False for tool in body.get("tools", ())), "a strict schema has optional keys")
        items, kinds = body["input"], {"function_call": "call", "function_call_output": "result"}
        self._check_the_results((kinds.get(item["type"]), item.get("call_id")) for item in items)
        for at, item in enumerate(items):
            before = list(takewhile(lambda each: "id" in each, reversed(items[: at + 1])))
            require(not before or before[-1]["type"] == "reasoning", "an item came without its reasoning")
            if item["type"] == "reasoning":
                require(item["encrypted_content"] == digest(self.name, body.get("tools"), items[:at]), "cannot decrypt")
                self.echoed += 1
        return digest(self.name, body.get("tools"), items)

    def _check_messages(self, body, headers):
        require(headers["anthropic-version"] and not headers["Authorization"] and body["max_tokens"], "a bad request")
        require(json.dumps(body).count('"cache_control"') <= 4, "at most 4 blocks with cache_control")
        body, sequence = without_cache_control(body), []
        start, messages = (body["model"], body.get("system"), body.get("tools")), body["messages"]
        require(
            [each["role"] for each in messages] == (["user", "assistant"] * len(messages))[: len(messages)], "roles"
        )
        require(messages[-1]["role"] == "user", "this model does not take a prefilled reply")
        for at, message in enumerate(messages):
            for block in message["content"]:
                kind = {"tool_use": "call", "tool_result": "result"}.get(block["type"])
                sequence.append((kind, block.get("id") or block.get("tool_use_id")))
                require(block["type"] != "text" or block["text"].strip(), "text content blocks must be non-empty")
                require(kind != "call" or isinstance(block["input"], dict), "input must be an object")
                require(not (block.get("is_error") and "image" in str(block)), "all content must be text if is_error")
                if block["type"] == "thinking":
                    require(block["signature"] == digest(start, messages[:at]), "bound to a different conversation")
                    require(block["thinking"] == self._thoughts[block["signature"]], "thinking was altered")
                    self.echoed += 1
        self._check_the_results(sequence)
        return digest(start, messages)


def pose_as(case, address):
    """Make the product take the test's own server for the one at `address`.

    MIRROR_BASE_URL stays on loopback, and so does every request. Only the code that works out the provider, and which
    key it may get, sees the scheme, host and port of `address`.
    """
    parts = urlsplit(address)
    ours, theirs = case.model.url.removesuffix("/v1"), f"{parts.scheme}://{parts.netloc}"
    for module in ("mirrorbot.lib.providers", "mirrorbot.model.endpoint"):
        case.patch(mock.patch(f"{module}.urlsplit", lambda url: urlsplit(url.replace(ours, theirs))))
    # A request for a hosted provider would otherwise go through the system's proxy.
    os.environ.update(MIRROR_BASE_URL=ours + address.removeprefix(theirs), no_proxy="*")


class WithProviders(Case):
    def use(self, name):
        """Switch to a provider, as a person would."""
        known = vars(self).setdefault("providers", {})
        self.provider = self.model.default = known.setdefault(name, Provider(name, self.model))
        os.environ.update({"MIRROR_PROVIDER": name, f"{name.upper()}_API_KEY": KEY})

    def says(self, *replies, **env):
        """Script the provider's replies, run `propose`, and return its exit code and output."""
        self.provider.script += replies
        return self.cli("propose", "--json", **env)

    def proposes(self, *replies, **env):
        """Like `says`, but it must succeed. Return the pending item."""
        ran = self.says(*replies, **env)
        self.assertEqual(ran.code, 0, ran.err)
        return ran.json["pending"]

    def does(self, reply, *flags):
        """Propose a reply and approve it. Return the JSON report of the approval."""
        self.proposes(reply)
        return self.cli("approve", "--json", *flags).json

    def sent(self, number=-1):
        """A request's conversation, as the list of its smallest parts."""
        body = self.model.requests[number].body
        if self.model.requests[number].path.endswith("/messages"):
            return [[each["role"], block] for each in body["messages"] for block in each["content"]]
        return body.get("input") or body["messages"]

    def results(self):
        """The results that the next request would give, in the chat form."""
        return [each["content"] for each in self.bot().request()["messages"] if each["role"] == "tool"]
