"""Native tool calls, against mocks that keep each provider's rules."""

import json
import os
import random
import threading

from fake_model import Http, Raw
from fake_providers import KEY, PNG, PROVIDERS, Says, WithProviders, as_bytes, calls, streaming
from folder_support import FolderCase
from shop import ShopCase, note
from support import LEFT, thorough

from mirrorbot import Interrupted, Refused
from mirrorbot.model.messages import state_to_send
from mirrorbot.model.native import Tools
from mirrorbot.plugin.commands import Command

ONE_FOR_EACH_ROUTE = ("openai", "anthropic", "gemini")
CAMERA = f"""
    from mirrorbot import command

    @command(effect="reads")
    def photo(size: int = 0) -> bytes:
        "Take a photo."
        return {PNG!r} + bytes(size)
"""


def noting(*texts, text=""):
    return Says(text, tuple(("note", {"text": each}) for each in texts))


class NativeCase(WithProviders, ShopCase):
    def with_each(self, names=ONE_FOR_EACH_ROUTE):
        for name in names:
            self.use(name)
            self.ok("task", "Keep the books.")
            self.model.requests.clear()
            yield name

    def assert_only_appended(self, but_at=()):
        self.assertGreater(len(self.model.requests), 1)
        for number in range(1, len(self.model.requests)):
            earlier, later = (self.model.requests[at].body for at in (number - 1, number))
            self.assertEqual(
                [later.get(key) for key in ("system", "tools")], [earlier.get(key) for key in ("system", "tools")]
            )
            before = self.sent(number - 1)
            self.assertEqual(self.sent(number)[: len(before)] == before, number not in but_at, number)


class Replies(NativeCase):
    def test_a_whole_task_with_every_ending_of_a_call_suits_each_provider(self):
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

    def test_one_call_is_a_lone_item_that_shows_the_models_words(self):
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

    def test_every_name_has_its_own_alias_that_all_providers_take(self):
        names = ["a.b", "a_b", "a b", "9lives", "ü", "é", "x" * 70 + "1", "x" * 70 + "2"]
        tools = Tools({name: Command("does it") for name in names})
        aliases = [each["function"]["name"] for each in tools.request_part()["tools"]]
        self.assertEqual(aliases[1], "a_b")
        for name, alias in zip(names, aliases, strict=True):
            self.assertRegex(alias, r"^[A-Za-z_][A-Za-z0-9_-]{0,63}$")
            self.assertEqual(tools.command_of([{"name": alias, "arguments": ""}], ""), {"cmd": name})


class Streams(NativeCase):
    def test_words_are_shown_as_they_come_without_reasoning_or_a_key(self):
        for _ in self.with_each():
            shown = []
            self.provider.script.append(Says(f"<think>secret</think>The key is {KEY}, ça va ✓"))
            item = self.bot().propose(on_text=shown.append)["pending"]
            self.assertEqual(["".join(shown), item["command"]["text"]], ["The key is [key], ça va ✓"] * 2)

    def test_a_stream_that_breaks_off_or_loses_an_event_gives_no_item(self):
        chance = random.Random(1)
        for _ in self.with_each():
            data = as_bytes(self.provider.events(noting("a", "b", text="Two."), "seal"))
            end = max(
                map(data.find, (b'"finish_reason": "stop"', b"event: response.completed", b"event: message_stop"))
            )
            for broken in (*(data[: chance.randrange(end)] for _ in range(4)), data.replace(b'"note"', b'"note', 1)):
                ran = self.says(streaming(broken, chance))
                self.assert_fails(ran, 1, "broke off")
                self.assertIsNone(ran.json["pending"])

    def test_text_that_ends_with_neither_a_reason_nor_a_count_is_not_the_answer(self):
        self.use("groq")
        data = as_bytes(self.provider.events(Says("I did not manage"), "seal")[:-2])
        self.assert_fails(self.says(streaming(data, random.Random(0))), 1, "broke off")

    def test_events_may_have_other_line_ends_comments_and_several_lines(self):
        for _ in self.with_each():
            data = as_bytes(self.provider.events(noting("a"), "seal")).replace(b', "', b',\ndata: "')
            data = b"\xef\xbb\xbf" + data.replace(b"\n\n", b"\n\n: wait\n\n").replace(b"\n", b"\r\n")
            self.assertEqual(self.proposes(streaming(data, random.Random(2)))["command"], note("a"))

    def test_an_error_inside_a_stream_is_named_and_an_overload_is_retried(self):
        def failing(name, message):
            error = {"type": "error", "error": {"message": message}}
            event = {"type": "error", "message": message} if name == "openai" else error
            start = self.provider.events(Says(), "seal")[:1]
            return streaming(as_bytes([*start, event]), random.Random(0))

        for name in self.with_each():
            self.assert_fails(self.says(failing(name, "something odd")), 1, "something odd")
            self.proposes(failing(name, "Overloaded"), noting("a"))

    def test_cancelling_hangs_up_in_mid_reply_and_leaves_nothing(self):
        self.use("anthropic")
        cancel, has_hung_up = threading.Event(), threading.Event()

        def act(handler):
            data = as_bytes(self.provider.events(noting("a", text="Wait."), "seal"))
            streaming(data[: data.index(b"tool_use")], random.Random(0)).act(handler)
            handler.rfile.read()
            has_hung_up.set()

        self.provider.script.append(Raw(act))
        before = self.bot().request()
        with self.assertRaises(Interrupted):
            self.bot().propose(cancel, on_text=lambda piece: cancel.set())
        self.assertEqual((has_hung_up.wait(10), self.status()["pending"], self.bot().request()), (True, None, before))

    def test_a_server_that_refuses_to_stream_is_asked_without(self):
        self.propose(Http(400, {"error": "response_format does not support streaming"}), note("a"))
        self.assertEqual(["stream" in json.loads(each.data) for each in self.model.requests], [True, False])


class Conversation(NativeCase):
    def test_the_provider_and_the_form_can_change_at_every_step(self):
        self.do(note("in JSON"))
        for number, name in enumerate([*PROVIDERS, *reversed(PROVIDERS)]):
            self.use(name)
            self.does(noting(f"{number}a", f"{number}b"))
        self.assertEqual(len(self.results()), 29)
        del os.environ["MIRROR_PROVIDER"]
        self.assertIn('{"cmd":"batch","calls":[{"cmd":"note","text":"13a"}', self.conversation())

    def test_a_task_and_those_that_follow_it_stay_with_the_flags_that_it_was_begun_with(self):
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

    def test_any_run_of_steps_within_any_limit_suits_the_provider(self):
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

    def test_the_default_limit_is_large_only_for_real_work_on_a_server_that_will_not_cut_it(self):
        bot = self.bot()
        for _ in range(6):
            bot.approve(bot.offer({"cmd": "read", "length": 15_000})["pending"]["id"])
        sizes = [
            len(str(self.bot(env={**os.environ, "MIRROR_PROVIDER": name}).request())) for name in ("xai", "ollama")
        ]
        self.assertTrue(sizes[0] > 90_000 and sizes[1] < 60_000, sizes)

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


class Images(NativeCase):
    def setUp(self):
        super().setUp()
        self.add_layer(CAMERA, "camera")

    def test_each_route_gets_it_in_its_own_place(self):
        places = {
            "openai": lambda sent: sent[-2]["output"][1]["image_url"],
            "anthropic": lambda sent: sent[-2][1]["content"][1]["source"]["media_type"],
            "gemini": lambda sent: sent[-1]["content"][1]["image_url"]["url"],
        }
        for name in self.with_each():
            self.does(calls(("photo", {}), ("note", {"text": "a"})))
            self.does(noting("b"))
            self.assertIn("image/png", places[name](self.sent()))
            self.proposes(noting("c"))
            self.assert_only_appended()

    def test_a_failed_call_may_have_one(self):
        self.add_layer(
            "from mirrorbot import Command, Result\n"
            f"def _run(s, command): return s.with_images(Result('failed', 'see'), [{PNG!r}])\n"
            "def commands(table, s): return {**table, 'shot': Command('fails', run=_run)}"
        )
        self.use("anthropic")
        self.does(calls(("shot", {})))
        self.proposes(noting("a"))
        self.assertEqual([block["type"] for block in self.sent()[-1][1]["content"]], ["text", "image"])

    def test_the_json_form_gets_it_too(self):
        self.do({"cmd": "photo"})
        self.assertEqual([part["type"] for part in self.past()[-1]], ["text", "image_url"])

    def test_a_model_that_refuses_it_is_told_in_words_and_the_person_is_too(self):
        for name in self.with_each(("deepseek", *ONE_FOR_EACH_ROUTE)):
            self.provider.sees_images = False
            self.does(calls(("photo", {})))
            self.assertRegex(self.says(noting("a")).err, "^warning: .* image")
            self.ok("approve")
            self.assertEqual(self.says(noting("b")).err, "")
            self.assertEqual(len(self.model.requests), 3 if name == "deepseek" else 4)
            self.assertIn("you cannot see this image", json.dumps(self.model.last))

    def test_too_large_a_one_too_many_and_a_redacted_one_are_not_sent(self):
        self.use("openai")
        self.does(calls(("photo", {"size": 4_000_000})))
        self.assertIn("over 3.75 MB", self.says(calls(*[("photo", {"size": each}) for each in range(25)])).err)
        self.ok("approve")
        self.assertEqual(json.dumps(self.bot().request()).count("data:image/png"), 20)
        self.add_layer("import json\ndef view(v, s): return json.loads(json.dumps(v).replace('PNG', '?'))", "hiding")
        self.assertNotIn("data:image", json.dumps(self.bot().request()))

    def test_one_in_a_message_goes_over_each_route(self):
        os.environ["MIRROR_LAYERS"] = "each"
        picture = self.write("a.png", PNG)
        for name, route in (("openai", "responses"), ("anthropic", "messages"), ("gemini", "chat")):
            self.use(name)
            self.provider.script.append(Says("A dot."))
            ran = self.ok("prompt", "What is it?", "--include", picture, "--mode", "assistant", MIRROR_API=route)
            self.assertEqual((ran.out, json.dumps(self.model.last).count("image/png")), ("A dot.\n", 1))
            self.assertNotIn("cache", json.dumps(self.model.last))  # writing to a cache costs more, and nothing follows


class Money(NativeCase):
    def test_each_step_and_the_task_cost_what_the_prices_say_on_every_route(self):
        os.environ.update(MIRROR_MODEL="mine", MIRROR_PRICES="other=9/9,mine=2/10/0.5")
        for _ in self.with_each((*ONE_FOR_EACH_ROUTE, "groq")):
            self.does(noting("a"))
            report = self.does(noting("b"))  # 1,000 fresh tokens, 8,000 cached and 100 written
            self.assertIn("$0.007 this step and $0.014 this task, tokens 9100/", report["result"])
            self.assertEqual(report["task_tokens"]["usd"], 0.014)
        self.assert_fails(self.says(MIRROR_PRICES="mine=2"), 2, "MIRROR_PRICES")

    def test_dollars_that_nobody_could_count_are_refused_before_any_call(self):
        self.use("anthropic")
        self.assert_fails(self.cli("propose", "--budget", "1usd"), 3, "config set prices claude-sonnet-5-5=IN/OUT")
        self.assertEqual(self.model.requests, [])
        self.proposes(noting("a"), MIRROR_BUDGET="1usd", MIRROR_PRICES="claude-sonnet-5-5=2/10")

    def test_a_tasks_budget_outlasts_its_end_and_its_layer(self):
        self.use("xai")
        self.ok("task", "Count.", "--budget", "9k")
        self.does(Says("Done."))
        self.assert_fails(self.says(), 3, "--budget is spent")
        self.assert_fails(self.says(MIRROR_LAYERS=os.environ["MIRROR_LAYERS"].replace("token_budget,", "")), 2, "layer")

    def test_the_servers_own_figure_wins(self):
        self.use("xai")
        events = self.provider.events(noting("a"), "seal")
        events[-1]["response"]["usage"]["cost_in_usd_ticks"] = 5 * 10**8
        item = self.proposes(streaming(as_bytes(events), random.Random(0)), MIRROR_PRICES="grok-4.3=1/1")
        self.assertEqual(item["tokens"]["usd"], 0.05)

    def test_a_budget_on_the_command_line_stays_with_its_task_alone(self):
        self.use("xai")
        self.does(noting("of an earlier task"))
        os.environ["MIRROR_BUDGET"] = "1"
        self.ok("task", "Count.", "--budget", "9.2k")
        self.does(noting("a"))
        self.assert_fails(self.says(noting("b")), 3, "--budget cannot pay", "9200 tokens")
        self.ok("propose", "--budget=30k")
        self.assertEqual(self.ok("approve", "--json").json["budget"]["summary"], "30000 tokens for this task")
        self.assert_fails(self.cli("approve", "--budget", "1"), 2, "asks no model")
        self.assert_fails(self.cli("propose", "--budget", "much"), 2, "--budget must be")
        self.ok("task", "Another.")
        with self.assertRaisesRegex(Refused, "MIRROR_BUDGET is spent"):
            self.bot().propose()


class InAFolder(WithProviders, FolderCase):
    layers = "all"

    def test_the_first_request_is_small_and_has_no_recipe(self):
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
            NativeCase.assert_only_appended(self)
            self.assertEqual((json.dumps(self.model.last).count("old/59.txt"), self.provider.echoed), (1, 49))
