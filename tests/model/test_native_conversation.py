"""What each request of a task holds when the model makes native tool calls."""

import json
import os
import random

from fake_model import Http
from fake_providers import PROVIDERS, Says, calls
from folder_support import FolderCase
from shop import note
from support import thorough

from model.native_support import ONE_FOR_EACH_ROUTE, NativeCase, WithGrowingRequests, noting

from mirrorbot.model.messages import state_to_send


class Conversation(NativeCase):
    def test_the_provider_and_the_form_can_change_at_every_step(self):
        self.do(note("in JSON"))
        for number, name in enumerate([*PROVIDERS, *reversed(PROVIDERS)]):
            self.use(name)
            self.does(noting(f"{number}a", f"{number}b"))
        self.assertEqual(len(self.results()), 29)
        del os.environ["MIRROR_PROVIDER"]
        self.assertIn('{"cmd":"batch","calls":[{"cmd":"note","text":"13a"}', self.conversation())

    def test_a_task_and_those_queued_after_it_keep_the_flags_that_it_began_with(self):
        self.use("anthropic")
        del os.environ["MIRROR_PROVIDER"]
        bot = self.bot()
        bot.settings.override("a flag", MIRROR_PROVIDER="anthropic", MIRROR_MODEL="mine", MIRROR_BUDGET="50k")
        bot.call("task", text="First.", then=["Second."])
        self.assertNotIn("withdrew", self.does(Says("Done."))["result"])
        self.assertEqual((self.does(noting("a"))["budget"]["limit"], self.model.last["model"]), (50_000, "mine"))
        self.use("groq")
        self.ok("say", "Go on there.", "--provider", "groq", MIRROR_PROVIDER="")
        self.proposes(noting("b"), MIRROR_PROVIDER="xai")
        self.assertEqual(self.model.last["model"], "openai/gpt-oss-120b")

    def test_a_mistyped_provider_does_not_replace_the_flags_of_the_task(self):
        self.use("groq")
        del os.environ["MIRROR_PROVIDER"]
        self.ok("task", "Tidy", "--provider", "groq", "--model", "mine")
        self.assert_fails(self.cli("propose", "--provider", "antropic"), 2, "MIRROR_PROVIDER must be one of")
        self.proposes(noting("a"))
        self.assertEqual(self.model.last["model"], "mine")

    def test_reasoning_goes_back_only_to_its_model_and_while_all_before_it_is_the_same(self):
        for name in self.with_each(("openai", "anthropic", "openrouter")):
            self.does(noting("a secret"))
            self.does(noting("b"))
            self.assertEqual(self.provider.echoed, 1)
            for number, change in enumerate(
                (
                    "def sys(s, compact): return 'Be brief.'",
                    "def commands(table, s): return {key: each for key, each in table.items() if key != 'plan'}",
                    "import json\ndef body(b): return json.loads(json.dumps(b).replace('secret', 'XXX'))",
                )
            ):
                self.add_layer(change, f"{name}{number}")
                self.does(noting("c"))
                self.assertEqual(self.provider.echoed, 0, change)
                self.does(noting("d"))
                self.assertEqual(self.provider.echoed, 1, change)
            self.assertNotIn("secret", json.dumps(self.model.last))
            self.proposes(noting("e"), MIRROR_MODEL="another")
            self.assertEqual(self.provider.echoed, 0)
            os.environ["MIRROR_LAYERS"] = os.environ["MIRROR_LAYERS"].rsplit(",", 3)[0]

    def test_reasoning_that_the_server_rejects_is_left_out_from_then_on(self):
        for _ in self.with_each():
            self.does(noting("a"))
            self.proposes(Http(400, {"error": "Invalid `signature` in `thinking` block"}), noting("b"))
            self.assertEqual(self.provider.echoed, 0)
            self.ok("approve")
            self.proposes(noting("c"))
            self.assertEqual((self.provider.echoed, len(self.model.requests)), (1, 4))

    def test_a_model_that_does_not_reason_is_asked_again_without_encrypted_reasoning(self):
        self.use("openai")
        refusal = {"message": "Encrypted content is not supported with this model.", "param": "include"}
        self.proposes(Http(400, {"error": refusal}), noting("a"))
        asked_for = [request.body.get("include") for request in self.model.requests]
        self.assertEqual(asked_for, [["reasoning.encrypted_content"], None])

    def test_tools_that_the_server_cannot_compile_are_sent_again_without_their_rules_for_text(self):
        self.add_layer(
            """
            from mirrorbot import Command
            def commands(table, s):
                arguments = {
                    "pattern": {"type": "string", "pattern": "^(?!-)", "format": "hostname"},
                    "accept": {"type": "string", "enum": ["text/html"]},
                    "mode": {"type": "string", "enum": ["fast"]},
                }
                return {**table, "find": Command("find", arguments)}
            """
        )
        for name, complaint in (
            ("xai", "Invalid arguments passed to the model."),
            ("gemini", "* GenerateContentRequest.tools[0].function_declarations[0].parameters.properties[a].enum"),
        ):
            self.use(name)
            self.does(noting("a"))
            self.proposes(Http(400, {"error": complaint}), noting("b"))
            tools = {each["name"]: each for each in (tool.get("function", tool) for tool in self.model.last["tools"])}
            text = {"type": "string"}
            self.assertEqual(
                tools["find"]["parameters"]["properties"],
                {"pattern": text, "accept": text, "mode": {**text, "enum": ["fast"]}},
            )
            self.ok("deny")
            self.assert_fails(self.says(*[Http(400, {"error": complaint})] * 2), 1, complaint[:20])

    def test_an_echo_hook_covers_reasoning_and_leaves_arguments_whole(self):
        self.add_layer("import re\ndef echo(text): return re.sub(r'pin=\\S+', 'pin=?', text)", "hiding")
        for _ in self.with_each(("anthropic", "deepseek")):
            self.does(calls(("read", {"length": 1, "letters": "pin=swordfish"})))
            self.does(Says("", (("read", {"length": 1}),), thought="It was pin=swordfish"))
            self.proposes(noting("a"))
            self.assertIn("pin=?", json.dumps(self.model.last))
            self.assertNotIn("swordfish", json.dumps(self.model.last))

    def test_a_request_never_ends_with_the_models_own_message(self):
        self.use("anthropic")
        self.does(Says("Done."))
        self.proposes(noting("a"))
        self.assertEqual(self.sent()[-1][1]["text"], "Go on.")

    def test_under_a_view_hook_that_reshapes_the_state_nothing_piles_up_or_is_lost(self):
        self.add_layer("def view(v, s): return {'inside': v}", "nesting")
        self.use("anthropic")
        self.ok("say", "mind the cat")
        for letter in "xyz":
            self.does(calls(("read", {"length": 50, "letters": letter})))
        sent = json.dumps(self.bot().request())
        self.assertEqual((sent.count("x" * 50), "The person says: mind the cat" in sent), (1, True))

    def test_each_provider_gets_its_cache_marks(self):
        marks = {}
        for name in self.with_each(("xai", "openai", "anthropic", "openrouter")):
            self.proposes(noting("a"), **({"MIRROR_MODEL": "anthropic/claude-x"} if name == "openrouter" else {}))
            text = json.dumps(self.model.last)
            marks[name] = [
                text.count(key) for key in ("prompt_cache_key", "cache_breakpoint", "cache_control", "session_id")
            ]
        self.assertEqual(
            marks, {"xai": [1, 0, 0, 0], "openai": [1, 1, 0, 0], "anthropic": [0, 0, 2, 0], "openrouter": [0, 0, 1, 1]}
        )

    def test_what_happens_while_the_model_thinks_comes_after_its_reply(self):
        self.use("anthropic")

        def meanwhile(body):
            self.bot().update(lambda s: s.pin("meanwhile"))
            return self.provider(body)

        self.model.will_say(meanwhile)
        self.does(noting("a"))
        self.proposes(noting("b"))
        self.assert_only_appended()
        self.assertEqual((self.provider.echoed, self.sent()[-1][1]["text"]), (1, "meanwhile"))

    def test_an_overflow_abridges_and_asks_again_once(self):
        too_long = Http(400, {"error": {"message": "prompt is too long: 9 > 8", "code": "context_length_exceeded"}})
        for _ in self.with_each():
            self.assert_fails(self.says(too_long), 1, "too long")  # there is nothing to abridge
            self.ok("say", "mind the cat")
            self.model.requests.clear()
            for _ in range(4):
                self.does(calls(("read", {"length": 9000})))
            self.assertIn("abridged", self.says(too_long, noting("a")).err)
            sizes = [len(each.data) for each in self.model.requests[-2:]]
            self.assertLess(sizes[1], sizes[0] * 0.6)
            self.assertIn("mind the cat", json.dumps(self.model.last))
            self.ok("approve")
            self.does(noting("b"))
            self.assert_only_appended(but_at=[5])
            self.assert_fails(self.says(too_long, too_long), 1, "too long")

    def test_a_refused_call_counts_in_full_towards_the_context_limit(self):
        self.use("groq")
        os.environ["MIRROR_CONTEXT"] = "20000"
        for letter in "abc":
            self.assertEqual(self.says(calls(("note", {"misnamed": letter * 15_000}))).code, 3)
        sent = json.dumps(self.bot().request())
        self.assertEqual([letter * 15_000 in sent for letter in "abc"], [False, False, True])

    def test_random_steps_under_a_small_context_limit_give_requests_that_are_accepted(self):
        for name in self.with_each():
            chance, bot = random.Random(name), self.bot(env={**os.environ, "MIRROR_CONTEXT": "3000"})
            for _ in range(25):
                forms = (
                    ("read", {"length": chance.choice([5, 900, 20_000])}),
                    ("note", {"text": "y" * chance.choice([1, 2000])}),
                )
                self.provider.script.append(calls(*(chance.choice(forms) for _ in range(chance.choice([1, 2, 30])))))
                id = bot.propose()["pending"]["id"]
                if chance.random() < 0.2:
                    bot.deny(id, "no")
                else:
                    bot.approve(id)
                self.assertLess(len(json.dumps(bot.request()["messages"][1:])), 3 * 3000)

    def test_the_default_context_limit_is_large_for_xai_and_small_for_ollama(self):
        bot = self.bot()
        for _ in range(6):
            bot.approve(bot.offer({"cmd": "read", "length": 15_000})["pending"]["id"])
        sizes = [
            len(str(self.bot(env={**os.environ, "MIRROR_PROVIDER": name}).request())) for name in ("xai", "ollama")
        ]
        self.assertGreater(sizes[0], 90_000)
        self.assertLess(sizes[1], 60_000)

    def test_only_the_changes_to_a_long_object_in_the_state_are_sent(self):
        files = {f"file {number}": number for number in range(100)}
        last, changed = {"files": files, "plan": "a"}, {**files, "new": None, "file 1": 0}
        del changed["file 2"]
        self.assertEqual(
            [state_to_send(state, last, False) for state in (last, {"files": files}, {"files": changed, "plan": "a"})],
            [
                None,
                {"files": "unchanged"},
                {"files_new_or_changed": {"file 1": 0, "new": None}, "files_no_longer_listed": ["file 2"], "plan": "a"},
            ],
        )


class InAFolder(WithGrowingRequests, FolderCase):
    layers = "all"

    def test_the_first_request_is_small_and_its_prompt_assumes_no_kind_of_task(self):
        self.put("a.txt")
        self.use("xai")
        self.proposes(calls(("file_read", {"path": "a.txt"})))
        self.assertLess(len(self.model.requests[0].data), 8000)
        self.assertNotRegex(self.sent()[0]["content"], "(?i)rename|sort|test|tokens|Put it in order")
        self.assertEqual(self.sent()[1]["content"], 'Task: Put it in order.\n\n<state>{"files":{"a.txt":4}}</state>')

    @thorough
    def test_each_request_of_fifty_steps_begins_with_the_one_before(self):
        for number in range(60):
            self.put(f"old/{number}.txt")
        for name in ONE_FOR_EACH_ROUTE:
            self.use(name)
            self.ok("task", "Go on.")
            self.model.requests.clear()
            for step in range(50):
                path = f"{name}/{step // 2}.txt"
                self.does(
                    calls(("file_read", {"path": path}) if step % 2 else ("file_write", {"path": path, "text": "x"}))
                )
            self.assert_only_appended()
            self.assertEqual((json.dumps(self.model.last).count("old/59.txt"), self.provider.echoed), (1, 49))
