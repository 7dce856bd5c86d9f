"""How the page draws the model's Markdown, and what a person gets by copying it."""

import os
import random
import threading

from built_in.test_team_at_work import streamed
from fake_model import USAGE, completion
from folder_support import read
from page_support import PageCase, button, expect, say

CODE = "def total(price):\n    return price\n\n\nTAX = 0.2\n"
FINISHED = ({"choices": [{"delta": {}, "finish_reason": "stop"}]}, {"choices": [], "usage": USAGE}, "[DONE]")
ANSWER = """# Findings

Two **bugs**, one *old*, in `a_b.py` and snake_case_name; 2 * 3 * 4.

1. First
   - nested
2. Second, see [the docs](https://example.org/a_(b)).

| File | Lines |
|---|--:|
| a \\| b | 12 |

```python
x = 1

print("<b>")
```

![logo](https://example.org/logo.png) <script>alert(1)</script> [bad](javascript:alert(1))"""


def copy_selected(page, locator):
    locator.select_text()
    page.keyboard.press("Control+c")
    return page.evaluate("navigator.clipboard.readText()")


class Markdown(PageCase):
    def setUp(self):
        super().setUp()
        self.use_a_workspace({"a.py": CODE})
        os.environ["MIRROR_FORMAT"] = "tools"
        self.serve()
        self.page = self.open(permissions=["clipboard-read", "clipboard-write"])

    def test_markdown_streams_and_is_drawn_as_elements_and_copied_faithfully(self):
        page = self.page
        self.model.will_say(streamed(ANSWER[:30], rest := threading.Event(), ANSWER[30:], ending=FINISHED))
        say(page, "Look")
        expect(page.locator("#streamed h3")).to_have_text("Findings")
        rest.set()
        answer = page.locator(".talk .markdown")
        expect(answer.locator("strong, em, li li, td")).to_have_text(["bugs", "old", "nested", "a | b", "12"])
        expect(page.locator("#streamed")).to_be_hidden()
        expect(answer).to_contain_text("snake_case_name; 2 * 3 * 4.")
        expect(answer.get_by_role("link")).to_have_text(["https://example.org/a_(b)", "https://example.org/logo.png"])
        expect(answer.locator("img, script, b")).to_have_count(0)
        self.inspect(page, "markdown")
        for name, text in (("Copy the code", 'x = 1\n\nprint("<b>")'), ("Copy the answer", ANSWER)):
            button(page, name).click()
            expect(button(page, name)).to_have_text("Copied")
            self.assertEqual(page.evaluate("navigator.clipboard.readText()"), text)
        self.assertRegex(copy_selected(page, answer), r"(?s)4\.\n\nFirst.*x = 1\n\nprint")

    def test_a_selected_output_is_copied_with_its_indents_and_empty_lines(self):
        bot = self.bot()
        bot.approve(bot.offer(read("a.py"))["pending"]["id"])
        self.assertEqual(copy_selected(self.page, self.page.locator(".output .lines").first).strip(), CODE.strip())

    def answer_with(self, text):
        self.model.will_say(completion(text))
        say(self.page, "Look")
        return self.page.locator(".talk .markdown")

    def test_double_underscores_make_a_phrase_bold_but_leave_names_as_written(self):
        names = "__init__.py, __init__ and __main__, a.__dict__, __private or __other, block__part and a__b c__d"
        answer = self.answer_with(f"__Read this:__ {names}, __in `a_b` *too*__.")
        expect(answer).to_have_text(f"Read this: {names}, in a_b too.")
        expect(answer.locator("strong")).to_have_text(["Read this:", "in a_b too"])

    def test_an_address_keeps_its_own_brackets_but_not_those_around_it(self):
        plain, bracketed = "https://a.example/Mercury", "https://a.example/Mercury_(planet)"
        answer = self.answer_with(f"See {bracketed}. Or ({plain}), or ({bracketed}).")
        expect(answer.locator("a")).to_have_text([bracketed, plain, bracketed])

    def test_a_task_list_has_boxes_that_are_not_controls(self):
        answer = self.answer_with("- [ ] open\n  - [X] inner\n- [x] **done**\n- [y] other\n- a [x] b\n\n[x] no list")
        expect(answer.locator("p")).to_have_text(["☐ open", "☑ inner", "☑ done", "[y] other", "a [x] b", "[x] no list"])
        expect(answer.locator("input")).to_have_count(0)
        self.inspect(self.page, "task-boxes")

    def test_no_text_breaks_the_drawing_or_loses_its_words(self):
        pieces = [*"*_`\n|# [)\\", "**", "```", "\n\n", "- ", "1. ", "> ", "---", "  ", "](", "__", "- [x] "]
        chance = random.Random(31)
        texts = ["".join(chance.choice([*pieces, f" w{n}x "]) for n in range(60)) for _ in range(1000)]
        texts += [
            each * (100_000 // len(each)) for each in ("*", "**a ", " __a", "[a](", "> ", "- ", "`a``", "- a\n", "|-\n")
        ]
        lost = """async (texts) => {
            const { markdown } = await import("./markdown.js");
            const words = (text) => String(text.match(/w\\d+x/g));
            return texts.filter((text) => words(markdown(text).textContent) !== words(text));
        }"""
        self.assertEqual(self.page.evaluate(lost, texts), [])
