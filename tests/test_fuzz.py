"""Each of our parsers is given seeded random input, and must return a value or raise one of its own errors."""

import json
import os
import random
import shutil
from functools import partial
from unittest import mock

import fuzz_targets
from support import LEFT, ROOT, Case, forward, thorough

from layers.api_cost.proving import answers
from layers.api_cost.reading import workload
from layers.api_cost.searching import candidates
from layers.device import wire
from layers.tools import calling, config, masking, rpc, schemas, signatures, trust
from mirrorbot.lib import errors, schema
from mirrorbot.model import api_errors, replies
from mirrorbot.model.replies import Reply
from mirrorbot.plugin import command_schemas
from mirrorbot.robot.moves import MOVES

ROUNDS = int(os.environ.get("FUZZ_ROUNDS", 150))
ATOMS = (None, True, False, 0, -1, 3, 2.5, 10**30, "", "cmd", "forward", "#", "\0", "\ud800", "{{input}}", [], {}, [[]])
PIECES = (*"{}[]\",:\\'\n\r\t #S.$(", "\0", "\ufeff", "NaN", "1e999", "//", "/*", "\\u", "<<EOF\n", "-d ", "[" * 70)
CHAT = {"model": "m", "messages": [{"role": "user", "content": [{"type": "text", "text": "a b: c"}]}]}
TOOL_SCHEMA = {
    "type": "object",
    "properties": {
        "a": {"anyOf": [{"type": "string", "pattern": "a", "maxLength": 3}, {"$ref": "#/$defs/b"}]},
        "c": {"type": "array", "items": {"enum": [1]}, "prefixItems": [{"multipleOf": 2}], "uniqueItems": True},
    },
    "required": ["a"],
    "$defs": {"b": {"type": "object", "properties": {"d": {"minimum": 1, "not": {"const": 2}}}}},
}


class Fuzz(Case):
    def setUp(self):
        super().setUp()
        self.chance = random.Random(self.id())

    def mutated(self, value):
        """The value with one part swapped, dropped or added."""
        if not (isinstance(value, dict | list) and value) or self.chance.random() < 0.15:
            return self.chance.choice(ATOMS)
        copy = value.copy()
        key = self.chance.choice(list(copy) if isinstance(copy, dict) else range(len(copy)))
        how = self.chance.random()
        if how < 0.1:
            del copy[key]
        elif how < 0.2 and isinstance(copy, dict):
            copy[str(self.chance.choice(ATOMS))] = self.chance.choice(ATOMS)
        else:
            copy[key] = self.mutated(copy[key])
        return copy

    def corrupted(self, text):
        """The text with up to three pieces inserted or overwritten."""
        for _ in range(self.chance.randint(1, 3)):
            at = self.chance.randint(0, len(text))
            text = text[:at] + self.chance.choice(PIECES) + text[at + self.chance.choice((0, 0, 1, 5, 999)) :]
        return text

    def broken_json(self, value, wrap=lambda text: text):
        for _ in range(ROUNDS):
            yield wrap(json.dumps(self.mutated(value)))
            yield self.corrupted(wrap(json.dumps(value)))

    def assert_reads_or_refuses(self, parse, samples, *refusals, must_refuse=True):
        """Both outcomes must occur, or the generator proves nothing."""
        outcomes = set()
        for sample in samples:
            try:
                parse(sample)
                outcomes.add("read")
            except errors.Broken as error:
                self.fail(f"{sample!r}: {error}")
            except (errors.MirrorError, *refusals) as error:
                self.assertTrue(str(error), sample)
                outcomes.add("refused")
            except Exception as error:
                self.fail(f"{sample!r}: {error!r}")
        self.assertEqual(outcomes, {"read", "refused"} if must_refuse else {"read"})

    def through_file(self, path, read):
        def parse(text):
            path.write_bytes(text.encode(errors="surrogatepass"))
            return read()

        return parse

    def test_replies(self):
        def parse(text):
            command_schemas.validate(command := replies.one_object(text), MOVES)
            self.assertIn(command, [forward(1), forward(2), forward(3)])

        self.assert_reads_or_refuses(parse, self.broken_json(forward(2)))

    def test_responses(self):
        message = {"content": '{"a":[1]}', "tool_calls": [], "function_call": None}
        usage = {"prompt_tokens": 1, "completion_tokens": 1, "completion_tokens_details": {"reasoning_tokens": 1}}
        valid = {"choices": [{"message": message, "finish_reason": "stop"}], "usage": usage, "error": None}

        def parse(response):
            api_errors.complaint_in(response)
            reply = Reply.of(response if isinstance(response, dict) else {})
            answers.agree(answers.Answer.of(reply), answers.Answer.of(Reply.of(valid)))
            reply.text()

        self.assert_reads_or_refuses(parse, (self.mutated(self.mutated(valid)) for _ in range(4 * ROUNDS)))

    def test_streams_tables_documents_and_ignore_rules(self):
        def changed(data):
            at = self.chance.randrange(len(data))
            with_other_bytes = data[:at] + self.chance.choice(PIECES).encode() + data[at + 1 :]
            return self.chance.choice([with_other_bytes, fuzz_targets.with_another_value(data, self.chance)])

        for name, (parse, seeds) in fuzz_targets.targets().items():
            samples = [*seeds, *(changed(changed(self.chance.choice(seeds))) for _ in range(ROUNDS))]
            with self.subTest(name):
                self.assert_reads_or_refuses(partial(parse, folder=self.folder), samples, must_refuse=name != "ignore")

    def test_functions(self):
        os.environ["MIRROR_LAYERS"] = "functions"
        saved = {"format": 1, "functions": {"a": {"steps": [forward(), LEFT], "repeat": 2}}}
        self.assert_reads_or_refuses(
            self.through_file(self.home / "functions.json", self.bot().request), self.broken_json(saved)
        )

    @thorough
    def test_a_state_of_format_1(self):
        def migrate():
            shutil.rmtree(self.home / ".mirror", ignore_errors=True)
            self.bot().scene()
            self.bot().log()
            self.bot().deny()

        saved = json.loads((ROOT / "tests/homes/v0.16.1/state.json").read_text())
        self.assert_reads_or_refuses(self.through_file(self.home / "state.json", migrate), self.broken_json(saved))

    def test_maps(self):
        os.environ.update(MIRROR_LAYERS="hidden_grid", MIRROR_MAP=str(path := self.folder / "plan.map"))
        self.assert_reads_or_refuses(
            self.through_file(path, self.bot().request), (self.corrupted("..#\n.S.\n#") for _ in range(ROUNDS))
        )

    def test_request_files(self):
        path, line = self.folder / "request.txt", json.dumps(CHAT)
        inputs = str(self.write("inputs.txt", "a\nb"))
        for wrap in (str, "curl x -d '{}'".format, "POST x\n\n{}".format, lambda text: f"{line}\n{text}\n{line}"):
            self.assert_reads_or_refuses(
                self.through_file(path, lambda: workload.load(str(path), None, None, 5)), self.broken_json(CHAT, wrap)
            )
        self.assert_reads_or_refuses(
            self.through_file(path, lambda: workload.load(str(path), inputs, None, 5)), self.broken_json(CHAT)
        )

    def test_requests_in_other_forms(self):
        path, call = self.folder / "request.json", {"type": "tool_use", "id": "1", "name": "f", "input": {}}
        tool = {"type": "function", "name": "f", "input_schema": {}}
        said = [{"role": "user", "content": [{"type": "input_text", "text": "hi"}]}]
        for body in (
            {"instructions": "a", "input": said, "tools": [tool], "text": {"format": {"type": "json_schema"}}},
            {"system": "a", "messages": [{"role": "assistant", "content": [call]}], "tool_choice": {"type": "any"}},
            {"requests": [{"params": CHAT}, {"params": CHAT}]},
        ):
            self.assert_reads_or_refuses(
                self.through_file(path, lambda: workload.load(str(path), None, None, 5)), self.broken_json(body)
            )

    def test_cost_candidates(self):
        valid = {**CHAT, "model": "other", "max_tokens": 5, "reasoning_effort": "low"}
        ideas = (idea for _ in range(4 * ROUNDS) if isinstance(idea := self.mutated(valid), dict))
        self.assert_reads_or_refuses(lambda idea: candidates.vetted(idea, CHAT, mock.Mock()), ideas)

    def test_the_mcp_config(self):
        entry = {"command": "x", "args": ["${y}"], "env": {"A": "b"}, "allow": ["z"], "cwd": ".", "envFile": "e"}
        remote = {"type": "http", "url": "http://${env:h}", "headers": {"A": "b"}, "stateful": True}

        def parse():
            settings = self.bot().settings
            for server in trust.servers(settings, config.load(settings))[1].values():
                masking.one_line(server), list(trust.hazards(settings, server))

        broken_json = self.broken_json({"mcpServers": {"a": entry, "b": remote}, "robot": True})
        self.assert_reads_or_refuses(self.through_file(self.home / "mcp.json", parse), broken_json)

    def test_tool_schemas(self):
        def parse(rules):
            signatures.lines({"name": {"inputSchema": rules, "description": self.chance.choice(ATOMS)}})
            if problem := schema.problem(self.mutated({"a": {"d": 1}, "c": [2, 1]}), schemas.checkable(rules), True):
                raise errors.Refused(problem)

        self.assert_reads_or_refuses(parse, (self.mutated(TOOL_SCHEMA) for _ in range(8 * ROUNDS)))

    def test_mcp_lines(self):
        blocks = [{"type": "text", "text": "a"}, {"type": "resource", "resource": {"blob": "QUJD", "uri": "u"}}]
        s = mock.Mock(item={"id": "a"}, settings=mock.Mock(home=str(self.home)))

        def parse(text):
            channel = rpc.Channel()
            channel._send = lambda message, headers=None: "method" in message and (channel._take(text), channel.close())
            calling._text_of(s, channel.request("tools/call", {}, 1))

        answer = {"id": 1, "result": {"content": blocks, "structuredContent": {"a": 1}}, "error": None}
        self.assert_reads_or_refuses(parse, self.broken_json(answer), rpc.Lost, rpc.Rejected)

    def test_device_lines(self):
        read = [
            wire.parse_reply(text.encode(errors="replace"))
            for text in self.broken_json({"id": "a", "ok": True, "moved": False})
        ]
        self.assertTrue(None in read and any(read))
        for reply in filter(None, read):
            self.assertTrue(isinstance(reply["id"], str) and reply["ok"] in (0, 1) and reply.get("moved", 1) in (0, 1))
