"""The cost optimizer on tables of inputs, on answers in other scripts or in a random order, and with little memory."""

import json
import subprocess
import sys
import unittest

from cost_support import SHORT, WORDY, CostCase, chat, is_optimizer, reviews, system_of, text_of
from fake_model import completion
from sample_documents import words, workbook
from support import ROOT, Case

from layers.api_cost.proving import answers
from mirrorbot.model.replies import Reply


class Tables(CostCase):
    def test_csv_json_and_json_lines_give_the_same_inputs(self):
        texts = [f'{text},\n"said"' for text in reviews(6)]
        quoted = [json.dumps(text).replace("\\n", "\r\n").replace('\\"', '""') for text in texts]
        for name, content, *more in (
            ("a.csv", "\ufeffReview\r\n" + "\r\n\r\n".join(quoted)),
            ("b.txt", "id;Review text\n7;\n" + "".join(f"1;{each}\n" for each in quoted), "--column", "review_text"),
            ("c.json", json.dumps(texts, indent=1)),
            ("d.jsonl", "\n".join(json.dumps({"text": text, "n": 1}) for text in texts), "--column", "text"),
        ):
            with self.subTest(name):
                self.model.requests.clear()
                self.cost("deny", self.pending(self.path, "--inputs", self.write(name, content), *more)["id"])
                sent = {text_of(each.body) for each in self.model.requests if not is_optimizer(each.body)}
                self.assertEqual(sent, set(texts))

    def test_a_placeholder_is_filled_whatever_its_case_and_spacing(self):
        inputs = "--inputs", self.write("t.csv", "\n".join(["Review", *reviews(6)])), "--column", "Review"
        for name, start, placeholder in (
            ("a.json", "", "{{ input }}"),
            ("a.json", "", "{{INPUT}}"),
            ("a.http", "@review = nice\nPOST a.invalid\n\n", "{{review}}"),
        ):
            with self.subTest(placeholder):
                self.model.requests.clear()
                self.idea = {"messages": chat(SHORT, f"Rate: {placeholder}")}
                body = {**self.request, "messages": chat(WORDY, f"Rate: {placeholder}")}
                self.cost("deny", self.pending(self.write(name, start + json.dumps(body)), *inputs)["id"])
                sent = {text_of(each.body) for each in self.model.requests if not is_optimizer(each.body)}
                self.assertEqual(sent, {f"Rate: {text}" for text in reviews(6)})

    def test_a_sheet_of_a_workbook_can_be_picked(self):
        sheets = {'name="Old"': map(words, ["text", "stale"]), 'name="New"': map(words, ["text", *reviews(6)])}
        book = "--inputs", self.write("a.xlsx", workbook(sheets))
        self.assert_fails(self.cost("propose", self.path, *book), 2, "pick one with --sheet")
        self.assert_fails(self.cost("propose", self.path, "--sheet", "New"), 2, "give that table")
        self.assert_fails(self.cost("propose", self.path, *self.inputs(), "--sheet", "New"), 2, "only a workbook")
        self.pending(self.path, *book, "--sheet", "New")
        sent = {text_of(each.body) for each in self.model.requests if not is_optimizer(each.body)}
        self.assertEqual(sent, set(reviews(6)))

    def test_the_columns_are_listed_before_any_call(self):
        table = "--inputs", self.write("t.csv", "id,Text\n1,a\n")
        for more, cause in (
            (table, '--column: "id", "Text"'),
            ((*table, "--column", "txet"), "no column"),
            (("--column", "a"), "give that table"),
            (
                ("--inputs", self.write("one.csv", "text\nwell, yes\nwell, no\n")),
                "line 2 has 2 cells, and the header 1",
            ),
        ):
            self.assert_fails(self.cost("propose", self.path, *more), 2, cause)
        self.assertEqual(self.model.requests, [])


class Answers(Case):
    def answer(self, text):
        return answers.Answer.of(Reply.of(completion(text).body))

    def test_a_label_is_told_from_free_text_in_any_script(self):
        for text, is_free in (
            ("крайне отрицательный отзыв покупателя", False),
            ("अत्यधिक नकारात्मक ग्राहक समीक्षा", False),
            ("非常负面", False),
            ("ความคิดเห็นเชิงลบอย่างมาก", False),
            ("这家餐厅的服务很慢，但是菜很好吃。", True),
            ({"summary": "这家餐厅的服务很慢，但是菜很好吃，价格也合理，我们下次还会再来。"}, True),
            ({"mood": "负面"}, False),
        ):
            self.assertEqual(self.answer(text).is_free_text, is_free, text)

    def test_chinese_prose_may_be_reworded_but_not_shrink_or_change_its_verdict(self):
        original = self.answer("负面：这家餐厅的服务很慢，而且菜也不好吃，我们不会再来了。")
        for text, agrees in (("负面：服务慢，菜难吃", True), ("负面", False), ("正面：服务很快，菜也好吃。", False)):
            self.assertEqual(answers.agree(original, self.answer(text)), agrees, text)


class Noise(CostCase):
    def test_a_difference_only_in_order_is_named_and_unordered_accepts_it(self):
        for old, new in (({"tags": ["a", "b"]}, {"tags": ["b", "a"]}), ("red, green", "Green,red")):
            self.answer = lambda body, old=old, new=new: new if system_of(body) == SHORT else old
            self.assert_fails(self.cost("propose", self.path, *self.inputs(8)), 3, "--unordered accepts that")
            item = self.pending(self.path, *self.inputs(8), "--unordered")
            self.assertIn("lists in any order", item["text"])
            self.cost("deny")

    def test_unordered_does_not_accept_other_elements(self):
        self.answer = lambda body: {"tags": ["a", "c" if system_of(body) == SHORT else "b"]}
        ran = self.cost("propose", self.path, *self.inputs(8), "--unordered")
        self.assert_fails(ran, 3, "differs")
        self.assertNotIn("order", ran.err)

    def test_a_noisy_original_is_named_before_the_search_and_a_temperature_steadies_it(self):
        self.path.write_text(json.dumps({**self.request, "temperature": 1}))
        steady = self.answer
        self.answer = lambda body: f"label {len(self.model.requests)}" if body["temperature"] else steady(body)
        ran = self.cost("propose", self.path, *self.inputs(), "--search")
        self.assert_fails(ran, 3, "contradicts itself on 8 of 8", "--temperature 0")
        self.assertEqual((len(self.model.requests), self.briefings()), (3 + 16, []))
        item = self.pending(self.path, *self.inputs(), "--temperature", "0")
        self.assertEqual(item["diff"][:2], ["- temperature: 1", "+ temperature: 0.0"])
        self.cost("approve")
        self.assertEqual(json.loads((self.folder / "ask.optimized.json").read_text())["temperature"], 0)


class Memory(CostCase):
    @unittest.skipUnless(sys.platform == "linux", "other systems do not keep to the cap")
    def test_a_small_request_works_under_a_cap_of_250_mb(self):
        capped = "sh", "-c", 'ulimit -v 244140 && exec "$@"', "sh", sys.executable, ROOT / "cost.py"
        for arguments in (("propose", self.path), ("approve",)):
            ran = subprocess.run([*capped, *arguments], capture_output=True, text=True, timeout=60)
            self.assertEqual(ran.returncode, 0, ran.stderr)
