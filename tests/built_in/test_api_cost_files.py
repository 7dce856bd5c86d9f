"""The cost optimizer reads requests from JSON, curl commands, .http files and batches."""

import json
import random
import tracemalloc

from cost_support import SHORT, WORDY, CostCase, chat, reviews

from layers.api_cost.reading import sources, template, workload

BODY = {"model": "grok-4.7", "messages": chat('It\'s "né" 好 $HOME\n`x`', "a\\b")}
TEXT = json.dumps(BODY, ensure_ascii=False, indent=2)


def quoted(text):
    return "'" + text.replace("'", "'\\''") + "'"


def escaped(text, characters):
    return "".join("\\" + char if char in characters else char for char in text)


class RequestFiles(CostCase):
    def test_every_form_reads_as_the_same_request(self):
        marker = self.folder / "a shell ran"
        for content in (
            TEXT.replace("\n", "\r\n").encode("utf-8-sig"),
            TEXT.encode("utf-16"),
            TEXT.encode("utf-16-be"),
            f"```json\n{TEXT}\n```\n",
            f"\n\n{json.dumps(BODY)}\n\n",
            f"# it's mine\n$ curl https://a.invalid \\\n -H 'X: -d' \\\n -d {quoted(TEXT)} | jq .",
            f"REPLY=$(curl a.invalid -d {quoted(TEXT)})",
            f"cat <<EOF | curl a.invalid -d @-\n{TEXT}\nEOF",
            f"curl -sS --json={quoted(TEXT)} $(touch {quoted(str(marker))})",
            'curl a.invalid --data "' + escaped(TEXT, '"\\$`') + '"',
            "curl a.invalid --data-raw $'" + escaped(TEXT, "'\\").replace("\n", "\\n") + "'",
            f"curl a.invalid -d @- <<'EOF'\n{TEXT}\nEOF\n",
            f"@key = 1\n### list\nGET a.invalid\n\n### ask\nPOST {{{{host}}}}\nA: {{{{key}}}}\n\n{TEXT}\n\n> {{% x %}}",
        ):
            path = str(self.write("any.txt", content))
            self.assertEqual(workload.load(path, None, None, 1).body, BODY, content)
        self.assertFalse(marker.exists())

    def test_a_file_of_several_requests_needs_pick(self):
        blocks = [json.dumps(body) for body in ({"prompt": "old"}, self.request, BODY)]
        path = self.write("many.http", "".join(f"###\nPOST a.invalid\n\n{block}\n" for block in blocks))
        for pick in ([], ["--pick", 3]):
            self.assert_fails(self.cost("propose", path, *pick), 2, "--pick 1 (line 8), 2 (line 12)")
        self.assertEqual(json.loads(self.approved(path, "--pick", 1))["messages"], chat(SHORT))

    def test_what_cannot_be_used_is_named_before_any_call(self):
        line = json.dumps(self.request)
        for content, cause in (
            (" \n", "is empty"),
            ('{"model":"m","input":"hi","previous_response_id":"r"}', "previous_response_id"),
            ('{"model":"m"}', 'no "messages"'),
            ('{"messages":["hi"]}', '"role"'),
            (f"[{line}]", "JSON Lines"),
            ('{\n"messages": [],\n}', "trailing comma"),
            ("{\n// mine\n}", "line 2: JSON allows no comment"),
            ("{'messages': []}", "double quotes"),
            ('{\n"a": NaN}', "broken JSON: NaN"),
            (f"{line}\n\n{line[:-1]}\n", "broken JSON at line 3"),
            (f"{line}\n".encode() + b"\xe9", "line 2: not UTF-8"),
            ('{"messages":' + "[" * 64 + "]" * 64 + "}", "nested over 64"),
            ("curl a.invalid -d @body.json", "body.json"),
            ("curl a.invalid \\\n -d '{", "line 2: a quote"),
        ):
            self.assert_fails(self.cost("propose", self.write("bad.json", content)), 2, "bad.json", cause)
        with open(self.path, "wb") as file:
            file.truncate(256 * 1024 * 1024 + 1)
        self.assert_fails(self.cost("propose", self.path), 2, "256 MiB")
        self.assert_fails(self.cost("propose", self.folder / "absent.json"), 2, "absent.json")
        self.assertEqual(self.model.requests, [])


class Batches(CostCase):
    def line(self, number, system, text):
        body = {"model": "grok-4.7", "max_tokens": 50 + number, "messages": chat(system, text)}
        return json.dumps({"custom_id": str(number), "method": "POST", "body": body})

    def test_a_whole_batch_is_written_and_odd_lines_pass_through(self):
        texts = [*reviews(39), "great {{input}} \u2028"]
        odd = [self.line(0, "Translate this.", "Review: hei"), '{"custom_id": "e",  "body": {"input": "x"}}']
        lines = [self.line(number, WORDY, f"Review: {text}") for number, text in enumerate(texts)]
        path = self.write("all.jsonl", "\r\n".join([*odd, "", *lines]).encode("utf-16"))
        written = self.approved(path).split("\n")[:-1]
        self.assertIn('"Review: {{input}}"', self.briefings()[0])
        self.assertEqual(written[:2], odd)
        expected = [self.line(number, SHORT, text) for number, text in enumerate(texts)]
        self.assertEqual([json.loads(line) for line in written[2:]], [json.loads(line) for line in expected])
        self.assertTrue((self.folder / "all.optimized.jsonl").exists())

    def test_the_text_that_varies_between_lines_becomes_a_placeholder(self):
        for texts, expected in (
            (["Rate: great", "Rate: greasy", "Rate: green"], "Rate: {{input}}"),
            (
                ["Name: Al\nCity: Oslo.", "Name: Bo Li\nCity: Rome.", "Name: Cy\nCity: Bern."],
                "Name: {{input}}\nCity: {{input2}}",
            ),
            (["cat and dog", "owl and eel", "elk and ram"], "{{input}}"),
            (["评论：很好。谢谢", "评论：很差。谢谢"], "评论：{{input}}。谢谢"),
            (["好吗？很好", "好吗？很差"], "好吗？{{input}}"),
            (["किताब", "किताबें"], "{{input}}"),
        ):
            self.assertEqual(template.derive([chat("Go.", text) for text in texts])[0], chat("Go.", expected))

    def test_filling_a_match_gives_the_request_back(self):
        chance = random.Random(5)
        words = ["a", "ab", "Note:", "\n", " ", " ", "{{input}}", "é", "(", "the end of it"]
        for _ in range(150):
            fixed = ["".join(chance.choices(words, k=3)) for _ in range(3)]
            samples = [chat(fixed[0], "".join(chance.choices(words, k=4)).join(fixed)) for _ in range(5)]
            messages, slots = template.derive(samples)
            matches = [(template.Matcher(messages, slots).values(sample), sample) for sample in samples]
            fitting = [(values, sample) for values, sample in matches if values is not None]
            self.assertTrue(fitting, samples)
            for values, sample in fitting:
                self.assertEqual(template.fill(messages, values), sample)

    def test_a_batch_is_not_held_in_memory(self):
        path = self.write("big.jsonl", "\n".join(self.line(number, WORDY * 20, "x") for number in range(1000)))
        tracemalloc.start()
        self.addCleanup(tracemalloc.stop)
        self.assertTrue(sources.is_batch(str(path)))
        self.assertEqual(workload.load(str(path), None, None, 30).fitting, 1000)
        self.assertLess(tracemalloc.get_traced_memory()[1], path.stat().st_size / 10)
