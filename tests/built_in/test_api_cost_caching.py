"""The cost optimizer prices both the original and the candidate with the provider's prompt cache."""

import json
import os

from cost_support import SHORT, CostCase, billed, chat, classify, system_of
from fake_model import Http
from support import Case

from layers.api_cost.proving import caching
from layers.api_cost.searching import reordering

RULE = " Weigh each word of it with care."
LONG, SHORTER = SHORT + RULE * 160, SHORT + RULE * 110  # about 1,350 and 950 tokens
PRICES = {"MIRROR_COST_PRICES": "gpt-5=1.25/10"}


class Caching(CostCase):
    def setUp(self):
        super().setUp()
        self.model.listings["/v1/models"] = Http(200, {"data": [{"id": "gpt-5"}]})
        self.idea = {"messages": chat(SHORTER)}

    def write_request(self, messages, model="gpt-5"):
        return self.write("ask.json", json.dumps({"model": model, "messages": messages}))

    def cache_from(self, shortest):
        """Make the server report as cached what a prompt shares with a recent one, from `shortest` tokens up."""
        seen = [""]

        def answer(body):
            reply, prompt = billed(body, classify(body)), json.dumps(body["messages"])
            shared = max(len(os.path.commonprefix([prompt, each])) for each in seen[-5:]) // 4
            reply.body["usage"]["prompt_tokens_details"] = {"cached_tokens": shared if shared >= shortest else 0}
            seen.append(prompt)
            return reply

        self.answer = answer

    def test_a_shorter_prompt_that_loses_the_cache_is_refused_with_both_figures(self):
        for more in ((), self.inputs(12)):
            ran = self.cost("propose", self.write_request(chat(LONG)), *more, **PRICES)
            self.assert_fails(ran, 3, "uncached, the candidate is 30% cheaper", "loses the prompt cache")
            self.assertRegex(ran.err, r"would cost \$0.00119\d instead of \$0.00027\d")

    def test_a_shorter_prompt_that_keeps_the_cache_saves_only_at_the_cached_rate(self):
        self.idea = {"messages": chat(LONG)}
        found = self.pending(self.write_request(chat(LONG + RULE * 160)), *self.inputs(12), **PRICES)["evidence"]
        self.assertEqual((found["before"]["steady_cached"], found["after"]["steady_cached"]), (2560, 1280))
        self.assertAlmostEqual(found["saving"]["share"], 1 - found["after"]["steady"] / found["before"]["steady"])
        self.assertLess(found["before"]["steady"], found["before"]["cost"] / 5)

    def test_what_the_server_reports_overrules_the_table(self):
        path, prices = self.write_request(chat(LONG), "mine"), {"MIRROR_COST_PRICES": "mine=2/6/0.2"}
        self.cache_from(100)
        self.assertIn("steady cost", self.pending(path, *self.inputs(12), **prices)["report"])
        self.cost("deny")
        self.idea = {"messages": chat(SHORT + RULE * 50)}
        self.cache_from(500)
        self.assert_fails(
            self.cost("propose", self.write_request(chat(SHORTER), "mine"), *self.inputs(12), **prices), 3, "loses"
        )

    def test_an_unknown_rate_is_guessed_only_against_the_candidate(self):
        listed = {"id": "mine", "pricing": {"prompt": "0.000001", "completion": "0.000004"}}
        self.model.listings["/v1/models"] = Http(200, {"data": [listed]})
        self.cache_from(1024)
        arguments = self.write_request(chat(LONG), "mine"), *self.inputs(12)
        self.assert_fails(self.cost("propose", *arguments), 3, "loses the prompt cache")
        self.assertIn("cheaper", self.pending(*arguments, MIRROR_COST_PRICES="mine=1/4/0.9")["text"])

    def test_a_cache_that_is_warm_for_the_candidate_alone_is_no_saving(self):
        def answer(body):
            reply = billed({**body, "messages": chat(LONG)}, classify(body))
            cached = 1280 if system_of(body) != LONG else 0
            reply.body["usage"]["prompt_tokens_details"] = {"cached_tokens": cached}
            return reply

        self.idea, self.answer = {"messages": chat(LONG.replace("care", "love"))}, answer
        self.assert_fails(
            self.cost("propose", self.write_request(chat(LONG)), *self.inputs(12), **PRICES), 3, "not cheaper"
        )

    def test_from_gpt_5_6_a_shared_start_is_cached_only_up_to_a_breakpoint(self):
        def cached(messages):
            path = self.write_request(messages, "gpt-5.6-2026-07-01")
            evidence = self.pending(path, *self.inputs(5), MIRROR_COST_PRICES="gpt-5.6=1/10")["evidence"]
            self.cost("deny")
            return evidence["basis"], evidence["before"]["steady_cached"] > 1000

        self.idea, self.answer = {"messages": chat(SHORT)}, lambda body: "negative" if "awful" in str(body) else "fine"
        marked = [{"type": "text", "text": LONG, "prompt_cache_breakpoint": {"mode": "explicit"}}]
        self.assertEqual([cached(chat(LONG)), cached(chat(marked))], [("usd", False), ("usd", True)])

    def test_the_varying_text_is_moved_to_the_end(self):
        path = self.write_request(
            [{"role": "user", "content": [{"type": "text", "text": f"Review:\n{{{{input}}}}\n{LONG}"}]}]
        )
        self.idea = {}
        self.answer = lambda body: "negative" if "awful" in str(body) else "positive"
        item = self.pending(path, *self.inputs(12), **PRICES)
        self.assertEqual(item["changes"]["messages"], [{"role": "user", "content": LONG + "\n\nReview:\n{{input}}"}])
        self.assertGreater(item["evidence"]["saving"]["share"], 0.8)


class Rules(Case):
    def test_the_shortest_prefix_that_each_model_caches(self):
        for model, shortest in (
            ("grok-4.7", 0),
            ("openai/gpt-4o-mini", 1024),
            ("claude-haiku-4-5", 4096),
            ("claude-sonnet-5", 1024),
            ("claude-sonnet-5-5", 512),
            ("gemini-3.1-pro", 4096),
        ):
            self.assertEqual(caching.rule_for(model).shortest, shortest, model)

    def test_the_share_of_the_price_that_each_model_charges_for_cached_tokens(self):
        for model, rate in (
            ("grok-4.3", 0.16),
            ("gpt-4o-2024-05-13", 1),
            ("gpt-5.2-pro-2025-12-11", 1),
            ("us.anthropic.claude-opus-5-5", 0.05),
            ("claude-fable-5-20260601", 0.1),
            ("claude-fable-5-1", 0.025),
            ("gemini-4-neon", 0.05),
            ("deepseek-v4-flash", 0.02),
        ):
            self.assertEqual(caching.rule_for(model).read, rate, model)

    def test_a_hit_that_the_server_reports_counts_whatever_the_rule_says(self):
        usage = {"model": "gpt-5.6", "prompt": 1400, "cached": 1300}
        sent = [caching.Sent({"messages": chat(LONG, text)}, usage) for text in "ab"]
        self.assertEqual([round(tokens[0]) for tokens in caching.cached_tokens(sent, sent)], [1300, 1300])

    def test_claude_caches_only_up_to_a_mark(self):
        def cached(**mark):
            sent = [[{"role": "system", "content": LONG, **mark}, {"role": "user", "content": text}] for text in "ab"]
            usage = {"model": "claude-sonnet-4-5", "prompt": 1400}
            return caching.predicted_tokens([caching.Sent({"messages": each}, usage) for each in sent])[0]

        self.assertEqual(cached(), 0)
        self.assertGreater(cached(cache_control={"type": "ephemeral"}), 1380)

    def test_a_placeholder_is_moved_with_the_tags_around_it(self):
        self.assertEqual(
            reordering.varying_last(chat("Be fair.\n<doc>\n{{input}}\n</doc>\nBe brief.", "{{input2}}\nUse English.")),
            chat("Be fair.\nBe brief.", "Use English.\n\n<doc>\n{{input}}\n</doc>\n\n{{input2}}"),
        )
