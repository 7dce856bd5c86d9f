"""The cost optimizer on the Responses and Messages formats, the variables of .http files, and mixed batches."""

import json

from cost_support import SHORT, WORDY, CostCase, chat, lines_of, reviews, system_of

from layers.api_cost.reading import dialects, template

SCHEMA = {"type": "object", "properties": {"city": {"type": "string"}}}
MARK = {"cache_control": {"type": "ephemeral"}}


def responses(system, text):
    return {"model": "grok-4.7", "instructions": system, "input": text, "max_output_tokens": 9, "store": False}


def messages(system, text):
    return {"model": "grok-4.7", "max_tokens": 9, "system": system, "messages": [{"role": "user", "content": text}]}


class Dialects(CostCase):
    def test_a_request_is_measured_as_a_chat_and_written_back_in_its_own_format(self):
        for form in (responses, messages):
            with self.subTest(form.__name__):
                path = self.write(f"{form.__name__}.json", json.dumps(form(WORDY, "great")))
                self.assertEqual(json.loads(self.approved(path, *self.inputs(8))), form(SHORT, "great"))
                last = self.model.last
                self.assertEqual((sorted(last), last["max_tokens"]), (["max_tokens", "messages", "model"], 9))
                self.assertIn(system_of(last), (WORDY, SHORT))

    def test_a_batch_is_written_back_in_its_own_format(self):
        def batch(system, envelope, form):
            return [{"custom_id": text, envelope: form(system, text)} for text in reviews(8)]

        for shape in (("body", responses), ("params", messages)):
            path = self.write(f"{shape[0]}.jsonl", "\n".join(map(json.dumps, batch(WORDY, *shape))))
            self.assertEqual(lines_of(self.approved(path)), batch(SHORT, *shape))
        path = self.write("listed.json", json.dumps({"requests": batch(WORDY, "params", messages)}, indent=1))
        self.assertEqual(json.loads(self.approved(path)), {"requests": batch(SHORT, "params", messages)})

    def test_tools_images_and_marks_are_measured_and_come_back_as_they_were(self):
        image = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "AAAA"}}
        for_anthropic = {
            **messages([{"type": "text", "text": "Be kind.", **MARK}], ""),
            "tools": [{"name": "weather", "input_schema": SCHEMA}],
            "tool_choice": {"type": "any"},
            "messages": [
                {"role": "user", "content": [image, {"type": "text", "text": "Where?"}]},
                {"role": "assistant", "content": [{"type": "tool_use", "id": "1", "name": "weather", "input": {}}]},
                {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "1", "content": "rain"}]},
            ],
        }
        picture = {"type": "input_image", "image_url": "data:image/png;base64,AAAA"}
        turns = [
            {"role": "user", "content": [picture, {"type": "input_text", "text": "Where?"}]},
            {"type": "function_call", "call_id": "1", "name": "weather", "arguments": "{}"},
            {"type": "function_call_output", "call_id": "1", "output": "rain"},
        ]
        for_openai = {
            **responses("Be kind.", turns),
            "tools": [{"type": "function", "name": "weather", "parameters": SCHEMA}],
            "tool_choice": "required",
        }
        sent = []
        for body in (for_anthropic, for_openai):
            request = dialects.read(body)
            sent.append(request.sendable(request.chat, "max_tokens"))
            changed = json.loads(json.dumps(request.chat).replace("Be kind.", "Be brief."))
            self.assertEqual(request.written(changed), json.loads(json.dumps(body).replace("Be kind.", "Be brief.")))
        self.assertEqual(sent[0], sent[1])
        self.assertEqual([each["role"] for each in sent[0]["messages"]], ["system", "user", "assistant", "tool"])

    def test_an_image_comes_back_as_it_was_even_if_the_optimizer_reorders_its_keys(self):
        url = "data:image/png;base64,AAAA"
        turns = [{"role": "user", "content": [{"type": "input_image", "image_url": url, "detail": "low"}]}]
        self.path.write_text(json.dumps(responses(WORDY, turns)))
        self.idea = {"messages": chat(SHORT, [{"type": "image_url", "image_url": {"detail": "low", "url": url}}])}
        self.answer = lambda body: "positive"
        self.assertEqual(json.loads(self.approved(self.path)), responses(SHORT, turns))

    def test_what_cannot_be_measured_is_refused_by_name(self):
        def saying(block):
            return {**messages(WORDY, ""), "messages": [{"role": "user", "content": [block]}]}

        for body, name in (
            ({**responses(WORDY, "hi"), "tools": [{"type": "web_search"}]}, "web_search"),
            ({**responses(WORDY, "hi"), "prompt": {"id": "p"}}, '"prompt"'),
            ({**responses(WORDY, "hi"), "reasoning": {"budget": 1}}, "reasoning.budget"),
            (responses(WORDY, [{"role": "user", "content": [{"type": "input_file"}]}]), "input_file"),
            (responses(WORDY, [{"content": "hi"}]), "is missing"),
            ({**messages(WORDY, "hi"), "thinking": {"type": "enabled"}}, "thinking"),
            ({"model": "claude-x", "messages": chat("")[1:], "thinking": {"type": "enabled"}}, "thinking"),
            ({"messages": chat("")[1:], "tools": [{"type": "web_search_1", "name": "web_search"}]}, "web_search_1"),
            ({**messages(WORDY, "hi"), "top_k": 5}, "top_k"),
            (saying({"type": "document", "source": {}}), "document"),
            ({"model": "text-embedding-3-small", "input": "hi"}, "embeddings"),
            ({"url": "/v1/moderations", "body": {"input": "hi"}}, "/v1/moderations"),
        ):
            self.assert_fails(self.cost("propose", self.write("odd.json", json.dumps(body, indent=1))), 2, name)
        self.assertEqual(self.model.requests, [])


class Variables(CostCase):
    def http(self, definitions, system="{{ rules }}"):
        body = json.dumps({"model": "{{model}}", "messages": chat(system, "{{input}}")})
        return self.write("ask.http", f"{definitions}\n###\nPOST {{{{host}}}}/chat\n\n{body}\n")

    def test_they_are_filled_in_as_the_client_would(self):
        path = self.http(f"@maker = grok\n@model={{{{maker}}}}-4.7\r\n@rules = {WORDY}\n@input = awful")
        self.assertEqual(json.loads(self.approved(path, *self.inputs(8)))["messages"], chat(SHORT))
        self.idea = {"model": "grok-4.3"}
        self.assertEqual(json.loads(self.approved(path)), {"model": "grok-4.3", "messages": chat(WORDY, "awful")})

    def test_one_without_a_value_is_named(self):
        for definitions, cause in (
            ("", "@rules = VALUE"),
            ("@rules = a\n@rules = b", "2 values"),
            ("@rules = a {{rules}}", "refers to itself"),
        ):
            self.assert_fails(self.cost("propose", self.http(f"@model = m\n{definitions}")), 2, "ask.http", cause)


class MixedBatches(CostCase):
    def batch(self, bodies):
        lines = (json.dumps({"custom_id": str(number), "body": body}) for number, body in enumerate(bodies))
        return self.write("batch.jsonl", "\n".join(lines))

    def test_lines_with_a_context_of_their_own_share_the_instructions(self):
        handbook = " ".join(f"Rule {number} of the handbook holds." for number in range(60))
        contexts = [handbook] * 14 + [f"leaflet{number} " * (9 + number) for number in range(6)]
        path = self.batch(
            {"model": "grok-4.7", "messages": chat(f"{WORDY}\nContext:\n{context}", text)}
            for context, text in zip(contexts, reviews(20), strict=True)
        )
        self.idea = {"messages": chat(SHORT + "\nContext:\n{{input}}", "{{input2}}")}
        written = [system_of(line["body"]) for line in lines_of(self.approved(path))]
        self.assertEqual(written, [f"{SHORT}\nContext:\n{context}" for context in contexts])

    def test_lines_with_other_prompts_do_not_shrink_the_template(self):
        others = ["Translate it into French, and say nothing else.", "Count its words, and give only the number."]
        for systems, opening in (
            ([WORDY] * 48 + others, "Here is what the customer wrote to us: "),
            ([WORDY] * 49 + [WORDY.replace(" ", "\u00a0")], ""),
            ([WORDY] * 22 + others * 14, ""),
        ):
            lines = [chat(system, f"{opening}{text}") for system, text in zip(systems, reviews(50), strict=True)]
            self.assertEqual(template.derive(lines)[0], chat(WORDY, opening + "{{input}}"))

    def test_a_line_with_two_values_for_a_placeholder_that_comes_twice_is_left_as_it_is(self):
        def asking(system, first, second):
            return {**self.request, "messages": chat(system, f"First: {first}\nSecond: {second}")}

        self.path.write_text(json.dumps(asking(WORDY, "{{input}}", "{{input}}")))
        self.idea = {"messages": asking(SHORT, "{{input}}", "{{input}}")["messages"]}
        self.approved(self.path, *self.inputs(8))
        ran = self.cost("apply", self.batch(asking(WORDY, *pair) for pair in ("ab", "cc", "dd")))
        self.assertEqual((ran.code, self.cost("approve").code), (0, 0), ran.err)
        written = [line["body"] for line in lines_of((self.folder / "batch.optimized.jsonl").read_text())]
        self.assertEqual(written, [asking(WORDY, "a", "b"), asking(SHORT, "c", "c"), asking(SHORT, "d", "d")])

    def test_lines_that_keep_the_old_model_go_to_a_file_of_their_own(self):
        odd = {"model": "grok-4.7", "messages": [{"role": "user", "content": "Say hello."}]}
        path = self.batch([odd, *({"model": "grok-4.7", "messages": chat(WORDY, text)} for text in reviews(8))])
        self.idea = {"model": "grok-4.3"}
        self.assertEqual([line["body"]["model"] for line in lines_of(self.approved(path))], ["grok-4.3"] * 8)
        apart = (self.folder / "batch.unchanged.grok-4.7.jsonl").read_text()
        self.assertEqual(lines_of(apart), [{"custom_id": "0", "body": odd}])
