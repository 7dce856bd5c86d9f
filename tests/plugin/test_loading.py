"""Loading a user's layer: which of its names are hooks, and how its mistakes are reported."""

import os
import sys
from unittest import mock

from support import LEFT, Case, forward

from mirrorbot.plugin import loader


class Loading(Case):
    def test_mistakes_name_the_layer(self):
        for source, words in (
            ("def after_aprove(s): pass", "rename it to after_approve"),
            ("def veiw(v, s): pass", "rename it to view"),
            ("def view(v): pass", "must take (v, s)"),
            ("def view(s, v): pass", "must take (v, s)"),
            ("def inside(x, y, s, more): pass", "must take (x, y)"),
            ("import no_such_module", "no_such_module"),
            ("def broken(:", "SyntaxError"),
            ("def view(v, s): pass", "must return dict"),
            ("async def before_ask(s, tag): pass", "plain function"),
            ("SETTINGS = 'MIRROR_X'", "SETTINGS"),
        ):
            self.add_layer(source)
            self.assert_fails(self.cli("propose"), 1, "layer mine", words)

    def test_imported_functions_variables_and_helpers_are_not_hooks(self):
        self.add_layer("import sys\nfrom subprocess import run\ngoal = 'text'\ndef helper(): pass\ndef _veiw(): pass")
        self.assertEqual(self.do(LEFT)["layers"], ["mine"])

    def test_a_decorated_function_is_a_hook(self):
        self.add_layer("import functools\n@functools.cache\ndef inside(x, y): return y < 2")
        self.assertEqual(self.do(forward(3))["position"], [0, 1])

    def test_a_partial_a_bound_method_or_a_callable_object_is_a_hook(self):
        self.write("limits.py", "class Fence:\n def inside(self, x, y): return y < 2\ninside = Fence().inside")
        self.patch(mock.patch.object(sys, "path", [str(self.folder), *sys.path]))
        self.patch(mock.patch.dict(sys.modules))
        for source in (
            "def _within(most, x, y): return y < most\ninside = functools.partial(_within, 2)",
            "def _within(x, y, s, most): return y < most\ninside = functools.partial(_within, most=2)",
            "def _in(most, x, y): return y < most\ninside = functools.wraps(_in)(functools.partial(_in, 2))",
            "class Fence:\n def check(self, x, y): return y < 2\ninside = Fence().check",
            "class Fence:\n def __call__(self, x, y, s): return y < 2\ninside = Fence()",
            "from limits import inside",
        ):
            self.add_layer(f"import functools\n{source}")
            self.ok("reset")
            self.assertEqual(self.do(forward(3))["position"], [0, 1], source)

    def test_a_callable_from_a_library_or_with_other_arguments_is_ignored_with_at_most_a_warning(self):
        library = "class Gym:\n def inside(self, x, y): return False\ninside = Gym().inside"
        folders = [self.write(f"{place}.py", library).parent for place in ("site-packages/installed", "far/loose")]
        self.patch(mock.patch.object(sys, "path", [*map(str, folders), *sys.path]))
        self.patch(mock.patch.dict(sys.modules))
        for source, warning in (
            ("from installed import inside", ""),
            ("import functools, subprocess\nrun = functools.partial(subprocess.run, check=True)\nclass view: pass", ""),
            ("import installed\ninside = installed.Gym().inside", "imported from installed"),
            ("from loose import inside", "imported from loose"),
            ("class Motor:\n def close(self): pass\nclose = Motor().close", "must take (s)"),
        ):
            self.add_layer(source)
            self.ok("reset")
            self.assertEqual(self.do(forward(3))["position"], [0, 3])
            warnings = self.ok("status").err
            self.assertEqual((warning in warnings, bool(warnings)), (True, bool(warning)), warnings)

    def test_two_layers_notices_both_show(self):
        for name in ("one", "one more"):
            self.add_layer(f"def status(info, s): return {{**info, 'notice': 'from {name}'}}", name)
        self.assertIn("notice: from one\nnotice: from one more", self.ok("status").out)

    def test_another_file_of_the_same_name_is_another_layer(self):
        self.propose(LEFT, MIRROR_LAYERS=str(self.write("a/limit.py", "")))
        self.assert_fails(self.cli("approve", MIRROR_LAYERS=str(self.write("b/limit.py", ""))), 4, "other layers")

    def test_a_typo_is_an_error(self):
        self.assert_fails(self.cli("status", MIRROR_LAYERS="token-budget"), 2, "did you mean token_budget")
        self.assert_fails(self.cli("status", MIRROR_LAYERS="./absent.py"), 2, "absent.py")

    def test_a_leftover_cache_folder_is_not_a_layer(self):
        self.write("layers/web/__pycache__/x.pyc", "")
        os.environ["MIRROR_LAYERS"] = "all"
        with mock.patch.object(loader, "_FOLDER", str(self.folder / "layers")):
            self.assertEqual(self.status()["layers"], [])
