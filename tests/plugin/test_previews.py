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
