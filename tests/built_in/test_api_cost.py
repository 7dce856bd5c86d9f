"""The cost optimizer on one request, from export to approval."""

import json
import os
import shutil
from unittest import mock

from cost_support import SHORT, WORDY, CostCase, billed, chat
from fake_model import Http, completion
from support import LEFT, ROOT, forward, posix_only, thorough

from mirrorbot.lib import providers

IMAGE = {"type": "image_url", "image_url": {"url": "data:image/png;base64," + "A" * 5000}}
CALL = {"id": "c1", "type": "function", "function": {"name": "weather", "arguments": '{"city":"Oslo"}'}}


def usage(prompt, completion_tokens=2, reasoning=0, **rest):
    details = {"completion_tokens_details": {"reasoning_tokens": reasoning}}
    total = prompt + completion_tokens + reasoning
    return {"prompt_tokens": prompt, "completion_tokens": completion_tokens, "total_tokens": total, **details, **rest}


class OneRequest(CostCase):
    def test_three_calls_then_approval_writes_the_measured_candidate(self):
        self.add_layer("def body(b): 1 / 0\ndef usage(s, u, tag): 1 / 0")  # neither hook may be called
        original = self.path.read_bytes()
        self.idea["model"] = "grok-fast"
        ran = self.cost("propose", self.path)
        first, optimizer, candidate = (request.body for request in self.model.requests)
        self.assertEqual((first, optimizer["model"]), (self.request, "grok-4.3"))
        self.assertIn('{"name":"grok-4.7","input":2.0,"output":6.0}', self.briefings()[0])
        for words in ("- Take a deep breath", '+ model: "grok-fast"', "weak evidence", "pays back after", "billed"):
            self.assertIn(words, ran.out)
        self.assertEqual(self.cost("status").out, ran.out)
        self.assert_fails(self.cost("propose", self.path), 4, "already pending")
        self.assertFalse((self.folder / "ask.optimized.json").exists())
        self.assertEqual(self.cost("approve").code, 0)
        written = json.loads((self.folder / "ask.optimized.json").read_text())
        self.assertEqual((written, list(written), self.path.read_bytes()), (candidate, list(self.request), original))
        self.assertEqual((self.cost("approve").code, list(self.files())), (4, [".mirror-spent"]))

    def test_a_changed_original_or_another_id_writes_nothing(self):
        self.pending(self.path)
        self.assert_fails(self.cost("approve", "abc"), 4, "abc")
        mine = self.write("ask.optimized.json", "mine")
        self.assert_fails(self.cost("approve"), 4, "has appeared")
        mine.unlink()
        self.path.write_text(self.path.read_text() + " ")
        self.assert_fails(self.cost("approve"), 4, "has changed")
        self.assertGreater(self.cost("deny", "--json").json["spent"]["total"], 0)
        self.assertEqual(list(self.folder.glob("ask.*")), [self.path])

    def test_other_front_ends_see_and_decide_it(self):
        os.environ["MIRROR_COST"] = str(self.folder / "elsewhere.json")
        item = self.pending(self.path)
        self.assertEqual((self.status()["cost"]["pending"], self.files()), (item, {}))
        self.assertIn(f"cost: pending {item['id']}", self.ok("status").out)
        self.assertIsNone(self.bot().call("cost-approve", id=item["id"])["cost"]["pending"])

    def test_a_damaged_database_of_its_own_does_not_stop_other_commands(self):
        os.environ["MIRROR_COST"] = str(self.folder / "elsewhere.json")
        self.pending(self.path)
        self.write("elsewhere.json.d/.mirror/mirror.db", "{" * 200)
        self.assert_fails(self.cost("status"), 1, "elsewhere.json")
        self.do(LEFT)

    def test_an_earlier_database_cannot_bring_an_approval_back(self):
        self.pending(self.path)
        state = self.database.read_bytes()
        self.cost("approve")
        (self.folder / "ask.optimized.json").unlink()
        self.database.write_bytes(state)
        self.assert_fails(self.cost("approve"), 4, "already ran")

    def test_an_item_that_version_0_9_1_left_pending_or_half_written_is_finished(self):
        shutil.copytree(ROOT / "tests/homes/v0.9.1", self.home, dirs_exist_ok=True)
        state, target = self.home / "cost_state.json", self.home / "own.optimized.json"
        saved = json.loads(state.read_text().replace('"./', json.dumps(f"{self.home}{os.sep}")[:-1]))
        state.write_text(json.dumps(saved))
        self.assertEqual(self.cost("approve", "8dcfec", "--json").json["spent"], saved["spent"])
        self.assertEqual(json.loads(target.read_text())["messages"], saved["pending"]["changes"]["messages"])
        begun = {"staged": str(self.write("staged", "whole")), "output": str(target)}
        self.new_home()
        (self.home / state.name).write_text(json.dumps({**saved, "pending": None, "approved": begun}))
        self.assert_fails(self.cost("approve"), 4, "nothing pending")
        self.assertEqual(target.read_text(), "whole")

    def test_a_bad_candidate_is_refused_before_it_is_measured(self):
        for idea, cause in (
            ({}, "no saving found"),
            ({"model": "grok-4.7:latest"}, "changes nothing"),
            ("Sure, here it is", "optimizer gave no candidate"),
            ({"temperature": 1}, '"temperature"'),
            ({"max_completion_tokens": 5}, '"max_completion_tokens"'),
            ({"max_tokens": True}, "whole number"),
            ({"reasoning_effort": "tiny"}, "reasoning_effort"),
            ({"model": "grok-9"}, "not listed"),
            ({"model": "grok-imagine-image"}, "not listed"),
            *(({"messages": bad}, "well formed") for bad in ([], "hi", [{"role": "boss", "content": "x"}], chat(""))),
            ({"messages": chat(SHORT, "text")}, "drops the placeholder"),
            ({"messages": chat("{{more}}")}, "invents"),
        ):
            self.idea, self.model.requests = idea, []
            self.assert_fails(self.cost("propose", self.path), 3, cause)
            self.assertEqual(len(self.model.requests), 2)

    def test_tool_calls_their_results_and_images_stay_intact(self):
        asked = {"role": "user", "content": [{"type": "text", "text": WORDY}, IMAGE]}
        called = {"role": "assistant", "content": None, "tool_calls": [CALL]}
        result = {"role": "tool", "tool_call_id": "c1", "content": "9 degrees"}
        self.path.write_text(json.dumps({"model": "grok-4.7", "messages": [asked, called, result], "stream": True}))
        self.answer = lambda body: "cold"
        shown = {**IMAGE, "image_url": {"url": "{{attachment1}}"}}
        shorter = {"role": "user", "content": [{"type": "text", "text": SHORT}, shown]}
        for messages, cause in (
            ([shorter, called, {**result, "content": "9"}], "tool"),
            ([called, shorter, result], "tool"),
            ([{"role": "user", "content": SHORT}, called, result], "image"),
        ):
            self.idea = {"messages": messages}
            self.assert_fails(self.cost("propose", self.path), 3, cause)
        self.idea = {"messages": [shorter, called, result]}
        written = json.loads(self.approved(self.path))
        self.assertEqual((written["messages"][0]["content"][1], written["stream"]), (IMAGE, True))
        self.assertNotIn("AAAA", self.briefings()[-1])

    def propose_with_replies(self, before, after, idea=None, **env):
        """Propose afresh, with these replies to the original request and to the candidate."""
        self.cost("deny")
        self.model.will_say(before, idea or self.idea, after)
        return self.cost("propose", self.path, **env)

    def propose_with_answers(self, old, new):
        """The candidate is the cheaper one. Each answer is a reply's content, and keywords for `completion`."""
        return self.propose_with_replies(
            completion(old[0], usage(90), **old[1]), completion(new[0], usage(50), **new[1])
        )

    def test_the_answer_must_be_complete_and_of_the_same_shape(self):
        other_tool = {"tool_calls": [{**CALL, "function": {"name": "news", "arguments": "{}"}}]}
        for old, new, cause in (
            (("yes", {}), ("ye", {"finish": "length"}), "cut off"),
            (("yes", {}), ("", {}), "empty"),
            (({"a": 1}, {}), ("a is 1", {}), "is text"),
            (({"a": 1}, {}), ({"b": 1}, {}), "has the keys"),
            (({"a": [1]}, {}), ({"a": ["1"]}, {}), "type string"),
            ((LEFT, {}), (forward(9), {}), "robot command"),
            ((LEFT, {}), ({"cmd": "banana"}, {}), "robot command"),
            ((None, {"tool_calls": [CALL]}), (None, other_tool), "same tool"),
        ):
            self.assert_fails(self.propose_with_answers(old, new), 3, cause)

    def test_an_answer_of_the_same_shape_passes_and_a_difference_is_reported(self):
        for old, new in (
            ((None, {"tool_calls": [CALL]}), (None, {"tool_calls": [CALL]})),
            ((LEFT, {}), (forward(2), {})),
            (({"a": 1}, {}), ({"a": 2.5}, {})),
        ):
            ran = self.propose_with_answers(old, new)
            self.assertEqual(ran.code, 0, ran.err)
        self.assertIn("the answers differ", ran.out)

    def test_the_files_schema_decides_the_shape(self):
        rules = {"type": "object", "properties": {"age": {"type": "integer"}}, "required": ["name"]}
        self.path.write_text(json.dumps({**self.request, "response_format": {"json_schema": {"schema": rules}}}))
        before = completion({"name": "A", "age": 3}, usage(90))
        self.assertEqual(self.propose_with_replies(before, completion({"name": "A"}, usage(50))).code, 0)
        self.assert_fails(self.propose_with_replies(before, completion({"age": 3}, usage(50))), 3, "schema")

    def test_a_cache_hit_an_alias_hidden_reasoning_or_missing_usage_is_no_saving(self):
        cold = completion("a", usage(1000, cost_in_usd_ticks=12_550_000))
        warm = completion("a", usage(1000, cost_in_usd_ticks=2_050_000, prompt_tokens_details={"cached_tokens": 1000}))
        self.assert_fails(self.propose_with_replies(cold, warm), 3, "not cheaper")
        self.assert_fails(
            self.propose_with_replies(cold, completion("a", usage(900)), {"model": "grok-fast"}), 3, "both names"
        )
        self.assert_fails(self.propose_with_replies(cold, completion("a", usage(100, reasoning=500))), 3, "not cheaper")
        self.assert_fails(self.propose_with_replies(cold, completion("a", usage=None)), 3, "no usage")

    def test_it_compares_listed_or_given_prices_and_otherwise_tokens(self):
        before = completion("a", usage(2497, 7, 153, cost_in_usd_ticks=57_364_000), model="grok-4.7")
        after = completion("a", usage(1000), model="small:latest")
        own = {"MIRROR_COST_PRICES": "small=1/1", "MIRROR_COST_MODELS": "small"}
        out = self.propose_with_replies(before, after, {"model": "small"}, **own).out
        self.assertRegex(out, r"before +grok-4.7 +2497 +160 +153 +unknown +\$0.005954 +\$0.005736")
        self.assert_fails(self.propose_with_replies(before, after), 3, "no known price")
        self.model.listings.clear()
        self.assertIn("tokens are compared", self.propose_with_replies(before, after).out)
        self.cost("deny")
        self.assert_fails(self.cost("propose", self.path, MIRROR_COST_PRICES="small=1"), 2, "model=in/out")

    def test_a_model_that_the_server_lacks_must_be_replaced_with_the_model_flag(self):
        self.path.write_text(json.dumps({**self.request, "model": "gpt-4o"}))
        self.assert_fails(self.cost("propose", self.path), 2, "--model", "MIRROR_BASE_URL")
        self.model.will_say(Http(400, {"error": "Model not found: odd"}))
        self.assert_fails(self.cost("propose", self.path, "--model", "odd"), 2, "--model", "MIRROR_BASE_URL")
        self.assertEqual(json.loads(self.approved(self.path, "--model", "grok-4.3"))["model"], "grok-4.3")
        self.assertIn('- model: "gpt-4o"', self.pending(self.path, "--model", "grok-4.3")["diff"])

    def test_the_optimizer_is_offered_a_model_under_the_name_that_its_server_lists(self):
        self.model.listings["/v1/models"] = Http(200, {"data": [{"id": "grok-4.7"}, {"id": "models/small"}]})
        self.pending(self.path, MIRROR_COST_MODELS="models/small")
        self.assertEqual(json.loads(self.briefings()[0])["models"], [{"name": "models/small"}])

    def test_the_optimizers_cap_is_mirror_max_tokens_if_that_is_set(self):
        self.pending(self.path, MIRROR_MAX_TOKENS="8000")
        self.assertEqual(self.model.requests[1].body["max_tokens"], 8000)

    def test_a_low_mirror_max_tokens_still_leaves_the_optimizer_room_for_the_messages(self):
        self.pending(self.path, MIRROR_MAX_TOKENS="64")
        self.assertGreater(self.model.requests[1].body["max_tokens"], 512)

    def test_for_a_long_prompt_the_optimizers_cap_is_no_more_than_most_models_allow(self):
        self.path.write_text(json.dumps({**self.request, "messages": chat(WORDY + " Be kind." * 2500)}))
        self.pending(self.path)
        self.assertEqual(self.model.requests[1].body["max_tokens"], 16_384)

    @posix_only
    @thorough
    def test_an_approval_survives_a_kill_at_any_write(self):
        target = self.folder / "ask.optimized.json"

        def prepare():
            target.unlink(missing_ok=True)
            self.pending(self.path)

        for _ in self.at_each_write("kill", prepare, "approve", program="cost.py"):
            self.assertIn(self.cost("approve").code, (0, 4))
            self.assertEqual(json.loads(target.read_text())["messages"], chat(SHORT))


class MirrorsOwnRequest(CostCase):
    layers = "all"

    def test_export_writes_what_propose_sends_even_with_this_layer_off(self):
        os.environ["MIRROR_LAYERS"] = "functions,hidden_grid"
        target = self.folder / "verbose.json"
        self.assertEqual(self.cost("export-mirror", target).code, 0)
        self.assertEqual((self.files(), self.model.requests), ({}, []))
        self.propose(LEFT)
        self.assertEqual(json.loads(target.read_text()), self.model.last)
        self.assert_fails(self.cost("status"), 2, "api_cost")
        self.assert_fails(self.cost("export-mirror", self.path), 2, "another name")

    def test_export_needs_no_key_for_a_hosted_provider(self):
        self.patch(mock.patch.object(providers, "hosting", return_value=providers.XAI))
        self.assertIn("XAI_API_KEY is not set", self.cli("propose").err)
        self.assertEqual(self.cost("export-mirror", self.folder / "own.json").code, 0)
        self.assertEqual((self.model.requests, self.model.gets), ([], []))

    def test_approval_prints_the_settings(self):
        target = self.folder / "own.json"
        self.cost("export-mirror", target)
        self.idea = {"reasoning_effort": "none", "max_tokens": 64, "messages": chat("Drive.", "{}")}
        self.answer = lambda body: billed(body, LEFT)
        self.pending(target)
        out = self.cost("approve").out
        self.assertIn("export MIRROR_MODEL=grok-4.3\nexport MIRROR_MAX_TOKENS=64\nexport MIRROR_REASONING=none", out)
        self.assertIn("do not deliver", out)
        self.assertEqual(self.status()["tokens"]["total"], 0)
