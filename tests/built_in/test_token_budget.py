"""Counting tokens, the spending limit, short prompts and `look`."""

import os

from fake_model import Http, completion
from support import LEFT, RIGHT, TOUR, Case, forward

from mirrorbot.lib.settings import Settings
from mirrorbot.model.budget import Budget, BudgetSpent

XAI_USAGE = {
    "prompt_tokens": 2497,
    "completion_tokens": 7,
    "total_tokens": 2657,
    "cost_in_usd_ticks": 57_364_000,
    "prompt_tokens_details": {"cached_tokens": 128},
    "completion_tokens_details": {"reasoning_tokens": 153},
}
BILLED = completion(LEFT, XAI_USAGE, model="grok-4.5")
SPIN = ({"cmd": "spin"}, {"name": "spin", "steps": [LEFT]})


class Counting(Case):
    layers = "token_budget"

    def totals(self):
        return [self.status()["tokens"][key] for key in ("prompt", "completion", "reasoning", "total", "usd")]

    def test_reasoning_tokens_and_cost_are_counted_as_xai_reports_them(self):
        self.assertTrue(self.do(BILLED, BILLED)["result"].endswith("tokens 2657/5314"))
        self.assertEqual(self.totals(), [4994, 14, 306, 5314, 0.0114728])
        self.assertEqual(
            self.log()[3].partition(" ")[2],
            "cmd=tokens prompt=2497 completion=7 total=2657 running_total=5314 "
            "reasoning=153 cached=128 usd=0.0057364 model=grok-4.5",
        )

    def test_refused_denied_and_define_calls_count(self):
        os.environ["MIRROR_LAYERS"] = "functions,token_budget"
        self.try_propose("nonsense")
        self.propose(LEFT)
        self.ok("deny")
        self.propose(*SPIN)
        self.assertIn("tokens 220/440", self.ok("approve").out)
        self.ok("reset")
        self.assertEqual(self.totals(), [0] * 5)

    def test_an_error_that_reports_usage_counts(self):
        failure = Http(200, {"choices": [{"finish_reason": "error"}], "usage": XAI_USAGE})
        self.assert_fails(self.try_propose(failure), 1, "reported an error")
        self.assertEqual(self.totals()[3], 2657)

    def test_missing_usage_shows_as_unknown_and_not_as_zero(self):
        self.assertIn("tokens unknown/unknown", self.do(completion(LEFT, usage=None))["result"])
        self.assertEqual(self.totals(), [None] * 5)
        self.assertIn("total=unknown", self.log()[0])
        self.assertIn("tokens 110/110 (incomplete)", self.do(LEFT)["result"])
        self.assertIn("total", self.state()["tokens"]["incomplete"])

    def test_with_your_own_key_at_openrouter_the_providers_bill_counts(self):
        details = {"prompt_tokens": 9, "completion_tokens": 1, "cost_details": {"upstream_inference_cost": 0.5}}
        for more, expected in (({"is_byok": True, "cost": 0.25}, 0.75), ({"is_byok": False, "cost": 0.5}, 0.5)):
            self.new_home()
            self.assertEqual(self.do(completion(LEFT, {**details, **more}))["tokens"]["usd"], expected)
        self.do(completion(LEFT, {**details, "is_byok": True, "cost": 0, "cost_details": None}))
        self.assertIn("usd", self.status()["tokens"]["incomplete"])

    def test_the_goal_line_has_the_tokens(self):
        os.environ["MIRROR_LAYERS"] = "hidden_grid,token_budget"
        self.assertTrue(self.do(*TOUR)["result"].endswith("\ngoal reached, tokens 110/990"))

    def test_with_the_layer_off_tokens_are_not_mentioned(self):
        os.environ["MIRROR_LAYERS"] = "none"
        self.assertNotIn("tokens", str(self.do(LEFT)) + str(self.model.last) + str(self.log()))


class Limits(Case):
    layers = "functions,token_budget"

    def test_no_call_once_it_is_spent(self):
        for limit in ("5k", "0.01usd"):
            self.new_home()
            os.environ["MIRROR_BUDGET"] = limit
            self.do(BILLED, BILLED)
            self.assert_fails(self.cli("propose"), 3, "MIRROR_BUDGET is spent")
        self.assertEqual(len(self.model.requests), 4)

    def test_it_is_checked_before_a_define_call(self):
        self.assert_fails(self.try_propose(*SPIN, MIRROR_BUDGET="150"), 3, "cannot pay")
        self.assertEqual(len(self.model.requests), 1)

    def test_the_estimate_of_a_step_includes_the_longest_reply_of_the_steps_before(self):
        os.environ["MIRROR_BUDGET"] = "13000"
        self.model.default = completion(LEFT, {"prompt_tokens": 1000, "completion_tokens": 9000})
        bot = self.bot()
        bot.approve(bot.propose()["pending"]["id"])
        self.assertRaisesRegex(BudgetSpent, "cannot pay", bot.propose)
        self.assertEqual(len(self.model.requests), 1)

    def test_no_call_after_a_reply_that_could_not_be_measured(self):
        self.do(LEFT)
        self.assert_fails(self.cli("propose", MIRROR_BUDGET="5usd"), 3, "no cost in dollars")
        self.do(completion(LEFT, usage=None))
        self.assert_fails(self.cli("propose", MIRROR_BUDGET="50k"), 3, "no token count")

    def test_the_budget_may_be_written_in_tokens_or_dollars_and_a_bad_one_is_named(self):
        for text, limit in (("50K", 50_000), ("1.5m", 1_500_000), ("50,000", 50_000), ("0.50 USD", 0.5), ("$2", 2)):
            self.assertEqual(Budget.of(Settings({"MIRROR_BUDGET": text})).limit, limit)
        for text in ("bash.50", "0.50", "-1", "0,50usd", "nan"):
            self.assert_fails(self.cli("propose", MIRROR_BUDGET=text), 2, "0.50usd")
            self.ok("status", MIRROR_BUDGET=text)
        self.assert_fails(self.cli("propose", MIRROR_BUDGET="0"), 3, "spent")

    def test_the_output_cap_has_a_default_and_uses_the_providers_key(self):
        self.assertEqual(self.bot().request()["max_tokens"], 1024)
        for_openai = {**os.environ, "MIRROR_MAX_TOKENS": "64", "MIRROR_PROVIDER": "openai"}
        self.assertEqual(self.bot(env=for_openai).request()["max_completion_tokens"], 64)
        for bad in ("0", "1.5", "many"):
            self.assert_fails(self.cli("propose", MIRROR_MAX_TOKENS=bad), 2, "MIRROR_MAX_TOKENS")


class Compactness(Case):
    layers = "functions,hidden_grid,token_budget,stuck_fix"

    def test_the_first_request_is_short(self):
        short = [message["content"] for message in self.bot().request()["messages"]]
        os.environ["MIRROR_LAYERS"] = "functions,hidden_grid,stuck_fix"
        long = [message["content"] for message in self.bot().request()["messages"]]
        self.assertLessEqual(len("".join(short)), min(450, 0.6 * len("".join(long))))
        self.assertIn("few tokens and reusable functions", short[0])
        self.assertEqual(short[1], '{"p":[0,0],"h":"N","v":[[0,0]]}')

    def test_the_system_prompt_is_the_same_in_every_request(self):
        self.do(forward(), RIGHT)
        self.assertEqual(len({request.body["messages"][0]["content"] for request in self.model.requests}), 1)


class Look(Case):
    layers = Compactness.layers

    def test_look_draws_and_changes_nothing(self):
        self.do(forward(), RIGHT)
        self.propose(forward(3))
        before = self.files()
        lines = self.ok("look").out.splitlines()
        self.assertEqual(lines[1:4], [" 2  #  .  .  .  #", " 1  #  >  *  *  #", " 0  #  o  .  .  #"])
        self.assertEqual(lines[-1], "at (0, 1) facing E, and would end at (2, 1) facing E")
        self.assertEqual((self.files(), len(self.model.requests)), (before, 3))

    def test_the_model_cannot_look(self):
        self.assert_fails(self.try_propose({"cmd": "look"}), 3, "look")
        self.assertEqual(len(self.model.requests), 1)
