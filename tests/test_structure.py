"""The shape that the design promises: imports point one way, and any layer can be deleted."""

import ast
import functools
import graphlib
import importlib
import shutil
import subprocess
import sys
import types

from support import LEFT, ROOT, Case, thorough

from bot import ALL_LAYERS
from mirrorbot.plugin import handlers, loader
from mirrorbot.plugin.hooks import HOOKS

PRODUCT = [*ROOT.glob("*.py"), *ROOT.glob("mirrorbot/**/*.py"), *ROOT.glob("layers/**/*.py")]
PACKAGES_FROM_THE_TOP = ("ui", "gate", "model", "robot", "plugin", "store", "lib", "data")
RANKS = {"mirror": 3, "cost": 3, "bot": 2, "layers": 1, "mirrorbot": 0}


def imports(node, for_types_too=False):
    """Yield each imported name, inside functions too. `from ..a import b` gives "..a.b"."""
    if isinstance(node, ast.If) and getattr(node.test, "id", "") == "TYPE_CHECKING" and not for_types_too:
        return
    if isinstance(node, ast.Import):
        yield from (alias.name for alias in node.names)
    if isinstance(node, ast.ImportFrom):
        start = "." * node.level + (f"{node.module}." if node.module else "")
        yield from (start + alias.name for alias in node.names)
    for child in ast.iter_child_nodes(node):
        yield from imports(child, for_types_too)


@functools.cache
def tree_of(path):
    return ast.parse(path.read_bytes())


def parsed(paths):
    """Yield each file's place, such as ("mirrorbot", "lib", "keys"), and its syntax tree."""
    return ((path.relative_to(ROOT).with_suffix("").parts, tree_of(path)) for path in paths)


@functools.cache
def import_graph():
    """Map the place of each of the product's modules to the places of those that it imports, even if only for types."""
    modules = dict(parsed(PRODUCT))
    graph = {place: set() for place in modules}
    for place, tree in modules.items():
        for name in imports(tree, for_types_too=True):
            level = len(name) - len(name.lstrip("."))
            parts = (*(place[:-level] if level else ()), *name[level:].split("."))
            if parts[0] in RANKS:
                candidates = (parts, (*parts, "__init__"), parts[:-1], (*parts[:-1], "__init__"))
                graph[place].add(next(each for each in candidates if each in modules))
    graph["mirrorbot", "__init__"].remove(("bot",))  # it exports Bot, but loads it only on first use
    return graph


def imports_from(*folder):
    """Return each (importer, imported) pair of places whose importer is in a folder."""
    graph = import_graph()
    return [(place, other) for place in graph if place[: len(folder)] == folder for other in graph[place]]


class Imports(Case):
    def test_imports_point_one_way_and_need_only_the_standard_library(self):
        for place, tree in parsed(PRODUCT):
            for name in imports(tree):
                package = name.partition(".")[0]
                with self.subTest(place=place, name=name):
                    self.assertNotIn(package, ("layers", "bot"))  # these names may be the user's
                    if not package:  # within one layer's own folder
                        self.assertEqual(place[0], "layers")
                        self.assertLessEqual(len(name) - len(name.lstrip(".")), len(place) - 2)
                    elif package not in sys.stdlib_module_names:
                        self.assertLessEqual(RANKS[package], RANKS[place[0]])

    def test_a_core_package_imports_only_from_itself_and_those_below_it(self):
        packages = {path.parent.name for path in ROOT.glob("mirrorbot/*/__init__.py")}
        self.assertEqual(packages, set(PACKAGES_FROM_THE_TOP))
        for rank, package in enumerate(PACKAGES_FROM_THE_TOP):
            allowed = {("mirrorbot", name) for name in (*PACKAGES_FROM_THE_TOP[rank:], "toplevel")}
            self.assertEqual([pair for pair in imports_from("mirrorbot", package) if pair[1][:2] not in allowed], [])

    def test_the_gate_does_not_import_the_robot(self):
        self.assertEqual([pair for pair in imports_from("mirrorbot", "gate") if pair[1][1] == "robot"], [])

    def test_no_layer_imports_the_gate_directly(self):
        self.assertEqual([pair for pair in imports_from("layers") if pair[1][:2] == ("mirrorbot", "gate")], [])

    def test_there_is_no_import_cycle(self):
        try:
            graphlib.TopologicalSorter(import_graph()).prepare()
        except graphlib.CycleError as error:
            self.fail(" is imported by ".join("/".join(place) for place in error.args[1]))

    def test_pyproject_lists_every_package(self):
        folders = {path.parent.relative_to(ROOT).parts for path in PRODUCT if path.name == "__init__.py"}
        for folder in folders:
            name = ".".join(folder if folder[0] == "mirrorbot" else ("mirrorbot", "top", *folder))
            self.assertIn(f'    "{name}",', (ROOT / "pyproject.toml").read_text())

    def test_the_offline_tests_need_only_the_standard_library(self):
        ours = {*RANKS, "scripts", "benchmarks", *(path.stem for path in ROOT.glob("tests/*"))}
        offline = [path for path in ROOT.glob("tests/**/*.py") if path.parent.name != "live"]
        used = {name.split(".")[0] for _, tree in parsed(offline) for name in imports(tree)}
        self.assertEqual(used - ours - sys.stdlib_module_names, set())


class Source(Case):
    def test_nothing_evaluates_text_or_opens_a_shell(self):
        for place, tree in parsed(PRODUCT):
            for call in (node for node in ast.walk(tree) if isinstance(node, ast.Call)):
                self.assertNotIn(ast.unparse(call.func), ("eval", "exec", "os.system", "os.popen"), place)
                self.assertNotIn("shell", [keyword.arg for keyword in call.keywords], place)

    def test_no_module_has_a_global_statement_or_a_global_list_dict_or_set_literal(self):
        for place, tree in parsed(PRODUCT):
            assignments = (node for node in tree.body if isinstance(node, ast.Assign | ast.AnnAssign))
            values = [node.value for node in assignments if not ast.unparse(node).startswith("__all__")]
            self.assertFalse([value for value in values if isinstance(value, ast.List | ast.Dict | ast.Set)], place)
            self.assertFalse([node for node in ast.walk(tree) if isinstance(node, ast.Global)], place)

    def test_the_built_in_layers_pass_the_checks_that_a_users_layer_must_pass(self):
        for name in ALL_LAYERS:
            module = importlib.import_module(f"layers.{name}")
            hooks = types.ModuleType(module.__name__)
            vars(hooks).update({key: value for key, value in vars(module).items() if key in HOOKS})
            self.assertEqual(loader.load_built_in(name).handlers, handlers.of(name, hooks, self.fail))


class Deleting(Case):
    layers = "all"

    @thorough
    def test_a_command_still_runs_with_any_one_layer_deleted(self):
        copy = self.folder / "copy"
        for name in ("mirrorbot", "layers"):
            shutil.copytree(ROOT / name, copy / name)
        for name in ("mirror.py", "bot.py"):
            shutil.copy2(ROOT / name, copy)
        cycle = (
            "import mirror; raise SystemExit(mirror.main([]) or mirror.main(['propose']) or mirror.main(['approve']))"
        )
        for layer in ALL_LAYERS:
            (path,) = (copy / "layers").glob(f"{layer}*")
            path.rename(self.folder / "removed")
            self.model.will_say(LEFT)
            done = subprocess.run([sys.executable, "-c", cycle], cwd=copy, capture_output=True, text=True)
            self.assertEqual(done.returncode, 0, done.stderr)
            self.assertIn(f"layers: {', '.join(name for name in ALL_LAYERS if name != layer)}\n", done.stdout)
            (self.folder / "removed").rename(path)
