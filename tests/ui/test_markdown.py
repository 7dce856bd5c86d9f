"""The model's Markdown, as a terminal shows it."""

import random
import re

from support import Case

from mirrorbot.data.text import width_of
from mirrorbot.ui import terminal
from mirrorbot.ui.markdown import Renderer


def shown(*pieces, columns=40, in_colour=False):
    renderer = Renderer(columns, in_colour)
    lines = [line for piece in pieces for line in renderer.add(piece)]
    return terminal.painted([*lines, *renderer.finish()], in_colour)


class Markdown(Case):
    def test_styles(self):
        self.assertEqual(
            shown("# A\n**b** *c* `d`", in_colour=True),
            "  \x1b[1mA\x1b[0m\n  \x1b[1mb\x1b[0m \x1b[3mc\x1b[0m \x1b[36md\x1b[0m",
        )
        self.assertEqual(shown("# A\n**b** `d` [e](http://f)"), "  # A\n  b `d` e (http://f)")

    def test_code_and_globs_keep_every_character(self):
        for text in ("src/**/*.py and **/x/**", "2**8 + 3**2", "*.py, *.md", "a*b*c __init__", "f(*args, **kwargs)"):
            self.assertEqual(shown(text), f"  {text}")
        code = f"# **x** {'word ' * 20}|"
        self.assertEqual(shown(f"````py\n{code}\n```\n````"), f"    {code}\n    ```")

    def test_a_list_hangs_and_a_table_lines_up(self):
        self.assertEqual(shown("- " + "word " * 8 + "end"), f"  \u2022 {'word ' * 6}word\n    word end")
        table = "| a | n |\n|---|--:|\n| \u65e5\u672c | 10 |\n| x | 5 |"
        self.assertEqual(
            shown(table), "  a      n\n  \u2500\u2500\u2500\u2500  \u2500\u2500\n  \u65e5\u672c  10\n  x      5"
        )

    def test_random_text_renders_alike_in_any_pieces_fits_the_width_and_has_no_control_characters(self):
        chance = random.Random(1)
        parts = ["word", "\u65e5\u672c", "**b**", "*", "|", "---", "-", "#", "\n", "\n", "\x1b[2J", "\r", "\u202e"]
        parts += ["1.", ">"]
        for _ in range(300):
            text = " ".join(chance.choices(parts, k=chance.randrange(60)))
            cut = chance.randrange(len(text) + 1)
            whole = shown(text)
            self.assertEqual(shown(text[:cut], text[cut:]), whole)
            self.assertEqual((whole.count("word"), re.findall("[\x1b\r\u202e]", whole)), (text.count("word"), []))
            for line in whole.split("\n"):
                self.assertTrue(width_of(line) < 40 and line[:2] in ("", "  "), repr(line))
