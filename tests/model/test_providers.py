"""Each server gets a request that its docs allow. The rules here are restated from those docs."""

import json
import os
import time
from unittest import mock

from fake_model import Http, completion
from fake_providers import pose_as
from support import LEFT, Case, forward

import cost
from mirrorbot.model import narrow_schema

OLD_CAP, NEW_CAP = "max_tokens", "max_completion_tokens"
ALL_FORMATS = (None, "json_object", "json_schema")
# A server's address, the reply formats that it takes, its names for the token limit (the "cap"), and whether it takes
# only "narrow" schemas: those with no keywords but NARROW_KEYWORDS, and no optional properties.
SERVERS = (
    ("https://api.x.ai/v1", ALL_FORMATS, (OLD_CAP, NEW_CAP), False),
    ("https://api.openai.com/v1", ALL_FORMATS, (NEW_CAP,), True),
    ("https://mine.openai.azure.com/openai/v1/", ALL_FORMATS, (NEW_CAP,), True),
    ("https://api.anthropic.com/v1", (None, "json_schema"), (OLD_CAP,), True),
    ("https://generativelanguage.googleapis.com/v1beta/openai", ALL_FORMATS[:2], (OLD_CAP, NEW_CAP), False),
    ("https://api.groq.com/openai/v1", ALL_FORMATS[:2], (NEW_CAP,), True),
    ("https://api.deepseek.com", ALL_FORMATS[:2], (OLD_CAP,), False),
    ("https://openrouter.ai/api/v1", ALL_FORMATS[:2], (OLD_CAP, NEW_CAP), False),
    ("http://127.0.0.1:11434/v1", ALL_FORMATS, (OLD_CAP,), False),
    ("http://127.0.0.1:8080/v1", ALL_FORMATS, (OLD_CAP, NEW_CAP), False),
    ("http://127.0.0.1:8000/v1", ALL_FORMATS, (OLD_CAP, NEW_CAP), False),
    ("http://localhost:1234/v1", (None, "json_schema"), (OLD_CAP,), False),
)
NARROW_KEYWORDS = {"type", "enum", "properties", "required", "additionalProperties", "items"}


class ProviderCase(Case):
    layers = "all"

    def setUp(self):
        super().setUp()
        self.pauses = self.patch(mock.patch("mirrorbot.model.client.time", monotonic=time.monotonic)).sleep
        os.environ["MIRROR_API_KEY"] = "key-0123456789"


class Requests(ProviderCase):
    def assert_narrow(self, schema):
        if "anyOf" in schema:
            self.assertEqual(list(schema), ["anyOf"])
        else:
            self.assertLessEqual(set(schema), NARROW_KEYWORDS)
        if schema.get("type") == "object":
            self.assertEqual((schema["required"], schema["additionalProperties"]), (list(schema["properties"]), False))
        for part in (*schema.get("anyOf", ()), *schema.get("properties", {}).values(), schema.get("items")):
            if part:
                self.assert_narrow(part)

    def test_proposals_definitions_and_the_optimizer_fit_each_server(self):
        original = self.write(
            "request.json", json.dumps({"model": "m", "messages": [{"role": "user", "content": "Hi"}]})
        )
        for address, formats, caps, is_narrow in SERVERS:
            with self.subTest(address=address):
                self.new_home()
                self.model.requests.clear()
                pose_as(self, address)
                self.ok("task", "Go.")
                self.propose({"cmd": "spin"}, {"name": "spin", "steps": [LEFT]})
                self.model.will_say("Hello", {caps[0]: 5}, "Hello")
                self.run_main(cost.main, ["propose", original], {})
                self.assertEqual(len(self.model.requests), 5)
                marks = ["session_id"] if "openrouter" in address else []
                for body in (request.body for request in self.model.requests):
                    shape = body.get("response_format", {})
                    self.assertIn(shape.get("type"), formats)
                    self.assertLessEqual(set(body), {"model", "messages", "response_format", *caps, *marks})
                    if shape.get("type") == "json_object":
                        self.assertIn("JSON", body["messages"][0]["content"])
                    if is_narrow and "json_schema" in shape:
                        self.assertEqual(
                            (shape["json_schema"]["strict"], shape["json_schema"]["schema"]["type"]), (True, "object")
                        )
                        self.assert_narrow(shape["json_schema"]["schema"])

    def test_the_reply_format_depends_on_the_server_unless_it_is_set(self):
        def format_under(**env):
            return self.bot(env={**os.environ, **env}).request().get("response_format", {}).get("type")

        self.assertEqual(format_under(), "json_schema")
        self.assertIsNone(format_under(MIRROR_FORMAT="TEXT"))
        pose_as(self, "https://api.x.ai/v1")
        self.assertEqual(format_under(), "json_object")

    def test_a_wrapped_reply_is_read_only_where_it_was_asked_for(self):
        self.assertEqual(self.try_propose({"command": forward(2)}).code, 3)
        pose_as(self, "https://api.openai.com/v1")
        os.environ["MIRROR_FORMAT"] = "schema"
        self.assertEqual(self.try_propose({"command": forward(2), "also": 1}).code, 3)
        self.assertEqual(self.propose({"command": forward(2)})["command"], forward(2))
        self.assert_narrow(self.model.last["response_format"]["json_schema"]["schema"])

    def test_an_open_object_or_an_optional_property_has_no_narrow_schema(self):
        for member in ({"type": "object"}, {"type": "object", "properties": {"optional": {"type": "string"}}}, {}):
            self.assertIsNone(narrow_schema.of({"type": "object", "properties": {"a": member}, "required": ["a"]}))

    def test_an_older_azure_address_is_pointed_to_the_v1_route(self):
        for path in (
            "/openai/deployments/mine/chat/completions?api-version=2024-10-21",
            "/openai/deployments/mine",
            "",
        ):
            pose_as(self, f"https://mine.openai.azure.com{path}")
            self.assert_fails(self.cli("propose"), 2, "https://mine.openai.azure.com/openai/v1", "deployment")

    def test_a_gateway_that_wants_the_other_name_for_the_token_limit(self):
        complaint = "Unsupported parameter: 'max_tokens' is not supported with this model. Use 'max_completion_tokens'"
        self.model.default = lambda body: Http(400, {"error": {"message": complaint}}) if OLD_CAP in body else LEFT
        self.assert_fails(self.cli("propose"), 1, "MIRROR_CAP_NAME")
        self.assert_fails(self.cli("propose", MIRROR_CAP_NAME="tokens"), 2, NEW_CAP)
        self.ok("propose", MIRROR_CAP_NAME=NEW_CAP)

    def test_a_token_limit_that_is_too_large_is_named(self):
        too_large = Http(400, {"error": "max_tokens is too large: 100000. This model supports at most 16384"})
        self.assert_fails(self.try_propose(too_large), 1, "lower MIRROR_MAX_TOKENS")

    def test_a_placeholder_key_is_not_masked(self):
        self.propose(LEFT, MIRROR_API_KEY="my-own-model", MIRROR_MODEL="my-own-model")
        self.assertEqual(self.model.last["model"], "my-own-model")


class Responses(ProviderCase):
    def test_text_parts_are_the_reply(self):
        thinking = {"type": "thinking", "thinking": [{"type": "text", "text": '{"cmd":"right"}'}]}
        parts = [thinking, {"type": "text", "text": '{"cmd":'}, {"type": "text", "text": '"left"}'}]
        self.assert_fails(self.try_propose(completion([thinking])), 3, "empty")
        self.assertEqual(self.propose(completion(parts))["command"], LEFT)

    def test_an_answer_in_the_reasoning_is_refused_with_its_remedy(self):
        ran = self.try_propose(completion("", reasoning_content=json.dumps(LEFT)))
        self.assert_fails(ran, 3, "MIRROR_FORMAT=text")

    def test_geminis_quotas(self):
        def exceeded(quota, more=""):
            message = f"You exceeded your current quota, please check your plan and billing details. {more}"
            return Http(429, [{"error": {"message": message, "details": [{"violations": [{"quotaId": quota}]}]}}])

        self.assert_fails(self.try_propose(exceeded("RequestsPerDayPerModel", "Please retry in 2s")), 1, "tomorrow")
        self.assert_fails(self.try_propose(exceeded("RequestsPerMinute", "limit: 0\nPlease retry in 2s")), 1, "zero")
        self.propose(exceeded("RequestsPerMinute"), exceeded("RequestsPerMinute", "Please retry in 20.04s."), LEFT)
        self.assertEqual((len(self.model.requests), self.pauses.call_args), (5, mock.call(20.04)))

    def test_a_prompt_that_the_server_cut_short_gives_a_warning(self):
        for counted, warns in ((2048, True), (4096, True), (27, True), (5200, False), (0, False)):
            usage = {"prompt_tokens": counted, "completion_tokens": 5}
            ran = self.try_propose(completion(LEFT, usage), MIRROR_GOAL="go left and then stop " * 1200)
            self.assertEqual((ran.code, "OLLAMA_CONTEXT_LENGTH" in ran.err), (0, warns), counted)
            self.ok("deny")
