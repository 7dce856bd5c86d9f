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
ROOMS = ("ui", "gate", "model", "robot", "plugin", "store", "lib", "data")
RANKS = {"mirror": 3, "cost": 3, "bot": 2, "layers": 1, "mirrorbot": 0}


def imports(node):
    """Every module imported when the code runs, inside functions too."""
    if isinstance(node, ast.If) and getattr(node.test, "id", "") == "TYPE_CHECKING":
        return
    if isinstance(node, ast.Import):
        yield from (alias.name for alias in node.names)
    if isinstance(node, ast.ImportFrom):
        yield from ("." * node.level + f"{node.module}.{alias.name}" for alias in node.names)
    for child in ast.iter_child_nodes(node):
        yield from imports(child)


@functools.cache
def tree_of(path):
    return ast.parse(path.read_bytes())


def parsed(paths):
    return ((path.relative_to(ROOT).with_suffix("").parts, tree_of(path)) for path in paths)


class Imports(Case):
    def test_they_point_one_way_and_stay_in_the_standard_library(self):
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

    def test_the_rooms_import_only_downwards_and_never_in_a_circle_even_for_types(self):
        graph = {}
        for place, tree in parsed(path for path in PRODUCT if path.parent.parent.name == "mirrorbot"):
            named = (node for node in ast.walk(tree) if isinstance(node, ast.ImportFrom | ast.Import))
            used = {
                tuple(name.split(".")[1:3]) for node in named for name in imports(node) if name.startswith("mirrorbot.")
            }
            graph[place[1:]] = {module for module in used if module[0] in ROOMS}
            self.assertNotIn(("Bot",), used, place)
            for module in graph[place[1:]]:
                self.assertGreaterEqual(ROOMS.index(module[0]), ROOMS.index(place[1]), f"{place} imports {module}")
        self.assertEqual({room for room, _ in graph}, set(ROOMS))
        graphlib.TopologicalSorter(graph).prepare()  # raises if there is a circle

    def test_the_gate_knows_no_robot_and_layers_use_only_its_public_names(self):
        for place, tree in parsed(PRODUCT):
            hidden = (
                "mirrorbot.gate" if place[0] == "layers" else "mirrorbot.robot" if place[1:2] == ("gate",) else None
            )
            named = (node for node in ast.walk(tree) if isinstance(node, ast.ImportFrom | ast.Import))
            self.assertFalse([name for node in named for name in imports(node) if hidden and hidden in name], place)

    def test_no_layer_has_a_circle(self):
        modules = dict(parsed(path for path in PRODUCT if "layers" in path.relative_to(ROOT).parts))
        graph = {place: set() for place in modules}
        for place, tree in modules.items():
            for node in (node for node in ast.walk(tree) if isinstance(node, ast.ImportFrom) and node.level):
                start = (*place[: -node.level], *(node.module.split(".") if node.module else ()))
                for alias in node.names:
                    spellings = ((*start, alias.name), start, (*start, alias.name, "__init__"), (*start, "__init__"))
                    graph[place].add(next(each for each in spellings if each in modules))
        graphlib.TopologicalSorter(graph).prepare()

    def test_every_package_is_installed(self):
        folders = {path.parent.relative_to(ROOT).parts for path in PRODUCT if path.name == "__init__.py"}
        for folder in folders:
            name = ".".join(folder if folder[0] == "mirrorbot" else ("mirrorbot", "top", *folder))
            self.assertIn(f'    "{name}",', (ROOT / "pyproject.toml").read_text())

    def test_the_offline_tests_need_no_package(self):
        ours = {*RANKS, "scripts", "benchmarks", *(path.stem for path in ROOT.glob("tests/*"))}
        offline = [path for path in ROOT.glob("tests/**/*.py") if path.parent.name != "live"]
        used = {name.split(".")[0] for _, tree in parsed(offline) for name in imports(tree)}
        self.assertEqual(used - ours - sys.stdlib_module_names, set())

    def test_nothing_evaluates_text_or_opens_a_shell(self):
        for place, tree in parsed(PRODUCT):
            for call in (node for node in ast.walk(tree) if isinstance(node, ast.Call)):
                self.assertNotIn(ast.unparse(call.func), ("eval", "exec", "os.system", "os.popen"), place)
                self.assertNotIn("shell", [keyword.arg for keyword in call.keywords], place)

    def test_no_module_has_mutable_globals(self):
        for place, tree in parsed(PRODUCT):
            assignments = (node for node in tree.body if isinstance(node, ast.Assign | ast.AnnAssign))
            values = [node.value for node in assignments if not ast.unparse(node).startswith("__all__")]
            self.assertFalse([value for value in values if isinstance(value, ast.List | ast.Dict | ast.Set)], place)
            self.assertFalse([node for node in ast.walk(tree) if isinstance(node, ast.Global)], place)

    def test_the_built_in_layers_pass_the_checks_on_a_users(self):
        for name in ALL_LAYERS:
            module = importlib.import_module(f"layers.{name}")
            hooks = types.ModuleType(module.__name__)
            vars(hooks).update({key: value for key, value in vars(module).items() if key in HOOKS})
            self.assertEqual(loader.load_built_in(name).handlers, handlers.of(name, hooks, self.fail))


class Deleting(Case):
    layers = "all"

    @thorough
    def test_any_layer_can_go(self):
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
