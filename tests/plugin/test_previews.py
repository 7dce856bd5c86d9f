"""Arguments as a person reads them."""

from support import Case

from mirrorbot.plugin.previews import of_arguments


class Arguments(Case):
    def test_short_ones_share_the_title_and_are_quoted_only_if_they_could_be_misread(self):
        arguments = {"a": "dir/é.txt", "b": "x y=z", "c": "12", "d": 12, "e": 'say "hi"', "f": "", "g": [1, "a"]}
        self.assertEqual(
            of_arguments("t", arguments).title, r"""t a=dir/é.txt b="x y=z" c="12" d=12 e="say \"hi\"" f="" g=[1,"a"]"""
        )

    def test_long_or_nested_ones_go_below_it(self):
        preview = of_arguments("t", {"edits": [{"old": "a\npath: b"}], "path": "c"})
        self.assertEqual(
            preview[:2], ("t path=c", "edits:\n    -\n        old:\n            a\n            path: b\npath: c")
        )

    def test_a_zero_width_joiner_is_escaped_unless_a_script_or_an_emoji_needs_it(self):
        persian, hindi, family = (
            "\u0645\u06cc\u200c\u0631\u0648\u0645",
            "\u0915\u094d\u200d\u0937",
            "\U0001f469\u200d\U0001f467",
        )
        for text in (persian, hindi, family, "\U0001f3f3\ufe0f\u200d\U0001f308"):
            self.assertEqual(of_arguments("x", {"y": text}).title, f'x y="{text}"')
        for text in (
            "a\u200cb",
            "\u200d\u0645",
            "\u0645\u200c\u200c\u0645",
            "\u4e2d\u200d\u6587",
            "\U0001f469\u200da",
            "\u0645\u202e",
        ):
            self.assertIn("\\u20", of_arguments("x", {"y": text}).title)
