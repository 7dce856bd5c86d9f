"""The cost optimizer on batches: packing several inputs into a call, unpacking the results, and `apply`."""

import json

from cost_support import SHORT, WORDY, CostCase, chat, classify, lines_of, reviews, system_of, text_of
from fake_model import completion
from support import thorough

# A long prompt that the fake model needs word for word, so that only packing can save anything.
TIGHT = " ".join(["Answer positive or negative.", *(f"Rule {number} holds as well." for number in range(40))])


def inputs_in(text):
    """Return the numbered inputs of a packed request, or None if it is not packed."""
    return json.loads(text.rpartition("\n")[2]) if "numbered input" in text else None


def label(text):
    return "negative" if "awful" in text else "positive"


def labelled(text):
    """Return the right answer to a request's text, whether it is packed or not."""
    inputs = inputs_in(text)
    return json.dumps({number: label(each) for number, each in inputs.items()}) if inputs else label(text)


def line(text, system=TIGHT, **more):
    body = {"model": "grok-4.7", "max_tokens": 5, "messages": chat(system, text), **more}
    return {"custom_id": f"id {text}", "method": "POST", "url": "/v1/chat/completions", "body": body}


def result(custom_id, content):
    body = completion(content, {"prompt_tokens": 101, "completion_tokens": 7}).body
    return {"custom_id": custom_id, "response": {"status_code": 200, "body": body}, "error": None}


class BatchCase(CostCase):
    def setUp(self):
        super().setUp()
        self.answer = lambda body: labelled(text_of(body))

    def write_lines(self, lines, name="batch.jsonl"):
        return self.write(name, "\n".join(map(json.dumps, lines)))

    def read_lines(self, name):
        return lines_of((self.folder / name).read_text())


class Packing(BatchCase):
    def test_packed_answers_are_checked_one_by_one_and_the_optimizer_is_not_asked(self):
        item = self.pending(self.write_lines(map(line, reviews(42))), "--pack", 10)
        self.assertRegex(item["text"], r"8\d% cheaper, 10 inputs a call, checked on 42 unseen inputs, too few")
        self.assertEqual((len(self.model.requests), self.briefings()), (42 + 5, []))
        self.cost("approve")
        sent = self.read_lines("batch.optimized.jsonl")
        packed = [inputs_in(text_of(each["body"])) for each in sent]
        self.assertEqual([text for pack in packed for text in pack.values()], reviews(42))
        self.assertEqual((list(packed[-1]), sent[0]["body"]["max_tokens"]), (["1", "2"], 150))

    def test_a_search_halves_a_size_that_fails(self):
        def answer(body):
            text = text_of(body)
            is_too_many = len(inputs_in(text) or "") > 4
            return labelled(text).replace("negative", "positive") if is_too_many else labelled(text)

        self.answer, path = answer, self.write_lines(map(line, reviews(16)))
        self.assert_fails(self.cost("propose", path, "--pack", 8), 3, "differs on")
        self.assertIn("4 inputs a call", self.pending(path, "--pack", 8, "--search")["text"])

    def propose_packs_of_four(self, alone, packed):
        """The model answers one input with `alone(text)`, and a pack with `packed(texts)`."""

        def answer(body):
            inputs = inputs_in(text := text_of(body))
            return dict(zip(inputs, packed(list(inputs.values())), strict=True)) if inputs else alone(text)

        self.answer = answer
        return self.cost("propose", self.write_lines(map(line, reviews(8))), "--pack", 4)

    def test_prose_that_is_given_to_the_wrong_input_is_refused(self):
        about = "this is what I would say about {}".format
        ran = self.propose_packs_of_four(about, lambda texts: map(about, [*texts[1:], texts[0]]))
        self.assert_fails(ran, 3, "differs on")

    def test_json_in_a_code_fence_agrees_with_the_same_json_in_a_pack(self):
        ran = self.propose_packs_of_four(
            lambda text: f'```json\n["{text}"]\n```', lambda texts: [[text] for text in texts]
        )
        self.assertIn("8 of 8", ran.out)

    @thorough
    def test_a_search_suggests_packing_but_does_not_try_it(self):
        self.idea = {}
        self.model.listings["/v1/models"].body["data"] = self.model.listings["/v1/models"].body["data"][:1]
        self.answer = lambda body: label(str(body)) if system_of(body) == TIGHT else "what?"
        ran = self.cost("propose", self.write_lines(map(line, reviews(10))), "--search")
        self.assert_fails(ran, 3, "99% of the prompt is the same text every time", "`--pack 10` could save about 8")
        self.assertNotIn("numbered input", str([each.body for each in self.model.requests]))

    def test_each_answer_keeps_the_files_own_schema(self):
        one_answer = {"type": "object", "properties": {"mood": {"$ref": "#/$defs/mood"}}}
        rules = {**one_answer, "$defs": {"mood": {"enum": [1]}}}
        asked = {"type": "json_schema", "json_schema": {"name": "mood", "schema": rules}}
        self.answer = lambda body: {"1": {"mood": 1}, "2": {"mood": 1}} if "numbered" in str(body) else {"mood": 1}
        path = self.write_lines(line(text, response_format=asked, stop=["\n"]) for text in reviews(4))
        body = lines_of(self.approved(path, "--pack", 2))[0]["body"]
        whole = body["response_format"]["json_schema"]["schema"]
        self.assertEqual((whole["required"], "stop" in body), (["1", "2"], False))
        self.assertEqual(whole["properties"]["2"], {"$ref": "#/$defs/one_answer"})
        self.assertEqual(whole["$defs"], {"mood": {"enum": [1]}, "one_answer": one_answer})

    def test_what_cannot_be_packed_is_named_before_any_call(self):
        texts = reviews(4)
        for lines, cause in (
            ([line(text)["body"] for text in texts], '"custom_id"'),
            ([{**line(text), "custom_id": "same"} for text in texts], "two lines"),
            ([line(text, user=text) for text in texts], 'differ in "user"'),
            ([line(text, logprobs=True) for text in texts], "logprobs"),
            (list(map(line, texts[:2])), "at least 3"),
        ):
            self.assert_fails(self.cost("propose", self.write_lines(lines), "--pack", 3), 2, cause)
        self.assert_fails(self.cost("propose", self.path, *self.inputs(), "--pack", 3), 2, "only a batch")
        self.assertEqual(self.model.requests, [])


class Unpacking(BatchCase):
    def test_every_input_is_answered_or_sent_again(self):
        odd = {**line("odd"), "body": {"model": "grok-4.7", "messages": [{"role": "user", "content": "Hello"}]}}
        path = self.write_lines(lines := [*map(line, reviews(15)), odd])
        ids = [each["custom_id"] for each in lines_of(self.approved(path, "--pack", 3))]
        path.unlink()
        results = [
            result("id odd", "Hi"),
            result(ids[1], '{"1": "d", "2": ["e"], "3": null}'),
            result(ids[0], '```json\n{"1": "a", "2": false, "3": 4.50}\n```'),
            {"custom_id": ids[2], "response": None, "error": {"code": "expired"}},
            result(ids[3], '{"0": "x", "1": "y", "2": "z"}'),
        ]
        ran = self.cost("unpack", self.write_lines(results, "out.jsonl"))
        self.assertRegex(ran.out, "wrote 5 results .*\nwrote 11 requests")
        bodies = {each["custom_id"]: each["response"]["body"] for each in self.read_lines("out.unpacked.jsonl")}
        self.assertEqual(list(bodies), [each["custom_id"] for each in (*lines[:4], odd)])
        contents = [body["choices"][0]["message"]["content"] for body in bodies.values()]
        self.assertEqual(contents, ["a", "false", "4.50", "d", "Hi"])
        self.assertEqual(sum(body["usage"]["prompt_tokens"] for body in bodies.values()), 3 * 101)
        self.assertEqual(self.read_lines("out.retry.jsonl"), lines[4:15])
        self.assert_fails(self.cost("unpack", self.folder / "out.jsonl"), 2, "out.unpacked.jsonl exists")
        results += [result(each["custom_id"], "again") for each in lines[4:15]]
        self.assertRegex(self.cost("unpack", self.write_lines(results, "all.jsonl")).out, "^wrote 16 results .*\n$")

    def test_a_batch_is_not_pruned_until_all_its_results_are_unpacked(self):
        def prune_and_unpack(packs, name):
            self.cost("apply", self.write_lines(map(line, reviews(3)), f"before-{name}"))
            self.cost("approve", MIRROR_HISTORY_MB="0")
            self.propose({"cmd": "left"}, MIRROR_HISTORY_MB="0")
            self.ok("deny")
            answers = [result(each["custom_id"], '{"1": "a", "2": "b", "3": "c"}') for each in packs]
            return self.cost("unpack", self.write_lines(answers, name))

        sent = lines_of(self.approved(self.write_lines(map(line, reviews(6))), "--pack", 3))
        self.assertIn("wrote 3 results", prune_and_unpack(sent[:1], "half.jsonl").out)
        self.assertIn("wrote 6 results", prune_and_unpack(sent, "all.jsonl").out)
        self.assert_fails(prune_and_unpack(sent, "again.jsonl"), 2, "pruned")

    def test_a_batch_may_be_pruned_once_a_retry_has_made_up_for_a_missing_pack(self):
        lines = list(map(line, reviews(6)))
        first, _ = lines_of(self.approved(self.write_lines(lines), "--pack", 3))
        answers = [result(first["custom_id"], '{"1": "a", "2": "b", "3": "c"}')]
        answers += [result(each["custom_id"], "again") for each in lines[3:]]
        self.assertRegex(self.cost("unpack", self.write_lines(answers, "all.jsonl")).out, "^wrote 6 results .*\n$")
        self.cost("apply", self.write_lines(lines, "next.jsonl"))
        self.cost("approve", MIRROR_HISTORY_MB="0")
        self.assert_fails(self.cost("unpack", self.write_lines(answers, "again.jsonl")), 2, "pruned")

    def test_anthropic_results_keep_their_format(self):
        def for_anthropic(text):
            params = {"model": "grok-4.7", "max_tokens": 5, "system": TIGHT, "messages": chat("", text)[1:]}
            return {"custom_id": text, "params": params}

        def from_anthropic(id, text):
            message = {"content": [{"type": "text", "text": text}]}
            return {"custom_id": id, "result": {"type": "succeeded", "message": message}}

        first, *rest = texts = reviews(3)
        listed = self.write("a.json", json.dumps({"requests": list(map(for_anthropic, texts))}, indent=1))
        (sent,) = json.loads(self.approved(listed, "--pack", 3))["requests"]
        self.cost("unpack", self.write_lines([from_anthropic(sent["custom_id"], '{"1": "a"}')], "a-out.jsonl"))
        self.assertEqual(self.read_lines("a-out.unpacked.jsonl"), [from_anthropic(first, "a")])
        self.assertEqual(self.read_lines("a-out.retry.json"), [{"requests": list(map(for_anthropic, rest))}])

    def test_responses_results_keep_their_format(self):
        def for_openai(text):
            return {"custom_id": text, "body": {"model": "grok-4.7", "instructions": TIGHT, "input": text}}

        def from_openai(id, text):
            said = {"type": "message", "content": [{"type": "output_text", "text": text, "annotations": []}]}
            return {"custom_id": id, "response": {"status_code": 200, "body": {"output": [said]}}}

        texts = reviews(3)
        (sent,) = lines_of(self.approved(self.write_lines(map(for_openai, texts)), "--pack", 3))
        self.cost("unpack", self.write_lines([from_openai(sent["custom_id"], '{"1": "a"}')], "out.jsonl"))
        self.assertEqual(self.read_lines("out.unpacked.jsonl"), [from_openai(texts[0], "a")])

    def test_a_file_that_holds_no_packed_results_is_refused(self):
        for lines, cause in (
            ([line("great")], "is not a batch result"),
            ([result("mine", "a")], "no result of a packed request"),
            ([result("pack-0123456789-1", "a")], "no record of 0123456789"),
        ):
            self.assert_fails(self.cost("unpack", self.write_lines(lines)), 2, cause)


class Applying(BatchCase):
    def test_a_later_batch_gets_the_change_after_an_approval_and_with_no_model_call(self):
        self.answer = classify
        later = self.write_lines((line(f"new {text}", WORDY) for text in reviews(3)), "later.jsonl")
        self.assert_fails(self.cost("apply", later), 3, "no approved change")
        first = self.pending(self.write_lines(line(text, WORDY) for text in reviews(8)))
        self.cost("approve")
        self.model.requests.clear()
        self.assertRegex(self.cost("apply", later).out, f"(?s)as approved in {first['id']}.*Nothing was checked on")
        self.assertFalse((self.folder / "later.optimized.jsonl").exists())
        self.assertEqual(self.cost("approve").code, 0)
        self.assertEqual(self.read_lines("later.optimized.jsonl"), [line(f"new {text}", SHORT) for text in reviews(3)])
        other = self.write_lines((line(text, WORDY + " Be rude.") for text in reviews(3)), "other.jsonl")
        self.assert_fails(self.cost("apply", other), 3, "only 0 of its 3 lines")
        self.assertEqual(self.model.requests, [])

    def test_the_report_describes_the_later_batch(self):
        self.answer, self.idea = classify, {"max_tokens": 3, "model": "grok-4.3"}
        self.approved(self.write_lines(line(text, WORDY, temperature=0) for text in reviews(8)))
        later = self.write_lines(
            (line(text, WORDY, max_tokens=900, temperature=1.5) for text in reviews(3)), "later.jsonl"
        )
        self.assertRegex(self.cost("apply", later).out, "WARNING: that was at another temperature\n\n- max_tokens: 900")

    def test_a_denied_change_is_never_applied(self):
        self.answer, path = classify, self.write_lines(line(text, WORDY) for text in reviews(8))
        self.cost("deny", self.pending(path)["id"])
        self.assert_fails(self.cost("apply", path), 3, "no approved change")

    def test_a_change_that_version_0_9_1_measured_is_refused(self):
        self.answer, path = classify, self.write_lines(line(text, WORDY) for text in reviews(8))
        self.pending(path)
        self.change_the_database("UPDATE events SET bulk = json_remove(bulk, '$.record.sampling', '$.record.claim')")
        self.assertEqual(self.cost("approve").code, 0)
        self.assert_fails(self.cost("apply", path), 3, "kept too little")

    def test_packing_is_carried_over_too(self):
        self.approved(self.write_lines(map(line, reviews(4))), "--pack", 2)
        self.cost("apply", self.write_lines(map(line, ["great day", "awful day"]), "later.jsonl"))
        self.cost("approve")
        (sent,) = self.read_lines("later.optimized.jsonl")
        self.cost("unpack", self.write_lines([result(sent["custom_id"], '{"1": "a", "2": "b"}')], "out.jsonl"))
        self.assertEqual(self.read_lines("out.unpacked.jsonl")[1]["custom_id"], "id awful day")
