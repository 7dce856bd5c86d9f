"""What a task costs in dollars, and the budget that limits it."""

import os
import random

from fake_providers import Says, as_bytes, streaming

from model.native_support import ONE_FOR_EACH_ROUTE, NativeCase, noting

from mirrorbot import Refused


class PricesAndBudgets(NativeCase):
    def test_each_step_and_the_task_cost_what_the_prices_say_on_every_route(self):
        os.environ.update(MIRROR_MODEL="mine", MIRROR_PRICES="other=9/9,mine=2/10/0.5")
        for _ in self.with_each((*ONE_FOR_EACH_ROUTE, "groq")):
            self.does(noting("a"))
            report = self.does(noting("b"))  # 1,000 fresh tokens, 8,000 cached and 100 written
            self.assertIn("$0.007 this step and $0.014 this task, tokens 9100/", report["result"])
            self.assertEqual(report["task_tokens"]["usd"], 0.014)
        self.assert_fails(self.says(MIRROR_PRICES="mine=2"), 2, "MIRROR_PRICES")

    def test_a_budget_in_dollars_without_prices_is_refused_before_any_call(self):
        self.use("anthropic")
        self.assert_fails(self.cli("propose", "--budget", "1usd"), 3, "config set prices claude-sonnet-5-5=IN/OUT")
        self.assertEqual(self.model.requests, [])
        self.proposes(noting("a"), MIRROR_BUDGET="1usd", MIRROR_PRICES="claude-sonnet-5-5=2/10")

    def test_a_tasks_budget_still_applies_after_it_ends_or_the_budget_layer_is_turned_off(self):
        self.use("xai")
        self.ok("task", "Count.", "--budget", "9k")
        self.does(Says("Done."))
        self.assert_fails(self.says(), 3, "--budget is spent")
        self.assert_fails(self.says(MIRROR_LAYERS=os.environ["MIRROR_LAYERS"].replace("token_budget,", "")), 2, "layer")

    def test_the_cost_that_the_server_reports_wins_over_the_prices(self):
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
