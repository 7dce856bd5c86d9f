"""How native tool calls become items, tested against mocks that enforce each provider's rules."""

import json
import os
import random

from fake_providers import PROVIDERS, Says, as_bytes, calls, streaming
from shop import note
from support import LEFT

from model.native_support import NativeCase, noting

from mirrorbot.model.native import Tools
from mirrorbot.plugin.commands import Command


class Replies(NativeCase):
    def test_each_provider_accepts_a_task_with_every_outcome_of_a_call(self):
        for name in self.with_each(PROVIDERS):
            item = self.proposes(noting("a", "b", "fails", "d", text="Four\nnotes."))
            self.assertEqual(
                item["command"],
                {"cmd": "batch", "why": "Four\nnotes.", "calls": list(map(note, ["a", "b", "fails", "d"]))},
            )
            self.cli("approve", "--skip", "2")
            self.proposes(noting("denied"))
            self.ok("deny", "--reason", "not that")
            self.proposes(noting("edited"))
            self.ok("edit", json.dumps(note("mine")))
            self.ok("approve")
            self.assertEqual(self.says(calls(("note", {"text": "x"}), ("no.such tool", '{"broken'))).code, 3)
            self.assertEqual(self.says(Says("Half a", (("note", '{"te'),), is_cut_off=True)).code, 3)
            self.assertEqual(self.does(Says("All noted."))["task"]["closing"], "All noted.")
            self.ok("say", "--reopen", "One more.")
            self.proposes(noting("last"))
            self.assert_only_appended()
            self.assertEqual(self.provider.echoed, 3 if name == "gemini" else 4, name)  # Gemini signs only calls
            self.assertEqual(
                [result[:45] for result in self.results()],
                [
                    "noted a",
                    "The person struck this call out, so leave it ",
                    "Failed.\nout of paper",
                    "Not run, since an earlier call failed or the ",
                    "The person denied this, and nothing ran.",
                    "The person edited this before it ran.",
                    "Not run, since the reply was refused.",
                    "Your reply was refused, and nothing ran: call",
                ],
            )
            said = [each["content"] for each in self.bot().request()["messages"] if each["role"] == "user"]
            self.assertEqual((said[0], said[-1]), ("Task: Keep the books.", "The person says: One more."))
            self.assertEqual(sum("not that" in each for each in said), 1)

    def test_one_call_is_not_a_batch_and_shows_the_models_words(self):
        self.use("xai")
        item = self.proposes(noting("a", text="<think>hm</think>First\x1b[2J\n 2 ! forged"))
        self.assertEqual((item["command"], item["why"]), (note("a"), "First\x1b[2J\n 2 ! forged"))
        self.assertEqual(item["text"].split("\n")[1:], ["why, in the model's words: First\\u001b[2J 2 ! forged"])
        self.assertRegex(self.ok("approve").out, r"^approved \w+: note: done, tokens 9100/9100\n\| noted a\n$")

    def test_an_invalid_call_or_answer_is_refused_and_counted(self):
        self.use("groq")
        for number, (reply, words) in enumerate(
            (
                (calls(("note", '{"text":"a","text":"b"}')), "not valid JSON"),
                (calls(("note", "[]")), "not a JSON object"),
                (calls(("note", {"text": "a", "cmd": "read"})), 'no argument "cmd"'),
                (calls(("note", {"text": 5})), "text"),
                (calls(("nate", {})), "did you mean note"),
                (calls(("ask", {"text": "Why?"}), ("note", {"text": "a"})), "only be the last"),
                (Says(""), "empty"),
                (Says("<think>It is done, I think"), "all reasoning"),
                (Says('<tool_call>{"name": "note", "arguments": {}}'), "written as text"),
                (Says('```json\n{"name": "note", "arguments": {"text": "a"}}\n```'), "written as text"),
                (Says("It is do", is_cut_off=True), "cut off"),
            ),
            1,
        ):
            ran = self.says(reply)
            self.assert_fails(ran, 3, words)
            self.assertEqual((ran.json["pending"], ran.json["tokens"]["total"]), (None, 9100 * number))

    def test_commentary_is_not_the_answer(self):
        self.use("openai")
        events = self.provider.events(Says("Let me look first."), "seal")
        events[-1]["response"]["output"][-1]["phase"] = "commentary"
        self.assert_fails(self.says(streaming(as_bytes(events), random.Random(0))), 3, "commentary")

    def test_without_the_batch_layer_one_call_is_asked_for_and_two_are_refused(self):
        os.environ["MIRROR_LAYERS"] = os.environ["MIRROR_LAYERS"].replace("batch,", "")
        for name in self.with_each():
            self.assert_fails(self.says(noting("a", "b")), 3, "one at a time")
            wanted = 'disable_parallel_tool_use": true' if name == "anthropic" else 'parallel_tool_calls": false'
            self.assertIn(wanted, json.dumps(self.model.last))

    def test_the_robot_alone_and_unknown_hosts_stay_on_json(self):
        def has_tools(**env):
            return "tools" in self.bot(env={**os.environ, **env}).request()

        robot = {"MIRROR_LAYERS": "all", "MIRROR_ROBOT": "on", "MIRROR_PROVIDER": "xai"}
        self.assertEqual(
            [
                has_tools(),
                has_tools(MIRROR_PROVIDER="ollama"),
                has_tools(**robot),
                has_tools(MIRROR_PROVIDER="xai", MIRROR_FORMAT="json"),
            ],
            [False] * 4,
        )
        self.assertEqual([has_tools(MIRROR_PROVIDER="xai"), has_tools(**robot, MIRROR_FORMAT="tools")], [True, True])
        self.use("xai")
        self.assertEqual(self.proposes(calls(("left", {})), **robot, MIRROR_FORMAT="tools")["command"], LEFT)

    def test_every_command_gets_a_unique_tool_name_that_all_providers_accept(self):
        names = ["a.b", "a_b", "a b", "9lives", "ü", "é", "x" * 70 + "1", "x" * 70 + "2"]
        tools = Tools({name: Command("does it") for name in names})
        aliases = [each["function"]["name"] for each in tools.request_part()["tools"]]
        self.assertEqual(aliases[1], "a_b")
        for name, alias in zip(names, aliases, strict=True):
            self.assertRegex(alias, r"^[A-Za-z_][A-Za-z0-9_-]{0,63}$")
            self.assertEqual(tools.command_of([{"name": alias, "arguments": ""}], ""), {"cmd": name})
