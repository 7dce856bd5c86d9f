"""The cost optimizer on many inputs: when answers agree, the search, and its limits."""

import json
import os
import re
import signal
import threading
from collections import Counter

from cost_support import SHORT, WORDY, CostCase, billed, chat, classify, is_optimizer, system_of, text_of
from fake_model import USAGE, Http, completion
from support import HeldReply, finish, posix_only, thorough, wait_for

from layers.api_cost.proving import stats
from layers.api_cost.proving.answers import Answer, agree
from layers.api_cost.proving.standard import Standard

ONE_AT_A_TIME = ("--jobs", 1)


def is_candidate(body):
    return system_of(body) != WORDY


class Evidence(CostCase):
    def test_a_good_candidate_is_checked_on_inputs_the_optimizer_never_saw(self):
        item = self.pending(self.path, *self.inputs(), "--samples", 30, *ONE_AT_A_TIME)
        self.assertIn("30 of 30, 100% (95% interval 89% to 100%)", item["report"])
        self.assertTrue(self.progress.startswith("making up to 124 chat calls"))
        checked = [request.body for request in self.model.requests[4:]]
        self.assertEqual([is_candidate(body) for body in checked[:4]], [False, True, True, False])
        self.assertEqual((len(checked), len({text_of(body) for body in checked})), (60, 30))
        seen = {example["{{input}}"] for example in json.loads(self.briefings()[0])["examples"]}
        self.assertEqual((len(seen), seen & {text_of(body) for body in checked}), (3, set()))

    def test_at_most_half_of_the_inputs_are_examples(self):
        self.cost("propose", self.path, *self.inputs(5))
        self.assertEqual(len(json.loads(self.briefings()[0])["examples"]), 2)
        self.assert_fails(self.cost("propose", self.path, *self.inputs(2)), 2, "at least 3")

    def test_a_pasted_answer_or_a_dropped_rule_is_refused_early(self):
        for system in ("Always answer: negative", "Answer positive or negative."):
            self.idea, self.model.requests = {"messages": chat(system)}, []
            self.assert_fails(self.cost("propose", self.path, *self.inputs(), *ONE_AT_A_TIME), 3, "differs on 2 of")
            self.assertLess(len(self.model.requests), 45)

    def test_a_wrong_label_counts_even_if_the_cap_ends_every_answer(self):
        self.path.write_text(json.dumps({**self.request, "max_tokens": 1}))
        self.idea = {"messages": chat("Answer positive or negative.")}
        self.answer = lambda body: billed(body, classify(body), finish="length")
        self.assert_fails(self.cost("propose", self.path, *self.inputs(), *ONE_AT_A_TIME), 3, "differs on 2 of")

    def propose_with_noise(self, wrong):
        """Propose, with a model that answers wrongly if `wrong(is_candidate, number_of_the_input, attempt)`."""
        attempts, lock = Counter(), threading.Lock()

        def answer(body):
            key = is_candidate(body), int(text_of(body).rpartition("item")[2])
            with lock:
                attempts[key] += 1
                return "unsure" if wrong(*key, attempts[key]) else classify(body)

        self.answer = answer
        return self.cost("propose", self.path, *self.inputs(33), "--json")

    def test_an_occasional_random_answer_is_set_aside(self):
        ran = self.propose_with_noise(lambda candidate, number, attempt: attempt == 1 and number % 11 == candidate)
        agreement = ran.json["pending"]["evidence"]["agreement"]
        self.assertLess(agreement["raw"]["share"], 0.9)
        self.assertEqual(
            (agreement["adjusted"]["share"], agreement["adjusted"]["of"]), (1, 30 - agreement["set_aside"])
        )

    def test_a_candidate_or_an_original_that_often_changes_its_answer_is_refused(self):
        self.assert_fails(
            self.propose_with_noise(lambda candidate, n, attempt: candidate and attempt == 1 and n % 3), 3, "steady"
        )
        self.assert_fails(
            self.propose_with_noise(lambda candidate, n, attempt: not candidate and attempt == 1), 3, "contradicts"
        )

    def test_json_is_compared_field_by_field(self):
        self.answer = lambda body: {"label": classify(body), "sure": is_candidate(body)}
        self.assert_fails(self.cost("propose", self.path, *self.inputs()), 3, "differs")

    def test_prose_is_unproven_and_refused_if_it_is_the_same_for_every_input(self):
        self.answer = lambda body: "one two three four five six seven " + ("" if is_candidate(body) else text_of(body))
        self.assert_fails(self.cost("propose", self.path, *self.inputs()), 3, "one and the same answer")
        self.answer = lambda body: f"one two three four five six {is_candidate(body)} {text_of(body)}"
        self.assertIn("equivalence is unproven", self.pending(self.path, *self.inputs())["report"])

    @thorough
    def test_a_verdict_inside_long_text_is_still_compared(self):
        def verdict(body):
            return "negative" if is_candidate(body) else classify(body)

        def tool(body):
            query = json.dumps({"sql": f"{'word ' * 20}{verdict(body)}"})
            return billed(body, None, tool_calls=[{"function": {"name": "run", "arguments": query}}])

        for answer in (
            lambda body: f"{verdict(body)}\nReason: it says so in the words {text_of(body)}",
            lambda body: "OK" if verdict(body) == "negative" else f"this one breaks the rules with {text_of(body)}",
            lambda body: f"after careful reading I find this review {verdict(body)}",
            lambda body: f"Mood: {verdict(body)}\nReason: it says so in the words {text_of(body)}",
            lambda body: (
                f"{'负面' if verdict(body) == 'negative' else '正面'}。因为评论里面就是这样写的 {text_of(body)}"
            ),
            lambda body: f"a, b, c, d, e, f, {text_of(body)}, {verdict(body)}",
            tool,
        ):
            self.answer = answer
            self.assert_fails(self.cost("propose", self.path, *self.inputs()), 3, "differs on")

    def test_the_words_before_a_colon_in_prose_are_not_taken_for_a_label(self):
        rest = "Please be at home to sign for it."
        for old, new in (
            (f"Your order arrives at 10:30. {rest}", f"{rest} Your order arrives at 10:30."),
            (f"Subject: Late delivery\n{rest}", f"Subject: Delayed delivery\n{rest}"),
            (f"Mood: negative. {rest}", f"**Mood:** Negative - {rest}"),
        ):
            self.assertTrue(agree(Answer("text", old, ""), Answer("text", new, "")), old)

    def test_an_input_that_the_server_rejects_is_set_aside(self):
        self.pending(self.path, *self.inputs(), *ONE_AT_A_TIME)
        self.cost("deny")
        # The original is asked first for one of these inputs, and the candidate for the other.
        too_long = {text_of(self.model.requests[at].body) for at in (4, 6)}
        self.answer = lambda body: Http(400, {"error": "too long"}) if text_of(body) in too_long else classify(body)
        self.assertEqual(self.pending(self.path, *self.inputs())["evidence"]["agreement"]["set_aside"], 2)

    def test_an_example_that_the_server_rejects_is_set_aside(self):
        self.model.will_say(Http(400, {"error": "the prompt was filtered"}))
        self.pending(self.path, *self.inputs(8))
        shown = [example["{{input}}"] for example in json.loads(self.briefings()[0])["examples"]]
        self.assertEqual(shown, [text_of(request.body) for request in self.model.requests[1:3]])

    def test_a_saving_within_the_noise_is_refused(self):
        def answer(body):
            tokens = 999
            if is_candidate(body):
                tokens += 500 if text_of(body)[-1] in "02468" else -560
            return completion("a", {"prompt_tokens": tokens, "completion_tokens": 1})

        self.answer = answer
        self.assert_fails(self.cost("propose", self.path, *self.inputs(33)), 3, "includes zero")

    def test_inputs_fill_the_last_user_message_and_the_output_keeps_the_files_own(self):
        self.path.write_text(json.dumps({**self.request, "messages": chat(WORDY, "my own {{name}}")}))
        self.assertEqual(
            json.loads(self.approved(self.path, *self.inputs()))["messages"], chat(SHORT, "my own {{name}}")
        )

    def test_a_column_fills_the_placeholder_of_its_name(self):
        self.path.write_text(json.dumps({**self.request, "messages": chat(WORDY, "In German: {{text}}")}))
        self.idea = {"model": "grok-4.3"}
        self.pending(self.path, "--inputs", self.write("a.csv", "text\na\nb\nc\nd"), "--column", "text")
        self.assertRegex(text_of(self.model.requests[-1].body), "^In German: [a-d]$")

    def test_a_column_fills_its_placeholder_in_another_case_too(self):
        self.path.write_text(json.dumps({**self.request, "messages": chat(WORDY, "In German: {{text}}")}))
        self.idea = {"model": "grok-4.3"}
        self.pending(self.path, "--inputs", self.write("a.csv", "Text\na\nb\nc\nd"), "--column", "Text")
        self.assertRegex(text_of(self.model.last), "^In German: [a-d]$")

    def test_the_confidence_intervals_of_a_share_and_of_a_saving(self):
        self.assertEqual([round(each, 3) for each in stats.share(27, 30)], [0.9, 0.744, 0.965])
        self.assertEqual([round(each, 3) for each in stats.saving([10] * 3, [4, 5, 6])], [0.5, 0.252, 0.748])


class AddingInputsUntilSure(CostCase):
    def propose_with_misses(self, wrong_at, *more):
        """Propose and deny. The candidate is wrong on the inputs that it is asked about at these positions."""
        order = []

        def answer(body):
            if is_candidate(body) and text_of(body) not in order:
                order.append(text_of(body))
            return "unsure" if is_candidate(body) and order.index(text_of(body)) in wrong_at else classify(body)

        self.answer = answer
        ran = self.cost("propose", self.path, *self.inputs(130), *ONE_AT_A_TIME, *more)
        self.cost("deny")
        return ran

    @thorough
    def test_each_miss_calls_for_more_inputs_until_there_are_too_many(self):
        for misses, inputs in ((0, 39), (1, 64), (4, 120)):
            out = self.propose_with_misses(range(5, 5 + misses)).out
            self.assertIn(f"checked on {inputs} unseen inputs\n", out)
            self.assertIn("Shown: it agrees on more than 90%", out)
        self.assert_fails(self.propose_with_misses(range(5, 10)), 3, "differs on 5 of the first 10")

    def test_the_report_says_when_there_were_too_few_inputs_or_calls(self):
        for more in (("--samples", 30), ("--max-calls", 66)):
            out = self.propose_with_misses([5], *more).out
            self.assertIn("30 unseen inputs, too few to be sure", out)
            self.assertRegex(out, "Not shown.* more than 90%.* 18% of the time")

    def test_the_strictest_standards_allow_no_miss(self):
        self.assertEqual([Standard(0.999, True).allows(misses, 120) for misses in (0, 1)], [True, False])

    def test_a_bad_candidate_rarely_passes_and_a_good_one_nearly_always_does(self):
        def chance_to_pass(miss_rate):
            standard, alive, passed = Standard(0.95, is_sequential=True), {0: 1.0}, 0
            for count in range(1, 121):
                reached = Counter()
                for misses, chance in alive.items():
                    reached.update({misses: chance * (1 - miss_rate), misses + 1: chance * miss_rate})
                alive = {misses: chance for misses, chance in reached.items() if standard.allows(misses, 120)}
                passed += sum(alive.pop(misses) for misses in list(alive) if standard.passes_early(misses, count))
            return passed + sum(alive.values())

        self.assertLess(chance_to_pass(0.1), 0.03)
        self.assertGreater(chance_to_pass(0.01), 0.99)


class Limits(CostCase):
    def test_it_stops_early_if_max_calls_or_the_budget_is_too_small(self):
        self.assert_fails(self.cost("propose", self.path, *self.inputs(), "--max-calls", 20), 3, "needs 64 calls")
        self.assertEqual(self.model.requests, [])
        self.assert_fails(self.cost("propose", self.path, *self.inputs(), MIRROR_BUDGET="100"), 3, "cannot pay")
        self.assertEqual(len(self.model.requests), 1)

    def test_a_budget_in_dollars_goes_by_the_given_prices_if_the_server_reports_no_cost(self):
        self.model.listings.clear()
        os.environ["MIRROR_PRICES"] = "grok-4.7=1000/1000,grok-4.3=1/1"  # so the original costs about $0.07
        self.assert_fails(self.cost("propose", self.path, MIRROR_BUDGET="0.10usd"), 3, "cannot pay")
        self.assertEqual(len(self.model.requests), 2)
        self.pending(self.path, MIRROR_BUDGET="1usd")
        self.assertEqual(len(self.model.requests), 3)

    def test_a_call_that_failed_but_was_billed_is_counted(self):
        self.model.will_say(Http(200, {"choices": [{"finish_reason": "error"}], "usage": USAGE}))
        self.assert_fails(self.cost("propose", self.path), 1, "reported an error")
        self.assertEqual(self.cost("status", "--json").json["spent"]["total"], 110)

    def test_a_flag_out_of_range_is_named(self):
        for flag, value in (("--jobs", 0), ("--samples", 1), ("--min-agreement", "nan"), ("--min-agreement", 95)):
            self.assert_fails(self.cost("propose", self.path, flag, value), 2, flag)

    def test_jobs_run_at_once(self):
        together = threading.Barrier(3, timeout=20)

        def respond_together(body):
            together.wait()
            return self.respond(body)

        # The three examples and the optimizer's call come first.
        self.model.will_say(*[self.respond] * 4, *[respond_together] * 3)
        self.pending(self.path, *self.inputs(), "--jobs", 3)
        self.assertFalse(together.broken)

    def test_an_outage_resumes_without_paying_again(self):
        self.model.will_say(*[self.respond] * 20, Http(403, {"error": "no credits"}))
        self.assert_fails(self.cost("propose", self.path, *self.inputs()), 1, "no credit")
        self.assertEqual(self.pending(self.path, *self.inputs())["evidence"]["search"]["calls"], 78)
        self.assertEqual((len(self.model.requests), list(self.files())), (79, []))

    @posix_only
    def test_ctrl_c_resumes_without_paying_again(self):
        self.model.will_say(*[self.respond] * 20, held := HeldReply("late"))
        process = self.spawn("propose", self.path, *self.inputs(), *ONE_AT_A_TIME, program="cost.py")
        wait_for(held.asked.is_set)
        process.send_signal(signal.SIGINT)
        self.assertEqual(finish(process, timeout=10).code, 130)
        held.released.set()
        self.pending(self.path, *self.inputs())
        self.assertEqual(len(self.model.requests), 79)


class Searching(CostCase):
    def test_it_works_with_a_useless_optimizer_and_confirms_on_fresh_inputs(self):
        def answer(body):
            reply = billed(body, classify(body))
            reasoning = 0 if body.get("reasoning_effort") == "low" else 50
            reply.body["usage"]["total_tokens"] += reasoning
            return Http(400, {"error": "Invalid reasoning effort"}) if body.get("reasoning_effort") == "none" else reply

        self.idea, self.answer = "positive", answer
        item = self.pending(self.path, *self.inputs(45), "--search", "--samples", 10, *ONE_AT_A_TIME)
        self.assertEqual(item["changes"], {"model": "grok-4.3", "reasoning_effort": "low", "messages": chat(SHORT)})
        asked = [text_of(request.body) for request in self.model.requests if not is_optimizer(request.body)]
        self.assertEqual(set(asked[-20:]) & set(asked[:-20]), set())
        self.assertIn("rejected_so_far", self.briefings()[-1])
        self.assertEqual(len(set(re.findall(r"item\d+", "".join(self.briefings())))), 3)  # only the examples

    def test_it_does_not_drop_the_instruction_behind_free_text(self):
        def answer(body):
            knows = "Sarcasm" in system_of(body)
            return f"{'voici une traduction fidele de' if knows else 'what should I do with'} {text_of(body)} ?"

        self.idea, self.answer = {}, answer
        item = self.pending(self.path, *self.inputs(12), "--search")
        self.assertEqual(item["changes"]["messages"], chat("Sarcasm counts as negative."))

    def test_its_progress_names_the_sentences_that_it_tries_to_drop(self):
        self.idea = {}
        self.cost("propose", self.path, *self.inputs(12), "--search")
        self.assertRegex(self.progress, r'without "Answer positive or negative.": the candidate differs .* of 95%\n')

    def test_it_keeps_calls_back_for_the_confirmation(self):
        self.pending(self.path, *self.inputs(20), "--search", "--max-calls", 75)  # with no limit it makes 77
        self.assertLessEqual(len(self.model.requests), 75)
        self.assertIn("the remaining calls are kept for the confirmation", self.progress)

    def test_it_names_the_limit_if_that_leaves_no_calls_for_the_search(self):
        ran = self.cost("propose", self.path, *self.inputs(20), "--search", "--max-calls", 70)
        self.assert_fails(ran, 3, "--max-calls 70 leaves no calls for the search")

    def test_it_needs_inputs(self):
        self.assert_fails(self.cost("propose", self.path, "--search"), 2, "--inputs")
