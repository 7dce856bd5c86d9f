"""Our requests against the types of OpenAI's and Anthropic's SDKs, and their stream parsers beside ours."""

import collections.abc
import json
import random
import types
import typing

import anthropic
import live_support  # noqa: F401  # it puts the other helpers on the path
import openai
import typing_extensions
from anthropic.types.message_create_params import MessageCreateParamsStreaming
from fake_providers import PNG, Provider, Says, WithProviders, as_bytes, calls, streaming
from folder_support import FolderCase
from openai.lib.streaming.chat import ChatCompletionStreamState
from openai.types.chat.completion_create_params import CompletionCreateParamsStreaming
from openai.types.responses.response_create_params import ResponseCreateParamsStreaming
from support import Case

from mirrorbot.lib.settings import Settings
from mirrorbot.model.client import Client

TYPES = {
    "/v1/chat/completions": CompletionCreateParamsStreaming,
    "/v1/responses": ResponseCreateParamsStreaming,
    "/v1/messages": MessageCreateParamsStreaming,
}
WORDS = ["plain", "é", "✓", "😀", '"', "\\", "\n", "\r\n", "\u2028", "data: x", " ", "{", "<b>"]


def mismatch(value, kind, path="body"):
    """Return why a value does not match an SDK's type, or None. Unlike pydantic, it also finds unknown keys."""
    origin, members = typing.get_origin(kind), typing.get_args(kind)
    if isinstance(kind, typing_extensions.TypeAliasType):
        return mismatch(value, kind.__value__, path)
    if origin in (typing.Union, types.UnionType):
        reasons = [mismatch(value, each, path) for each in members]
        return max(reasons, key=lambda reason: reason.partition(" ")[0].count(".")) if all(reasons) else None
    if origin in (typing.Required, typing.NotRequired, typing.Annotated):
        return mismatch(value, members[0], path)
    if origin is typing.Literal:
        return None if value in members else f"{path} is not one of {members}"
    if typing_extensions.is_typeddict(kind) and isinstance(value, dict):
        fields = typing.get_type_hints(kind, include_extras=True)
        required = {name for name, each in fields.items() if typing.get_origin(each) is typing.Required}
        if odd := (value.keys() - fields.keys()) | (required - value.keys()):
            return f"{path} has or lacks {odd}"
        return next(filter(None, (mismatch(value[key], fields[key], f"{path}.{key}") for key in value)), None)
    if origin is dict and isinstance(value, dict):
        return next(filter(None, (mismatch(value[key], members[1], f"{path}.{key}") for key in value)), None)
    if origin and origin is not dict and issubclass(origin, collections.abc.Iterable | openai._types.SequenceNotStr):
        if isinstance(value, list):
            return next(
                filter(None, (mismatch(each, members[0], f"{path}.{at}") for at, each in enumerate(value))), None
            )
    elif kind in (object, str, int, bool, float, type(None)) and isinstance(
        value, int | float if kind is float else kind
    ):
        return None
    return f"{path} is not {kind}"


class Requests(WithProviders, FolderCase):
    layers = "all"

    def test_every_request_of_a_task_is_of_the_sdks_type(self):
        self.add_layer(f'from mirrorbot import command\n@command\ndef photo() -> bytes:\n "Shoot."\n return {PNG!r}')
        picture = self.put("a.png", PNG)
        for name, route in (
            ("openai", "responses"),
            ("xai", "responses"),
            ("anthropic", "messages"),
            ("openai", "chat"),
        ):
            self.use(name)
            self.provider.route = "chat/completions" if route == "chat" else route
            env = {"MIRROR_API": route, "MIRROR_REASONING": "low"}
            self.ok("task", "Go on.")
            for reply, decision in (
                (calls(("file_list", {}), ("photo", {}), text="First a look."), "approve"),
                (calls(("file_delete", {"path": "a.png"})), "deny"),
                (calls(("file_read", "{broken")), "status"),
                (Says("That is all."), "status"),
            ):
                self.assertIn(self.says(reply, **env).code, (0, 3))
                self.ok(decision)
            self.ok("deny")
            self.provider.script += [Says('{"cmd":"left"}'), Says("A dot.")]
            self.ok("propose", **env, MIRROR_FORMAT="schema", MIRROR_ROBOT="on")
            self.ok("prompt", "What?", "--include", picture, "--mode", "assistant", "--fresh", **env)
        self.assertEqual({request.path for request in self.model.requests}, set(TYPES))
        for request in self.model.requests:
            self.assertIsNone(mismatch(json.loads(request.data), TYPES[request.path]), request.path)
            self.assertIn("odd", mismatch({**json.loads(request.data), "odd": 1}, TYPES[request.path]))


def by_openai_chat(url):
    state = ChatCompletionStreamState()
    with openai.OpenAI(base_url=url, api_key="none") as client:
        for chunk in client.chat.completions.create(model="m", messages=[], stream=True):
            state.handle_chunk(chunk)
    whole = state.get_final_completion()
    message = whole.choices[0].message
    made = [(each.id, each.function.name, json.loads(each.function.arguments)) for each in message.tool_calls or ()]
    return message.content or "", made, whole.usage.total_tokens


def by_openai_responses(url):
    with openai.OpenAI(base_url=url, api_key="none") as client, client.responses.stream(model="m", input="") as stream:
        whole = stream.get_final_response()
    made = [
        (each.call_id, each.name, json.loads(each.arguments)) for each in whole.output if each.type == "function_call"
    ]
    return whole.output_text, made, whole.usage.total_tokens


def by_anthropic(url):
    client = anthropic.Anthropic(base_url=url.removesuffix("/v1"), api_key="none")
    with client, client.messages.stream(model="m", messages=[], max_tokens=1) as stream:
        whole = stream.get_final_message()
    made = [(each.id, each.name, each.input) for each in whole.content if each.type == "tool_use"]
    total = whole.usage.input_tokens + whole.usage.cache_read_input_tokens + whole.usage.output_tokens
    return "".join(each.text for each in whole.content if each.type == "text"), made, total


class Streams(Case):
    def test_both_parsers_read_the_same_from_streams_that_are_cut_at_random(self):
        chance = random.Random(7)

        def words():
            return "".join(chance.choices(WORDS, k=chance.choice([0, 1, 12])))

        for route, theirs in (("chat", by_openai_chat), ("responses", by_openai_responses), ("messages", by_anthropic)):
            provider = Provider({"chat": "any", "responses": "openai", "messages": "anthropic"}[route], self.model)
            client = Client(Settings({"MIRROR_BASE_URL": self.model.url, "MIRROR_API": route}))
            for _ in range(100):
                made = [
                    (f"tool_{each}", {words(): [words(), each]} if each else {}) for each in range(chance.randrange(4))
                ]
                data, shown = as_bytes(provider.events(Says(words(), made, words()), "seal")), []
                self.model.will_say(streaming(data, chance), streaming(data, chance))
                reply = client.send({"model": "m", "messages": []}, on_text=shown.append)
                read = [(each["id"], each["name"], json.loads(each["arguments"])) for each in reply.calls]
                self.assertEqual((reply.message["content"], read, reply.usage["total"]), theirs(self.model.url))
                self.assertEqual("".join(shown), reply.message["content"])
